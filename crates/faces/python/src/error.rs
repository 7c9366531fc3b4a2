//! Failures as exceptions.

use gpufs_library::ErrorKind;
use pyo3::marker::Ungil;
use pyo3::{PyErr, PyResult, Python, import_exception};

import_exception!(gpufs._errors, Error);
import_exception!(gpufs._errors, ArgumentError);
import_exception!(gpufs._errors, ShaderError);
import_exception!(gpufs._errors, FindingError);
import_exception!(gpufs._errors, GoneError);
import_exception!(gpufs._errors, TimedOutError);
import_exception!(gpufs._errors, MissingOverride);

pub fn exception(error: gpufs_library::Error) -> PyErr {
    let sentence = error.to_string();
    match error.kind() {
        ErrorKind::InvalidInput => ArgumentError::new_err(sentence),
        ErrorKind::Finding => FindingError::new_err(sentence),
        ErrorKind::TimedOut => TimedOutError::new_err(sentence),
        ErrorKind::Gone | ErrorKind::Disconnected => GoneError::new_err(sentence),
        _ => Error::new_err(sentence),
    }
}

pub fn load_exception(error: gpufs_languages::Error) -> PyErr {
    use gpufs_languages::Error::*;
    match &error {
        Refused(_) => ShaderError::new_err(error.to_string()),
        Failed(_) => Error::new_err(error.to_string()),
        NoDefault(name) => MissingOverride::new_err(name.clone()),
        SeveralEntries(_) => ArgumentError::new_err(format!("{error}; choose one with entry=")),
        NoPreprocessor(_) => ArgumentError::new_err(format!("{error}; give its constants by name in the call")),
        NoSuchEntry(_) | Setting { .. } | IncludeFolder { .. } => ArgumentError::new_err(error.to_string()),
    }
}

/// Calls the library while other Python threads run.
pub fn detached<T: Send>(py: Python, call: impl Ungil + FnOnce() -> gpufs_library::Result<T>) -> PyResult<T> {
    py.detach(call).map_err(exception)
}
