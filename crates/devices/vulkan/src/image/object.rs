//! A `VkImage` with the memory behind it.

use std::sync::Arc;

use ash::vk::{self, FormatFeatureFlags2 as Can, ImageUsageFlags as Usage};
use gpufs_device::{Charge, Error, Meter, Result};
use gpufs_texture::{Dimension, Format, Texture};
use parking_lot::Mutex;

use crate::driver::{Logical, exit};
use crate::memory::{Allocation, Purpose, Source, Span};

/// The most that is kept of copies that no submit is using.
const MAX_SPARE_BYTES: u64 = 256 << 20;
const MAX_SPARES: usize = 64;
/// Of one buffer.
const MAX_ALIASES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub texture: Texture,
    pub dimension: Dimension,
}

pub struct GpuImage {
    pub device: Arc<Logical>,
    pub handle: vk::Image,
    pub shape: Shape,
    /// What it is in until its first barrier.
    pub first_layout: vk::ImageLayout,
    /// What its format can do, with its tiling.
    pub features: Can,
    /// With the padding that the driver adds.
    bytes: u64,
    allocation: Option<Arc<Allocation>>,
}

impl GpuImage {
    /// With no memory yet. `None` if the driver has no such image.
    fn new(
        device: &Arc<Logical>,
        shape: Shape,
        tiling: vk::ImageTiling,
        external: vk::ExternalMemoryHandleTypeFlags,
    ) -> Result<Option<(GpuImage, vk::MemoryRequirements)>> {
        let (Texture { format, size: [width, height, depth], layers, levels }, adapter) =
            (shape.texture, &device.adapter);
        let (format, is_linear) = (vk::Format::from_raw(format as i32), tiling == vk::ImageTiling::LINEAR);
        let features = adapter.format_features(format)[usize::from(!is_linear)];
        let uses = [(Can::SAMPLED_IMAGE, Usage::SAMPLED), (Can::STORAGE_IMAGE, Usage::STORAGE)];
        let uses = uses.into_iter().filter(|&(feature, _)| features.contains(feature));
        let usage = uses.fold(Usage::TRANSFER_SRC | Usage::TRANSFER_DST, |all, (_, more)| all | more);
        let (ty, flags) = match shape.dimension {
            Dimension::One | Dimension::Buffer => (vk::ImageType::TYPE_1D, vk::ImageCreateFlags::empty()),
            Dimension::Two => (vk::ImageType::TYPE_2D, vk::ImageCreateFlags::empty()),
            Dimension::Three => (vk::ImageType::TYPE_3D, vk::ImageCreateFlags::empty()),
            Dimension::Cube => (vk::ImageType::TYPE_2D, vk::ImageCreateFlags::CUBE_COMPATIBLE),
        };

        let mut handle_type = vk::PhysicalDeviceExternalImageFormatInfo::default().handle_type(external);
        let question = vk::PhysicalDeviceImageFormatInfo2::default().format(format).ty(ty).tiling(tiling);
        let mut question = question.usage(usage).flags(flags);
        let mut sharing = vk::ExternalImageFormatProperties::default();
        let mut answer = vk::ImageFormatProperties2::default();
        // NVIDIA's driver has no image at all for an empty handle type.
        if !external.is_empty() {
            (question, answer) = (question.push_next(&mut handle_type), answer.push_next(&mut sharing));
        }
        // SAFETY: it only reads.
        let asked = unsafe {
            adapter.instance.get_physical_device_image_format_properties2(adapter.handle, &question, &mut answer)
        };
        let most = answer.image_format_properties;
        let vk::Extent3D { width: x, height: y, depth: z } = most.max_extent;
        let limits =
            [(width, x), (height, y), (depth, z), (layers, most.max_array_layers), (levels, most.max_mip_levels)];
        let shares = sharing.external_memory_properties.external_memory_features;
        if asked.is_err()
            || limits.into_iter().any(|(needed, limit)| needed > limit)
            || shape.texture.bytes() > most.max_resource_size
            || !external.is_empty()
                && (shares.is_empty() || shares.contains(vk::ExternalMemoryFeatureFlags::DEDICATED_ONLY))
        {
            return Ok(None);
        }

        let keeps_bytes = is_linear && external.is_empty();
        let first_layout = if keeps_bytes { vk::ImageLayout::PREINITIALIZED } else { vk::ImageLayout::UNDEFINED };
        let mut handle_types = vk::ExternalMemoryImageCreateInfo::default().handle_types(external);
        let mut info =
            vk::ImageCreateInfo::default().flags(flags).image_type(ty).format(format).tiling(tiling).usage(usage);
        info = info.extent(vk::Extent3D { width, height, depth }).mip_levels(levels).array_layers(layers);
        info = info.samples(vk::SampleCountFlags::TYPE_1).initial_layout(first_layout);
        if !external.is_empty() {
            info = info.push_next(&mut handle_types);
        }
        // SAFETY: the driver has just said that it has such an image.
        let handle = device.check("make an image", unsafe { device.create_image(&info, None) })?;
        // SAFETY: it only reads.
        let needs = unsafe { device.get_image_memory_requirements(handle) };
        let (device, bytes) = (device.clone(), needs.size);
        Ok(Some((GpuImage { device, handle, shape, first_layout, features, bytes, allocation: None }, needs)))
    }

