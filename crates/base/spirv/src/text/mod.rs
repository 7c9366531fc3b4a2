//! SPIR-V as text, in the syntax of SPIRV-Tools. `docs/assembly.md` describes it.

mod assemble;
mod context;
mod decode;
mod disassemble;
mod error;
mod float;
pub(crate) mod grammar;
mod ids;
mod lexer;
mod names;
mod number;
mod version;

use std::borrow::Cow;

pub use self::assemble::{Assembled, AssemblyOptions, assemble};
pub use self::disassemble::{DisassemblyOptions, disassemble, disassemble_within};
pub use self::error::SyntaxError;
pub use self::version::Version;
use crate::binary::is_binary;
use crate::error::Result;
use crate::language::{Language, leading_text};

/// A shader's binary: `shader` itself, unless that is assembly text, which must then define every id that it uses.
pub fn to_binary(shader: &[u8]) -> Result<Cow<'_, [u8]>> {
    // Text with a slip in its first word is better told where that is.
    let guess = || Language::guess(&leading_text(shader)?);
    if is_assembly(shader) || !is_binary(shader) && guess() == Some(Language::Assembly) {
        return Ok(assemble_shader(shader)?.into());
    }
    Ok(shader.into())
}

/// Assembles a module that is to be run. Its numeric ids are kept, so that later messages agree with the text.
pub fn assemble_shader(text: &[u8]) -> std::result::Result<Vec<u8>, SyntaxError> {
    let Assembled { mut binary, undefined, has_version } =
        assemble(text, AssemblyOptions { version: None, preserve_numeric_ids: true })?;
    if !has_version {
        version::lower_to_fit(&mut binary);
    }
    undefined.map_or(Ok(binary), Err)
}

/// Whether it starts as assembly text does, which no other shading language can.
pub fn is_assembly(bytes: &[u8]) -> bool {
    let start = lexer::plain(&bytes[..bytes.len().min(1 << 16)]);
    matches!(start.trim_ascii_start(), [b';' | b'%', ..] | [b'O', b'p', b'A'..=b'Z', ..])
}
