//! What a kernel learns of its images and samplers only when it runs. It is a table after the push constants.
//!
//! Each binding has a header, and then a row for each level. All are 32-bit words.

use gpufs_texture::{Descriptor, MAX_LEVELS};

pub const ROW_BYTES: u32 = 16;
/// In a header. The others are the sampler's floats.
pub const LEVELS: u64 = 0;
pub const LOD_BIAS: u64 = 4;
pub const LOD_MIN: u64 = 8;
pub const LOD_MAX: u64 = 12;
/// In a level's row: the number of its first texel, and then its extent along x, y and z.
pub const FIRST_TEXEL: u64 = 0;
pub const EXTENT: u64 = 4;

/// It depends only on the descriptor's key. The rows past an image's last level are zeroes, and there is one at least.
fn levels(descriptor: &Descriptor) -> u32 {
    descriptor.image.map_or(0, |image| if image.levels > 1 { MAX_LEVELS + 1 } else { 1 })
}

/// Where a binding's header starts in the table.
pub fn header(descriptors: &[Descriptor], binding: usize) -> u64 {
    descriptors[..binding].iter().map(|descriptor| u64::from((1 + levels(descriptor)) * ROW_BYTES)).sum()
}

/// An image that is bound to nothing has no levels.
pub fn table(descriptors: &[Descriptor], is_bound: impl Fn(usize) -> bool) -> impl Iterator<Item = u8> {
    let rows = descriptors.iter().enumerate().flat_map(move |(binding, descriptor @ Descriptor { image, sampler })| {
        let image = image.filter(|_| is_bound(binding));
        let [bias, min, max] = [sampler.lod_bias, sampler.lod_min, sampler.lod_max].map(f32::to_bits);
        let row = move |level| match image.filter(|image| level < image.levels) {
            Some(image) => {
                let [width, height, depth] = image.extent(level);
                [(image.offset(level) / u64::from(image.texture.format.bytes())) as u32, width, height, depth]
            }
            None => [0; 4],
        };
        [[image.map_or(0, |image| image.levels), bias, min, max]].into_iter().chain((0..levels(descriptor)).map(row))
    });
    rows.flatten().flat_map(u32::to_le_bytes)
}
