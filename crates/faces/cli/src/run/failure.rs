//! The ways in which a job fails, each with an exit status that scripts may count on.

use std::fmt::Display;

use crate::say;

pub type Result<T> = std::result::Result<T, Failure>;

/// The values are exit statuses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Other = 1,
    /// The same status that the argument parser gives.
    Usage = 2,
    Refused = 3,
    WrongResult = 4,
    Timeout = 5,
    Finding = 6,
}

#[derive(Debug)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

impl Failure {
    pub fn new(kind: Kind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().trim_end().into() }
    }

    pub fn other(message: impl Display) -> Self {
        Self::new(Kind::Other, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(Kind::Refused, message)
    }

    /// A finding's own sentence gives way to a summary, if the log has shown it among so many findings.
    pub fn summarize(self, shown: u64, summary: impl FnOnce(u64) -> String) -> Self {
        if self.kind == Kind::Finding && shown > 0 { Self::new(self.kind, summary(shown)) } else { self }
    }

    /// Says which file or flag is at fault.
    pub fn about(self, subject: impl Display) -> Self {
        Self::new(self.kind, format_args!("{subject}: {}", self.message))
    }
}

impl From<gpufs_library::Error> for Failure {
    fn from(error: gpufs_library::Error) -> Self {
        Self::new(if error.kind() == gpufs_library::ErrorKind::Finding { Kind::Finding } else { Kind::Other }, error)
    }
}

impl From<gpufs_languages::Error> for Failure {
    fn from(error: gpufs_languages::Error) -> Self {
        use gpufs_languages::Error::*;
        match &error {
            Refused(_) => Self::refused(error),
            Failed(_) => Self::other(error),
            NoSuchEntry(_) => Self::usage(error),
            SeveralEntries(_) => Self::usage(format!("{error}; add --entry NAME")),
            NoDefault(name) => Self::usage(format!("{error}; add --set {name}=VALUE")),
            Setting { .. } => Self::usage(format!("--set {error}")),
            NoPreprocessor(_) => Self::usage(format!("{error} for -D and -I; set its constants with --set NAME=VALUE")),
            IncludeFolder { .. } => Self::usage(format!("-I {error}")),
        }
    }
}

/// Points out what is allowed, but may well be a mistake.
pub fn note(message: impl Display) {
    say(format_args!("note: {message}"));
}

/// `1 byte`, `2 bytes`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
