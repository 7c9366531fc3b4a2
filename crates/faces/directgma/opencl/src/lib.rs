//! `libgpufs_opencl.so`: a layer for the OpenCL loader, which adds `cl_amd_bus_addressable_memory` to any platform.
//!
//! Pointers arrive as the types of [`abi`], whose validity is the C caller's promise, and most are only handed on.

// Functions have the names that OpenCL gives them.
#![allow(non_snake_case)]

mod abi;
mod buffer;
mod cancel;
mod command;
mod copy;
mod driver;
mod event;
mod gl_sharing;
mod import;
mod layer;
mod operands;
mod platform;
mod probe;
mod second_device;
mod signal;
mod submit;
mod topology;
mod transfer;
mod worker;
