//! What batches are writing without a lock. A buffer may be staged for the first time while one is under way, and the
//! staged batch must then wait for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::locks::{Claim, RELEASED};
use super::sharers::{self, Sharers};
use crate::addresses::AddressTable;

#[derive(Default)]
struct Writes {
    /// Each with the key of its memory.
    ranges: Vec<(usize, Range<u64>)>,
    tables: Vec<Arc<AddressTable>>,
}

static ALL: Mutex<BTreeMap<usize, Arc<Mutex<Writes>>>> = Mutex::new(BTreeMap::new());

/// For one batch at a time. It has a mutex of its own, so that threads which reuse theirs do not contend.
pub(crate) struct WriteSet(Arc<Mutex<Writes>>);

impl Default for WriteSet {
    fn default() -> Self {
        let writes = Arc::<Mutex<Writes>>::default();
        ALL.lock().insert(Arc::as_ptr(&writes).addr(), writes.clone());
        Self(writes)
    }
}

impl WriteSet {
    /// It comes before the look at whether the buffers are staged. Whoever stages one looks here afterwards, so at least
    /// one of the two sees the other.
    pub(super) fn publish<'a>(
        &self,
        ranges: impl Iterator<Item = &'a gpufs_device::Range>,
        tables: impl Iterator<Item = Arc<AddressTable>>,
    ) {
        let mut writes = self.0.lock();
        writes.ranges.extend(ranges.map(|range| (Sharers::key(&range.memory), range.offset..range.offset + range.len)));
        writes.tables.extend(tables);
    }

    /// For when its batch has ended.
    pub fn clear(&self) {
        let mut writes = self.0.lock();
        writes.ranges.clear();
        writes.tables.clear();
        drop(writes);
        if sharers::is_any_staged() {
            RELEASED.notify();
        }
    }
}

impl Drop for WriteSet {
    fn drop(&mut self) {
        self.clear();
        ALL.lock().remove(&Arc::as_ptr(&self.0).addr());
    }
}

/// Whether a batch with no lock may be writing those bytes.
pub fn any_meets(claim: &Claim) -> bool {
    let meets = |(key, bytes): &(usize, Range<u64>)| {
        claim.overlaps(bytes) && Sharers::at(*key).is_some_and(|buffer| Arc::ptr_eq(&buffer, &claim.buffer))
    };
    ALL.lock().values().any(|writes| {
        let Writes { ranges, tables } = &*writes.lock();
        ranges.iter().any(meets) || tables.iter().any(|table| table.holds(&claim.buffer))
    })
}
