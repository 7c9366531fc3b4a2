//! Functions of floats that the IR has no one operation for.

use super::bits::resize;
use crate::ir::{Binary, Builder, Compare, Convert, Type, Unary, Value};

/// The bits of the fraction, and the bias of the exponent.
pub fn format(ty: Type) -> (u64, u64) {
    match ty {
        Type::F16 => (10, 15),
        Type::F32 => (23, 127),
        _ => (52, 1023),
    }
}

/// `op` with a constant on the right.
pub fn with(b: &mut Builder, op: Binary, x: Value, constant: f64) -> Value {
    let constant = b.float(b.ty(x), constant);
    b.binary(op, x, constant)
}

/// `constant - x`.
pub fn from(b: &mut Builder, constant: f64, x: Value) -> Value {
    let constant = b.float(b.ty(x), constant);
    b.binary(Binary::FSub, constant, x)
}

/// `x / one`, for an `F32` and a divisor that is one below a power of two. A whole number rounds as its quotient would.
pub fn fraction(b: &mut Builder, x: Value, one: f64) -> Value {
    // The first product is exact, and the second is too small for its error to count.
    let high = 1.0 / (one + 1.0);
    let (low, high) = (with(b, Binary::FMul, x, 1.0 / one - high), b.float(Type::F32, high));
    b.fma(x, high, low)
}

pub fn is_below(b: &mut Builder, x: Value, constant: f64) -> Value {
    let constant = b.float(b.ty(x), constant);
    b.compare(Compare::FLt, x, constant)
}

/// A NaN gives `low`.
pub fn clamp(b: &mut Builder, x: Value, low: f64, high: f64) -> Value {
    let x = with(b, Binary::FMax, x, low);
    with(b, Binary::FMin, x, high)
}

pub fn remainder(b: &mut Builder, rounding: Unary, x: Value, y: Value) -> Value {
    let quotient = b.binary(Binary::FDiv, x, y);
    let quotient = b.unary(rounding, quotient);
    let whole = b.binary(Binary::FMul, y, quotient);
    b.binary(Binary::FSub, x, whole)
}

pub fn is_infinite(b: &mut Builder, [x]: [Value; 1]) -> Value {
    let (size, infinity) = (b.unary(Unary::FAbs, x), b.float(b.ty(x), f64::INFINITY));
    b.compare(Compare::FEq, size, infinity)
}

/// Changes the bits of a float.
pub fn on_bits(b: &mut Builder, x: Value, change: impl FnOnce(&mut Builder, Value) -> Value) -> Value {
    let ty = b.ty(x);
    let bits = b.convert(Convert::Bitcast, ty.as_int(), x);
    let bits = change(b, bits);
    b.convert(Convert::Bitcast, ty, bits)
}

/// A zero with the sign of `x`.
fn signed_zero(b: &mut Builder, x: Value) -> Value {
    on_bits(b, x, |b, bits| b.binary_with(Binary::And, bits, b.ty(bits).sign_bit()))
}

/// Rounds to a half that is zero or normal.
pub fn quantize(b: &mut Builder, [x]: [Value; 1]) -> Value {
    let half = b.convert(Convert::Float, Type::F16, x);
    let half = flush(b, half);
    b.convert(Convert::Float, b.ty(x), half)
}

/// Turns a denormal into a zero of its sign.
pub fn flush(b: &mut Builder, x: Value) -> Value {
    let (is_tiny, zero) = (is_below_normal(b, x), signed_zero(b, x));
    b.select(is_tiny, zero, x)
}

fn is_below_normal(b: &mut Builder, x: Value) -> Value {
    let (size, bias) = (b.unary(Unary::FAbs, x), format(b.ty(x)).1);
    is_below(b, size, libm::ldexp(1.0, 1 - bias as i32))
}

pub fn sign(b: &mut Builder, [x]: [Value; 1]) -> Value {
    let [minus, zero, plus] = [-1.0, 0.0, 1.0].map(|value| b.float(b.ty(x), value));
    let (negative, positive) = (b.compare(Compare::FLt, x, zero), b.compare(Compare::FLt, zero, x));
    let otherwise = b.select(negative, minus, zero);
    b.select(positive, plus, otherwise)
}

/// `FMin` or `FMax`, giving the other operand where one is a NaN.
pub fn ignoring_nan(b: &mut Builder, op: Binary, x: Value, y: Value) -> Value {
    let (chosen, is_nan) = (b.binary(op, x, y), b.compare(Compare::FNe, y, y));
    b.select(is_nan, x, chosen)
}

