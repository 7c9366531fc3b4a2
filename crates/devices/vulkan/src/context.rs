//! One user's share of the device.

use std::any::Any;
use std::sync::Arc;

use gpufs_device::{
    Account, BuildRequest, Cancel, Command, Compiled, Context, Error, Export, Limit, Memory, Meter, Region, Result,
    Submission,
};

use crate::compiles::Compiles;
use crate::gpu::LazyGpu;
use crate::memory::{Buffer, HostBuffer};
use crate::{shader, work};

pub struct VulkanContext {
    pub lazy_gpu: Arc<LazyGpu>,

    /// The device's.
    pub name: String,
    pub compiles: Compiles,
    pub account: Arc<Account>,
    pub meter: Arc<Meter>,
}

impl Context for VulkanContext {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        Ok(Arc::new(Buffer::new(self.lazy_gpu.clone(), len)?))
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        Ok(HostBuffer::import(&*self.lazy_gpu.gpu()?, region, len).map(|buffer| Arc::new(buffer) as _))
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        match (&**foreign as &dyn Any).downcast_ref::<Buffer>() {
            Some(buffer) if Arc::ptr_eq(&buffer.lazy_gpu, &self.lazy_gpu) => Ok(Some(foreign.clone())),
            Some(buffer) => Ok(buffer.share_with(&self.lazy_gpu)?.map(|window| Arc::new(window) as _)),
            None => Ok(None),
        }
    }

    fn adopt(&self, export: Export, len: u64) -> Result<Arc<dyn Memory>> {
        Ok(Arc::new(Buffer::adopt(&self.lazy_gpu, export, len)?))
    }

    fn overrun(&self) -> Option<Limit> {
        self.compiles.overrun(&self.account)
    }

    fn is_stuck(&self) -> bool {
        self.lazy_gpu.if_open().is_some_and(|gpu| gpu.compute.has_abandoned_work())
    }

    fn build(&self, request: &BuildRequest) -> Result<Compiled> {
        if let Some(lanes) = request.subgroup_size {
            let cause = format!("this device cannot be asked for subgroups of {lanes}; the check device can");
            return Err(Error::Refused(cause));
        }

        self.compiles
            .run(&self.account, &self.name, request, || shader::compile(&self.lazy_gpu, &self.account, request))
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        work::submit(self.lazy_gpu.gpu()?, self.meter.clone(), batch, cancel)
    }
}
