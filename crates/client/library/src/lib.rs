//! The library that the `gpufs` package exports. Its introduction is there.
//!
//! What `gpufs` exports must keep working for good, so no type of another gpufs crate may show in it. `binder`,
//! `caller` and `client` are not exported: they are for the command and for Python.

#![warn(missing_docs, missing_debug_implementations)]

mod batch;
#[allow(missing_docs, missing_debug_implementations)]
pub mod binder;
mod bindings;
mod buffer;
mod bus;
#[cfg(feature = "embedded")]
#[allow(missing_docs, missing_debug_implementations)]
pub mod caller;
mod capabilities;
#[allow(missing_docs, missing_debug_implementations)]
mod channel;
#[allow(missing_docs, missing_debug_implementations)]
pub mod client;
mod device;
mod embedded;
mod error;
mod frames;
mod kernel;
mod marker;
mod memory;
mod progress;
mod queue;
#[allow(missing_docs, missing_debug_implementations)]
pub mod raw;
mod session;
mod shader;
mod staging;
mod texture;
mod value;
mod watch;

pub use batch::Batch;
pub use buffer::{Buffer, Export, Slice};
pub use bus::BusAddress;
pub use bytemuck::Pod;
pub use device::{Device, Options};
pub use error::{Error, ErrorKind, Result, failure};
pub use frames::{Frame, FrameFormat, FrameReader, FrameWriter};
pub use kernel::{Kernel, Slot};
pub use marker::{Condition, Marker};
pub use memory::Shared;
pub use queue::{Packet, Queue, Ring, Ticket};
#[doc(hidden)]
pub use shader::CompileOptions;
pub use shader::Shader;
pub use texture::{Sampler, Texture};
pub use value::Value;
pub use watch::Watch;
