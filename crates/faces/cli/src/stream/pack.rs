//! The shader that makes a frame's bytes of pixels. An invocation takes a run of each of the rows that share chroma.

use std::fmt::Write;

use gpufs_library::Device;
use gpufs_texture::FIXED_ONE;

use super::convert::{ALPHA, Conversion, OLD_FRAME, OLD_PIXELS, Pixel, ROUNDER, Runs, levels, place, preamble};
use super::pixels::{Component, Model};
use super::video::Video;
use crate::run::failure::Result;

/// Takes NaN for 0 and makes the rest finite, so that sums of channels stay numbers. No level comes near these bounds.
const FINITE: &str = "
    fn finite(c: vec4f) -> vec4f {
        let is_nan = (bitcast<vec4u>(c) & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
        return clamp(select(c, vec4f(0.0), is_nan), vec4f(-256.0), vec4f(256.0));
    }
";

/// What is taken from the input, since the shader's pixels cannot carry it.
#[derive(Clone, Copy)]
pub struct Kept<'a> {
    /// The alpha that `unpack` set aside.
    pub alpha: bool,
    /// The input, if it has the same size and format. It gives the bits that belong to no pixel.
    pub frame: Option<&'a Video>,
    /// The input's pixels, if it also gives the samples of those that come back unchanged. Eight bits of RGB cannot
    /// restore them.
    pub unchanged: Option<Pixel>,
}

struct Packer<'a> {
    video: &'a Video,
    runs: Runs,
    /// Of `Kept::frame`.
    old_runs: Option<Runs>,
    keeps_unchanged: bool,
    reads_old_frame: bool,
}

/// The colour of pixel `i` in that array, as it is stored.
fn stored(array: &str, pixel: Pixel, has_alpha_aside: bool) -> String {
    let opaque = ["1.0", "alpha[i]"][usize::from(has_alpha_aside)];
    match pixel {
        Pixel::Packed => format!("unpack4x8unorm({array}[i])"),
        Pixel::Halves => format!("vec4f(unpack2x16float({array}[2u * i]), unpack2x16float({array}[2u * i + 1u]))"),
        Pixel::Fixed => {
            let words = format!("vec2u({array}[2u * i], {array}[2u * i + 1u]).xxyy");
            format!(
                "(vec4f(bitcast<vec4i>(({words} << vec4u(16, 0, 16, 0)) & vec4u(0xffff0000u))) * (1.0 / {}.0))",
                FIXED_ONE << 16
            )
        }
        Pixel::Texel(format) => {
            let texel = format!("textureLoad({array}, vec2(i % WIDTH, i / WIDTH), 0)");
            let colour = if format.channels() == 1 { "rrr" } else { "rgb" };
            if pixel.has_alpha() { texel } else { format!("vec4f({texel}.{colour}, {opaque})") }
        }
        Pixel::Floats { channels, words } => {
            let at = |channel| format!("{array}[i * {words}u + {channel}u]");
            let colour = if channels <= 2 { at(0) } else { [at(0), at(1), at(2)].join(", ") };
            format!("vec4f(vec3f({colour}), {})", if pixel.has_alpha() { at(channels - 1) } else { opaque.into() })
        }
    }
}

const TO_YUV: &str = "
    fn to_yuv(c: vec3f) -> vec3f {
        let y = dot(c, LUMA);
        return vec3f(y, (c.b - y) * (0.5 / (1.0 - LUMA.b)), (c.r - y) * (0.5 / (1.0 - LUMA.r)));
    }
";

