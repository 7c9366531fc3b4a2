//! Numbers of a shader's types, as people write them.

use std::fmt;
use std::ops::RangeInclusive;

use half::f16;

use crate::{Scalar, ValueError, with_default_float_mode};

/// A number that a user gave, before it has a shader's type.
#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Bool(bool),
    Integer(i128),
    Float(f64),
    /// As it was typed.
    Text(String),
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

    /// The least and the greatest value of a type that is no float.
    pub fn integers(self) -> RangeInclusive<i128> {
        let top = i128::from(self.mask());
        match self {
            Self::Bool => 0..=1,
            Self::Signed { .. } => -1 - top / 2..=top / 2,
            _ => 0..=top,
        }
    }

    /// The bits of a literal as this type. It must fit, and a float is never taken for an integer.
    ///
    /// A boolean is taken for one, since that is how a buffer holds it.
    pub fn encode(self, literal: &Literal) -> Result<u64, ValueError> {
        with_default_float_mode(|| self.bits_of(literal))
    }

    fn bits_of(self, literal: &Literal) -> Result<u64, ValueError> {
        let range = || ValueError::Range { text: literal.to_string(), scalar: self };
        let (bits, is_finite) = match (self, literal) {
            (_, Literal::Text(text)) => {
                return text.parse().map_or_else(|_| self.parse(text), |truth| self.encode(&Literal::Bool(truth)));
            }
            (Self::Float { bits: 32 }, &Literal::Integer(value)) => ((value as f32).to_bits().into(), true),
            (Self::Float { .. }, &Literal::Integer(value)) => (self.nearest_float(value as f64), true),
            (Self::Float { .. }, &Literal::Float(value)) => (self.nearest_float(value), value.is_finite()),
            (Self::Float { .. }, _) | (_, Literal::Float(_)) => {
                return Err(ValueError::Syntax { text: literal.to_string(), scalar: self });
            }
            (_, &Literal::Bool(truth)) => return Ok(truth.into()),
            (_, Literal::Integer(value)) => {
                return self.integers().contains(value).then(|| *value as u64 & self.mask()).ok_or_else(range);
            }
        };
        if is_finite && self.to_f64(bits).is_infinite() { Err(range()) } else { Ok(bits) }
    }

    /// The bits of the number at `offset`.
    pub fn load(self, bytes: &[u8], offset: usize) -> u64 {
        let (mut word, size) = ([0; 8], self.size() as usize);
        word[..size].copy_from_slice(&bytes[offset..][..size]);
        u64::from_le_bytes(word)
    }

    pub fn store(self, bytes: &mut [u8], offset: usize, bits: u64) {
        let size = self.size() as usize;
        bytes[offset..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
    }

    /// The bits of a number of this type, or of `0x...`, which gives them directly. Bits above the width are zero.
    pub fn parse(self, text: &str) -> Result<u64, ValueError> {
        with_default_float_mode(|| self.bits_in(text))
    }

    fn bits_in(self, text: &str) -> Result<u64, ValueError> {
        let syntax = || ValueError::Syntax { text: text.into(), scalar: self };
        let range = || ValueError::Range { text: text.into(), scalar: self };
        let fit = |value, allowed: RangeInclusive<i128>| {
            allowed.contains(&value).then(|| value as u64 & self.mask()).ok_or_else(range)
        };
        if let Some(digits) = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
            let top = if self == Self::Bool { 1 } else { self.mask().into() };
            return fit(magnitude(digits, 16).ok_or_else(syntax)?, 0..=top);
        }
        match (self, text) {
            (Self::Bool, "false") => Ok(0),
            (Self::Bool, "true") => Ok(1),
            (Self::Bool | Self::Unsigned { .. } | Self::Signed { .. }, _) => {
                fit(decimal(text).ok_or_else(syntax)?, self.integers())
            }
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

    /// The bits of the float of this width that is nearest to `value`.
    pub(crate) fn nearest_float(self, value: f64) -> u64 {
        match self.width() {
            16 => nearest_half(value).to_bits().into(),
            32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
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
#[inline]
pub fn nearest_half(value: f64) -> f16 {
    let single = value as f32;
    if !single.is_finite() || f64::from(single) == value {
        return f16::from_f32(single);
    }
    let truncated = single.to_bits() - u32::from(f64::from(single).abs() > value.abs());
    f16::from_f32(f32::from_bits(truncated | 1))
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

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(truth) => write!(f, "{truth}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Float(value) => write!(f, "{value:?}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}
