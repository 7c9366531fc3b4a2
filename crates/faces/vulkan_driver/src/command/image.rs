//! Copies and clears of images, as copies and fills of their rows.

use ash::vk;
use gpufs_shm::aql::Operation;
use gpufs_texture::Class;

use super::{CommandBuffer, Recording};
use crate::abi::{Handle, items};
use crate::image::Image;
use crate::memory::Buffer;

/// A clear sends this much of its texels, and doubles that until it is done. Every texel's size divides it.
const CLEAR_SEED_BYTES: u64 = 1024;

/// A box of texels in memory.
#[derive(Clone, Copy)]
struct Area {
    address: u64,
    /// From one texel, one row and one slice to the next.
    pitches: [u64; 3],
}

impl Area {
    /// Layers are its slices. Also gives how many layers `part` has.
    fn in_image(
        image: &Image,
        aspect: vk::ImageAspectFlags,
        part: &vk::ImageSubresourceLayers,
        at: vk::Offset3D,
    ) -> (Self, u32) {
        let (texture, start) = image.plane(aspect);
        let ([width, height, _], texel) =
            (texture.level_size(part.mip_level).map(u64::from), texture.format.bytes().into());
        let pitches = [texel, texel * width, texel * width * height];
        let within: u64 = [at.x, at.y, at.z].into_iter().zip(pitches).map(|(index, pitch)| index as u64 * pitch).sum();
        let address = image.bytes.address(start + texture.offset(part.mip_level, part.base_array_layer) + within);
        (Self { address, pitches }, part.layer_count.min(texture.layers - part.base_array_layer))
    }
}

impl Recording {
    /// Rows that follow each other on both sides go in one packet.
    fn copy_box(&mut self, from: Area, to: Area, counts: [u32; 3]) {
        let mut counts = counts.map(u64::from);
        let mut size = from.pitches[0];
        for (axis, count) in counts.iter_mut().enumerate() {
            if *count > 1 && [from.pitches[axis], to.pitches[axis]] != [size; 2] {
                break;
            }
            size *= std::mem::replace(count, 1);
        }
        for (row, slice) in
            (0..counts[2]).flat_map(|slice| (0..counts[1]).map(move |row| (row, slice))).filter(|_| size > 0)
        {
            let [source, destination] =
                [from, to].map(|area| area.address + row * area.pitches[1] + slice * area.pitches[2]);
            self.packet(Operation::Copy { destination, source, size }, &[]);
        }
    }

    fn copy_with_buffer(&mut self, buffer: &Buffer, image: &Image, region: &vk::BufferImageCopy2, is_upload: bool) {
        let (part, vk::Extent3D { width, height, depth }) = (&region.image_subresource, region.image_extent);
        let (texels, layers) = Area::in_image(image, part.aspect_mask, part, region.image_offset);
        let row = texels.pitches[0] * u64::from(region.buffer_row_length.max(width));
        let pitches = [texels.pitches[0], row, row * u64::from(region.buffer_image_height.max(height))];
        let bytes = Area { address: buffer.address(region.buffer_offset), pitches };
        let (from, to) = if is_upload { (bytes, texels) } else { (texels, bytes) };
        self.copy_box(from, to, [width, height, depth * layers]);
    }

    fn copy_image(&mut self, from: &Image, to: &Image, region: &vk::ImageCopy2) {
        let vk::Extent3D { width, height, depth } = region.extent;
        for aspect in Image::aspects(region.src_subresource.aspect_mask) {
            let (source, layers) = Area::in_image(from, aspect, &region.src_subresource, region.src_offset);
            let (destination, _) = Area::in_image(to, aspect, &region.dst_subresource, region.dst_offset);
            self.copy_box(source, destination, [width, height, if from.is_3d { depth } else { layers }]);
        }
    }

    /// `colour` gives the value for a class of format.
    fn clear(&mut self, image: &Image, ranges: &[vk::ImageSubresourceRange], colour: impl Fn(Class) -> [f64; 4]) {
        for (range, aspect) in
            ranges.iter().flat_map(|range| Image::aspects(range.aspect_mask).map(move |it| (range, it)))
        {
            let (texture, start) = image.plane(aspect);
            let (part, mut texel) = (Image::part(texture, range), vec![0; texture.format.bytes() as usize]);
            texture.format.encode(colour(texture.format.class()), &mut texel);
            for level in 0..part.levels {
                let texels: u64 = part.extent(level).map(u64::from).iter().product();
                self.repeat(&texel, image.bytes.address(start + part.offset(level)), texels * texel.len() as u64);
            }
        }
    }

    pub(super) fn repeat(&mut self, texel: &[u8], destination: u64, size: u64) {
        if size == 0 {
            return;
        }
        let seed = texel.repeat(CLEAR_SEED_BYTES as usize / texel.len());
        let words = seed.as_chunks::<4>().0;
        if (destination | size).is_multiple_of(4) && words.iter().all(|word| *word == words[0]) {
            return self.packet(Operation::Fill { destination, pattern: u32::from_le_bytes(words[0]), size }, &[]);
        }
        let mut done = size.min(CLEAR_SEED_BYTES);
        self.packet(Operation::Copy { destination, source: 0, size: done }, &seed[..done as usize]);
        while done < size {
            let more = done.min(size - done);
            self.packet(Operation::Copy { destination: destination + done, source: destination, size: more }, &[]);
            done += more;
        }
    }
}

