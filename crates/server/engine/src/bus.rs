//! The server's one address space, in which resident buffers and their markers lie.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};

use gpufs_shm::{Pages, Region};
use parking_lot::{Mutex, RwLock};

use crate::error::{Error, Result};
use crate::loans::{Change, Loans};
use crate::surface::Surface;
use crate::{Object, Port, Space, User};

/// An address that was cut to 32 bits reaches nothing, and file offsets have room for a large read or write at the end.
const ADDRESSES: Range<u64> = 1 << 32..(1 << 63) - (1 << 32);
/// The largest page that Linux commonly uses. At least this much is left free after every surface and marker.
const PAGE: u64 = gpufs_wire::channel::ADDRESS_STEP;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Addresses {
    pub surface: u64,
    pub marker: u64,
}

#[derive(Default)]
pub(crate) struct Bus {
    /// Each surface is here under both of its addresses.
    surfaces: RwLock<BTreeMap<u64, Arc<Surface>>>,
    /// The ends of what channels have reserved, by their starts.
    reserved: Mutex<BTreeMap<u64, u64>>,
    /// Where names are looked up.
    spaces: RwLock<Vec<Weak<Space>>>,
    /// Where `host` buffers and markers start out. With none, each is a memfd from the first.
    pub pages: Option<Arc<Pages>>,
    /// If other users are in other processes.
    pub loans: OnceLock<Loans>,
}

/// What lies at an address, and how far into it the address is. That may be its very end.
pub(crate) enum Place {
    Surface(Arc<Surface>, u64),
    Marker(Arc<Surface>, u64),
}

