//! What batches are writing without having taken a turn. A buffer may be staged for the first time while one is under
//! way, and the staged batch must then wait for it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::sharers::{self, Sharers};
use super::turns::{Claim, TURN_ENDED};

/// Each with the address of its memory, as `Sharers` knows it.
type Writes = Mutex<Vec<(usize, Range<u64>)>>;

static NOTICES: Mutex<BTreeMap<usize, Arc<Writes>>> = Mutex::new(BTreeMap::new());

/// For one batch at a time. It has a lock of its own, so that queues which reuse theirs do not contend.
pub(crate) struct Notice(Arc<Writes>);

impl Default for Notice {
    fn default() -> Self {
        let writes = Arc::<Writes>::default();
        NOTICES.lock().insert(Arc::as_ptr(&writes).addr(), writes.clone());
        Self(writes)
    }
}

impl Notice {
    /// It comes before the look at whether the buffers are staged. Whoever stages one looks here afterwards, so at least
    /// one of the two sees the other.
    pub(super) fn post<'a>(&self, written: impl Iterator<Item = &'a gpufs_device::Range>) {
        let written = written.map(|range| (sharers::address(&range.memory), range.offset..range.offset + range.len));
        self.0.lock().extend(written);
    }

    /// For when its batch has ended.
    pub fn withdraw(&self) {
        self.0.lock().clear();
        if sharers::is_any_staged() {
            TURN_ENDED.notify();
        }
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        self.withdraw();
        NOTICES.lock().remove(&Arc::as_ptr(&self.0).addr());
    }
}

/// Whether a batch that took no turn may be writing bytes that one of these is to copy.
pub fn any_meets(claims: &[Claim]) -> bool {
    let meets = |claim: &Claim, (address, bytes): &(usize, Range<u64>)| {
        claim.overlaps(bytes) && Sharers::at(*address).is_some_and(|buffer| Arc::ptr_eq(&buffer, &claim.buffer))
    };
    claims
        .iter()
        .filter(|claim| claim.is_staged)
        .any(|claim| NOTICES.lock().values().any(|writes| writes.lock().iter().any(|write| meets(claim, write))))
}
