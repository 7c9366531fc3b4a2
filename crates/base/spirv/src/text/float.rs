//! Floating-point literals. Rounding is that of SPIRV-Tools, so that both make the same module of a text.

use super::number::Problem;
use crate::with_default_float_mode;

/// The widths of a format's fields, in bits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Float {
    exponent: u32,
    fraction: u32,
}

impl Float {
    pub const HALF: Self = Self { exponent: 5, fraction: 10 };
    pub const SINGLE: Self = Self { exponent: 8, fraction: 23 };
    pub const DOUBLE: Self = Self { exponent: 11, fraction: 52 };
    pub const BFLOAT: Self = Self { exponent: 8, fraction: 7 };
    pub const E4M3: Self = Self { exponent: 4, fraction: 3 };
    pub const E5M2: Self = Self { exponent: 5, fraction: 2 };

    pub fn width(self) -> u32 {
        1 + self.exponent + self.fraction
    }

    fn bias(self) -> i64 {
        (1 << (self.exponent - 1)) - 1
    }

    /// The least magnitude that is not a finite number. E4M3 has no infinity, and only one NaN.
    fn infinity(self) -> u64 {
        if self == Self::E4M3 { 0x7f } else { ((1 << self.exponent) - 1) << self.fraction }
    }

    pub fn parse(self, negative: bool, magnitude: &str) -> Result<u64, Problem> {
        let bits = match magnitude.strip_prefix("0x").or_else(|| magnitude.strip_prefix("0X")) {
            Some(hex) => self.parse_hex(hex).ok_or(Problem::HexFloat)?,
            None => with_default_float_mode(|| self.parse_decimal(magnitude))?,
        };
        Ok(u64::from(negative) << (self.width() - 1) | bits)
    }

    fn parse_decimal(self, text: &str) -> Result<u64, Problem> {
        if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
            return Err(if text.parse::<f64>().is_ok() { Problem::NotFinite } else { Problem::Syntax });
        }
        let bits = if self == Self::DOUBLE {
            text.parse::<f64>().map_err(|_| Problem::Syntax)?.to_bits()
        } else {
            let single = text.parse::<f32>().map_err(|_| Problem::Syntax)?;
            let (significand, exponent) = Self::SINGLE.split(single.to_bits().into());
            self.truncate(significand, exponent)
        };
        if bits < self.infinity() { Ok(bits) } else { Err(Problem::Range) }
    }

    fn parse_hex(self, text: &str) -> Option<u64> {
        let (digits, power) = text.split_once(['p', 'P'])?;
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let (mut significand, mut exponent) = (0u64, i64::from(power.parse::<i32>().ok()?) - 4 * fraction.len() as i64);
        for digit in whole.chars().chain(fraction.chars()) {
            let digit = digit.to_digit(16)?;
            if significand >> 60 == 0 {
                significand = significand << 4 | u64::from(digit);
            } else {
                exponent += 4;
            }
        }
        Some(self.truncate(significand, exponent))
    }

    /// `significand` × 2^`exponent`, rounded toward zero. The binade past the finite ones holds infinity and the NaNs.
    fn truncate(self, significand: u64, exponent: i64) -> u64 {
        let Some(top) = significand.checked_ilog2() else { return 0 };
        let (binade, aligned) = (exponent + i64::from(top) + self.bias(), significand << (63 - top));
        if binade >= 1 << self.exponent {
            return self.infinity();
        }
        let shift = i64::from(63 - self.fraction) + (1 - binade).max(0);
        // A normal number's leading one adds the last 1 to its exponent field.
        (((binade - 1).max(0) as u64) << self.fraction) + if shift < 64 { aligned >> shift } else { 0 }
    }

    /// The inverse of `truncate`.
    fn split(self, magnitude: u64) -> (u64, i64) {
        let (field, fraction) = (magnitude >> self.fraction, magnitude & ((1 << self.fraction) - 1));
        let significand = fraction | u64::from(field != 0) << self.fraction;
        (significand, field.max(1) as i64 - self.bias() - i64::from(self.fraction))
    }

    /// Decimal for the zeroes and normal numbers of 32 and 64 bits, and hexadecimal for all else.
    pub fn format(self, bits: u64) -> String {
        let magnitude = bits & ((1 << (self.width() - 1)) - 1);
        let is_plain = magnitude == 0 || (1 << self.fraction..self.infinity()).contains(&magnitude);
        let text = match self {
            Self::SINGLE if is_plain => with_default_float_mode(|| decimal(f32::from_bits(magnitude as u32).into(), 9)),
            Self::DOUBLE if is_plain => decimal(f64::from_bits(magnitude), 17),
            _ => hexadecimal(self.split(magnitude)),
        };
        if magnitude == bits { text } else { format!("-{text}") }
    }
}

/// As C's `%.*g`.
fn decimal(value: f64, digits: usize) -> String {
    let scientific = format!("{value:.*e}", digits - 1);
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let exponent: i32 = exponent.parse().unwrap_or_default();
    if (-4..digits as i32).contains(&exponent) {
        trimmed(&format!("{value:.*}", (digits as i32 - 1 - exponent) as usize)).into()
    } else {
        format!("{}e{exponent:+03}", trimmed(mantissa))
    }
}

fn hexadecimal((significand, exponent): (u64, i64)) -> String {
    let Some(top) = significand.checked_ilog2() else { return "0x0p+0".into() };
    let fraction = significand << (63 - top) << 1;
    format!("0x{}p{:+}", trimmed(&format!("1.{fraction:016x}")), exponent + i64::from(top))
}

fn trimmed(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
