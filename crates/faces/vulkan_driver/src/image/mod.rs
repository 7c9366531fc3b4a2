//! Images. Each is a texture in a range of its memory, whatever its tiling and its layout.

pub mod format;
pub mod sampler;
pub mod view;

use std::sync::{Arc, Weak};

use ash::vk;
use gpufs_texture::{Format, Texture};

use crate::abi::{Handle, Out, Unused, create, items};
use crate::device::Device;
use crate::error::{Result, fail};
use crate::memory::{self, Buffer, Memory};

pub struct Image {
    texture: Texture,
    pub is_3d: bool,
    pub bytes: Buffer,
    pub device: Weak<Device>,
}

impl Image {
    /// That aspect as a texture of its own, and its offset in the image's bytes.
    pub fn plane(&self, aspect: vk::ImageAspectFlags) -> (Texture, u64) {
        self.texture.plane(aspect == vk::ImageAspectFlags::STENCIL)
    }

    pub fn all_aspects(&self) -> vk::ImageAspectFlags {
        use vk::ImageAspectFlags as Aspect;
        match self.texture.format {
            Format::Stencil8 => Aspect::STENCIL,
            format if format.planes().is_some() => Aspect::DEPTH | Aspect::STENCIL,
            format if format.has_depth() => Aspect::DEPTH,
            _ => Aspect::COLOR,
        }
    }

    /// Each of these aspects by itself.
    pub fn aspects(mask: vk::ImageAspectFlags) -> impl Iterator<Item = vk::ImageAspectFlags> {
        use vk::ImageAspectFlags as Aspect;
        [Aspect::COLOR, Aspect::DEPTH, Aspect::STENCIL].into_iter().filter(move |&aspect| mask.contains(aspect))
    }

    /// What a range comes to in a texture of this image. `VK_REMAINING_MIP_LEVELS` and its twin become counts.
    pub fn part(texture: Texture, range: &vk::ImageSubresourceRange) -> gpufs_texture::Image {
        let (first_level, first_layer) = (range.base_mip_level, range.base_array_layer);
        let levels = range.level_count.min(texture.levels.saturating_sub(first_level));
        let layers = range.layer_count.min(texture.layers.saturating_sub(first_layer));
        gpufs_texture::Image { first_level, levels, first_layer, layers, overrides_format: true, ..texture.into() }
    }
}

fn texture_of(info: &vk::ImageCreateInfo) -> std::result::Result<Texture, String> {
    let (format, vk::Extent3D { width, height, depth }) = (format::known(info.format)?, info.extent);
    if info.samples != vk::SampleCountFlags::TYPE_1 {
        return Err("multisampling is not supported".into());
    }
    let texture = Texture { format, size: [width, height, depth], layers: info.array_layers, levels: info.mip_levels };
    texture.checked().map_err(|cause| cause.to_string())
}

pub fn create_image(device: Handle<Device>, info: &vk::ImageCreateInfo, _: Unused, out: Out<Handle<Image>>) -> Result {
    let refuse = |cause| fail(vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, format_args!("cannot make an image: {cause}"));
    let (texture, is_3d) = (texture_of(info).map_err(refuse)?, info.image_type == vk::ImageType::TYPE_3D);
    create(out, Image { texture, is_3d, bytes: Buffer::new(texture.bytes()), device: Arc::downgrade(&device.share()) })
}

pub fn get_image_memory_requirements(device: Unused, image: &Image, out: Out<vk::MemoryRequirements>) {
    memory::get_buffer_memory_requirements(device, &image.bytes, out);
}

pub fn get_image_memory_requirements2(
    _: Unused,
    info: &vk::ImageMemoryRequirementsInfo2,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: it is the program's handle.
    memory::fill_requirements(unsafe { Handle::<Image>::of(info.image) }.texture.bytes(), out);
}

pub fn get_device_image_memory_requirements(
    _: Unused,
    info: &vk::DeviceImageMemoryRequirements,
    out: &mut vk::MemoryRequirements2,
) {
    // SAFETY: it is the program's structure.
    memory::fill_requirements(texture_of(unsafe { &*info.p_create_info }).map_or(0, |texture| texture.bytes()), out);
}

pub fn bind_image_memory(device: Unused, image: &Image, memory: Handle<Memory>, offset: u64) -> Result {
    memory::bind_buffer_memory(device, &image.bytes, memory, offset)
}

pub fn bind_image_memory2(device: Unused, count: u32, infos: *const vk::BindImageMemoryInfo) -> Result {
    // SAFETY: it is the program's counted array, of its handles.
    unsafe { items(infos, count) }.iter().try_for_each(|info| unsafe {
        bind_image_memory(device, &Handle::of(info.image), Handle::of(info.memory), info.memory_offset)
    })
}

pub fn get_image_subresource_layout(
    _: Unused,
    image: &Image,
    part: &vk::ImageSubresource,
    out: Out<vk::SubresourceLayout>,
) {
    let ((texture, start), level) = (image.plane(part.aspect_mask), part.mip_level);
    let [width, height, depth] = texture.level_size(level).map(u64::from);
    let row_pitch = width * u64::from(texture.format.bytes());
    let (offset, depth_pitch) = (start + texture.offset(level, part.array_layer), row_pitch * height);
    let size = depth_pitch * depth;
    out.write(vk::SubresourceLayout { offset, size, row_pitch, array_pitch: size, depth_pitch });
}
