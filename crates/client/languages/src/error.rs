//! Why a shader did not load.

use std::fmt::Display;
use std::io;
use std::path::PathBuf;

pub type Result<T> = std::result::Result<T, Error>;

/// What an option would mend has a variant of its own, so that each caller can name that option as its users write it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The shader is at fault.
    #[error("{0}")]
    Refused(String),
    /// The machine is: there is no compiler, or no room for its files.
    #[error("{0}")]
    Failed(String),
    #[error("{0}")]
    NoSuchEntry(String),
    #[error("the shader has several entry points ({0})")]
    SeveralEntries(String),
    #[error("the override {0} has no default")]
    NoDefault(String),
    #[error("{name}: {cause}")]
    Setting { name: String, cause: String },
    /// There are macros or include folders, and the shader is in this language.
    #[error("{0} has no preprocessor")]
    NoPreprocessor(&'static str),
    #[error("{}: {cause}", folder.display())]
    IncludeFolder { folder: PathBuf, cause: io::Error },
}

impl Error {
    pub(crate) fn refused(message: impl Display) -> Self {
        Self::Refused(message.to_string().trim_end().into())
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string().trim_end().into())
    }
}
