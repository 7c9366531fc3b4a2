//! HLSL, by dxc, which is what the other compilers are held to.

use std::collections::HashSet;
use std::path::Path;

use gpufs_spirv::edit::Editor;

use super::declarations::Declarations;
use super::{Translation, arithmetic, choose_entry, has_sixteen_bits, slots, tokens};
use crate::Options;
use crate::error::{Error, Result};
use crate::external::Compiler;
use crate::language::Source;
use crate::text::{line_directive, without_comments};

pub fn compile(program: &Path, source: &Source, options: &Options) -> Result<Translation> {
    // dxc's releases differ in how they are asked to preprocess, so only the shader's own file is read.
    let read = tokens::read(&without_comments(&source.text), source.name, source.folder());
    let mut declarations = Declarations::read(&read.tokens);
    let is_whole = read.is_whole && options.defines.is_empty();
    let entry = choose_entry(&declarations, is_whole, source, options)?;
    let text = line_directive(1, source.name) + &source.text + "\n";
    let mut compiler = Compiler::new(program, source, &text, options)?;
    let (input, output) = (compiler.input(), compiler.output());
    let command = &mut compiler.command;
    command.args(["-spirv", "-T", "cs_6_6", "-fspv-target-env=vulkan1.2", "-E", &entry, "-Fo"]).arg(output).arg(input);
    command.args(has_sixteen_bits(source, &read.tokens).then_some("-enable-16bit-types"));
    command.args(slots::shift_flags());
    let (spirv, warnings) = compiler.run(source)?;
    let mut module = Editor::parse(&spirv).map_err(Error::refused)?;
    if !is_whole {
        // A macro or a condition may have changed any declaration, so dxc's bindings have the last word.
        declarations.resources.clear();
    }
    arithmetic::correct(&mut module, &HashSet::new());
    slots::name_variables(&mut module, &declarations);
    Ok(Translation { module, declarations, warnings })
}
