//! Source text, however an editor saved it.

/// UTF-8 or UTF-16, with or without a byte order mark, and with any line ends.
///
/// Bytes of another encoding become U+FFFD: harmless in a comment, and a compiler's error anywhere else.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().map(|&pair| unit(pair)).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..0x80, 0, 1..0x80, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..0x80, 0, 1..0x80, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    // Some programs end a file with NUL or Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a']);
    if text.contains('\0') {
        return None;
    }
    // Text copied from a web page has no-break spaces.
    Some(text.replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " "))
}

/// The text with its comments turned into spaces. Every other byte stays where it was.
pub fn without_comments(text: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(start) = rest.as_bytes().windows(2).position(|pair| matches!(pair, b"//" | b"/*")) {
        let (code, comment) = rest.split_at(start);
        let end = if comment.starts_with("//") { comment.find('\n') } else { comment[2..].find("*/").map(|at| at + 4) };
        let (comment, after) = comment.split_at(end.unwrap_or(comment.len()));
        result.push_str(code);
        result.extend(comment.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }));
        rest = after;
    }
    result + rest
}

/// A `#line` directive that gives the next line its true number, and the file its true name.
pub fn line_directive(line: usize, name: &str) -> String {
    format!("#line {line} \"{}\"\n", name.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_become_spaces() {
        assert_eq!(without_comments("a /*/ é\n// */ b / c // d\ne /* f"), "a       \n      b / c     \ne     ");
    }
}