/// The function `components`, from a colour to the format's own: for YUV, those three and alpha.
///
/// A colour that the format can hold stays as it is. To clamp Y, U and V each by itself would change the hue of any
/// other. So only its excess over 0 and 1 is scaled down, until it fits. A screen clamps that excess away in any case.
fn components_function(video: &Video, pixel: Pixel) -> String {
    let finite = if matches!(pixel, Pixel::Packed | Pixel::Fixed) { "c" } else { "finite(c)" };
    let body = match video.pixels.model {
        Model::Rgb => format!("return {finite};"),
        Model::Yuv if pixel == Pixel::Packed => "return vec4f(to_yuv(c.rgb), c.a);".into(),
        Model::Yuv => {
            let bound = |level: f64| {
                let each = [0, 1, 2].map(|index| levels(video, index));
                let [y, u, v] = each.map(|(zero, span)| (level - f64::from(zero)) / f64::from(span));
                format!("vec3f({y:?}, {u:?}, {v:?})")
            };
            // A quarter of a level is more than any rounding error, and rounds back.
            let [least, most] = [-0.25, f64::from((1 << video.pixels.depth) - 1) + 0.25].map(bound);
            format!(
                "var yuv = to_yuv(c.rgb);
                if !all((yuv >= {least}) & (yuv <= {most})) {{
                    let shown = saturate({finite}.rgb);
                    let base = to_yuv(shown);
                    let excess = to_yuv({finite}.rgb - shown);
                    let room = select(base - {least}, {most} - base, excess > vec3f(0.0));
                    let share = room / max(abs(excess), vec3f(1e-20));
                    yuv = base + saturate(min(share.x, min(share.y, share.z))) * excess;
                }}
                return vec4f(yuv, {finite}.a);"
            )
        }
        _ => format!("return vec4f(dot({finite}.rgb, LUMA), {finite}.a, 0.0, 0.0);"),
    };
    format!("fn components(c: vec4f) -> vec4f {{ {body} }}\n")
}

/// Functions from the sum of so many pixels' components to each one's level.
fn level_functions(video: &Video, pixel: Pixel) -> String {
    let (mut text, top) = (String::new(), (1 << video.pixels.depth) - 1);
    for index in 0..video.pixels.components.len() {
        let (zero, span) = levels(video, index);
        let scaled = format!("{span}.0 / count * sum[{index}]");
        let level = if video.pixels.model == Model::Yuv && index < 3 && pixel != Pixel::Packed {
            // `components` has brought it into range.
            format!("bitcast<u32>({scaled} + ({ROUNDER} + {zero})) & {top}u")
        } else {
            format!("u32(i32(clamp({zero}.5 + {scaled}, 0.0, {top}.0)))")
        };
        _ = writeln!(text, "fn level{index}(sum: vec4f, count: f32) -> u32 {{ return {level}; }}");
    }
    text
}

pub fn pack(device: &Device, video: &Video, pixel: Pixel, kept: Kept) -> Result<Conversion> {
    let (old_runs, old_pixel) = (kept.frame.map(Runs::of), kept.frame.and(kept.unchanged));
    let keeps_unchanged = old_pixel.is_some();
    let mut packer = Packer { video, runs: Runs::of(video), old_runs, keeps_unchanged, reads_old_frame: false };
    let mut declarations = preamble(video, pixel, Pixel::Packed)? + FINITE + TO_YUV;
    declarations += &(components_function(video, pixel) + &level_functions(video, pixel));
    let colour = stored("src", pixel, kept.alpha);

    _ = writeln!(declarations, "fn colour(i: u32) -> vec4f {{ return components({colour}); }}");
    if let Some(old) = old_pixel {
        let packed = if old == Pixel::Packed {
            "old_pixels[i]".into()
        } else {
            let colour = stored("old_pixels", old, false);
            if video.pixels.has_alpha() {
                format!("pack4x8unorm({colour})")
            } else {
                format!("pack4x8unorm(vec4f({colour}.rgb, 1.0))")
            }
        };
        _ = writeln!(declarations, "fn is_same(i: u32) -> bool {{ return src[i] == {packed}; }}");
    }

    // The rows are of one field. Past the bottom or the right edge, the last pixel stands in.
    let rows = video.pixels.components.iter().map(|component| component.block[1]).max().unwrap_or(1);
    let mut body = format!(
        "let top = (id.y & ~scan.interlaced) * {rows}u + (id.y & scan.interlaced);
        if top >= HEIGHT {{ return; }}
        let bottom = HEIGHT - 1u - ((HEIGHT - 1u - top) & scan.interlaced);\n"
    );
    for y in 0..rows {
        _ = writeln!(body, "let y{y} = top + ({y}u << scan.interlaced);");
        for x in 0..packer.runs.pixels {
            let is_whole = video.size[0].is_multiple_of(packer.runs.pixels);
            let column = if is_whole { format!("x + {x}u") } else { format!("min(x + {x}u, WIDTH - 1u)") };
            _ = writeln!(body, "let i{x}_{y} = min(y{y}, bottom) * WIDTH + {column}; let c{x}_{y} = colour(i{x}_{y});");
            if keeps_unchanged {
                _ = writeln!(body, "let same{x}_{y} = is_same(i{x}_{y});");
            }
        }
    }
    for plane in 0..packer.runs.planes.len() {
        if packer.members(plane).any(|(_, component)| component.block[1] > 1) {
            body += &packer.row(plane, "id.y", 0);
        } else {
            (0..rows).for_each(|y| body += &packer.row(plane, &format!("y{y}"), y));
        }
    }

    let mut extras = Vec::new();
    for (binding, name, held) in [
        (ALPHA, "alpha", kept.alpha.then_some(Pixel::RGBA)),
        (OLD_FRAME, "old_frame", packer.reads_old_frame.then_some(Pixel::Packed)),
        (OLD_PIXELS, "old_pixels", old_pixel),
    ] {
        if let Some(held) = held {
            _ = writeln!(declarations, "@group(0) @binding({binding}) {}", held.declaration(name, false));
            extras.push(binding);
        }
    }
    let invocations = 2 * video.size[1].div_ceil(2 * rows);
    Ok(Conversion { extras, ..packer.runs.conversion(device, declarations, &body, invocations)? }
        .with_pixels(0, pixel, video.size))
}

