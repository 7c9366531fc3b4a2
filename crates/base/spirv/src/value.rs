//! The members of a shader's blocks, by name.

use std::borrow::Cow;
use std::fmt;

use crate::{Block, Layout, Member, Scalar};

/// How far [`Block::set`] will grow its bytes: a module or an index must not be able to ask for any amount.
const MAX_SET_BYTES: u64 = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ValueError {
    #[error("{text:?} is not a value of type {scalar}")]
    Syntax { text: String, scalar: Scalar },
    #[error("{text} is out of range for {scalar}")]
    Range { text: String, scalar: Scalar },
    #[error("{path:?} is not a name such as light.pos[1]")]
    Path { path: String },
    #[error("{owner} has no member {name:?} (it has: {})", known.join(", "))]
    NoMember { owner: String, name: String, known: Vec<String> },
    #[error("{owner} is of type {layout}, which has no {part}")]
    NoPart { owner: String, layout: String, part: String },
    #[error("{path} ({layout}) takes {expected}, not {given}")]
    Count { path: String, layout: String, expected: String, given: usize },
    #[error("{path} ends past the {MAX_SET_BYTES} bytes that can be set by name")]
    TooFar { path: String },
}

impl Layout {
    /// Bytes from its start to its end. An array includes its last element's padding, or is empty if it has no length.
    pub fn size(&self) -> u64 {
        match self {
            Self::Scalar(scalar) => scalar.size(),
            Self::Vector { scalar, len } => scalar.size() * u64::from(*len),
            Self::Matrix { columns, rows, stride, row_major, .. } => {
                stride.saturating_mul(u64::from(if *row_major { *rows } else { *columns }))
            }
            Self::Array { len, stride, .. } => stride.saturating_mul(len.unwrap_or(0)),
            Self::Struct(members) => end_of(members),
        }
    }

    /// How many numbers it holds, not counting an array with no length.
    pub fn scalar_count(&self) -> u64 {
        match self {
            Self::Scalar(_) => 1,
            Self::Vector { len, .. } => u64::from(*len),
            Self::Matrix { columns, rows, .. } => u64::from(*columns) * u64::from(*rows),
            Self::Array { element, len, .. } => element.scalar_count().saturating_mul(len.unwrap_or(0)),
            Self::Struct(members) => members.iter().fold(0, |sum, m| sum.saturating_add(m.layout.scalar_count())),
        }
    }

    /// Calls `visit` with the offset and type of each number that [`Layout::scalar_count`] counts, in the order in
    /// which they are written: a matrix goes column by column, however it is stored.
    pub fn for_each_scalar(&self, offset: u64, visit: &mut impl FnMut(u64, Scalar)) {
        match self {
            Self::Scalar(scalar) => visit(offset, *scalar),
            Self::Struct(members) => {
                members.iter().for_each(|m| m.layout.for_each_scalar(offset.saturating_add(m.offset), visit));
            }
            _ => {
                let Some(parts) = self.parts().filter(|parts| parts.layout.scalar_count() > 0) else { return };
                for index in 0..parts.len.unwrap_or(0) {
                    parts.layout.for_each_scalar(parts.offset(offset, index), visit);
                }
            }
        }
    }

    /// The type of all its numbers, if they have one.
    pub fn only_scalar(&self) -> Option<Scalar> {
        match self {
            Self::Scalar(scalar) | Self::Vector { scalar, .. } | Self::Matrix { scalar, .. } => Some(*scalar),
            Self::Array { element, .. } => element.only_scalar(),
            Self::Struct(members) => {
                let first = members.first()?.layout.only_scalar()?;
                members[1..].iter().all(|member| member.layout.only_scalar() == Some(first)).then_some(first)
            }
        }
    }

    /// Whether it is a struct, or an array of them in any number of dimensions.
    pub fn holds_struct(&self) -> bool {
        match self {
            Self::Array { element, .. } => element.holds_struct(),
            other => matches!(other, Self::Struct(_)),
        }
    }

    /// The offset and type of each of `count` numbers that fill it, if it lies at `offset`. Errors call it `path`.
    pub fn places(&self, offset: u64, count: usize, path: &str) -> Result<Vec<(u64, Scalar)>, ValueError> {
        let mut layout = self.clone();
        fit_count(&mut layout, count, path)?;
        let mut places = Vec::with_capacity(count);
        layout.for_each_scalar(offset, &mut |offset, scalar| places.push((offset, scalar)));
        if end_of_places(&places) > MAX_SET_BYTES {
            return Err(ValueError::TooFar { path: path.into() });
        }
        Ok(places)
    }

