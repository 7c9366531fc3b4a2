//! The versions of 9P that a connection may agree on.

use crate::Error;
use crate::ninep::Reply;
use crate::ninep::codec::clip;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// 9P2000: an error is a sentence.
    Plan9,
    /// 9P2000.L: an error is an errno.
    Linux,
    /// 9P2000, where an error is a sentence and then an errno. It is private to our client, so it is also the place
    /// for whatever else only our client understands.
    Private,
}

impl Dialect {
    pub fn version(self) -> &'static str {
        match self {
            Self::Plan9 => "9P2000",
            Self::Linux => "9P2000.L",
            Self::Private => "9P2000.gpufs1",
        }
    }

    /// The dialect to answer an offer with. Every unknown extension of 9P2000 falls back to the base.
    pub fn from_version(version: &str) -> Option<Self> {
        let exact = [Self::Linux, Self::Private].into_iter().find(|dialect| dialect.version() == version);
        exact.or((version.split('.').next() == Some(Self::Plan9.version())).then_some(Self::Plan9))
    }

    /// A reply that fits in `msize` bytes.
    pub fn error(self, error: &Error, msize: u32) -> Reply<'_> {
        const OVERHEAD: usize = 13;
        let (message, errno) = (clip(&error.message, msize as usize - OVERHEAD), error.errno as u32);
        match self {
            Self::Plan9 => Reply::Error { message, errno: None },
            Self::Linux => Reply::LinuxError { errno },
            Self::Private => Reply::Error { message, errno: Some(errno) },
        }
    }

    /// Linux's 9P2000 client finds an errno by matching the text, and path lookup depends on the right one.
    pub fn path_error(self, error: Error) -> Error {
        let standard = match (self, error.errno) {
            (Self::Plan9, libc::ENOENT) => "No such file or directory",
            (Self::Plan9, libc::ENOTDIR) => "Not a directory",
            (Self::Plan9, libc::EISDIR) => "Is a directory",
            (Self::Plan9, libc::EACCES) => "Permission denied",
            _ => return error,
        };
        Error::new(error.errno, standard)
    }
}
