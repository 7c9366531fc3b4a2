//! Which of the driver's formats stands for a texture's.

use ash::vk::{self, FormatFeatureFlags2 as Can};
use gpufs_texture::{Dimension, Format, ImageType};

use crate::driver::Adapter;

/// What a dispatch does with an image.
#[derive(Clone, Copy)]
pub struct Needs {
    pub ty: ImageType,
    pub filters: bool,
    pub compares: bool,
    pub has_atomics: bool,
    /// Through a storage image that declares none.
    pub reads_any_format: bool,
    pub writes_any_format: bool,
}

impl Adapter {
    /// With linear tiling, with optimal tiling, and in a buffer.
    pub fn format_features(&self, format: vk::Format) -> [Can; 3] {
        let (mut wide, has_wide) = (vk::FormatProperties3::default(), self.version >= vk::API_VERSION_1_3);
        let mut chain = vk::FormatProperties2::default();
        if has_wide {
            chain = chain.push_next(&mut wide);
        }
        // SAFETY: it only reads, and the chain holds only structures that the GPU knows.
        unsafe { self.instance.get_physical_device_format_properties2(self.handle, format, &mut chain) };
        let narrow = chain.format_properties;
        let narrow = [narrow.linear_tiling_features, narrow.optimal_tiling_features, narrow.buffer_features];
        let wide = [wide.linear_tiling_features, wide.optimal_tiling_features, wide.buffer_features];
        // Before Vulkan 1.3 these are features of the whole device, which were checked with the shader.
        let unasked = Can::STORAGE_READ_WITHOUT_FORMAT | Can::STORAGE_WRITE_WITHOUT_FORMAT;
        if has_wide { wide } else { narrow.map(|flags| Can::from_raw(flags.as_raw().into()) | unasked) }
    }

    /// All that `choose_format` may grant.
    pub fn usable_features(&self, format: Format, in_buffer: bool) -> Can {
        let of_choice = |choice: Format| {
            let has = features(self, choice, in_buffer).unwrap_or_default();
            if choice.has_depth() && has.contains(Can::SAMPLED_IMAGE) {
                has | Can::SAMPLED_IMAGE_DEPTH_COMPARISON
            } else {
                has
            }
        };
        let [first, second] = choices(format).map(of_choice);
        first | second
    }
}

impl Needs {
    /// The first thing that a format with these features cannot do.
    pub fn lacking(&self, has: Can, is_depth: bool) -> Option<&'static str> {
        let (is_buffer, is_storage) = (self.ty.dimension == Dimension::Buffer, self.ty.is_storage);
        let table = [
            (!is_buffer && !is_storage, Can::SAMPLED_IMAGE, "sample"),
            (!is_buffer && is_storage, Can::STORAGE_IMAGE, "make a storage image of"),
            (is_buffer && !is_storage, Can::UNIFORM_TEXEL_BUFFER, "make a texel buffer of"),
            (is_buffer && is_storage, Can::STORAGE_TEXEL_BUFFER, "make a storage texel buffer of"),
            (!is_buffer && self.has_atomics, Can::STORAGE_IMAGE_ATOMIC, "do atomics on"),
            (is_buffer && self.has_atomics, Can::STORAGE_TEXEL_BUFFER_ATOMIC, "do atomics on"),
            (
                !is_buffer && is_storage && self.reads_any_format,
                Can::STORAGE_READ_WITHOUT_FORMAT,
                "read, unless the shader declares it,",
            ),
            (
                !is_buffer && self.writes_any_format,
                Can::STORAGE_WRITE_WITHOUT_FORMAT,
                "write, unless the shader declares it,",
            ),
            (self.filters && !self.compares, Can::SAMPLED_IMAGE_FILTER_LINEAR, "filter"),
            (self.compares && !is_depth, Can::SAMPLED_IMAGE_DEPTH_COMPARISON, "compare depths in"),
        ];
        table.into_iter().find(|&(is_needed, feature, _)| is_needed && !has.contains(feature)).map(|row| row.2)
    }
}

/// Only a queue that can draw may copy into a depth format, so the colour format with the same bits comes first.
fn choices(format: Format) -> [Format; 2] {
    let twins = [
        [Format::R8Uint, Format::Stencil8],
        [Format::R16Unorm, Format::Depth16Unorm],
        [Format::R32Float, Format::Depth32Float],
    ];
    twins.into_iter().find(|pair| pair.contains(&format)).unwrap_or([format; 2])
}

/// The error continues "the GPU cannot", and is followed by the format.
fn features(adapter: &Adapter, choice: Format, in_buffer: bool) -> Result<Can, &'static str> {
    if choice == Format::Rgba16Fixed {
        return Err("use");
    }
    if (choice.has_depth() || choice == Format::Stencil8) && !adapter.compute.draws {
        return Err("use, on its compute queue,");
    }
    let [_, optimal, buffer] = adapter.format_features(vk::Format::from_raw(choice as i32));
    Ok(if in_buffer { buffer } else { optimal })
}

/// The error continues "the GPU cannot".
pub fn choose_format(adapter: &Adapter, format: Format, needs: &Needs) -> Result<Format, String> {
    let lacking = |choice: Format| {
        let has = features(adapter, choice, needs.ty.dimension == Dimension::Buffer);
        has.map_or_else(Some, |has| needs.lacking(has, choice.has_depth()))
    };
    let choices = choices(format);
    let chosen = choices.into_iter().find(|&choice| lacking(choice).is_none());
    chosen.ok_or_else(|| format!("{} {format}", lacking(choices[0]).unwrap_or_default()))
}
