//! Texels as numbers, for the programs that fill and read textures. Shaders have code of their own for this.

use half::f16;

use crate::{Encoding, FIXED_ONE, Field, Format};

/// The largest number that three fields and a shared exponent hold.
const MAX_SHARED: f64 = 65408.0;

pub fn srgb_to_linear(value: f64) -> f64 {
    if value <= 0.04045 { value / 12.92 } else { ((value + 0.055) / 1.055).powf(2.4) }
}

fn linear_to_srgb(value: f64) -> f64 {
    if value <= 0.0031308 { value * 12.92 } else { 1.055 * value.powf(1.0 / 2.4) - 0.055 }
}

impl Format {
    /// What a shader reads from a texel's `bytes()` bytes. Channels that it lacks are 0, or 1 for alpha.
    pub fn decode(self, texel: &[u8]) -> [f64; 4] {
        let all = texel.iter().rev().fold(0u128, |all, &byte| all << 8 | u128::from(byte));
        let mut colour = [0.0, 0.0, 0.0, 1.0];
        for (channel, &field) in self.fields().iter().enumerate() {
            let bits = (all >> field.start) as u32 & field.mask();
            let signed = f64::from((bits << (32 - field.bits)) as i32 >> (32 - field.bits));
            let unorm = f64::from(bits) / f64::from(field.mask());
            colour[channel] = match (self.encoding(), field.bits) {
                (Encoding::Srgb, _) if channel < 3 => srgb_to_linear(unorm),
                (Encoding::Unorm | Encoding::Srgb, _) => unorm,
                (Encoding::Snorm, _) => (signed / f64::from(field.mask() >> 1)).max(-1.0),
                (Encoding::Fixed, _) => signed / f64::from(FIXED_ONE),
                (Encoding::Uint, _) => bits.into(),
                (Encoding::Sint, _) => signed,
                (Encoding::Float, 32) => f32::from_bits(bits).into(),
                (Encoding::Float, width) => f16::from_bits((bits << 15u32.saturating_sub(width)) as u16).into(),
                (Encoding::SharedExponent, _) => f64::from(bits) * 2f64.powi((all >> 27) as i32 - 24),
            };
        }
        colour
    }

    /// Fills a texel's `bytes()` bytes with the nearest colour that the format has.
    pub fn encode(self, colour: [f64; 4], texel: &mut [u8]) {
        let exponent = (self.encoding() == Encoding::SharedExponent).then(|| shared_exponent(colour));
        let mut all = exponent.map_or(0, |exponent| (exponent as u128) << 27);
        for (channel, (&field, value)) in self.fields().iter().zip(colour).enumerate() {
            let (max, half) = (f64::from(field.mask()), f64::from(field.mask() >> 1));
            let whole = |value: f64| value.round_ties_even() as i64 as u32;
            let bits = match (self.encoding(), field.bits) {
                (Encoding::Srgb, _) if channel < 3 => whole(linear_to_srgb(value.clamp(0.0, 1.0)) * max),
                (Encoding::Unorm | Encoding::Srgb, _) => whole(value.clamp(0.0, 1.0) * max),
                (Encoding::Snorm, _) => whole(value.clamp(-1.0, 1.0) * half),
                (Encoding::Fixed, _) => whole((value * f64::from(FIXED_ONE)).clamp(-half - 1.0, half)),
                (Encoding::Uint, _) => whole(value.clamp(0.0, max)),
                (Encoding::Sint, _) => whole(value.clamp(-half - 1.0, half)),
                (Encoding::Float, 32) => (value as f32).to_bits(),
                (Encoding::Float, 16) => f16::from_f64(value).to_bits().into(),
                (Encoding::Float, _) => short_float(value, field),
                (Encoding::SharedExponent, _) => shared_field(value, exponent.unwrap_or(0)),
            };
            all |= u128::from(bits & field.mask()) << field.start;
        }
        texel.copy_from_slice(&all.to_le_bytes()[..self.bytes() as usize]);
    }

    /// Texels of this format, in another. Both are whole numbers of texels, and as many.
    pub fn convert(self, from: &[u8], format: Format, to: &mut [u8]) {
        if self == format {
            return to.copy_from_slice(from);
        }
        let pairs = from.chunks_exact(self.bytes() as usize).zip(to.chunks_exact_mut(format.bytes() as usize));
        pairs.for_each(|(from, to)| format.encode(self.decode(from), to));
    }
}

fn short_float(value: f64, field: Field) -> u32 {
    let (dropped, infinity) = (15 - field.bits, 31 << (field.bits - 5));
    match value {
        f64::INFINITY => infinity,
        _ if value.is_nan() => field.mask(),
        ..=0.0 => 0,
        _ => ((u32::from(f16::from_f64(value).to_bits()) + (1 << dropped >> 1)) >> dropped).min(infinity - 1),
    }
}

fn shared_field(value: f64, exponent: i32) -> u32 {
    (value.clamp(0.0, MAX_SHARED) * 2f64.powi(24 - exponent)).round() as u32
}

/// The least with which every field fits its nine bits.
fn shared_exponent(colour: [f64; 4]) -> i32 {
    (0..31).find(|&exponent| colour[..3].iter().all(|&value| shared_field(value, exponent) < 512)).unwrap_or(31)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decoded_texel_encodes_to_the_same_colour() {
        let mut random = fastrand::Rng::with_seed(1);
        for (&format, _) in Format::ALL.iter().flat_map(|format| std::iter::repeat(format).zip(0..300)) {
            let mut texel = Vec::from_iter((0..format.bytes()).map(|_| random.u8(..)));
            let colour = format.decode(&texel);
            format.encode(colour, &mut texel);
            let is_same = |(a, b): (f64, f64)| a == b || a.is_nan() && b.is_nan();
            assert!(format.decode(&texel).into_iter().zip(colour).all(is_same), "{format}: {colour:?}");
        }
    }

    #[test]
    fn packed_formats_have_vulkans_bits() {
        let bits = |format: Format, colour| {
            let mut word = [0; 4];
            format.encode(colour, &mut word[..format.bytes() as usize]);
            u32::from_le_bytes(word)
        };
        let orange = [1.0, 0.5, 0.0, 1.0];
        assert_eq!(bits(Format::Bgra8UnormSrgb, orange), 0xffff_bc00);
        assert_eq!(bits(Format::B5g6r5Unorm, orange), 0xfc00);
        assert_eq!(bits(Format::Argb4Unorm, orange), 0x08ff);
        assert_eq!(bits(Format::Rgb10a2Unorm, orange), 0xc008_03ff);
        assert_eq!(bits(Format::Rg11b10Ufloat, orange), 0x001c_03c0);
        assert_eq!(bits(Format::Rgb9e5Ufloat, orange), 0x8001_0100);
        assert_eq!(bits(Format::Rg11b10Ufloat, [1e9, -1.0, f64::INFINITY, 0.0]), 0xf800_07bf);
    }
}
