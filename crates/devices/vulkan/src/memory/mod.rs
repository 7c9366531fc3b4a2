//! Allocations, buffers, and staging to and from them.

mod addresses;
mod allocation;
mod buffer;
mod heap;
mod host;
mod staging;
mod storage;

use std::any::Any;
use std::sync::Arc;

pub use addresses::{AddressTable, ROW_BYTES};
pub use allocation::{Allocation, Purpose, Source};
pub use buffer::Buffer;
use gpufs_device::{Error, Range, Result};
pub use heap::Heap;
pub use host::HostBuffer;
pub use staging::Staging;
pub use storage::Storage;

use crate::gpu::Gpu;

/// Bytes that a command names. There is at least one.
#[derive(Clone)]
pub struct Span {
    pub storage: Arc<Storage>,
    pub offset: u64,
    pub len: u64,
}

impl Span {
    /// `None` for an empty range.
    pub fn of(gpu: &Gpu, range: &Range) -> Result<Option<Span>> {
        let Range { memory, offset, len } = range;
        check_range(*offset, *len, memory.len())?;
        if *len == 0 {
            return Ok(None);
        }
        let memory = &**memory as &dyn Any;
        let storage = match (memory.downcast_ref::<Buffer>(), memory.downcast_ref::<HostBuffer>()) {
            (Some(buffer), _) => Some(buffer.storage()?),
            (_, Some(buffer)) => Some(buffer.storage(gpu)?),
            _ => None,
        };
        let storage = storage.filter(|storage| Arc::ptr_eq(&storage.buffer.device, &gpu.device));
        let storage = storage.ok_or_else(|| Error::Failed("the memory belongs to another device".into()))?;
        Ok(Some(Span { storage, offset: *offset, len: *len }))
    }

    pub fn new(storage: &Arc<Storage>, offset: u64, len: u64) -> Span {
        Span { storage: storage.clone(), offset, len }
    }

    pub fn end(&self) -> u64 {
        self.offset + self.len
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Span) -> bool {
        Arc::ptr_eq(&self.storage, &other.storage) && (self.offset, self.len) == (other.offset, other.len)
    }
}

fn check_range(offset: u64, len: u64, size: u64) -> Result<()> {
    if offset.checked_add(len).is_none_or(|end| end > size) {
        return Err(Error::Failed(format!("{len} bytes at {offset} do not lie in a buffer of {size}")));
    }
    Ok(())
}
