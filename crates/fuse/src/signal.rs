//! Tells a signal that is meant to interrupt from one that only passes by.
//!
//! The kernel reports an interrupt for every signal that has a handler. Cancelling on each would end a shell's run when
//! one of its background jobs finished, or when its window changed size.

use std::fs;

/// Signals that are ignored unless caught, and those of profilers.
const PASSING: [i32; 6] = [libc::SIGCHLD, libc::SIGWINCH, libc::SIGURG, libc::SIGCONT, libc::SIGPROF, libc::SIGVTALRM];

/// Whether the thread is known to have signals waiting, and none that asks it to stop.
pub fn only_passing(thread: u32) -> bool {
    let waiting = fs::read_to_string(format!("/proc/{thread}/status")).ok().and_then(|status| waiting(&status));
    let passing = PASSING.iter().fold(0, |set, signal| set | 1 << (signal - 1));
    waiting.is_some_and(|waiting| waiting != 0 && waiting & !passing == 0)
}

fn waiting(status: &str) -> Option<u64> {
    let set = |key| u64::from_str_radix(status.lines().find_map(|line| line.strip_prefix(key))?.trim(), 16).ok();
    Some((set("SigPnd:")? | set("ShdPnd:")?) & !set("SigBlk:")?)
}
