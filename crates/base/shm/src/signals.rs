//! Keeps a program's signals away from the threads that a library starts in it.

use nix::sys::signal::{SigSet, SigmaskHow, Signal};

/// Calls `work` with every signal blocked but those of faults. Threads that it starts inherit that mask.
///
/// A fault whose signal is blocked ends the process, and both drivers and [`Region`](crate::Region) handle some.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let mut blocked = SigSet::all();
    [Signal::SIGFPE, Signal::SIGSEGV, Signal::SIGBUS, Signal::SIGILL]
        .into_iter()
        .for_each(|fault| blocked.remove(fault));
    let before = blocked.thread_swap_mask(SigmaskHow::SIG_SETMASK);
    let result = work();
    // Neither call can fail with valid arguments.
    let _ = before.and_then(|mask| mask.thread_set_mask());
    result
}
