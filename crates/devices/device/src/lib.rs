//! What the engine asks of a device.

pub mod child;
mod host;
mod reachable;
pub mod unwind;

use std::any::Any;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

pub use gpufs_limits::{Account, Charge, Exceeded, Limit, Meter, address_space};
pub use gpufs_shm::Region;
pub use gpufs_shm::{Cancel, Watch};
use gpufs_spirv::{Module, Program, Specialization};
pub use gpufs_texture::Descriptor;
pub use gpufs_wire::{Capabilities, Checks};
pub use host::HostMemory;
pub use reachable::{Reachable, Resident, Residents};

/// No binding starts at a finer offset than this, on any device. It is the size of the widest scalar.
pub const MIN_BINDING_ALIGNMENT: u64 = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The shader is invalid, or needs what the device lacks. The text names the cause.
    #[error("{0}")]
    Refused(String),
    #[error("out of memory: cannot allocate {0} bytes")]
    OutOfMemory(u64),
    /// The text names the limit, which is one of the user's.
    #[error("{1}")]
    PastLimit(Limit, String),
    #[error("the run was cancelled")]
    Cancelled,
    /// The shader has a bug. The text gives the first that was found.
    #[error("{0}")]
    Finding(String),
    /// The device itself failed.
    #[error("{0}")]
    Failed(String),
}

impl From<Exceeded> for Error {
    fn from(exceeded: Exceeded) -> Self {
        Self::PastLimit(exceeded.kind, exceeded.to_string())
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub trait Device: Send + Sync {
    /// Its lines of the root's `info`.
    fn info(&self) -> &Capabilities;

    /// Opens the device for one user. Users share no threads, and no memory but by `Context::reach`.
    ///
    /// The engine charges the account for buffers. The device charges it for kernels, and for what their runs take.
    fn open(&self, account: &Arc<Account>) -> Result<Arc<dyn Context>>;
}

/// What a compile is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Run,
    /// The first grid is expected to end inside a workgroup. Where that takes other code, it is made first.
    RunPartial,
    /// Only a refusal matters, so a device may stop once none can come, and give no kernels.
    DryRun,
}

/// What to compile.
pub struct BuildRequest<'a> {
    /// A binary module.
    pub spirv: &'a [u8],
    pub specialization: &'a Specialization,
    /// The two, parsed.
    pub program: &'a Program,
    /// With none, the device's own.
    pub subgroup_size: Option<u32>,
    /// For a device that looks for bugs.
    pub checks: &'a Checks,
    pub purpose: Purpose,
    /// It ends a compile in a child process, and no other.
    pub cancel: &'a Cancel,
}

/// One user's share of a device. It takes only memory and kernels that came from it.
pub trait Context: Send + Sync {
    /// Zeroed memory. `len` may be 0.
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>>;

    /// The first `len` bytes of a region of whole pages, as memory that the device works on in place. It is never
    /// resized. With `None`, the engine stages the bytes around each batch.
    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>>;

    /// The very bytes of memory that another context allocated, on this device or another: `foreign` itself if it
    /// serves, else an import of what it exports. It is not resized meanwhile. With `None`, the engine stages.
    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>>;

    /// The caller's own bytes, as memory that one dispatch binds from its start. With `None`, the engine copies them.
    ///
    /// A device that gives some touches no byte outside it, writes it only through a binding that is `writable`, and has
    /// let go of it when the submission's `wait` returns, even after a cancellation.
    ///
    /// # Safety
    /// Until then the bytes can be read, and written if the binding is `writable`.
    unsafe fn borrow(&self, _bytes: *mut [u8]) -> Option<Arc<dyn Memory>> {
        None
    }

    /// The first `len` bytes of what another process's context on this device has exported.
    fn adopt(&self, _export: Export, _len: u64) -> Result<Arc<dyn Memory>> {
        Err(Error::Failed("this device takes no exported memory".into()))
    }

    /// Whether the device is still busy with work that was cancelled, and that it cannot stop.
    fn is_stuck(&self) -> bool {
        false
    }

    /// Which of the user's limits a compile has passed, if it is one that cannot be ended.
    fn overrun(&self) -> Option<Limit> {
        None
    }

    /// Compiles every compute entry point of a module.
    fn build(&self, request: &BuildRequest) -> Result<Compiled>;

    /// `compile_for`, with the device's own subgroup size.
    fn compile(&self, spirv: &[u8], specialization: &Specialization) -> Result<Compiled> {
        self.compile_for(spirv, specialization, None)
    }

    /// `build`, of a module that has not been parsed.
    fn compile_for(
        &self,
        spirv: &[u8],
        specialization: &Specialization,
        subgroup_size: Option<u32>,
    ) -> Result<Compiled> {
        let parse = || Module::parse(spirv).and_then(|module| module.specialize(specialization));
        let program = &unwind::catch(|| parse().map_err(|cause| Error::Refused(cause.to_string())))?;
        self.build(&BuildRequest {
            spirv,
            specialization,
            program,
            subgroup_size,
            checks: &Checks::default(),
            purpose: Purpose::Run,
            cancel: &Cancel::new(),
        })
    }

