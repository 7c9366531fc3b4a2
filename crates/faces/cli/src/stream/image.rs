//! Frames as a shader's images.

use gpufs_library::binder::Slot;
use gpufs_texture::{Class, Format, Image, ImageType, Texture};

use super::convert::Pixel;
use super::video::Video;
use crate::run::failure::{Failure, Result};

/// Whether an image of this type can be a frame.
pub fn is_frame(ty: &ImageType) -> bool {
    (ty.axes(), ty.rank()) == (2, 2)
}

/// The format that a video's frames already are.
fn own_format(video: &Video) -> Option<Format> {
    match &*video.pixels.name {
        "rgba" => Some(Format::Rgba8Unorm),
        "rgbaf32le" => Some(Format::Rgba32Float),
        "grayf32le" => Some(Format::R32Float),
        _ => None,
    }
}

/// With no format declared, one that gives back every sample. Halves do that for eight bits, and take half the time.
fn format_of(ty: &ImageType, video: &Video) -> Format {
    let usual = match ty.class {
        Class::Float if video.pixels.depth == 8 => own_format(video).unwrap_or(Format::Rgba16Float),
        Class::Float => Format::Rgba32Float,
        _ => Format::Rgba8Uint,
    };
    ty.format.unwrap_or(usual)
}

pub fn image_of(ty: &ImageType, video: &Video) -> Image {
    Texture::new(format_of(ty, video), [video.size[0], video.size[1], 1]).into()
}

/// How the image holds a pixel, or `None` if the frame's own bytes are its texels.
pub fn pixel_of(slot: &Slot, ty: &ImageType, video: &Video) -> Result<Option<Pixel>> {
    let (format, name) = (format_of(ty, video), &slot.name);
    Ok(Some(match format {
        _ if format.class() != ty.class => {
            return Err(Failure::usage(format!("{name} is a frame, so it cannot be a {ty}")));
        }
        _ if own_format(video) == Some(format) => return Ok(None),
        Format::Rgba8Unorm | Format::Rgba8UnormSrgb | Format::Rgba8Uint | Format::R32Uint => Pixel::Packed,
        Format::Rgba16Float => Pixel::Halves,
        Format::Rgba32Float => Pixel::RGBA,
        Format::R32Float => Pixel::Floats { channels: 1, words: 1 },
        _ if format.class() == Class::Float && format.array_bits().is_some() && !format.has_depth() => {
            Pixel::Texel(format)
        }
        Format::Rgb10a2Unorm | Format::Rg11b10Ufloat => Pixel::Texel(format),
        _ => return Err(Failure::usage(format!("{name} is a frame, and frames are not converted to {format}"))),
    }))
}
