//! Atomics and futexes as loom models them. A lost wake-up shows as a deadlock.

use std::time::Instant;

use loom::sync::atomic::Ordering::Relaxed;
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use loom::sync::{Condvar, Mutex};

pub use crate::event::{Event, Unmet, sleep_until, wait_until, wait_watching};

/// A header and one word of body show every order that more words would.
pub const SLOT_WORDS: usize = 2;

pub struct Cancel;

impl Cancel {
    pub fn is_cancelled(&self) -> bool {
        false
    }
}

loom::lazy_static! {
    /// The addresses that each sleeper waits on.
    static ref SLEEPERS: Mutex<Vec<(loom::thread::ThreadId, Vec<usize>)>> = Mutex::default();
    static ref WOKEN: Condvar = Condvar::new();
}

/// Loom makes a static's first use order the threads, which would hide faults. So that use comes before they start.
pub fn boot() {
    let _ = (&*SLEEPERS, &*WOKEN);
}

/// A spin only polls again, which the first poll already stands for.
pub fn spin<T>(
    _deadline: Option<Instant>,
    _progress: impl Fn() -> u64,
    _poll: &mut impl FnMut() -> Option<T>,
) -> Option<T> {
    None
}

pub fn increment_and_wake(word: &AtomicU32) {
    let mut sleepers = SLEEPERS.lock().unwrap();
    word.fetch_add(1, Relaxed);
    sleepers.retain(|(_, addresses)| !addresses.contains(&address(word)));
    WOKEN.notify_all();
}

pub fn sleep(words: &[(&AtomicU32, u32)], _deadline: Option<Instant>, _cancel: &Cancel) {
    let (mut sleepers, me) = (SLEEPERS.lock().unwrap(), loom::thread::current().id());
    if words.iter().all(|(word, expected)| word.load(Relaxed) == *expected) {
        sleepers.push((me, words.iter().map(|(word, _)| address(word)).collect()));
        while sleepers.iter().any(|(thread, _)| *thread == me) {
            sleepers = WOKEN.wait(sleepers).unwrap();
        }
    }
}

fn address(word: &AtomicU32) -> usize {
    std::ptr::from_ref(word).addr()
}
