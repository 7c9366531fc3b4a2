//! Between a texel's words and the colour that a shader sees.
//!
//! In between are its *channels*: a number for each that the format has. Those of a normalised format are floats that
//! still count steps, so that a filter scales its result once, and not each texel.

use gpufs_texture::{Class, Component, Encoding, FIXED_ONE, Field, Format, srgb_to_linear};

use super::handle::Bound;
use crate::front::lowerer::Lowerer;
use crate::front::ops::float;
use crate::ir::{Address, Binary, Builder, Compare, Convert, Op, Space, Term, Type, Unary, Value};

pub fn channel_type(class: Class) -> Type {
    if class == Class::Float { Type::F32 } else { Type::I32 }
}

/// The type and the number of the words that a texel is loaded as. Gathers cost by the word, so they are wide.
pub fn words(format: Format) -> (Type, u64) {
    match format.bytes() {
        1 => (Type::I8, 1),
        2 => (Type::I16, 1),
        bytes if format.array_bits() == Some(32) => (channel_type(format.class()), u64::from(bytes / 4)),
        bytes => (Type::I32, u64::from(bytes / 4)),
    }
}

/// What a channel holds for a colour of 1.
pub fn full_scale(format: Format, channel: usize) -> u32 {
    match (format.encoding(), format.fields()[channel].mask()) {
        (Encoding::Unorm, mask) => mask,
        (Encoding::Srgb, mask) if channel == 3 => mask,
        (Encoding::Snorm, mask) => mask >> 1,
        (Encoding::Fixed, _) => FIXED_ONE << 16,
        _ => 1,
    }
}

pub fn constant(b: &mut Builder, class: Class, value: u32) -> Value {
    if class == Class::Float { b.float(Type::F32, value.into()) } else { b.u32(value) }
}

/// A channel as a shader sees it.
pub fn normalised(b: &mut Builder, format: Format, channel: usize, steps: Value) -> Value {
    match full_scale(format, channel) {
        1 => steps,
        one if one.is_power_of_two() => float::with(b, Binary::FMul, steps, 1.0 / f64::from(one)),
        one => float::fraction(b, steps, one.into()),
    }
}

pub fn colour(b: &mut Builder, image: &Bound, channels: &[Value]) -> [Value; 4] {
    image.swizzle.map(|component| {
        let from = Component::IDENTITY.iter().position(|&it| it == component).filter(|&from| from < channels.len());
        match from {
            Some(from) => normalised(b, image.format, from, channels[from]),
            None => constant(b, image.format.class(), matches!(component, Component::One | Component::Alpha).into()),
        }
    })
}

fn extract(b: &mut Builder, words: &[Value], field: Field, is_signed: bool) -> Value {
    let (word, start) = (b.convert(Convert::ZeroExtend, Type::I32, words[field.start as usize / 32]), field.start % 32);
    if is_signed {
        let top = b.binary_with(Binary::Shl, word, (32 - start - field.bits).into());
        return b.binary_with(Binary::AShr, top, (32 - field.bits).into());
    }
    let low = b.binary_with(Binary::LShr, word, start.into());
    b.binary_with(Binary::And, low, field.mask().into())
}

/// 2 to the power of an `I32` plus a constant.
fn power_of_two(b: &mut Builder, exponent: Value, plus: i64) -> Value {
    let biased = b.binary_with(Binary::Add, exponent, (127 + plus) as u64);
    let bits = b.binary_with(Binary::Shl, biased, 23);
    b.convert(Convert::Bitcast, Type::F32, bits)
}

