//! What the wake-up protocol needs of the machine: atomics and futexes.

use std::io;
use std::ptr::null;
use std::sync::atomic::Ordering::SeqCst;
pub use std::sync::atomic::{AtomicU32, fence};
use std::time::{Duration, Instant};

pub use crate::cancel::Cancel;
pub use crate::spin::spin;

/// Without `futex_waitv`: how soon a sleeper sees a change to any word but its first.
const OTHER_WORDS_INTERVAL: Duration = Duration::from_millis(1);
/// Without `futex_waitv`: how soon a sleeper sees a cancellation that came just as it lay down.
const CANCEL_INTERVAL: Duration = Duration::from_millis(250);

/// Counts the times that plain pages have become a file. The kernel knows a futex by what lies behind its address, so
/// whoever sleeps on such a page must then lie down again.
static REMAPS: AtomicU32 = AtomicU32::new(0);

/// `struct futex_waitv`.
#[repr(C)]
struct Waiter {
    expected: u64,
    address: u64,
    flags: u32,
    reserved: u32,
}

/// Adds 1 to the word and wakes all who sleep on it. The kernel does both, so the caller cannot die in between.
pub fn increment_and_wake(word: &AtomicU32) {
    let add = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 1, libc::FUTEX_OP_CMP_EQ, 0);
    // A call that overlaps a remap may have looked for sleepers under the old page.
    let mut remaps = None;
    while remaps.replace(REMAPS.load(SeqCst)) != remaps {
        // SAFETY: the kernel changes the word atomically, and touches nothing else.
        let woken = unsafe {
            libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE_OP, i32::MAX, 0usize, word.as_ptr(), add)
        };
        // The page is read-only for a remap, which this write waits for. Else one about to sleep would see no change.
        if woken < 0 {
            word.fetch_add(1, SeqCst);
        }
    }
}

/// Wakes every sleeper of this process.
pub fn note_remap() {
    REMAPS.fetch_add(1, SeqCst);
    // SAFETY: it touches no memory.
    unsafe { libc::syscall(libc::SYS_futex, REMAPS.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Sleeps if each word has the value beside it, until a wake-up, the deadline or a cancellation. It may return early.
pub fn sleep(words: &[(&AtomicU32, u32)], deadline: Option<Instant>, cancel: &Cancel) {
    let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    if !sleep_on_all(words, timeout, cancel) {
        sleep_on_first(words, timeout, cancel);
    }
}

/// Returns false if there is no `futex_waitv`: before Linux 5.16, and in some sandboxes.
fn sleep_on_all(words: &[(&AtomicU32, u32)], timeout: Option<Duration>, cancel: &Cancel) -> bool {
    const SIZE_U32: u32 = 2;
    let _watch = wake_on_cancel(cancel, cancel.flag());
    let waiter = |&(word, expected): &(&AtomicU32, u32)| Waiter {
        expected: expected.into(),
        address: word.as_ptr() as u64,
        flags: SIZE_U32,
        reserved: 0,
    };
    let waiters: Vec<_> =
        words.iter().chain(&[(cancel.flag(), 0), (&REMAPS, REMAPS.load(SeqCst))]).map(waiter).collect();
    let end = timeout.map(|timeout| timespec(monotonic_time().saturating_add(timeout)));
    let end = end.as_ref().map_or(null(), std::ptr::from_ref);
    // SAFETY: the kernel only reads the list, its words and the time, which all outlive the call.
    let result =
        unsafe { libc::syscall(libc::SYS_futex_waitv, waiters.as_ptr(), waiters.len(), 0, end, libc::CLOCK_MONOTONIC) };
    result >= 0
        || matches!(io::Error::last_os_error().raw_os_error(), Some(libc::EAGAIN | libc::ETIMEDOUT | libc::EINTR))
}

fn sleep_on_first(words: &[(&AtomicU32, u32)], timeout: Option<Duration>, cancel: &Cancel) {
    let (word, expected) = words.first().copied().unwrap_or((cancel.flag(), 0));
    let interval = if words.len() > 1 { OTHER_WORDS_INTERVAL } else { CANCEL_INTERVAL };
    let timeout = timespec(timeout.map_or(interval, |timeout| timeout.min(interval)));
    let _watch = wake_on_cancel(cancel, word);
    if !cancel.is_cancelled() {
        // SAFETY: the kernel only reads the word and the time.
        unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, expected, &raw const timeout) };
    }
}

fn wake_on_cancel(cancel: &Cancel, word: &AtomicU32) -> crate::Watch {
    let address = word.as_ptr() as usize;
    cancel.watch(move || {
        // SAFETY: it touches no memory. If the word has gone by now, the worst is a needless wake-up.
        unsafe { libc::syscall(libc::SYS_futex, address, libc::FUTEX_WAKE, i32::MAX) };
    })
}

pub fn monotonic_time() -> Duration {
    let mut now = timespec(Duration::ZERO);
    // SAFETY: it writes only `now`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs().try_into().unwrap_or(i64::MAX), tv_nsec: time.subsec_nanos().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sleeps as on a kernel with no `futex_waitv`, until `act` has changed something.
    fn sleep_through(count: usize, act: impl FnOnce(&[AtomicU32], &Cancel) + Send) {
        let (words, cancel) = ([0, 0].map(AtomicU32::new), Cancel::new());
        let expected: Vec<_> = words[..count].iter().map(|word| (word, 0)).collect();
        let mut sleeps = 0;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(20));
                act(&words, &cancel);
            });
            while !cancel.is_cancelled() && words.iter().all(|word| word.load(SeqCst) == 0) {
                sleep_on_first(&expected, None, &cancel);
                sleeps += 1;
            }
        });
        assert!(sleeps < 5000, "it spun: {sleeps} turns");
    }

    #[test]
    fn an_old_kernel_sleeps_and_wakes_too() {
        sleep_through(1, |words, _| increment_and_wake(&words[0]));
        sleep_through(2, |words, _| increment_and_wake(&words[1]));
        sleep_through(1, |_, cancel| cancel.cancel());
        sleep_through(0, |_, cancel| cancel.cancel());
    }
}