/// The structure of a command's second version, from that of its first.
macro_rules! widen {
    ($from:expr => $to:ident: $($field:ident)*) => { vk::$to { $($field: $from.$field,)* ..Default::default() } };
}
pub(super) use widen;

fn copy_with_buffer(
    commands: &CommandBuffer,
    buffer: &Buffer,
    image: &Image,
    regions: &[vk::BufferImageCopy],
    is_upload: bool,
) {
    for region in regions {
        let region = widen!(region => BufferImageCopy2: buffer_offset buffer_row_length buffer_image_height image_subresource image_offset image_extent);
        commands.recording.lock().copy_with_buffer(buffer, image, &region, is_upload);
    }
}

pub fn cmd_copy_buffer_to_image(
    commands: &CommandBuffer,
    buffer: &Buffer,
    image: &Image,
    _: vk::ImageLayout,
    count: u32,
    regions: *const vk::BufferImageCopy,
) {
    // SAFETY: it is the program's counted array.
    copy_with_buffer(commands, buffer, image, unsafe { items(regions, count) }, true);
}

pub fn cmd_copy_image_to_buffer(
    commands: &CommandBuffer,
    image: &Image,
    _: vk::ImageLayout,
    buffer: &Buffer,
    count: u32,
    regions: *const vk::BufferImageCopy,
) {
    // SAFETY: it is the program's counted array.
    copy_with_buffer(commands, buffer, image, unsafe { items(regions, count) }, false);
}

pub fn cmd_copy_buffer_to_image2(commands: &CommandBuffer, info: &vk::CopyBufferToImageInfo2) {
    // SAFETY: these are the program's handles and counted array.
    let (buffer, image, regions) =
        unsafe { (Handle::of(info.src_buffer), Handle::of(info.dst_image), items(info.p_regions, info.region_count)) };
    regions.iter().for_each(|region| commands.recording.lock().copy_with_buffer(&buffer, &image, region, true));
}

pub fn cmd_copy_image_to_buffer2(commands: &CommandBuffer, info: &vk::CopyImageToBufferInfo2) {
    // SAFETY: these are the program's handles and counted array.
    let (buffer, image, regions) =
        unsafe { (Handle::of(info.dst_buffer), Handle::of(info.src_image), items(info.p_regions, info.region_count)) };
    regions.iter().for_each(|region| commands.recording.lock().copy_with_buffer(&buffer, &image, region, false));
}

pub fn cmd_copy_image(
    commands: &CommandBuffer,
    from: &Image,
    _: vk::ImageLayout,
    to: &Image,
    _: vk::ImageLayout,
    count: u32,
    regions: *const vk::ImageCopy,
) {
    // SAFETY: it is the program's counted array.
    for region in unsafe { items(regions, count) } {
        let region = widen!(region => ImageCopy2: src_subresource src_offset dst_subresource dst_offset extent);
        commands.recording.lock().copy_image(from, to, &region);
    }
}

pub fn cmd_copy_image2(commands: &CommandBuffer, info: &vk::CopyImageInfo2) {
    // SAFETY: these are the program's handles and counted array.
    let (from, to, regions) =
        unsafe { (Handle::of(info.src_image), Handle::of(info.dst_image), items(info.p_regions, info.region_count)) };
    regions.iter().for_each(|region| commands.recording.lock().copy_image(&from, &to, region));
}

/// `value` is a `VkClearColorValue`.
pub(super) fn clear_colour(value: &[u32; 4], class: Class) -> [f64; 4] {
    value.map(|bits| match class {
        Class::Float => f32::from_bits(bits).into(),
        Class::Uint => bits.into(),
        Class::Sint => f64::from(bits as i32),
    })
}

pub(super) fn clear_depth_stencil(value: &vk::ClearDepthStencilValue, class: Class) -> [f64; 4] {
    [if class == Class::Float { f64::from(value.depth) } else { f64::from(value.stencil as u8) }; 4]
}

pub fn cmd_clear_color_image(
    commands: &CommandBuffer,
    image: &Image,
    _: vk::ImageLayout,
    value: &[u32; 4],
    count: u32,
    ranges: *const vk::ImageSubresourceRange,
) {
    let colour = |class| clear_colour(value, class);
    // SAFETY: it is the program's counted array.
    commands.recording.lock().clear(image, unsafe { items(ranges, count) }, colour);
}

pub fn cmd_clear_depth_stencil_image(
    commands: &CommandBuffer,
    image: &Image,
    _: vk::ImageLayout,
    value: &vk::ClearDepthStencilValue,
    count: u32,
    ranges: *const vk::ImageSubresourceRange,
) {
    let colour = |class| clear_depth_stencil(value, class);
    // SAFETY: it is the program's counted array.
    commands.recording.lock().clear(image, unsafe { items(ranges, count) }, colour);
}
