//! The part of a texture that a shader sees, and whether that is what the shader declares.

use std::fmt;
use std::str::FromStr;

use crate::{Class, Error, Format, MAX_SIDE, Result, Texture, named};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dimension {
    One,
    Two,
    Three,
    Cube,
    /// A texel buffer.
    Buffer,
}

/// An image, as a shader declares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageType {
    pub dimension: Dimension,
    pub is_array: bool,
    pub is_depth: bool,
    /// If not, it is sampled or fetched from.
    pub is_storage: bool,
    pub class: Class,
    pub format: Option<Format>,
}

named! {
    /// Where a channel that a shader reads comes from. The numbers are Vulkan's.
    Component { Zero = 1 "0", One = 2 "1", Red = 3 "r", Green = 4 "g", Blue = 5 "b", Alpha = 6 "a", }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    pub texture: Texture,
    pub first_level: u32,
    pub levels: u32,
    pub first_layer: u32,
    pub layers: u32,
    pub swizzle: [Component; 4],
    /// Whether it may have another format than the shader declares. Vulkan's programs get away with that on GPUs.
    pub overrides_format: bool,
}

/// Some of a texture's levels and layers, each as the first and a count. `None` is all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Subresources {
    pub levels: Option<(u32, u32)>,
    pub layers: Option<(u32, u32)>,
}

impl Subresources {
    pub fn of(self, texture: Texture) -> Result<Image> {
        let (first_level, levels) = self.levels.unwrap_or((0, texture.levels));
        let (first_layer, layers) = self.layers.unwrap_or((0, texture.layers));
        Image { first_level, levels, first_layer, layers, ..texture.into() }.checked()
    }
}

/// `[level FIRST [COUNT]] [layer FIRST [COUNT]]`
impl FromStr for Subresources {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let usage = || Error("a part of a texture is [level FIRST [COUNT]] [layer FIRST [COUNT]]".into());
        let (mut part, mut words) = (Self::default(), text.split_whitespace().peekable());
        while let Some(key) = words.next() {
            let mut number = || words.next_if(|word| word.parse::<u32>().is_ok()).and_then(|word| word.parse().ok());
            let range = Some((number().ok_or_else(usage)?, number().unwrap_or(1)));
            match key {
                "level" => part.levels = range,
                "layer" => part.layers = range,
                _ => return Err(usage()),
            }
        }
        Ok(part)
    }
}

impl Component {
    pub const IDENTITY: [Self; 4] = [Self::Red, Self::Green, Self::Blue, Self::Alpha];
}

impl ImageType {
    /// How many coordinates a texel has within a layer.
    pub fn axes(&self) -> usize {
        match self.dimension {
            Dimension::One | Dimension::Buffer => 1,
            Dimension::Two | Dimension::Cube => 2,
            Dimension::Three => 3,
        }
    }

    pub fn has_layers(&self) -> bool {
        self.is_array || self.dimension == Dimension::Cube
    }

    /// How many dimensions an array of its texels has.
    pub fn rank(&self) -> usize {
        self.axes() + usize::from(self.has_layers())
    }

    /// The texture of such an array, whose slowest dimension comes first. Those that it lacks are the slowest, and 1.
    pub fn arrange(&self, format: Format, shape: &[u64]) -> Texture {
        let mut sides = shape.iter().rev().map(|&side| side.try_into().unwrap_or(u32::MAX));
        let size = [0, 1, 2].map(|axis| if axis < self.axes() { sides.next().unwrap_or(1) } else { 1 });
        Texture { layers: sides.fold(1, u32::saturating_mul), ..Texture::new(format, size) }
    }

    /// The other way round, for an image's first level.
    pub fn shape_of(&self, image: &Image) -> Vec<u64> {
        let extent = image.extent(0).map(u64::from);
        extent[2..].iter().filter(|_| self.has_layers()).chain(extent[..self.axes()].iter().rev()).copied().collect()
    }

    /// What bytes with no texture are to a texel buffer that declares its format.
    pub fn implied(&self, bytes: u64) -> Option<Texture> {
        let format = self.format.filter(|_| self.dimension == Dimension::Buffer)?;
        Some(Texture::new(format, [(bytes / u64::from(format.bytes())).try_into().unwrap_or(u32::MAX), 1, 1]))
    }

    /// The least image that fits, for a slot that has none.
    pub fn stand_in(&self) -> Image {
        let format = self.format.unwrap_or(match self.class {
            Class::Float if self.is_depth => Format::Depth16Unorm,
            Class::Float => Format::Rgba8Unorm,
            Class::Uint => Format::Rgba8Uint,
            Class::Sint => Format::Rgba8Sint,
        });
        let layers = if self.dimension == Dimension::Cube { 6 } else { 1 };
        Texture { layers, ..Texture::new(format, [1; 3]) }.into()
    }
}

/// All of it.
impl From<Texture> for Image {
    fn from(texture: Texture) -> Self {
        let (Texture { levels, layers, .. }, swizzle) = (texture, Component::IDENTITY);
        Self { texture, first_level: 0, levels, first_layer: 0, layers, swizzle, overrides_format: false }
    }
}

