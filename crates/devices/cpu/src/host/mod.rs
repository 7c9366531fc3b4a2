//! What the devices that run on the host's processors share: memory, copies, and the arguments of a dispatch.

mod arguments;
mod borrowed;
mod capabilities;
mod context;
mod kernel;
mod memory;
mod partial;
mod print;
mod transfer;
pub mod turns;
mod variants;

pub use arguments::{Arguments, MappingTable};
pub use capabilities::capabilities;
pub use context::{HostContext, Processor};
pub use kernel::{Signature, charge_for, check_footprint, kernel_of, key_of, lower, refused};
pub use memory::{Buffer, max_bytes};
pub use partial::guarded;
pub use variants::Variants;
