//! Preprocessed HLSL as tokens, with brackets nested, and as text again.
//!
//! Nothing here judges the text. What is malformed passes through, for the compiler to report.

use std::collections::HashSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::text::line_directive;

/// Brackets deeper than this stay plain marks, which bounds all recursion over tokens.
const MAX_DEPTH: usize = 128;
/// Longest first.
const MARKS: [&str; 21] = [
    "<<=", ">>=", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=",
    "^=", "::",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Word,
    Number,
    String,
    Mark,
    /// Its text is `()`, `[]`, `{}`, or `<>` for a template's arguments.
    Group,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub kind: Kind,
    pub text: Rc<str>,
    pub inner: Vec<Token>,
    /// A token that we made has none.
    pub place: Option<Place>,
}

#[derive(Clone, Debug)]
pub struct Place {
    pub file: Rc<str>,
    pub line: usize,
    /// Whether `#pragma pack_matrix(row_major)` holds here.
    pub row_major: bool,
}

impl Token {
    pub fn is(&self, text: &str) -> bool {
        *self.text == *text
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.contains(&&*self.text)
    }

    pub fn word(&self) -> Option<&str> {
        (self.kind == Kind::Word).then_some(&self.text)
    }

    /// The value of an integer literal.
    pub fn integer(&self) -> Option<u64> {
        let text = self.text.to_ascii_lowercase();
        let digits = text.trim_end_matches(['u', 'l']);
        match digits.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
        }
    }

    pub fn with_text(&self, text: &str) -> Token {
        Token { text: text.into(), ..self.clone() }
    }

    pub fn with_inner(&self, inner: Vec<Token>) -> Token {
        Token { kind: self.kind, text: self.text.clone(), inner, place: self.place.clone() }
    }

    /// What lies between the commas of a group.
    pub fn arguments(&self) -> Vec<&[Token]> {
        if self.inner.is_empty() { Vec::new() } else { self.inner.split(|token| token.is(",")).collect() }
    }

    /// `FILE:LINE`
    pub fn location(&self) -> String {
        self.place.as_ref().map_or_else(String::new, |place| format!("{}:{}", place.file, place.line))
    }
}

/// Each token at any depth, with those that follow it in its group.
pub fn tails(tokens: &[Token]) -> impl Iterator<Item = &[Token]> {
    let mut pending = vec![tokens];
    std::iter::from_fn(move || {
        let tail = std::iter::from_fn(|| pending.pop()).find(|tail| !tail.is_empty())?;
        pending.extend([&tail[1..], &tail[0].inner]);
        Some(tail)
    })
}

