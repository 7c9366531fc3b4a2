//! Real images, views and samplers, for textures whose bytes lie in buffers.
//!
//! Where the driver lays out a linear image as we do, that image is put on the buffer's own memory. Any other is a copy,
//! which is made before a dispatch and written back after it.

mod format;
mod object;
mod sampler;
mod view;

pub use format::{Needs, choose_format};
pub use object::{Aliases, GpuImage, Shape, Spares};
pub use sampler::GpuSampler;
pub use view::View;
