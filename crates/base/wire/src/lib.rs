//! What a client and a server both know: files, their errors, addresses, devices' capabilities, `check`'s rules, and 9P.

mod address;
mod capabilities;
pub mod channel;
mod checks;
mod files;
pub mod installation;
mod keys;
mod matrices;
pub mod ninep;
pub mod number;
pub mod text;

pub use address::{Address, AddressError};
pub use capabilities::{Access, BackendType, Capabilities, ExportType, GpuType, RootInfo, StrayReads};
pub use checks::{Checks, ChecksError, FindingKind, LimitSet, Rule};
pub use files::{Error, File, Kind, Node, OpenMode, Result, Shared, Sharing, Stat, Step};
pub use gpufs_shm::{Cancel, Watch};
pub use matrices::{ComponentType, MatrixShape, NotAShape};

/// An attach name, which a connection's age in milliseconds follows. The attach fails, with `EOWNERDEAD` and the cause if
/// the user's worker has ended in that time.
pub const ENDING_QUERY: &str = "?ending=";

/// How the `vulkan` device names itself to drivers, so that our own can turn it away.
pub const VULKAN_ENGINE_NAME: &std::ffi::CStr = c"gpufs's vulkan device";
/// The file name of that driver.
pub const VULKAN_DRIVER_LIBRARY: &str = "libgpufs_vulkan.so";
/// `gpufs exec` lists the manifests of the machine's own drivers in it. The `vulkan` device then opens those, with no loader.
pub const VULKAN_DRIVERS_VARIABLE: &str = "GPUFS_VULKAN_DRIVERS";
