//! The limit on a child's memory, and how the child says that it has met it.
//!
//! Rust, LLVM and C++ each abort when they get no memory, and a driver may follow the null pointer. What they have in
//! common is that the failed allocation has left `ENOMEM` in that thread's `errno`, where a signal handler can see it.

use std::io;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::errno::Errno;
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use crate::address_space;

/// The exit status of a child that needs more than `compile_bytes`.
pub const PAST_LIMIT: i32 = 80;
/// The same, where the `ulimit` that it inherited allows less than that.
pub const PAST_ULIMIT: i32 = 81;

static STATUS: AtomicI32 = AtomicI32::new(PAST_ULIMIT);

/// Allows `max_bytes` on top of what the process has, and of one stack: the compiler's has gone when LLVM's comes.
pub fn confine(max_bytes: u64) -> io::Result<()> {
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;

    let flags = SaFlags::SA_RESETHAND | SaFlags::SA_ONSTACK;
    for signal in [Signal::SIGABRT, Signal::SIGSEGV] {
        // SAFETY: the handler reads `errno` and an atomic, and calls only what a handler may.
        unsafe { sigaction(signal, &SigAction::new(SigHandler::Handler(on_crash), flags, SigSet::empty())) }?;
    }
    let allowed = address_space::compiler_stack_bytes() + max_bytes;
    if allowed < address_space::room() {
        STATUS.store(PAST_LIMIT, Ordering::Relaxed);
        let (_, hard) = getrlimit(Resource::RLIMIT_DATA)?;
        setrlimit(Resource::RLIMIT_DATA, address_space::data_bytes() + allowed, hard)?;
    }
    Ok(())
}

pub fn exit_out_of_memory() -> ! {
    // SAFETY: it ends the process, and runs none of its code.
    unsafe { libc::_exit(STATUS.load(Ordering::Relaxed)) }
}

extern "C" fn on_crash(signal: i32) {
    if Errno::last() == Errno::ENOMEM {
        exit_out_of_memory();
    }
    // SAFETY: the signal has its default action back, which ends the process once this handler returns.
    unsafe { libc::raise(signal) };
}
