//! The server's one address space, in which resident buffers and their markers lie.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};

use gpufs_shm::Pages;
use parking_lot::RwLock;

use crate::error::{Error, Result};
use crate::surface::Surface;
use crate::{Space, User};

/// No address, and no end of a surface, lies beyond this. It leaves file offsets room for a large read or write.
const BUS_BYTES: u64 = (1 << 63) - LOWEST;
/// Nothing lies below this, so an address that was cut to 32 bits reaches nothing.
const LOWEST: u64 = 1 << 32;
/// The largest page that Linux commonly uses. At least this much is left free after every surface and marker.
const PAGE: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Addresses {
    pub surface: u64,
    pub marker: u64,
}

#[derive(Default)]
pub(crate) struct Bus {
    /// Each surface is here under both of its addresses.
    surfaces: RwLock<BTreeMap<u64, Arc<Surface>>>,
    /// Where names are looked up.
    spaces: RwLock<Vec<Weak<Space>>>,
    /// Where `host` buffers and markers start out. With none, each is a memfd from the first.
    pub pages: Option<Arc<Pages>>,
}

/// What lies at an address, and how far into it the address is. That may be its very end.
pub(crate) enum Place {
    Surface(Arc<Surface>, u64),
    Marker(Arc<Surface>, u64),
}

impl Bus {
    pub fn with_plain_pages() -> Self {
        Self { pages: Some(Arc::default()), ..Self::default() }
    }

    pub fn join(&self, space: &Arc<Space>) {
        self.spaces.write().push(Arc::downgrade(space));
    }

    /// In the order in which they were opened.
    pub fn spaces(&self, wanted: impl Fn(&Space) -> bool) -> Vec<Arc<Space>> {
        self.spaces.read().iter().filter_map(Weak::upgrade).filter(|space| wanted(space)).collect()
    }

    pub fn forget(&self, user: &User) {
        self.spaces.write().retain(|space| space.upgrade().is_some_and(|space| space.user() != user));
        let surfaces: Vec<_> = self.surfaces.read().values().cloned().collect();
        surfaces.iter().for_each(|surface| surface.forget(user));
    }

    /// Finds room for a surface of `len` bytes and for its marker.
    pub fn insert(&self, len: u64, make: impl FnOnce(Addresses) -> Surface) -> Result<Arc<Surface>> {
        let mut surfaces = self.surfaces.write();
        let addresses = loop {
            let (surface, marker) = (random_address(len)?, random_address(0)?);
            let apart = marker + PAGE < surface || surface + len + PAGE < marker;
            if apart && is_free(&surfaces, surface, len) && is_free(&surfaces, marker, 0) {
                break Addresses { surface, marker };
            }
        };
        let surface = Arc::new(make(addresses));
        surfaces.extend([addresses.surface, addresses.marker].map(|address| (address, surface.clone())));
        Ok(surface)
    }

    pub fn remove(&self, addresses: Addresses) {
        let mut surfaces = self.surfaces.write();
        surfaces.remove(&addresses.surface);
        surfaces.remove(&addresses.marker);
    }

    /// What the user may not reach fails just as what is not there.
    pub fn find(&self, user: &User, address: u64) -> Result<Place> {
        let below = self.surfaces.read().range(..=address).next_back().map(|(start, found)| (*start, found.clone()));
        match below {
            Some((start, surface)) if address - start <= surface.extent_at(start) && surface.admits(user) => {
                let place = if start == surface.addresses.surface { Place::Surface } else { Place::Marker };
                Ok(place(surface, address - start))
            }
            _ => Err(Error::NoAddress(address)),
        }
    }
}

fn is_free(surfaces: &BTreeMap<u64, Arc<Surface>>, address: u64, len: u64) -> bool {
    let last = surfaces.range(..=address + len + PAGE).next_back();
    last.is_none_or(|(start, surface)| start + surface.extent_at(*start) + PAGE < address)
}

/// An address with room for `len` bytes, which is far less than the bus has.
fn random_address(len: u64) -> Result<u64> {
    let mut bits = [0; size_of::<u64>()];
    // SAFETY: it writes at most that many bytes.
    if unsafe { libc::getrandom(bits.as_mut_ptr().cast(), bits.len(), 0) } != bits.len() as isize {
        return Err(Error::System { what: "choose a bus address", cause: io::Error::last_os_error() });
    }
    Ok(LOWEST + u64::from_ne_bytes(bits) % ((BUS_BYTES - LOWEST - len) / PAGE - 1) * PAGE)
}
