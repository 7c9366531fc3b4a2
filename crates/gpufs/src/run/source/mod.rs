//! From a shader's file, in any language, to SPIR-V.

mod external;
mod glsl;
mod hlsl;
mod text;
mod wgsl;
mod wgsl_pointers;

use std::collections::BTreeMap;
use std::path::Path;

use gpufs_spirv::text::{assemble_shader, is_assembly};
use gpufs_spirv::{Error, Language, Module};

pub use self::hlsl::Register;
use super::args::{Run, is_standard};
use super::failure::{Failure, Result};

/// A shader's text, with LF line ends.
struct Source<'a> {
    path: &'a Path,
    /// What messages call it.
    name: &'a str,
    text: String,
}

impl Source<'_> {
    fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

#[derive(Default)]
pub struct Compiled {
    pub spirv: Vec<u8>,
    /// HLSL's name for each set and binding.
    pub registers: BTreeMap<(u32, u32), Register>,
    /// Buffers that the source declares, which SPIR-V may lack.
    pub declared: Vec<Declared>,
    /// Constants that were fixed while compiling, by name and by number.
    pub overrides: Vec<String>,
}

pub struct Declared {
    pub set: u32,
    pub binding: u32,
    pub names: Vec<String>,
}

/// What messages call the shader.
pub fn name(path: &Path) -> String {
    if is_standard(path) { "stdin".into() } else { path.display().to_string() }
}

pub fn compile(bytes: Vec<u8>, args: &Run) -> Result<Compiled> {
    let name = name(&args.shader);
    let extension = args.shader.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    if gpufs_spirv::is_binary(&bytes) || bytes.is_empty() || extension == "spv" && !is_assembly(&bytes) {
        refuse_preprocessor_flags(args, "SPIR-V")?;
        return Ok(Compiled { spirv: bytes, ..Compiled::default() });
    }
    let text = text::decode(&bytes).map_err(|failure| failure.about(&name))?;
    let source = Source { path: &args.shader, name: &name, text };
    match language(&extension, &source.text) {
        Language::Wgsl => refuse_preprocessor_flags(args, "WGSL").and_then(|()| wgsl::compile(&source, args)),
        Language::Glsl => glsl::compile(&source, args),
        Language::Hlsl => hlsl::compile(&source, args),
        Language::Assembly => refuse_preprocessor_flags(args, "SPIR-V").and_then(|()| assemble(&source)),
        Language::Unknown => Err(Failure::refused(format!(
            "{name}: it is not SPIR-V, nor a compute shader that can be recognised; end its name in .wgsl, .comp, .hlsl or .spvasm"
        ))),
    }
}

fn language(extension: &str, text: &str) -> Language {
    match extension {
        "wgsl" => Language::Wgsl,
        "comp" | "glsl" => Language::Glsl,
        "hlsl" => Language::Hlsl,
        "spvasm" => Language::Assembly,
        _ if is_assembly(text.as_bytes()) => Language::Assembly,
        _ => match Module::parse(text::without_comments(text).as_bytes()) {
            Err(Error::Text(language)) => language,
            _ => Language::Unknown,
        },
    }
}

fn assemble(source: &Source) -> Result<Compiled> {
    let spirv = assemble_shader(source.text.as_bytes()).map_err(|error| Failure::refused(error.report(source.name)))?;
    Ok(Compiled { spirv, ..Compiled::default() })
}

fn refuse_preprocessor_flags(args: &Run, language: &str) -> Result<()> {
    if args.defines.is_empty() && args.includes.is_empty() {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "{language} has no preprocessor for -D and -I; set its constants with --set NAME=VALUE"
    )))
}

/// The position of the entry point to run: the one asked for, the only one, or `main`.
pub fn choose_entry(names: &[&str], wanted: Option<&str>) -> Result<usize> {
    let position = |wanted| names.iter().position(|name| *name == wanted);
    let list = names.join(", ");
    match (wanted, names) {
        (_, []) => Err(Failure::refused("the shader has no compute entry point")),
        (None, [_]) => Ok(0),
        (None, _) => position("main")
            .ok_or_else(|| Failure::usage(format!("the shader has several entry points ({list}); add --entry NAME"))),
        (Some(wanted), _) => position(wanted)
            .ok_or_else(|| Failure::usage(format!("the shader has no entry point {wanted:?} (it has: {list})"))),
    }
}
