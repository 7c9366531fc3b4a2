//! Failures, and telling the user of them.

use std::fmt;
use std::io::Write;

use gpufs_api::ErrorKind;
use parking_lot::Mutex;

pub type Result<T = ()> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}

impl From<gpufs_api::Error> for Error {
    fn from(error: gpufs_api::Error) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// OpenCL and OpenGL carry only a code, so the cause goes to standard error: once, if it repeats at every frame.
pub fn complain(function: &str, cause: impl fmt::Display) {
    static LAST: Mutex<String> = Mutex::new(String::new());
    let line = format!("gpufs: {function}: {cause}\n");
    // After a `fork` the lock's holder may not exist.
    if LAST.try_lock().is_none_or(|mut last| std::mem::replace(&mut *last, line.clone()) != line) {
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}
