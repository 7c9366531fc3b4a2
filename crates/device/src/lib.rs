//! What the engine asks of a device.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use gpufs_shm::{Cancel, Watch};
use gpufs_spirv::Specialization;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The shader is invalid, or needs what the device lacks. The text names the cause.
    #[error("{0}")]
    Refused(String),
    #[error("cannot allocate {0} bytes")]
    OutOfMemory(u64),
    #[error("the run was cancelled")]
    Cancelled,
    /// The device itself failed.
    #[error("{0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

pub trait Device: Send + Sync {
    fn info(&self) -> &Info;

    /// Opens the device for one user. Users share no threads and no memory.
    fn open(&self) -> Result<Arc<dyn Context>>;
}

#[derive(Clone, Debug)]
pub struct Info {
    /// The name that selects it, such as `cpu`.
    pub name: String,
    /// What runs the shaders, such as `llvm 15 avx2`.
    pub backend: String,
    /// Something that whoever uses the device must be told, such as that it is far slower than it could be.
    pub warning: Option<String>,
    pub max_buffer_bytes: u64,
    pub max_push_bytes: u64,
    /// Further limits and features, as keys and values of the root `info` file.
    pub properties: Vec<(String, String)>,
}

/// One user's share of a device. It takes only memory and kernels that it made.
pub trait Context: Send + Sync {
    /// Zeroed memory. `len` may be 0.
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>>;

    /// Compiles every compute entry point of a binary SPIR-V module.
    fn compile(&self, spirv: &[u8], specialization: &Specialization) -> Result<Compiled>;

    /// Starts a batch. Its commands run in order, and each sees what the earlier ones wrote.
    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>>;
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
}

/// A compiled entry point.
pub trait Kernel: Any + Send + Sync {}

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
}

pub struct Dispatch {
    pub kernel: Arc<dyn Kernel>,
    /// One for each of the entry point's `bindings`, in that order.
    pub bindings: Vec<Range>,
    /// What the shader reads past the end of these is zero.
    pub push: Vec<u8>,
    pub groups: Groups,
}

pub enum Groups {
    Direct([u32; 3]),
    /// Three `u32` counts, read when the command starts.
    Indirect(Range),
}

/// A batch under way. It keeps its memory and kernels alive.
pub trait Submission: Send {
    /// Returns when the batch has ended, with each command's time on the device.
    ///
    /// A device may do the work on the thread that waits, so a batch that nobody waits for may never run.
    fn wait(self: Box<Self>) -> Result<Vec<Duration>>;
}
