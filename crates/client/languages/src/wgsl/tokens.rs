//! Divides WGSL finely enough to find its declarations and its statements.

use std::ops::Range;

/// The words, the strings, and each other character that is not blank or in a comment.
pub fn tokens(text: &str) -> Vec<Range<usize>> {
    let is_in_word = |c: char| c == '_' || c.is_alphanumeric();
    let (mut tokens, mut start, mut comment_depth) = (Vec::new(), 0, 0);
    while let Some(first) = text[start..].chars().next() {
        let rest = &text[start..];
        start += if rest.starts_with("/*") {
            comment_depth += 1;
            2
        } else if comment_depth > 0 && rest.starts_with("*/") {
            comment_depth -= 1;
            2
        } else if comment_depth > 0 || first.is_whitespace() {
            first.len_utf8()
        } else if rest.starts_with("//") {
            rest.find(['\n', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}']).unwrap_or(rest.len())
        } else {
            let len = match first {
                '"' => rest[1..].find('"').map_or(rest.len(), |end| end + 2),
                _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            tokens.push(start..start + len);
            len
        };
    }
    tokens
}
