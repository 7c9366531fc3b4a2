//! What `unpack` and `pack` share. They are shaders between a frame's bytes and an array of pixels, written in WGSL for
//! just that frame.
//!
//! An invocation takes a *run* of pixels that is whole words in every plane, so each sample's place in its word is a
//! constant. Chroma is repeated on the way in and averaged on the way out, and nothing that the format can hold is
//! clamped. So a pixel that comes back as it went out gives the samples that it was made of.

use std::path::Path;

use gpufs_library::{Device, Kernel};
use gpufs_texture::{Format, Texture};

use super::coding::Range;
use super::pixels::{Component, Model, Plane};
use super::video::Video;
use crate::run::failure::{Failure, Result};

const WORKGROUP_SIZE: u32 = 64;

/// The bindings, beside 0 and 1, of an alpha that goes round the shader, and of the input's frame and its pixels.
pub const ALPHA: u32 = 2;
pub const OLD_FRAME: u32 = 3;
pub const OLD_PIXELS: u32 = 4;

/// 1.5 * 2^23. Added to a small float, it leaves the nearest whole number in the low bits.
pub const ROUNDER: &str = "12582912.0";

/// How an array holds a pixel.
#[derive(Clone, Copy, PartialEq)]
pub enum Pixel {
    /// In a `u32`, with red in the low byte.
    Packed,
    /// Grey, grey and alpha, RGB or RGBA, with black at 0 and white at 1, in elements of that many words.
    Floats { channels: u32, words: u32 },
    /// RGBA as four 16-bit floats.
    Halves,
    /// RGBA as `rgba16fixed`.
    Fixed,
    /// Any other format, which the conversion takes as an image too. One channel is grey.
    Texel(Format),
}

/// A kernel from binding 0 to binding 1, and its workgroups. Its one parameter, `interlaced`, is 0 or 1.
pub struct Conversion {
    pub kernel: Kernel,
    pub groups: [u32; 3],
    /// How it has the frame laid out: as the frame is, if its rows hold whole runs and start at words.
    pub planes: Vec<Plane>,
    /// The other bindings that it uses.
    pub extras: Vec<u32>,
    pub image: Option<(usize, Texture)>,
}

impl Conversion {
    /// Says what binding 0 or 1 is, if that is an image.
    pub fn with_pixels(mut self, binding: usize, pixel: Pixel, [width, height]: [u32; 2]) -> Self {
        if let Pixel::Texel(format) = pixel {
            self.image = Some((binding, Texture::new(format, [width, height, 1])));
        }
        self
    }
}

impl Pixel {
    pub const RGBA: Self = Self::Floats { channels: 4, words: 4 };

    pub fn bytes(self) -> usize {
        match self {
            Self::Packed => 4,
            Self::Floats { words, .. } => 4 * words as usize,
            Self::Halves | Self::Fixed => 8,
            Self::Texel(format) => format.bytes() as usize,
        }
    }

    /// Without the padding of a `vec3`.
    pub fn used_bytes(self) -> usize {
        if let Self::Floats { channels, .. } = self { 4 * channels as usize } else { self.bytes() }
    }

    pub fn has_alpha(self) -> bool {
        match self {
            Self::Texel(format) => format.channels() == 4,
            _ => !matches!(self, Self::Floats { channels: 1 | 3, .. }),
        }
    }

    /// The end of the declaration of a variable that holds such pixels.
    pub fn declaration(self, name: &str, is_written: bool) -> String {
        let access = if is_written { "read_write" } else { "read" };
        match self {
            Self::Texel(format) if is_written => format!("var {name}: texture_storage_2d<{format}, write>;"),
            Self::Texel(_) => format!("var {name}: texture_2d<f32>;"),
            Self::Floats { .. } => format!("var<storage, {access}> {name}: array<f32>;"),
            Self::Packed | Self::Halves | Self::Fixed => format!("var<storage, {access}> {name}: array<u32>;"),
        }
    }
}

/// A component's level at 0, and how far it rises by 1.
pub fn levels(video: &Video, index: usize) -> (u32, u32) {
    let (pixels, scale) = (&video.pixels, 1 << (video.pixels.depth - 8));
    let (top, is_full) = ((1 << pixels.depth) - 1, video.range() == Range::Full);
    match (pixels.model, index) {
        (Model::Yuv | Model::Grey, 0) if !is_full => (16 * scale, 219 * scale),
        (Model::Yuv, 1 | 2) => (128 * scale, if is_full { top } else { 224 * scale }),
        _ => (0, top),
    }
}

