//! From bytes to instructions.

use spirv::Op;

use crate::error::{Error, Result};
use crate::language::{Language, leading_text};

pub type Id = u32;

/// Bounds the memory that a parsed module takes.
pub const MAX_MODULE_BYTES: usize = 64 << 20;
const HEADER_WORDS: usize = 5;
const HEADER_BYTES: usize = 4 * HEADER_WORDS;

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub op: Op,
    /// Where it starts in the module, in bytes.
    pub offset: u32,
    /// All that follows the opcode, with the result type and the result id.
    pub words: Box<[u32]>,
}

impl Instruction {
    pub fn word(&self, index: usize) -> Result<u32> {
        self.words.get(index).copied().ok_or_else(|| self.invalid("has too few operands"))
    }

    /// The words from `index` on, if any.
    pub fn rest(&self, index: usize) -> &[u32] {
        self.words.get(index..).unwrap_or_default()
    }

    /// The operand at `index` as one of the `spirv` crate's enums.
    pub fn decode<T>(&self, index: usize, from_u32: fn(u32) -> Option<T>) -> Result<T> {
        let word = self.word(index)?;
        from_u32(word).ok_or_else(|| self.invalid(format_args!("has the unknown operand {word}")))
    }

    pub(crate) fn string(&self, index: usize) -> String {
        string(self.rest(index))
    }

    /// `fault` continues a sentence that starts with the instruction's name.
    pub fn invalid(&self, fault: impl std::fmt::Display) -> Error {
        Error::Invalid(format!("{self} {fault}"))
    }
}

impl std::fmt::Display for Instruction {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Op{:?} at byte {}", self.op, self.offset)
    }
}

pub fn is_atomic(op: Op) -> bool {
    (Op::AtomicLoad as u32..=Op::AtomicXor as u32).contains(&(op as u32))
        || matches!(op, Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT)
}

/// Whether it starts with the magic number, in either byte order.
pub fn is_binary(bytes: &[u8]) -> bool {
    [u32::to_le_bytes, u32::to_be_bytes].iter().any(|order| bytes.starts_with(&order(spirv::MAGIC_NUMBER)))
}

pub(crate) fn string(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

/// A literal string, with its terminator and its padding.
pub fn string_words(text: &[u8]) -> impl Iterator<Item = u32> {
    let byte = |at: usize| text.get(at).copied().unwrap_or(0);
    (0..=text.len() / 4).map(move |word| u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(4 * word + at))))
}

pub(crate) fn header(bytes: &[u8]) -> Result<[u32; HEADER_WORDS]> {
    let read = byte_order(bytes)?;
    let cut_off = || Error::CutOff(format!("in its header, which has {} of its {HEADER_BYTES} bytes", bytes.len()));
    bytes.as_chunks().0.first_chunk().map(|words| words.map(read)).ok_or_else(cut_off)
}

/// Takes a binary in either byte order, and checks only that it divides into known instructions.
pub fn instructions(bytes: &[u8]) -> Result<Vec<Instruction>> {
    byte_order(bytes)?;
    if bytes.len() > MAX_MODULE_BYTES {
        return Err(Error::TooLarge(format!("a module may have {} MiB", MAX_MODULE_BYTES >> 20)));
    }
    divide(bytes)
}

/// As `instructions`, of any size.
pub(crate) fn divide(bytes: &[u8]) -> Result<Vec<Instruction>> {
    let read = byte_order(bytes)?;
    let [_, major, minor, _] = header(bytes)?[1].to_be_bytes();
    let words: Vec<u32> = bytes.as_chunks().0.iter().map(|&word| read(word)).collect();
    if major != 1 || minor > 6 {
        return Err(Error::Version(major, minor));
    }
    let mut instructions = Vec::new();
    let mut at = HEADER_WORDS;
    while let Some(&first) = words.get(at) {
        let (count, opcode, offset) = (first as usize >> 16, first & 0xffff, at as u32 * 4);
        if count == 0 {
            return Err(Error::Invalid(format!("the instruction at byte {offset} has a length of 0")));
        }
        let op = Op::from_u32(opcode)
            .ok_or_else(|| Error::Unsupported(format!("the unknown opcode {opcode} at byte {offset}")))?;
        let operands = words.get(at + 1..at + count).ok_or_else(|| {
            let left = bytes.len() - at * 4;
            Error::CutOff(format!("in Op{op:?} at byte {offset}, which has {left} of its {} bytes", count * 4))
        })?;
        instructions.push(Instruction { op, offset, words: operands.into() });
        at += count;
    }
    if !bytes.len().is_multiple_of(4) {
        return Err(Error::CutOff(format!("in the middle of a word: its {} bytes are no multiple of 4", bytes.len())));
    }
    Ok(instructions)
}

fn byte_order(bytes: &[u8]) -> Result<fn([u8; 4]) -> u32> {
    let start = &bytes[..bytes.len().min(4)];
    if bytes.is_empty() {
        Err(Error::Empty)
    } else if spirv::MAGIC_NUMBER.to_le_bytes().starts_with(start) {
        Ok(u32::from_le_bytes)
    } else if spirv::MAGIC_NUMBER.to_be_bytes().starts_with(start) {
        Ok(u32::from_be_bytes)
    } else {
        Err(leading_text(bytes).map_or(Error::NotSpirv, |text| Error::Text(Language::guess(&text))))
    }
}
