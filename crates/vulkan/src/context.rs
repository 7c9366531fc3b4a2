//! One user's share of the device.

use std::any::Any;
use std::sync::Arc;

use gpufs_device::{Cancel, Command, Compiled, Context, Memory, Region, Result, Submission};
use gpufs_spirv::Specialization;

use crate::driver::Adapter;
use crate::gpu::Seat;
use crate::memory::{Buffer, HostBuffer};
use crate::{shader, work};

pub struct VulkanContext {
    pub seat: Arc<Seat>,
}

impl VulkanContext {
    pub fn new(adapter: Arc<Adapter>) -> Self {
        Self { seat: Arc::new(Seat::new(adapter)) }
    }
}

impl Context for VulkanContext {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        Ok(Arc::new(Buffer::new(self.seat.clone(), len)?))
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        Ok(HostBuffer::import(&*self.seat.gpu()?, region, len).map(|buffer| Arc::new(buffer) as _))
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        match (&**foreign as &dyn Any).downcast_ref::<Buffer>() {
            Some(buffer) if buffer.belongs_to(&self.seat) => Ok(Some(foreign.clone())),
            Some(buffer) => Ok(buffer.share_with(&self.seat)?.map(|window| Arc::new(window) as _)),
            None => Ok(None),
        }
    }

    fn compile(&self, spirv: &[u8], specialization: &Specialization) -> Result<Compiled> {
        shader::compile(&self.seat, spirv, specialization)
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        work::submit(&*self.seat.gpu()?, batch, cancel)
    }
}
