//! `libgpufs_gl.so`: preloaded, it adds `GL_AMD_bus_addressable_memory` to any context of EGL or GLX.
//!
//! It stands in for the few functions of GL that the extension changes. Until a program names one of the two targets,
//! each of them makes a comparison or two and goes on to the driver.

mod buffer;
mod context;
mod copy;
mod driver;
mod extension;
mod imported;
mod lookup;
mod mapping;
mod marker_queue;
mod names;
mod queries;
mod semaphore;
mod targets;
mod window_system;
