//! Shaders between a frame's bytes and an array of RGBA pixels, written in WGSL for just that frame.
//!
//! Chroma is repeated on the way in, and averaged on the way out.

use std::fmt::Write;
use std::path::Path;

use gpufs_api::{Device, Kernel};

use super::pixels::{Component, Model};
use super::video::Video;
use crate::run::failure::{Failure, Result};

const LANES: u32 = 64;
/// Packing goes word by word, in rows of this many, since a GPU limits the workgroups along one axis.
const WORDS_ACROSS: u32 = 4096;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Matrix {
    Bt601,
    Bt709,
    Bt2020,
}

/// How an array holds a pixel.
#[derive(Clone, Copy, PartialEq)]
pub enum Pixel {
    /// In a `u32`, with red in the low byte.
    Packed,
    /// Grey, grey and alpha, RGB or RGBA from 0 to 1, in elements of that many words.
    Floats { channels: u32, words: u32 },
}

/// A kernel from binding 0 to binding 1, and its workgroups.
pub struct Conversion {
    pub kernel: Kernel,
    pub groups: [u32; 3],
}

impl Matrix {
    /// The shares of red, green and blue in luma.
    fn weights(self) -> [f64; 3] {
        let (red, blue) = match self {
            Self::Bt601 => (0.299, 0.114),
            Self::Bt709 => (0.2126, 0.0722),
            Self::Bt2020 => (0.2627, 0.0593),
        };
        [red, 1.0 - red - blue, blue]
    }
}

impl Pixel {
    pub const RGBA: Self = Self::Floats { channels: 4, words: 4 };

    pub fn bytes(self) -> usize {
        if let Self::Floats { words, .. } = self { 4 * words as usize } else { 4 }
    }

    fn element(self) -> &'static str {
        if self == Self::Packed { "u32" } else { "f32" }
    }

    /// Statements that put the colour `c` at `dst[i]`.
    fn store(self) -> String {
        let Self::Floats { channels, words } = self else { return "dst[i] = pack4x8unorm(c);".into() };
        let values: &[_] = if channels <= 2 { &["dot(c.rgb, LUMA)", "c.a"] } else { &["c.r", "c.g", "c.b", "c.a"] };
        (0..channels).zip(values).map(|(at, value)| format!("dst[i * {words}u + {at}u] = {value};")).collect()
    }

    /// The colour at `src[i]`.
    fn load(self) -> String {
        let Self::Floats { channels, words } = self else { return "unpack4x8unorm(src[i])".into() };
        let at = |channel| format!("src[i * {words}u + {channel}u]");
        let alpha = if channels % 2 == 0 { at(channels - 1) } else { "1.0".into() };
        let colour = if channels <= 2 { at(0) } else { [at(0), at(1), at(2)].join(", ") };
        format!("saturate(vec4f(vec3f({colour}), {alpha}))")
    }
}

/// A component's level at 0, and how far it rises by 1.
fn levels(video: &Video, index: usize) -> (u32, u32) {
    let (pixels, scale) = (&video.pixels, 1 << (video.pixels.depth - 8));
    let (top, is_full) = ((1 << pixels.depth) - 1, video.is_full_range());
    match (pixels.model, index) {
        (Model::Yuv | Model::Grey, 0) if !is_full => (16 * scale, 219 * scale),
        (Model::Yuv, 1 | 2) => (128 * scale, if is_full { top } else { 224 * scale }),
        _ => (0, top),
    }
}

fn preamble(video: &Video, matrix: Matrix, from: &str, to: &str) -> Result<String> {
    if video.pixels.model == Model::Opaque {
        let message = format!("{} cannot be converted; a shader must take its bytes, as integers", video.pixels);
        return Err(Failure::usage(message));
    }
    let ([red, green, blue], [width, height]) = (matrix.weights(), video.size);
    Ok(format!(
        "@group(0) @binding(0) var<storage, read> src: array<{from}>;
        @group(0) @binding(1) var<storage, read_write> dst: array<{to}>;
        const WIDTH = {width}u; const HEIGHT = {height}u; const LUMA = vec3f({red}, {green}, {blue});\n"
    ))
}

