//! How long to spin before sleeping.
//!
//! Spinning pays only while the other side has a core of its own. Whether it has is not known, so each thread goes by
//! how its last spins ended. Nothing here makes a system call, once a region has been mapped.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// Longer than a sleeping thread takes to wake, even in a virtual machine. Were it shorter, two sides that had once
/// slept would go on sleeping in turn.
const LONG: Duration = Duration::from_micros(150);
/// Enough for an answer from a thread that is running.
const SHORT: Duration = Duration::from_micros(4);
/// Work whose steps take longer can be shared among threads, and so has a use for this one's core.
const QUICK_STEP: Duration = Duration::from_micros(10);
/// Progress may be that of others' work, which need never end. This also bounds the delay of a cancellation.
const LONGEST: Duration = Duration::from_millis(100);
/// After this many vain spins in a row, most are short.
const MAX_MISSES: u32 = 3;
/// One in this many is still long, to find out whether things have changed.
const RETRY: u32 = 16;
const POLLS_PER_CLOCK_READ: u32 = 32;

static HAS_OTHER_CORES: LazyLock<bool> = LazyLock::new(|| {
    // Not this thread's affinity: two processes that are each pinned to a core of their own should spin.
    // SAFETY: it only reads a setting.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) != 1 }
});

thread_local! {
    static MISSES: Cell<u32> = const { Cell::new(0) };
}

/// Makes the system calls that the first spin would.
pub fn prepare() {
    LazyLock::force(&HAS_OTHER_CORES);
}

#[inline]
pub fn spin<T>(
    deadline: Option<Instant>,
    progress: impl Fn() -> u64,
    poll: &mut impl FnMut() -> Option<T>,
) -> Option<T> {
    let (mut began, mut last_look) = (None, None);
    loop {
        for _ in 0..POLLS_PER_CLOCK_READ {
            std::hint::spin_loop();
            if let Some(value) = poll() {
                MISSES.set(0);
                return Some(value);
            }
        }
        let now = Instant::now();
        if deadline.is_some_and(|deadline| now >= deadline) {
            return None;
        }
        let (seen, since) = *last_look.get_or_insert_with(|| (progress(), now));
        let is_due = now - since >= budget(MISSES.get());
        let is_quick = || progress().wrapping_sub(seen) > ((now - since).as_nanos() / QUICK_STEP.as_nanos()) as u64;
        if is_due && is_quick() && now - *began.get_or_insert(since) < LONGEST {
            last_look = None;
        } else if is_due {
            MISSES.set(MISSES.get().wrapping_add(1));
            return None;
        }
    }
}

fn budget(misses: u32) -> Duration {
    if !*HAS_OTHER_CORES {
        Duration::ZERO
    } else if misses < MAX_MISSES || misses.is_multiple_of(RETRY) {
        LONG
    } else {
        SHORT
    }
}
