//! The variables that a client reads.

use std::time::Duration;
use std::{env, io};

/// `GPUFS_TOKEN`, which only a gpufs server may be shown.
pub fn token_from_env() -> Option<String> {
    Some(env::var_os("GPUFS_TOKEN")?.to_string_lossy().into())
}

/// A variable in seconds. If it is unset or blank, this gives `usual`; 0 means no limit, and gives `None`.
pub fn timeout_from_env(name: &str, usual: Option<Duration>) -> io::Result<Option<Duration>> {
    let text = env::var_os(name).unwrap_or_default().to_string_lossy().into_owned();
    match text.trim().parse().map(Duration::try_from_secs_f64) {
        Ok(Ok(timeout)) => Ok(Some(timeout).filter(|timeout| !timeout.is_zero())),
        _ if text.trim().is_empty() => Ok(usual),
        _ => Err(io::Error::other(format!("{name} is {text:?}, which is not a number of seconds"))),
    }
}
