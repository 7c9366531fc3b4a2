//! Why a call failed. A call that fails has changed nothing.

use std::fmt;

use gpufs_aql::{BadPacket, MAX_PACKETS};
use gpufs_quota::{Exceeded, Limit, Meter};
use gpufs_shm::WaitError;
use gpufs_spirv::ValueError;

use crate::Addresses;
use crate::limits::MAX_NAME_BYTES;
use crate::source::Constant;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The sentences may quote users' text, which is not escaped here.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no device '{name}'; the server has {}", list(known))]
    NoDevice { name: String, known: Vec<String> },
    #[error("no object {0}")]
    NoObject(u32),
    #[error("no pool {0}")]
    NoPool(u32),
    #[error("{kind} {id} was deleted")]
    Deleted { kind: &'static str, id: u32 },
    #[error("object {id} is a {kind}, not a buffer")]
    NotABuffer { kind: &'static str, id: u32 },
    #[error("too many {what}: the limit is {limit}")]
    TooMany { what: &'static str, limit: u64 },
    #[error("too many {what}: the limit max_{} is {value}", limit.name())]
    CountPastLimit { what: &'static str, limit: Limit, value: u64 },
    #[error("{what} cannot hold {wanted} bytes: the limit max_{} is {value}", limit.name())]
    SizePastLimit { what: &'static str, wanted: u64, limit: Limit, value: u64 },
    #[error(transparent)]
    Exceeded(#[from] Exceeded),
    #[error("the run took longer than the limit max_{}, which is {ms}", limit.name())]
    Overdue { limit: Limit, ms: u64 },
    #[error("the user was deleted")]
    UserDeleted,
    #[error("{what} cannot hold {wanted} bytes: the limit is {limit}")]
    TooLarge { what: &'static str, wanted: u64, limit: u64 },

    #[error("a name is 1 to {MAX_NAME_BYTES} bytes of letters, digits and punctuation but '/', and is not '.' or '..'")]
    BadName,
    #[error("the name '{name}' belongs to object {id}")]
    NameTaken { name: String, id: u32 },

    #[error("buffer {id} has a fixed size of {size} bytes, and this needs {wanted}")]
    PastFixedSize { id: u32, size: u64, wanted: u64 },
    #[error("buffer {0} cannot be resized while a run uses it")]
    InUse(u32),
    #[error("{len} bytes at offset {offset} do not fit in buffer {id}, which has {size} bytes")]
    OutOfRange { id: u32, offset: u64, len: u64, size: u64 },
    #[error("offset {offset} is not a multiple of {alignment}")]
    Misaligned { offset: u64, alignment: u64 },

    #[error("buffer {id} cannot be resized {reason}")]
    Pinned { id: u32, reason: &'static str },
    #[error("buffer {id} is a window, which cannot be {change}")]
    IsAWindow { id: u32, change: &'static str },
    #[error("nothing that this user may reach is at bus address {0:#x}")]
    NoAddress(u64),
    #[error("no resident buffer that this user may reach is named '{0}'")]
    NoResident(String),
    #[error("{len} bytes at bus address {address:#x} pass the end of their buffer, which has {room} from there")]
    PastSurface { address: u64, len: u64, room: u64 },
    #[error("bus address {0:#x} is a marker's, not a surface's")]
    NotASurface(u64),
    #[error("bus address {0:#x} is not a marker's")]
    NotAMarker(u64),
    #[error("bus address {0:#x} is not in a host buffer")]
    NotHost(u64),
    #[error("{:#x} is not the marker of the buffer at {:#x}", .0.marker, .0.surface)]
    WrongMarker(Addresses),
    #[error("a marker takes one write of 4 or 8 bytes at its address, {0:#x}")]
    BadMarkerWrite(u64),
    #[error("the buffer at {surface:#x} was {ending}")]
    Gone { surface: u64, ending: &'static str },
    #[error("the wait timed out; the marker is {marker}")]
    TimedOut { marker: i64 },
    #[error("the wait was interrupted")]
    WaitInterrupted,
    #[error("the wait was stopped")]
    WaitStopped,
    #[error("{0}")]
    MarkerClosed(String),
    #[error("{0}")]
    MarkerFailed(String),
    #[error("the server cannot {what}: {cause}")]
    System { what: &'static str, cause: std::io::Error },

    #[error("pool {pool} has no set {set}: its number of sets is {sets}")]
    NoSet { pool: u32, set: u32, sets: usize },
    #[error("set {set} of pool {pool} has no binding {binding}: its number of bindings is {count}")]
    NoBinding { pool: u32, set: u32, binding: u32, count: u32 },
    #[error("{0} is not bound")]
    Unbound(Slot),
    #[error("{0} is not bound: the shader has no pool; give it one with 'b POOL'")]
    NoPoolChosen(Slot),
    #[error("{slot}: {cause}")]
    BadBinding { slot: Slot, cause: Box<Error> },

    #[error("the shader file is empty; write a SPIR-V module to it first")]
    NoModule,
    #[error("a subgroup has 4, 8, 16, 32 or 64 lanes, not {0}")]
    BadSubgroupSize(u32),
    #[error(transparent)]
    Module(#[from] gpufs_spirv::Error),
    #[error("the shader is not compiled; 'c' compiles it")]
    NotCompiled,
    #[error("{0} changed since the last compile; 'c' compiles it again")]
    Stale(&'static str),
    #[error("the shader changed while it was being compiled")]
    ChangedDuringCompile,
    #[error("no entry point '{name}'; the shader has {}", list(known))]
    NoEntry { name: String, known: Vec<String> },
    #[error("no specialization constant {constant}; the shader has {}", list(known))]
    NoConstant { constant: Constant, known: Vec<String> },
    #[error("specialization constant {constant}: {cause}")]
    BadConstant { constant: String, cause: ValueError },
    #[error("the shader has no push constants")]
    NoPushConstants,
    #[error(transparent)]
    BadPushConstant(ValueError),

    #[error("a queue holds a power of two of packets, up to {MAX_PACKETS}, not {0}")]
    BadQueueSize(u32),
    #[error("queue {id} stopped: {reason}")]
    QueueStopped { id: u32, reason: String },
    #[error("the write was interrupted after {0} packets")]
    PartlyPublished(usize),
    #[error(transparent)]
    BadPacket(BadPacket),
    #[error("{name}: {cause}")]
    BadField { name: &'static str, cause: Box<Error> },
    #[error("kernel_object {0:#x} is not a handle from 'kernel', or its shader was deleted")]
    NoKernel(u64),
    #[error("workgroup_size is {}, and the shader's is {}", axes(given), axes(size))]
    WrongWorkgroup { given: [u32; 3], size: [u32; 3] },
    #[error("the shader has barriers, so grid_size {} must be whole workgroups of {}", axes(grid), axes(size))]
    PartialWorkgroup { grid: [u32; 3], size: [u32; 3] },
    #[error("the source and the destination of a copy overlap")]
    Overlap,
    #[error("the size of a fill is a multiple of 4, not {0}")]
    BadFillSize(u64),
    #[error("waiting for marker {marker:#x}: {cause}")]
    Dependency { marker: u64, cause: WaitError },

    #[error("the run was interrupted")]
    Interrupted,
    #[error("the compile was interrupted")]
    CompileInterrupted,
    #[error("the run was stopped")]
    Stopped,
    #[error(transparent)]
    Device(#[from] gpufs_device::Error),
    #[error("internal error in the compiler: {0}")]
    CompilerPanic(String),
}

/// A binding that a shader uses, with the shader's name for it.
#[derive(Debug)]
pub struct Slot {
    pub set: u32,
    pub binding: String,
    pub name: Option<String>,
}

impl From<&gpufs_spirv::Binding> for Slot {
    fn from(used: &gpufs_spirv::Binding) -> Self {
        Self { set: used.set, binding: used.label(), name: used.block.name().map(String::from) }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "set {} binding {}", self.set, self.binding)?;
        self.name.iter().try_for_each(|name| write!(f, " ({name})"))
    }
}

fn axes([x, y, z]: &[u32; 3]) -> String {
    format!("{x}x{y}x{z}")
}

fn list(names: &[String]) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

pub(crate) fn check_count(what: &'static str, count: u64, limit: u64) -> Result<()> {
    if count > limit { Err(Error::TooMany { what, limit }) } else { Ok(()) }
}

/// `check_count`, for a limit that can be set.
pub(crate) fn check_limit(what: &'static str, count: u64, meter: &Meter) -> Result<()> {
    if count > meter.limit() {
        return Err(Error::CountPastLimit { what, limit: meter.kind(), value: meter.refuse() });
    }
    Ok(())
}

pub(crate) fn check_size(what: &'static str, wanted: u64, limit: u64) -> Result<()> {
    if wanted > limit { Err(Error::TooLarge { what, wanted, limit }) } else { Ok(()) }
}

pub(crate) fn check_alignment(offset: u64, alignment: u64) -> Result<()> {
    if offset.is_multiple_of(alignment) { Ok(()) } else { Err(Error::Misaligned { offset, alignment }) }
}
