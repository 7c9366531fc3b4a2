//! The owner's side of a loan. Nothing here waits for another user's engine.

use std::sync::Arc;

use gpufs_shm::Region;

use super::{Form, Loan, Terms};
use crate::bus::{Bus, Place};
use crate::error::{Error, Result};
use crate::storage::cannot_share;
use crate::{Addresses, Engine, User};

impl Engine {
    /// The buffer that has this address, or its marker has, if it is this engine's and the guest may reach it.
    pub fn lend(&self, guest: &User, address: u64) -> Result<Option<Loan>> {
        let surface = match self.bus.find_here(guest, address) {
            Some(Place::Surface(surface, _) | Place::Marker(surface, _)) if surface.lender.is_none() => surface,
            _ => return Ok(None),
        };
        // From here on the guest hears of changes.
        let Some(storage) = surface.add_borrower(guest) else { return Ok(None) };
        let (form, memory) = match &storage.region {
            Some(region) => (Form::Region { is_host: storage.is_host }, descriptor(&self.bus, region, false)?),
            None => {
                let export = storage.memory.export()?.ok_or(Error::NoAddress(address))?;
                (Form::Export { allocation_bytes: export.allocation_bytes, offset: export.offset }, export.descriptor)
            }
        };
        let terms = Terms {
            owner: surface.owner.user.to_string(),
            device: surface.owner.device.name.clone(),
            addresses: surface.addresses,
            len: surface.len,
            texture: surface.texture.lock().map(|texture| texture.to_string()),
            form,
        };
        Ok(Some((terms, vec![descriptor(&self.bus, surface.marker()?.region(), true)?, memory])))
    }

    /// The size and addresses of a named, resident buffer of the owner's that the guest may reach. That device's comes first.
    pub fn look_up(&self, owner: &User, guest: &User, name: &str, device: &str) -> Option<(u64, Addresses)> {
        self.bus.look_up(owner, guest, name, device)
    }

    /// Takes back all that was given to a user who is no more.
    pub fn forget(&self, guest: &User) {
        self.bus.forget(guest);
    }
}

fn descriptor(bus: &Bus, region: &Arc<Region>, is_overhead: bool) -> Result<std::os::fd::OwnedFd> {
    bus.watch(region, is_overhead).and_then(|()| region.fd()?.try_clone_to_owned()).map_err(cannot_share)
}
