//! Arrays of numbers as textures.

use gpufs_spirv::{Layout, Scalar};
use gpufs_texture::{Class, Encoding, Format, Image, ImageType};

use crate::binder::{Dtype, Misfit, product};

/// How an array in C order goes into an image slot. Its shape is the image's, and then the channels unless there is one.
#[derive(Clone, Debug)]
pub struct TexelFit {
    pub image: Image,
    /// How the texels that the shader sees are arranged.
    pub shape: Vec<u64>,
    pub array_size: u64,
    /// The format of one of the array's numbers, and how many a texel has. `None` if its bytes are the texture's.
    channels: Option<(Format, usize)>,
}

/// A texel as a shader sees it.
pub fn texel_layout(ty: &ImageType) -> Layout {
    let scalar = match ty.class {
        Class::Float => Scalar::Float { bits: 32 },
        Class::Uint => Scalar::Unsigned { bits: 32 },
        Class::Sint => Scalar::Signed { bits: 32 },
    };
    match ty.format.map_or(if ty.is_depth { 1 } else { 4 }, Format::channels) {
        1 => Layout::Scalar(scalar),
        len => Layout::Vector { scalar, len: len as u32 },
    }
}

/// The type of its numbers, if a texel is just an array of those.
pub fn channel_scalar(format: Format) -> Option<Scalar> {
    let bits = format.array_bits()? as u8;
    Some(match format.encoding() {
        Encoding::Float => Scalar::Float { bits },
        Encoding::Snorm | Encoding::Fixed | Encoding::Sint => Scalar::Signed { bits },
        _ => Scalar::Unsigned { bits },
    })
}

/// The formats of one channel that give a shader that class. An integer stands for a fraction where it reads floats.
fn channel_formats(class: Class) -> impl Iterator<Item = Format> {
    let is_colour = |format: &Format| !format.has_depth() && *format != Format::Stencil8;
    Format::ALL.iter().copied().filter(move |it| it.class() == class && it.channels() == 1 && is_colour(it))
}

impl TexelFit {
    /// `texture` is what the caller says of it, as `Image::parse` takes that. If that has more texels than one level
    /// of this shape, or is for raw bytes, the array holds them all just as they are stored.
    pub fn new(ty: &ImageType, dtype: &Dtype, shape: &[u64], texture: Option<&str>) -> Result<Self, Misfit> {
        let refuse = |cause: gpufs_texture::Error| Misfit::Texture(cause.to_string());
        let (inner, dtype) = dtype.split();
        let shape = &[shape, inner].concat();
        let array_size = product(shape).and_then(|items| items.checked_mul(dtype.size())).unwrap_or(u64::MAX);
        let format = texture.map(Image::format_in).transpose().map_err(refuse)?.or(ty.format);
        let sized = texture.and_then(|text| Image::parse(text, None).ok());
        let is_plain = matches!(dtype, Dtype::Raw | Dtype::Number { is_big_endian: false, .. });
        let as_stored = sized.or(ty.implied(array_size).filter(|_| *dtype == Dtype::Raw).map(Image::from));
        let (image, channels) = match (as_stored, Self::arranged(ty, format, dtype, shape)) {
            (_, Ok((own, channels)))
                if as_stored.is_none_or(|image| {
                    [1, image.texture.levels]
                        .map(|levels| image.texture.first_texel(levels))
                        .contains(&own.texture.first_texel(1))
                }) =>
            {
                let is_turned = |it: &Image| {
                    ty.axes() > 1
                        && it.texture.size[0] != own.texture.size[0]
                        && it.texture.first_texel(1) == own.texture.first_texel(1)
                };
                if let Some(Image { texture, .. }) = sized.filter(is_turned) {
                    return Err(Misfit::Shape(format!("rows as long as those of the texture {texture}")));
                }
                let image = texture.map_or(own.checked(), |text| Image::parse(text, Some(own.texture)));
                (image.map_err(refuse)?, channels)
            }
            (Some(image), _) if is_plain && array_size == image.texture.bytes() => {
                (image.checked().map_err(refuse)?, None)
            }
            (Some(Image { texture, .. }), _) => {
                return Err(Misfit::Shape(format!("the {} bytes of the texture {texture}", texture.bytes())));
            }
            (None, other) => other?,
        };
        let (seen, _) = image.fitted(ty).map_err(refuse)?;
        Ok(Self { image, shape: ty.shape_of(&seen), array_size, channels })
    }

