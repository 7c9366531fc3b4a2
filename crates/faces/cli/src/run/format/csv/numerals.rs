//! Numbers as spreadsheets spell them: with decimal commas, groups of digits, exponents and per cent.

use gpufs_spirv::{Literal, Scalar};

use super::refusal;
use super::table::{Cell, Table};
use crate::run::failure::Result;

/// What stands between groups of digits, besides the point or the comma.
const GAPS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '\u{2019}'];
const WORDS: [&str; 5] = ["nan", "inf", "infinity", "true", "false"];
/// What stands in a cell that has no value.
const MISSING: [&str; 6] = ["na", "n/a", "null", "none", "-", "?"];

pub struct Numerals {
    /// The decimal mark, if any cell shows which it is.
    mark: Option<char>,
    delimiter: u8,
}

/// A number's sign, its digits with their marks, and its exponent or per cent sign.
fn split(text: &str) -> (&str, &str, &str) {
    let unsigned = text.strip_prefix(['-', '+', '\u{2212}']).unwrap_or(text);
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',' && !GAPS.contains(&c));
    let (digits, rest) = unsigned.split_at(end.unwrap_or(unsigned.len()));
    (if text.starts_with(['-', '\u{2212}']) { "-" } else { "" }, digits.trim_end(), rest)
}

/// Whether it is digits in groups, where `mark` is the decimal mark. India's groups have two.
pub fn is_grouped(text: &str, mark: char) -> bool {
    let whole = split(text).1.split(mark).next().unwrap_or_default();
    let other_mark = if mark == '.' { ',' } else { '.' };
    let groups = Vec::from_iter(whole.split(|c| c == other_mark || GAPS.contains(&c)));
    let [first, middle @ .., last] = groups.as_slice() else { return false };
    let is_even = |len| middle.iter().all(|group| group.len() == len);
    (1..=3).contains(&first.len()) && !first.starts_with('0') && last.len() == 3 && (is_even(3) || is_even(2))
}

/// The number as Rust reads it, if it is one with that decimal mark.
fn plain(text: &str, mark: char) -> Option<String> {
    let (sign, digits, rest) = split(text);
    if digits.is_empty() {
        return WORDS.iter().find(|word| rest.eq_ignore_ascii_case(word)).map(|word| format!("{sign}{word}"));
    } else if text.strip_prefix("0x").is_some_and(|digits| u64::from_str_radix(digits, 16).is_ok()) {
        return Some(text.into());
    }
    let (whole, fraction) = digits.split_once(mark).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let whole = if is_grouped(text, mark) { whole.replace(|c: char| !c.is_ascii_digit(), "") } else { whole.into() };
    let fraction = fraction.map(|fraction| format!(".{fraction}")).unwrap_or_default();
    let number = format!("{sign}{whole}{fraction}{}", if rest == "%" { "e-2" } else { rest });
    (whole.bytes().all(|byte| byte.is_ascii_digit()) && number.parse::<f64>().is_ok()).then_some(number)
}

pub fn is_number(text: &str) -> bool {
    plain(text, '.').or_else(|| plain(text, ',')).is_some()
}

/// Whether it was meant as a number, or stands for one that is missing. Any other cell may be a name.
pub fn is_value(text: &str) -> bool {
    let bare = text.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '#');
    let is_error = text.starts_with('#') && (text.ends_with(['!', '?']) || text == "#N/A");
    let is_missing = MISSING.iter().any(|word| text.eq_ignore_ascii_case(word));
    let has_fraction =
        text.split(' ').any(|word| word.contains(['.', ',']) && !word.ends_with(['.', ',']) && is_number(word));
    bare.starts_with(char::is_numeric) || is_number(text) || has_fraction || is_error || is_missing
}

impl Numerals {
    pub fn of(table: &Table) -> Self {
        let marked = table.cells().filter(|cell| cell.text.contains(['.', ',']));
        let mut shown = marked.filter_map(|cell| match (plain(cell.text, '.'), plain(cell.text, ',')) {
            (Some(_), None) => Some('.'),
            (None, Some(_)) => Some(','),
            _ => None,
        });
        Self { mark: shown.next(), delimiter: table.delimiter }
    }

    pub fn read(&self, cell: Cell, scalar: Scalar) -> Result<u64> {
        let is_float = matches!(scalar, Scalar::Float { .. });
        // Semicolons are what spreadsheets write where the comma is the decimal mark.
        let mark = match (self.mark, cell.text.contains(','), self.delimiter) {
            (Some(mark), ..) => mark,
            (_, false, b';') if cell.text.contains('.') && is_number(cell.text) => return Err(ambiguous(cell)),
            (_, false, _) => '.',
            (_, true, b';') if is_float => ',',
            (_, true, b',') if !is_float => '.',
            _ if is_number(cell.text) => return Err(ambiguous(cell)),
            _ => '.',
        };
        let Some(number) = plain(cell.text, mark) else {
            let like = format!("is not a number like the others, whose decimal mark is '{mark}'");
            return Err(refusal(cell, if is_number(cell.text) { &like } else { "is not a number" }));
        };
        let literal = match (number.parse::<bool>(), number.parse::<f64>()) {
            (Ok(truth), _) => Literal::Integer(truth.into()),
            // An integer may be written as 3.0 or as 1E+3, for as long as a float holds it exactly.
            (_, Ok(value)) if !is_float && value.fract() == 0.0 && value.abs() < 2f64.powi(53) => {
                Literal::Integer(value as i128)
            }
            _ => Literal::Text(number),
        };
        scalar.encode(&literal).map_err(|error| refusal(cell, format_args!("does not fit: {error}")))
    }
}

fn ambiguous(cell: Cell) -> crate::run::failure::Failure {
    refusal(cell, "has a decimal mark or a group of thousands; save it with no groups, and with points between commas")
}
