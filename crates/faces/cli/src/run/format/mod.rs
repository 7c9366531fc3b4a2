//! The kinds of file that buffers come from and go to.

mod bit;
mod csv;
mod naming;
mod npy;
mod pixel;
mod png;
mod texels;

use std::borrow::Cow;

use gpufs_library::binder::{Dtype, Elements, Fit, Slot};

pub use self::pixel::Pixel;
use super::args::Size;
use super::failure::{Failure, Result};
use super::image;

/// Each one's name is its prefix, and the extension of its files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Raw,
    Npy,
    Csv,
    Tsv,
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
    /// Whether NumPy had them as records.
    pub has_records: bool,
    /// Whether a picture had 16 bits to a channel.
    pub has_16_bits: bool,
    /// That of an image's texels in NumPy's file, or on the device.
    pub format: Option<gpufs_texture::Format>,
}

/// A file's contents, laid out as the shader wants them.
#[derive(Default)]
pub struct Data {
    pub bytes: Vec<u8>,
    pub extent: Extent,
    /// What the file has that the buffer does not, such as `the column name`.
    pub left_out: Option<String>,
}

impl Extent {
    pub fn bytes(size: u64) -> Self {
        Self { size, ..Self::default() }
    }

    pub fn grid(grid: Vec<u64>, elements: &Elements) -> Result<Self> {
        let size =
            elements.size_of(&grid).ok_or_else(|| Failure::usage("that is more bytes than a buffer can hold"))?;
        Ok(Self { grid: Some(grid), ..Self::bytes(size) })
    }

    /// Its width and height, if it has two dimensions.
    pub fn picture(&self) -> Option<[u32; 2]> {
        let &[height, width] = self.grid.as_deref()? else { return None };
        Some([width.try_into().ok()?, height.try_into().ok()?])
    }
}

impl Format {
    pub fn is_picture(self) -> bool {
        matches!(self, Self::Png | Self::Bit)
    }

    pub fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    /// An array may be longer or shorter than the shader declares.
    pub fn decode(self, file: Vec<u8>, slot: &Slot) -> Result<Data> {
        let whole = &slot.whole.unbounded();
        match (self, &slot.image) {
            (Self::Raw, Some(ty)) => return texels::decode_raw(&file, slot, ty),
            (Self::Npy, Some(ty)) => return texels::decode_npy(&file, slot, ty),
            (Self::Csv | Self::Tsv, Some(ty)) => _ = image::known_format(slot, ty)?,
            _ => {}
        }
        match self {
            Self::Raw => decode_raw(file, slot),
            Self::Npy => npy::decode(&file, whole),
            Self::Csv | Self::Tsv => csv::decode(&file, slot, self.delimiter()),
            Self::Png => png::decode(&file, slot),
            Self::Bit => bit::decode(&file, slot),
        }
    }

    /// The same, but raw bytes are compared as they are, however many.
    pub fn decode_expected(self, file: Vec<u8>, slot: &Slot) -> Result<Data> {
        if self == Self::Raw && slot.image.is_none() { Ok(raw(file)) } else { self.decode(file, slot) }
    }

    /// What SIZE means after a file of this kind.
    pub fn extent(self, size: &Size, slot: &Slot) -> Result<Extent> {
        let elements = &slot.whole.elements;
        match (size, slot.image.as_ref().filter(|_| !self.is_picture())) {
            (Size::Dimensions(shape), Some(ty)) => return texels::extent(shape, slot, ty),
            (Size::Bytes(size), Some(ty)) => {
                return Extent::grid(vec![size / u64::from(image::known_format(slot, ty)?.bytes())], elements);
            }
            _ => {}
        }
        match (self, size) {
            (Self::Png | Self::Bit, Size::Dimensions(sides)) if sides.len() == 2 => {
                Extent::grid(vec![sides[1], sides[0]], elements)
            }
            (Self::Png | Self::Bit, _) => Err(Failure::usage("a picture's size is WIDTHxHEIGHT, such as 640x480")),
            (_, Size::Bytes(size)) => Ok(Extent::bytes(*size)),
            (Self::Npy, Size::Dimensions(shape)) => npy::extent(shape, &slot.whole.unbounded()),
            (_, Size::Dimensions(grid)) => Extent::grid(grid.clone(), elements),
        }
    }

    /// Finds, before the run, whatever would make `encode` fail after it.
    pub fn check(self, extent: &Extent, slot: &Slot) -> Result<()> {
        let elements = &slot.whole.elements;
        let least = if elements.is_array { elements.offset } else { elements.fixed_size().unwrap_or(0) };
        match self {
            Self::Raw => Ok(()),
            Self::Png | Self::Bit => pixel::check(extent, slot).map(drop),
            _ if extent.size < least => {
                Err(Failure::usage(format!("the shader's type takes {least} bytes, not {}", extent.size)))
            }
            Self::Npy => npy::array_of(extent, &slot.whole.unbounded()).map(drop),
            Self::Csv | Self::Tsv => Ok(()),
        }
    }

    /// Makes a file of the first `extent.size` bytes.
    pub fn encode<'a>(self, bytes: &'a [u8], extent: &Extent, slot: &Slot) -> Result<Cow<'a, [u8]>> {
        let (elements, own) = (&slot.whole.elements, &bytes[..extent.size as usize]);
        match (self, slot.image.as_ref().zip(extent.format)) {
            (Self::Raw, Some((ty, format))) => return Ok(texels::encode_raw(own, format, slot, ty)?.into()),
            (Self::Npy, Some((ty, format))) => return Ok(texels::encode_npy(own, extent, format, slot, ty)?.into()),
            _ => {}
        }
        Ok(match self {
            Self::Raw => own.into(),
            Self::Npy => npy::encode(own, extent, &slot.whole.unbounded())?.into(),
            Self::Csv | Self::Tsv => csv::encode(own, extent, &elements.unbounded(), self.delimiter())?.into(),
            Self::Png => png::encode(own, extent, slot)?.into(),
            Self::Bit => bit::encode(own, extent, slot)?.into(),
        })
    }

    fn delimiter(self) -> u8 {
        if self == Self::Tsv { b'\t' } else { b',' }
    }
}

fn raw(bytes: Vec<u8>) -> Data {
    Data { extent: Extent::bytes(bytes.len() as u64), bytes, left_out: None }
}

/// The extent stays the file's, though the bytes may be filled up to a whole number.
fn decode_raw(file: Vec<u8>, slot: &Slot) -> Result<Data> {
    let mut data = raw(file);
    if let Some(len) = data.extent.size.checked_sub(slot.whole.offset).filter(|_| data.extent.size >= slot.size()) {
        let fit = Fit::new(&slot.whole, &Dtype::Raw, &[len]);
        data.bytes.resize(fit.map_err(|misfit| Failure::usage(format!("the shader takes {misfit}")))?.size as usize, 0);
    }
    Ok(data)
}

/// Fails, where `vec!` would abort, if a file claims to hold more than there is memory for.
pub fn zeroed(size: u64) -> Result<Vec<u8>> {
    let bytes = usize::try_from(size).ok().and_then(|size| bytemuck::try_zeroed_vec(size).ok());
    bytes.ok_or_else(|| Failure::other(format!("there is not enough memory for {size} bytes")))
}

/// `the column a`, `the columns a, b`, or nothing.
fn the(noun: &str, names: impl IntoIterator<Item = impl AsRef<str>>) -> Option<String> {
    let names = Vec::from_iter(names.into_iter().map(|name| name.as_ref().escape_debug().to_string()));
    (!names.is_empty()).then(|| format!("the {noun}{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", ")))
}
