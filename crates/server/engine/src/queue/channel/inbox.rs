//! Requests that have come, and that a channel's thread has not taken yet.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use gpufs_device::Cancel;
use gpufs_limits::{Account, Charge};
use gpufs_shm::{Event, wait_until};
use gpufs_wire::channel::{PIECE_BYTES, WINDOW_BYTES};
use parking_lot::Mutex;

use crate::error::{Result, check_size};

/// A client may start one more write when its window is nearly full.
const MAX_BYTES: u64 = 2 * WINDOW_BYTES as u64;
/// What a write takes besides its bytes.
const WRITE_OVERHEAD: u64 = 64;

pub struct Inbox {
    /// `None` once the channel has stopped.
    writes: Mutex<Option<Writes>>,
    /// For long writes, whose pages would else be new each time.
    spare: Mutex<Vec<u8>>,
    has_any: AtomicBool,
    arrived: Event,
}

struct Writes {
    /// The oldest first.
    all: VecDeque<Vec<u8>>,
    bytes: u64,
    charge: Charge,
}

impl Writes {
    fn charge(&mut self) -> Result<()> {
        Ok(self.charge.set(self.bytes + self.all.len() as u64 * WRITE_OVERHEAD)?)
    }
}

impl Inbox {
    pub fn new(account: &Account) -> Self {
        let writes = Writes { all: VecDeque::new(), bytes: 0, charge: account.no_overhead() };
        Self {
            writes: Mutex::new(Some(writes)),
            spare: Mutex::default(),
            has_any: AtomicBool::new(false),
            arrived: Event::default(),
        }
    }

    pub fn push(&self, requests: &[u8]) -> Result<()> {
        let mut copy = if requests.len() >= PIECE_BYTES { std::mem::take(&mut *self.spare.lock()) } else { Vec::new() };
        copy.clear();
        copy.reserve_exact(requests.len());
        copy.extend_from_slice(requests);
        let (mut writes, bytes) = (self.writes.lock(), copy.capacity() as u64);
        // Reads tell why it has stopped.
        let Some(writes) = &mut *writes else { return Ok(()) };
        check_size("a channel's backlog", writes.bytes + requests.len() as u64, MAX_BYTES)?;
        writes.bytes += bytes;
        writes.charge().inspect_err(|_| writes.bytes -= bytes)?;
        writes.all.push_back(copy);
        self.has_any.store(true, Release);
        self.arrived.notify();
        Ok(())
    }

    pub fn has_any(&self) -> bool {
        self.has_any.load(Acquire)
    }

    pub fn pop(&self) -> Option<Vec<u8>> {
        let mut writes = self.writes.lock();
        let writes = writes.as_mut()?;
        let requests = writes.all.pop_front()?;
        writes.bytes -= requests.capacity() as u64;
        let _lowering_succeeds = writes.charge();
        self.has_any.store(!writes.all.is_empty(), Release);
        Some(requests)
    }

    /// Takes back what `pop` gave.
    pub fn recycle(&self, requests: Vec<u8>) {
        if requests.len() >= PIECE_BYTES && requests.capacity() <= PIECE_BYTES * 5 / 4 {
            *self.spare.lock() = requests;
        }
    }

    /// Returns when there are requests, or it is cancelled.
    pub fn wait(&self, cancel: &Cancel) {
        let _ = wait_until(&[&self.arrived], None, cancel, || self.has_any().then_some(()));
    }

    pub fn close(&self) {
        *self.writes.lock() = None;
        *self.spare.lock() = Vec::new();
    }
}
