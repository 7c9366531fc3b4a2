//! Values as people write them: numbers of a shader's types, and members of its blocks by name.

use std::borrow::Cow;
use std::fmt;

use half::f16;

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

impl Scalar {
    /// Bytes in a buffer, where a boolean is a 32-bit word.
    pub fn size(self) -> u64 {
        u64::from(self.width() / 8)
    }

    fn width(self) -> u32 {
        match self {
            Self::Bool => 32,
            Self::Unsigned { bits } | Self::Signed { bits } | Self::Float { bits } => u32::from(bits).clamp(8, 64),
        }
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width())
    }

    /// The bits of a number of this type, or of `0x...`, which gives them directly. Bits above the width are zero.
    pub fn parse(self, text: &str) -> Result<u64, ValueError> {
        let syntax = || ValueError::Syntax { text: text.into(), scalar: self };
        let range = || ValueError::Range { text: text.into(), scalar: self };
        let unsigned_max = if self == Self::Bool { 1 } else { i128::from(self.mask()) };
        let fit =
            |value: i128, min, max| (min..=max).contains(&value).then(|| value as u64 & self.mask()).ok_or_else(range);
        if let Some(digits) = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            return fit(magnitude(digits, 16).ok_or_else(syntax)?, 0, unsigned_max);
        }
        match (self, text) {
            (Self::Bool, "false") => Ok(0),
            (Self::Bool, "true") => Ok(1),
            (Self::Bool | Self::Unsigned { .. }, _) => fit(decimal(text).ok_or_else(syntax)?, 0, unsigned_max),
            (Self::Signed { .. }, _) => fit(decimal(text).ok_or_else(syntax)?, -1 - unsigned_max / 2, unsigned_max / 2),
            (Self::Float { bits }, _) => {
                let bits = match bits {
                    16 => text.parse().map(|value| nearest_half(value).to_bits().into()),
                    32 => text.parse().map(|value: f32| value.to_bits().into()),
                    _ => text.parse().map(f64::to_bits),
                };
                let bits = bits.map_err(|_| syntax())?;
                let overflowed = self.to_f64(bits).is_infinite() && text.contains(|c: char| c.is_ascii_digit());
                if overflowed { Err(range()) } else { Ok(bits) }
            }
        }
    }

    /// A short text that [`Scalar::parse`] reads back to the same value.
    pub fn format(self, bits: u64) -> String {
        match self {
            Self::Bool => (bits & self.mask() != 0).to_string(),
            Self::Unsigned { .. } | Self::Signed { .. } => self.to_integer(bits).to_string(),
            Self::Float { bits: 16 } => {
                let value = self.to_f64(bits);
                let shortest = (0..5)
                    .filter_map(|decimals| format!("{value:.decimals$e}").parse::<f64>().ok())
                    .find(|&short| nearest_half(short).to_bits() == bits as u16);
                format!("{:?}", shortest.unwrap_or(value))
            }
            Self::Float { bits: 32 } => format!("{:?}", f32::from_bits(bits as u32)),
            Self::Float { .. } => format!("{:?}", f64::from_bits(bits)),
        }
    }

    /// The number that these bits stand for, rounded if it is an integer of more than 53 bits.
    pub fn to_f64(self, bits: u64) -> f64 {
        match self {
            Self::Float { bits: 16 } => f16::from_bits(bits as u16).to_f64(),
            Self::Float { bits: 32 } => f32::from_bits(bits as u32).into(),
            Self::Float { .. } => f64::from_bits(bits),
            _ => self.to_integer(bits) as f64,
        }
    }

    /// These bits as an integer, with a sign only if the type is a signed integer.
    pub fn to_integer(self, bits: u64) -> i128 {
        let unused = 64 - self.width();
        match self {
            Self::Signed { .. } => ((bits << unused) as i64 >> unused).into(),
            _ => (bits & self.mask()).into(),
        }
    }
}

/// Saturates, so that a number too long for any type is out of range and not bad syntax.
fn magnitude(digits: &str, radix: u32) -> Option<i128> {
    let valid = !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix));
    valid.then(|| i128::from_str_radix(digits, radix).unwrap_or(i128::MAX))
}

fn decimal(text: &str) -> Option<i128> {
    match text.strip_prefix('-') {
        Some(digits) => magnitude(digits, 10).map(|value| -value),
        None => magnitude(text.strip_prefix('+').unwrap_or(text), 10),
    }
}

/// Rounds once. `f16::from_f64` may go through `f32`, which is harmless only if that step rounds to odd.
fn nearest_half(value: f64) -> f16 {
    let single = value as f32;
    if !single.is_finite() || f64::from(single) == value {
        return f16::from_f32(single);
    }
    let truncated = single.to_bits() - u32::from(f64::from(single).abs() > value.abs());
    f16::from_f32(f32::from_bits(truncated | 1))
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

    /// What an index selects: components, columns or elements.
    fn parts(&self) -> Option<Parts<'_>> {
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

struct Parts<'a> {
    layout: Cow<'a, Layout>,
    len: Option<u64>,
    stride: u64,
}

impl Parts<'_> {
    fn offset(&self, start: u64, index: u64) -> u64 {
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
        let places = self.places(path, values.len())?;
        let parsed = places.iter().zip(values).map(|((_, scalar), text)| scalar.parse(text));
        let parsed = parsed.collect::<Result<Vec<_>, _>>()?;
        bytes.resize(bytes.len().max(end_of_places(&places) as usize), 0);
        for ((offset, scalar), bits) in places.into_iter().zip(parsed) {
            let size = scalar.size() as usize;
            bytes[offset as usize..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        Ok(())
    }

    /// The offset and type of each of the `count` numbers that [`Block::set`] would store at `path`.
    pub fn places(&self, path: &str, count: usize) -> Result<Vec<(u64, Scalar)>, ValueError> {
        let Member { offset, mut layout, .. } = self.find(path)?;
        fit_count(&mut layout, count, path)?;
        let mut places = Vec::with_capacity(count);
        layout.for_each_scalar(offset, &mut |offset, scalar| places.push((offset, scalar)));
        if end_of_places(&places) > MAX_SET_BYTES {
            return Err(ValueError::TooFar { path: path.into() });
        }
        Ok(places)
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
            let known = members.iter().enumerate().map(|(position, member)| label(member, position).into()).collect();
            Err(ValueError::NoMember { owner: place.name.clone(), name: name.into(), known })
        }
    }
}

fn label(member: &Member, position: usize) -> Cow<'_, str> {
    if member.name.is_empty() { position.to_string().into() } else { member.name.as_str().into() }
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

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool => write!(f, "bool"),
            Self::Unsigned { bits } => write!(f, "u{bits}"),
            Self::Signed { bits } => write!(f, "i{bits}"),
            Self::Float { bits } => write!(f, "f{bits}"),
        }
    }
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
                    write!(f, "{comma}{}:{}", label(member, position), member.layout)?;
                }
                write!(f, "}}")
            }
        }
    }
}