impl Image {
    /// A `Texture` and then `Subresources`, with blanks or commas between the words. Where no size follows the format,
    /// `arranged` gives it, and the layers.
    pub fn parse(text: &str, arranged: Option<Texture>) -> Result<Image> {
        let mut words = Vec::from_iter(text.replace(',', " ").split_whitespace().map(String::from));
        let has_size = words.get(1).is_some_and(|word| word.starts_with(|c: char| c.is_ascii_digit()));
        if let Some(Texture { size: [x, y, z], layers, .. }) = arranged.filter(|_| !has_size && !words.is_empty()) {
            words.insert(1, format!("{x} {y} {z} layers {layers}"));
        }
        let part =
            words.split_off(words.iter().position(|word| word == "level" || word == "layer").unwrap_or(words.len()));
        part.join(" ").parse::<Subresources>()?.of(words.join(" ").parse()?)
    }

    /// The format that such a text starts with.
    pub fn format_in(text: &str) -> Result<Format> {
        text.replace(',', " ").split_whitespace().next().unwrap_or_default().parse()
    }

    /// The other methods are for an image that has passed this.
    pub fn checked(self) -> Result<Self> {
        let texture = self.texture.checked()?;
        let parts = [
            ("level", self.first_level, self.levels, texture.levels),
            ("layer", self.first_layer, self.layers, texture.layers),
        ];
        for (what, first, count, all) in parts {
            if count == 0 || first.saturating_add(count) > all {
                return Err(Error(format!("the texture {texture} has no {count} {what}s from {what} {first} on")));
            }
        }
        Ok(self)
    }

    /// The width and the height of one of its own levels, and then its depth or its layers.
    pub fn extent(&self, level: u32) -> [u32; 3] {
        let [width, height, depth] = self.texture.level_size(self.first_level + level);
        [width, height, depth * self.layers]
    }

    /// Where one of its own levels starts in the texture, in bytes.
    pub fn offset(&self, level: u32) -> u64 {
        self.texture.offset(self.first_level + level, self.first_layer)
    }

    /// The coordinates and the level of the texel that holds a byte of the texture, if that is in the image.
    pub fn texel_at(&self, offset: u64) -> Option<[u32; 4]> {
        (0..self.levels).find_map(|level| {
            let texel = offset.checked_sub(self.offset(level))? / u64::from(self.texture.format.bytes());
            let [width, height, depth] = self.extent(level).map(u64::from);
            let at = [texel % width, texel / width % height, texel / width / height, level.into()];
            (at[2] < depth).then(|| at.map(|coordinate| coordinate as u32))
        })
    }

    /// As a slot of that type sees it, with the offset at which its texture then starts. That has one plane.
    pub fn fitted(mut self, slot: &ImageType) -> Result<(Image, u64)> {
        let (whole, (plane, offset)) = (self.texture, self.texture.plane(slot.class != Class::Float));
        self.texture = plane;
        // With one level, slices and layers lie alike.
        if (plane.levels, self.layers) == (1, plane.layers) {
            let slices = plane.size[2] * plane.layers;
            (self.texture.size[2], self.layers) = if slot.axes() == 3 { (slices, 1) } else { (1, slices) };
            self.texture.layers = self.layers;
        }
        if slot.dimension == Dimension::Buffer && (plane.levels, plane.layers) == (1, 1) {
            self = Self { texture: Texture::new(plane.format, [plane.first_texel(1) as u32, 1, 1]), layers: 1, ..self };
        }
        if slot.is_storage || slot.dimension == Dimension::Buffer {
            (self.levels, self.swizzle) = (1, Component::IDENTITY);
        }
        match self.misfit(slot) {
            Some(fault) => Err(Error(format!("the texture {whole} does not fit a {slot}: {fault}"))),
            None => Ok((self, offset)),
        }
    }

    fn misfit(&self, slot: &ImageType) -> Option<String> {
        let Texture { format, size: size @ [width, height, _], .. } = self.texture;
        let faces = if slot.dimension == Dimension::Cube { 6 } else { 1 };
        let is_integer = |class| class != Class::Float;
        let differs = if self.overrides_format {
            is_integer(format.class()) != is_integer(slot.class)
        } else {
            format.class() != slot.class
        };
        Some(if differs {
            format!("its texels are {}", format.class().name())
        } else if slot.format.is_some_and(|declared| declared != format) && !self.overrides_format {
            "the formats differ".into()
        } else if size[slot.axes()..].iter().any(|&side| side > 1) {
            "it has too many dimensions".into()
        } else if width > MAX_SIDE && slot.dimension != Dimension::Buffer {
            format!("a side has at most {MAX_SIDE} texels")
        } else if faces > 1 && (width != height || !self.layers.is_multiple_of(faces)) {
            "a cube has six square layers".into()
        } else if self.layers > faces && !slot.is_array || self.texture.layers > 1 && slot.axes() == 3 {
            format!("it has {} layers", self.texture.layers)
        } else {
            return None;
        })
    }
}

/// As WGSL would spell it: `texture_2d_array<f32>`, `texture_storage_2d<rgba8unorm>`.
impl fmt::Display for ImageType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self {
            Self { is_storage: true, .. } => "storage_",
            Self { is_depth: true, .. } => "depth_",
            _ => "",
        };
        let dimension = ["1d", "2d", "3d", "cube", "buffer"][self.dimension as usize];
        let array = if self.is_array { "_array" } else { "" };
        write!(f, "texture_{kind}{dimension}{array}<{}>", self.format.map_or(self.class.name(), Format::name))
    }
}
