//! The wake-up protocol.
//!
//! A waiter flags the event and then looks at the state; a notifier changes the state and then looks at the flag. With
//! a full fence in the middle of each, at least one sees what the other did.
//!
//! The model checker compiles this file with a `sys` of its own, so it imports nothing else from the crate.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Instant;

use crate::sys::{self, AtomicU32, Cancel, fence};

/// The low bit of the sequence word: somebody may be asleep. Adding 1 both clears it and changes the sequence.
///
/// Unlike a count of sleepers, it mends itself after a sleeper is killed, at the cost of one system call.
const SLEEPING: u32 = 1;

/// What those who wait for some shared state to change sleep on. Any bits are a valid event.
#[derive(Default)]
#[repr(transparent)]
pub struct Event(AtomicU32);

/// Why a wait gave up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unmet {
    TimedOut,
    Interrupted,
}

impl Event {
    /// Wakes all who wait. Call it after changing the state. It makes no system call unless somebody sleeps.
    #[inline]
    pub fn notify(&self) {
        self.notify_after(|| ());
    }

    /// As `notify`, with a look at shared state that follows the change, and that no woken sleeper can get ahead of.
    #[inline]
    pub fn notify_after<T>(&self, look: impl FnOnce() -> T) -> T {
        fence(SeqCst);
        let seen = look();
        if self.0.load(Relaxed) & SLEEPING != 0 {
            sys::increment_and_wake(&self.0);
        }
        seen
    }

    /// As `notify`, but it works even if the flag has been overwritten.
    pub fn notify_surely(&self) {
        fence(SeqCst);
        sys::increment_and_wake(&self.0);
    }
}

/// Calls `poll` until it gives a value: at first in a spin, and then whenever one of `events` is notified.
///
/// `poll` is called at least once, whatever the deadline. There may be up to 126 events.
#[inline]
pub fn wait_until<T>(
    events: &[&Event],
    deadline: Option<Instant>,
    cancel: &Cancel,
    poll: impl FnMut() -> Option<T>,
) -> Result<T, Unmet> {
    wait_watching(events, deadline, cancel, || 0, poll)
}

/// As [`wait_until`], but the spin goes on while `progress` counts up quickly, which says that the value is on its way.
#[inline]
pub fn wait_watching<T>(
    events: &[&Event],
    deadline: Option<Instant>,
    cancel: &Cancel,
    progress: impl Fn() -> u64,
    mut poll: impl FnMut() -> Option<T>,
) -> Result<T, Unmet> {
    match poll().or_else(|| sys::spin(deadline, progress, &mut poll)) {
        Some(value) => Ok(value),
        None => sleep_until(events, deadline, cancel, poll),
    }
}

/// The first half of [`wait_until`], which gives up within a fraction of a millisecond.
#[inline]
pub fn spin_until<T>(deadline: Option<Instant>, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    poll().or_else(|| sys::spin(deadline, || 0, &mut poll))
}

/// The second half of [`wait_until`].
#[cold]
pub fn sleep_until<T>(
    events: &[&Event],
    deadline: Option<Instant>,
    cancel: &Cancel,
    mut poll: impl FnMut() -> Option<T>,
) -> Result<T, Unmet> {
    loop {
        if cancel.is_cancelled() {
            return Err(Unmet::Interrupted);
        }
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Unmet::TimedOut);
        }
        let flagged: Vec<_> =
            events.iter().map(|Event(word)| (word, word.fetch_or(SLEEPING, Relaxed) | SLEEPING)).collect();
        fence(SeqCst);
        if let Some(value) = poll() {
            return Ok(value);
        }
        sys::sleep(&flagged, deadline, cancel);
        // Looking before flagging again spares the next notifier a system call.
        if let Some(value) = poll() {
            return Ok(value);
        }
    }
}
