//! The variables of the environment.

use std::time::Duration;

use gpufs_library::client::timeout_from_env;
use gpufs_library::{Result, failure};

/// Whether the variable is set to anything but nothing or 0.
pub fn switch(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !matches!(value.as_encoded_bytes().trim_ascii(), b"" | b"0"))
}

/// The name of the server's device that holds the buffers. The empty name is its default.
pub fn device() -> String {
    std::env::var_os("GPUFS_DEVICE").unwrap_or_default().to_string_lossy().into()
}

/// Whether to copy even where a driver could use the surface itself.
pub fn copies_are_forced() -> bool {
    switch("GPUFS_DIRECTGMA_COPY")
}

/// The longest that a wait may take.
pub fn timeout() -> Result<Option<Duration>> {
    timeout_from_env("GPUFS_DIRECTGMA_TIMEOUT", None).map_err(|error| failure(libc::EIO, error.to_string()))
}

pub fn waits_block() -> bool {
    switch("GPUFS_DIRECTGMA_BLOCK")
}
