//! From a binary to text.

use std::fmt::Write;

use super::context::Context;
use super::decode::{Decoded, Piece, decode};
use super::grammar;
use super::names::Names;
use crate::binary::{self, Instruction};
use crate::error::{Error, Result};

/// The column that opcodes start in, from 0.
const INDENT: usize = 15;
/// One word of a module can become a long name.
const MAX_TEXT_BYTES: usize = 512 << 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct DisassemblyOptions {
    /// Writes every id as its number.
    pub raw_ids: bool,
    pub no_header: bool,
    pub no_indent: bool,
}

/// Takes either byte order. The module need not be valid, so long as each instruction fits the grammar.
pub fn disassemble(module: &[u8], options: DisassemblyOptions) -> Result<String> {
    disassemble_within(module, options, MAX_TEXT_BYTES)
}

/// As `disassemble`, for a caller that has room for only so much text.
pub fn disassemble_within(module: &[u8], options: DisassemblyOptions, max_bytes: usize) -> Result<String> {
    let (instructions, max_bytes) = (binary::instructions(module)?, max_bytes.min(MAX_TEXT_BYTES));
    let names = if options.raw_ids { Names::default() } else { friendly_names(&instructions)? };
    let mut text = if options.no_header { String::new() } else { header(binary::header(module)?) };
    let mut context = Context::default();
    for inst in &instructions {
        write_line(&mut text, &decode(inst, &mut context)?, &names, if options.no_indent { 0 } else { INDENT });
        if text.len() > max_bytes {
            return Err(Error::TooLarge(format!("its text may have {} MiB", max_bytes >> 20)));
        }
    }
    Ok(text)
}

fn friendly_names(instructions: &[Instruction]) -> Result<Names> {
    let (mut names, mut context, mut used) = (Names::default(), Context::default(), Vec::new());
    for inst in instructions {
        let decoded = decode(inst, &mut context)?;
        names.record(inst, &decoded);
        used.extend(
            decoded.operands.iter().filter_map(|piece| if let Piece::Id(id) = piece { Some(*id) } else { None }),
        );
    }
    used.into_iter().for_each(|id| names.reserve(id));
    Ok(names)
}

fn header([_, version, generator, bound, schema]: [u32; 5]) -> String {
    let [_, major, minor, _] = version.to_be_bytes();
    let (tool, revision) = (generator >> 16, generator & 0xffff);
    let tool = grammar::name_of("Generator", tool).map_or(format!("Unknown({tool})"), |name| name.replace('~', " "));
    format!(
        "; SPIR-V\n; Version: {major}.{minor}\n; Generator: {tool}; {revision}\n; Bound: {bound}\n; Schema: {schema}\n"
    )
}

fn write_line(text: &mut String, decoded: &Decoded, names: &Names, indent: usize) {
    let result = decoded.result.map_or(String::new(), |id| format!("%{} = ", names.get(id)));
    _ = write!(text, "{result:>indent$}{}", decoded.name);
    for piece in &decoded.operands {
        _ = match piece {
            Piece::Id(id) => write!(text, " %{}", names.get(*id)),
            Piece::Text(word) => write!(text, " {word}"),
        };
    }
    text.push('\n');
}
