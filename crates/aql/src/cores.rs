//! Keeping the processor off its producer's core.
//!
//! Two threads that wake each other in turn can stay on one core beside an idle one, as only one of them is ever ready
//! to run. Each turn then costs two system calls, and ten times as much as when both spin.

use std::time::{Duration, Instant};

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
        // SAFETY: zeroes are an empty set, the core lies within a set, and each call is told the size of one.
        unsafe {
            let mut allowed: libc::cpu_set_t = std::mem::zeroed();
            if libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed) == 0 {
                let mut others = allowed;
                libc::CPU_CLR(core as usize - 1, &mut others);
                if libc::sched_setaffinity(0, size_of_val(&others), &others) == 0 {
                    libc::sched_setaffinity(0, size_of_val(&allowed), &allowed);
                }
            }
        }
    }
}
