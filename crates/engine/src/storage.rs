//! The bytes of a buffer, and the descriptors by which other processes reach them.

use std::io;
use std::ops::{Deref, DerefMut};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use gpufs_device::Memory;
use gpufs_shm::Region;

use crate::Span;
use crate::error::{Error, Result};
use crate::port::Route;
use crate::staging::{Sharers, Staged};
use crate::surface::View;

pub(crate) struct Storage {
    pub memory: OwnerView,
    /// The shared memory behind a `host` buffer.
    pub region: Option<Arc<Region>>,
    /// Whether a descriptor has been given out, by the buffer or by a window on it.
    shared: Arc<AtomicBool>,
}

/// The memory as its owner's device sees it. Its writes wait while a staged run's results are merged into it.
pub(crate) struct OwnerView {
    pub sharers: Arc<Sharers>,
    memory: Arc<dyn Memory>,
}

impl OwnerView {
    pub fn write(&self, offset: u64, data: &[u8]) -> gpufs_device::Result<()> {
        let _shared = self.sharers.writing.read();
        self.memory.write(offset, data)
    }

    pub fn zero(&self, offset: u64, len: u64) -> gpufs_device::Result<()> {
        let _shared = self.sharers.writing.read();
        self.memory.zero(offset, len)
    }
}

impl Deref for OwnerView {
    type Target = Arc<dyn Memory>;

    fn deref(&self) -> &Self::Target {
        &self.memory
    }
}

impl DerefMut for OwnerView {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.memory
    }
}

impl Clone for Storage {
    fn clone(&self) -> Self {
        let memory = OwnerView { sharers: self.memory.sharers.clone(), memory: self.memory.clone() };
        Self { memory, region: self.region.clone(), shared: self.shared.clone() }
    }
}

/// What descriptors are wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Sealed memfds, to be mapped.
    Map,
    /// Device memory, for another driver to import.
    Export,
}

/// The memory behind a file, for another process or another part of this one.
#[derive(Debug, Default)]
pub struct Shared {
    /// One for a buffer or a marker.
    pub descriptors: Vec<OwnedFd>,
    /// Where a buffer's bytes lie in the memory. Only a window, or exported memory, starts after 0.
    pub offset: u64,
    pub len: u64,
    /// Of exported memory: the length of the whole allocation.
    pub allocation_bytes: u64,
}

impl Shared {
    /// Copies of descriptors to be mapped whole.
    pub fn mapping(descriptors: &[BorrowedFd]) -> Result<Self> {
        let descriptors = descriptors.iter().map(BorrowedFd::try_clone_to_owned).collect::<io::Result<_>>();
        let descriptors = descriptors.map_err(|cause| Error::System { what: "copy a descriptor", cause })?;
        Ok(Self { descriptors, ..Self::default() })
    }
}

impl Storage {
    pub fn new(memory: Arc<dyn Memory>, region: Option<Arc<Region>>) -> Self {
        let memory = OwnerView { sharers: Sharers::new(&memory, region.as_ref()), memory };
        Self { memory, region, shared: Arc::default() }
    }

    /// If so it must never move, or whoever has the descriptor would be left with a stale copy.
    pub fn was_shared(&self) -> bool {
        self.shared.load(SeqCst)
    }

    pub fn view(&self) -> View {
        (self.memory.clone(), if Staged::of(&self.memory).is_some() { Route::Staged } else { Route::Direct })
    }

    pub fn share(&self, how: Sharing, Span { offset, len }: Span) -> Result<Option<Shared>> {
        let shared = match (how, &self.region) {
            (Sharing::Map, None) => None,
            (Sharing::Map, Some(region)) => Some(Shared { offset, len, ..Shared::mapping(&[region.fd()])? }),
            (Sharing::Export, _) => self.memory.export()?.map(|export| Shared {
                descriptors: vec![export.descriptor],
                offset: export.offset + offset,
                len,
                allocation_bytes: export.allocation_bytes,
            }),
        };
        self.shared.fetch_or(shared.is_some(), SeqCst);
        Ok(shared)
    }
}
