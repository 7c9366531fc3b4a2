//! What is said of a user, in the tokens file and in the `users` file. No message here quotes a word: it may be a token.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use gpufs_limits::Settings;
use gpufs_wire::ninep::handshake::MIN_TOKEN_BYTES;
use subtle::{Choice, ConstantTimeEq};

use super::{Error, Log};

const USAGE: &str =
    "usage: add USER [token=TOKEN] [socket=PATH [mode=MODE]] [LIMIT=VALUE...] | set USER ... | del USER | addresses";
const MAX_WORD_BYTES: usize = 255;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Its length and then its bytes, padded, so that comparing two takes the same time whatever they are.
#[derive(Clone)]
pub struct Token([u8; 1 + MAX_WORD_BYTES]);

impl Token {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut padded = [0; _];
        padded[0] = u8::try_from(bytes.len()).ok().filter(|&len| len > 0)?;
        padded[1..][..bytes.len()].copy_from_slice(bytes);
        Some(Self(padded))
    }

    /// 128 random bits, as text.
    pub fn generate() -> Result<String, getrandom::Error> {
        Ok(format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0[1..][..self.0[0].into()]
    }

    pub fn matches(&self, other: &Self) -> Choice {
        self.0.ct_eq(&other.0)
    }
}

#[derive(Default)]
pub struct Entry {
    pub name: String,
    pub token: Option<Token>,
    /// With its mode.
    pub socket: Option<(PathBuf, u32)>,
    pub settings: Settings,
}

pub enum Verb {
    Add,
    Set,
    Delete,
}

pub fn parse_mode(text: &str) -> Result<u32, String> {
    let mode = u32::from_str_radix(text, 8).ok().filter(|&mode| mode <= 0o777);
    mode.ok_or_else(|| "a mode is three octal digits, such as 660".into())
}

impl Entry {
    /// A line of the `users` file.
    pub fn parse_command(words: &[&str]) -> Result<(Verb, Self), String> {
        let (verb, name, rest) = match *words {
            ["add", name, ref rest @ ..] => (Verb::Add, name, rest),
            ["set", name, ref rest @ ..] if !rest.is_empty() => (Verb::Set, name, rest),
            ["del", name] => (Verb::Delete, name, &[][..]),
            _ => return Err(USAGE.into()),
        };
        Ok((verb, Self::parse(name, rest)?))
    }

    /// `words` are `token=TOKEN`, `socket=PATH`, `mode=MODE` and limits.
    pub fn parse(name: &str, words: &[&str]) -> Result<Self, String> {
        let is_plain = |c: char| c.is_alphanumeric() || c.is_ascii_graphic() && !"/=".contains(c);
        if !(1..=MAX_WORD_BYTES).contains(&name.len()) || !name.chars().all(is_plain) {
            return Err(format!(
                "a user's name is up to {MAX_WORD_BYTES} bytes of letters, digits and punctuation but / and ="
            ));
        }
        let (mut entry, mut socket_mode) = (Self { name: name.into(), ..Self::default() }, None);
        for word in words {
            match word.split_once('=') {
                Some(("token", token)) => {
                    entry.token =
                        Some(Token::new(token.as_bytes()).ok_or(format!("a token has 1 to {MAX_WORD_BYTES} bytes"))?);
                }
                Some(("socket", path)) if path.starts_with('/') => entry.socket = Some((path.into(), 0o600)),
                Some(("socket", _)) => return Err("a socket's path must start with /".into()),
                Some(("mode", text)) => socket_mode = Some(parse_mode(text)?),
                _ => entry
                    .settings
                    .parse(word)
                    .map_err(|problem| format!("{problem}; there are also token, socket and mode"))?,
            }
        }
        match (&mut entry.socket, socket_mode) {
            (Some((_, mode)), Some(chosen)) => *mode = chosen,
            (None, Some(_)) => return Err("a mode needs a socket".into()),
            _ => {}
        }
        Ok(entry)
    }
}

/// Each line is `USER TOKEN`, and then what `Entry::parse` takes. `#` starts a comment, where a word could start.
pub fn read_tokens(path: &Path, log: &Log) -> Result<Vec<Entry>, Error> {
    let (name, mut bytes) = (path.display(), Vec::new());
    let read =
        |file: File| file.metadata().and_then(|about| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).map(|_| about));
    let about =
        File::open(path).and_then(read).map_err(|cause| Error::UnreadableTokens { path: path.into(), cause })?;
    if about.is_file() && about.mode() & 0o006 != 0 {
        log.warn("tokens", &[("message", &format!("anyone may read or write {name}; chmod it to 600"))]);
    }
    parse_tokens(path, &bytes, |line| {
        log.warn(
            "tokens",
            &[(
                "message",
                &format!("{name}:{line}: the token is short enough to guess, so no link is encrypted with it"),
            )],
        )
    })
}

/// `is_short` gets the number of each line whose token could be guessed.
pub fn parse_tokens(path: &Path, bytes: &[u8], is_short: impl Fn(usize)) -> Result<Vec<Entry>, Error> {
    let text = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => text.trim_start_matches('\u{feff}').replace("\r\n", "\n"),
        _ => return Err(Error::TokensNotText(path.into())),
    };
    let mut entries: Vec<(usize, Entry)> = Vec::new();
    for (line, text) in (1..).zip(text.split(['\n', '\r'])) {
        let at_fault = |problem: &str| Error::Tokens { path: path.into(), line, problem: problem.into() };
        let words: Vec<_> = text.split_whitespace().collect();
        let entry = match words[..] {
            [first, ..] if first.starts_with('#') => continue,
            [] => continue,
            [_] => return Err(at_fault("a line is USER TOKEN")),
            // It may be a token or a comment, and to guess wrongly would let anyone in with `#`.
            [_, token, ..] if token.starts_with('#') => {
                return Err(at_fault("a line is USER TOKEN, and no token starts with #"));
            }
            [user, token, ref rest @ ..] => {
                if token.len() < MIN_TOKEN_BYTES {
                    is_short(line);
                }
                let (token, rest) = (format!("token={token}"), rest.iter().take_while(|word| !word.starts_with('#')));
                Entry::parse(user, &rest.copied().chain([&*token]).collect::<Vec<_>>())
                    .map_err(|problem| at_fault(&problem))?
            }
        };
        let shares_token = |(_, other): &&(usize, Entry)| {
            other.name != entry.name && other.token.iter().zip(&entry.token).any(|(a, b)| a.matches(b).into())
        };
        if let Some((earlier, _)) = entries.iter().find(shares_token) {
            return Err(at_fault(&format!("line {earlier} gives this token to another user")));
        }
        entries.push((line, entry));
    }
    Ok(entries.into_iter().map(|(_, entry)| entry).collect())
}
