//! Mistakes in assembly text, and where they are.

/// How much of a long line is shown on either side of the mistake, in characters.
const CONTEXT: usize = 120;
/// Enough of a mistaken word to recognise it.
const MAX_QUOTED: usize = 64;

/// Its text has no control characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}, in: {}", format!("{before}{after}").trim())]
pub struct SyntaxError {
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    pub message: String,
    /// The source line, split at the column.
    before: String,
    after: String,
}

impl SyntaxError {
    /// As compilers give it: the place and the message, the source line, and a mark under the column.
    pub fn report(&self, file: &str) -> String {
        let Self { line, column, message, before, after } = self;
        let indent = " ".repeat(before.chars().count());
        format!("{file}:{line}:{column}: {message}\n{before}{after}\n{indent}^")
    }
}

/// A mistake at a byte of the text.
pub struct Fault {
    pub at: usize,
    pub message: String,
}

impl Fault {
    pub fn locate(self, text: &[u8]) -> SyntaxError {
        let (before, after) = text.split_at(self.at);
        let is_end = |byte: &u8| matches!(byte, b'\n' | b'\r');
        let pairs = before.windows(2).filter(|pair| pair == b"\r\n").count();
        let line = 1 + before.iter().filter(|byte| is_end(byte)).count() - pairs;
        let before = String::from_utf8_lossy(before.rsplit(is_end).next().unwrap_or_default());
        let after = String::from_utf8_lossy(after.split(is_end).next().unwrap_or_default());
        let width = before.chars().count();
        SyntaxError {
            line,
            column: width + 1,
            message: self.message,
            before: before.chars().skip(width.saturating_sub(CONTEXT)).map(visible).collect(),
            after: after.chars().take(CONTEXT).map(visible).collect(),
        }
    }
}

fn visible(c: char) -> char {
    match c {
        '\t' => ' ',
        ' '..='~' => c,
        _ if c.escape_debug().len() > 1 => '?',
        _ => c,
    }
}

pub fn quoted(word: &str) -> String {
    let shown = |c: char| c.escape_debug().skip(usize::from(matches!(c, '\'' | '"' | '\\')));
    let start: String = word.chars().take(MAX_QUOTED).flat_map(shown).collect();
    format!("'{start}{}'", if word.chars().nth(MAX_QUOTED).is_some() { "..." } else { "" })
}

/// The end of a message that names what `word` may be a slip for, or nothing.
pub fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> String {
    let limit = (word.len() / 3).min(2);
    let similar = known.filter(|name| word.len() <= MAX_QUOTED && name.len().abs_diff(word.len()) <= limit);
    let distance = |name: &str| strsim::levenshtein(&word.to_ascii_lowercase(), &name.to_ascii_lowercase());
    let best = similar.map(|name| (distance(name), name)).min().filter(|(distance, _)| *distance <= limit);
    best.map_or(String::new(), |(_, name)| format!(" (did you mean {name}?)"))
}
