//! Which memories are the same bytes, and whether any device works on copies of them.

use std::any::Any;
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use gpufs_device::{HostMemory, Memory, Region};
use parking_lot::{Mutex, RwLock};

use super::Staged;

/// By the address of each memory that is a buffer's bytes, and of its region. A command has only the memory, and a
/// reference from here, even a weak one, would keep that from being resized.
static BY_ADDRESS: RwLock<BTreeMap<usize, Weak<Sharers>>> = RwLock::new(BTreeMap::new());
static STAGED_BUFFERS: AtomicUsize = AtomicUsize::new(0);

/// What all who use one buffer's bytes have in common.
#[derive(Default)]
pub(crate) struct Sharers {
    addresses: Mutex<Vec<usize>>,
    is_staged: AtomicBool,
    /// Writes share it. Whoever reads bytes in order to write them back takes it alone.
    pub writing: RwLock<()>,
}

/// While none is, no command needs a closer look.
pub fn is_any_staged() -> bool {
    STAGED_BUFFERS.load(SeqCst) > 0
}

impl Sharers {
    /// The address that a memory is listed by.
    pub fn key(memory: &Arc<dyn Memory>) -> usize {
        match (Staged::of(memory), (&**memory as &dyn Any).downcast_ref::<HostMemory>()) {
            (Some(Staged(original)), _) => Self::key(original),
            (_, Some(host)) => Arc::as_ptr(&host.region).addr(),
            _ => Arc::as_ptr(memory).addr(),
        }
    }

    /// For a new buffer. They must be dropped before its memory and its region are.
    pub fn new(memory: &Arc<dyn Memory>, region: Option<&Arc<Region>>) -> Arc<Self> {
        let sharers = Arc::<Self>::default();
        region.inspect(|region| sharers.list(Arc::as_ptr(region).addr()));
        sharers.add(memory);
        sharers
    }

    pub fn of(memory: &Arc<dyn Memory>) -> Option<Arc<Self>> {
        Self::at(Self::key(memory))
    }

    pub fn at(address: usize) -> Option<Arc<Self>> {
        BY_ADDRESS.read().get(&address)?.upgrade()
    }

    /// Notes a device that sees the bytes as `view`.
    pub fn add(self: &Arc<Self>, view: &Arc<dyn Memory>) {
        if Staged::of(view).is_none() {
            self.list(Self::key(view));
        } else if !self.is_staged.swap(true, SeqCst) {
            STAGED_BUFFERS.fetch_add(1, SeqCst);
        }
    }

    pub fn is_among(&self, keys: &HashSet<usize>) -> bool {
        self.addresses.lock().iter().any(|key| keys.contains(key))
    }

    pub fn is_staged(&self) -> bool {
        self.is_staged.load(SeqCst)
    }

    fn list(self: &Arc<Self>, address: usize) {
        let old = BY_ADDRESS.write().insert(address, Arc::downgrade(self));
        if old.is_none_or(|old| old.as_ptr() != Arc::as_ptr(self)) {
            self.addresses.lock().push(address);
        }
    }
}

impl Drop for Sharers {
    fn drop(&mut self) {
        STAGED_BUFFERS.fetch_sub(self.is_staged().into(), SeqCst);
        let mut all = BY_ADDRESS.write();
        for address in self.addresses.lock().iter() {
            // A view may have gone earlier, and left its address to another buffer.
            if all.get(address).is_some_and(|listed| std::ptr::eq(listed.as_ptr(), self)) {
                all.remove(address);
            }
        }
    }
}
