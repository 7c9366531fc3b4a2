//! What buffer device addresses reach: every resident buffer and window of a space, and the run's own bindings.
//!
//! The table of those is made when a kernel first follows an address, and is shared by all runs until a buffer comes or goes.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use gpufs_device::{Reachable, Resident, Residents, Watch};
use gpufs_limits::Charge;
use parking_lot::Mutex;

use crate::error::Result;
use crate::staging::{Sharers, Staged};
use crate::{Object, Port};

/// What a buffer takes in the table, and in a device's form of it.
const ENTRY_BYTES: usize = 128;

pub(crate) struct AddressTable {
    direct: Arc<Residents>,
    /// Each run gets copies of these.
    staged: Vec<Resident>,
    /// The keys by which `Sharers` knows the memories of `direct`.
    keys: OnceLock<HashSet<usize>>,
    _charge: Charge,
}

/// A space's present table.
#[derive(Clone, Default)]
pub(crate) struct AddressCache(Arc<Mutex<Cached>>);

#[derive(Default)]
struct Cached {
    changes: u64,
    /// With a watch on each window's grant.
    table: Option<(Arc<AddressTable>, Vec<Watch>)>,
}

impl AddressCache {
    /// For when a buffer has joined or left the bus, or a window has opened or closed.
    pub fn invalidate(&self) {
        let mut cached = self.0.lock();
        cached.changes += 1;
        let _freed_after_unlocking = cached.table.take();
        drop(cached);
    }

    pub fn table(&self, port: &Arc<Port>) -> Result<Arc<AddressTable>> {
        let changes = match &*self.0.lock() {
            Cached { table: Some((table, _)), .. } => return Ok(table.clone()),
            cached => cached.changes,
        };
        let (mut all, mut watches) = (Vec::new(), Vec::new());
        for object in port.bus.spaces(|space| Arc::ptr_eq(space.port(), port)).iter().flat_map(|it| it.objects()) {
            let Object::Buffer(buffer) = object else { continue };
            let Some((resident, grant)) = buffer.resident() else { continue };
            let cache = Arc::downgrade(&self.0);
            watches.extend(grant.map(|grant| grant.watch(move || _ = cache.upgrade().map(|it| Self(it).invalidate()))));
            all.push(resident);
        }
        let _charge = port.account.overhead(all.len() * ENTRY_BYTES)?;
        let (staged, direct) = all.into_iter().partition(|resident| Staged::of(&resident.range.memory).is_some());
        let direct = Arc::new(Residents::new(direct));
        let table = Arc::new(AddressTable { direct, staged, keys: OnceLock::new(), _charge });
        // One that a change has overtaken is still right for this run, which began before that change had ended.
        let mut cached = self.0.lock();
        if cached.changes == changes && cached.table.is_none() {
            cached.table = Some((table.clone(), watches));
        }
        Ok(table)
    }
}

impl AddressTable {
    /// Keeps of `bus.extra` only what the table lacks.
    pub fn add_to(&self, bus: &mut Reachable) {
        let (all, end) = (&self.direct.all, |resident: &Resident| resident.address + resident.range.len);
        bus.extra.retain(|extra| {
            let below = all[..all.partition_point(|known| known.address <= extra.address)].last();
            below.is_none_or(|known| end(known) < end(extra))
        });
        bus.extra.extend_from_slice(&self.staged);
        bus.common = Some(self.direct.clone());
    }

    /// Whether a run may write that buffer in place through it.
    pub fn holds(&self, buffer: &Sharers) -> bool {
        let keys = || self.direct.all.iter().map(|resident| Sharers::key(&resident.range.memory)).collect();
        buffer.is_among(self.keys.get_or_init(keys))
    }
}
