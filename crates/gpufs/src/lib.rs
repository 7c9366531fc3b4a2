//! Compute shaders on any gpufs device: inside this process, over a unix socket or over TCP.
//!
//! ```no_run
//! use gpufs::{Batch, Device};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let device = Device::open()?;
//! let values = device.upload(&[1.0f32; 1024])?;
//!
//! let mut scale = device.shader(&std::fs::read("scale.spv")?)?.kernel("main")?;
//! scale.bind("values", &values)?.set("gain", 2.5)?;
//!
//! device.queue()?.run(Batch::new().dispatch_items(&scale, [1024, 1, 1])?)?;
//! assert_eq!(values.to_vec()?, [2.5; 1024]);
//! # Ok(())
//! # }
//! ```
//!
//! | Type | Is |
//! |---|---|
//! | [`Device`] | a connection, which makes all the rest; [`Options`] chooses it |
//! | [`Buffer`] | typed memory, which other processes can reach by its [`BusAddress`] |
//! | [`Marker`] | a word that one side sets and the other waits for |
//! | [`Shader`], [`Kernel`] | a SPIR-V module; a compiled entry point with its arguments |
//! | [`Texture`], [`Sampler`] | what makes a buffer an image; how a shader samples one |
//! | [`Batch`], [`Queue`] | a list of commands; where batches run |
//! | [`FrameWriter`], [`FrameReader`] | the two ends of a ring of video frames |
//!
//! The same calls work on every connection. Host buffers, markers and queues are shared memory where that can be had,
//! and are read and written through the server's files where it cannot. Every type is `Send` and `Sync`.

#[doc(inline)]
pub use gpufs_library::{
    Batch, Buffer, BusAddress, Condition, Device, Error, ErrorKind, Export, Frame, FrameFormat, FrameReader,
    FrameWriter, Kernel, Marker, Options, Packet, Pod, Queue, Result, Ring, Sampler, Shader, Shared, Slice, Slot,
    Texture, Ticket, Value, Watch,
};
