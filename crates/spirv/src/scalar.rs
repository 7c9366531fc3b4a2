//! Numbers of a shader's types, as people write them.

use std::fmt;

use half::f16;

use crate::{Scalar, ValueError};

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
