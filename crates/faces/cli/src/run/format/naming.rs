//! Which format a file has, where no `FORMAT:` before its name says.

use std::path::Path;

use super::Format;
use crate::run::failure::{Failure, Result};
use crate::run::input_name;
use crate::{foreign, name_of};

impl Format {
    pub fn named(name: &[u8]) -> Option<Self> {
        clap::ValueEnum::from_str(str::from_utf8(name).ok()?, true).ok()
    }

    fn by_extension(path: &Path) -> Option<Self> {
        Self::named(path.extension()?.as_encoded_bytes())
    }

    fn by_signature(file: &[u8]) -> Option<Self> {
        let signatures = [(Self::Npy, foreign::NPY_MAGIC), (Self::Png, foreign::PNG_MAGIC)];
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
        if let Some(format @ (Self::Npy | Self::Png | Self::Bit)) = format {
            return Ok(format);
        }
        let (found, better) = match (format, foreign::by_name(path), foreign::by_contents(file)) {
            (None, Some(kind), _) => (format!("is named as {kind}"), by_signature.or_else(|| has_numbers(file))),
            (.., Some(kind)) => (format!("starts as {kind} does"), by_signature),
            (Some(format @ (Self::Csv | Self::Tsv)), ..) => return Ok(format),
            _ => match has_numbers(file) {
                Some(csv) => ("holds numbers as text".into(), Some(csv)),
                None => return Ok(Self::Raw),
            },
        };
        let (name, path) = (input_name(path), path.display());
        let advice = match better {
            Some(format) => format!("to read it as that: {}:{path}", name_of(format)),
            None => "save it as .npy, .csv, .tsv, .png or .bit".into(),
        };
        Err(Failure::usage(format!("{name} {found}\n  {advice}\n  to pass its bytes as they are: raw:{path}")))
    }
}

/// [`Format::Csv`], if it is text whose last line with a digit has only numbers. Those may be in brackets.
fn has_numbers(file: &[u8]) -> Option<Format> {
    let decode = |bytes| encoding_rs::UTF_8.decode(bytes).0;
    let is_text = |text: &str| text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace());
    // The start settles it for nearly all raw data, of which no more is then decoded.
    let text = Some(file).filter(|file| is_text(&decode(&file[..file.len().min(4096)]))).map(decode)?;
    let last = text.rsplit(['\r', '\n']).find(|line| line.contains(|c: char| c.is_ascii_digit()))?;
    let cells = Vec::from_iter(last.split([',', ';', ' ', '\t', '"', '[', ']']).filter(|cell| !cell.is_empty()));
    let after = text.rsplit(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
    let is_numbers =
        cells.iter().all(|cell| cell.parse::<f64>().is_ok()) && after.chars().all(|c| " \t\r\n,;.\"]".contains(c));
    // A lone word of digits may well be bytes.
    let is_separated = cells.len() > 1 || text.contains('\n');
    (is_numbers && is_separated && is_text(&text)).then_some(Format::Csv)
}
