//! What the devices that run on the host's processors share: memory, copies, and the arguments of a dispatch.

mod arguments;
mod context;
mod kernel;
mod mapping;
mod memory;
mod partial;
mod print;
mod transfer;
pub mod turns;

pub use arguments::Arguments;
pub use context::{HostContext, Processor};
pub use kernel::{MAX_PUSH_BYTES, Signature, charge_for, check_footprint, kernel_of, lower, refused};
pub use memory::{Buffer, max_bytes};
pub use partial::guarded;
