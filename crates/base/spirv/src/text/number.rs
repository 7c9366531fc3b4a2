//! Numeric literals, whose type decides how they are written and how many words they take.

use std::fmt;
use std::num::IntErrorKind;

use spirv::FPEncoding;

use super::float::Float;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Number {
    /// Of 1 to 64 bits.
    Integer {
        width: u32,
        signed: bool,
    },
    Float(Float),
    /// A type that has no literals but `!` words.
    Other,
}

pub enum Problem {
    Syntax,
    Range,
    HexFloat,
    NotFinite,
}

impl Number {
    pub const WORD: Self = Self::Integer { width: 32, signed: false };

    pub fn integer(width: u32, signed: bool) -> Self {
        if (1..=64).contains(&width) { Self::Integer { width, signed } } else { Self::Other }
    }

    pub fn float(width: u32, encoding: Option<u32>) -> Self {
        Self::Float(match (width, encoding.map(FPEncoding::from_u32)) {
            (16, None) => Float::HALF,
            (32, None) => Float::SINGLE,
            (64, None) => Float::DOUBLE,
            (16, Some(Some(FPEncoding::BFloat16KHR))) => Float::BFLOAT,
            (8, Some(Some(FPEncoding::Float8E4M3EXT))) => Float::E4M3,
            (8, Some(Some(FPEncoding::Float8E5M2EXT))) => Float::E5M2,
            _ => return Self::Other,
        })
    }

    /// The type of a literal that the grammar says nothing about.
    pub fn guess(text: &str) -> Self {
        if text.contains('.') { Self::Float(Float::SINGLE) } else { Self::integer(32, text.starts_with('-')) }
    }

    pub fn words(self) -> Option<usize> {
        match self {
            Self::Integer { width, .. } => Some(width.div_ceil(32) as usize),
            Self::Float(float) => Some(float.width().div_ceil(32) as usize),
            Self::Other => None,
        }
    }

    /// Fails with the end of a sentence that starts with the literal.
    pub fn parse(self, text: &str) -> Result<Vec<u32>, String> {
        let (negative, magnitude) = match text.strip_prefix('-') {
            Some(magnitude) => (true, magnitude),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let bits = match self {
            Self::Integer { width, signed } => parse_integer(width, signed, negative, magnitude),
            Self::Float(float) => float.parse(negative, magnitude),
            Self::Other => return Err("is of a type whose values can be written only as ! words".into()),
        };
        let bits = bits.map_err(|problem| match problem {
            Problem::Syntax => format!("is not {self}"),
            Problem::Range => format!("is out of range for {self}"),
            Problem::HexFloat => "is not a hexadecimal float such as 0x1.8p+1 (put ! before raw bits)".into(),
            Problem::NotFinite => {
                "must be in hexadecimal (in 32 bits, 0x1p+128 is infinity and 0x1.8p+128 a NaN)".into()
            }
        })?;
        Ok([bits as u32, (bits >> 32) as u32].into_iter().take(self.words().unwrap_or(0)).collect())
    }

    /// `None` if no literal gives these words, as when the bits above a narrow type's are wrong.
    pub fn format(self, words: &[u32]) -> Option<String> {
        let bits = words.iter().rev().fold(0, |bits, &word| bits << 32 | u64::from(word));
        let text = match self {
            Self::Integer { width, signed: true } => sign_extended(bits, width).to_string(),
            Self::Integer { .. } => bits.to_string(),
            Self::Float(float) => float.format(bits),
            Self::Other => return None,
        };
        self.parse(&text).is_ok_and(|again| again == words).then_some(text)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Integer { width, signed: true } => write!(f, "a signed {width}-bit integer"),
            Self::Integer { width, signed: false } => write!(f, "an unsigned {width}-bit integer"),
            Self::Float(float) => write!(f, "a float of {} bits", float.width()),
            Self::Other => f.write_str("a number"),
        }
    }
}

/// As in C, a leading 0 means octal. Hexadecimal may give a signed type's bits.
fn parse_integer(width: u32, signed: bool, negative: bool, text: &str) -> Result<u64, Problem> {
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', _, ..] => (text, 8),
        _ => (text, 10),
    };
    let magnitude = match u64::from_str_radix(digits, radix) {
        Ok(magnitude) if !digits.starts_with('+') => magnitude,
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => return Err(Problem::Range),
        _ => return Err(Problem::Syntax),
    };
    let all = u64::MAX >> (64 - width);
    let limit = match (signed, negative) {
        (false, true) => 0,
        (true, true) => all / 2 + 1,
        (true, false) if radix != 16 => all / 2,
        _ => all,
    };
    if magnitude > limit {
        return Err(Problem::Range);
    }
    let bits = if negative { magnitude.wrapping_neg() } else { magnitude };
    Ok(if signed { sign_extended(bits, width) as u64 } else { bits })
}

fn sign_extended(bits: u64, width: u32) -> i64 {
    (bits << (64 - width)) as i64 >> (64 - width)
}
