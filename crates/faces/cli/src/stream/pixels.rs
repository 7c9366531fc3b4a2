//! ffmpeg's pixel formats: where in a frame each sample lies.

use std::fmt;
use std::str::FromStr;

const KNOWN: &str = "gray, ya8, yuv420p (also 410, 411, 422, 440, 444, yuva and yuvj), gbrp, gbrap, any of those with \
    9le to 16le as in yuv420p10le, nv12, nv21, nv16, nv24, p010le, p016le, uyvy422, yuyv422, yvyu422, rgb24, bgr24, \
    rgba, bgra, argb, abgr, rgb0, bgr0, 0rgb, 0bgr, rgb48le, rgba64le, rgb565le, grayf32le, rgbaf32le, bayer_rggb8 \
    and its kin";

#[derive(Clone, Debug, PartialEq)]
pub struct PixelFormat {
    pub name: String,
    pub model: Model,
    /// In the model's order, and then alpha if there is any.
    pub components: Vec<Component>,
    /// The bits of a sample. Above 8 it takes two bytes.
    pub depth: u32,
    /// Unused bits below them.
    pub shift: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Grey,
    Yuv,
    Rgb,
    /// Only its size is known, so a shader must take its bytes.
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Component {
    pub plane: usize,
    /// Bytes from one sample to the next, and from a row's start to the first.
    pub step: u32,
    pub offset: u32,
    /// How many pixels, across and down, share a sample.
    pub block: [u32; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Plane {
    pub offset: u64,
    pub row_bytes: u64,
    pub stride: u64,
    pub rows: u64,
}

/// The bytes of a frame that has those planes.
pub fn end_of(planes: &[Plane]) -> usize {
    planes.last().map_or(0, |last| last.offset + last.stride * last.rows) as usize
}

impl PixelFormat {
    /// Whether its name says that it has full range.
    pub fn is_jpeg(&self) -> bool {
        self.name.starts_with("yuvj")
    }

    pub fn is_floats(&self) -> bool {
        self.name.ends_with("f32le")
    }

    pub fn has_alpha(&self) -> bool {
        self.components.len().is_multiple_of(2)
    }

    /// `stride` is that of the first plane, or 0 for no padding. The others' are in proportion.
    pub fn planes(&self, [width, height]: [u32; 2], stride: u32) -> Vec<Plane> {
        let (mut planes, mut first_step) = (Vec::<Plane>::new(), None);
        for plane in 0.. {
            let members = self.components.iter().filter(|component| component.plane == plane);
            let row_bytes = |&Component { step, block, .. }| u64::from(step) * u64::from(width.div_ceil(block[0]));
            let Some(widest) = members.clone().map(row_bytes).max() else { break };
            let Component { step, block, .. } = *members.clone().next().expect("the plane has a widest member");
            let first_step = *first_step.get_or_insert(step);
            let scaled = (u64::from(stride) * u64::from(step)).div_ceil(u64::from(first_step * block[0]));
            planes.push(Plane {
                offset: end_of(&planes) as u64,
                row_bytes: widest,
                stride: if stride == 0 { widest } else { scaled },
                rows: height.div_ceil(block[1]).into(),
            });
        }
        planes
    }
}

const WHOLE: [u32; 2] = [1, 1];

/// Each component in a plane of its own: `order` gives the planes.
fn planar(order: &[usize], chroma: [u32; 2], depth: u32) -> Vec<Component> {
    let block = |index| if index == 1 || index == 2 { chroma } else { WHOLE };
    let component = |(index, &plane)| Component { plane, step: depth.div_ceil(8), offset: 0, block: block(index) };
    order.iter().enumerate().map(component).collect()
}

/// `bytes` spells a pixel, and `wanted` the components.
fn packed(bytes: &str, wanted: &str, size: u32) -> Vec<Component> {
    let step = size * bytes.len() as u32;
    let places = wanted.chars().filter_map(|letter| bytes.find(letter));
    places.map(|place| Component { plane: 0, step, offset: size * place as u32, block: WHOLE }).collect()
}

/// Luma, and then U and V interleaved; `u` is which of the two comes first.
fn semi_planar(chroma: [u32; 2], u: u32, size: u32) -> Vec<Component> {
    let second = |place| Component { plane: 1, step: 2 * size, offset: place * size, block: chroma };
    vec![Component { plane: 0, step: size, offset: 0, block: WHOLE }, second(u), second(1 - u)]
}

/// Two pixels in four bytes, as `name` spells them.
fn pairs(name: &str) -> Vec<Component> {
    let component =
        |letter, step, block| Component { plane: 0, step, offset: name.find(letter).unwrap_or(0) as u32, block };
    vec![component('y', 2, WHOLE), component('u', 4, [2, 1]), component('v', 4, [2, 1])]
}

/// The planar families, whose names may end in a depth.
fn family(name: &str) -> Option<(Model, Vec<Component>, u32)> {
    let depths = [9, 10, 12, 14, 16].into_iter();
    let deep = depths.filter_map(|depth| Some((name.strip_suffix(&format!("{depth}le"))?, depth))).next();
    let (stem, depth) = deep.unwrap_or((name, 8));
    let (model, order, chroma): (_, &[usize], _) = match stem {
        "gray" => (Model::Grey, &[0], WHOLE),
        "gbrp" => (Model::Rgb, &[2, 0, 1], WHOLE),
        "gbrap" => (Model::Rgb, &[2, 0, 1, 3], WHOLE),
        _ => {
            let rest = stem.strip_prefix("yuv")?.strip_suffix('p')?;
            let chroma = match rest.strip_prefix(['a', 'j']).unwrap_or(rest) {
                "410" => [4, 4],
                "411" => [4, 1],
                "420" => [2, 2],
                "422" => [2, 1],
                "440" => [1, 2],
                "444" => WHOLE,
                _ => return None,
            };
            (Model::Yuv, if rest.starts_with('a') { &[0, 1, 2, 3] } else { &[0, 1, 2] }, chroma)
        }
    };
    Some((model, planar(order, chroma, depth), depth))
}

impl FromStr for PixelFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let name = name.trim().to_ascii_lowercase();
        let opaque = |bytes| (Model::Opaque, packed("x", "x", bytes), 8);
        let (model, components, depth) = match name.as_str() {
            "rgb24" | "bgr24" => (Model::Rgb, packed(&name[..3], "rgb", 1), 8),
            "rgba" | "bgra" | "argb" | "abgr" | "rgb0" | "bgr0" | "0rgb" | "0bgr" => {
                (Model::Rgb, packed(&name, "rgba", 1), 8)
            }
            "rgb48le" | "bgr48le" => (Model::Rgb, packed(&name[..3], "rgb", 2), 16),
            "rgba64le" | "bgra64le" => (Model::Rgb, packed(&name[..4], "rgba", 2), 16),
            "ya8" => (Model::Grey, packed("ya", "ya", 1), 8),
            "uyvy422" | "yuyv422" | "yvyu422" => (Model::Yuv, pairs(&name), 8),
            "nv12" | "nv21" => (Model::Yuv, semi_planar([2, 2], (name == "nv21").into(), 1), 8),
            "nv16" => (Model::Yuv, semi_planar([2, 1], 0, 1), 8),
            "nv24" => (Model::Yuv, semi_planar(WHOLE, 0, 1), 8),
            "p010le" => (Model::Yuv, semi_planar([2, 2], 0, 2), 10),
            "p016le" => (Model::Yuv, semi_planar([2, 2], 0, 2), 16),
            "bayer_rggb8" | "bayer_bggr8" | "bayer_grbg8" | "bayer_gbrg8" => opaque(1),
            "bayer_rggb16le" | "bayer_bggr16le" | "bayer_grbg16le" | "bayer_gbrg16le" | "rgb565le" => opaque(2),
            "grayf32le" => opaque(4),
            "rgbaf32le" => opaque(16),
            _ => family(&name).ok_or_else(|| format!("the pixel format {name:?} is not one of: {KNOWN}"))?,
        };
        Ok(Self { shift: if name == "p010le" { 6 } else { 0 }, name, model, components, depth })
    }
}

impl fmt::Display for PixelFormat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}
