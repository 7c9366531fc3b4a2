//! A bug in the compiler or the interpreter costs one error, not the server.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use crate::{Error, Result};

/// The compiler recurses over nested types and statements. Only the pages that it touches cost memory.
pub(crate) const COMPILER_STACK_BYTES: usize = 256 << 20;

/// Turns a panic into an error. What `work` was changing must not be relied on afterwards.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(bug(text.unwrap_or("a panic")))
    })
}

/// [`catch`], on a thread with a deep stack.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().name("gpufs-compile".into()).stack_size(COMPILER_STACK_BYTES);
        let thread = builder.spawn_scoped(scope, || catch(work));
        let thread = thread.map_err(|error| Error::Failed(format!("cannot start a thread to compile on: {error}")))?;
        thread.join().unwrap_or_else(|_| Err(bug("a panic")))
    })
}

pub fn bug(cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!("a bug in gpufs, not in the shader: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_error_with_its_text() {
        let error = on_deep_stack::<()>(|| panic!("no value {}", std::hint::black_box(7))).unwrap_err();
        assert!(error.to_string().ends_with("no value 7"));
    }
}
