//! A batch that writes a copy of some bytes takes turns with every other that writes them. Else each would start from
//! the same values, and the updates of one would be lost.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use gpufs_device::{Cancel, Error, Result};
use gpufs_shm::{Event, sleep_until};
use parking_lot::Mutex;

use super::{Sharers, write_set};
use crate::addresses::AddressTable;

/// The claims of each batch that has its lock or waits for it, in the order in which they came.
static CLAIMS: Mutex<BTreeMap<u64, Claims>> = Mutex::new(BTreeMap::new());
static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);
pub static RELEASED: LazyLock<Event> = LazyLock::new(Event::default);

/// All that a batch may write.
pub struct Claims {
    pub ranges: Vec<Claim>,
    pub tables: Vec<Arc<AddressTable>>,
}

pub struct Claim {
    pub buffer: Arc<Sharers>,
    pub bytes: Range<u64>,
    pub is_staged: bool,
}

impl Claim {
    pub fn overlaps(&self, bytes: &Range<u64>) -> bool {
        self.bytes.start < bytes.end && bytes.start < self.bytes.end
    }
}

impl Claims {
    fn staged(&self) -> impl Iterator<Item = &Claim> {
        self.ranges.iter().filter(|claim| claim.is_staged)
    }

    fn meet(&self, other: &Claim) -> bool {
        self.ranges.iter().any(|claim| Arc::ptr_eq(&claim.buffer, &other.buffer) && claim.overlaps(&other.bytes))
            || self.tables.iter().any(|table| table.holds(&other.buffer))
    }

    fn exclude(&self, other: &Claims) -> bool {
        self.staged().any(|claim| other.meet(claim)) || other.staged().any(|claim| self.meet(claim))
    }
}

/// Released when it is dropped.
pub struct RangeLock(u64);

impl RangeLock {
    /// It waits only for batches that came earlier or that wait for nothing, so none can wait for each other.
    pub fn take(claims: Claims, cancel: &Cancel) -> Result<RangeLock> {
        let mut all = CLAIMS.lock();
        let ticket = NEXT_TICKET.fetch_add(1, Relaxed);
        all.insert(ticket, claims);
        drop(all);
        let lock = RangeLock(ticket);
        let is_due = || {
            let all = CLAIMS.lock();
            let is_excluded = all.range(..ticket).any(|(_, earlier)| all[&ticket].exclude(earlier));
            (!is_excluded && !all[&ticket].staged().any(write_set::any_meets)).then_some(())
        };
        sleep_until(&[&RELEASED], None, cancel, is_due).map(|()| lock).map_err(|_| Error::Cancelled)
    }
}

impl Drop for RangeLock {
    fn drop(&mut self) {
        let _freed_after_unlocking = CLAIMS.lock().remove(&self.0);
        RELEASED.notify();
    }
}
