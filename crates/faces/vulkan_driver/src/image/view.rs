//! Views of images and of buffers. Each is the descriptor that it will become.

use std::sync::Arc;

use ash::vk;
use gpufs_texture::{Component, Format, Texture};

use super::{Image, format};
use crate::abi::{Handle, Out, Unused, create};
use crate::descriptor::Descriptor;
use crate::error::{Result, fail};
use crate::memory::Buffer;

pub struct View {
    pub descriptor: Descriptor,
    /// What a render pass clears: the first level of each of its image's planes.
    pub targets: Vec<Target>,
}

pub struct Target {
    pub aspect: vk::ImageAspectFlags,
    pub format: Format,
    /// Of its first layer, or slice. The others follow.
    pub address: u64,
    pub size: [u32; 2],
}

fn known(format: vk::Format) -> Result<Format> {
    format::known(format)
        .map_err(|cause| fail(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, format_args!("cannot make a view: {cause}")))
}

impl View {
    /// One that no shader could take, as only an attachment may be, is the null descriptor.
    fn new(bytes: &Buffer, offset: u64, image: gpufs_texture::Image) -> Self {
        let view = |image: gpufs_texture::Image| Descriptor {
            image: Some(Arc::new(image)),
            ..Descriptor::of(bytes, offset, image.texture.bytes())
        };
        Self { descriptor: image.checked().map(view).unwrap_or_default(), targets: Vec::new() }
    }
}

pub fn create_image_view(_: Unused, info: &vk::ImageViewCreateInfo, _: Unused, out: Out<Handle<View>>) -> Result {
    // SAFETY: it is the program's handle.
    let (image, range) = (unsafe { Handle::<Image>::of(info.image) }, &info.subresource_range);
    let (mut texture, offset) = image.plane(range.aspect_mask);
    if range.aspect_mask == vk::ImageAspectFlags::COLOR {
        texture.format = known(info.format)?;
    }
    let vk::ComponentMapping { r, g, b, a } = info.components;
    let chosen = [r, g, b, a].map(|component| Component::from_number(component.as_raw() as u32));
    let swizzle = std::array::from_fn(|channel| chosen[channel].unwrap_or(Component::IDENTITY[channel]));
    let target = |aspect| {
        let ((plane, start), level) = (image.plane(aspect), range.base_mip_level);
        let format = if aspect == vk::ImageAspectFlags::COLOR { texture.format } else { plane.format };
        let [width, height, _] = plane.level_size(level);
        let before = u64::from(range.base_array_layer) * u64::from(width * height) * u64::from(format.bytes());
        Target {
            aspect,
            format,
            address: image.bytes.address(start + plane.offset(level, 0) + before),
            size: [width, height],
        }
    };
    let view = View::new(&image.bytes, offset, gpufs_texture::Image { swizzle, ..Image::part(texture, range) });
    create(out, View { targets: Image::aspects(image.all_aspects()).map(target).collect(), ..view })
}

pub fn create_buffer_view(_: Unused, info: &vk::BufferViewCreateInfo, _: Unused, out: Out<Handle<View>>) -> Result {
    // SAFETY: it is the program's handle.
    let (buffer, format) = (unsafe { Handle::<Buffer>::of(info.buffer) }, known(info.format)?);
    let texels = (buffer.extent(info.offset, info.range) / u64::from(format.bytes())).min(gpufs_texture::MAX_TEXELS);
    let image = gpufs_texture::Image { overrides_format: true, ..Texture::new(format, [texels as u32, 1, 1]).into() };
    create(out, View::new(&buffer, info.offset, image))
}
