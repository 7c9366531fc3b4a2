//! From a coordinate along one axis to the texels that it falls on.

use gpufs_texture::{AddressMode, Filter, MAX_SIDE};

use crate::front::ops::float;
use crate::ir::{Binary, Builder, Builtin, Compare, Convert, Op, Type, Unary, Value};

/// A linear filter's weights have so many bits, where GPUs' have 8. The rounding lets a coordinate that was computed for
/// a texel's centre give just that texel.
const SUBTEXEL_BITS: u32 = 10;

#[derive(Clone, Copy)]
pub struct Tap {
    /// It is in the image, even where the border takes its place.
    pub index: Value,
    /// Present if there is a border.
    pub is_inside: Option<Value>,
}

pub struct Taps {
    pub first: Tap,
    /// With its weight.
    pub second: Option<(Tap, Value)>,
}

/// The first texel under a coordinate that counts texels, and for a linear filter the weight of the next.
pub fn split(b: &mut Builder, x: Value, filter: Filter) -> (Value, Option<Value>) {
    // Further out, every address mode that has not already wrapped it gives the same.
    let limit = f64::from(2 * MAX_SIDE + 2);
    let x = float::clamp(b, x, -limit, limit);
    if filter == Filter::Nearest {
        let floor = b.unary(Unary::Floor, x);
        return (b.convert(Convert::FloatToSigned, Type::I32, floor), None);
    }
    let steps = 1 << SUBTEXEL_BITS;
    let fine = float::with(b, Binary::FMul, x, steps as f64);
    let fine = b.unary(Unary::RoundEven, fine);
    let fine = b.convert(Convert::FloatToSigned, Type::I32, fine);
    let fine = b.binary_with(Binary::Sub, fine, steps / 2);
    let weight = b.binary_with(Binary::And, fine, steps - 1);
    let weight = b.convert(Convert::SignedToFloat, Type::F32, weight);
    let weight = float::with(b, Binary::FMul, weight, 1.0 / steps as f64);
    (b.binary_with(Binary::AShr, fine, SUBTEXEL_BITS.into()), Some(weight))
}

/// `x` counts texels, of which there are `size`. They are likely to go in step with the invocations along `axis`, if one is given.
pub fn taps(b: &mut Builder, mut x: Value, size: Value, mode: AddressMode, filter: Filter, axis: Option<u8>) -> Taps {
    let period = match mode {
        AddressMode::Repeat => Some(size),
        AddressMode::MirrorRepeat => Some(b.binary(Binary::Add, size, size)),
        _ => None,
    };
    if let Some(period) = period {
        // Rounding may leave it just outside the first period, which `wrap` sees to.
        let (period, one) = (b.convert(Convert::SignedToFloat, Type::F32, period), b.float(Type::F32, 1.0));
        let frequency = b.binary(Binary::FDiv, one, period);
        let turns = b.binary(Binary::FMul, x, frequency);
        let turns = b.unary(Unary::Floor, turns);
        let before = b.binary(Binary::FMul, turns, period);
        x = b.binary(Binary::FSub, x, before);
    }
    let (mut index, weight) = split(b, x, filter);
    if let Some(axis) = axis {
        let id = b.define(Type::I32, Op::Builtin(Builtin::GlobalId(axis)));
        index = b.binary(Binary::Like, index, id);
    }
    let second = weight.map(|weight| {
        let next = b.binary_with(Binary::Add, index, 1);
        (wrap(b, next, size, period, mode), weight)
    });
    Taps { first: wrap(b, index, size, period, mode), second }
}

fn wrap(b: &mut Builder, mut index: Value, size: Value, period: Option<Value>, mode: AddressMode) -> Tap {
    let is_inside = (mode == AddressMode::ClampToBorder).then(|| b.compare(Compare::ULt, index, size));
    if let Some(period) = period {
        // As unsigned numbers, the least of these three is the one in the period.
        let (after, before) = (b.binary(Binary::Add, index, period), b.binary(Binary::Sub, index, period));
        let nearer = b.binary(Binary::UMin, after, before);
        index = b.binary(Binary::UMin, index, nearer);
    }
    let mirrored = b.unary(Unary::Not, index);
    index = match (mode, period) {
        (AddressMode::MirrorRepeat, Some(period)) => {
            let mirrored = b.binary(Binary::Add, mirrored, period);
            b.binary(Binary::UMin, index, mirrored)
        }
        (AddressMode::MirrorClampToEdge, _) => b.binary(Binary::SMax, index, mirrored),
        (_, Some(_)) => index,
        _ => b.binary_with(Binary::SMax, index, 0),
    };
    let last = b.binary_with(Binary::Sub, size, 1);
    Tap { index: b.binary(Binary::UMin, index, last), is_inside }
}