    /// One level, with the array's own shape.
    fn arranged(
        ty: &ImageType,
        format: Option<Format>,
        dtype: &Dtype,
        shape: &[u64],
    ) -> Result<(Image, Option<(Format, usize)>), Misfit> {
        let names = ["depth", "height", "width"].into_iter().skip(3 - ty.axes());
        let names = Vec::from_iter(ty.has_layers().then_some("layers").into_iter().chain(names)).join(", ");
        let wanted = format.map_or("1 to 4".into(), |format| format.channels().to_string());
        let misshapen = || Misfit::Shape(format!("the shape ({names}, {wanted})"));
        let (sides, count) = match shape.split_at_checked(ty.rank()) {
            Some((sides, [])) => (sides, 1),
            Some((sides, &[count @ 1..=4])) => (sides, count as usize),
            _ => return Err(misshapen()),
        };
        let own = |format: &Format| channel_scalar(*format).map(Dtype::number).as_ref() == Some(dtype);
        let is_stored = |format: Format| match channel_scalar(format) {
            Some(_) => own(&format) && count == format.channels(),
            None => {
                matches!(dtype, Dtype::Number { scalar: Scalar::Unsigned { .. }, is_big_endian: false })
                    && dtype.size() * count as u64 == format.bytes().into()
            }
        };
        if let Some(format) = format.filter(|&format| is_stored(format)) {
            return Ok((ty.arrange(format, sides).into(), None));
        }
        let channel = channel_formats(ty.class).find(own).ok_or_else(|| {
            let dtypes = channel_formats(ty.class).filter_map(channel_scalar).map(|it| Dtype::number(it).to_string());
            Misfit::Shape(format!("one of {}", Vec::from_iter(dtypes).join(", ")))
        })?;
        let natural = Format::of_array(channel.encoding(), 8 * channel.bytes(), count.next_power_of_two());
        let format = format.or(natural).filter(|it| it.channels() == count || (count, it.channels()) == (3, 4));
        let format = format.ok_or_else(misshapen)?;
        Ok((ty.arrange(format, sides).into(), Some((channel, count)).filter(|_| !is_stored(format))))
    }

    /// Of the texture. An array may give only its first level.
    pub fn size(&self) -> u64 {
        self.image.texture.bytes()
    }

    /// Whether the array's bytes are the texture's.
    pub fn is_identity(&self) -> bool {
        self.channels.is_none() && self.array_size == self.size()
    }

    /// A missing alpha is opaque. The numbers of an sRGB texture are the encoded ones.
    ///
    /// # Panics
    /// If either is shorter than its size here. So does `unpack`.
    pub fn pack(&self, array: &[u8], texels: &mut [u8]) {
        let (array, texture) = (&array[..self.array_size as usize], self.image.texture);
        match self.channels {
            None => texels[..array.len()].copy_from_slice(array),
            Some((channel, count)) => {
                let (format, size) = (texture.format.without_srgb(), channel.bytes() as usize);
                let mut opaque = vec![0; format.bytes() as usize];
                format.encode([0.0, 0.0, 0.0, 1.0], &mut opaque);
                for (numbers, texel) in array.chunks(size * count).zip(texels.chunks_mut(opaque.len())) {
                    if self.only_lacks_alpha() {
                        texel.copy_from_slice(&opaque);
                        texel[..numbers.len()].copy_from_slice(numbers);
                        continue;
                    }
                    let mut colour = [0.0, 0.0, 0.0, 1.0];
                    colour
                        .iter_mut()
                        .zip(numbers.chunks(size))
                        .for_each(|(to, number)| *to = channel.decode(number)[0]);
                    format.encode(colour, texel);
                }
            }
        }
        if self.array_size / self.bytes_each() == texture.first_texel(1) {
            texture.fill_levels(texels);
        }
    }

    pub fn unpack(&self, texels: &[u8], array: &mut [u8]) {
        let (array, format) = (&mut array[..self.array_size as usize], self.image.texture.format.without_srgb());
        let Some((channel, count)) = self.channels else { return array.copy_from_slice(&texels[..array.len()]) };
        let size = channel.bytes() as usize;
        for (numbers, texel) in array.chunks_mut(size * count).zip(texels.chunks(format.bytes() as usize)) {
            if self.only_lacks_alpha() {
                numbers.copy_from_slice(&texel[..numbers.len()]);
            } else {
                numbers
                    .chunks_mut(size)
                    .zip(format.decode(texel))
                    .for_each(|(to, value)| channel.encode([value; 4], to));
            }
        }
    }

    /// The array's bytes for a texel.
    fn bytes_each(&self) -> u64 {
        self.channels
            .map_or(self.image.texture.format.bytes(), |(channel, count)| channel.bytes() * count as u32)
            .into()
    }

    fn only_lacks_alpha(&self) -> bool {
        let format = self.image.texture.format.without_srgb();
        self.channels
            .is_some_and(|(it, _)| (it.encoding(), it.array_bits()) == (format.encoding(), format.array_bits()))
    }
}
