//! Buffers, shaders, pools and runs, for each user and device.

pub use gpufs_device::Cancel;