/// The first token at any depth for which `test` holds. It is shown that token and those that follow it in its group.
pub fn find<'a>(tokens: &'a [Token], test: &mut impl FnMut(&'a [Token]) -> bool) -> Option<&'a Token> {
    (0..tokens.len()).find_map(|at| if test(&tokens[at..]) { Some(&tokens[at]) } else { find(&tokens[at].inner, test) })
}

pub fn mentions(tokens: &[Token], test: impl Fn(&str) -> bool) -> bool {
    find(tokens, &mut |rest| rest[0].word().is_some_and(&test)).is_some()
}

/// The tokens of `pattern`, with `parts` in the places of `$0`, `$1` and so on.
pub fn fill(pattern: &str, parts: &[&[Token]]) -> Vec<Token> {
    fn substitute(tokens: Vec<Token>, parts: &[&[Token]]) -> Vec<Token> {
        let one = |token: Token| match token.text.strip_prefix('$').and_then(|index| index.parse::<usize>().ok()) {
            Some(index) => parts[index].to_vec(),
            None => vec![Token { inner: substitute(token.inner, parts), place: None, ..token }],
        };
        tokens.into_iter().flat_map(one).collect()
    }
    substitute(read(pattern, "", Path::new("")).tokens, parts)
}

pub struct Tokens {
    pub tokens: Vec<Token>,
    /// Whether every bracket has its partner, and no directive was left to expand.
    pub is_whole: bool,
}

/// `text` has no comments. In its `#line` directives, an include that starts with `./` is in `folder`.
pub fn read(text: &str, name: &str, folder: &Path) -> Tokens {
    let place = Place { file: name.into(), line: 1, row_major: false };
    let (open, once) = Default::default();
    let mut reader = Reader { name, folder, place, tokens: Vec::new(), open, is_whole: true, once, repeated_in: None };
    let mut rest = text;
    while let Some(first) = rest.chars().next() {
        let (kind, length) = match first {
            '#' => (None, rest.find('\n').unwrap_or(rest.len())),
            _ if first.is_whitespace() || rest.starts_with("\\\n") => (None, first.len_utf8()),
            _ => measure(rest, first),
        };
        let (piece, after) = rest.split_at(length);
        match kind {
            Some(kind) if reader.repeated_in.is_none() => reader.push(kind, piece),
            None if first == '#' => reader.directive(piece[1..].trim()),
            _ => reader.place.line += usize::from(first == '\n'),
        }
        rest = after;
    }
    reader.is_whole &= reader.open.is_empty();
    Tokens { tokens: reader.tokens, is_whole: reader.is_whole }
}

/// The kind and the length of the token at the start of `text`.
fn measure(text: &str, first: char) -> (Option<Kind>, usize) {
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$');
    let bytes = text.as_bytes();
    let end = |goes_on: &dyn Fn(usize) -> bool| (1..bytes.len()).find(|&at| !goes_on(at)).unwrap_or(bytes.len());
    let (kind, length) = match bytes {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let goes_on = |at: usize| match bytes[at] {
                // `0.xxx` is a swizzle.
                b'.' => !matches!(bytes.get(at + 1), Some(b'x' | b'r')),
                b'+' | b'-' => matches!(bytes[at - 1], b'e' | b'E') && !matches!(bytes[1], b'x' | b'X'),
                byte => is_word(byte) || byte == b'#',
            };
            (Kind::Number, end(&goes_on))
        }
        [b'"', ..] => (Kind::String, (end(&|at| bytes[at] != b'"' || bytes[at - 1] == b'\\') + 1).min(bytes.len())),
        [b'\'', b'\\', 0..0x80, b'\'', ..] => (Kind::Number, 4),
        [b'\'', 0..0x80, b'\'', ..] => (Kind::Number, 3),
        _ if is_word(bytes[0]) => (Kind::Word, end(&|at| is_word(bytes[at]))),
        _ => {
            (Kind::Mark, MARKS.iter().find(|mark| text.starts_with(**mark)).map_or(first.len_utf8(), |mark| mark.len()))
        }
    };
    (Some(kind), length)
}

struct Reader<'a> {
    name: &'a str,
    folder: &'a Path,
    place: Place,
    tokens: Vec<Token>,
    /// The positions in `tokens` of the brackets that are open.
    open: Vec<usize>,
    is_whole: bool,
    /// The files that have said `#pragma once`, which glslang's preprocessor does not heed.
    once: HashSet<PathBuf>,
    /// While such a file is being skipped, the file that included it again.
    repeated_in: Option<Rc<str>>,
}

