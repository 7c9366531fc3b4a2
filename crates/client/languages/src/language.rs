//! Tells a shader's language, and hands it to that language's compiler.

use std::path::Path;

use gpufs_spirv::Language;
use gpufs_spirv::text::{assemble_shader, is_assembly};

use crate::error::{Error, Result};
use crate::join::{Part, join};
use crate::{Options, SourceNames, glsl, hlsl, text, wgsl};

/// A shader's text, with LF line ends.
pub struct Source<'a> {
    pub path: &'a Path,
    /// What messages call it.
    pub name: &'a str,
    pub text: String,
    /// The files that it was joined from, if it was.
    pub parts: Vec<Part>,
}

impl Source<'_> {
    pub fn folder(&self) -> &Path {
        folder_of(self.path)
    }

    /// The index of the part that a line of the text is from, and its number there. Lines count from 1.
    pub fn part_of(&self, line: usize) -> Option<(usize, usize)> {
        let index = self.parts.iter().rposition(|part| part.lines_before < line)?;
        Some((index, line - self.parts[index].lines_before))
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// SPIR-V, and what it has forgotten.
pub type Compiled = (Vec<u8>, SourceNames);

pub fn compile(bytes: Vec<u8>, options: &Options) -> Result<Compiled> {
    let Options { path, name, .. } = *options;
    let extension = extension_of(path);
    let is_named_binary = extension == "spv" && options.language.is_none() && !is_assembly(&bytes);
    if gpufs_spirv::is_binary(&bytes) || bytes.is_empty() || is_named_binary {
        refuse_preprocessing(options, "SPIR-V")?;
        return Ok((bytes, SourceNames::default()));
    }
    let text = text::decode(&bytes)
        .ok_or_else(|| Error::refused(format!("{name}: it is neither SPIR-V nor text in UTF-8 or UTF-16")))?;
    let language = options.language.or_else(|| language(&extension, &text)).ok_or_else(|| unknown(name))?;
    translate(&Source { path, name, text, parts: Vec::new() }, language, options)
}

/// The last file whose ending names a language decides, or else what they all hold. Includes are looked for beside each.
pub fn compile_files(files: &[(&Path, &[u8])], options: &Options) -> Result<Compiled> {
    let Options { path, name, .. } = *options;
    let read = |&(path, bytes): &(&Path, &[u8])| {
        let (name, is_spirv) = (path.display().to_string(), gpufs_spirv::is_binary(bytes) || is_assembly(bytes));
        let text = text::decode(bytes).filter(|_| !is_spirv).ok_or_else(|| not_joined(&name))?;
        Ok((name, text))
    };
    let texts = files.iter().map(read).collect::<Result<Vec<_>>>()?;
    let named = || files.iter().rev().find_map(|(path, _)| extension_of(path).parse().ok());
    let all = || Vec::from_iter(texts.iter().map(|(_, text)| text.as_str())).join("\n");
    let language = options.language.or_else(named).or_else(|| language(&extension_of(path), &all()));
    let language = language.ok_or_else(|| unknown(name))?;
    let includes = match language {
        Language::Assembly => return Err(not_joined(name)),
        Language::Wgsl => options.includes.into(),
        _ => [&Vec::from_iter(files.iter().map(|(path, _)| folder_of(path).into())), options.includes].concat(),
    };
    let (text, parts) = join(texts, language);
    translate(&Source { path, name, text, parts }, language, &Options { includes: &includes, ..*options })
}

fn translate(source: &Source, language: Language, options: &Options) -> Result<Compiled> {
    match language {
        Language::Wgsl => refuse_preprocessing(options, "WGSL").and_then(|()| wgsl::compile(source, options)),
        Language::Glsl => glsl::compile(source, options),
        Language::Hlsl => hlsl::compile(source, options),
        Language::Slang => hlsl::compile_slang(source, options),
        Language::Assembly => refuse_preprocessing(options, "SPIR-V").and_then(|()| assemble(source)),
    }
}

fn extension_of(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn unknown(name: &str) -> Error {
    Error::refused(format!(
        "{name}: it is not SPIR-V, nor a compute shader that can be recognised; \
         give its language, or end its name in .wgsl, .comp, .hlsl, .slang or .spvasm"
    ))
}

fn not_joined(name: &str) -> Error {
    Error::refused(format!("{name}: only text in WGSL, GLSL, HLSL or Slang can be one of several sources"))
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
