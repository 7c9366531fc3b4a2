//! What an image slot or a sampler slot is given, beside its bytes.

use crate::{AddressMode, Border, Class, Compare, Component, Error, Filter, Format, Image, ImageType, Result};
use crate::{Sampler, Texture};

const HAS_SAMPLER: u8 = 1;
const UNNORMALISED: u8 = 2;
const OVERRIDES_FORMAT: u8 = 4;

/// A slot ignores the half that it has no use for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Descriptor {
    /// With none, the slot takes the texture that its buffer has.
    pub image: Option<Image>,
    pub sampler: Sampler,
}

impl Descriptor {
    /// In a packet's kernargs. docs/images.md has the layout.
    pub const BYTES: usize = 64;

    /// What a slot of this type most likely gets, or with `None` a sampler's.
    pub fn likely(slot: Option<ImageType>) -> Self {
        Self { image: slot.map(|slot| slot.stand_in()), sampler: Sampler::default() }
    }

    /// Just what machine code is specialized for. Sizes and the sampler's numbers are left to each run.
    pub fn key(&self) -> Self {
        let image = self.image.map(|image| {
            let levels = image.levels.min(2);
            let texture = Texture { levels, ..Texture::new(image.texture.format, [levels, 1, 1]) };
            Image { swizzle: image.swizzle, ..texture.into() }
        });
        let Sampler { lod_bias, lod_min, lod_max, .. } = Sampler::default();
        Self { image, sampler: Sampler { lod_bias, lod_min, lod_max, ..self.sampler } }
    }

    /// Its sampler, as it works on an image of that class. Integers are never filtered.
    pub fn sampler_for(&self, class: Class) -> Sampler {
        let nearest = Filter::Nearest;
        match self.sampler {
            sampler if class != Class::Float => {
                Sampler { magnify: nearest, minify: nearest, mipmap: nearest, ..sampler }
            }
            sampler if sampler.is_unnormalised => Sampler { minify: sampler.magnify, mipmap: nearest, ..sampler },
            sampler => sampler,
        }
    }

    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let (mut words, mut flags) =
            ([0; 16], HAS_SAMPLER | if self.sampler.is_unnormalised { UNNORMALISED } else { 0 });
        if let Some(Image { texture, first_level, levels, first_layer, layers, swizzle, overrides_format }) = self.image
        {
            let Texture { format, size: [width, height, depth], .. } = texture;
            let (levels, swizzle) = (first_level | levels << 16, u32::from_le_bytes(swizzle.map(|it| it as u8)));
            words[..6].copy_from_slice(&[format as u32, width, height, depth, texture.layers, texture.levels]);
            words[6..10].copy_from_slice(&[levels, first_layer, layers, swizzle]);
            flags |= if overrides_format { OVERRIDES_FORMAT } else { 0 };
        }
        let Sampler { magnify, minify, mipmap, address: [u, v, w], border, compare, .. } = self.sampler;
        words[10] = u32::from_le_bytes([magnify as u8, minify as u8, mipmap as u8, compare as u8]);
        words[11] = u32::from_le_bytes([u as u8, v as u8, w as u8, border as u8]);
        let Sampler { lod_bias, lod_min, lod_max, .. } = self.sampler;
        words[12..].copy_from_slice(&[lod_bias.to_bits(), lod_min.to_bits(), lod_max.to_bits(), flags.into()]);
        std::array::from_fn(|at| words[at / 4].to_le_bytes()[at % 4])
    }

    /// Both halves are checked. Zeroes are the default.
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Result<Self> {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        fn known<T>(what: &str, number: impl Into<u32> + Copy, find: fn(u32) -> Option<T>) -> Result<T> {
            find(number.into()).ok_or_else(|| Error(format!("{} is no {what} that gpufs has", number.into())))
        }
        let filter = |at: usize| known("filter", bytes[at], Filter::from_number);
        let address = |at: usize| known("address mode", bytes[at], AddressMode::from_number);
        let sampler = Sampler {
            magnify: filter(40)?,
            minify: filter(41)?,
            mipmap: filter(42)?,
            compare: known("comparison", bytes[43], Compare::from_number)?,
            address: [address(44)?, address(45)?, address(46)?],
            border: known("border", bytes[47], Border::from_number)?,
            lod_bias: f32::from_bits(word(12)),
            lod_min: f32::from_bits(word(13)),
            lod_max: f32::from_bits(word(14)),
            is_unnormalised: bytes[60] & UNNORMALISED != 0,
        };
        let component = |channel: usize| match bytes[36 + channel] {
            0 => Ok(Component::IDENTITY[channel]),
            number => known("component", number, Component::from_number),
        };
        let image = || {
            let format = known("format", word(0), Format::from_number)?;
            Image {
                texture: Texture { format, size: [1, 2, 3].map(word), layers: word(4), levels: word(5) },
                first_level: word(6) & 0xffff,
                levels: word(6) >> 16,
                first_layer: word(7),
                layers: word(8),
                swizzle: [component(0)?, component(1)?, component(2)?, component(3)?],
                overrides_format: bytes[60] & OVERRIDES_FORMAT != 0,
            }
            .checked()
        };
        Ok(Self {
            image: (word(0) != 0).then(image).transpose()?,
            sampler: if bytes[60] & HAS_SAMPLER == 0 { Sampler::default() } else { sampler.checked()? },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_keep_all_of_it_and_damage_is_refused_or_harmless() {
        let texture: Texture = "rg16float 9 7 layers 4 levels 3".parse().unwrap();
        let image = Image { first_level: 1, levels: 2, first_layer: 3, layers: 1, ..texture.into() };
        let descriptor = Descriptor { image: Some(image), sampler: "border unnormalised lod-bias=2".parse().unwrap() };
        assert_eq!(Descriptor::from_bytes(&descriptor.to_bytes()), Ok(descriptor));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut bytes = descriptor.to_bytes();
            (0..3).for_each(|_| bytes[random.usize(..64)] = random.u8(..) >> random.u8(..8));
            if let Ok(Descriptor { image: Some(image), .. }) = Descriptor::from_bytes(&bytes) {
                assert!(image.offset(image.levels - 1) < image.texture.bytes());
            }
        }
    }
}