pub fn unpack(device: &Device, video: &Video, pixel: Pixel, matrix: Matrix) -> Result<Conversion> {
    let (pixels, planes, mut samples) = (&video.pixels, video.planes(), String::new());
    for (index, &Component { plane, step, offset, block: [across, down] }) in pixels.components.iter().enumerate() {
        let ((zero, span), plane) = (levels(video, index), planes[plane]);
        let at = format!(
            "{}u + id.y / {down}u * {}u + id.x / {across}u * {step}u",
            plane.offset + u64::from(offset),
            plane.stride
        );
        _ = writeln!(samples, "let s{index} = (level({at}) - {zero}.0) * (1.0 / {span}.0);");
    }
    let colour = match pixels.model {
        Model::Yuv => "to_rgb(s0, s1, s2)",
        Model::Rgb => "vec3f(s0, s1, s2)",
        _ => "vec3f(s0)",
    };
    let count = pixels.components.len();
    let alpha = if count % 2 == 0 { format!("s{}", count - 1) } else { "1.0".into() };
    let (shift, mask, store) = (pixels.shift, (1 << pixels.depth) - 1, pixel.store());
    let text = preamble(video, matrix, "u32", pixel.element())?
        + &format!(
            "fn level(at: u32) -> f32 {{ return f32((src[at >> 2u] >> ((at & 3u) * 8u + {shift}u)) & {mask}u); }}
            fn to_rgb(y: f32, u: f32, v: f32) -> vec3f {{
                let red = 2.0 * (1.0 - LUMA.r) * v;
                let blue = 2.0 * (1.0 - LUMA.b) * u;
                return y + vec3f(red, (LUMA.r * red + LUMA.b * blue) * (-1.0 / LUMA.g), blue);
            }}
            @compute @workgroup_size({LANES}) fn main(@builtin(global_invocation_id) id: vec3u) {{
                if id.x >= WIDTH {{ return; }}
                {samples}
                let c = saturate(vec4f({colour}, {alpha}));
                let i = id.y * WIDTH + id.x;
                {store}
            }}"
        );
    Ok(Conversion { kernel: compile(device, text)?, groups: [video.size[0].div_ceil(LANES), video.size[1], 1] })
}

/// Each invocation makes one word, so that no two write the same.
pub fn pack(device: &Device, video: &Video, pixel: Pixel, matrix: Matrix) -> Result<Conversion> {
    let (pixels, mut cases) = (&video.pixels, String::new());
    let values: &[_] = match pixels.model {
        Model::Yuv => &["y", "(c.b - y) * (0.5 / (1.0 - LUMA.b))", "(c.r - y) * (0.5 / (1.0 - LUMA.r))", "c.a"],
        Model::Rgb => &["c.r", "c.g", "c.b", "c.a"],
        _ => &["y", "c.a"],
    };
    let (size, shift, top) = (pixels.sample_bytes(), pixels.shift, (1 << pixels.depth) - 1);
    for (number, plane) in video.planes().into_iter().enumerate() {
        let (start, stride) = (plane.offset, plane.stride);
        _ = writeln!(cases, "if at < {}u {{ let row = (at - {start}u) / {stride}u;", plane.end());
        _ = writeln!(cases, "let column = at - {start}u - row * {stride}u;");
        for (index, &Component { plane, step, offset, block: [across, down] }) in pixels.components.iter().enumerate() {
            if plane != number {
                continue;
            }
            let tap = |tap| {
                format!("colour(column / {step}u * {across}u + {}u, row * {down}u + {}u)", tap % across, tap / across)
            };
            let (sum, (zero, span)) = (Vec::from_iter((0..across * down).map(tap)).join(" + "), levels(video, index));
            _ = writeln!(
                cases,
                "if column % {step}u == {offset}u {{
                    let c = ({sum}) * (1.0 / {}.0);
                    let y = dot(c.rgb, LUMA);
                    return u32(clamp({zero}.5 + {span}.0 * ({}), 0.0, {top}.0)) << {shift}u;
                }}",
                across * down,
                values[index]
            );
        }
        // What is left is padding, as in rgb0.
        _ = writeln!(cases, "return {top}u; }}");
    }
    let words = video.frame_bytes().div_ceil(4) as u32;
    let parts = (0..4).step_by(size as usize).map(|at| format!("(level(4u * word + {at}u) << {}u)", 8 * at));
    let (load, parts) = (pixel.load(), Vec::from_iter(parts).join(" | "));
    let text = preamble(video, matrix, pixel.element(), "u32")?
        + &format!(
            "fn colour(x: u32, y: u32) -> vec4f {{
                let i = min(y, HEIGHT - 1u) * WIDTH + min(x, WIDTH - 1u);
                return {load};
            }}
            fn level(at: u32) -> u32 {{ {cases} return 0u; }}
            @compute @workgroup_size({LANES}) fn main(@builtin(global_invocation_id) id: vec3u) {{
                let word = id.y * {WORDS_ACROSS}u + id.x;
                if word < {words}u {{ dst[word] = {parts}; }}
            }}"
        );
    let groups = [words.min(WORDS_ACROSS).div_ceil(LANES), words.div_ceil(WORDS_ACROSS), 1];
    Ok(Conversion { kernel: compile(device, text)?, groups })
}

fn compile(device: &Device, text: String) -> Result<Kernel> {
    let options = gpufs_source::Options {
        path: Path::new("conversion.wgsl"),
        name: "the conversion of pixels",
        entry: None,
        defines: &[],
        includes: &[],
        settings: &[],
        warn: &|_| {},
        scratch: |make| make(),
    };
    Ok(device.shader(&gpufs_source::Shader::load(text.into(), &options)?.spirv)?.kernel("main")?)
}
