//! The bytes of a buffer, and the descriptors by which other processes reach them.

use std::io;
use std::ops::Deref;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gpufs_device::Memory;
use gpufs_shm::Region;
use gpufs_wire::{Shared, Sharing};

use crate::Span;
use crate::bus::Bus;
use crate::error::{Error, Result};
use crate::port::Route;
use crate::staging::{Sharers, Staged};
use crate::surface::View;

#[derive(Clone)]
pub(crate) struct Storage {
    pub memory: OwnerView,
    /// The shared memory behind a `host` buffer, or behind one that has moved there for its guests' sake.
    pub region: Option<Arc<Region>>,
    /// Whether clients may map that.
    pub is_host: bool,
    /// Whether a descriptor has been given out, by the buffer or by a window on it.
    /// If so it must never move, or whoever has the descriptor would be left with a stale copy.
    pub was_shared: Arc<AtomicBool>,
}

/// The memory as its owner's device sees it. Its writes wait while a staged run's results are merged into it.
#[derive(Clone)]
pub(crate) struct OwnerView {
    pub sharers: Arc<Sharers>,
    pub inner: Arc<dyn Memory>,
}

impl OwnerView {
    pub fn write(&self, offset: u64, data: &[u8]) -> gpufs_device::Result<()> {
        let _shared = self.sharers.writing.read();
        self.inner.write(offset, data)
    }

    pub fn zero(&self, offset: u64, len: u64) -> gpufs_device::Result<()> {
        let _shared = self.sharers.writing.read();
        self.inner.zero(offset, len)
    }
}

impl Deref for OwnerView {
    type Target = Arc<dyn Memory>;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

/// A copy of its descriptor, to be mapped whole. With `None`, the client gets by with reads and writes.
pub(crate) fn mapping(bus: &Bus, region: &Region, is_overhead: bool) -> Result<Option<Shared>> {
    let descriptor = region.fd().and_then(|descriptor| descriptor.try_clone_to_owned()).map_err(cannot_share)?;
    Ok(bus.watch(region, is_overhead).ok().map(|()| Shared { descriptors: vec![descriptor], ..Shared::default() }))
}

pub(crate) fn share_region(bus: &Bus, region: &Arc<Region>, how: Sharing, is_overhead: bool) -> Result<Option<Shared>> {
    match how {
        Sharing::Map => mapping(bus, region, is_overhead),
        Sharing::InProcess => Ok(Some(Shared { region: Some(region.clone()), ..Shared::default() })),
        Sharing::Fork => region.prepare_for_fork().map(|()| None).map_err(cannot_share),
        Sharing::Export => Ok(None),
    }
}

pub(crate) fn cannot_share(cause: io::Error) -> Error {
    Error::System { what: "get a descriptor for shared memory (see ulimit -n)", cause }
}

impl Storage {
    pub fn new(memory: Arc<dyn Memory>, region: Option<Arc<Region>>) -> Self {
        let memory = OwnerView { sharers: Sharers::new(&memory, region.as_ref()), inner: memory };
        Self { memory, is_host: region.is_some(), region, was_shared: Arc::default() }
    }

    pub fn view(&self) -> View {
        (self.memory.inner.clone(), if Staged::of(&self.memory).is_some() { Route::Staged } else { Route::Direct })
    }

    pub fn share(&self, bus: &Bus, how: Sharing, Span { offset, len }: Span) -> Result<Option<Shared>> {
        let shared = match (how, self.region.as_ref().filter(|_| self.is_host)) {
            (Sharing::Export, _) => self.memory.export()?.map(|export| Shared {
                descriptors: vec![export.descriptor],
                offset: export.offset + offset,
                len,
                allocation_bytes: export.allocation_bytes,
                region: None,
            }),
            (_, None) => None,
            (_, Some(region)) => {
                let mut shared = Ok(None);
                let mut share = || shared = share_region(bus, region, how, false);
                if region.is_plain() && how != Sharing::InProcess {
                    self.memory.while_unpinned(&mut share)
                } else {
                    share()
                }
                shared?.map(|shared| Shared { offset, len, ..shared })
            }
        };
        self.was_shared.fetch_or(shared.is_some(), SeqCst);
        Ok(shared)
    }
}
