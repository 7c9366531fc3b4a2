//! What buffers and other shared memory cost their user.

use gpufs_limits::{Account, Charge, Limit};

use crate::error::Result;
use crate::{Placement, Port};

/// From this size on, a device may give a buffer a mapping of its own, and a GPU's driver a descriptor.
const LARGE_BYTES: u64 = 128 << 10;

pub(crate) struct Footprint {
    pub memory: Charge,
    pub mappings: Charge,
    pub descriptors: Charge,
    placement: Placement,
}

impl Footprint {
    /// Of nothing yet.
    pub fn new(port: &Port, placement: Placement) -> Result<Self> {
        let memory = if placement == Placement::Host { port.account.meter(Limit::Memory) } else { &port.memory };
        let [mappings, descriptors] = [Limit::Mappings, Limit::Descriptors].map(|limit| port.account.charge(limit, 0));
        Ok(Self { memory: memory.charge(0)?, mappings: mappings?, descriptors: descriptors?, placement })
    }

    /// A length that it had before always succeeds. After a refusal, go back to that.
    pub fn set(&mut self, port: &Port, len: u64) -> Result<()> {
        let is_memfd = self.placement == Placement::Host && port.bus.pages.is_none();
        let is_large = len >= LARGE_BYTES;
        port.account.collect();
        self.memory.set(len)?;
        self.mappings.set((is_memfd || is_large).into())?;
        Ok(self.descriptors.set((is_memfd || is_large && port.device.is_gpu()).into())?)
    }
}

/// For a marker or a ring, with `mappings` in all.
pub(crate) fn of_region(account: &Account, bytes: usize, mappings: u64) -> Result<Vec<Charge>> {
    account.collect();
    let descriptor = account.charge(Limit::Descriptors, 1)?;
    Ok(vec![descriptor, account.charge(Limit::Mappings, mappings)?, account.overhead(bytes)?])
}
