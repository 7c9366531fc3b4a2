//! Buffers: memory of their own, or a window on a resident buffer's. Each has a marker.

mod image;
mod own;
mod wait;
mod window;

use std::sync::Arc;

pub use self::image::Shape;
use gpufs_device::{Cancel, Range, Resident};
use gpufs_shm::Marker;
use gpufs_texture::Texture;
pub(crate) use own::Own;
use parking_lot::{MappedRwLockReadGuard, MappedRwLockWriteGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
pub(crate) use window::Window;
pub use window::WindowStatus;

use crate::contents::{Contents, available};
use crate::error::{Error, Result};
use crate::object::Header;
use crate::port::Port;
use crate::storage::{Storage, share_region};
use crate::surface::Surface;
use crate::{Addresses, Shared, Sharing, User};

pub struct Buffer {
    pub(crate) header: Header,
    pub(crate) port: Arc<Port>,
    /// `None` once deleted. Reads and writes share the lock.
    state: RwLock<Option<Backing>>,
    image: Mutex<Option<Shape>>,
    texture: Mutex<Option<Texture>>,
}

pub(crate) enum Backing {
    Own(Own),
    Window(Window),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    /// Wherever is fastest for the device.
    Device,
    /// In shared memory, which other processes can map.
    Host,
}

/// A part of a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub offset: u64,
    pub len: u64,
}

pub struct BufferStatus {
    pub size: u64,
    pub fixed: bool,
    pub placement: Placement,
    pub waiting: usize,
    pub bus: BusStatus,
}

pub enum BusStatus {
    Absent,
    Resident { addresses: Addresses, guests: Vec<User> },
    Window(WindowStatus),
}

impl Backing {
    fn len(&self) -> u64 {
        match self {
            Self::Own(own) => own.storage.memory.len(),
            Self::Window(window) => window.len,
        }
    }

    /// Calls `access` with the storage, and the offset in it of the buffer's first byte.
    fn access<T, E>(&self, access: impl FnOnce(&Storage, u64) -> std::result::Result<T, E>) -> Result<T>
    where
        Error: From<E>,
    {
        Ok(match self {
            Self::Own(own) => access(&own.storage, 0)?,
            Self::Window(window) => access(&*window.storage()?, window.offset)?,
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.access(|storage, start| storage.memory.write(start + offset, data))
    }
}

impl Buffer {
    pub(crate) fn new(header: Header, port: Arc<Port>, backing: Backing) -> Self {
        Self { header, port, state: RwLock::new(Some(backing)), image: Mutex::default(), texture: Mutex::default() }
    }

    pub fn status(&self) -> Result<BufferStatus> {
        let state = self.state()?;
        let (fixed, host, bus) = match &*state {
            Backing::Own(own) => (own.fixed, own.storage.is_host, own.bus_status()),
            Backing::Window(window) => (true, window.host, BusStatus::Window(window.status())),
        };
        let placement = if host { Placement::Host } else { Placement::Device };
        Ok(BufferStatus { size: state.len(), fixed, placement, waiting: self.header.activity.count(), bus })
    }

    /// Sets the size, keeping what fits of the contents. Writes and truncation no longer change it.
    pub fn fix_size(&self, size: u64) -> Result<()> {
        let mut own = self.own("resized")?;
        own.resize(self, size)?;
        own.fixed = true;
        Ok(())
    }

    /// Puts the buffer on the bus, for its owner and just these guests. If it is there already it keeps its addresses.
    pub fn make_resident(&self, guests: &[User]) -> Result<Addresses> {
        self.publish(None, guests)
    }

    /// For a channel, which has reserved that address.
    pub(crate) fn make_resident_at(&self, address: u64) -> Result<()> {
        self.publish(Some(address), &[]).map(drop)
    }

    fn publish(&self, address: Option<u64>, guests: &[User]) -> Result<Addresses> {
        let addresses = self.own("made resident")?.make_resident(self, address, guests)?;
        self.port.addresses.invalidate();
        self.publish_texture(&*self.state()?);
        self.port.bus.tell();
        Ok(addresses)
    }

    /// Takes the buffer off the bus, if it is there, which ends its windows and every wait for its marker.
    pub fn evict(&self) -> Result<()> {
        self.own("evicted")?.evict();
        self.port.addresses.invalidate();
        self.port.bus.tell();
        Ok(())
    }

    pub fn read_marker(&self) -> Result<i64> {
        match &*self.state()? {
            Backing::Own(own) => Ok(own.marker.load()),
            Backing::Window(window) => window.storage().map(|_| window.surface.marker.load()),
        }
    }

    pub fn write_marker(&self, value: i64) -> Result<()> {
        self.with_marker(|marker| marker.store(value))
    }

    pub fn share_marker(&self, how: Sharing) -> Result<Option<Shared>> {
        match how {
            Sharing::Map | Sharing::InProcess => {
                self.with_marker(|marker| share_region(&self.port.bus, marker.region(), how, true))?
            }
            Sharing::Export | Sharing::Fork => Ok(None),
        }
    }

    pub(crate) fn surface(&self) -> Option<Arc<Surface>> {
        match &*self.state().ok()? {
            Backing::Own(own) => own.surface.clone(),
            Backing::Window(_) => None,
        }
    }

    /// The bytes that it takes up, which for a window are none.
    pub(crate) fn footprint(&self) -> u64 {
        self.state().map_or(0, |state| if let Backing::Own(_) = *state { state.len() } else { 0 })
    }

    /// The memory of a span, or of the whole buffer. While it is held the buffer cannot be resized.
    pub(crate) fn range(&self, span: Option<Span>) -> Result<Range> {
        self.range_in(&*self.state()?, span)
    }

    /// All of it, with its bus address, if it is on the bus. A window also gives its grant.
    pub(crate) fn resident(&self) -> Option<(Resident, Option<Cancel>)> {
        let state = self.state().ok()?;
        let (surface, grant) = match &*state {
            Backing::Own(own) => (own.surface.as_ref()?, None),
            Backing::Window(window) => (&window.surface, Some(window.grant.clone())),
        };
        let range = self.range_in(&state, None).ok()?;
        Some((Resident { address: surface.addresses.surface + range.offset, range }, grant))
    }

    fn range_in(&self, state: &Backing, span: Option<Span>) -> Result<Range> {
        let Span { offset, len } = self.locate(state, span)?;
        Ok(match state {
            Backing::Own(own) => Range { memory: own.storage.memory.inner.clone(), offset, len },
            Backing::Window(window) => Range { memory: window.view(&self.port)?, offset: window.offset + offset, len },
        })
    }

    pub(crate) fn check_span(&self, span: Option<Span>) -> Result<()> {
        self.locate(&*self.state()?, span).map(drop)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.state.read().is_none()
    }

    pub(crate) fn destroy(&self) {
        let backing = self.state.write().take();
        let was_resident = matches!(backing, Some(Backing::Own(Own { surface: Some(_), .. })));
        self.port.addresses.invalidate();
        drop(backing);
        if was_resident {
            self.port.bus.tell();
        }
    }

    fn state(&self) -> Result<MappedRwLockReadGuard<'_, Backing>> {
        RwLockReadGuard::try_map(self.state.read(), Option::as_ref).map_err(|_| self.header.deleted())
    }

    fn state_mut(&self) -> Result<MappedRwLockWriteGuard<'_, Backing>> {
        RwLockWriteGuard::try_map(self.state.write(), Option::as_mut).map_err(|_| self.header.deleted())
    }

