//! Errors as people read them. A generated shader may be one long line, so only a little of a line is shown.

use std::error::Error as _;
use std::fmt::Display;

use naga::front::wgsl::ParseError;
use naga::valid::ValidationError;
use naga::{Span, WithSpan};

use crate::error::Error;
use crate::language::Source;

/// Characters of source on each side of a fault's start.
const CONTEXT: usize = 80;
/// Characters of each message, which may quote the source.
const MAX_MESSAGE: usize = 400;
/// Places shown for one error. A cycle of declarations has one for each of them.
const MAX_PLACES: usize = 6;

pub fn refused(source: &Source, cause: impl Display) -> Error {
    at(source, Span::UNDEFINED, cause)
}

pub fn at(source: &Source, span: Span, cause: impl Display) -> Error {
    report(source, cause, [(span, "")].into_iter(), [].into_iter())
}

pub fn unparsed(source: &Source, error: &ParseError) -> Error {
    report(source, error.message(), error.labels(), error.notes().map(String::from))
}

/// naga's labels for these are only the numbers that it gave to expressions.
pub fn invalid(source: &Source, error: &WithSpan<ValidationError>) -> Error {
    let causes = std::iter::successors(error.as_inner().source(), |&cause| cause.source());
    report(source, error.as_inner(), error.spans().map(|(span, _)| (*span, "")), causes.map(ToString::to_string))
}

fn report<'a>(
    source: &Source,
    message: impl Display,
    places: impl Iterator<Item = (Span, &'a str)>,
    notes: impl Iterator<Item = String>,
) -> Error {
    let mut lines = vec![format!("{} does not compile:\nerror: {}", source.name, shortened(&message.to_string()))];
    lines.extend(places.filter_map(|(span, label)| excerpt(source, span, label)).take(MAX_PLACES));
    lines.extend(notes.map(|note| format!("note: {}", shortened(&note))));
    Error::refused(lines.join("\n"))
}

fn shortened(message: &str) -> String {
    let (end, _) = message.char_indices().nth(MAX_MESSAGE).unzip();
    end.map_or(message.into(), |end| format!("{}...", &message[..end]))
}

/// The place, the source around it, and a mark under it.
fn excerpt(source: &Source, span: Span, label: &str) -> Option<String> {
    let range = span.to_range()?;
    let (head, tail) = source.text.split_at_checked(range.start.min(source.text.len()))?;
    let (before, after) = (head.rsplit('\n').next()?, tail.split('\n').next()?);
    let (line, column) = (head.matches('\n').count() + 1, before.chars().count());
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let dots = |is_cut| if is_cut { "..." } else { "" };
    let shown = before.chars().skip(column.saturating_sub(CONTEXT));
    let left = String::from_iter(dots(column > CONTEXT).chars().chain(shown).map(printable));
    let right = String::from_iter(after.chars().take(CONTEXT).map(printable));
    let more = dots(after.chars().nth(CONTEXT).is_some());
    let marked = after.char_indices().take(CONTEXT).take_while(|&(at, _)| at < range.len()).count();
    let mark = format!("{}{} {}", " ".repeat(left.chars().count()), "^".repeat(marked.max(1)), shortened(label));
    let (name, line) = source.part_of(line).map_or((source.name, line), |(at, line)| (&source.parts[at].name, line));
    Some(format!("{name}:{line}:{}:\n  {left}{right}{more}\n  {}", column + 1, mark.trim_end()))
}
