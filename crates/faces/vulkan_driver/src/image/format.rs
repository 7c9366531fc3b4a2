//! What each format can do.

use ash::vk::{self, FormatFeatureFlags2 as Can, ImageUsageFlags as Usage};
use gpufs_texture::{Class, Encoding, Format, MAX_TEXELS};

use crate::abi::{Out, extension, output};
use crate::error::Result;
use crate::physical::PhysicalDevice;

pub const MAX_SIDE: u32 = 16384;
/// Also the most layers.
pub const MAX_DEPTH: u32 = 2048;

/// The error is a sentence.
pub fn known(format: vk::Format) -> std::result::Result<Format, String> {
    let is_within = |first: vk::Format, last: vk::Format| (first.as_raw()..=last.as_raw()).contains(&format.as_raw());
    if is_within(vk::Format::BC1_RGB_UNORM_BLOCK, vk::Format::ASTC_12X12_SRGB_BLOCK) {
        return Err(format!("{format:?} is compressed, and BC, ETC2 and ASTC formats are not supported"));
    }
    // On a little-endian processor these are the same bytes, and Vulkan numbers both rows alike.
    let is_twin = is_within(vk::Format::A8B8G8R8_UNORM_PACK32, vk::Format::A8B8G8R8_SRGB_PACK32);
    let shift =
        if is_twin { vk::Format::A8B8G8R8_UNORM_PACK32.as_raw() - vk::Format::R8G8B8A8_UNORM.as_raw() } else { 0 };
    Format::from_number((format.as_raw() - shift) as u32)
        .filter(|&it| it != Format::Rgba16Fixed)
        .ok_or_else(|| format!("the format {format:?} is not supported"))
}

impl PhysicalDevice {
    /// For images of either tiling, and for buffers.
    fn format_features(&self, format: vk::Format) -> [Can; 2] {
        let Ok(format) = known(format) else { return [Can::empty(); 2] };
        let (is_colour, is_float) = (!format.has_depth() && format != Format::Stencil8, format.class() == Class::Float);
        let is_plain = is_colour && !matches!(format.encoding(), Encoding::Srgb | Encoding::SharedExponent);
        let (is_word, claims) =
            (is_plain && format.array_bits() == Some(32) && format.channels() == 1, self.settings.claims_graphics);
        let formatless = Can::STORAGE_READ_WITHOUT_FORMAT | Can::STORAGE_WRITE_WITHOUT_FORMAT;
        let union = |table: &[(bool, Can)]| table.iter().filter(|row| row.0).fold(Can::empty(), |all, row| all | row.1);
        let images = union(&[
            (true, Can::SAMPLED_IMAGE | Can::TRANSFER_SRC | Can::TRANSFER_DST | Can::BLIT_SRC | Can::BLIT_DST),
            (is_float, Can::SAMPLED_IMAGE_FILTER_LINEAR),
            (format.has_depth(), Can::SAMPLED_IMAGE_DEPTH_COMPARISON),
            (is_plain, Can::STORAGE_IMAGE | formatless),
            (is_word, Can::STORAGE_IMAGE_ATOMIC),
            // Without attachments Dawn takes no device, and wgpu warns of it.
            (claims && !is_colour, Can::DEPTH_STENCIL_ATTACHMENT),
            (claims && is_colour, Can::COLOR_ATTACHMENT),
            (claims && is_colour && is_float, Can::COLOR_ATTACHMENT_BLEND),
        ]);
        let buffers = union(&[
            (is_plain, Can::UNIFORM_TEXEL_BUFFER | Can::STORAGE_TEXEL_BUFFER | formatless),
            (is_word, Can::STORAGE_TEXEL_BUFFER_ATOMIC),
        ]);
        self.narrowed(format, [images, buffers])
    }

    /// Takes away what a GPU cannot do. Copies and clears only move bytes, and a blit is a shader.
    fn narrowed(&self, format: Format, [images, buffers]: [Can; 2]) -> [Can; 2] {
        let device = self.capabilities();
        if device.gpu.is_none() {
            return [images, buffers];
        }
        let find = |list: &[(String, u64)], format: Format| {
            Can::from_raw(list.iter().find(|known| known.0 == format.name()).map_or(0, |known| known.1))
        };
        let own = find(&device.image_formats, format.planes().map_or(format, |[depth, _]| depth));
        let is_colour = !format.has_depth() && format != Format::Stencil8;

        let mut has = own & !(Can::BLIT_SRC | Can::BLIT_DST);
        if !is_colour || own.contains(Can::SAMPLED_IMAGE) {
            has |= Can::BLIT_SRC;
        }
        if !is_colour || own.contains(Can::STORAGE_IMAGE | Can::STORAGE_WRITE_WITHOUT_FORMAT) {
            has |= Can::BLIT_DST;
        }
        let attachments = Can::COLOR_ATTACHMENT | Can::COLOR_ATTACHMENT_BLEND | Can::DEPTH_STENCIL_ATTACHMENT;
        [
            images & (has | attachments | Can::TRANSFER_SRC | Can::TRANSFER_DST),
            buffers & find(&device.texel_formats, format),
        ]
    }

