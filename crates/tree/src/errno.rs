//! Where the engine's typed errors become an errno and a sentence.

use gpufs_engine::{DeviceError, Error as Cause};
use gpufs_quota::{Exceeded, Limit};

use crate::{Error, text};

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self::new(errno(&cause), text::sentence(&cause.to_string()))
    }
}

impl From<Exceeded> for Error {
    fn from(exceeded: Exceeded) -> Self {
        Cause::from(exceeded).into()
    }
}

fn past(limit: Limit) -> i32 {
    match limit {
        Limit::Files | Limit::Fids | Limit::Descriptors => libc::EMFILE,
        Limit::Requests => libc::EAGAIN,
        Limit::ShaderBytes => libc::EFBIG,
        Limit::CompileTime | Limit::RunTime | Limit::GpuRunTime => libc::ETIMEDOUT,
        _ => libc::EDQUOT,
    }
}

fn errno(cause: &Cause) -> i32 {
    match cause {
        Cause::NoDevice { .. } => libc::ENODEV,
        Cause::NoObject(_) | Cause::NoPool(_) | Cause::NoResident(_) => libc::ENOENT,
        Cause::Deleted { .. } | Cause::Gone { .. } | Cause::MarkerClosed(_) => libc::ESTALE,
        Cause::NoAddress(_) => libc::ENXIO,
        Cause::TimedOut { .. } => libc::ETIMEDOUT,
        Cause::System { cause, .. } => cause.raw_os_error().unwrap_or(libc::EIO),
        Cause::BadBinding { cause, .. } if matches!(**cause, Cause::Gone { .. }) => libc::ESTALE,
        Cause::NameTaken { .. } => libc::EEXIST,
        Cause::TooMany { .. } => libc::EDQUOT,
        Cause::Exceeded(Exceeded { kind: limit, .. })
        | Cause::CountPastLimit { limit, .. }
        | Cause::SizePastLimit { limit, .. }
        | Cause::Overdue { limit, .. }
        | Cause::Device(DeviceError::PastLimit(limit, _)) => past(*limit),
        Cause::UserDeleted => libc::EACCES,
        Cause::TooLarge { .. } => libc::EFBIG,
        Cause::PastFixedSize { .. } | Cause::PastSurface { .. } => libc::ENOSPC,
        Cause::InUse(_) | Cause::Pinned { .. } | Cause::ChangedDuringCompile => libc::EBUSY,
        Cause::CompileInterrupted | Cause::WaitInterrupted => libc::EINTR,
        // Not EINTR: most runtimes retry that, and would do again what has been done in part.
        Cause::Stopped | Cause::WaitStopped | Cause::Device(DeviceError::Cancelled) => libc::ECANCELED,
        Cause::Interrupted | Cause::PartlyPublished(_) => libc::ECANCELED,
        Cause::QueueStopped { .. } | Cause::Dependency { .. } => libc::EIO,
        Cause::Device(DeviceError::Finding(_)) => libc::EUCLEAN,
        Cause::Device(DeviceError::OutOfMemory(_)) => libc::ENOMEM,
        Cause::Device(DeviceError::Failed(_)) | Cause::CompilerPanic(_) | Cause::MarkerFailed(_) => libc::EIO,
        Cause::Device(DeviceError::Refused(_))
        | Cause::NotABuffer { .. }
        | Cause::BadName
        | Cause::BadQueueSize(_)
        | Cause::BadPacket(_)
        | Cause::BadField { .. }
        | Cause::NoKernel(_)
        | Cause::WrongWorkgroup { .. }
        | Cause::PartialWorkgroup { .. }
        | Cause::Overlap
        | Cause::BadFillSize(_)
        | Cause::IsAWindow { .. }
        | Cause::NotASurface(_)
        | Cause::NotAMarker(_)
        | Cause::NotHost(_)
        | Cause::WrongMarker(_)
        | Cause::BadMarkerWrite(_)
        | Cause::OutOfRange { .. }
        | Cause::Misaligned { .. }
        | Cause::NoSet { .. }
        | Cause::NoBinding { .. }
        | Cause::Unbound(_)
        | Cause::NoPoolChosen(_)
        | Cause::BadBinding { .. }
        | Cause::NoModule
        | Cause::BadSubgroupSize(_)
        | Cause::Module(_)
        | Cause::NotCompiled
        | Cause::Stale(_)
        | Cause::NoEntry { .. }
        | Cause::NoConstant { .. }
        | Cause::BadConstant { .. }
        | Cause::NoPushConstants
        | Cause::BadPushConstant(_) => libc::EINVAL,
    }
}
