//! Shaders between a frame's bytes and an array of RGBA pixels, written in WGSL for just that frame.
//!
//! An invocation takes a *run* of pixels that is whole words in every plane, so each sample's place in its word is a
//! constant. Chroma is repeated on the way in, and averaged on the way out.

use std::fmt::Write;
use std::path::Path;

use gpufs_api::{Device, Kernel};

use super::pixels::{Component, Model, Plane};
use super::video::Video;
use crate::run::failure::{Failure, Result};

const LANES: u32 = 64;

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
    /// How it has the frame laid out: as the frame is, if its rows hold whole runs and start at words.
    pub planes: Vec<Plane>,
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

/// A frame's rows, cut into runs.
struct Runs {
    pixels: u32,
    /// In a row. The last may reach past its end.
    count: u32,
    /// Of one run, in each plane.
    words: Vec<u32>,
    planes: Vec<Plane>,
}

impl Runs {
    fn of(video: &Video) -> Self {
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
                plane.end()
            });
        }
        Self { pixels, count, words, planes }
    }

    /// The index of the first word of the invocation's run, in that row of a plane.
    fn start(&self, plane: usize, row: &str) -> String {
        let Plane { offset, stride, .. } = self.planes[plane];
        format!("{}u + ({row}) * {}u + id.x * {}u", offset / 4, stride / 4, self.words[plane])
    }

    /// `rows` is the invocations down the frame.
    fn conversion(self, device: &Device, declarations: String, body: &str, rows: u32) -> Result<Conversion> {
        let Self { pixels, count, planes, .. } = self;
        let main = format!(
            "@compute @workgroup_size({LANES}) fn main(@builtin(global_invocation_id) id: vec3u) {{
                if id.x >= {count}u {{ return; }}
                let x = id.x * {pixels}u;
                {body}
            }}"
        );
        Ok(Conversion {
            kernel: compile(device, declarations + &main)?,
            groups: [count.div_ceil(LANES), rows, 1],
            planes,
        })
    }
}

/// Which word of a run holds a component's sample, and from which bit.
fn place(video: &Video, component: &Component, sample: u32) -> (u32, u32) {
    let byte = component.offset + sample * component.step;
    (byte / 4, byte % 4 * 8 + video.pixels.shift)
}

pub fn unpack(device: &Device, video: &Video, pixel: Pixel, matrix: Matrix) -> Result<Conversion> {
    let declarations = preamble(video, matrix, "u32", pixel.element())?
        + "fn to_rgb(y: f32, u: f32, v: f32) -> vec3f {
            let red = 2.0 * (1.0 - LUMA.r) * v;
            let blue = 2.0 * (1.0 - LUMA.b) * u;
            return y + vec3f(red, (LUMA.r * red + LUMA.b * blue) * (-1.0 / LUMA.g), blue);
        }\n";
    let (runs, components, mut body) = (Runs::of(video), &video.pixels.components, String::new());
    for (index, component) in components.iter().enumerate() {
        let (start, (zero, span)) =
            (runs.start(component.plane, &format!("id.y / {}u", component.block[1])), levels(video, index));
        for sample in 0..runs.pixels / component.block[0] {
            let ((word, bit), mask) = (place(video, component, sample), (1 << video.pixels.depth) - 1);
            let level = format!("f32(i32((src[{start} + {word}u] >> {bit}u) & {mask}u))");
            _ = writeln!(body, "let s{index}_{sample} = ({level} - {zero}.0) * (1.0 / {span}.0);");
        }
    }
    for at in 0..runs.pixels {
        let samples =
            components.iter().enumerate().map(|(index, component)| format!("s{index}_{}", at / component.block[0]));
        let mut samples = Vec::from_iter(samples);
        let alpha = if samples.len() % 2 == 0 { samples.remove(samples.len() - 1) } else { "1.0".into() };
        let function = if video.pixels.model == Model::Yuv { "to_rgb" } else { "vec3f" };
        let guard =
            if video.size[0].is_multiple_of(runs.pixels) { String::new() } else { format!("if x + {at}u < WIDTH") };
        let (colour, store) = (format!("saturate(vec4f({function}({}), {alpha}))", samples.join(", ")), pixel.store());
        _ = writeln!(body, "{guard} {{ let i = id.y * WIDTH + x + {at}u; let c = {colour}; {store} }}");
    }
    runs.conversion(device, declarations, &body, video.size[1])
}

