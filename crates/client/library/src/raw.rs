//! For our Vulkan driver, which lays out packets and kernargs by itself, and whose programs keep their objects alive.

use std::sync::{Arc, OnceLock};

use gpufs_shm::Cancel;
use gpufs_shm::aql::Operation;
use parking_lot::Mutex;

use crate::channel::{Allocation, RemoteKernel};
pub use crate::channel::{Channel, Footprint, Signalling, Source};
use crate::memory::{copy_in, copy_out};
use crate::progress::with_progress;
use crate::session::Object;
use crate::shader::{handle_of, prepare};
use crate::{Batch, Buffer, Device, Marker, Queue, Result, Shared};

/// The most `data` that one command of a batch may have.
pub const MAX_DATA_BYTES: usize = crate::kernel::MAX_KERNARG_BYTES;

/// How a device is worked.
pub enum Context {
    /// Its memory, markers and queues are mapped.
    Mapped(Device),
    /// It is across a network.
    Remote(Arc<Channel>),
}

/// Some zeroed bytes with a bus address.
pub enum Memory {
    Mapped(Buffer<u8>),
    Remote(Allocation),
}

/// An entry point, with no arguments of its own.
pub enum Code {
    Mapped(LazyKernel),
    Remote(RemoteKernel),
}

pub struct LazyKernel {
    shader: Arc<Object>,
    entry: String,
    handle: OnceLock<u64>,
    compiling: Mutex<()>,
}

impl Context {
    pub fn channel(&self) -> Option<&Arc<Channel>> {
        if let Self::Remote(channel) = self { Some(channel) } else { None }
    }

    /// `is_doubtful` is as for a [`Source`].
    pub fn allocate(&self, len: usize, is_host: bool, is_doubtful: bool) -> Result<Memory> {
        match self {
            Self::Mapped(device) => {
                if is_host { device.host_buffer(len) } else { device.buffer(len) }.map(Memory::Mapped)
            }
            Self::Remote(channel) => channel.allocate(len, is_host, is_doubtful).map(Memory::Remote),
        }
    }

    /// It is always mapped.
    pub fn marker(&self) -> Result<Marker> {
        match self {
            Self::Mapped(device) => device.buffer::<u8>(1)?.marker(),
            Self::Remote(channel) => channel.marker(),
        }
    }

    pub fn code(&self, source: Source) -> Result<Code> {
        match self {
            Self::Mapped(device) => {
                let shader = prepare(&device.session, source.spirv, source.specialization, source.options)?;
                let (handle, compiling) = Default::default();
                Ok(Code::Mapped(LazyKernel { shader, entry: source.entry.into(), handle, compiling }))
            }
            Self::Remote(channel) => channel.compile(source).map(Code::Remote),
        }
    }
}

impl Memory {
    pub fn address(&self) -> u64 {
        match self {
            Self::Mapped(buffer) => buffer.bus_address().surface,
            Self::Remote(allocation) => allocation.address,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Mapped(buffer) => buffer.len() as u64,
            Self::Remote(allocation) => allocation.len as u64,
        }
    }

    /// `None` unless it is host memory.
    pub fn map(&self) -> Option<&[Shared<u8>]> {
        match self {
            Self::Mapped(buffer) => buffer.mapped(),
            Self::Remote(allocation) => Some(allocation.mirror.as_ref()?.map()),
        }
    }

    /// Says that this process will change nothing in it until the next `map`.
    pub fn unmap(&self) {
        if let Self::Remote(Allocation { mirror: Some(mirror), .. }) = self {
            mirror.unmap();
        }
    }

    /// Says that shaders may reach it by its address.
    pub fn expose(&self) {
        if let Self::Remote(Allocation { mirror: Some(mirror), .. }) = self {
            mirror.expose();
        }
    }

    /// It does nothing unless all those bytes are there, in host memory.
    pub fn read(&self, offset: usize, into: &mut [u8]) {
        self.cells(offset, into.len()).inspect(|cells| copy_out(cells, into));
    }

    /// Likewise.
    pub fn write(&self, offset: usize, data: &[u8]) {
        self.cells(offset, data.len()).inspect(|cells| copy_in(cells, data));
    }

    fn cells(&self, offset: usize, len: usize) -> Option<&[Shared<u8>]> {
        self.map()?.get(offset..)?.get(..len)
    }
}

impl Code {
    /// What packets call it, once it is compiled.
    pub fn handle(&self) -> Option<u64> {
        match self {
            Self::Mapped(kernel) => kernel.handle.get().copied(),
            Self::Remote(kernel) => Some(kernel.handle),
        }
    }

    /// Fails if the device would refuse to compile it, in a fraction of the time.
    pub fn dry_run(&self) -> Result<()> {
        let Self::Mapped(kernel) = self else { return Ok(()) };
        kernel.shader.directory.command("c dry").map(drop)
    }

    /// Only the first success does any work. A channel's server compiles by itself.
    pub fn compile(&self) -> Result<u64> {
        let kernel = match self {
            Self::Mapped(kernel) => kernel,
            Self::Remote(kernel) => return Ok(kernel.handle),
        };
        let _alone = kernel.compiling.lock();
        if let Some(handle) = self.handle() {
            return Ok(handle);
        }
        with_progress(|| kernel.shader.directory.command("c"))?;
        let handle = handle_of(&kernel.shader, &kernel.entry)?;
        Ok(*kernel.handle.get_or_init(|| handle))
    }

    /// The lines of its log after the first `seen`, which becomes the count of all so far. A channel gives them to a
    /// batch's [`Signalling::AfterLog`] instead.
    pub fn log_since(&self, seen: &mut usize) -> Result<Vec<String>> {
        let Self::Mapped(kernel) = self else { return Ok(Vec::new()) };
        let log = kernel.shader.directory.read("log")?;
        // A log that has lost lines starts with their number.
        let dropped = log.split(' ').next().and_then(|word| word.parse().ok()).unwrap_or(0);
        let lines = log.lines().skip(usize::from(dropped > 0) + seen.saturating_sub(dropped));
        let lines = Vec::from_iter(lines.map(String::from));
        *seen = dropped.max(*seen) + lines.len();
        Ok(lines)
    }
}

#[doc(hidden)]
impl Device {
    /// A queue on which a dispatch that follows [`Batch::overlap`] does overlap, if the device is a GPU.
    pub fn overlapping_queue(&self, packets: u32) -> Result<Queue> {
        Queue::create(self, packets, " overlap")
    }

    /// It is cancelled when the server goes away.
    pub fn gone(&self) -> &Cancel {
        &self.session.gone
    }
}

#[doc(hidden)]
impl Batch {
    /// `data` is a dispatch's kernargs, or a copy's source. The queue puts in its address.
    pub fn raw(&mut self, operation: Operation, data: &[u8]) -> &mut Self {
        assert!(data.len() <= MAX_DATA_BYTES, "no chunk could hold the command");
        self.push_with(operation, data, [])
    }

    pub fn commands(&self) -> usize {
        self.commands.len()
    }

    /// Keeps memory alive for as long as the batch's commands may need it. On a channel, it is enough that the caller
    /// does so until they have been submitted.
    pub fn keep(&mut self, memory: &Memory) {
        if let Memory::Mapped(buffer) = memory {
            self.hold(crate::Slice::from(buffer).object);
        }
    }
}