    /// What an index selects: components, columns or elements.
    pub fn parts(&self) -> Option<Parts<'_>> {
        let (layout, len, stride) = match *self {
            Self::Scalar(_) | Self::Struct(_) => return None,
            Self::Vector { scalar, len } => (Cow::Owned(Self::Scalar(scalar)), Some(len.into()), scalar.size()),
            Self::Matrix { scalar, columns, rows, stride, row_major: false } => {
                (Cow::Owned(Self::Vector { scalar, len: rows }), Some(columns.into()), stride)
            }
            Self::Matrix { scalar, columns, rows, stride, row_major: true } => {
                let column = Self::Array { element: Box::new(Self::Scalar(scalar)), len: Some(rows.into()), stride };
                (Cow::Owned(column), Some(columns.into()), scalar.size())
            }
            Self::Array { ref element, len, stride } => (Cow::Borrowed(&**element), len, stride),
        };
        Some(Parts { layout, len, stride })
    }
}

pub struct Parts<'a> {
    pub layout: Cow<'a, Layout>,
    pub len: Option<u64>,
    pub stride: u64,
}

impl Parts<'_> {
    pub fn offset(&self, start: u64, index: u64) -> u64 {
        start.saturating_add(self.stride.saturating_mul(index))
    }
}

fn end_of(members: &[Member]) -> u64 {
    members.iter().map(|member| member.offset.saturating_add(member.layout.size())).max().unwrap_or(0)
}

fn end_of_places(places: &[(u64, Scalar)]) -> u64 {
    places.iter().map(|(offset, scalar)| offset.saturating_add(scalar.size())).max().unwrap_or(0)
}

impl Block {
    /// Bytes in its fixed part, which is all but a last array with no length.
    pub fn size(&self) -> u64 {
        end_of(&self.members)
    }

    /// Stores `values` in the member at `path`, and grows `bytes` with zeros if it is too short. On error nothing changes.
    ///
    /// A path such as `light.pos[1]` or `light.pos.y` may start with the block's own name, and that alone is the whole
    /// block. A member is also known by its position, from 0, which serves modules that have no names.
    pub fn set(&self, path: &str, values: &[&str], bytes: &mut Vec<u8>) -> Result<(), ValueError> {
        let Member { offset, layout, .. } = self.find(path)?;
        let places = layout.places(offset, values.len(), path)?;
        let parsed = places.iter().zip(values).map(|((_, scalar), text)| scalar.parse(text));
        let parsed = parsed.collect::<Result<Vec<_>, _>>()?;
        bytes.resize(bytes.len().max(end_of_places(&places) as usize), 0);
        for ((offset, scalar), bits) in places.into_iter().zip(parsed) {
            scalar.store(bytes, offset as usize, bits);
        }
        Ok(())
    }

    /// The part of the block at `path` (see [`Block::set`]), with its offset from the block's start.
    pub fn find(&self, path: &str) -> Result<Member, ValueError> {
        let steps = steps(path).ok_or_else(|| ValueError::Path { path: path.into() })?;
        let name = self.name().unwrap_or("the block").to_owned();
        let mut place = Member { name, offset: 0, layout: Layout::Struct(self.members.clone()) };
        for (position, step) in steps.into_iter().enumerate() {
            let names_block = matches!(step, Step::Name(name) if name == self.variable_name || name == self.type_name);
            place = match descend(&place, step) {
                Err(_) if position == 0 && names_block => place,
                found => found?,
            };
        }
        Ok(unwrapped(&place))
    }
}

impl Member {
    /// Its name, or its position if the module gives it none.
    pub fn label(&self, position: usize) -> Cow<'_, str> {
        if self.name.is_empty() { position.to_string().into() } else { self.name.as_str().into() }
    }
}