    /// Starts a batch. Its commands run in order, and each sees what the earlier ones wrote, unless its `Order` lets it off.
    ///
    /// So it is, too, with the batches that one thread submits and then waits for in the same order.
    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>>;

    /// The most commands that are worth gathering into one batch. With 1, each is waited for before the next is read.
    fn batch_limit(&self) -> usize {
        256
    }
}

/// Bytes on a device. Ranges must lie within `len`. Access during a run gives unspecified bytes, and does no harm.
pub trait Memory: Any + Send + Sync {
    fn len(&self) -> u64;

    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()>;

    fn write(&self, offset: u64, data: &[u8]) -> Result<()>;

    fn zero(&self, offset: u64, len: u64) -> Result<()>;

    /// Keeps the contents and zeroes what is new. Growing in small steps takes amortised constant time a byte.
    fn resize(&mut self, len: u64) -> Result<()>;

    /// A new descriptor by which another driver or program can import the memory, if it has such a thing.
    fn export(&self) -> Result<Option<Export>> {
        Ok(None)
    }

    /// Calls `remap` once, at a time when the device has let go of the pages of an imported region.
    fn while_unpinned(&self, remap: &mut dyn FnMut()) {
        remap();
    }
}

/// Device memory as one of Vulkan's opaque descriptors. It cannot be mapped.
pub struct Export {
    pub descriptor: OwnedFd,
    /// The length of the whole allocation, which an importer must state.
    pub allocation_bytes: u64,
    /// Where in the allocation the memory starts.
    pub offset: u64,
}

/// A compiled entry point.
pub trait Kernel: Any + Send + Sync {
    /// Whether its invocations wait for their workgroup. If so, it cannot run a partial one.
    fn has_barriers(&self) -> bool;

    /// Whether it follows buffer device addresses, and so needs `Dispatch::bus`.
    fn uses_bus(&self) -> bool {
        false
    }

    /// About the most statements that one invocation executes, if it has no loop and the device runs it at full speed.
    fn max_statements(&self) -> Option<u64> {
        None
    }

    /// The lines that its runs have left for the shader's `log`, since the last call.
    fn take_log(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Compiled {
    /// In the order of the module's `Interface::entries`.
    pub kernels: Vec<Arc<dyn Kernel>>,
    /// Lines for the shader's `log`.
    pub log: Vec<String>,
}

#[derive(Clone)]
pub struct Range {
    pub memory: Arc<dyn Memory>,
    pub offset: u64,
    pub len: u64,
}

pub enum Command {
    Dispatch(Dispatch),
    /// The ranges have one length. Where they overlap, the bytes are unspecified.
    Copy {
        from: Range,
        to: Range,
    },
    /// Repeats a little-endian word. The offset and the length are multiples of 4.
    Fill {
        to: Range,
        word: u32,
    },
}

pub struct Dispatch {
    pub kernel: Arc<dyn Kernel>,
    /// One for each of the entry point's `bindings`, in that order.
    pub bindings: Vec<Range>,
    /// Likewise, or none if all are buffers. Each image fits its slot, and its binding is its texture's bytes or empty.
    pub descriptors: Vec<Descriptor>,
    pub bus: Reachable,
    /// What the shader reads past the end of these is zero.
    pub push: Vec<u8>,
    pub groups: Groups,
    pub order: Order,
}

/// What a dispatch waits for. A device may always treat it as `Serial`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// All that came before it. It is timed by itself.
    #[default]
    Serial,
    /// The same, but a short one may share its time with its neighbours.
    Barrier,
    /// As `Barrier`, but it need not wait for the dispatches just before it, back to and including the last `Barrier`.
    Overlap,
}

pub enum Groups {
    Direct([u32; 3]),
    /// As many workgroups as cover this many work-items on each axis. The items beyond do not run, which is refused for
    /// a kernel with barriers.
    Items([u32; 3]),
    /// Three `u32` counts, read when the command starts.
    Indirect(Range),
}

/// A batch under way. It keeps its memory and kernels alive.
pub trait Submission: Send {
    /// Returns when the batch has ended, with each command's time on the device.
    ///
    /// A device may do the work on the thread that waits, so a batch that nobody waits for may never run.
    fn wait(self: Box<Self>) -> Result<Vec<Duration>>;

    /// Polls for its end, and gives up with false when the caller `has_more` to submit. True says that it is time to `wait`.
    fn poll_unless(&mut self, _has_more: &dyn Fn() -> bool) -> bool {
        true
    }
}

/// What a user's buffers on a device are charged to.
pub fn meter(device: &Capabilities, account: &Account) -> Arc<Meter> {
    let own = device.own_memory_bytes().map(|bytes| account.gpu_memory(&device.name, bytes));
    own.unwrap_or_else(|| account.meter(Limit::Memory).clone())
}
