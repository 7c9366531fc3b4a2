//! The shader that makes pixels of a frame's bytes.

use std::fmt::Write;

use gpufs_library::Device;
use gpufs_texture::FIXED_ONE;

use super::convert::{ALPHA, Conversion, Pixel, ROUNDER, Runs, levels, place, preamble};
use super::pixels::Model;
use super::video::Video;
use crate::run::failure::Result;

/// `row_of` gives the row of a plane that holds the samples of a row of pixels, where `down` of those share one. The
/// lower field of an interlaced frame may be one row of chroma short, and then its last serves more.
const FUNCTIONS: &str = "
    fn to_rgb(y: f32, u: f32, v: f32) -> vec3f {
        let red = 2.0 * (1.0 - LUMA.r) * v;
        let blue = 2.0 * (1.0 - LUMA.b) * u;
        return y + vec3f(red, (LUMA.r * red + LUMA.b * blue) * (-1.0 / LUMA.g), blue);
    }
    fn row_of(y: u32, down: u32) -> u32 {
        let row = ((y / down) & ~scan.interlaced) + (y & scan.interlaced);
        return select(row, max(row, 2u) - 2u, row * down >= HEIGHT);
    }
";

/// Statements that put the colour `c` at `dst[i]`.
fn store(pixel: Pixel) -> String {
    let (channels, words) = match pixel {
        Pixel::Packed => return "dst[i] = pack4x8unorm(c);".into(),
        Pixel::Halves => return "dst[2u * i] = pack2x16float(c.rg); dst[2u * i + 1u] = pack2x16float(c.ba);".into(),
        // No colour of a frame is out of its range.
        Pixel::Fixed => {
            return format!(
                "let q = bitcast<vec4u>(c * {FIXED_ONE}.0 + {ROUNDER});
                dst[2u * i] = (q.r & 0xffffu) | (q.g << 16u); dst[2u * i + 1u] = (q.b & 0xffffu) | (q.a << 16u);"
            );
        }
        Pixel::Texel(format) => {
            let colour = if format.channels() == 1 { "vec4f(dot(c.rgb, LUMA))" } else { "c" };
            return format!("textureStore(dst, vec2(i - id.y * WIDTH, id.y), {colour});");
        }
        Pixel::Floats { channels, words } => (channels, words),
    };
    let values: &[_] = if channels <= 2 { &["dot(c.rgb, LUMA)", "c.a"] } else { &["c.r", "c.g", "c.b", "c.a"] };
    (0..channels).zip(values).map(|(at, value)| format!("dst[i * {words}u + {at}u] = {value};")).collect()
}

/// With `sets_alpha_aside`, alpha goes to an array of its own.
pub fn unpack(device: &Device, video: &Video, pixel: Pixel, sets_alpha_aside: bool) -> Result<Conversion> {
    let (mut declarations, mut store) = (preamble(video, Pixel::Packed, pixel)? + FUNCTIONS, store(pixel));
    if sets_alpha_aside {
        _ = writeln!(declarations, "@group(0) @binding({ALPHA}) var<storage, read_write> alpha: array<f32>;");
        store += "alpha[i] = c.a;";
    }
    let (runs, components, mut body) = (Runs::of(video), &video.pixels.components, String::new());
    for (index, component) in components.iter().enumerate() {
        let start = runs.start(component.plane, &format!("row_of(id.y, {}u)", component.block[1]));
        _ = writeln!(body, "let start{index} = {start};");
        let (zero, span) = levels(video, index);
        for sample in 0..runs.pixels / component.block[0] {
            let ((word, bit), mask) = (place(video, component, sample), (1 << video.pixels.depth) - 1);
            let level = format!("f32(i32((src[start{index} + {word}u] >> {bit}u) & {mask}u))");
            _ = writeln!(body, "let s{index}_{sample} = ({level} - {zero}.0) * (1.0 / {span}.0);");
        }
    }
    for at in 0..runs.pixels {
        let samples =
            components.iter().enumerate().map(|(index, component)| format!("s{index}_{}", at / component.block[0]));
        let mut samples = Vec::from_iter(samples);
        let alpha = if video.pixels.has_alpha() { samples.remove(samples.len() - 1) } else { "1.0".into() };
        let function = if video.pixels.model == Model::Yuv { "to_rgb" } else { "vec3f" };
        let guard =
            if video.size[0].is_multiple_of(runs.pixels) { String::new() } else { format!("if x + {at}u < WIDTH") };
        let colour = format!("vec4f({function}({}), {alpha})", samples.join(", "));
        _ = writeln!(body, "{guard} {{ let i = id.y * WIDTH + x + {at}u; let c = {colour}; {store} }}");
    }
    let extras = Vec::from_iter(sets_alpha_aside.then_some(ALPHA));
    Ok(Conversion { extras, ..runs.conversion(device, declarations, &body, video.size[1])? }
        .with_pixels(1, pixel, video.size))
}
