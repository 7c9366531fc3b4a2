//! The kinds of file that buffers come from and go to.

mod bit;
mod npy;
mod pixel;
mod png;

use std::borrow::Cow;
use std::path::Path;

pub use self::pixel::Pixel;
use super::args::Size;
use super::elements::Elements;
use super::failure::{Failure, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Raw,
    Npy,
    Png,
    /// Plan 9's image(6).
    Bit,
}

/// How much a buffer holds, and how that is arranged where a file or a flag has said so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Extent {
    pub size: u64,
    /// Dimensions in elements, the slowest first: a picture's are its height and its width.
    pub grid: Option<Vec<u64>>,
    /// Dimensions in numbers, as NumPy had them.
    pub shape: Option<Vec<u64>>,
}

/// A file's contents, laid out as the shader wants them.
#[derive(Default)]
pub struct Data {
    pub bytes: Vec<u8>,
    pub extent: Extent,
}

impl Extent {
    pub fn bytes(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    pub fn grid(grid: Vec<u64>, elements: &Elements) -> Result<Self> {
        Ok(Self { size: elements.size_of(&grid)?, grid: Some(grid), shape: None })
    }

    /// Its width and height, if it has two dimensions.
    pub fn picture(&self) -> Option<[u32; 2]> {
        let &[height, width] = self.grid.as_deref()? else { return None };
        Some([width.try_into().ok()?, height.try_into().ok()?])
    }
}

impl Format {
    /// Goes by the name alone, because raw bytes may start with anything.
    pub fn of(path: &Path) -> Self {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "npy" => Self::Npy,
            Some(extension) if extension == "png" => Self::Png,
            Some(extension) if extension == "bit" => Self::Bit,
            _ => Self::Raw,
        }
    }

    pub fn is_picture(self) -> bool {
        matches!(self, Self::Png | Self::Bit)
    }

    pub fn decode(self, file: Vec<u8>, elements: &Elements) -> Result<Data> {
        match self {
            Self::Raw => Ok(Data { extent: Extent::bytes(file.len() as u64), bytes: file }),
            Self::Npy => npy::decode(&file, elements),
            Self::Png => png::decode(&file, elements),
            Self::Bit => bit::decode(&file, elements),
        }
    }

    /// What SIZE means after a file of this kind.
    pub fn extent(self, size: &Size, elements: &Elements) -> Result<Extent> {
        match (self, size) {
            (Self::Png | Self::Bit, Size::Dimensions(sides)) if sides.len() == 2 => {
                Extent::grid(vec![sides[1], sides[0]], elements)
            }
            (Self::Png | Self::Bit, _) => Err(Failure::usage("a picture's size is WIDTHxHEIGHT, such as 640x480")),
            (_, Size::Bytes(size)) => Ok(Extent::bytes(*size)),
            (Self::Npy, Size::Dimensions(shape)) => npy::extent(shape, elements),
            (Self::Raw, Size::Dimensions(grid)) => Extent::grid(grid.clone(), elements),
        }
    }

    /// Finds, before the run, whatever would make `encode` fail after it.
    pub fn check(self, extent: &Extent, elements: &Elements) -> Result<()> {
        match self {
            Self::Raw => Ok(()),
            Self::Npy => npy::header(extent, elements).map(drop),
            Self::Png | Self::Bit => pixel::check(extent, elements).map(drop),
        }
    }

    /// Makes a file of the first `extent.size` bytes.
    pub fn encode<'a>(self, bytes: &'a [u8], extent: &Extent, elements: &Elements) -> Result<Cow<'a, [u8]>> {
        let bytes = &bytes[..extent.size as usize];
        Ok(match self {
            Self::Raw => bytes.into(),
            Self::Npy => npy::encode(bytes, extent, elements)?.into(),
            Self::Png => png::encode(bytes, extent, elements)?.into(),
            Self::Bit => bit::encode(bytes, extent, elements)?.into(),
        })
    }
}
