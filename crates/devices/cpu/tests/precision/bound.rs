//! Interval arithmetic by the rules of Vulkan's "Precision and Operation of SPIR-V Instructions".

use std::ops::{Add, Div, Mul, Neg, Sub};

use gpufs_ir::ir::Type;

/// A result as doubles give it, and the values that a narrower or looser evaluation may give in its place.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub ty: Type,
    pub exact: f64,
    /// Both are NaN where a NaN may arise on the way, which allows any result.
    low: f64,
    high: f64,
}

/// The bits of the fraction, and the greatest exponent.
pub fn format(ty: Type) -> (i32, i32) {
    match ty {
        Type::F16 => (10, 15),
        Type::F32 => (23, 127),
        _ => (52, 1023),
    }
}

pub fn least_normal(ty: Type) -> f64 {
    libm::ldexp(1.0, 1 - format(ty).1)
}

pub fn greatest(ty: Type) -> f64 {
    ty.float(ty.float_bits(f64::INFINITY) - 1)
}

/// The gap between floats at `x`; at a power of two, the smaller gap.
fn ulp(ty: Type, x: f64) -> f64 {
    let size = x.abs().min(greatest(ty)).next_down().max(least_normal(ty));
    libm::ldexp(1.0, libm::ilogb(size) - format(ty).0)
}

impl Bound {
    pub fn point(ty: Type, exact: f64) -> Self {
        Self { ty, exact, low: exact, high: exact }
    }

    pub fn exactly(self, value: f64) -> Self {
        Self::point(self.ty, value)
    }

    /// Vulkan leaves the result undefined.
    pub fn anything(self) -> Self {
        Self { exact: 0.0, low: f64::NAN, high: f64::NAN, ..self }
    }

    fn is_anything(self) -> bool {
        self.low.is_nan() || self.high.is_nan()
    }

    pub fn holds(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }

    pub fn allows(self, got: f64) -> bool {
        if self.exact.is_nan() { got.is_nan() } else { self.is_anything() || self.holds(got) }
    }

    pub fn or(self, other: Self) -> Self {
        self.spanning(self.exact, [self.low, self.high, other.low, other.high])
    }

    fn spanning<const N: usize>(self, exact: f64, values: [f64; N]) -> Self {
        let extreme = |pick| values.into_iter().reduce(pick).filter(|_| !values.iter().any(|value| value.is_nan()));
        let [low, high] = [f64::min, f64::max].map(|pick| extreme(pick).unwrap_or(f64::NAN));
        Self { exact, low, high, ..self }
    }

    pub fn may_be_subnormal(self) -> bool {
        self.low < least_normal(self.ty) && self.high > -least_normal(self.ty)
    }

    /// Only for a function that rises or falls all the way.
    pub fn map(self, function: impl Fn(f64) -> f64) -> Self {
        self.spanning(function(self.exact), [function(self.low), function(self.high)])
    }

    /// Moves each end outwards. Past the greatest float, that float and infinity are both allowed.
    fn widen(self, outwards: impl Fn(f64, f64) -> f64) -> Self {
        let most = greatest(self.ty);
        let upper = |end: f64, sign: f64| match sign * outwards(end, sign) {
            _ if end.is_infinite() => end,
            moved if moved > most => sign * f64::INFINITY,
            moved if moved < -most => sign * -most,
            moved => sign * moved,
        };
        Self { low: upper(self.low, -1.0), high: upper(self.high, 1.0), ..self }
    }

    pub fn within(self, distance: f64) -> Self {
        self.widen(|end, sign| end + sign * distance)
    }

    pub fn ulps(self, count: f64) -> Self {
        self.widen(|end, sign| end + sign * count * ulp(self.ty, end))
    }

    /// Correctly rounded, in either direction. A double is rounded already, in a direction that is lost.
    pub fn rounded(self) -> Self {
        if self.ty == Type::F64 {
            return self.ulps(1.0);
        }
        self.widen(|end, sign| sign * (sign * end / ulp(self.ty, end)).ceil() * ulp(self.ty, end))
    }

    /// "Inherited from" this formula: as far from `exact`, on either side, as the formula may stray.
    pub fn around(self, exact: f64) -> Self {
        if self.is_anything() || !exact.is_finite() {
            return Self { exact, ..self };
        }
        let error = (exact - self.low).abs().max((exact - self.high).abs());
        Self { exact, ..self.or(self.exactly(exact).within(error)) }
    }

    pub fn inherited(self) -> Self {
        self.around(self.exact)
    }

    fn corners(self, other: Self, op: fn(f64, f64) -> f64) -> Self {
        let ends = [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)];
        self.spanning(op(self.exact, other.exact), ends.map(|(a, b)| op(a, b)))
    }

    /// Whether all its values are below 0, if they agree.
    pub fn is_negative(self) -> Option<bool> {
        (!self.is_anything() && (self.low < 0.0) == (self.high < 0.0)).then_some(self.low < 0.0)
    }

    /// The greatest size that it may have.
    pub fn size(self) -> f64 {
        self.low.abs().max(self.high.abs())
    }
}

impl Neg for Bound {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(|x| -x)
    }
}

impl Add for Bound {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.corners(other, f64::add).rounded()
    }
}

impl Sub for Bound {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.corners(other, f64::sub).rounded()
    }
}

impl Mul for Bound {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let is_unsure = |a: Self, b: Self| a.holds(0.0) && b.size().is_infinite();
        let product = self.corners(other, f64::mul).rounded();
        if is_unsure(self, other) || is_unsure(other, self) { product.or(self.anything()) } else { product }
    }
}

impl Div for Bound {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let quotient = self.corners(other, f64::div).ulps(2.5);
        if other.holds(0.0) { quotient.or(self.anything()) } else { quotient }
    }
}
