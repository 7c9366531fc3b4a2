//! A buffer's block seen as files see it: a header, and then an array of elements.

use gpufs_spirv::{Block, Layout, Member, Scalar};

use super::failure::{Failure, Result};

#[derive(Clone, Debug)]
pub struct Elements {
    /// The members before an array with no length. Offsets count from the buffer's start.
    pub header: Vec<Member>,
    /// The array's name, if it follows a header.
    pub name: String,
    pub offset: u64,
    pub element: Layout,
    pub stride: u64,
    /// `None` if the array fills the buffer.
    pub len: Option<u64>,
    /// A block that is no array counts as one element.
    pub is_array: bool,
}

impl Elements {
    pub fn of(block: &Block) -> Self {
        let (mut offset, mut layout) = (0, Layout::Struct(block.members.clone()));
        while let Layout::Struct(members) = &layout
            && let [only] = members.as_slice()
        {
            (offset, layout) = (offset + only.offset, only.layout.clone());
        }
        let (mut header, mut name) = (Vec::new(), String::new());
        if let Layout::Struct(members) = &layout
            && let [first @ .., last @ Member { layout: Layout::Array { len: None, .. }, .. }] = members.as_slice()
        {
            header = first.iter().map(|member| Member { offset: offset + member.offset, ..member.clone() }).collect();
            (name, offset, layout) = (last.name.clone(), offset + last.offset, last.layout.clone());
        }
        let (stride, element, len, is_array) = match layout {
            Layout::Array { element, len, stride } => (stride, *element, len, true),
            other => (other.size(), other, Some(1), false),
        };
        Self { header, name, offset, element, stride: stride.max(1), len, is_array }
    }

    /// The same, but an array goes on to the end of its buffer, whatever length the shader declares.
    pub fn unbounded(&self) -> Self {
        Self { len: self.len.filter(|_| !self.is_array), ..self.clone() }
    }

    /// The size of the buffer, where the type gives one.
    pub fn fixed_size(&self) -> Option<u64> {
        self.len.map(|len| self.offset.saturating_add(len.saturating_mul(self.stride)))
    }

    /// The bytes that an array of these dimensions takes, with the header.
    pub fn size_of(&self, dimensions: &[u64]) -> Result<u64> {
        let size = product(dimensions).and_then(|count| count.checked_mul(self.stride)?.checked_add(self.offset));
        size.ok_or_else(|| Failure::usage("that is more bytes than a buffer can hold"))
    }

    /// How many of the shader's elements lie whole in a buffer of `size` bytes.
    pub fn count(&self, size: u64) -> u64 {
        let after_first = size.checked_sub(self.offset.saturating_add(self.element.size()));
        after_first.map_or(0, |rest| rest / self.stride + 1).min(self.len.unwrap_or(u64::MAX))
    }

    pub fn start_of(&self, index: u64) -> u64 {
        self.offset + index * self.stride
    }

    pub fn numbers_in_header(&self) -> u64 {
        Layout::Struct(self.header.clone()).scalar_count()
    }

    /// Visits the offset and type of each number in a buffer of `size` bytes, in the shader's order.
    pub fn for_each_number(&self, size: u64, mut visit: impl FnMut(usize, Scalar)) {
        let mut within = |offset: u64, scalar: Scalar| {
            if offset.saturating_add(scalar.size()) <= size {
                visit(offset as usize, scalar);
            }
        };
        self.header.iter().for_each(|member| member.layout.for_each_scalar(member.offset, &mut within));
        let count = if self.is_array { self.count(size) } else { 1 };
        (0..count).for_each(|index| self.element.for_each_scalar(self.start_of(index), &mut within));
    }

    /// The type of all its numbers, if they have one.
    pub fn only_scalar(&self) -> Option<Scalar> {
        let scalar = only_scalar(&self.element)?;
        self.header.iter().all(|member| only_scalar(&member.layout) == Some(scalar)).then_some(scalar)
    }

    /// The shader's name for the number at `offset`, to follow the buffer's name: `[3].pos[1]`.
    pub fn path_to(&self, offset: u64) -> String {
        if offset < self.offset {
            return path_in(&Layout::Struct(self.header.clone()), offset);
        }
        let (index, rest) = ((offset - self.offset) / self.stride, (offset - self.offset) % self.stride);
        let dot = if self.name.is_empty() { "" } else { "." };
        let array = if self.is_array { format!("{dot}{}[{index}]", self.name) } else { String::new() };
        array + &path_in(&self.element, rest)
    }
}

pub fn product(dimensions: &[u64]) -> Option<u64> {
    dimensions.iter().try_fold(1, |product: u64, &side| product.checked_mul(side))
}

/// The type of all the numbers in `layout`, if they have one.
pub fn only_scalar(layout: &Layout) -> Option<Scalar> {
    match layout {
        Layout::Scalar(scalar) | Layout::Vector { scalar, .. } | Layout::Matrix { scalar, .. } => Some(*scalar),
        Layout::Array { element, .. } => only_scalar(element),
        Layout::Struct(members) => {
            let first = only_scalar(&members.first()?.layout)?;
            members[1..].iter().all(|member| only_scalar(&member.layout) == Some(first)).then_some(first)
        }
    }
}

/// A member's name, or its position if the module gives it none.
pub fn member_name(member: &Member, position: usize) -> String {
    if member.name.is_empty() { position.to_string() } else { member.name.clone() }
}

fn path_in(layout: &Layout, offset: u64) -> String {
    match layout {
        Layout::Scalar(_) => String::new(),
        Layout::Vector { scalar, .. } => format!("[{}]", offset / scalar.size()),
        Layout::Matrix { scalar, stride, row_major, .. } => {
            let stride = (*stride).max(1);
            let (major, minor) = (offset / stride, offset % stride / scalar.size());
            if *row_major { format!("[{minor}][{major}]") } else { format!("[{major}][{minor}]") }
        }
        Layout::Array { element, stride, .. } => format!("[{}]{}", offset / stride, path_in(element, offset % stride)),
        Layout::Struct(members) => {
            let before = members.iter().enumerate().filter(|(_, member)| member.offset <= offset);
            before.max_by_key(|(_, member)| member.offset).map_or_else(String::new, |(position, member)| {
                format!(".{}{}", member_name(member, position), path_in(&member.layout, offset - member.offset))
            })
        }
    }
}

/// The bits of the number at `offset`.
pub fn load(bytes: &[u8], offset: usize, scalar: Scalar) -> u64 {
    let (mut word, size) = ([0; 8], scalar.size() as usize);
    word[..size].copy_from_slice(&bytes[offset..][..size]);
    u64::from_le_bytes(word)
}

pub fn store(bytes: &mut [u8], offset: usize, scalar: Scalar, bits: u64) {
    let size = scalar.size() as usize;
    bytes[offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
}

/// Fails, where `vec!` would abort, if a file claims to hold more than there is memory for.
pub fn zeroed(size: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match usize::try_from(size) {
        Ok(size) if bytes.try_reserve_exact(size).is_ok() => bytes.resize(size, 0),
        _ => return Err(Failure::other(format!("there is not enough memory for {size} bytes"))),
    }
    Ok(bytes)
}
