//! One user's share of the device.

use std::any::Any;
use std::sync::Arc;

use gpufs_device::{
    Account, Cancel, Command, Compiled, Context, Error, Memory, Order, Region, Result, Submission, child,
};

use crate::gpu::Seat;
use crate::memory::{Buffer, HostBuffer};
use crate::{shader, work};

pub struct VulkanContext {
    pub seat: Arc<Seat>,
    /// The device's.
    name: String,
    account: Arc<Account>,
}

impl VulkanContext {
    pub fn new(seat: Seat, name: &str, account: Arc<Account>) -> Self {
        Self { seat: Arc::new(seat), name: name.into(), account }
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

    fn build(&self, order: &Order) -> Result<Compiled> {
        if let Some(lanes) = order.subgroup_size {
            let cause = format!("this device cannot be asked for subgroups of {lanes}; the check device can");
            return Err(Error::Refused(cause));
        }
        // Opening a GPU takes a child longer than most compiles, so the server's own user is spared that.
        if !self.account.is_owner() {
            child::rehearse(&self.account, &self.name, order)?;
        }
        shader::compile(&self.seat, &self.account, order)
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        work::submit(self.seat.gpu()?, batch, cancel)
    }
}
