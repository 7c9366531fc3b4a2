//! What every call fails with.

use std::borrow::Cow;
use std::{fmt, io};

use gpufs_shm::WaitError;

/// The result of a call to this library.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure: a kind for programs, and a sentence for people. Sentences may be reworded.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    errno: i32,
    message: Cow<'static, str>,
}

/// The causes that a program may want to tell apart. More may be split from `Other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad argument, a refused shader or a slot that is not bound.
    InvalidInput,
    /// There is no such device or name, or this user may not reach it.
    NotFound,
    /// Another object has that name.
    AlreadyExists,
    /// The server, or its socket, refuses this user.
    PermissionDenied,
    /// Out of memory or descriptors, or past a limit.
    Exhausted,
    /// This device or connection cannot do that.
    Unsupported,
    /// The time passed. Whatever was waited for may still happen.
    TimedOut,
    /// The queue has stopped, or the one that was to change the marker has.
    Stopped,
    /// The same, because the `check` device found a bug in a shader. The sentence gives the first that it found.
    Finding,
    /// The buffer was deleted or evicted, or its owner went away.
    Gone,
    /// There is no server, or no longer one.
    Disconnected,
    /// Anything else.
    Other,
}

impl Error {
    /// The class of the cause.
    pub fn kind(&self) -> ErrorKind {
        match self.errno {
            libc::EINVAL | libc::ENOSPC => ErrorKind::InvalidInput,
            libc::ENOENT | libc::ENODEV | libc::ENXIO => ErrorKind::NotFound,
            libc::EEXIST => ErrorKind::AlreadyExists,
            libc::EACCES | libc::EPERM => ErrorKind::PermissionDenied,
            libc::ENOMEM | libc::EDQUOT | libc::EFBIG | libc::EMFILE | libc::ENFILE | libc::EAGAIN => {
                ErrorKind::Exhausted
            }
            libc::EOPNOTSUPP => ErrorKind::Unsupported,
            libc::ETIMEDOUT => ErrorKind::TimedOut,
            libc::ECANCELED => ErrorKind::Stopped,
            libc::EUCLEAN => ErrorKind::Finding,
            libc::ESTALE => ErrorKind::Gone,
            libc::ECONNRESET | libc::ECONNREFUSED => ErrorKind::Disconnected,
            _ => ErrorKind::Other,
        }
    }

    pub(crate) fn new(errno: i32, message: impl Into<Cow<'static, str>>) -> Self {
        Self { errno, message: message.into() }
    }

    pub(crate) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(libc::EINVAL, message.to_string())
    }

    /// For a wait or a queue's file, where `EIO` is how the server says that a queue has stopped.
    pub(crate) fn of_queue(self) -> Self {
        if self.errno == libc::EIO { Self { errno: libc::ECANCELED, ..self } } else { self }
    }

    pub(crate) fn reworded(self, message: String) -> Self {
        Self::new(self.errno, message)
    }

    pub(crate) fn disconnected() -> Self {
        Self::new(libc::ECONNRESET, "the server has gone")
    }
}

/// For the faces, which fail as the library does. It is no method, since the `gpufs` crate would export that.
pub fn failure(errno: i32, message: impl Into<Cow<'static, str>>) -> Error {
    Error::new(errno, message)
}

/// Not `From`, whose implementations would show other crates' types to the public.
pub(crate) trait Cause {
    fn into_error(self) -> Error;
}

pub(crate) trait Outcome<T> {
    fn lift(self) -> Result<T>;
}

impl<T, E: Cause> Outcome<T> for std::result::Result<T, E> {
    #[inline]
    fn lift(self) -> Result<T> {
        self.map_err(E::into_error)
    }
}

impl Cause for crate::client::Error {
    fn into_error(self) -> Error {
        Error::new(self.errno, self.message)
    }
}

impl Cause for io::Error {
    fn into_error(self) -> Error {
        Error::new(self.raw_os_error().unwrap_or(libc::EIO), self.to_string())
    }
}

impl Cause for WaitError {
    fn into_error(self) -> Error {
        match self {
            Self::TimedOut => Error::new(libc::ETIMEDOUT, "the wait timed out"),
            // Only the end of the connection interrupts a wait whose result anybody reads.
            Self::Interrupted => Error::disconnected(),
            Self::Closed(reason) => Error::new(libc::ESTALE, reason),
            Self::Failed(reason) => Error::new(libc::ECANCELED, reason),
            Self::Finding(reason) => Error::new(libc::EUCLEAN, reason),
        }
    }
}
