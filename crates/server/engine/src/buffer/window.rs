//! A buffer that is part of a resident one, until that leaves the bus or is closed to the window's user.

use std::sync::Arc;

use gpufs_device::{Cancel, Memory};
use parking_lot::MappedRwLockReadGuard;

use crate::error::{Error, Result, check_alignment};
use crate::marker::{self, MarkerCharges};
use crate::pool::BINDING_ALIGNMENT;
use crate::port::{Port, Route};
use crate::storage::Storage;
use crate::surface::Surface;
use crate::{Addresses, User};

pub(crate) struct Window {
    pub surface: Arc<Surface>,
    pub offset: u64,
    pub len: u64,
    pub host: bool,
    pub grant: Cancel,
    route: Route,
    _charges: MarkerCharges,
}

pub struct WindowStatus {
    /// Of the window's first byte, and of the marker.
    pub addresses: Addresses,
    pub owner: User,
    pub device: String,
    /// `None` once it reaches nothing.
    pub route: Option<Route>,
}

impl Window {
    pub fn open(port: &Arc<Port>, len: u64, addresses: Addresses) -> Result<Self> {
        let (surface, offset) = port.surface(addresses.surface, len)?;
        check_alignment(offset, BINDING_ALIGNMENT)?;
        if addresses.marker != surface.addresses.marker {
            return Err(Error::WrongMarker { marker: addresses.marker, surface: addresses.surface });
        }
        let grant = surface.grant(&port.user).ok_or(Error::NoAddress(addresses.surface))?;
        let host = surface.storage()?.is_host;
        let (_, route) = surface.view(port)?;
        let owners = surface.marker.charges.upgrade().filter(|_| Arc::ptr_eq(&surface.owner.account, &port.account));
        let _charges = owners.map_or_else(|| marker::charge(port).map(|charges| Arc::new(charges.into())), Ok)?;
        Ok(Self { surface, offset, len, host, grant, route, _charges })
    }

    pub fn status(&self) -> WindowStatus {
        let Surface { addresses, owner, lender, .. } = &*self.surface;
        WindowStatus {
            addresses: Addresses { surface: addresses.surface + self.offset, ..*addresses },
            owner: lender.as_ref().map_or(&owner.user, |lender| &lender.user).clone(),
            device: lender.as_ref().map_or(&owner.device.name, |lender| &lender.device).clone(),
            route: self.check_grant().ok().map(|()| self.route),
        }
    }

    /// The window stays open while this is held.
    pub fn storage(&self) -> Result<MappedRwLockReadGuard<'_, Storage>> {
        let storage = self.surface.storage()?;
        self.check_grant().map(|()| storage)
    }

    pub fn view(&self, port: &Arc<Port>) -> Result<Arc<dyn Memory>> {
        self.check_grant()?;
        Ok(self.surface.view(port)?.0)
    }

    fn check_grant(&self) -> Result<()> {
        if self.grant.is_cancelled() { Err(self.surface.gone()) } else { Ok(()) }
    }
}
