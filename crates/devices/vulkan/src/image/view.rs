//! What a descriptor names: a view of an image, or of a buffer's texels.

use std::sync::Arc;

use ash::vk::{self, ImageViewType as Kind};
use gpufs_device::Result;
use gpufs_texture::{Component, Dimension, Format, ImageType};

use super::GpuImage;
use crate::driver::exit;
use crate::memory::Span;

pub enum View {
    Image(vk::ImageView, Arc<GpuImage>),
    Texels(vk::BufferView, Span),
}

impl View {
    /// Of all of an image that was made for that type.
    pub fn of_image(image: Arc<GpuImage>, ty: &ImageType, swizzle: [Component; 4]) -> Result<View> {
        let kinds = match ty.dimension {
            Dimension::One | Dimension::Buffer => [Kind::TYPE_1D, Kind::TYPE_1D_ARRAY],
            Dimension::Two => [Kind::TYPE_2D, Kind::TYPE_2D_ARRAY],
            Dimension::Three => [Kind::TYPE_3D; 2],
            Dimension::Cube => [Kind::CUBE, Kind::CUBE_ARRAY],
        };
        let [r, g, b, a] = swizzle.map(|component| vk::ComponentSwizzle::from_raw(component as i32));
        let components =
            if swizzle == Component::IDENTITY { Default::default() } else { vk::ComponentMapping { r, g, b, a } };
        let info = vk::ImageViewCreateInfo::default().image(image.handle).view_type(kinds[usize::from(ty.is_array)]);
        let info = info.format(vk::Format::from_raw(image.shape.texture.format as i32)).components(components);
        // SAFETY: the engine has fitted the texture to the type, and the image has its memory.
        let made = unsafe { image.device.create_image_view(&info.subresource_range(image.whole()), None) };
        Ok(View::Image(image.device.check("make a view of an image", made)?, image))
    }

    /// The span is whole texels, and within the device's limits for them.
    pub fn of_texels(span: Span, format: Format) -> Result<View> {
        let (buffer, format) = (&span.storage.buffer, vk::Format::from_raw(format as i32));
        let info = vk::BufferViewCreateInfo::default().buffer(buffer.handle).format(format);
        // SAFETY: the caller's promise, and any buffer may be put to any use.
        let made = unsafe { buffer.device.create_buffer_view(&info.offset(span.offset).range(span.len), None) };
        Ok(View::Texels(buffer.device.check("make a view of a buffer", made)?, span))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: work in flight holds this value.
        unsafe {
            match self {
                View::Image(handle, image) => image.device.destroy_image_view(*handle, None),
                View::Texels(handle, span) => span.storage.buffer.device.destroy_buffer_view(*handle, None),
            }
        }
    }
}
