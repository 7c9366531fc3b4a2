//! A batch that writes a copy of some bytes takes turns with every other that writes them. Else each would start from
//! the same values, and the updates of one would be lost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use gpufs_device::{Cancel, Error, Result};
use gpufs_shm::{Event, sleep_until};
use parking_lot::Mutex;

use super::{Sharers, notice};

/// The claims of each batch that has its turn or waits for it, in the order in which they came.
static CLAIMS: Mutex<BTreeMap<u64, Vec<Claim>>> = Mutex::new(BTreeMap::new());
static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);
pub static TURN_ENDED: LazyLock<Event> = LazyLock::new(Event::default);

/// Bytes that a batch may write.
pub struct Claim {
    pub buffer: Arc<Sharers>,
    pub bytes: Range<u64>,
    pub is_staged: bool,
}

impl Claim {
    fn excludes(&self, other: &Claim) -> bool {
        Arc::ptr_eq(&self.buffer, &other.buffer) && (self.is_staged || other.is_staged) && self.overlaps(&other.bytes)
    }

    pub fn overlaps(&self, bytes: &Range<u64>) -> bool {
        self.bytes.start < bytes.end && bytes.start < self.bytes.end
    }
}

/// Ends when it is dropped.
pub struct Turn(u64);

impl Turn {
    /// It waits only for batches that came earlier or that wait for nothing, so none can wait for each other.
    pub fn take(claims: Vec<Claim>, cancel: &Cancel) -> Result<Turn> {
        let mut all = CLAIMS.lock();
        let ticket = NEXT_TICKET.fetch_add(1, Relaxed);
        all.insert(ticket, claims);
        drop(all);
        let turn = Turn(ticket);
        let is_due = || {
            let all = CLAIMS.lock();
            let mut earlier = all.range(..ticket).flat_map(|(_, claims)| claims);
            let is_excluded = earlier.any(|theirs| all[&ticket].iter().any(|ours| ours.excludes(theirs)));
            (!is_excluded && !notice::any_meets(&all[&ticket])).then_some(())
        };
        sleep_until(&[&TURN_ENDED], None, cancel, is_due).map(|()| turn).map_err(|_| Error::Cancelled)
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let _freed_after_unlocking = CLAIMS.lock().remove(&self.0);
        TURN_ENDED.notify();
    }
}
