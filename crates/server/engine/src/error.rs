//! Why a call failed. A call that fails has changed nothing.

use std::fmt;

use gpufs_limits::{Exceeded, Limit, Meter};
use gpufs_shm::WaitError;
use gpufs_shm::aql::{BadPacket, MAX_PACKETS};
use gpufs_spirv::ValueError;
use gpufs_texture::Texture;
use libc::{
    EACCES, EBUSY, ECANCELED, EDQUOT, EEXIST, EFBIG, EINTR, EINVAL, EIO, ENODEV, ENOENT, ENOMEM, ENOSPC, ENXIO, ESTALE,
    ETIMEDOUT, EUCLEAN,
};

use crate::limits::MAX_NAME_BYTES;
use crate::source::Constant;
use crate::{DeviceError, StopReason};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes `Error` of rows like `Variant => errno, sentence;`. The sentence is as `thiserror` takes it. The errno may use
/// the variant's fields, and `as` names a field that has no name.
macro_rules! errors {
    ($(#[$attribute:meta])* pub enum Error; $(
        $variant:ident $({ $($field:ident: $type:ty),* })? $(($(#[$from:ident])? $only:ty $(as $name:ident)?))?
            => $errno:expr, $sentence:tt $(, $argument:expr)*;
    )*) => {
        $(#[$attribute])*
        pub enum Error {$(
            #[error($sentence $(, $argument)*)]
            $variant $({ $($field: $type),* })? $(($(#[$from])? $only))?,
        )*}

        #[allow(unused_variables)]
        fn errno(error: &Error) -> i32 {
            match error {
                $(Error::$variant { $($($field,)*)? $($(0: $name,)?)? .. } => $errno,)*
            }
        }
    };
}

errors! {
    /// The sentences may quote users' text, which is not escaped here.
    #[derive(Debug, thiserror::Error)]
    pub enum Error;

    NoDevice { name: String, known: Vec<String> } => ENODEV, "no device '{name}'; the server has {}", list(known);
    NoObject(u32) => ENOENT, "no object {0}";
    NoPool(u32) => ENOENT, "no pool {0}";
    Deleted { kind: &'static str, id: u32 } => ESTALE, "{kind} {id} was deleted";
    NotABuffer { kind: &'static str, id: u32 } => EINVAL, "object {id} is a {kind}, not a buffer";
    TooMany { what: &'static str, limit: u64 } => EDQUOT, "too many {what}: the limit is {limit}";
    CountPastLimit { what: &'static str, limit: Limit, value: u64 } => limit.errno(),
        "too many {what}: the limit max_{} is {value}", limit.name();
    SizePastLimit { what: &'static str, wanted: u64, limit: Limit, value: u64 } => limit.errno(),
        "{what} cannot hold {wanted} bytes: the limit max_{} is {value}", limit.name();
    Exceeded(#[from] Exceeded as cause) => cause.kind.errno(), transparent;
    Overdue { limit: Limit, ms: u64 } => limit.errno(),
        "the run took longer than the limit max_{}, which is {ms}", limit.name();
    UserDeleted => EACCES, "the user was deleted";
    Broker(gpufs_wire::Error as cause) => cause.errno, transparent;
    NoRun(u32) => libc::ESRCH, "object {0} has no run under way";
    RunsOnSeveral { id: u32, devices: Vec<String> } => EINVAL, "{id} has runs on {}; name the device", list(devices);
    TooLarge { what: &'static str, wanted: u64, limit: u64 } => EFBIG,
        "{what} cannot hold {wanted} bytes: the limit is {limit}";

    BadName => EINVAL,
        "a name is 1 to {MAX_NAME_BYTES} bytes of letters, digits and punctuation but '/', and is not '.' or '..'";
    NameTaken { name: String, id: u32 } => EEXIST, "the name '{name}' belongs to object {id}";

    PastFixedSize { id: u32, size: u64, wanted: u64 } => ENOSPC,
        "buffer {id} has a fixed size of {size} bytes, and this needs {wanted}";
    Unmovable(u32) => EBUSY, "buffer {0} must move to be shared, and a run is using it";
    InUse(u32) => EBUSY, "buffer {0} cannot be resized while a run uses it";
    OutOfRange { id: u32, offset: u64, len: u64, size: u64 } => EINVAL,
        "{len} bytes at offset {offset} do not fit in buffer {id}, which has {size} bytes";
    Misaligned { offset: u64, alignment: u64 } => EINVAL, "offset {offset} is not a multiple of {alignment}";

    Pinned { id: u32, reason: &'static str } => EBUSY, "buffer {id} cannot be resized {reason}";
    IsAWindow { id: u32, change: &'static str } => EINVAL, "buffer {id} is a window, which cannot be {change}";
    NoAddress(u64) => ENXIO, "nothing that this user may reach is at bus address {0:#x}";
    NoResident(String) => ENOENT, "no resident buffer that this user may reach is named '{0}'";
    PastSurface { address: u64, len: u64, room: u64 } => ENOSPC,
        "{len} bytes at bus address {address:#x} pass the end of their buffer, which has {room} from there";
    NotASurface(u64) => EINVAL, "bus address {0:#x} is a marker's, not a surface's";
    NotAMarker(u64) => EINVAL, "bus address {0:#x} is not a marker's";
    NotHost(u64) => EINVAL, "bus address {0:#x} is not in a host buffer";
    WrongMarker { marker: u64, surface: u64 } => EINVAL, "{marker:#x} is not the marker of the buffer at {surface:#x}";
    BadMarkerWrite(u64) => EINVAL, "a marker takes one write of 4 or 8 bytes at its address, {0:#x}";
    Gone { surface: u64, ending: &'static str } => ESTALE, "the buffer at {surface:#x} was {ending}";
    TimedOut { marker: i64 } => ETIMEDOUT, "the wait timed out; the marker is {marker}";
    WaitInterrupted => EINTR, "the wait was interrupted";
    WaitStopped => ECANCELED, "the wait was stopped";
    MarkerClosed(String) => ESTALE, "{0}";
    MarkerFailed(String) => EIO, "{0}";
    System { what: &'static str, cause: std::io::Error } => cause.raw_os_error().unwrap_or(EIO),
        "the server cannot {what}: {cause}";

    NoSet { pool: u32, set: u32, sets: usize } => EINVAL, "pool {pool} has no set {set}: its number of sets is {sets}";
    NoBinding { pool: u32, set: u32, binding: u32, count: u32 } => EINVAL,
        "set {set} of pool {pool} has no binding {binding}: its number of bindings is {count}";
    Unbound(Slot) => EINVAL, "{0} is not bound";
    NoPoolChosen(Slot) => EINVAL, "{0} is not bound: the shader has no pool; give it one with 'b POOL'";
    BadBinding { slot: Slot, cause: Box<Error> } => if matches!(**cause, Error::Gone { .. }) { ESTALE } else { EINVAL },
        "{slot}: {cause}";

    Texture(#[from] gpufs_texture::Error) => EINVAL, transparent;
    NoTexture => EINVAL, "the shader takes an image, and the buffer is none; 'texture FORMAT WIDTH HEIGHT' makes it one";
    ShortTexture { texture: Texture, len: u64 } => EINVAL,
        "the texture {texture} needs {} bytes, and the buffer has {len}", texture.bytes();

    NoModule => EINVAL, "the shader file is empty; write a SPIR-V module to it first";
    BadSubgroupSize(u32) => EINVAL, "a subgroup has 4, 8, 16, 32 or 64 lanes, not {0}";
    Module(#[from] gpufs_spirv::Error) => EINVAL, transparent;
    NotCompiled => EINVAL, "the shader is not compiled; 'c' compiles it";
    Stale(&'static str) => EINVAL, "{0} changed since the last compile; 'c' compiles it again";
    ChangedDuringCompile => EBUSY, "the shader changed while it was being compiled";
    NoEntry { name: String, known: Vec<String> } => EINVAL, "no entry point '{name}'; the shader has {}", list(known);
    NoConstant { constant: Constant, known: Vec<String> } => EINVAL,
        "no specialization constant {constant}; the shader has {}", list(known);
    BadConstant { constant: String, cause: ValueError } => EINVAL, "specialization constant {constant}: {cause}";
    NoPushConstants => EINVAL, "the shader has no push constants";
    BadPushConstant(ValueError) => EINVAL, transparent;

    BadQueueSize(u32) => EINVAL, "a queue holds a power of two of packets, up to {MAX_PACKETS}, not {0}";
    QueueStopped { id: u32, reason: StopReason } => if reason.is_finding { EUCLEAN } else { EIO },
        "queue {id} stopped: {reason}";
    PartlyPublished(usize) => ECANCELED, "the write was interrupted after {0} packets";
    BadPacket(BadPacket) => EINVAL, transparent;
    BadField { name: &'static str, cause: Box<Error> } => EINVAL, "{name}: {cause}";
    NoKernel(u64) => EINVAL, "kernel_object {0:#x} is not a handle from 'kernel', or its shader was deleted";
    WrongWorkgroup { given: [u32; 3], size: [u32; 3] } => EINVAL,
        "workgroup_size is {}, and the shader's is {}", axes(given), axes(size);
    PartialWorkgroup { grid: [u32; 3], size: [u32; 3] } => EINVAL,
        "the shader has barriers, so grid_size {} must be whole workgroups of {}", axes(grid), axes(size);
    NoAddressRoom(u64) => ENOMEM, "the bus has no room for a channel with {0} bytes of addresses";
    ChannelStopped(String) => EIO, "the channel stopped: {0}";
    Protocol(gpufs_wire::Error as cause) => cause.errno, transparent;
    NotForChannel => EINVAL, "a channel takes only dispatches, copies, fills and timestamps, with no signal";
    BadPlace { address: u64, len: u64 } => EINVAL, "the channel has no room for {len} bytes at bus address {address:#x}";
    NoAllocation { len: u64, cause: gpufs_wire::Error } => cause.errno, "cannot allocate {len} bytes: {cause}";
    NoPipeline { name: String, cause: gpufs_wire::Error } => cause.errno, "cannot make a pipeline of {name}: {cause}";
    BadChecks(#[from] gpufs_wire::ChecksError) => EINVAL, transparent;
    LentReadOnly => EINVAL, "the shader may write it, and its memory is read-only";
    Overlap => EINVAL, "the source and the destination of a copy overlap";
    BadFillSize(u64) => EINVAL, "the size of a fill is a multiple of 4, not {0}";
    Dependency { marker: u64, cause: WaitError } => EIO, "waiting for marker {marker:#x}: {cause}";

    // Not EINTR: most runtimes retry that, and would do again what has been done in part.
    Interrupted => ECANCELED, "the run was interrupted";
    CompileInterrupted => EINTR, "the compile was interrupted";
    Stopped => ECANCELED, "the run was stopped";
    Device(#[from] DeviceError as cause) => device_errno(cause), transparent;
}

fn device_errno(cause: &DeviceError) -> i32 {
    match cause {
        DeviceError::PastLimit(limit, _) => limit.errno(),
        DeviceError::Cancelled => ECANCELED,
        DeviceError::Finding(_) => EUCLEAN,
        DeviceError::OutOfMemory(_) => ENOMEM,
        DeviceError::Failed(_) => EIO,
        DeviceError::Refused(_) => EINVAL,
    }
}

impl From<Error> for gpufs_wire::Error {
    fn from(cause: Error) -> Self {
        Self::new(errno(&cause), gpufs_wire::text::sentence(&cause.to_string()))
    }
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
        return Err(Error::CountPastLimit { what, limit: meter.kind, value: meter.refuse() });
    }
    Ok(())
}

pub(crate) fn check_size(what: &'static str, wanted: u64, limit: u64) -> Result<()> {
    if wanted > limit { Err(Error::TooLarge { what, wanted, limit }) } else { Ok(()) }
}

pub(crate) fn check_alignment(offset: u64, alignment: u64) -> Result<()> {
    if offset.is_multiple_of(alignment) { Ok(()) } else { Err(Error::Misaligned { offset, alignment }) }
}
