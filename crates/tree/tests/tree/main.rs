//! The tree as a wire sees it, on the cpu device, with shaders from glslangValidator and spirv-as.

mod buffers;
mod ctl;
mod model;
mod names;
mod pools;
mod running;
mod shaders;
mod support;
