//! The guest's side of a loan. The lender is not trusted.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use gpufs_device::Export;
use gpufs_limits::Limit;
use gpufs_shm::{Marker, Region, page_bytes};

use super::{Change, Form, Loan, Loans};
use crate::error::{Error, Result};
use crate::marker::{LazyMarker, MarkerCharges};
use crate::port::{Port, Route};
use crate::storage::Storage;
use crate::surface::Surface;
use crate::{Engine, User, footprint};

/// A loan that changes on its way is asked for again, so often at most.
const ATTEMPTS: usize = 4;

/// Whose a borrowed surface is.
pub(crate) struct Lender {
    pub user: User,
    pub device: String,
    /// That of the port that took it.
    pub route: Route,
    _charges: MarkerCharges,
}

/// A change may overtake the loan that it is about.
#[derive(Default)]
pub(super) struct UnderWay {
    count: usize,
    /// The addresses of the changes that have come while any was.
    changed: Vec<Range<u64>>,
}

impl Loans {
    /// Puts what has that address on this engine's bus, if its user may have it.
    pub fn borrow(&self, port: &Arc<Port>, address: u64) -> Result<Option<Arc<Surface>>> {
        for _ in 0..ATTEMPTS {
            let seen = {
                let mut under_way = self.borrowing.lock();
                under_way.count += 1;
                under_way.changed.len()
            };
            let loan = self.broker.borrow(address).map_err(Error::Broker);
            let surface = loan.and_then(|loan| loan.map(|loan| self.accept(port, loan)).transpose());
            let mut under_way = self.borrowing.lock();
            let is_stale =
                |surface: &Surface| under_way.changed[seen..].iter().any(|it| it.contains(&surface.addresses.surface));
            let outcome = match surface {
                Ok(Some(surface)) if is_stale(&surface) => None,
                outcome => Some(outcome.map(|surface| surface.and_then(|it| port.bus.insert_borrowed(it)))),
            };
            under_way.count -= 1;
            if under_way.count == 0 {
                under_way.changed = Vec::new();
            }
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
        Ok(None)
    }

    fn accept(&self, port: &Arc<Port>, (terms, descriptors): Loan) -> Result<Surface> {
        let unusable = |cause| Error::System { what: "take another user's buffer", cause };
        let [marker, memory] = <[OwnedFd; 2]>::try_from(descriptors)
            .map_err(|_| unusable(std::io::Error::from_raw_os_error(libc::EMFILE)))?;
        let mut charges = footprint::of_region(&port.account, page_bytes(), 2)?;
        let keeps_descriptor = !matches!(terms.form, Form::Region { is_host: false });
        charges.push(port.account.charge(Limit::Descriptors, keeps_descriptor.into())?);
        // The lender answers for this memory.
        let map = |descriptor, keeps_descriptor| {
            let region = Region::from_fd(descriptor)?;
            let region = if keeps_descriptor { region } else { region.without_descriptor() };
            region.guard_once(|| Ok(Box::new(()))).map(|()| Arc::new(region))
        };
        let marker = map(marker, true).and_then(Marker::in_region).map_err(unusable)?;
        let (port, storage, route) = match terms.form {
            Form::Region { is_host } => {
                let region = map(memory, is_host).map_err(unusable)?;
                if terms.len > region.len() as u64 {
                    return Err(unusable(std::io::ErrorKind::UnexpectedEof.into()));
                }
                let (memory, route) = port.import(&region, terms.len)?;
                (port.clone(), Storage { is_host, ..Storage::new(memory, Some(region)) }, route)
            }
            Form::Export { allocation_bytes, offset } => {
                let engine = self.engine.upgrade().ok_or(Error::UserDeleted)?;
                let port = engine.space(&port.account, Some(&terms.device))?.port().clone();
                let memory = port.context.adopt(Export { descriptor: memory, allocation_bytes, offset }, terms.len)?;
                (port, Storage::new(memory, None), Route::Imported)
            }
        };
        let _charges = Arc::new(OnceLock::from(charges));
        let mut surface = Surface::new(terms.addresses, port, storage, LazyMarker::of(marker, &_charges));
        *surface.texture.get_mut() = terms.texture.and_then(|text| text.parse().ok());
        surface.lender = Some(Lender { user: User::new(&terms.owner), device: terms.device, route, _charges });
        Ok(surface)
    }
}

impl Engine {
    /// For all that was borrowed at these addresses.
    pub fn apply(&self, addresses: Range<u64>, change: &Change) {
        let Some(loans) = self.bus.loans.get() else { return };
        let mut under_way = loans.borrowing.lock();
        if under_way.count > 0 {
            under_way.changed.push(addresses.clone());
        }
        drop(under_way);
        for surface in self.bus.borrowed(addresses) {
            match change {
                Change::Withdrawn => surface.withdraw(),
                Change::Ended(ending) => surface.end(*ending),
                Change::Texture(text) => surface.set_texture(text.as_ref().and_then(|text| text.parse().ok())),
            }
        }
    }
}