/// A frame's own words are declared as `Pixel::Packed` is.
pub fn preamble(video: &Video, from: Pixel, to: Pixel) -> Result<String> {
    let (from, to) = (from.declaration("src", false), to.declaration("dst", true));
    if video.pixels.model == Model::Opaque {
        let message = format!("{} cannot be converted; a shader must take its bytes, as integers", video.pixels);
        return Err(Failure::usage(message));
    }
    let ([red, green, blue], [width, height]) = (video.matrix().weights(), video.size);
    Ok(format!(
        "@group(0) @binding(0) {from}
        @group(0) @binding(1) {to}
        struct Scan {{ interlaced: u32 }}
        var<immediate> scan: Scan;
        const WIDTH = {width}u; const HEIGHT = {height}u; const LUMA = vec3f({red}, {green}, {blue});\n"
    ))
}

/// A frame's rows, cut into runs.
pub struct Runs {
    pub pixels: u32,
    /// In a row. The last may reach past its end.
    pub count: u32,
    /// Of one run, in each plane.
    pub words: Vec<u32>,
    pub planes: Vec<Plane>,
}

impl Runs {
    pub fn of(video: &Video) -> Self {
        let row = |pixels| video.pixels.planes([pixels, 1], 0).into_iter().map(|plane| plane.row_bytes as u32);
        let is_whole = |&pixels: &u32| {
            let shares_none = video.pixels.components.iter().all(|component| pixels % component.block[0] == 0);
            shares_none && row(pixels).all(|bytes| bytes % 4 == 0)
        };
        let pixels = [1, 2, 4, 8].into_iter().find(is_whole).unwrap_or(16);
        let (count, words) = (video.size[0].div_ceil(pixels), Vec::from_iter(row(pixels).map(|bytes| bytes / 4)));
        let mut planes = video.planes();
        let suits =
            |(plane, words): (&Plane, &u32)| plane.stride % 4 == 0 && plane.stride >= (4 * count * words).into();
        if !planes.iter().zip(&words).all(suits) {
            planes.iter_mut().zip(&words).fold(0, |offset, (plane, words)| {
                (plane.offset, plane.stride) = (offset, (4 * count * words).into());
                offset + plane.stride * plane.rows
            });
        }
        Self { pixels, count, words, planes }
    }

    /// The index of the first word of the invocation's run, in that row of a plane.
    pub fn start(&self, plane: usize, row: &str) -> String {
        let Plane { offset, stride, .. } = self.planes[plane];
        format!("{}u + ({row}) * {}u + id.x * {}u", offset / 4, stride / 4, self.words[plane])
    }

    /// `rows` is the invocations down the frame.
    pub fn conversion(self, device: &Device, declarations: String, body: &str, rows: u32) -> Result<Conversion> {
        let Self { pixels, count, planes, .. } = self;
        let main = format!(
            "@compute @workgroup_size({WORKGROUP_SIZE}) fn main(@builtin(global_invocation_id) id: vec3u) {{
                if id.x >= {count}u {{ return; }}
                let x = id.x * {pixels}u;
                {body}
            }}"
        );
        Ok(Conversion {
            kernel: compile(device, declarations + &main)?,
            groups: [count.div_ceil(WORKGROUP_SIZE), rows, 1],
            planes,
            extras: Vec::new(),
            image: None,
        })
    }
}

/// Which word of a run holds a component's sample, and from which bit.
pub fn place(video: &Video, component: &Component, sample: u32) -> (u32, u32) {
    let byte = component.offset + sample * component.step;
    (byte / 4, byte % 4 * 8 + video.pixels.shift)
}

fn compile(device: &Device, text: String) -> Result<Kernel> {
    let options = gpufs_languages::Options {
        path: Path::new("conversion.wgsl"),
        name: "the conversion of pixels",
        language: None,
        entry: None,
        defines: &[],
        includes: &[],
        settings: &[],
        warn: &|_| {},
        scratch: |make| make(),
    };
    crate::run::shader::compile(
        device,
        &gpufs_languages::Shader::load(text.into(), &options)?,
        &Default::default(),
        None,
    )
}
