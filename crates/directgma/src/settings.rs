//! The variables of the environment.

use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// Whether the variable is set to anything but nothing or 0.
pub fn switch(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !matches!(value.as_encoded_bytes().trim_ascii(), b"" | b"0"))
}

/// Whether to copy even where a driver could use the surface itself.
pub fn copies_are_forced() -> bool {
    switch("GPUFS_DIRECTGMA_COPY")
}

/// The longest that a wait may take.
pub fn timeout() -> Result<Option<Duration>> {
    const NAME: &str = "GPUFS_DIRECTGMA_TIMEOUT";
    let value = std::env::var_os(NAME).unwrap_or_default();
    let text = value.to_string_lossy();
    if text.trim().is_empty() {
        return Ok(None);
    }
    match text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(timeout) => Ok(Some(timeout).filter(|timeout| !timeout.is_zero())),
        None => Err(Error::new(ErrorKind::Other, format!("{NAME} is {text:?}, which is not a number of seconds"))),
    }
}