    fn format(&self, format: vk::Format) -> vk::FormatProperties {
        let narrow = |wide: Can| vk::FormatFeatureFlags::from_raw(wide.as_raw() as u32 & i32::MAX as u32);
        let [images, buffer_features] = self.format_features(format).map(narrow);
        vk::FormatProperties { linear_tiling_features: images, optimal_tiling_features: images, buffer_features }
    }

    fn image_format(&self, info: &vk::PhysicalDeviceImageFormatInfo2) -> Option<vk::ImageFormatProperties> {
        use vk::ImageCreateFlags as Flags;
        let [has, _] = self.format_features(info.format);
        let needs = [
            (Usage::SAMPLED, Can::SAMPLED_IMAGE),
            (Usage::STORAGE, Can::STORAGE_IMAGE),
            (Usage::COLOR_ATTACHMENT, Can::COLOR_ATTACHMENT),
            (Usage::DEPTH_STENCIL_ATTACHMENT, Can::DEPTH_STENCIL_ATTACHMENT),
            (Usage::INPUT_ATTACHMENT, Can::COLOR_ATTACHMENT | Can::DEPTH_STENCIL_ATTACHMENT),
        ];
        // With extended usage, it is the views' formats that count.
        let lacks = |(usage, feature)| info.usage.contains(usage) && !has.intersects(feature);
        let is_usable =
            !has.is_empty() && (info.flags.contains(Flags::EXTENDED_USAGE) || !needs.into_iter().any(lacks));
        let is_external =
            extension::<vk::PhysicalDeviceExternalImageFormatInfo>(info).is_some_and(|it| !it.handle_type.is_empty());
        let unknown = Flags::SPARSE_BINDING
            | Flags::SPARSE_RESIDENCY
            | Flags::SPARSE_ALIASED
            | Flags::PROTECTED
            | Flags::DISJOINT;
        let limits = self.limits();
        let side = if info.flags.contains(Flags::CUBE_COMPATIBLE) {
            limits.max_image_dimension_cube
        } else {
            limits.max_image_dimension2_d
        };
        let ([width, height, depth], max_array_layers) = match info.ty {
            _ if !is_usable || is_external || info.flags.intersects(unknown) => return None,
            vk::ImageType::TYPE_1D => ([limits.max_image_dimension1_d, 1, 1], limits.max_image_array_layers),
            vk::ImageType::TYPE_2D => ([side, side, 1], limits.max_image_array_layers),
            _ => ([limits.max_image_dimension3_d; 3], 1),
        };
        Some(vk::ImageFormatProperties {
            max_extent: vk::Extent3D { width, height, depth },
            max_mip_levels: width.ilog2() + 1,
            max_array_layers,
            sample_counts: vk::SampleCountFlags::TYPE_1,
            max_resource_size: ((MAX_TEXELS + 1) * u64::from(known(info.format).ok()?.bytes()))
                .min(self.max_allocation_bytes().max(1 << 31)),
        })
    }
}

pub fn get_format_properties(device: &PhysicalDevice, format: vk::Format, out: Out<vk::FormatProperties>) {
    out.write(device.format(format));
}

pub fn get_format_properties2(device: &PhysicalDevice, format: vk::Format, out: &mut vk::FormatProperties2) {
    out.format_properties = device.format(format);
    if let Some(wide) = output::<vk::FormatProperties3>(out) {
        let [images, buffers] = device.format_features(format);
        (wide.linear_tiling_features, wide.optimal_tiling_features, wide.buffer_features) = (images, images, buffers);
    }
}

pub fn get_image_format_properties(
    device: &PhysicalDevice,
    format: vk::Format,
    ty: vk::ImageType,
    tiling: vk::ImageTiling,
    usage: Usage,
    flags: vk::ImageCreateFlags,
    out: Out<vk::ImageFormatProperties>,
) -> Result {
    let found = device.image_format(&vk::PhysicalDeviceImageFormatInfo2 {
        format,
        ty,
        tiling,
        usage,
        flags,
        ..Default::default()
    });
    out.write(found.unwrap_or_default());
    found.map(drop).ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)
}

pub fn get_image_format_properties2(
    device: &PhysicalDevice,
    info: &vk::PhysicalDeviceImageFormatInfo2,
    out: &mut vk::ImageFormatProperties2,
) -> Result {
    let found = device.image_format(info);
    out.image_format_properties = found.unwrap_or_default();
    output::<vk::ExternalImageFormatProperties>(out)
        .into_iter()
        .for_each(|it| it.external_memory_properties = Default::default());
    found.map(drop).ok_or(vk::Result::ERROR_FORMAT_NOT_SUPPORTED)
}
