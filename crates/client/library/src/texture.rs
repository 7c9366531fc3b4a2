//! What makes a buffer an image, and how a shader samples one.

use std::str::FromStr;

use gpufs_texture::{Image, Subresources};

use crate::{Error, Result};

/// How texels lie in a buffer, and which of its levels and layers a shader sees.
///
/// It is parsed from `FORMAT WIDTH [HEIGHT [DEPTH]] [layers N] [levels N] [level FIRST [COUNT]] [layer FIRST [COUNT]]`.
/// Formats have WebGPU's names. Level follows level, each of them layer after layer and row after row, with no gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Texture(pub(crate) Image);

/// How a shader samples an image. The default filters linearly and clamps to the edge.
///
/// It is parsed from words that change that, such as `nearest repeat` or `clamp-to-border border=opaque-white`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampler(pub(crate) gpufs_texture::Sampler);

impl Texture {
    /// One with two dimensions, one layer and one level.
    pub fn new(format: &str, width: u32, height: u32) -> Result<Self> {
        let texture = gpufs_texture::Texture::new(format.parse().map_err(Error::invalid)?, [width, height, 1]);
        Ok(Self(texture.checked().map_err(Error::invalid)?.into()))
    }

    /// The bytes that its buffer needs, for all levels and layers.
    pub fn size(&self) -> usize {
        self.0.texture.bytes() as usize
    }

    /// Where in the buffer the first texel lies that a shader sees.
    pub fn offset(&self) -> usize {
        self.0.offset(0) as usize
    }

    /// The width and the height of the first level that a shader sees, and then its depth or its layers.
    pub fn extent(&self) -> [u32; 3] {
        self.0.extent(0)
    }

    /// The same texture, of which a shader sees just this level.
    pub fn level(&self, level: u32) -> Result<Self> {
        let part = Subresources { levels: Some((level, 1)), layers: Some((self.0.first_layer, self.0.layers)) };
        part.of(self.0.texture).map(Self).map_err(Error::invalid)
    }
}

impl FromStr for Texture {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Image::parse(text, None).map(Self).map_err(Error::invalid)
    }
}

impl FromStr for Sampler {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(Error::invalid)
    }
}
