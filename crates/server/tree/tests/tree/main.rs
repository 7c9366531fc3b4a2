//! The tree as a wire sees it, with shaders from glslangValidator and spirv-as. `GPUFS_TEST_DEVICE` picks the device.

mod addresses;
mod buffers;
mod bus;
mod capabilities;
mod check;
mod ctl;
mod images;
mod markers;
mod model;
mod names;
mod pools;
mod queues;
mod running;
mod shaders;
mod support;
mod textures;
mod windows;
