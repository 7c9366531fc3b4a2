//! From text to tokens. It works on bytes, since a string may hold source code in any encoding.

use std::borrow::Cow;

use super::error::{Fault, quoted};

/// Without the marks that editors put at either end, and as UTF-8 if it was UTF-16.
pub fn plain(bytes: &[u8]) -> Cow<'_, [u8]> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = bytes[2..].as_chunks().0.iter().map(|&pair| unit(pair)).collect();
        Cow::Owned(String::from_utf16_lossy(&units).into_bytes())
    };
    match bytes {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => {
            let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
            let end = text.iter().rposition(|byte| !matches!(byte, 0 | 0x1a)).map_or(0, |last| last + 1);
            text[..end].into()
        }
    }
}

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub at: usize,
    bytes: &'a [u8],
    /// Whether the line before it ended in CRLF.
    crlf: bool,
}

impl<'a> Token<'a> {
    /// Empty if it is not UTF-8, as no name or number is.
    pub fn text(&self) -> &'a str {
        str::from_utf8(self.bytes).unwrap_or_default()
    }

    pub fn starts_with(&self, byte: u8) -> bool {
        self.bytes.first() == Some(&byte)
    }

    pub fn fault(&self, message: impl Into<String>) -> Fault {
        Fault { at: self.at, message: message.into() }
    }

    pub fn quoted(&self) -> String {
        quoted(&String::from_utf8_lossy(self.bytes))
    }

    pub fn is_not(&self, expected: &str) -> Fault {
        self.fault(format!("expected {expected}, found {}", self.quoted()))
    }

    /// What a string holds. A backslash stands for the byte after it.
    pub fn string(&self) -> Result<Vec<u8>, Fault> {
        let mut rest = self.bytes.strip_prefix(b"\"").ok_or_else(|| self.is_not("a string in double quotes"))?;
        let mut string = Vec::new();
        loop {
            let (byte, after) = match rest {
                [] | [b'\\'] => return Err(self.fault("this string has no closing quote")),
                [b'"', ..] => return Ok(string),
                [0, ..] | [b'\\', 0, ..] => return Err(self.fault("a string cannot hold a NUL byte")),
                // Where all lines end so, the CR is the file's and not the string's.
                [b'\r', b'\n', after @ ..] if self.crlf => (&b'\n', after),
                [b'\\', byte, after @ ..] | [byte, after @ ..] => (byte, after),
            };
            string.push(*byte);
            rest = after;
        }
    }
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a [u8],
    /// Where the last token ended.
    pub at: usize,
    crlf: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0, crlf: false }
    }

    /// The word after `; Version:` in the comments that the text starts with.
    pub fn version_comment(&self) -> Option<Token<'a>> {
        let header = &self.text[..self.clone().next().map_or(self.text.len(), |first| first.at)];
        let mut end = 0;
        header.split(|byte| matches!(byte, b'\n' | b'\r')).find_map(|line| {
            end += line.len() + 1;
            let comment = line.trim_ascii_start().strip_prefix(b";")?.trim_ascii_start();
            let at = end - 1 - comment.strip_prefix(b"Version:")?.len();
            Self { text: &self.text[..end - 1], at, crlf: false }.next()
        })
    }

    /// The next token, unless the text ends or an instruction starts there.
    pub fn operand(&mut self) -> Option<Token<'a>> {
        let mut ahead = self.clone();
        let token = ahead.next()?;
        let is_result = token.starts_with(b'%') && ahead.clone().next().is_some_and(|next| next.starts_with(b'='));
        let is_opcode = matches!(token.bytes, [b'O', b'p', b'A'..=b'Z', ..]);
        (!is_result && !is_opcode).then(|| {
            *self = ahead;
            token
        })
    }

    pub fn is_on_this_line(&self, token: &Token) -> bool {
        !self.text[self.at..token.at].iter().any(|byte| matches!(byte, b'\n' | b'\r'))
    }

    fn skip_blanks(&mut self) {
        let mut in_comment = false;
        while let Some(&byte) = self.text.get(self.at) {
            match byte {
                b'\n' => (in_comment, self.crlf) = (false, self.text[..self.at].ends_with(b"\r")),
                b'\r' => in_comment = false,
                b';' => in_comment = true,
                _ if in_comment || byte.is_ascii_whitespace() => {}
                _ => break,
            }
            self.at += 1;
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let rest = &self.text[self.at..];
        let len = match rest.first()? {
            b'=' => Some(1),
            b'"' => {
                let mut escaped = true;
                let closes = |&byte: &u8| {
                    let closes = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    closes
                };
                rest.iter().position(closes).map(|quote| quote + 1)
            }
            _ => rest.iter().position(|byte| byte.is_ascii_whitespace() || matches!(byte, b';' | b'=')),
        };
        let token = Token { at: self.at, bytes: &rest[..len.unwrap_or(rest.len())], crlf: self.crlf };
        self.at += token.bytes.len();
        Some(token)
    }
}
