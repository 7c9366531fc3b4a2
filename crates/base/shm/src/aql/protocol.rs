//! Who touches which word of the ring, and in what order.
//!
//! The model checker compiles this file with a `sys` of its own, so it imports nothing else from the crate.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Instant;

use super::sys::{AtomicU32, AtomicU64, Cancel, Event, SLOT_WORDS, Unmet, fence, sleep_until, wait_watching};

/// A slot whose first byte is HSA's INVALID.
pub const EMPTY: u64 = 1u64.to_le();
const TYPE_BITS: u64 = 0xffu64.to_le();

/// No state is likely to be left by a stray write.
pub const RUNNING: u32 = u32::from_le_bytes(*b"runs");
/// It takes no more packets, and is failing the signals of those that were left.
pub const STOPPING: u32 = u32::from_le_bytes(*b"ends");
pub const STOPPED: u32 = u32::from_le_bytes(*b"stop");

pub type Words = [u64; SLOT_WORDS];

/// The first word has the header.
#[repr(transparent)]
pub struct Slot(pub [AtomicU64; SLOT_WORDS]);

/// Words that are written only when somebody goes to sleep or the queue stops, so that all can keep them in cache.
#[repr(C)]
pub struct Signals {
    /// The processor sleeps on it.
    pub doorbell: Event,
    /// Producers sleep on it while the ring is full.
    pub room: Event,
    pub stopped: Event,
    pub state: AtomicU32,
}

#[derive(Clone, Copy)]
pub struct Shared<'a> {
    pub write_index: &'a AtomicU64,
    pub read_index: &'a AtomicU64,
    pub signals: &'a Signals,
    /// A power of two of them.
    pub slots: &'a [Slot],
}

impl Slot {
    /// Reads each word once.
    #[inline]
    fn copy(&self) -> Option<Words> {
        let first = self.0[0].load(Acquire);
        (first & TYPE_BITS != EMPTY)
            .then(|| std::array::from_fn(|index| if index == 0 { first } else { self.0[index].load(Relaxed) }))
    }
}

/// The producers' side.
impl Shared<'_> {
    /// Takes `count` indices and returns the first, if their slots are free.
    ///
    /// HSA's producers add first and wait for room afterwards. That works here too, but such a wait cannot be given up.
    /// `known_read` is private, and spares most calls a look at the read index, which the processor keeps changing.
    #[inline]
    pub fn try_reserve(&self, count: u64, known_read: &AtomicU64) -> Option<u64> {
        let advance = |first: u64| {
            let end = first.wrapping_add(count);
            if !self.fits(end, known_read.load(Acquire)) {
                let read = self.read_index.load(Acquire);
                known_read.store(read, Release);
                return self.fits(end, read).then_some(end);
            }
            Some(end)
        };
        self.write_index.fetch_update(Relaxed, Relaxed, advance).ok()
    }

    /// Returns when `try_reserve` is worth another try, or the queue has stopped.
    pub fn wait_for_room(&self, count: u64, deadline: Option<Instant>, cancel: &Cancel) -> Result<(), Unmet> {
        // If the indices have been overwritten, the processor may be asleep, and must come and see.
        self.signals.doorbell.notify();
        wait_watching(
            &[&self.signals.room],
            deadline,
            cancel,
            || self.read_index.load(Relaxed),
            || {
                let read = self.read_index.load(Acquire);
                (self.fits(self.write_index.load(Relaxed).wrapping_add(count), read) || !self.is_running())
                    .then_some(())
            },
        )
    }

    #[inline]
    pub fn fill(&self, index: u64, words: Words) {
        let Slot(slot) = self.slot(index);
        slot.iter().zip(words).skip(1).for_each(|(cell, word)| cell.store(word, Relaxed));
        slot[0].store(words[0], Release);
    }

    /// Wakes the processor. If this returns true, it will either take what was filled before or list it in `stop`.
    #[inline]
    pub fn ring_doorbell(&self) -> bool {
        self.signals.doorbell.notify_after(|| self.is_running())
    }

    #[inline]
    pub fn is_running(&self) -> bool {
        self.signals.state.load(Acquire) == RUNNING
    }

    #[inline]
    fn fits(&self, end: u64, read: u64) -> bool {
        // Signed, because an `end` from a stale write index may be behind `read`.
        end.wrapping_sub(read) as i64 <= self.slots.len() as i64
    }

    #[inline]
    pub fn slot(&self, index: u64) -> &Slot {
        &self.slots[index as usize & (self.slots.len() - 1)]
    }
}

/// The processor's side. It keeps the index of its next packet to itself, and passes that in.
impl Shared<'_> {
    /// Copies a packet out, if it is there, and empties its slot.
    #[inline]
    pub fn take(&self, index: u64) -> Option<Words> {
        let slot = self.slot(index);
        slot.copy().inspect(|_| slot.0[0].store(EMPTY, Relaxed))
    }

    /// Gives the slots before `index` back to the producers.
    #[inline]
    pub fn release(&self, index: u64) {
        self.read_index.store(index, Release);
        self.signals.room.notify();
    }

    #[inline]
    pub fn is_published(&self, index: u64) -> bool {
        self.slot(index).0[0].load(Acquire) & TYPE_BITS != EMPTY
    }

    /// Returns when the packet is there or `alarm` holds.
    pub fn sleep_for_packet(&self, index: u64, cancel: &Cancel, alarm: impl Fn() -> bool) -> Result<(), Unmet> {
        sleep_until(&[&self.signals.doorbell], None, cancel, || (self.is_published(index) || alarm()).then_some(()))
    }

    /// Stops the queue for good, shows `left` the packets that will never be taken, and then wakes the producers.
    pub fn stop(&self, left: impl FnOnce(Vec<Words>)) {
        self.signals.state.store(STOPPING, Release);
        fence(SeqCst);
        left(self.slots.iter().filter_map(Slot::copy).collect());
        self.signals.state.store(STOPPED, Release);
        self.signals.room.notify_surely();
        self.signals.stopped.notify_surely();
    }
}