    /// `change` is what a window cannot be.
    fn own(&self, change: &'static str) -> Result<MappedRwLockWriteGuard<'_, Own>> {
        let own = MappedRwLockWriteGuard::try_map(self.state_mut()?, |state| match state {
            Backing::Own(own) => Some(own),
            Backing::Window(_) => None,
        });
        own.map_err(|_| Error::IsAWindow { id: self.header.id, change })
    }

    /// The buffer stays as it is, on the bus or off it, during the call.
    fn with_marker<T>(&self, call: impl FnOnce(&Marker) -> T) -> Result<T> {
        match &*self.state()? {
            Backing::Own(own) => Ok(call(own.marker.make(&self.port)?)),
            Backing::Window(window) => window.storage().and_then(|_resident| Ok(call(window.surface.marker()?))),
        }
    }

    fn locate(&self, state: &Backing, span: Option<Span>) -> Result<Span> {
        let size = state.len();
        let Span { offset, len } = span.unwrap_or(Span { offset: 0, len: size });
        if offset.checked_add(len).is_none_or(|end| end > size) {
            return Err(Error::OutOfRange { id: self.header.id, offset, len, size });
        }
        Ok(Span { offset, len })
    }

    fn grow_to(&self, state: &mut Backing, wanted: u64) -> Result<()> {
        let size = state.len();
        match state {
            _ if wanted <= size => Ok(()),
            Backing::Own(own) if !own.fixed => own.resize(self, wanted),
            _ => Err(Error::PastFixedSize { id: self.header.id, size, wanted }),
        }
    }
}

impl Contents for Buffer {
    fn size(&self) -> Result<u64> {
        Ok(self.state()?.len())
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize> {
        let state = self.state()?;
        let count = available(state.len(), offset, into.len());
        if count > 0 {
            state.access(|storage, start| storage.memory.read(start + offset, &mut into[..count]))?;
        }
        Ok(count)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let state = self.state()?;
        if data.is_empty() {
            return Ok(());
        }
        let end = offset.saturating_add(data.len() as u64);
        if end <= state.len() {
            return state.write(offset, data);
        }
        drop(state);
        let mut state = self.state_mut()?;
        self.grow_to(&mut state, end)?;
        state.write(offset, data)
    }

    /// A buffer with a fixed size keeps it, and is zeroed from `len` on.
    fn truncate(&self, len: u64) -> Result<()> {
        let mut state = self.state_mut()?;
        let size = state.len();
        match &mut *state {
            _ if len >= size => self.grow_to(&mut state, len),
            Backing::Own(own) if !own.fixed => own.resize(self, len),
            state => state.access(|storage, start| storage.memory.zero(start + len, size - len)),
        }
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        // Plain pages may have to wait for a GPU's runs, so no lock is held then. The clone keeps them from being resized.
        let (storage, span) = {
            let state = self.state()?;
            state.access(|storage, offset| Ok::<_, Error>((storage.clone(), Span { offset, len: state.len() })))?
        };
        let shared = storage.share(&self.port.bus, how, span)?;
        if shared.is_some()
            && let Backing::Own(own) = &mut *self.state_mut()?
        {
            own.fixed = true;
        }
        Ok(shared)
    }
}
