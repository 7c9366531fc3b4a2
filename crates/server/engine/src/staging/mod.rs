//! The last resort for memory that a device cannot reach: copying it there and back.

mod batch;
mod locks;
mod replica;
mod sharers;
mod write_set;

use std::any::Any;
use std::sync::Arc;

pub(crate) use batch::StagedBatch;
use gpufs_device::{Error, Memory, Result};
pub(crate) use sharers::Sharers;
pub(crate) use write_set::WriteSet;

/// Memory that the processor can read and write, and the device cannot. Only a `StagedBatch` takes it to the device.
pub(crate) struct Staged(pub Arc<dyn Memory>);

impl Staged {
    pub fn of(memory: &Arc<dyn Memory>) -> Option<&Staged> {
        (&**memory as &dyn Any).downcast_ref()
    }
}

impl Memory for Staged {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.0.read(offset, into)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.0.write(offset, data)
    }

    fn zero(&self, offset: u64, len: u64) -> Result<()> {
        self.0.zero(offset, len)
    }

    fn resize(&mut self, _len: u64) -> Result<()> {
        Err(Error::Failed("staged memory cannot be resized".into()))
    }
}
