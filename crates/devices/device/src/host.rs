//! Memory that other processes can map.

use std::ptr;
use std::sync::Arc;

use gpufs_shm::Region;

use crate::{Error, Memory, Result};

/// The start of a shared region, as the processor reads and writes it.
pub struct HostMemory {
    pub region: Arc<Region>,
    len: u64,
}

impl HostMemory {
    /// At most as long as the region.
    pub fn new(region: Arc<Region>, len: u64) -> Self {
        Self { len: len.min(region.len() as u64), region }
    }

    /// Where a range starts. The pointer is good for as long as the region lives.
    pub fn pointer(&self, offset: u64, len: u64) -> Result<*mut u8> {
        if offset.checked_add(len).is_none_or(|end| end > self.len) {
            return Err(Error::Failed(format!("{len} bytes at {offset} do not lie in a buffer of {}", self.len)));
        }
        Ok(self.region.as_ptr().wrapping_add(offset as usize))
    }
}

impl Memory for HostMemory {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let from = self.pointer(offset, into.len() as u64)?;
        // SAFETY: the range is mapped, and sealed against shrinking. `into` may be the caller's view of the same bytes.
        unsafe { ptr::copy(from, into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let to = self.pointer(offset, data.len() as u64)?;
        // SAFETY: as in `read`.
        unsafe { ptr::copy(data.as_ptr(), to, data.len()) };
        Ok(())
    }

    /// Punching a hole would be quicker, but a GPU that has pinned the old pages would go on using them.
    fn zero(&self, offset: u64, len: u64) -> Result<()> {
        // SAFETY: as in `read`.
        unsafe { self.pointer(offset, len)?.write_bytes(0, len as usize) };
        Ok(())
    }

    fn resize(&mut self, _len: u64) -> Result<()> {
        Err(Error::Failed("shared memory cannot be resized".into()))
    }
}
