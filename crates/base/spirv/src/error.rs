//! Why a module is refused.

use spirv::Op;

use crate::language::Language;
use crate::text::SyntaxError;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("the shader is empty")]
    Empty,
    #[error("the shader is not SPIR-V: it does not start with the magic number 0x07230203")]
    NotSpirv,
    #[error("the shader is not a SPIR-V binary: it looks like {}", .0.map_or("text", Language::advice))]
    Text(Option<Language>),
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