impl Lowerer<'_> {
    /// Gives the channels.
    pub(super) fn decode_texel(&mut self, format: Format, words: &[Value]) -> Vec<Value> {
        if format.array_bits() == Some(32) {
            return words.to_vec();
        }
        let encoding = format.encoding();
        let decode = |(channel, &field): (usize, &Field)| {
            let b = &mut self.builder();
            let bits = extract(b, words, field, matches!(encoding, Encoding::Snorm | Encoding::Sint));
            match encoding {
                Encoding::Uint | Encoding::Sint => bits,
                // At the top of a word, it has its sign already.
                Encoding::Fixed => {
                    let word = words[field.start as usize / 32];
                    let top = match field.start % 32 {
                        0 => b.binary_with(Binary::Shl, word, 16),
                        _ => b.binary_with(Binary::And, word, 0xffff_0000),
                    };
                    b.convert(Convert::SignedToFloat, Type::F32, top)
                }
                Encoding::Srgb if channel < 3 => self.srgb_to_linear(bits),
                Encoding::Unorm | Encoding::Srgb => b.convert(Convert::SignedToFloat, Type::F32, bits),
                Encoding::Snorm => {
                    let steps = b.convert(Convert::SignedToFloat, Type::F32, bits);
                    float::with(b, Binary::FMax, steps, -f64::from(field.mask() >> 1))
                }
                Encoding::Float => {
                    let half = b.binary_with(Binary::Shl, bits, 15u32.saturating_sub(field.bits).into());
                    let half = b.convert(Convert::Truncate, Type::I16, half);
                    let half = b.convert(Convert::Bitcast, Type::F16, half);
                    b.convert(Convert::Float, Type::F32, half)
                }
                Encoding::SharedExponent => {
                    let exponent = b.binary_with(Binary::LShr, words[0], 27);
                    let (steps, step) =
                        (b.convert(Convert::SignedToFloat, Type::F32, bits), power_of_two(b, exponent, -24));
                    b.binary(Binary::FMul, steps, step)
                }
            }
        };
        format.fields().iter().enumerate().map(decode).collect()
    }

    fn srgb_to_linear(&mut self, byte: Value) -> Value {
        let memory = self.handles.srgb_table.unwrap_or_else(|| {
            let table = (0..=255).flat_map(|byte| (srgb_to_linear(f64::from(byte) / 255.0) as f32).to_le_bytes());
            self.add_memory("sRGB".into(), Space::Constant(table.collect()))
        });
        self.handles.srgb_table = Some(memory);
        let terms = vec![Term { index: byte, stride: 4, count: None }];
        self.builder().define(Type::F32, Op::Load(Address { memory, offset: 0, terms }))
    }
}

/// The words of the nearest colour that the format has. Channels that `colour` lacks are 0.
pub fn encode(b: &mut Builder, format: Format, colour: &[Value]) -> Vec<Value> {
    let zero = constant(b, format.class(), 0);
    let colour = Vec::from_iter((0..format.channels()).map(|channel| colour.get(channel).copied().unwrap_or(zero)));
    if format.array_bits() == Some(32) {
        return colour;
    }
    let (ty, count) = words(format);
    let (mut words, mut step) = (vec![b.u32(0); count as usize], None);
    if format.encoding() == Encoding::SharedExponent {
        let exponent = shared_exponent(b, &colour);
        words[0] = b.binary_with(Binary::Shl, exponent, 27);
        step = Some(power_of_two(b, exponent, -24));
    }
    for (channel, (&field, value)) in format.fields().iter().zip(colour).enumerate() {
        let (mask, half) = (u64::from(field.mask()), u64::from(field.mask() >> 1));
        let bits = match (format.encoding(), step) {
            (_, Some(step)) => {
                let steps = b.binary(Binary::FDiv, value, step);
                whole(b, steps, [0.0, 511.0], 1)
            }
            (Encoding::Srgb, _) if channel < 3 => {
                let value = linear_to_srgb(b, value);
                whole(b, value, [0.0, 1.0], mask)
            }
            (encoding @ (Encoding::Snorm | Encoding::Fixed), _) => {
                let is_number = b.compare(Compare::FEq, value, value);
                let value = b.select(is_number, value, zero);
                let one = if encoding == Encoding::Fixed { FIXED_ONE.into() } else { half };
                let most = half as f64 / one as f64;
                let steps = whole(b, value, [-most.ceil(), most], one);
                b.binary_with(Binary::And, steps, mask)
            }
            (Encoding::Uint, _) => b.binary_with(Binary::UMin, value, mask),
            (Encoding::Sint, _) => {
                let value = b.binary_with(Binary::SMax, value, !half);
                let value = b.binary_with(Binary::SMin, value, half);
                b.binary_with(Binary::And, value, mask)
            }
            (Encoding::Float, _) if field.bits == 16 => half_bits(b, value),
            (Encoding::Float, _) => short_float(b, value, field),
            _ => whole(b, value, [0.0, 1.0], mask),
        };
        let (word, bits) =
            (&mut words[field.start as usize / 32], b.binary_with(Binary::Shl, bits, (field.start % 32).into()));
        *word = b.binary(Binary::Or, *word, bits);
    }
    words.into_iter().map(|word| b.convert(Convert::Truncate, ty, word)).collect()
}