pub fn mix(b: &mut Builder, [x, y, share]: [Value; 3]) -> Value {
    let rest = from(b, 1.0, share);
    let (x, y) = (b.binary(Binary::FMul, x, rest), b.binary(Binary::FMul, y, share));
    b.binary(Binary::FAdd, x, y)
}

pub fn step(b: &mut Builder, [edge, x]: [Value; 2]) -> Value {
    let [zero, one] = [0.0, 1.0].map(|value| b.float(b.ty(x), value));
    let before = b.compare(Compare::FLt, x, edge);
    b.select(before, zero, one)
}

pub fn smooth_step(b: &mut Builder, [low, high, x]: [Value; 3]) -> Value {
    let (along, span) = (b.binary(Binary::FSub, x, low), b.binary(Binary::FSub, high, low));
    let t = b.binary(Binary::FDiv, along, span);
    let t = clamp(b, t, 0.0, 1.0);
    let (square, twice) = (b.binary(Binary::FMul, t, t), with(b, Binary::FMul, t, 2.0));
    let rest = from(b, 3.0, twice);
    b.binary(Binary::FMul, square, rest)
}

/// The fraction and the whole part, both with the sign of `x`.
pub fn modf(b: &mut Builder, [x]: [Value; 1]) -> (Value, Value) {
    let whole = b.unary(Unary::Trunc, x);
    let (fraction, zero) = (b.binary(Binary::FSub, x, whole), signed_zero(b, x));
    let exact = b.compare(Compare::FEq, x, whole);
    (b.select(exact, zero, fraction), whole)
}

/// The significand, from a half up to one, and the exponent as an integer of the type `to`.
pub fn frexp(b: &mut Builder, x: Value, to: Type) -> (Value, Value) {
    let (ty, int) = (b.ty(x), b.ty(x).as_int());
    let (fraction_bits, bias) = format(ty);
    let size = b.unary(Unary::FAbs, x);
    let subnormal = is_below_normal(b, x);
    let scaled = with(b, Binary::FMul, x, libm::ldexp(1.0, fraction_bits as i32));
    let normal = b.select(subnormal, scaled, x);

    let bits = b.convert(Convert::Bitcast, int, normal);
    let field = b.binary_with(Binary::LShr, bits, fraction_bits);
    let field = b.binary_with(Binary::And, field, 2 * bias + 1);
    let [usual, further] = [bias - 1, bias - 1 + fraction_bits].map(|offset| b.constant(int, offset));
    let offset = b.select(subnormal, further, usual);
    let exponent = b.binary(Binary::Sub, field, offset);
    let exponent = resize(b, Convert::SignExtend, to, exponent);

    let kept = b.binary_with(Binary::And, bits, !((2 * bias + 1) << fraction_bits));
    let significand = b.binary_with(Binary::Or, kept, (bias - 1) << fraction_bits);
    let significand = b.convert(Convert::Bitcast, ty, significand);

    let nothing = b.float(ty, 0.0);
    let (is_some, is_finite) = (b.compare(Compare::FLt, nothing, size), is_below(b, size, f64::INFINITY));
    let (ordinary, zero) = (b.binary(Binary::And, is_some, is_finite), b.constant(to, 0));
    (b.select(ordinary, significand, x), b.select(ordinary, exponent, zero))
}

/// Three normal powers of two reach from the least float to the greatest.
pub fn ldexp(b: &mut Builder, [x, exponent]: [Value; 2]) -> Value {
    let ty = b.ty(x);
    let (fraction_bits, bias) = format(ty);
    let wide = if b.ty(exponent) == Type::I64 { Type::I64 } else { Type::I32 };
    let mut left = resize(b, Convert::SignExtend, wide, exponent);
    let factors = [(); 3].map(|()| {
        let part = b.binary_with(Binary::SMax, left, 1u64.wrapping_sub(bias));
        let part = b.binary_with(Binary::SMin, part, bias);
        left = b.binary(Binary::Sub, left, part);
        let field = b.binary_with(Binary::Add, part, bias);
        let field = resize(b, Convert::ZeroExtend, ty.as_int(), field);
        let bits = b.binary_with(Binary::Shl, field, fraction_bits);
        b.convert(Convert::Bitcast, ty, bits)
    });
    // The mildest factor goes first, so that only the last product can round.
    factors.into_iter().rev().fold(x, |product, factor| b.binary(Binary::FMul, product, factor))
}
