//! Numbers and sizes, as users write them.

use std::num::IntErrorKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadNumber {
    Syntax,
    TooLarge,
}

/// Decimal or `0x`, with no sign.
pub fn unsigned(word: &str) -> Result<u64, BadNumber> {
    let (digits, radix) = word.strip_prefix("0x").or(word.strip_prefix("0X")).map_or((word, 10), |hex| (hex, 16));
    match u64::from_str_radix(digits, radix) {
        Ok(number) if !digits.starts_with('+') => Ok(number),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => Err(BadNumber::TooLarge),
        _ => Err(BadNumber::Syntax),
    }
}

/// The same, and then perhaps `K`, `M` or `G` in either case, for a power of 1024.
pub fn size(word: &str) -> Result<u64, BadNumber> {
    let units = [(['K', 'k'], 1 << 10), (['M', 'm'], 1 << 20), (['G', 'g'], 1 << 30)];
    let scaled = units.into_iter().find_map(|(suffix, unit)| Some((word.strip_suffix(suffix)?, unit)));
    let (digits, unit) = scaled.unwrap_or((word, 1));
    unsigned(digits)?.checked_mul(unit).ok_or(BadNumber::TooLarge)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_a_base_and_a_unit_and_no_sign() {
        let sizes = ["0", "010", "4K", "3m", "2G", "0x1f", "0XFF", "0x10k", "18446744073709551615"].map(size);
        assert_eq!(sizes, [0, 10, 4096, 3 << 20, 2 << 30, 31, 255, 16 << 10, u64::MAX].map(Ok));
        for word in ["", "K", "0x", "+4", "0x+4", "-1", "4KK", "4T", "1.5M", " 4", "4é"] {
            assert_eq!(size(word), Err(BadNumber::Syntax), "{word}");
        }
        for word in ["18446744073709551616", "17179869184G"] {
            assert_eq!(size(word), Err(BadNumber::TooLarge));
        }
    }
}