impl Reader<'_> {
    fn directive(&mut self, text: &str) {
        let identity = |file: &str| Path::new(file).canonicalize().unwrap_or_else(|_| file.into());
        if let Some(rest) = text.strip_prefix("line ") {
            let (line, file) = rest.split_once(' ').unwrap_or((rest, ""));
            // The directive's own line end is yet to be counted.
            self.place.line = line.parse().unwrap_or(1_usize).saturating_sub(1);
            let file = file.trim_matches('"');
            let beside = file.strip_prefix("./").filter(|_| file != self.name).map(|name| self.folder.join(name));
            let file = &*beside.map_or_else(|| file.into(), |path| path.display().to_string());
            if self.repeated_in.as_deref() == Some(file) {
                self.repeated_in = None;
            } else if self.repeated_in.is_none() && line == "1" && self.once.contains(&identity(file)) {
                self.repeated_in = Some(self.place.file.clone());
            }
            if !file.is_empty() {
                self.place.file = file.into();
            }
        } else if self.repeated_in.is_none() {
            match text.to_ascii_lowercase().replace(char::is_whitespace, "").as_str() {
                "pragmaonce" => _ = self.once.insert(identity(&self.place.file)),
                "pragmapack_matrix(row_major)" => self.place.row_major = true,
                "pragmapack_matrix(column_major)" => self.place.row_major = false,
                other => self.is_whole &= ["pragma", "extension"].iter().any(|name| other.starts_with(name)),
            }
        }
    }

    fn push(&mut self, kind: Kind, text: &str) {
        let is_in_template = self.open.last().is_some_and(|&at| self.tokens[at].is("<"));
        match text {
            ">" if is_in_template => return self.close("<", "<>"),
            ">>" if is_in_template => return [">", ">"].iter().for_each(|half| self.push(kind, half)),
            ";" | ")" | "]" | "}" if is_in_template => {
                self.open.pop();
                return self.push(kind, text);
            }
            ")" => return self.close("(", "()"),
            "]" => return self.close("[", "[]"),
            "}" => return self.close("{", "{}"),
            _ => {}
        }
        let starts_template = text == "<" && self.tokens.last().and_then(Token::word).is_some_and(is_template);
        if starts_template || matches!(text, "(" | "[" | "{") {
            self.open.push(self.tokens.len());
        }
        self.tokens.push(Token { kind, text: text.into(), inner: Vec::new(), place: Some(self.place.clone()) });
    }

    fn close(&mut self, opening: &str, both: &str) {
        match self.open.pop_if(|&mut at| self.tokens[at].is(opening)) {
            Some(at) if self.open.len() < MAX_DEPTH => {
                let inner = self.tokens.split_off(at + 1);
                self.tokens[at] = Token { kind: Kind::Group, text: both.into(), ..self.tokens[at].with_inner(inner) };
            }
            _ => {
                self.is_whole = false;
                let place = Some(self.place.clone());
                self.tokens.push(Token { kind: Kind::Mark, text: both[1..].into(), inner: Vec::new(), place });
            }
        }
    }
}

fn is_template(word: &str) -> bool {
    matches!(word, "vector" | "matrix" | "Load" | "Store" | "ConstantBuffer" | "TextureBuffer" | "ParameterBlock")
        || word.ends_with("StructuredBuffer")
        || is_image(word)
}

/// Whether it is the type of a texture or a texel buffer.
pub fn is_image(word: &str) -> bool {
    let shape = word.strip_prefix("RW").unwrap_or(word);
    let shapes = ["1D", "1DArray", "2D", "2DArray", "2DMS", "2DMSArray", "3D", "Cube", "CubeArray"];
    shape == "Buffer" || shape.strip_prefix("Texture").is_some_and(|shape| shapes.contains(&shape))
}

/// Each token is on the line, and in the file, that it came from.
pub fn write(tokens: &[Token]) -> String {
    fn add<'a>(tokens: &'a [Token], text: &mut String, at: &mut (&'a str, usize)) {
        for token in tokens {
            if let Some(Place { file, line, .. }) = &token.place {
                match line.checked_sub(at.1) {
                    Some(gap @ 0..8) if **file == *at.0 => text.push_str(&"\n".repeat(gap)),
                    _ => _ = write!(text, "\n{}", line_directive(*line, file)),
                }
                *at = (file, *line);
            }
            if token.kind == Kind::Group {
                text.push_str(&token.text[..1]);
                add(&token.inner, text, at);
                text.push_str(&token.text[1..]);
            } else {
                // glslang 12 preprocesses a string's `\n` into a line end.
                text.push_str(&token.text.replace('\n', "\\n"));
            }
            text.push(' ');
        }
    }
    let mut text = String::new();
    add(tokens, &mut text, &mut ("", 0));
    text + "\n"
}
