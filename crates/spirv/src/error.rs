//! Why a module is refused.

use spirv::Op;

use crate::text::SyntaxError;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the shader is empty")]
    Empty,
    #[error("the shader is not SPIR-V: it does not start with the magic number 0x07230203")]
    NotSpirv,
    #[error("the shader is not a SPIR-V binary: it looks like {0}")]
    Text(Language),
    #[error("the module is SPIR-V {0}.{1}, and only 1.0 to 1.6 are supported")]
    Version(u8, u8),
    /// Says where.
    #[error("the module is cut off {0}")]
    CutOff(String),
    #[error("the module has no compute entry point{}", .0.as_ref().map_or(String::new(), |kind| format!(", only a {kind} shader")))]
    NoComputeEntry(Option<String>),
    /// Names the feature.
    #[error("the shader uses {0}, which is not supported")]
    Unsupported(String),
    /// Names the limit.
    #[error("the shader is too large: {0}")]
    TooLarge(String),
    #[error("the module is not valid SPIR-V: {0}")]
    Invalid(String),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
}

impl Error {
    pub fn invalid(cause: impl Into<String>) -> Self {
        Error::Invalid(cause.into())
    }

    pub fn unsupported(op: Op) -> Self {
        Error::Unsupported(format!("Op{op:?}"))
    }
}

/// What a file of text seems to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Assembly,
    Glsl,
    Hlsl,
    Wgsl,
    Unknown,
}

impl Language {
    /// `None` if the bytes are not text.
    pub(crate) fn guess(bytes: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(1 << 16)]);
        if text.chars().any(|c| c.is_control() && !c.is_whitespace()) {
            return None;
        }
        let signs = [
            ("OpCapability", Language::Assembly),
            ("#version", Language::Glsl),
            ("@compute", Language::Wgsl),
            ("numthreads", Language::Hlsl),
            ("local_size_", Language::Glsl),
        ];
        Some(signs.into_iter().find(|(sign, _)| text.contains(sign)).map_or(Language::Unknown, |found| found.1))
    }
}

impl std::fmt::Display for Language {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Language::Assembly => "SPIR-V assembly text; assemble it with `gpufs asm`",
            Language::Glsl => "GLSL source; compile it with `glslangValidator -V`, or use `gpufs run`",
            Language::Hlsl => "HLSL source; compile it with `dxc -spirv`, or use `gpufs run`",
            Language::Wgsl => "WGSL source; compile it with `naga`, or use `gpufs run`",
            Language::Unknown => "text",
        })
    }
}
