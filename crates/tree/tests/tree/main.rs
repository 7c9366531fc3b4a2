//! The tree as a wire sees it, on the cpu device, with shaders from glslangValidator and spirv-as.

mod buffers;
mod bus;
mod ctl;
mod markers;
mod model;
mod names;
mod pools;
mod queues;
mod running;
mod shaders;
mod support;
mod windows;
