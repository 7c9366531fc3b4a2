//! libgpufs: the Rust API behind `include/gpufs.h`, and the packet builder of `include/silk/silk.h`.
//!
//! Pointers arrive as the types of [`abi`], whose validity is the C caller's promise, as man/libgpufs.3.md states it.
//! That leaves the functions here safe to write, and they cannot be called from Rust.

mod abi;
mod batch;
mod buffer;
mod device;
mod frames;
mod kernel;
mod marker;
mod queue;
mod sdi;
mod silk;