/// An invocation takes a run of each of the rows that share chroma.
pub fn pack(device: &Device, video: &Video, pixel: Pixel, matrix: Matrix) -> Result<Conversion> {
    let (runs, components, top) = (Runs::of(video), &video.pixels.components, (1 << video.pixels.depth) - 1);
    let values: &[_] = match video.pixels.model {
        Model::Yuv => &["y", "(c.b - y) * (0.5 / (1.0 - LUMA.b))", "(c.r - y) * (0.5 / (1.0 - LUMA.r))", "c.a"],
        Model::Rgb => &["c.r", "c.g", "c.b", "c.a"],
        _ => &["y", "c.a"],
    };
    let column = if video.size[0].is_multiple_of(runs.pixels) { "x" } else { "min(x, WIDTH - 1u)" };
    let mut declarations = preamble(video, matrix, pixel.element(), "u32")?;
    let index = format!("min(y, HEIGHT - 1u) * WIDTH + {column}");
    _ = writeln!(declarations, "fn colour(x: u32, y: u32) -> vec4f {{ let i = {index}; return {}; }}", pixel.load());
    for (index, value) in values.iter().enumerate().take(components.len()) {
        let (zero, span) = levels(video, index);
        let level = format!("u32(i32(clamp({zero}.5 + {span}.0 * ({value}), 0.0, {top}.0)))");
        _ = writeln!(declarations, "fn level{index}(c: vec4f) -> u32 {{ let y = dot(c.rgb, LUMA); return {level}; }}");
    }

    let (rows, mut body) = (components.iter().map(|component| component.block[1]).max().unwrap_or(1), String::new());
    for (x, y) in (0..rows).flat_map(|y| (0..runs.pixels).map(move |x| (x, y))) {
        _ = writeln!(body, "let c{x}_{y} = colour(x + {x}u, id.y * {rows}u + {y}u);");
    }
    for (plane, &words) in runs.words.iter().enumerate() {
        let members = components.iter().enumerate().filter(|(_, component)| component.plane == plane);
        let down = members.clone().next().map_or(1, |(_, component)| component.block[1]);
        for row in 0..rows / down {
            // Bytes that no component has, as in rgb0, stay set.
            let mut words = vec![(u32::MAX, String::new()); words as usize];
            for (index, component @ &Component { block: [across, _], .. }) in members.clone() {
                for sample in 0..runs.pixels / across {
                    let tap = |tap| format!("c{}_{}", sample * across + tap % across, row * down + tap / across);
                    let (sum, taps) = (Vec::from_iter((0..across * down).map(tap)).join(" + "), across * down);
                    let (word, bit) = place(video, component, sample);
                    let (unused, parts) = &mut words[word as usize];
                    *unused &= !(((1 << (8 * video.pixels.sample_bytes())) - 1) << (bit - video.pixels.shift));
                    _ = write!(parts, " | (level{index}(({sum}) * (1.0 / {taps}.0)) << {bit}u)");
                }
            }
            let row = format!("id.y * {}u + {row}u", rows / down);
            _ = writeln!(body, "if {row} < {}u {{ let start = {};", runs.planes[plane].rows, runs.start(plane, &row));
            for (at, (unused, parts)) in words.iter().enumerate() {
                _ = writeln!(body, "dst[start + {at}u] = {unused}u{parts};");
            }
            body += "}";
        }
    }
    runs.conversion(device, declarations, &body, video.size[1].div_ceil(rows))
}

fn compile(device: &Device, text: String) -> Result<Kernel> {
    let options = gpufs_source::Options {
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
    Ok(device.shader(&gpufs_source::Shader::load(text.into(), &options)?.spirv)?.kernel("main")?)
}
