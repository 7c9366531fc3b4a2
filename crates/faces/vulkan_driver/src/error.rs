//! Failures. The program gets a code, and its user a sentence on standard error.

use std::fmt::Display;
use std::io::{self, Write};

use ash::vk;
use gpufs_library::ErrorKind;

/// The error may also be a code that is no failure, such as `VK_TIMEOUT`.
pub type Result<T = ()> = std::result::Result<T, vk::Result>;

pub fn say(message: impl Display) {
    let _ = io::stderr().write_all(format!("gpufs: {}\n", gpufs_wire::text::line(&message.to_string())).as_bytes());
}

pub fn fail(code: vk::Result, message: impl Display) -> vk::Result {
    say(message);
    code
}

/// For a command that could not `do_what`. `otherwise` is its code for any cause but a want of memory.
pub fn cannot(do_what: impl Display, cause: &gpufs_library::Error, otherwise: vk::Result) -> vk::Result {
    let is_memory = cause.kind() == ErrorKind::Exhausted;
    fail(
        if is_memory { vk::Result::ERROR_OUT_OF_DEVICE_MEMORY } else { otherwise },
        format_args!("cannot {do_what}: {cause}"),
    )
}
