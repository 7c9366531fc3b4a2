//! The languages in which a shader may come as text, and how to tell them by their contents.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Assembly,
    Glsl,
    Hlsl,
    Slang,
    Wgsl,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is none of the languages wgsl, glsl, hlsl, slang and spvasm")]
pub struct UnknownLanguage(String);

impl Language {
    /// What the text seems to hold. A comment can mislead it.
    pub fn guess(text: &str) -> Option<Self> {
        let follows = |mark: char, word: &str| {
            let starts_with = |rest: &str| rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
            text.split(mark).skip(1).any(|rest| starts_with(rest.trim_start()))
        };
        let has_line = |start: &str| text.lines().any(|line| line.trim_start().starts_with(start));
        let has_any = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        if text.contains("OpCapability ") && text.contains("OpMemoryModel ") {
            Some(Self::Assembly)
        } else if follows('#', "version") {
            Some(Self::Glsl)
        } else if follows('@', "compute") {
            Some(Self::Wgsl)
        } else if follows('[', "numthreads") || has_any(&["StructuredBuffer", "ByteAddressBuffer", "[shader("]) {
            let is_slang = has_line("import ") || has_line("module ") || has_any(&["ParameterBlock<"]);
            Some(if is_slang { Self::Slang } else { Self::Hlsl })
        } else if text.contains("local_size_") {
            Some(Self::Glsl)
        } else {
            text.contains("OpCapability").then_some(Self::Assembly)
        }
    }

    /// Its name, and how to make a binary of it.
    pub(crate) fn advice(self) -> &'static str {
        match self {
            Self::Assembly => "SPIR-V assembly text; assemble it with `gpufs asm`",
            Self::Glsl => "GLSL source; compile it with `glslangValidator -V`, or use `gpufs run`",
            Self::Hlsl => "HLSL source; compile it with `dxc -spirv`, or use `gpufs run`",
            Self::Slang => "Slang source; compile it with `slangc -target spirv`, or use `gpufs run`",
            Self::Wgsl => "WGSL source; compile it with `naga`, or use `gpufs run`",
        }
    }
}

/// A language goes by the usual ending of its files' names, in either case.
impl FromStr for Language {
    type Err = UnknownLanguage;

    fn from_str(name: &str) -> Result<Self, UnknownLanguage> {
        match name.to_ascii_lowercase().as_str() {
            "spvasm" => Ok(Self::Assembly),
            "glsl" => Ok(Self::Glsl),
            "hlsl" => Ok(Self::Hlsl),
            "slang" => Ok(Self::Slang),
            "wgsl" => Ok(Self::Wgsl),
            _ => Err(UnknownLanguage(name.into())),
        }
    }
}

/// The start of a shader that is no binary, if that is text.
pub(crate) fn leading_text(bytes: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(1 << 16)]);
    text.chars().all(|c| !c.is_control() || c.is_whitespace()).then(|| text.into_owned())
}
