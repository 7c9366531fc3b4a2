//! Where one user's share of a device meets the bus.

use std::any::Any;
use std::sync::Arc;

use gpufs_device::{Capabilities, Context, HostMemory};
use gpufs_limits::{Account, Meter};
use gpufs_shm::{Marker, Region, page_bytes};

use crate::addresses::AddressCache;
use crate::bus::{Bus, Place};
use crate::clock::Clock;
use crate::contents::{Contents, available, read_at};
use crate::error::{Error, Result, check_size};
use crate::footprint::Footprint;
use crate::staging::Staged;
use crate::storage::Storage;
use crate::surface::{Surface, View};
use crate::{Placement, Sharing, Span, User};

pub struct Port {
    pub(crate) user: User,
    pub(crate) device: Capabilities,
    pub(crate) context: Arc<dyn Context>,
    pub(crate) bus: Arc<Bus>,
    pub(crate) account: Arc<Account>,
    /// What buffers in the device's own memory are charged to.
    pub(crate) memory: Arc<Meter>,
    pub(crate) clock: Arc<Clock>,
    pub(crate) addresses: AddressCache,
}

/// How a device's commands reach memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// As they reach their own.
    Direct,
    /// The device has imported it. It is still the same memory.
    Imported,
    /// It is copied to the device before each batch, and what changed is copied back after.
    Staged,
}

impl Port {
    /// The marker at a bus address. It is closed when its buffer is evicted or deleted.
    pub(crate) fn marker(&self, address: u64) -> Result<Arc<Marker>> {
        self.marker_surface(address)?.marker().cloned()
    }

    pub(crate) fn marker_surface(&self, address: u64) -> Result<Arc<Surface>> {
        match self.bus.find(self, address)? {
            Place::Marker(surface, 0) => Ok(surface),
            _ => Err(Error::NotAMarker(address)),
        }
    }

    /// The surface that holds `len` bytes at an address, and their offset in it.
    pub(crate) fn surface(&self, address: u64, len: u64) -> Result<(Arc<Surface>, u64)> {
        match self.bus.find(self, address)? {
            Place::Surface(surface, offset) => check_room(&surface, offset, len).map(|()| (surface, offset)),
            Place::Marker(..) => Err(Error::NotASurface(address)),
        }
    }

    pub(crate) fn allocate(&self, len: u64, placement: Placement) -> Result<(Storage, Footprint)> {
        check_size("a buffer", len, self.device.max_buffer_bytes)?;
        let mut footprint = Footprint::new(self, placement)?;
        footprint.set(self, len)?;
        if placement == Placement::Device {
            return Ok((Storage::new(self.context.allocate(len)?, None), footprint));
        }
        let region = Region::create_in(self.bus.pages.as_ref(), (len.max(1) as usize).next_multiple_of(page_bytes()));
        let region = Arc::new(region.map_err(|cause| Error::System { what: "make a host buffer", cause })?);
        Ok((Storage::new(self.import(&region, len)?.0, Some(region)), footprint))
    }

    /// Another port's storage, by the best route that the device has.
    pub(crate) fn reach(&self, storage: &Storage) -> Result<View> {
        let view = match &storage.region {
            Some(region) => {
                // Only the owner's device is asked to let go of plain pages.
                if region.is_plain() && self.device.is_gpu() {
                    storage.share(&self.bus, Sharing::Map, Span { offset: 0, len: 0 })?;
                }
                self.import(region, storage.memory.len())?
            }
            None => match self.context.reach(&storage.memory)? {
                Some(memory) if Arc::ptr_eq(&memory, &storage.memory) => (memory, Route::Direct),
                Some(memory) => (memory, Route::Imported),
                None => (Arc::new(Staged(storage.memory.inner.clone())) as _, Route::Staged),
            },
        };
        storage.memory.sharers.add(&view.0);
        Ok(view)
    }

    pub(crate) fn import(&self, region: &Arc<Region>, len: u64) -> Result<View> {
        Ok(match self.context.import(region.clone(), len)? {
            Some(memory) if (&*memory as &dyn Any).is::<HostMemory>() => (memory, Route::Direct),
            Some(memory) => (memory, Route::Imported),
            None => (Arc::new(Staged(Arc::new(HostMemory::new(region.clone(), len)))), Route::Staged),
        })
    }
}

fn check_room(surface: &Surface, offset: u64, len: u64) -> Result<()> {
    let (address, room) = (surface.addresses.surface + offset, surface.len - offset);
    if len > room { Err(Error::PastSurface { address, len, room }) } else { Ok(()) }
}

/// The bus as a file. A read stops at the end of a surface or marker.
impl Contents for Port {
    /// Not the size of the address space, which `tar` and its like would try to copy.
    fn size(&self) -> Result<u64> {
        Ok(0)
    }

    fn read(&self, address: u64, into: &mut [u8]) -> Result<usize> {
        match self.bus.find(self, address)? {
            Place::Surface(surface, offset) => {
                let count = available(surface.len, offset, into.len());
                if count > 0 {
                    surface.storage()?.memory.read(offset, &mut into[..count])?;
                }
                Ok(count)
            }
            Place::Marker(surface, offset) => Ok(read_at(&surface.marker.load().to_le_bytes(), offset, into)),
        }
    }

    fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        match self.bus.find(self, address)? {
            Place::Surface(surface, offset) => {
                check_room(&surface, offset, data.len() as u64)?;
                Ok(surface.storage()?.memory.write(offset, data)?)
            }
            Place::Marker(surface, 0) if matches!(data.len(), 4 | 8) => {
                let mut bytes = [0; 8];
                bytes[..data.len()].copy_from_slice(data);
                let _resident = surface.storage()?;
                surface.marker()?.store(i64::from_le_bytes(bytes));
                Ok(())
            }
            Place::Marker(surface, _) => Err(Error::BadMarkerWrite(surface.addresses.marker)),
        }
    }

    fn truncate(&self, _len: u64) -> Result<()> {
        Ok(())
    }
}
