//! Tells a shader's language, and hands it to that language's compiler.

use std::path::Path;

use gpufs_spirv::Language;
use gpufs_spirv::text::{assemble_shader, is_assembly};

use crate::error::{Error, Result};
use crate::{Options, SourceNames, glsl, hlsl, text, wgsl};

/// A shader's text, with LF line ends.
pub struct Source<'a> {
    pub path: &'a Path,
    /// What messages call it.
    pub name: &'a str,
    pub text: String,
}

impl Source<'_> {
    pub fn folder(&self) -> &Path {
        self.path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }
}

/// SPIR-V, and what it has forgotten.
pub type Compiled = (Vec<u8>, SourceNames);

pub fn compile(bytes: Vec<u8>, options: &Options) -> Result<Compiled> {
    let Options { path, name, .. } = *options;
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let is_named_binary = extension == "spv" && options.language.is_none() && !is_assembly(&bytes);
    if gpufs_spirv::is_binary(&bytes) || bytes.is_empty() || is_named_binary {
        refuse_preprocessing(options, "SPIR-V")?;
        return Ok((bytes, SourceNames::default()));
    }
    let text = text::decode(&bytes)
        .ok_or_else(|| Error::refused(format!("{name}: it is neither SPIR-V nor text in UTF-8 or UTF-16")))?;
    let source = Source { path, name, text };
    let language = options.language.or_else(|| language(&extension, &source.text)).ok_or_else(|| {
        Error::refused(format!(
            "{name}: it is not SPIR-V, nor a compute shader that can be recognised; \
             give its language, or end its name in .wgsl, .comp, .hlsl, .slang or .spvasm"
        ))
    })?;
    match language {
        Language::Wgsl => refuse_preprocessing(options, "WGSL").and_then(|()| wgsl::compile(&source, options)),
        Language::Glsl => glsl::compile(&source, options),
        Language::Hlsl => hlsl::compile(&source, options),
        Language::Slang => hlsl::compile_slang(&source, options),
        Language::Assembly => refuse_preprocessing(options, "SPIR-V").and_then(|()| assemble(&source)),
    }
}

/// `.comp` names a stage, and people give it to compute shaders in any language.
fn language(extension: &str, text: &str) -> Option<Language> {
    let by_contents = || match is_assembly(text.as_bytes()) {
        true => Some(Language::Assembly),
        false => Language::guess(&text::without_comments(text)),
    };
    extension.parse().ok().or_else(by_contents).or((extension == "comp").then_some(Language::Glsl))
}

fn assemble(source: &Source) -> Result<Compiled> {
    let spirv = assemble_shader(source.text.as_bytes()).map_err(|error| Error::refused(error.report(source.name)))?;
    Ok((spirv, SourceNames::default()))
}

fn refuse_preprocessing(options: &Options, language: &'static str) -> Result<()> {
    if options.defines.is_empty() && options.includes.is_empty() {
        return Ok(());
    }
    Err(Error::NoPreprocessor(language))
}

/// The position of the entry point to run: the one asked for, the only one, or `main`.
pub fn choose_entry(names: &[&str], wanted: Option<&str>) -> Result<usize> {
    let position = |wanted| names.iter().position(|name| *name == wanted);
    let list = names.join(", ");
    match (wanted, names) {
        (_, []) => Err(Error::refused("the shader has no compute entry point")),
        (None, [_]) => Ok(0),
        (None, _) => position("main").ok_or(Error::SeveralEntries(list)),
        (Some(wanted), _) => position(wanted)
            .ok_or_else(|| Error::NoSuchEntry(format!("the shader has no entry point {wanted:?} (it has: {list})"))),
    }
}
