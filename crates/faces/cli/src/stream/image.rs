//! Frames as a shader's images.

use gpufs_library::Device;
use gpufs_library::binder::{Role, Slot};
use gpufs_texture::{Class, Component, Format, Image, ImageType, Texture};
use gpufs_wire::BackendType;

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

/// How frames lie in images on one device.
#[derive(Clone, Copy)]
pub struct Frames {
    has_fixed_point: bool,
    /// Whether the input and the output have one pixel format.
    is_alike: bool,
}

impl Frames {
    pub fn on(device: &Device, [input, output]: [&Video; 2]) -> Self {
        Self {
            has_fixed_point: device.capabilities().backend_type == BackendType::Llvm,
            is_alike: input.pixels == output.pixels,
        }
    }

    /// With no format declared, one that gives back every sample. A processor decodes fixed point in a third of the time that
    /// halves take. A shader that reads what it wrote may keep any number there.
    fn format_of(self, slot: &Slot, ty: &ImageType, video: &Video) -> Format {
        let is_narrow = self.has_fixed_point && video.pixels.depth <= 10 && slot.role != Role::ReadWrite;
        // One image may have to hold both sides.
        let own = own_format(video).filter(|_| self.is_alike || slot.role != Role::ReadWrite);
        let usual = match ty.class {
            Class::Float => own.unwrap_or(if is_narrow { Format::Rgba16Fixed } else { Format::Rgba32Float }),
            _ => Format::Rgba8Uint,
        };
        ty.format.unwrap_or(usual)
    }

    pub fn image_of(self, slot: &Slot, ty: &ImageType, video: &Video) -> Image {
        let mut image = Image::from(Texture::new(self.format_of(slot, ty, video), [video.size[0], video.size[1], 1]));
        // It is opaque in any case, and so the compiler knows.
        if ty.class == Class::Float && !video.pixels.has_alpha() && !video.pixels.is_floats() {
            image.swizzle[3] = Component::One;
        }
        if ty.format.is_none() && !ty.is_storage && image.texture.format == Format::R32Float {
            image.swizzle[..3].fill(Component::Red);
        }
        image
    }

    /// How the image holds a pixel, or `None` if the frame's own bytes are its texels.
    pub fn pixel_of(self, slot: &Slot, ty: &ImageType, video: &Video) -> Result<Option<Pixel>> {
        let (format, name) = (self.format_of(slot, ty, video), &slot.name);
        Ok(Some(match format {
            _ if format.class() != ty.class => {
                return Err(Failure::usage(format!("{name} is a frame, so it cannot be a {ty}")));
            }
            _ if own_format(video) == Some(format) => return Ok(None),
            Format::Rgba8Unorm | Format::Rgba8UnormSrgb | Format::Rgba8Uint | Format::R32Uint => Pixel::Packed,
            Format::Rgba16Float => Pixel::Halves,
            Format::Rgba16Fixed => Pixel::Fixed,
            Format::Rgba32Float => Pixel::RGBA,
            Format::R32Float => Pixel::Floats { channels: 1, words: 1 },
            _ if format.class() == Class::Float && format.array_bits().is_some() && !format.has_depth() => {
                Pixel::Texel(format)
            }
            Format::Rgb10a2Unorm | Format::Rg11b10Ufloat => Pixel::Texel(format),
            _ => return Err(Failure::usage(format!("{name} is a frame, and frames are not converted to {format}"))),
        }))
    }
}
