//! Makes users' text harmless: whatever a name holds, it cannot forge a line or drive a terminal.

/// Well below the 4096 bytes that clients read a reply with.
const MAX_SENTENCE_BYTES: usize = 2000;
/// Enough of a mistaken word to recognise it.
const MAX_QUOTED_BYTES: usize = 64;

/// Escapes line breaks, control characters and other invisible ones.
pub fn line(text: &str) -> String {
    escaped(text).collect()
}

/// One field of a line: it has no blanks, and is `-` if it would be empty.
pub fn word(text: &str) -> String {
    if text.is_empty() { "-".into() } else { line(text).replace(' ', "\\u{20}") }
}

/// A line of bounded length.
pub fn sentence(text: &str) -> String {
    shortened(text, MAX_SENTENCE_BYTES)
}

pub fn quoted(text: &str) -> String {
    format!("'{}'", shortened(text, MAX_QUOTED_BYTES))
}

fn escaped(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(|c| c.escape_debug().skip(usize::from(matches!(c, '\'' | '"' | '\\'))))
}

fn shortened(text: &str, max_bytes: usize) -> String {
    let mut short = String::new();
    for c in escaped(text) {
        if short.len() >= max_bytes {
            return short + "...";
        }
        short.push(c);
    }
    short
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_could_do_harm_is_escaped() {
        assert_eq!(line("größe 'a' \"b\" c\\d 数"), "größe 'a' \"b\" c\\d 数");
        assert_eq!(line("a\nb\r\0\x1b[2J\u{202e}\u{2028}\u{85}"), r"a\nb\r\0\u{1b}[2J\u{202e}\u{2028}\u{85}");
        assert_eq!([word(""), word("a b")], ["-", r"a\u{20}b"]);
        assert_eq!(quoted(&"é".repeat(100)), format!("'{}...'", "é".repeat(32)));
    }
}
