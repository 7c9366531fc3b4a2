//! From an instruction's words to its operands, as they will be written.

use std::borrow::Cow;

use super::context::Context;
use super::grammar::{self, Expected, Kind, Row};
use crate::binary::{Id, Instruction};
use crate::error::{Error, Result};

/// SPIRV-Tools knows the instructions of these sets only by number.
const NUMBERED_SETS: [&str; 2] = ["NonSemantic.DebugPrintf", "NonSemantic.DebugBreak"];

pub struct Decoded {
    pub name: &'static str,
    pub result: Option<Id>,
    pub operands: Vec<Piece>,
}

pub enum Piece {
    Id(Id),
    Text(Cow<'static, str>),
}

pub fn decode(inst: &Instruction, context: &mut Context) -> Result<Decoded> {
    let row = grammar::opcodes().row(inst.op as u32).ok_or_else(|| Error::unsupported(inst.op))?;
    let mut decoder = Decoder { inst, context, at: 0, expected: Expected::new(&row.operands) };
    let mut decoded = Decoded { name: row.name, result: None, operands: Vec::new() };
    // Names mean nothing to an assembler after a `!`.
    let mut is_raw = false;
    while let Some((kind, required)) = decoder.expected.next() {
        let start = decoder.at;
        if start == inst.words.len() && !required {
            break;
        }
        match (kind, decoder.operand(kind)?) {
            (Kind::Result, Some(Piece::Id(id))) => decoded.result = Some(id),
            (_, Some(piece)) if !is_raw || matches!(piece, Piece::Id(_)) => decoded.operands.push(piece),
            _ => {
                is_raw = true;
                let words = inst.words[start..decoder.at].iter();
                decoded.operands.extend(words.map(|word| Piece::Text(format!("!{word:#010x}").into())));
            }
        }
    }
    if decoder.at < inst.words.len() {
        return Err(inst.invalid("has too many operands"));
    }
    context.record(row, &inst.words).map_err(|problem| inst.invalid(problem))?;
    Ok(decoded)
}

struct Decoder<'a> {
    inst: &'a Instruction,
    context: &'a Context,
    at: usize,
    expected: Expected,
}

impl<'a> Decoder<'a> {
    /// Moves past one operand. `None` if only `!` words can express it.
    fn operand(&mut self, kind: Kind) -> Result<Option<Piece>> {
        let (inst, start) = (self.inst, self.at);
        let (word, before) = (inst.word(start)?, &inst.words[..start]);
        let unknown = |what: &str| inst.invalid(format_args!("has the unknown {what} {word}"));
        self.at += 1;
        let text = match kind {
            Kind::Type | Kind::Result | Kind::Id => return Ok(Some(Piece::Id(word))),
            Kind::String => {
                let last = inst.rest(start).iter().position(|word| word.to_le_bytes().contains(&0));
                let last = last.ok_or_else(|| inst.invalid("has a string with no end"))?;
                string(self.take(start, last + 1)?).map(Cow::from)
            }
            Kind::Word | Kind::Float | Kind::Value | Kind::Case => {
                let number = self.context.number(kind, before).map_err(|problem| inst.invalid(problem))?;
                number.format(self.take(start, number.words().unwrap_or(inst.words.len() - start))?).map(Cow::from)
            }
            Kind::Extended => {
                let set = self.context.set(before).map_err(|problem| inst.invalid(problem))?;
                let table = set.table.filter(|table| !NUMBERED_SETS.contains(&table.name));
                match table.and_then(|table| table.row(word)) {
                    Some(row) => {
                        self.expected = Expected::new(&row.operands);
                        Some(row.name.into())
                    }
                    None if set.non_semantic => Some(word.to_string().into()),
                    None => return Err(unknown("instruction")),
                }
            }
            Kind::Opcode => {
                let row = grammar::opcodes().row(word);
                let (row, arguments) = row.zip(row.and_then(Row::arguments)).ok_or_else(|| unknown("operation"))?;
                self.expected = Expected::new(arguments);
                row.name.strip_prefix("Op").map(Cow::from)
            }
            Kind::Enum(id) => {
                let rows = id.table().parts(word).ok_or_else(|| unknown(id.table().name))?;
                self.expected.insert(&rows);
                Some(rows.iter().map(|row| row.name).collect::<Vec<_>>().join("|").into())
            }
        };
        Ok(text.map(Piece::Text))
    }

    fn take(&mut self, start: usize, count: usize) -> Result<&'a [u32]> {
        self.at = start + count;
        self.inst.word(self.at - 1)?;
        Ok(&self.inst.words[start..self.at])
    }
}

/// `None` unless it is UTF-8, padded with zeroes, and has nothing that could drive a terminal.
fn string(words: &[u32]) -> Option<String> {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    let text = str::from_utf8(&bytes).ok()?.trim_end_matches('\0');
    let is_plain = text.chars().all(|c| !c.is_control() || c.is_ascii_whitespace());
    is_plain.then(|| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
}
