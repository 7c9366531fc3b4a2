//! The library that the `gpufs` package exports. Its introduction is there.
//!
//! It is a crate of its own so that the C library can use it without the command's dependencies. All that is public
//! here must keep working for good, so no type of another gpufs crate may show in it.

#![warn(missing_docs, missing_debug_implementations)]

mod batch;
mod buffer;
mod bus;
mod device;
mod error;
mod ferry;
mod frames;
mod kernel;
mod liveness;
mod marker;
mod memory;
mod queue;
mod session;
mod shader;
mod value;
mod watch;

pub use batch::Batch;
pub use buffer::{Buffer, Export, Slice};
pub use bus::BusAddress;
pub use bytemuck::Pod;
pub use device::{Device, Options};
pub use error::{Error, ErrorKind, Result};
pub use frames::{Frame, FrameFormat, FrameReader, FrameWriter};
pub use kernel::{Kernel, Slot};
pub use marker::{Condition, Marker};
pub use memory::Shared;
pub use queue::{Packet, Queue, Ring, Ticket};
pub use shader::Shader;
pub use value::Value;
pub use watch::Watch;
