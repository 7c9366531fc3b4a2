//! The trigonometric functions and their inverses.

use std::f32::consts::{FRAC_1_PI, FRAC_PI_2, PI};

use super::expression::{Expr, Function, ROUNDER};
use crate::ir::Unary;

/// These sum to π. The first two have 8 bits, so their products with a 16-bit count are exact even if not fused.
const PI_PARTS: [f32; 3] = [201.0 / 64.0, 253.0 / 262144.0, 2.5351817e-6];

/// Odd powers, on [0, π/2] and on [0, π/4], each with a little to spare for a count that rounded the wrong way.
const SIN: [f32; 5] = [1.0, -0.1666666, 0.0083330665, -1.9809435e-4, 2.6051127e-6];
const TAN: [f32; 7] = [1.0, 0.33333123, 0.13339698, 0.053335946, 0.02470154, 0.0026812695, 0.009646651];
/// Odd powers, on [0, 1] and on [0, 1/2].
const ATAN: [f32; 8] = [1.0, -0.33332393, 0.19974229, -0.14041407, 0.09968682, -0.06020597, 0.024736002, -0.004823059];
const ASIN: [f32; 5] = [1.0, 0.1666558, 0.07540545, 0.040034104, 0.049954865];
/// acos(x) / √(1 - x) on [0, 1].
const ACOS: [f32; 7] = [FRAC_PI_2, -0.2145912, 0.08880409, -0.04896954, 0.027178418, -0.01136862, 0.0023642208];

/// The expansion, and the largest angle that it is good for.
///
/// A sine's count must fit in 16 bits. A tangent magnifies the error of the reduction next to its poles, and the first
/// float that lies too near one is 252.9.
pub fn function(op: Unary) -> Option<(Function, f32)> {
    match op {
        Unary::Sin => Some((sin, 1e5)),
        Unary::Cos => Some((cos, 1e5)),
        Unary::Tan => Some((tan, 250.0)),
        _ => None,
    }
}

/// `x - count * period * π`, where `period` is a power of two.
fn reduce<'a, 'b>(x: Expr<'a, 'b>, count: Expr<'a, 'b>, period: f32) -> Expr<'a, 'b> {
    PI_PARTS.iter().fold(x, |rest, part| count.fma(-part * period, rest))
}

/// The sine of `angle`, negated if the integer that `ROUNDER` left in `rounded` is odd.
fn signed_sine<'a, 'b>(angle: Expr<'a, 'b>, rounded: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let sine = (angle.odd_polynomial(&SIN).bits() ^ (rounded.bits() << 31)).as_float();
    // Rounding may pass 1.
    sine.clamp(-1.0, 1.0)
}

fn sin<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let rounded = x.fma(FRAC_1_PI, ROUNDER);
    signed_sine(reduce(x, rounded - ROUNDER, 1.0), rounded)
}

fn cos<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let rounded = x.fma(FRAC_1_PI, 0.5) + ROUNDER;
    signed_sine(reduce(x, rounded - ROUNDER - 0.5, 1.0), rounded)
}

fn tan<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let rounded = x.fma(2.0 * FRAC_1_PI, ROUNDER);
    let tangent = reduce(x, rounded - ROUNDER, 0.5).odd_polynomial(&TAN);
    (rounded.bits() << 31).lt(0).select(x.constant(-1.0) / tangent, tangent)
}

pub fn asin<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    // Above 1/2, asin(x) = π/2 - 2 asin(√((1 - x) / 2)).
    let size = x.abs();
    let high = size.gt(0.5);
    let angle = high.select(size.fma(-0.5, 0.5).sqrt(), size).odd_polynomial(&ASIN);
    high.select(angle.fma(-2.0, FRAC_PI_2), angle).times_sign_of(x)
}

pub fn acos<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let size = x.abs();
    let angle = (x.constant(1.0) - size).sqrt() * size.polynomial(&ACOS);
    x.lt(0.0).select(x.constant(PI) - angle, angle)
}

/// The angle in the first quadrant whose tangent is `ratio`, or the inverse of `ratio` if `steep`.
fn first_quadrant<'a, 'b>(ratio: Expr<'a, 'b>, steep: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let angle = ratio.odd_polynomial(&ATAN);
    steep.select(ratio.constant(FRAC_PI_2) - angle, angle)
}

pub fn atan<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let size = x.abs();
    first_quadrant(size.min(1.0) / size.max(1.0), size.gt(1.0)).times_sign_of(x)
}

pub fn atan2<'a, 'b>(y: Expr<'a, 'b>, x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let (rise, run) = (y.abs(), x.abs());
    // Two zeroes or two infinities would divide to a NaN.
    let ratio = rise.equals(run).select(run.equals(0.0).select(0.0, 1.0), rise.min(run) / run.max(rise));
    let angle = first_quadrant(ratio, rise.gt(run));
    x.bits().lt(0).select(x.constant(PI) - angle, angle).times_sign_of(y)
}
