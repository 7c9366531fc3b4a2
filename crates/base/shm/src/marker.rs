//! Markers: signed 64-bit words that one side sets and the other waits for.

use std::io;
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};
use std::time::Instant;

use crate::{Cancel, Event, Layout, Notice, Pages, Region, Unmet, wait_until};

/// The last byte is the version of the layout and of the wake-up protocol.
const MAGIC: u64 = u64::from_le_bytes(*b"gpufsmk1");
const USER_SIGNAL: i64 = 1;

const LIVE: u32 = 0;
const FAILED: u32 = 1;
const CLOSED: u32 = 2;

/// The first 64 bytes are AMD's `amd_signal_t`.
///
/// Our own words are read at every store and poll, but seldom change. Beside the value, each such read could pull its
/// cache line back from the other side.
#[repr(C)]
struct Page {
    kind: AtomicI64,
    value: AtomicI64,
    unused: [AtomicU64; 14],
    changed: Event,
    state: AtomicU32,
    magic: AtomicU64,
    reason: Notice,
}

// SAFETY: it is `repr(C)`, and all atomics.
unsafe impl Layout for Page {}

const _: () = assert!(offset_of!(Page, value) == 8 && offset_of!(Page, changed) == 128);

/// How a marker must compare with a value, as signed numbers. The codes are those of `hsa_signal_condition_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Eq = 0,
    Ne = 1,
    Lt = 2,
    Ge = 3,
}

impl Condition {
    pub fn from_code(code: u32) -> Option<Condition> {
        [Self::Eq, Self::Ne, Self::Lt, Self::Ge].into_iter().find(|&condition| condition as u32 == code)
    }

    #[inline]
    pub fn holds(self, marker: i64, value: i64) -> bool {
        match self {
            Self::Eq => marker == value,
            Self::Ne => marker != value,
            Self::Lt => marker < value,
            Self::Ge => marker >= value,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WaitError {
    #[error("the wait timed out")]
    TimedOut,
    #[error("the wait was interrupted")]
    Interrupted,
    /// With the reason given to [`Marker::close`].
    #[error("{0}")]
    Closed(String),
    /// With the reason that a queue stopped, or that was given to [`Marker::fail`].
    #[error("{0}")]
    Failed(String),
    /// The same, where the cause is a bug that was found in a shader.
    #[error("{0}")]
    Finding(String),
}

impl From<Unmet> for WaitError {
    fn from(unmet: Unmet) -> Self {
        match unmet {
            Unmet::TimedOut => Self::TimedOut,
            Unmet::Interrupted => Self::Interrupted,
        }
    }
}

/// What was written before a change to a marker is visible to whoever sees that change.
#[derive(Debug)]
pub struct Marker(Arc<Region>);

impl Marker {
    /// It starts at 0. `pages` is as for [`Region::create_in`].
    pub fn create(pages: Option<&Arc<Pages>>) -> io::Result<Marker> {
        let marker = Marker(Arc::new(Region::create_in(pages, size_of::<Page>())?));
        marker.page().kind.store(USER_SIGNAL, Relaxed);
        marker.page().magic.store(MAGIC, Relaxed);
        Ok(marker)
    }

    pub fn in_region(region: Arc<Region>) -> io::Result<Marker> {
        if region.first::<Page>().is_none_or(|page| page.magic.load(Relaxed) != MAGIC) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not a marker of this version of gpufs"));
        }
        Ok(Marker(region))
    }

    pub fn region(&self) -> &Arc<Region> {
        &self.0
    }

    #[inline]
    pub fn load(&self) -> i64 {
        self.page().value.load(Acquire)
    }

    /// Also forgets a failure, so that the marker can be used again.
    #[inline]
    pub fn store(&self, value: i64) {
        let page = self.page();
        if page.state.load(Relaxed) == FAILED {
            let _ = page.state.compare_exchange(FAILED, LIVE, Relaxed, Relaxed);
        }
        page.value.store(value, Release);
        page.changed.notify();
    }

    /// Wraps around.
    #[inline]
    pub fn subtract(&self, amount: i64) {
        self.page().value.fetch_sub(amount, AcqRel);
        self.page().changed.notify();
    }

    /// Waits until the marker compares so with `value`, and returns what it then held.
    #[inline]
    pub fn wait(
        &self,
        condition: Condition,
        value: i64,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Result<i64, WaitError> {
        wait_until(&[self.event()], deadline, cancel, || self.poll(condition, value))?
    }

    /// What a wait would return now, if anything. A condition that holds counts even if the marker has ended.
    #[inline]
    pub fn poll(&self, condition: Condition, value: i64) -> Option<Result<i64, WaitError>> {
        self.poll_with(|marker| condition.holds(marker, value))
    }

    /// As `poll`, with any test of the value.
    #[inline]
    pub fn poll_with(&self, test: impl FnOnce(i64) -> bool) -> Option<Result<i64, WaitError>> {
        // In this order, a last value that was stored before the end is never missed.
        let (state, current) = (self.page().state.load(Acquire), self.load());
        match state {
            _ if test(current) => Some(Ok(current)),
            LIVE => None,
            _ => Some(Err(self.ending(state))),
        }
    }

    /// Notified whenever `poll` may have a new answer: for [`wait_until`], to wait for this and something else.
    #[inline]
    pub fn event(&self) -> &Event {
        &self.page().changed
    }

    /// Ends all waits, now and for good: the owner has gone.
    pub fn close(&self, reason: &str) {
        let page = self.page();
        page.reason.write(reason);
        page.state.store(CLOSED, Release);
        page.changed.notify_surely();
    }

    /// Ends all waits until the next `store`: whatever was to change the marker never will. The first reason stays.
    pub fn fail(&self, failure: &WaitError) {
        let page = self.page();
        if page.state.load(Relaxed) == LIVE {
            page.reason.write_failure(failure);
            let _ = page.state.compare_exchange(LIVE, FAILED, Release, Relaxed);
        }
        page.changed.notify_surely();
    }

    #[cold]
    fn ending(&self, state: u32) -> WaitError {
        match state {
            FAILED => self.page().reason.read_failure(),
            CLOSED => WaitError::Closed(self.page().reason.read()),
            _ => WaitError::Failed("the marker's shared memory was overwritten".into()),
        }
    }

    #[inline]
    fn page(&self) -> &Page {
        self.0.first().expect("both constructors check the size")
    }
}
