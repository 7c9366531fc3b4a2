//! A bug in the compiler or the interpreter costs one error, not the server.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::thread;

use gpufs_spirv::with_default_float_mode;
use nix::errno::Errno;
use parking_lot::{Condvar, Mutex};

use crate::address_space::{compiler_stack_bytes, room};
use crate::{Error, Limit, Result};

/// A deep stack leaves room for this many times its size, for heaps and for LLVM, unless it is the only one.
const SPARE_STACKS: u64 = 2;

static DEEP_STACKS: Mutex<usize> = Mutex::new(0);
static STACK_FREED: Condvar = Condvar::new();

/// Calls the compiler or a kernel, in the default floating-point mode, and turns a panic into an error. What `work` was
/// changing must not be relied on afterwards.
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(|| with_default_float_mode(work))).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(bug(text.unwrap_or("a panic")))
    })
}

/// [`catch`], on a thread with a deep stack, since the compiler recurses over nested types and statements.
///
/// If address space is short, it waits for other calls to end, so `work` must not make one itself. The caller gets the
/// `errno` that `work` left.
pub fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let bytes = compiler_stack_bytes();
    thread::scope(|scope| {
        let mut stacks = DEEP_STACKS.lock();
        STACK_FREED.wait_while(&mut stacks, |stacks| *stacks > 0 && room() < (1 + SPARE_STACKS) * bytes);
        let builder = thread::Builder::new().name("gpufs-compile".into()).stack_size(bytes as usize);
        let thread = builder.spawn_scoped(scope, || (catch(work), Errno::last())).map_err(no_thread)?;
        *stacks += 1;
        drop(stacks);

        let outcome = thread.join();
        *DEEP_STACKS.lock() -= 1;
        STACK_FREED.notify_all();
        let (result, errno) = outcome.map_err(|_| bug("a panic"))?;
        errno.set();
        result
    })
}

/// Why a thread to compile on did not start. The system gives one code whether it lacks threads or memory.
pub fn no_thread(cause: io::Error) -> Error {
    // A stack has a guard page, and its thread a little more.
    match room() < compiler_stack_bytes() + (1 << 20) {
        true => past_ulimit(),
        false => Error::Failed(format!("cannot start a thread to compile on: {cause}")),
    }
}

pub(crate) fn past_ulimit() -> Error {
    let text = "compiling the shader needs more memory than the process's limits leave: see ulimit -v and ulimit -d";
    Error::PastLimit(Limit::CompileMemory, text.into())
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