/// Clamps, scales and rounds.
fn whole(b: &mut Builder, value: Value, [low, high]: [f64; 2], scale: u64) -> Value {
    let value = float::clamp(b, value, low, high);
    let value = float::with(b, Binary::FMul, value, scale as f64);
    let value = b.unary(Unary::RoundEven, value);
    b.convert(Convert::FloatToSigned, Type::I32, value)
}

fn half_bits(b: &mut Builder, value: Value) -> Value {
    let half = b.convert(Convert::Float, Type::F16, value);
    let bits = b.convert(Convert::Bitcast, Type::I16, half);
    b.convert(Convert::ZeroExtend, Type::I32, bits)
}

/// A finite number stays finite.
fn short_float(b: &mut Builder, value: Value, field: Field) -> Value {
    let (dropped, infinity) = (u64::from(15 - field.bits), 31 << (field.bits - 5));
    let positive = float::with(b, Binary::FMax, value, 0.0);
    let bits = half_bits(b, positive);
    let bits = b.binary_with(Binary::Add, bits, 1 << dropped >> 1);
    let bits = b.binary_with(Binary::LShr, bits, dropped);
    let finite = b.binary_with(Binary::UMin, bits, u64::from(infinity - 1));
    let (is_finite, is_nan) = (float::is_below(b, value, f64::INFINITY), b.compare(Compare::FNe, value, value));
    let [infinity, nan] = [infinity, field.mask()].map(|bits| b.u32(bits));
    let other = b.select(is_nan, nan, infinity);
    b.select(is_finite, finite, other)
}

/// The least with which the largest channel rounds to nine bits.
fn shared_exponent(b: &mut Builder, colour: &[Value]) -> Value {
    let least = b.float(Type::F32, 2f64.powi(-16));
    let largest = colour.iter().fold(least, |so_far, &channel| b.binary(Binary::FMax, channel, so_far));
    let largest = float::with(b, Binary::FMin, largest, 65408.0);
    let bits = b.convert(Convert::Bitcast, Type::I32, largest);
    let rounded = b.binary_with(Binary::Add, bits, 1 << 14);
    let biased = b.binary_with(Binary::LShr, rounded, 23);
    b.binary_with(Binary::Sub, biased, 127 - 16)
}

fn linear_to_srgb(b: &mut Builder, value: Value) -> Value {
    let value = float::clamp(b, value, 0.0, 1.0);
    let (is_dark, dark) = (float::is_below(b, value, 0.0031308), float::with(b, Binary::FMul, value, 12.92));
    let light = float::with(b, Binary::Pow, value, 1.0 / 2.4);
    let [factor, offset] = [1.055, -0.055].map(|number| b.float(Type::F32, number));
    let light = b.fma(light, factor, offset);
    b.select(is_dark, dark, light)
}