impl<'a> Packer<'a> {
    fn members(&self, plane: usize) -> impl Iterator<Item = (usize, &'a Component)> + use<'a> {
        self.video.pixels.components.iter().enumerate().filter(move |(_, component)| component.plane == plane)
    }

    /// Statements that write the run in that row of a plane, from the invocation's pixels of row `y` and below.
    fn row(&mut self, plane: usize, row: &str, y: u32) -> String {
        let (rows, start) = (self.runs.planes[plane].rows, self.runs.start(plane, row));
        let mut text = format!("if {row} < {rows}u {{ let start = {start};\n");
        for word in 0..self.runs.words[plane] {
            let old = self.old_runs.as_ref().map(|runs| format!("old_frame[{} + {word}u]", runs.start(plane, row)));
            _ = writeln!(text, "dst[start + {word}u] = {};", self.word(plane, word, y, old.as_deref()));
        }
        text + "}\n"
    }

    /// The value of one word of the run. `old` is that of the same word in the input.
    fn word(&mut self, plane: usize, word: u32, y: u32, old: Option<&str>) -> String {
        let (video, pixels) = (self.video, &self.video.pixels);
        // The bits that are no sample's, and of those the whole bytes, as in rgb0.
        let (mut spare, mut padding, mut parts) = (u32::MAX, u32::MAX, Vec::new());
        for (index, component @ &Component { block: [across, down], .. }) in self.members(plane) {
            for sample in (0..self.runs.pixels / across).filter(|&sample| place(video, component, sample).0 == word) {
                let bit = place(video, component, sample).1;
                let mask = ((1 << pixels.depth) - 1) << bit;
                spare &= !mask;
                padding &= !(((1 << pixels.depth.next_multiple_of(8)) - 1) << (bit - pixels.shift));
                let taps =
                    (0..across * down).map(|tap| format!("{}_{}", sample * across + tap % across, y + tap / across));
                let taps = Vec::from_iter(taps);
                let part = format!("(level{index}(c{}, {}.0) << {bit}u)", taps.join(" + c"), taps.len());
                parts.push(match old.zip(self.condition_to_keep(component, sample, &taps)) {
                    Some((old, condition)) => {
                        self.reads_old_frame = true;
                        format!("select({part}, {old} & {mask}u, {condition})")
                    }
                    None => part,
                });
            }
        }
        let old = old.filter(|_| spare != 0);
        self.reads_old_frame |= old.is_some();
        parts.push(old.map_or(format!("{padding}u"), |old| format!("({old} & {spare}u)")));
        parts.join(" | ")
    }

    /// When a sample is the input's, if it ever is. `taps` are its pixels.
    fn condition_to_keep(&self, component: &Component, sample: u32, taps: &[String]) -> Option<String> {
        // At an odd width, a row of uyvy422 ends with the luma of a pixel that is not there.
        let last_run = self.runs.count - 1;
        let in_row = last_run * self.runs.pixels / component.block[0] + sample;
        let is_stored =
            u64::from(component.offset + in_row * component.step) < self.runs.planes[component.plane].row_bytes;
        let has_no_pixel = is_stored && in_row * component.block[0] >= self.video.size[0];
        let same = Vec::from_iter(taps.iter().map(|tap| format!("same{tap}")));
        let conditions = [
            has_no_pixel.then(|| format!("(id.x == {last_run}u)")),
            self.keeps_unchanged.then(|| format!("({})", same.join(" & "))),
        ];
        conditions.into_iter().flatten().reduce(|one, other| format!("{one} | {other}"))
    }
}
