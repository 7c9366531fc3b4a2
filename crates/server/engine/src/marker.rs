//! A buffer's marker, which is made at its first use: it takes a page, and on a shared server a descriptor.

use std::sync::{Arc, OnceLock, Weak};

use gpufs_limits::Charge;
use gpufs_shm::{Marker, page_bytes};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::{Port, footprint};

/// Held by a buffer and its owner's windows on it, since each keeps its marker open. Others' windows have their own.
pub(crate) type MarkerCharges = Arc<OnceLock<Vec<Charge>>>;

pub(crate) struct LazyMarker {
    pub made: OnceLock<Arc<Marker>>,
    /// What it holds until it is made.
    first_value: i64,
    /// Why it was closed. The lock is held while it is made.
    closed: Mutex<Option<String>>,
    pub charges: Weak<OnceLock<Vec<Charge>>>,
}

/// What one who keeps a marker open pays.
pub(crate) fn charge(port: &Port) -> Result<Vec<Charge>> {
    match port.bus.pages {
        Some(_) => Ok(vec![port.account.overhead(page_bytes())?]),
        None => footprint::of_region(&port.account, page_bytes(), 1),
    }
}

impl LazyMarker {
    pub fn new(first_value: i64) -> (Arc<Self>, MarkerCharges) {
        let held = MarkerCharges::default();
        let charges = Arc::downgrade(&held);
        (Arc::new(Self { made: OnceLock::new(), first_value, closed: Mutex::default(), charges }), held)
    }

    /// One that another engine has made.
    pub fn of(marker: Marker, charges: &MarkerCharges) -> Arc<Self> {
        Arc::new(Self {
            made: Arc::new(marker).into(),
            first_value: 0,
            closed: Mutex::default(),
            charges: Arc::downgrade(charges),
        })
    }

    pub fn load(&self) -> i64 {
        self.made.get().map_or(self.first_value, |marker| marker.load())
    }

    /// `owner` is the buffer's, who pays for it.
    pub fn make(&self, owner: &Port) -> Result<&Arc<Marker>> {
        if let Some(marker) = self.made.get() {
            return Ok(marker);
        }
        let closed = self.closed.lock();
        match (self.made.get(), &*closed) {
            (Some(marker), _) => return Ok(marker),
            (None, Some(reason)) => return Err(Error::MarkerClosed(reason.clone())),
            (None, None) => {}
        }
        let charges = charge(owner)?;
        let marker = Marker::create(owner.bus.pages.as_ref());
        let marker = marker.map_err(|cause| Error::System { what: "make a marker", cause })?;
        marker.store(self.first_value);
        self.charges.upgrade().map(|held| held.set(charges));
        Ok(self.made.get_or_init(|| Arc::new(marker)))
    }

    pub fn close(&self, reason: String) {
        let mut closed = self.closed.lock();
        self.made.get().inspect(|marker| marker.close(&reason));
        *closed = Some(reason);
    }
}
