//! Blits, as dispatches of a shader that samples one image and writes the other.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ash::vk;
use gpufs_library::CompileOptions;
use gpufs_library::raw::{Code, Footprint, Source};
use gpufs_shm::aql::Operation;
use gpufs_texture::{Class, Descriptor, Encoding, Filter, Format, Sampler};
use parking_lot::Mutex;

use super::CommandBuffer;
use super::dispatch::binding;
use super::image::widen;
use crate::abi::{Handle, items};
use crate::device::Device;
use crate::error::say;
use crate::image::Image;

const SHADER: &str = include_str!("blit.spvasm");
const WORKGROUP: [u16; 3] = [32, 2, 1];

/// By the class of the texels, and whether the source and the target are 3-D.
#[derive(Default)]
pub struct BlitKernels(Mutex<HashMap<(Class, [bool; 2]), Code>>);

fn kernel(device: &Device, class: Class, are_3d: [bool; 2]) -> gpufs_library::Result<u64> {
    match device.blit_kernels.0.lock().entry((class, are_3d)) {
        Entry::Occupied(known) => known.get().compile(),
        Entry::Vacant(place) => {
            let [from, to] = are_3d.map(|is_3d| if is_3d { "3D 0 0" } else { "2D 0 1" });
            let text = SHADER.replace("SCALAR", class.name()).replace("FROM", from).replace("TO", to);
            let code = device.context.code(Source {
                name: "the driver's own shader for blits",
                spirv: text.as_bytes(),
                specialization: &Default::default(),
                entry: "main",
                options: &CompileOptions::default(),
                footprint: Footprint { writable: vec![false, true], follows_addresses: false },
                is_doubtful: false,
            });
            place.insert(code?).compile()
        }
    }
}

/// One side of a blit, and its bytes as a binding.
fn side(
    image: &Image,
    aspect: vk::ImageAspectFlags,
    part: &vk::ImageSubresourceLayers,
) -> (gpufs_texture::Image, [u8; 16]) {
    let (mut texture, start) = image.plane(aspect);
    // Depths are never filtered or converted, so their bits go as they are.
    if aspect != vk::ImageAspectFlags::COLOR {
        texture.format = Format::of_array(Encoding::Uint, 8 * texture.format.bytes(), 1).unwrap_or(texture.format);
    }
    let range = vk::ImageSubresourceRange::default().base_mip_level(part.mip_level).level_count(1);
    let range = range.base_array_layer(part.base_array_layer).layer_count(part.layer_count);
    (Image::part(texture, &range), binding(image.bytes.address(start), texture.bytes()))
}

fn blit(commands: &CommandBuffer, images: [&Image; 2], region: &vk::ImageBlit2, filter: vk::Filter) {
    let corners = |offsets: [vk::Offset3D; 2]| offsets.map(|at| [at.x, at.y, at.z].map(f64::from));
    let ([from, from_end], [to, to_end]) = (corners(region.src_offsets), corners(region.dst_offsets));
    let filter = if filter == vk::Filter::NEAREST { Filter::Nearest } else { Filter::Linear };
    let sampler = Sampler { magnify: filter, minify: filter, ..Sampler::default() };
    for aspect in Image::aspects(region.src_subresource.aspect_mask) {
        let (source, source_bytes) = side(images[0], aspect, &region.src_subresource);
        let (target, target_bytes) = side(images[1], aspect, &region.dst_subresource);
        let (mut grid, mut push) = ([0; 3], [[0; 4]; 3]);
        for axis in 0..3 {
            let (first, scale) =
                (to[axis].min(to_end[axis]), (from_end[axis] - from[axis]) / (to_end[axis] - to[axis]));
            let size = f64::from(source.extent(0)[axis]);
            let (origin, step) = match axis {
                2 if !images[0].is_3d => (0.0, 1.0),
                _ => ((from[axis] + (first + 0.5 - to[axis]) * scale) / size, scale / size),
            };
            grid[axis] =
                if axis == 2 && !images[1].is_3d { target.layers } else { (to_end[axis] - to[axis]).abs() as u32 };
            [push[0][axis], push[1][axis], push[2][axis]] =
                [first as u32, (origin as f32).to_bits(), (step as f32).to_bits()];
        }
        let Some(device) = images[0].device.upgrade().filter(|_| !grid.contains(&0)) else { return };
        let mut recording = commands.recording.lock();
        let handle = match kernel(&device, source.texture.format.class(), images.map(|image| image.is_3d)) {
            Ok(handle) => handle,
            Err(cause) => {
                recording.has_failed = true;
                return say(format_args!("cannot blit an image: {cause}"));
            }
        };
        let descriptors = [source, target].map(|image| Descriptor { image: Some(image), sampler }.to_bytes());
        let push = Vec::from_iter(push.as_flattened().iter().flat_map(|word| word.to_le_bytes()));
        let kernargs = [&source_bytes, &target_bytes, descriptors.as_flattened(), &push[..]].concat();
        recording.packet(Operation::dispatch(handle, 0, WORKGROUP, grid), &kernargs);
        recording.may_overlap = false;
    }
}

#[expect(clippy::too_many_arguments, reason = "they are Vulkan's")]
pub fn cmd_blit_image(
    commands: &CommandBuffer,
    from: &Image,
    _: vk::ImageLayout,
    to: &Image,
    _: vk::ImageLayout,
    count: u32,
    regions: *const vk::ImageBlit,
    filter: vk::Filter,
) {
    // SAFETY: it is the program's counted array.
    for region in unsafe { items(regions, count) } {
        blit(
            commands,
            [from, to],
            &widen!(region => ImageBlit2: src_subresource src_offsets dst_subresource dst_offsets),
            filter,
        );
    }
}

pub fn cmd_blit_image2(commands: &CommandBuffer, info: &vk::BlitImageInfo2) {
    // SAFETY: these are the program's handles and counted array.
    let (from, to, regions) =
        unsafe { (Handle::of(info.src_image), Handle::of(info.dst_image), items(info.p_regions, info.region_count)) };
    regions.iter().for_each(|region| blit(commands, [&from, &to], region, info.filter));
}
