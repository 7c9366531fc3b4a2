//! The type of an item of a caller's array, as NumPy has them.

use std::fmt;

use gpufs_spirv::{Layout, Scalar};

#[derive(Clone, Debug, PartialEq)]
pub enum Dtype {
    /// Bytes as the shader is to see them.
    Raw,
    Number {
        scalar: Scalar,
        is_big_endian: bool,
    },
    /// Its item is no array.
    Array {
        shape: Vec<u64>,
        item: Box<Dtype>,
    },
    Record {
        fields: Vec<Field>,
        size: u64,
    },
    /// Whatever no shader has, such as text.
    Other {
        name: String,
        size: u64,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub offset: u64,
    pub dtype: Dtype,
}

impl Dtype {
    /// A boolean in a buffer is a 32-bit word.
    pub fn number(scalar: Scalar) -> Self {
        let scalar = if scalar == Scalar::Bool { Scalar::Unsigned { bits: 32 } } else { scalar };
        Self::Number { scalar, is_big_endian: false }
    }

    /// From NumPy's letter for its kind, and its bytes. `None` if no shader has such numbers.
    pub fn of_kind(kind: char, size: u64, is_big_endian: bool) -> Option<Self> {
        let bits = [1, 2, 4, 8].contains(&size).then(|| 8 * size as u8)?;
        let scalar = match kind {
            'i' => Scalar::Signed { bits },
            'u' => Scalar::Unsigned { bits },
            'f' => Scalar::Float { bits },
            _ => return None,
        };
        Some(Self::Number { scalar, is_big_endian: is_big_endian && size > 1 })
    }

    pub fn array(shape: &[u64], item: Self) -> Self {
        match item {
            item if shape.is_empty() => item,
            Self::Array { shape: inner, item } => Self::Array { shape: [shape, &inner].concat(), item },
            item => Self::Array { shape: shape.into(), item: Box::new(item) },
        }
    }

    /// The layout's numbers in its order, with no padding.
    pub fn packed(layout: &Layout) -> Self {
        match (layout, layout.parts()) {
            (_, Some(parts)) => Self::array(&[parts.len.unwrap_or(0)], Self::packed(&parts.layout)),
            (Layout::Struct(members), _) => {
                let (mut fields, mut size) = (Vec::new(), 0u64);
                for (position, member) in members.iter().enumerate() {
                    let (offset, dtype) = (size, Self::packed(&member.layout));
                    size = size.saturating_add(dtype.size());
                    fields.push(Field { name: member.label(position).into(), offset, dtype });
                }
                Self::Record { fields, size }
            }
            _ => layout.only_scalar().map_or(Self::Raw, Self::number),
        }
    }

    /// Just this layout, padded to `room` bytes. A padded vector gets more components.
    pub fn padded(layout: &Layout, room: u64) -> Self {
        let room = room.max(layout.size());
        let numbers = |scalar: Scalar, bytes| Self::array(&[bytes / scalar.size()], Self::number(scalar));
        match *layout {
            Layout::Scalar(scalar) if room == scalar.size() => Self::number(scalar),
            Layout::Scalar(scalar) | Layout::Vector { scalar, .. } => numbers(scalar, room),
            Layout::Matrix { scalar, columns, stride, row_major: false, .. } => {
                Self::array(&[columns.into()], numbers(scalar, stride))
            }
            // NumPy's fields have no strides, and the name keeps anyone from taking the rows for columns.
            Layout::Matrix { scalar, rows, stride, .. } => {
                let dtype = Self::array(&[rows.into()], numbers(scalar, stride));
                Self::Record { fields: vec![Field { name: "rows".into(), offset: 0, dtype }], size: room }
            }
            Layout::Array { ref element, len, stride } => {
                Self::array(&[len.unwrap_or(0)], Self::padded(element, stride))
            }
            Layout::Struct(ref members) => {
                let fields = members.iter().enumerate().map(|(position, member)| Field {
                    name: member.label(position).into(),
                    offset: member.offset,
                    dtype: Self::padded(&member.layout, 0),
                });
                Self::Record { fields: fields.collect(), size: room }
            }
        }
    }

    /// What NumPy calls a little-endian number: `<f4`. Anything else is so many bytes.
    pub fn type_string(&self) -> String {
        let kind = match self {
            Self::Number { scalar: Scalar::Float { .. }, .. } => 'f',
            Self::Number { scalar: Scalar::Signed { .. }, .. } => 'i',
            Self::Number { .. } => 'u',
            _ => 'V',
        };
        format!("{}{kind}{}", if self.size() == 1 { '|' } else { '<' }, self.size())
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Raw => 1,
            Self::Number { scalar, .. } => scalar.size(),
            Self::Array { shape, item } => shape.iter().fold(item.size(), |size, &side| size.saturating_mul(side)),
            Self::Record { size, .. } | Self::Other { size, .. } => *size,
        }
    }

    /// Its dimensions, if it is an array, and what it is an array of.
    pub fn split(&self) -> (&[u64], &Self) {
        if let Self::Array { shape, item } = self { (shape, item) } else { (&[], self) }
    }
}

/// A shape as Python writes it.
pub fn tuple(shape: &[u64]) -> String {
    let sides: Vec<String> = shape.iter().map(u64::to_string).collect();
    format!("({}{})", sides.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// `float32`, `float32 (3,)` or `{id: uint32, mass: float32}`
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Raw => write!(f, "bytes"),
            Self::Number { scalar: Scalar::Float { bits }, .. } => write!(f, "float{bits}"),
            Self::Number { scalar: Scalar::Signed { bits }, .. } => write!(f, "int{bits}"),
            Self::Number { scalar, .. } => write!(f, "uint{}", 8 * scalar.size()),
            Self::Array { shape, item } => write!(f, "{item} {}", tuple(shape)),
            Self::Record { fields, .. } => {
                write!(f, "{{{}}}", Vec::from_iter(fields.iter().map(Field::to_string)).join(", "))
            }
            Self::Other { name, .. } => f.write_str(name),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name.escape_debug(), self.dtype)
    }
}
