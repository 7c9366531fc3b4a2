//! Device memory for buffers. Drivers allocate slowly and count allocations, so small buffers share slabs.

use std::sync::{Arc, Weak};

use ash::vk;
use gpufs_device::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::allocation::{Allocation, Purpose, Source};
use super::storage::{Storage, Unbound};
use crate::driver::Logical;

const MIN_PIECE_BYTES: u64 = 256;
const MAX_PIECE_BYTES: u64 = 1 << 20;
const MIN_SLAB_BYTES: u64 = 2 << 20;
const MIN_PIECES: u64 = 16;

pub struct Heap {
    device: Arc<Logical>,
    pub purpose: Purpose,
    /// By the size of their pieces.
    classes: Mutex<FxHashMap<u64, Class>>,
}

#[derive(Default)]
struct Class {
    slabs: Vec<Weak<Slab>>,
    /// Outlives its pieces, so that making and deleting one buffer over and over does not reach the driver.
    newest: Option<Arc<Slab>>,
}

struct Slab {
    allocation: Arc<Allocation>,
    free_offsets: Mutex<Vec<u64>>,
}

struct Piece {
    slab: Arc<Slab>,
    offset: u64,
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.slab.free_offsets.lock().push(self.offset);
    }
}

impl Slab {
    fn take(self: Arc<Self>) -> Option<Piece> {
        let offset = self.free_offsets.lock().pop()?;
        Some(Piece { slab: self, offset })
    }
}

impl Heap {
    /// Its storage is mapped, unless it is for the device alone.
    pub fn new(device: &Arc<Logical>, purpose: Purpose) -> Heap {
        Heap { device: device.clone(), purpose, classes: Mutex::default() }
    }

    /// At least `len` unspecified bytes, in whole words. Large storage is exportable if it can be.
    pub fn allocate(&self, len: u64) -> Result<Storage> {
        if len <= MAX_PIECE_BYTES {
            return self.piece(len.next_power_of_two().max(MIN_PIECE_BYTES));
        }
        let exportable = self.device.adapter.exports.then(|| self.exportable(len).ok()).flatten();
        exportable.map_or_else(|| Storage::new(&self.device, len.next_multiple_of(4), self.purpose, Source::Fresh), Ok)
    }

    /// As `allocate`, in an allocation that holds nothing else.
    pub fn exportable(&self, len: u64) -> Result<Storage> {
        Storage::new(&self.device, len.next_multiple_of(4), self.purpose, Source::Exportable)
    }

    fn piece(&self, len: u64) -> Result<Storage> {
        let buffer = Unbound::new(&self.device, len, vk::ExternalMemoryHandleTypeFlags::empty())?;
        let stride = buffer.needs.size.next_multiple_of(buffer.needs.alignment);
        let mut classes = self.classes.lock();
        let class = classes.entry(stride).or_default();
        let piece = match class.slabs.iter().rev().find_map(|slab| slab.upgrade()?.take()) {
            Some(piece) => piece,
            None => {
                let slab = self.slab(stride, buffer.memory_type(self.purpose, u32::MAX)?)?;
                class.slabs.retain(|slab| slab.strong_count() > 0);
                class.slabs.push(Arc::downgrade(&slab));
                class.newest = Some(slab.clone());
                Piece { slab, offset: 0 }
            }
        };
        buffer.bind(piece.slab.allocation.clone(), piece.offset, Some(Arc::new(piece)))
    }

    /// Its first piece is taken already.
    fn slab(&self, stride: u64, memory_type: u32) -> Result<Arc<Slab>> {
        let pieces = (MIN_SLAB_BYTES / stride).max(MIN_PIECES);
        let allocation = Allocation::new(&self.device, pieces * stride, memory_type, Source::Fresh)?;
        let allocation = if self.purpose == Purpose::Device { allocation } else { allocation.mapped()? };
        let free_offsets = Mutex::new((1..pieces).rev().map(|piece| piece * stride).collect());
        Ok(Arc::new(Slab { allocation: Arc::new(allocation), free_offsets }))
    }
}