/// Checks that `layout` takes `given` numbers, after giving an array with no length the one that they fill.
fn fit_count(layout: &mut Layout, given: usize, path: &str) -> Result<(), ValueError> {
    let shown = layout.to_string();
    let expected = match layout {
        Layout::Array { element, len: len @ None, .. } => {
            let each = element.scalar_count().max(1);
            *len = Some((given as u64 / each).max(1));
            format!("{each} or more values, {each} for each element")
        }
        _ if layout.scalar_count() == 1 => "1 value".into(),
        _ => format!("{} values", layout.scalar_count()),
    };
    if layout.scalar_count() == given as u64 {
        return Ok(());
    }
    Err(ValueError::Count { path: path.into(), layout: shown, expected, given })
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Name(&'a str),
    Index(u64),
}

fn steps(path: &str) -> Option<Vec<Step<'_>>> {
    let mut steps = Vec::new();
    for piece in path.split('.') {
        let (name, mut indices) = piece.split_at(piece.find('[').unwrap_or(piece.len()));
        steps.push(Step::Name(Some(name).filter(|name| !name.is_empty())?));
        while !indices.is_empty() {
            let (index, rest) = indices.strip_prefix('[')?.split_once(']')?;
            steps.push(Step::Index(index.parse().ok()?));
            indices = rest;
        }
    }
    Some(steps)
}

/// Looks through the structs of one member in which compilers wrap a buffer's real type.
fn unwrapped(place: &Member) -> Member {
    only_member(place).map_or_else(|| place.clone(), |inner| unwrapped(&inner))
}

fn only_member(place: &Member) -> Option<Member> {
    let Layout::Struct(members) = &place.layout else { return None };
    let [only] = members.as_slice() else { return None };
    Some(Member {
        name: place.name.clone(),
        offset: place.offset.saturating_add(only.offset),
        layout: only.layout.clone(),
    })
}

fn descend(place: &Member, step: Step) -> Result<Member, ValueError> {
    match (&place.layout, step) {
        (Layout::Struct(members), Step::Name(name)) => descend_by_name(place, members, name),
        (Layout::Vector { .. }, Step::Name(name)) => {
            let index = ["xyzw", "rgba"].iter().find_map(|letters| letters.find(name).filter(|_| name.len() == 1));
            index.and_then(|index| part(place, index as u64)).ok_or_else(|| no_part(place, step))
        }
        (_, Step::Index(index)) => part(&unwrapped(place), index).ok_or_else(|| no_part(&unwrapped(place), step)),
        (_, Step::Name(_)) => Err(no_part(place, step)),
    }
}

fn descend_by_name(place: &Member, members: &[Member], name: &str) -> Result<Member, ValueError> {
    let by_position = || members.get(name.parse::<usize>().ok()?);
    if let Some(member) = members.iter().find(|member| member.name == name).or_else(by_position) {
        let offset = place.offset.saturating_add(member.offset);
        return Ok(Member { name: format!("{}.{name}", place.name), offset, layout: member.layout.clone() });
    }
    match only_member(place).map(|inner| descend(&inner, Step::Name(name))) {
        Some(result) if result.is_ok() || members[0].name.is_empty() => result,
        _ => {
            let known = members.iter().enumerate().map(|(position, member)| member.label(position).into()).collect();
            Err(ValueError::NoMember { owner: place.name.clone(), name: name.into(), known })
        }
    }
}

fn part(place: &Member, index: u64) -> Option<Member> {
    let parts = place.layout.parts().filter(|parts| parts.len.is_none_or(|len| index < len))?;
    let offset = parts.offset(place.offset, index);
    Some(Member { name: format!("{}[{index}]", place.name), offset, layout: parts.layout.into_owned() })
}

fn no_part(place: &Member, step: Step) -> ValueError {
    let part = match step {
        Step::Name(name) => format!("member {name:?}"),
        Step::Index(index) => format!("element {index}"),
    };
    ValueError::NoPart { owner: place.name.clone(), layout: place.layout.to_string(), part }
}

/// WGSL's notation with no spaces, so that a type is one word of a line: `array<vec3<f32>,4>`, `{a:u32,b:f32}`.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Scalar(scalar) => write!(f, "{scalar}"),
            Self::Vector { scalar, len } => write!(f, "vec{len}<{scalar}>"),
            Self::Matrix { scalar, columns, rows, .. } => write!(f, "mat{columns}x{rows}<{scalar}>"),
            Self::Array { element, len: Some(len), .. } => write!(f, "array<{element},{len}>"),
            Self::Array { element, len: None, .. } => write!(f, "array<{element}>"),
            Self::Struct(members) => {
                write!(f, "{{")?;
                for (position, member) in members.iter().enumerate() {
                    let comma = if position == 0 { "" } else { "," };
                    write!(f, "{comma}{}:{}", member.label(position), member.layout)?;
                }
                write!(f, "}}")
            }
        }
    }
}
