//! Tells a signal that is meant to interrupt from one that only passes by.
//!
//! The kernel reports an interrupt for every signal that has a handler. Cancelling on each would end a shell's run when
//! one of its background jobs finished, or when its window changed size.

use crate::fuse::process::status;

/// Signals that are ignored unless caught, those of profilers, and those that only suspend a process.
const PASSING: [i32; 10] = [
    libc::SIGCHLD,
    libc::SIGWINCH,
    libc::SIGURG,
    libc::SIGCONT,
    libc::SIGPROF,
    libc::SIGVTALRM,
    libc::SIGTSTP,
    libc::SIGSTOP,
    libc::SIGTTIN,
    libc::SIGTTOU,
];

/// Whether the thread is known to have no signal waiting that asks it to end. It may have none at all, as when another
/// thread has taken a Ctrl-Z, or a debugger attaches.
pub fn only_passing(thread: u32) -> bool {
    let [Some(own), Some(shared), Some(blocked)] = status(thread, ["SigPnd:", "ShdPnd:", "SigBlk:"], 16) else {
        return false;
    };
    let passing = PASSING.iter().fold(0, |set, signal| set | 1 << (signal - 1));
    (own | shared) & !blocked & !passing == 0
}