/// Addresses that the server never chooses, until this is dropped.
pub(crate) struct Reservation {
    bus: Arc<Bus>,
    pub addresses: Range<u64>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.bus.reserved.lock().remove(&self.addresses.start);
    }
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

    /// This engine's addresses: those that it chooses from, and those for channels.
    fn parts(&self) -> [Range<u64>; 2] {
        let Range { start, end } = *self.loans.get().map_or(&ADDRESSES, |loans| &loans.slice);
        // Just over half, so that every bit of a chosen address is still random.
        let middle = (start + (end - start) / 16 * 9).next_multiple_of(PAGE);
        [start..middle, middle + PAGE..end - PAGE]
    }

    pub fn reserve(self: &Arc<Self>, len: u64) -> Result<Reservation> {
        let (mut reserved, [_, part]) = (self.reserved.lock(), self.parts());
        let starts = [part.start].into_iter().chain(reserved.values().map(|end| end.next_multiple_of(PAGE) + 2 * PAGE));
        let mut gaps = starts.zip(reserved.keys().copied().chain([part.end]));
        let fits = |&(start, end): &(u64, u64)| start.saturating_add(len) < end - 2 * PAGE;
        let (start, _) = gaps.find(fits).ok_or(Error::NoAddressRoom(len))?;
        reserved.insert(start, start + len);
        Ok(Reservation { bus: self.clone(), addresses: start..start + len })
    }

    /// Finds room for a marker, and for a surface of `len` bytes unless that is to be at a reserved `address`.
    pub fn insert(
        &self,
        address: Option<u64>,
        len: u64,
        make: impl FnOnce(Addresses) -> Surface,
    ) -> Result<Arc<Surface>> {
        let mut surfaces = self.surfaces.write();
        if let Some(address) = address.filter(|&at| !at.is_multiple_of(PAGE) || !is_free(&surfaces, at, len)) {
            return Err(Error::BadPlace { address, len });
        }
        let [slice, _] = &self.parts();
        let addresses = loop {
            let (surface, marker) =
                (address.map_or_else(|| random_address(slice, len), Ok)?, random_address(slice, 0)?);
            let apart = marker + PAGE < surface || surface + len + PAGE < marker;
            if apart && is_free(&surfaces, surface, len) && is_free(&surfaces, marker, 0) {
                break Addresses { surface, marker };
            }
        };
        let surface = Arc::new(make(addresses));
        surfaces.extend([addresses.surface, addresses.marker].map(|address| (address, surface.clone())));
        Ok(surface)
    }

    /// Gives what is then at its address: another thread may have borrowed it first.
    pub fn insert_borrowed(&self, surface: Surface) -> Option<Arc<Surface>> {
        let (surface, mut surfaces) = (Arc::new(surface), self.surfaces.write());
        let Addresses { surface: start, marker } = surface.addresses;
        if is_free(&surfaces, start, surface.len) && is_free(&surfaces, marker, 0) {
            surfaces.extend([start, marker].map(|address| (address, surface.clone())));
        }
        surfaces.get(&start).cloned()
    }

    pub fn borrowed(&self, addresses: Range<u64>) -> Vec<Arc<Surface>> {
        let is_wanted =
            |&(&at, surface): &(&u64, &Arc<Surface>)| surface.lender.is_some() && at == surface.addresses.surface;
        self.surfaces.read().range(addresses).filter(is_wanted).map(|(_, surface)| surface.clone()).collect()
    }

    /// Lets go of the loans that nothing uses.
    pub fn return_idle_loans(&self) {
        let Some(Loans { slice, .. }) = self.loans.get() else { return };
        for surface in [0..slice.start, slice.end..u64::MAX].into_iter().flat_map(|others| self.borrowed(others)) {
            let mut surfaces = self.surfaces.write();
            // This one, and one under each address.
            if Arc::strong_count(&surface) == 3 && surface.is_idle() {
                remove(&mut surfaces, &surface);
            }
        }
    }

    pub fn remove(&self, surface: &Surface) {
        remove(&mut self.surfaces.write(), surface);
    }

    /// Notes a change for a guest who has borrowed the surface. `tell` must follow.
    pub fn note(&self, guest: User, surface: &Surface, change: Change) {
        self.loans.get().inspect(|loans| loans.note(guest, surface.addresses.surface, change));
    }

    pub fn tell(&self) {
        self.loans.get().inspect(|loans| loans.tell());
    }

    /// Comes before a region's descriptor leaves the process.
    pub fn watch(&self, region: &Region, is_overhead: bool) -> io::Result<()> {
        let bytes = region.len().next_multiple_of(gpufs_shm::page_bytes()) as u64;
        self.loans
            .get()
            .map_or(Ok(()), |loans| region.guard_once(|| loans.broker.watch(region.fd()?, bytes, is_overhead)))
    }

    pub fn look_up(&self, owner: &User, guest: &User, name: &str, device: &str) -> Option<(u64, Addresses)> {
        let mut spaces = self.spaces(|space| space.user() == owner);
        spaces.sort_by_key(|space| space.device().name != device);
        let found = spaces.iter().find_map(|space| match space.find(name)? {
            Object::Buffer(buffer) => buffer.surface().filter(|surface| surface.admits(guest)),
            _ => None,
        });
        found.map(|surface| (surface.len, surface.addresses))
    }

    /// What the user may not reach fails just as what is not there.
    pub fn find(&self, port: &Port, address: u64) -> Result<Place> {
        if let Some(place) = self.find_here(&port.user, address) {
            return Ok(place);
        }
        // A loan that nothing holds may be returned at any moment.
        let _loan = if let Some(loans) = self.loans.get().filter(|loans| !loans.slice.contains(&address))
            && let Some(space) = self.spaces(|space| std::ptr::eq(&**space.port(), port)).pop()
        {
            loans.borrow(space.port(), address)?
        } else {
            None
        };
        self.find_here(&port.user, address).ok_or(Error::NoAddress(address))
    }

    pub fn find_here(&self, user: &User, address: u64) -> Option<Place> {
        let below = self.surfaces.read().range(..=address).next_back().map(|(start, found)| (*start, found.clone()));
        match below {
            Some((start, surface)) if address - start <= surface.extent_at(start) && surface.admits(user) => {
                let place = if start == surface.addresses.surface { Place::Surface } else { Place::Marker };
                Some(place(surface, address - start))
            }
            _ => None,
        }
    }
}

/// A loan may have been taken anew at the same addresses.
fn remove(surfaces: &mut BTreeMap<u64, Arc<Surface>>, surface: &Surface) {
    for address in [surface.addresses.surface, surface.addresses.marker] {
        if surfaces.get(&address).is_some_and(|listed| std::ptr::eq(&**listed, surface)) {
            surfaces.remove(&address);
        }
    }
}

fn is_free(surfaces: &BTreeMap<u64, Arc<Surface>>, address: u64, len: u64) -> bool {
    let last = surfaces.range(..=address + len + PAGE).next_back();
    last.is_none_or(|(start, surface)| start + surface.extent_at(*start) + PAGE < address)
}

/// An address with room for `len` bytes, which is far less than the slice has.
fn random_address(slice: &Range<u64>, len: u64) -> Result<u64> {
    let mut bits = [0; size_of::<u64>()];
    // SAFETY: it writes at most that many bytes.
    if unsafe { libc::getrandom(bits.as_mut_ptr().cast(), bits.len(), 0) } != bits.len() as isize {
        return Err(Error::System { what: "choose a bus address", cause: io::Error::last_os_error() });
    }
    Ok(slice.start + u64::from_ne_bytes(bits) % ((slice.end - slice.start - len) / PAGE - 1) * PAGE)
}
