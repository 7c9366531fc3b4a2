//! Channel strings, which name a pixel's channels from its high bits down.

use std::fmt;
use std::str::FromStr;

use crate::image::{Error, Result};

/// In the order of their numbers in a descriptor.
const LETTERS: &[u8] = b"rgbkamx";

/// A valid pixel format. Pixels are little-endian, so `r8g8b8` is the bytes blue, green, red.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chan(pub(super) u32);

impl Chan {
    /// As draw(3) takes it: a byte for each channel, with its type in the high half and its bits in the low.
    pub fn descriptor(self) -> u32 {
        self.0
    }

    /// Bits in a pixel.
    pub fn depth(self) -> u32 {
        self.channels().map(|(_, bits)| bits).sum()
    }

    /// Each channel's letter and bits, the highest first.
    pub fn channels(self) -> impl DoubleEndedIterator<Item = (char, u32)> {
        let used = self.0.to_be_bytes().into_iter().filter(|&byte| byte != 0);
        used.map(|byte| (LETTERS[usize::from(byte >> 4)].into(), u32::from(byte & 15)))
    }

    /// The bits of the channel with that letter.
    pub fn bits(self, letter: char) -> Option<u32> {
        self.channels().find_map(|(other, bits)| (other == letter).then_some(bits))
    }

    pub(crate) fn parse(text: &[u8]) -> Result<Self> {
        let refusal = |problem| Error::BadChan { chan: text[..text.len().min(32)].escape_ascii().to_string(), problem };
        let (pairs @ [_, ..], []) = text.as_chunks() else {
            return Err(refusal("each channel is a letter and a digit"));
        };
        let mut chan = Self(0);
        for (index, &[letter, bits]) in pairs.iter().enumerate() {
            let kind = LETTERS.iter().position(|&known| known == letter);
            let kind = kind.ok_or_else(|| refusal("the letters are r, g, b, k, a, m and x"))?;
            if !(b'1'..=b'8').contains(&bits) {
                return Err(refusal("a channel has 1 to 8 bits"));
            } else if index == 4 {
                return Err(refusal("there are at most four channels"));
            } else if letter != b'x' && chan.bits(letter.into()).is_some() {
                return Err(refusal("only x may be repeated"));
            }
            chan.0 = chan.0 << 8 | (kind as u32) << 4 | u32::from(bits - b'0');
        }
        let has = |letter| chan.bits(letter).is_some();
        let deeper = |alpha| chan.channels().any(|(letter, bits)| letter != 'x' && bits > alpha);
        if !matches!(chan.depth(), 1 | 2 | 4 | 8 | 16 | 24 | 32) {
            Err(refusal("its bits must add up to 1, 2, 4, 8, 16, 24 or 32"))
        } else if !(has('k') || has('m') || "rgb".chars().all(has)) {
            Err(refusal("it needs k, or m, or all of r, g and b"))
        } else if chan.bits('a').is_some_and(deeper) {
            Err(refusal("alpha must be as deep as every other channel"))
        } else {
            Ok(chan)
        }
    }
}

impl FromStr for Chan {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text.as_bytes())
    }
}

impl fmt::Display for Chan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.channels().map(|(letter, bits)| format!("{letter}{bits}")).collect::<String>())
    }
}