    fn bind(mut self, allocation: Arc<Allocation>, offset: u64) -> Result<Arc<GpuImage>> {
        // SAFETY: callers choose the type, the offset and the length by the image's requirements.
        let bound = unsafe { self.device.bind_image_memory(self.handle, allocation.handle, offset) };
        self.allocation = Some(allocation);
        self.device.check("give an image its memory", bound).map(|()| Arc::new(self))
    }

    /// One that is the span's very bytes, if the driver would lay it out so.
    fn alias(span: &Span, shape: Shape) -> Result<Option<Arc<GpuImage>>> {
        let (device, (allocation, start)) = (&span.storage.buffer.device, span.storage.place());
        // An image on shared memory starts with undefined contents. These drivers are known to leave a linear one's alone.
        let is_known =
            [vk::DriverId::MESA_LLVMPIPE, vk::DriverId::NVIDIA_PROPRIETARY].contains(&device.adapter.v12.driver_id);
        if !allocation.external.is_empty() && !is_known {
            return Ok(None);
        }
        let Some((image, needs)) = Self::new(device, shape, vk::ImageTiling::LINEAR, allocation.external)? else {
            return Ok(None);
        };
        let first = vk::ImageSubresource::default().aspect_mask(vk::ImageAspectFlags::COLOR);
        // SAFETY: the image is linear, and has colours.
        let layout = unsafe { device.get_image_subresource_layout(image.handle, first) };
        let row_bytes = u64::from(shape.texture.size[0] * shape.texture.format.bytes());
        let fits = (layout.offset, layout.row_pitch) == (0, row_bytes)
            && needs.memory_type_bits >> allocation.memory_type & 1 == 1
            && (start + span.offset).is_multiple_of(needs.alignment)
            && span.offset + needs.size <= span.storage.buffer.needs.size;
        fits.then(|| image.bind(allocation.clone(), start + span.offset)).transpose()
    }

    pub fn whole(&self) -> vk::ImageSubresourceRange {
        let Texture { format, layers: layer_count, levels: level_count, .. } = self.shape.texture;
        let aspect_mask = match format {
            Format::Stencil8 => vk::ImageAspectFlags::STENCIL,
            _ if format.has_depth() => vk::ImageAspectFlags::DEPTH,
            _ => vk::ImageAspectFlags::COLOR,
        };
        vk::ImageSubresourceRange { aspect_mask, level_count, layer_count, ..Default::default() }
    }
}

impl Drop for GpuImage {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: work in flight holds this value, and so does each view.
        unsafe { self.device.destroy_image(self.handle, None) };
    }
}

/// The images on one buffer's memory, by their offsets. Those that the driver would not make are remembered too.
#[derive(Default)]
pub struct Aliases(Mutex<Vec<Alias>>);

type Alias = (u64, Shape, Option<Arc<GpuImage>>);

impl Aliases {
    /// These must be the span's own. `prepare` puts a new image in the general layout.
    pub fn get(
        &self,
        span: &Span,
        shape: Shape,
        prepare: impl FnOnce(&Arc<GpuImage>) -> Result<()>,
    ) -> Result<Option<Arc<GpuImage>>> {
        let mut known = self.0.lock();
        if let Some((.., image)) = known.iter().find(|known| (known.0, known.1) == (span.offset, shape)) {
            return Ok(image.clone());
        }
        let image = GpuImage::alias(span, shape)?;
        image.as_ref().map_or(Ok(()), prepare)?;
        if known.len() == MAX_ALIASES {
            known.remove(0);
        }
        known.push((span.offset, shape, image.clone()));
        Ok(image)
    }
}

/// The images that hold copies, the oldest first. Making one takes far longer than filling it.
#[derive(Default)]
pub struct Spares(Mutex<Vec<Arc<GpuImage>>>);

impl Spares {
    /// One that nothing else is using, and the charge for its use. `None` if the driver has no such image.
    pub fn take(
        &self,
        device: &Arc<Logical>,
        shape: Shape,
        meter: &Arc<Meter>,
    ) -> Result<Option<(Arc<GpuImage>, Charge)>> {
        let mut kept = self.0.lock();
        let (charge, image) = match kept.iter().position(|image| image.shape == shape && Arc::strong_count(image) == 1)
        {
            Some(index) => (meter.charge(kept[index].bytes)?, kept.remove(index)),
            None => {
                let made = GpuImage::new(device, shape, vk::ImageTiling::OPTIMAL, Default::default())?;
                let Some((image, needs)) = made else { return Ok(None) };
                let charge = meter.charge(needs.size)?;
                let memory_type = Purpose::Device.choose(&device.adapter.memory, needs.memory_type_bits);
                let memory_type =
                    memory_type.ok_or_else(|| Error::Failed("the driver has no memory for images".into()))?;
                let allocate = || Allocation::new(device, needs.size, memory_type, Source::Fresh);
                let allocation = allocate().or_else(|_| {
                    kept.clear();
                    allocate()
                });
                (charge, image.bind(Arc::new(allocation?), 0)?)
            }
        };
        kept.push(image.clone());
        while kept.len() > MAX_SPARES || kept.iter().map(|image| image.bytes).sum::<u64>() > MAX_SPARE_BYTES {
            kept.remove(0);
        }
        Ok(Some((image, charge)))
    }
}
