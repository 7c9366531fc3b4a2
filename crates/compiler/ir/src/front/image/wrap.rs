//! From a coordinate along one axis to the texels that it falls on.

use gpufs_texture::{AddressMode, Filter, MAX_SIDE};

use crate::front::ops::float;
use crate::ir::{Binary, Builder, Builtin, Compare, Convert, Op, Type, Unary, Value};

/// A linear filter's weights have so many bits, where GPUs' have 8. The rounding lets a coordinate that was computed for
/// a texel's centre give just that texel.
const SUBTEXEL_BITS: u32 = 10;
const STEPS: u64 = 1 << SUBTEXEL_BITS;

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
    if filter == Filter::Nearest {
        let x = limited(b, x);
        let floor = b.unary(Unary::Floor, x);
        return (b.convert(Convert::FloatToSigned, Type::I32, floor), None);
    }
    let fine = subtexels(b, x);
    let past = b.binary_with(Binary::And, fine, STEPS - 1);
    (b.binary_with(Binary::AShr, fine, SUBTEXEL_BITS.into()), Some(weight(b, past)))
}

/// Further out, every address mode that has not already wrapped it gives the same.
fn limited(b: &mut Builder, x: Value) -> Value {
    let limit = f64::from(2 * MAX_SIDE + 2);
    float::clamp(b, x, -limit, limit)
}

/// From the centre of the first texel.
fn subtexels(b: &mut Builder, x: Value) -> Value {
    let x = limited(b, x);
    let fine = float::with(b, Binary::FMul, x, STEPS as f64);
    let fine = b.unary(Unary::RoundEven, fine);
    let fine = b.convert(Convert::FloatToSigned, Type::I32, fine);
    b.binary_with(Binary::Sub, fine, STEPS / 2)
}

fn weight(b: &mut Builder, subtexels: Value) -> Value {
    let steps = b.convert(Convert::SignedToFloat, Type::F32, subtexels);
    float::with(b, Binary::FMul, steps, 1.0 / STEPS as f64)
}

fn in_step(b: &mut Builder, index: Value, axis: Option<u8>) -> Value {
    axis.map_or(index, |axis| {
        let id = b.define(Type::I32, Op::Builtin(Builtin::GlobalId(axis)));
        b.binary(Binary::Like, index, id)
    })
}

/// As `taps`, for a linear filter that clamps to the edge, but the second is always the one after the first. So its
/// weight may be 1. Where there is just one texel, the second is outside the row, and its weight is 0.
pub fn adjacent_taps(b: &mut Builder, x: Value, size: Value, axis: Option<u8>) -> Taps {
    let [last, last_first] = [1, 2].map(|less| {
        let index = b.binary_with(Binary::Sub, size, less);
        b.binary_with(Binary::SMax, index, 0)
    });
    let (fine, end) = (subtexels(b, x), b.binary_with(Binary::Shl, last, SUBTEXEL_BITS.into()));
    let index = b.binary_with(Binary::AShr, fine, SUBTEXEL_BITS.into());
    let index = in_step(b, index, axis);
    let [index, fine] = [(index, last_first), (fine, end)].map(|(value, most)| {
        let value = b.binary_with(Binary::SMax, value, 0);
        b.binary(Binary::UMin, value, most)
    });
    let (start, next) = (b.binary_with(Binary::Shl, index, SUBTEXEL_BITS.into()), b.binary_with(Binary::Add, index, 1));
    let past = b.binary(Binary::Sub, fine, start);
    Taps {
        first: Tap { index, is_inside: None },
        second: Some((Tap { index: next, is_inside: None }, weight(b, past))),
    }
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
    let (index, weight) = split(b, x, filter);
    let index = in_step(b, index, axis);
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
