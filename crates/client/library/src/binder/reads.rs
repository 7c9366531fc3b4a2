//! Which parts of a value are read.

use gpufs_spirv::Layout;

/// Indices into a composite, from the outside in. The empty path is the whole.
pub type Path = Vec<u32>;

/// In a path, an index that is not a constant.
pub const ANY: u32 = u32::MAX;

#[derive(Clone, Debug, Default)]
pub struct Reads(pub Vec<Path>);

impl Reads {
    pub fn all() -> Self {
        Self(vec![Path::new()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What is read of one part, or with [`ANY`] of some part.
    pub fn part(&self, index: u32) -> Self {
        Self(self.0.iter().filter_map(|path| strip(path, &[index])).map(Vec::from).collect())
    }

    /// Whether it is sure which part is meant, where that one is read.
    pub fn names(&self, index: u32) -> bool {
        self.0.iter().any(|path| path.first().is_none_or(|&first| first == index))
    }

    /// The last part that is sure to be read, of `len`.
    pub fn last(&self, len: u64) -> u32 {
        let constants = self.0.iter().filter_map(|path| path.first()).filter(|&&index| index != ANY);
        let last = if self.0.contains(&Path::new()) { ANY - 1 } else { constants.copied().max().unwrap_or(0) };
        len.saturating_sub(1).min(last.into()) as u32
    }

    /// Where the last number that is read ends. An index that is not a constant counts as 0.
    pub fn end(&self, layout: &Layout) -> u64 {
        let within = |offset: u64, index, part: &Layout| match self.part(index).end(part) {
            0 => 0,
            end => offset.saturating_add(end),
        };
        match (layout, layout.parts()) {
            _ if self.is_empty() => 0,
            (Layout::Struct(members), _) => {
                (0..).zip(members).map(|(at, member)| within(member.offset, at, &member.layout)).max().unwrap_or(0)
            }
            (_, Some(parts)) => parts.len.map_or(0, |len| {
                let last = self.last(len);
                within(parts.offset(0, last.into()), last, &parts.layout)
            }),
            (_, None) => layout.size(),
        }
    }
}

/// What `path` means within the part at `prefix`, if the two can meet.
pub fn strip<'a>(path: &'a [u32], prefix: &[u32]) -> Option<&'a [u32]> {
    let meet = path.iter().zip(prefix).all(|(&one, &other)| one == other || one == ANY || other == ANY);
    meet.then(|| path.get(prefix.len()..).unwrap_or_default())
}
