//! HLSL and Slang, by dxc, slangc or glslang. `docs/hlsl.md` says what each gets wrong, and what is done about it.

mod arithmetic;
mod blocks;
mod declarations;
mod dxc;
mod glslang;
mod images;
mod layout;

mod slangc;
mod slots;
mod tokens;

use std::path::Path;

use gpufs_spirv::edit::{Editor, Inst};
use spirv::{Op, StorageClass};

use self::declarations::Declarations;
use self::tokens::{Token, mentions};
use crate::error::{Error, Result};
use crate::external::{GLSLANG, find_program};
use crate::language::{self, Compiled, Source};
use crate::text::without_comments;
use crate::{Language, Options};

/// A compiler's module, corrected and with its variables named.
struct Translation {
    module: Editor,
    declarations: Declarations,
    warnings: String,
}

pub fn compile(source: &Source, options: &Options) -> Result<Compiled> {
    let translation = match (find_program(&["dxc"]), find_program(&["slangc"])) {
        (Some(dxc), _) => dxc::compile(&dxc, source, options),
        (None, Some(slangc)) => by_slangc_or_glslang(&slangc, source, options),
        (None, None) => glslang::compile(source, options).map_err(|error| match error {
            Error::Refused(cause) => Error::refused(format!(
                "{cause}\nglslang knows only part of HLSL. A dxc or slangc on PATH is used first."
            )),
            other => other,
        }),
    };
    Ok(finish(translation?, options))
}

pub fn compile_slang(source: &Source, options: &Options) -> Result<Compiled> {
    let slangc = find_program(&["slangc"]).ok_or_else(|| {
        Error::failed(format!(
            "{}: compiling Slang needs slangc on PATH (it is in the Vulkan SDK, and in Python's package slangtorch)",
            source.name
        ))
    })?;
    Ok(finish(slangc::compile(&slangc, Language::Slang, source, options)?, options))
}

/// Slang is only close to HLSL, and glslang takes much of what slangc does not.
fn by_slangc_or_glslang(slangc: &Path, source: &Source, options: &Options) -> Result<Translation> {
    match slangc::compile(slangc, Language::Hlsl, source, options) {
        Err(Error::Refused(first) | Error::Failed(first)) if find_program(&GLSLANG).is_some() => {
            glslang::compile(source, options).map_err(|error| match error {
                Error::Refused(second) | Error::Failed(second) => {
                    Error::refused(format!("by slangc, {first}\nby glslang, {second}"))
                }
                other => other,
            })
        }
        result => result,
    }
}

fn finish(Translation { mut module, declarations, warnings }: Translation, options: &Options) -> Compiled {
    warnings.lines().for_each(options.warn);
    zero_statics(&mut module);
    images::correct(&mut module);
    slots::finish(module, &declarations)
}

/// A static variable with no initial value starts as zero, which only dxc says.
fn zero_statics(module: &mut Editor) {
    for variable in module.all(Op::Variable) {
        let &[pointer, _, class] = module.global(variable).1 else { continue };
        if let Some(ty) = module.part(pointer, 0).filter(|_| class == StorageClass::Private as u32) {
            let zero = module.null(ty);
            module.define(Inst::new(Op::Variable, &[pointer, variable, class, zero]));
        }
    }
}

/// Unless the declarations are whole, an entry point may be hidden from us, and the compiler has the last word.
fn choose_entry(declarations: &Declarations, is_whole: bool, source: &Source, options: &Options) -> Result<String> {
    let found = Vec::from_iter(declarations.entries.iter().map(String::as_str));
    let entry = match options.entry {
        Some(entry) => entry,
        None if found.is_empty() => "main",
        None => found[language::choose_entry(&found, None)?],
    };
    let is_name = entry.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
    if declarations.functions.contains(entry) || is_name && !is_whole {
        return Ok(entry.into());
    }
    Err(match language::choose_entry(&found, Some(entry)) {
        Err(error) if !found.is_empty() => error,
        _ => Error::refused(format!("{}: it has no entry point {entry:?} with [numthreads]", source.name)),
    })
}

/// With 16-bit types on, `half` changes from 32 bits to 16, so they are on only for a shader that names them.
fn has_sixteen_bits(source: &Source, tokens: &[Token]) -> bool {
    let has = |text: &str| text.contains("float16_t") || text.contains("int16_t");
    has(&without_comments(&source.text)) || mentions(tokens, has)
}

/// Whether the text is what a preprocessor would make of it, which saves running one.
fn is_plain(code: &str, options: &Options) -> bool {
    options.defines.is_empty() && !code.contains('#') && !code.contains("\\\n")
}
