//! Keeping the processor off its producer's core.
//!
//! Two threads that wake each other in turn can stay on one core beside an idle one, as only one of them is ever ready
//! to run. Each turn then costs two system calls, and ten times as much as when both spin.

use std::time::{Duration, Instant};

use nix::sched::{sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// If no core is idle a move gains nothing, so it is rare enough to cost nothing either.
const MOVE_INTERVAL: Duration = Duration::from_millis(2);

/// The core that this thread is on, counted from 1, or 0. It takes no system call.
#[inline]
pub fn current() -> u32 {
    // SAFETY: it takes no argument.
    (unsafe { libc::sched_getcpu() } + 1) as u32
}

#[derive(Default)]
pub struct Mover {
    last_move: Option<Instant>,
}

impl Mover {
    /// Moves this thread elsewhere if it is on that core and may run on another.
    pub fn avoid(&mut self, core: u32) {
        let is_here = (1..=libc::CPU_SETSIZE as u32).contains(&core) && core == current();
        if !is_here || self.last_move.is_some_and(|time| time.elapsed() < MOVE_INTERVAL) {
            return;
        }
        self.last_move = Some(Instant::now());
        let this_thread = Pid::from_raw(0);
        let Ok(allowed) = sched_getaffinity(this_thread) else { return };
        let mut others = allowed;
        if others.unset(core as usize - 1).and_then(|()| sched_setaffinity(this_thread, &others)).is_ok() {
            _ = sched_setaffinity(this_thread, &allowed);
        }
    }
}
