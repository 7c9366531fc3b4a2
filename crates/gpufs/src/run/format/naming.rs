//! Which format a file has, where no `FORMAT:` before its name says.

use std::path::Path;

use super::Format;
use crate::foreign;
use crate::run::failure::{Failure, Result};
use crate::run::input_name;

const FORMATS: [Format; 6] = [Format::Raw, Format::Npy, Format::Csv, Format::Tsv, Format::Png, Format::Bit];

impl Format {
    /// Its prefix, and the extension of its files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw",
            Self::Npy => "npy",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Png => "png",
            Self::Bit => "bit",
        }
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        FORMATS.into_iter().find(|format| name.eq_ignore_ascii_case(format.name().as_bytes()))
    }

    fn by_extension(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.as_encoded_bytes())
    }

    fn by_signature(file: &[u8]) -> Option<Self> {
        let signatures = [(Self::Npy, super::npy::MAGIC), (Self::Png, super::png::MAGIC)];
        signatures.into_iter().find(|(_, signature)| file.starts_with(signature)).map(|(format, _)| format)
    }

    pub fn of_output(path: &Path) -> Result<Self> {
        match (Self::by_extension(path), foreign::by_name(path), path.display()) {
            (None, Some(kind), path) => Err(Failure::usage(format!(
                "{path} is named as {kind}, which is not written; end its name in .npy, .csv, .tsv, .png or .bit, \
                 or say what to write there, as in csv:{path} or raw:{path}"
            ))),
            (format, ..) => Ok(format.unwrap_or(Self::Raw)),
        }
    }

    /// What is plainly not raw is never taken for that. A file with no extension may say itself what it is.
    pub fn of_input(path: &Path, file: &[u8]) -> Result<Self> {
        let (by_name, by_signature) = (Self::by_extension(path), Self::by_signature(file));
        let format = by_name.or(by_signature.filter(|_| path.extension().is_none()));
        let (found, better) = match (format, foreign::by_name(path), foreign::by_contents(file)) {
            (Some(format @ (Self::Npy | Self::Png | Self::Bit)), ..) => return Ok(format),
            (None, Some(kind), _) => (format!("is named as {kind}"), by_signature.or(has_numbers(file))),
            (.., Some(kind)) => (format!("starts as {kind} does"), by_signature),
            (Some(format @ (Self::Csv | Self::Tsv)), ..) => return Ok(format),
            _ => match has_numbers(file) {
                Some(csv) => ("holds numbers as text".into(), Some(csv)),
                None => return Ok(Self::Raw),
            },
        };
        let (name, path) = (input_name(path), path.display());
        let advice = match better {
            Some(format) => format!("to read it as that: {}:{path}", format.name()),
            None => "save it as .npy, .csv, .tsv, .png or .bit".into(),
        };
        Err(Failure::usage(format!("{name} {found}\n  {advice}\n  to pass its bytes as they are: raw:{path}")))
    }
}

/// [`Format::Csv`], if it is text that ends in a line of numbers.
fn has_numbers(file: &[u8]) -> Option<Format> {
    let is_text = |bytes: &[u8]| bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let (start, end) = (&file[..file.len().min(4096)], &file[file.len().saturating_sub(4096)..]);
    let last = end.trim_ascii_end().rsplit(|byte| b"\r\n".contains(byte)).next()?;
    let cells = Vec::from_iter(last.split(|byte| b",; \t".contains(byte)).filter(|cell| !cell.is_empty()));
    let is_number = |cell: &&[u8]| {
        let cell = cell.strip_prefix(b"\xef\xbb\xbf").unwrap_or(cell);
        str::from_utf8(cell).is_ok_and(|cell| cell.trim_matches('"').parse::<f64>().is_ok())
    };
    // A lone word of digits may well be bytes.
    let is_separated = cells.len() > 1 || end.contains(&b'\n');
    let is_table = is_text(start) && is_text(end) && is_separated && !cells.is_empty() && cells.iter().all(is_number);
    is_table.then_some(Format::Csv)
}
