//! Powers and logarithms.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::expression::{Expr, MANTISSA_BITS, ROUNDER};

/// 2^x on [-1/2, 1/2].
#[allow(clippy::approx_constant)]
const EXP2: [f32; 6] = [1.0, 0.693147, 0.24022247, 0.055507112, 0.009671294, 0.0013269406];
/// log2(1 + x) / x and log(1 + x) / x, for 1 + x in [√½, √2].
const LOG2: [f32; 8] = [1.4426949, -0.721352, 0.4809255, -0.36026976, 0.28708267, -0.24857369, 0.23399045, -0.14652736];
const LOG: [f32; 8] = [1.0, -0.5000032, 0.33334714, -0.24971287, 0.1990692, -0.17242661, 0.16180107, -0.100835145];

/// Up to this constant power, multiplying is both cheaper and more exact than a logarithm.
const MAX_MULTIPLIED_POWER: u32 = 16;

/// A subnormal result becomes 0, as on a GPU.
pub fn exp2<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    // At -127 and 128 the sum of bits below is exactly 0 and exactly infinity.
    let x = x.lt(-126.0).select(-127.0, x.min(128.0));
    let whole = x + ROUNDER;
    let fraction = x - (whole - ROUNDER);
    let power = fraction.polynomial(&EXP2).bits() + (whole.bits() << MANTISSA_BITS);
    // Adding bits can turn a NaN into a number. This turns it back.
    fraction.fma(0.0, power.as_float())
}

pub fn exp<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    exp2(x * LOG2_E)
}

/// The bits of a positive float as `2^exponent * (1 + rest)`, with `1 + rest` in [√½, √2).
fn split<'a, 'b>(bits: Expr<'a, 'b>) -> (Expr<'a, 'b>, Expr<'a, 'b>) {
    let shifted = bits - FRAC_1_SQRT_2.to_bits();
    let mantissa = (shifted & ((1 << MANTISSA_BITS) - 1)) + FRAC_1_SQRT_2.to_bits();
    ((shifted >> MANTISSA_BITS).to_float(), mantissa.as_float() - 1.0)
}

/// The bits of `x`; for a subnormal, those that it would have if exponents went on below 0.
fn normalized_bits<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let scaled = (x * (1 << MANTISSA_BITS) as f32).bits() - (MANTISSA_BITS << MANTISSA_BITS);
    x.lt(f32::MIN_POSITIVE).select(scaled, x.bits())
}

/// `logarithm` where `x` is positive and finite, and the special values elsewhere.
fn within_domain<'a, 'b>(x: Expr<'a, 'b>, logarithm: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let if_positive = x.lt(f32::INFINITY).select(logarithm, x);
    x.gt(0.0).select(if_positive, x.equals(0.0).select(f32::NEG_INFINITY, f32::NAN))
}

pub fn log2<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let (exponent, rest) = split(normalized_bits(x));
    within_domain(x, rest.fma(rest.polynomial(&LOG2), exponent))
}

fn log_of_parts<'a, 'b>(exponent: Expr<'a, 'b>, rest: Expr<'a, 'b>) -> Expr<'a, 'b> {
    exponent.fma(LN_2, rest * rest.polynomial(&LOG))
}

pub fn log<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let (exponent, rest) = split(normalized_bits(x));
    within_domain(x, log_of_parts(exponent, rest))
}

/// `log(1 + x)`, without losing the digits of a small `x`.
pub fn log1p<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let sum = x + 1.0;
    let (exponent, rest) = split(sum.bits());
    within_domain(sum, log_of_parts(exponent, exponent.equals(0.0).select(x, rest)))
}

/// Vulkan leaves a negative base undefined. This follows C, but that -∞ to a power that is not whole is a NaN.
pub fn pow<'a, 'b>(x: Expr<'a, 'b>, y: Expr<'a, 'b>) -> Expr<'a, 'b> {
    if let Some(power) = (2..=MAX_MULTIPLIED_POWER).find(|&power| y.as_constant() == Some(power as f32)) {
        return multiplied(x, power);
    }
    let logarithm = log2(x.abs());
    // Either zero makes the result 1, even if the other factor is infinite.
    let size = exp2((y.equals(0.0) | logarithm.equals(0.0)).select(0.0, y * logarithm));
    let half = y * 0.5;
    let if_whole = half.round().equals(half).select(size, size.times_sign_of(x));
    y.round().equals(y).select(if_whole, x.lt(0.0).select(f32::NAN, size))
}

fn multiplied<'a, 'b>(x: Expr<'a, 'b>, power: u32) -> Expr<'a, 'b> {
    (0..power.ilog2()).rev().fold(x, |product, bit| {
        let square = product * product;
        if (power >> bit) & 1 == 1 { square * x } else { square }
    })
}
