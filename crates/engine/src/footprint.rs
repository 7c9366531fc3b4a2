//! What buffers and other shared memory cost their user.

use std::sync::Arc;

use gpufs_quota::{Account, Charge, Limit};

use crate::error::Result;
use crate::{Placement, Port};

/// From this size on, a device may give a buffer a mapping of its own, and a GPU's driver a descriptor.
const LARGE_BYTES: u64 = 128 << 10;
const MARKER_PAGE_BYTES: usize = 4096;

pub(crate) struct Footprint {
    memory: Charge,
    mappings: Charge,
    descriptors: Charge,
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
        let (is_host, is_large) = (self.placement == Placement::Host, len >= LARGE_BYTES);
        port.account.collect();
        self.memory.set(len)?;
        self.mappings.set((is_host || is_large).into())?;
        Ok(self.descriptors.set((is_host || is_large && port.device.is_gpu).into())?)
    }

    pub fn into_charges(self) -> Vec<Charge> {
        vec![self.memory, self.mappings, self.descriptors]
    }
}

/// Shared by a buffer and its owner's windows on it, since each keeps its marker open. Others' windows have their own.
pub(crate) type MarkerCharges = Arc<Vec<Charge>>;

pub(crate) fn of_marker(account: &Account) -> Result<MarkerCharges> {
    of_region(account, MARKER_PAGE_BYTES, 1).map(Arc::new)
}

/// For a marker or a ring, with `mappings` in all.
pub(crate) fn of_region(account: &Account, bytes: usize, mappings: u64) -> Result<Vec<Charge>> {
    account.collect();
    let descriptor = account.charge(Limit::Descriptors, 1)?;
    Ok(vec![descriptor, account.charge(Limit::Mappings, mappings)?, account.overhead(bytes)?])
}
