//! The hyperbolic functions and their inverses.

use std::f32::consts::{LN_2, LOG2_E};

use super::exponential::{exp2, log1p};
use super::expression::Expr;

/// Odd powers, on [0, 1].
const SINH: [f32; 4] = [1.0, 0.16666716, 0.0083302725, 2.0373079e-4];
/// tanh(x) / x on [0, 9] is the ratio of these, in powers of x². From there it rises past 1 by `TANH_LIMIT`.
const TANH_ABOVE: [f32; 5] = [1.0, 0.1338398, 0.0034989966, 2.0661273e-5, 1.3419835e-8];
const TANH_BELOW: [f32; 5] = [1.0, 0.467173, 0.025890209, 3.2910393e-4, 7.804735e-7];
const TANH_LIMIT: f32 = 10.0;
/// From here both inverses are log(2x), and 1 is lost beside x; the square of x overflows only much later.
const HUGE: f32 = 1e9;

/// e^|x| / 2, which overflows only when `sinh` and `cosh` do, and e^-|x| / 2.
fn halves<'a, 'b>(size: Expr<'a, 'b>) -> (Expr<'a, 'b>, Expr<'a, 'b>) {
    let rising = exp2(size.fma(LOG2_E, -1.0));
    (rising, size.constant(0.25) / rising)
}

pub fn sinh<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let size = x.abs();
    let (rising, falling) = halves(size);
    size.lt(1.0).select(x.odd_polynomial(&SINH), (rising - falling).times_sign_of(x))
}

pub fn cosh<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let (rising, falling) = halves(x.abs());
    rising + falling
}

pub fn tanh<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let x = x.clamp(-TANH_LIMIT, TANH_LIMIT);
    let square = x * x;
    (x * square.polynomial(&TANH_ABOVE) / square.polynomial(&TANH_BELOW)).clamp(-1.0, 1.0)
}

/// `log(1 + excess)`, or `log(2x)` for a huge `x`, where the excess may have overflowed.
fn inverse<'a, 'b>(x: Expr<'a, 'b>, excess: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let huge = x.gt(HUGE);
    log1p(huge.select(x, excess)) + huge.select(LN_2, 0.0)
}

pub fn asinh<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let (size, square) = (x.abs(), x * x);
    inverse(size, size + square / ((square + 1.0).sqrt() + 1.0)).times_sign_of(x)
}

pub fn acosh<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    // With `abs`, the root is a NaN for every x below 1.
    let above = x - 1.0;
    inverse(x, above + (above * (x.abs() + 1.0)).sqrt())
}

pub fn atanh<'a, 'b>(x: Expr<'a, 'b>) -> Expr<'a, 'b> {
    let size = x.abs();
    (log1p((size + size) / (x.constant(1.0) - size)) * 0.5).times_sign_of(x)
}
