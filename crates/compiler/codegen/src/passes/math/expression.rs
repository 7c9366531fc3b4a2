//! Formulas that append their operations to a statement list as Rust evaluates them.

use std::cell::RefCell;
use std::ops;

use crate::ir::{Binary, Builder, Compare, Convert, Type, Unary, Value};

/// Adding this to a float under 2^22 in size rounds it to an integer, which the sum's low bits then hold.
pub const ROUNDER: f32 = (3 << 22) as f32;
pub const MANTISSA_BITS: u32 = 23;
pub const SIGN: u32 = 1 << 31;

/// An `F32`, an `I32` or a `Bool`. The arithmetic operators follow its type; `>>` keeps the sign.
#[derive(Clone, Copy)]
pub struct Expr<'a, 'b> {
    builder: &'a RefCell<Builder<'b>>,
    value: Value,
}

pub type Function = for<'a, 'b> fn(Expr<'a, 'b>) -> Expr<'a, 'b>;

/// An expression or a constant.
pub trait Operand: Copy {
    fn value_in(self, builder: &mut Builder) -> Value;
}

impl Operand for Expr<'_, '_> {
    fn value_in(self, _: &mut Builder) -> Value {
        self.value
    }
}

impl Operand for f32 {
    fn value_in(self, builder: &mut Builder) -> Value {
        builder.constant(Type::F32, self.to_bits().into())
    }
}

impl Operand for u32 {
    fn value_in(self, builder: &mut Builder) -> Value {
        builder.u32(self)
    }
}

impl<'a, 'b> Expr<'a, 'b> {
    pub fn new(builder: &'a RefCell<Builder<'b>>, value: Value) -> Self {
        Self { builder, value }
    }

    pub fn value(self) -> Value {
        self.value
    }

    pub fn as_constant(self) -> Option<f32> {
        self.builder.borrow().values.as_constant(self.value).map(|bits| f32::from_bits(bits as u32))
    }

    fn build(self, build: impl FnOnce(&mut Builder) -> Value) -> Self {
        Self { value: build(&mut self.builder.borrow_mut()), ..self }
    }

    /// A constant, for the left of an operator.
    pub fn constant(self, value: f32) -> Self {
        self.build(|builder| value.value_in(builder))
    }

    fn unary(self, op: Unary) -> Self {
        self.build(|builder| builder.unary(op, self.value))
    }

    fn binary(self, op: Binary, other: impl Operand) -> Self {
        let other = self.build(|builder| other.value_in(builder));
        self.build(|builder| builder.binary(op, self.value, other.value))
    }

    fn compare(self, op: Compare, a: impl Operand, b: impl Operand) -> Self {
        self.build(|builder| {
            let (a, b) = (a.value_in(builder), b.value_in(builder));
            builder.compare(op, a, b)
        })
    }

    fn convert(self, op: Convert, to: Type) -> Self {
        self.build(|builder| builder.convert(op, to, self.value))
    }

    fn is_float(self) -> bool {
        self.builder.borrow().ty(self.value).is_float()
    }

    /// `self * factor + addend`.
    pub fn fma(self, factor: impl Operand, addend: impl Operand) -> Self {
        self.build(|builder| {
            let (factor, addend) = (factor.value_in(builder), addend.value_in(builder));
            builder.fma(self.value, factor, addend)
        })
    }

    pub fn select(self, then: impl Operand, otherwise: impl Operand) -> Self {
        self.build(|builder| {
            let (then, otherwise) = (then.value_in(builder), otherwise.value_in(builder));
            builder.select(self.value, then, otherwise)
        })
    }

    /// The coefficients come lowest power first.
    pub fn polynomial(self, coefficients: &[f32]) -> Self {
        let (highest, rest) = coefficients.split_last().expect("a polynomial has a coefficient");
        rest.iter().rfold(self.constant(*highest), |sum, &coefficient| sum.fma(self, coefficient))
    }

    /// The coefficients are those of the odd powers. Keeps the sign of a zero.
    pub fn odd_polynomial(self, coefficients: &[f32]) -> Self {
        self * (self * self).polynomial(coefficients)
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::FAbs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn round(self) -> Self {
        self.unary(Unary::RoundEven)
    }

    /// Keeps a NaN in `self`, as `max` and `clamp` do.
    pub fn min(self, limit: impl Operand) -> Self {
        self.build(|builder| limit.value_in(builder)).binary(Binary::FMin, self)
    }

    pub fn max(self, limit: impl Operand) -> Self {
        self.build(|builder| limit.value_in(builder)).binary(Binary::FMax, self)
    }

    pub fn clamp(self, low: f32, high: f32) -> Self {
        self.max(low).min(high)
    }

    pub fn lt(self, other: impl Operand) -> Self {
        self.compare(if self.is_float() { Compare::FLt } else { Compare::SLt }, self, other)
    }

    pub fn gt(self, other: impl Operand) -> Self {
        self.compare(if self.is_float() { Compare::FLt } else { Compare::SLt }, other, self)
    }

    pub fn equals(self, other: impl Operand) -> Self {
        self.compare(if self.is_float() { Compare::FEq } else { Compare::Eq }, self, other)
    }

    pub fn bits(self) -> Self {
        self.convert(Convert::Bitcast, Type::I32)
    }

    /// The float that has these bits.
    pub fn as_float(self) -> Self {
        self.convert(Convert::Bitcast, Type::F32)
    }

    /// The float that has this signed value.
    pub fn to_float(self) -> Self {
        self.convert(Convert::SignedToFloat, Type::F32)
    }

    /// `self`, negated if the sign bit of `other` is set.
    pub fn times_sign_of(self, other: Self) -> Self {
        (self.bits() ^ (other.bits() & SIGN)).as_float()
    }
}

/// After `or` comes the operation for integers, where the operator serves floats too.
macro_rules! operators {
    ($($trait:ident::$method:ident is $op:ident $(or $integer:ident)?;)*) => {$(
        impl<T: Operand> ops::$trait<T> for Expr<'_, '_> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary($(if !self.is_float() { Binary::$integer } else)? { Binary::$op }, other)
            }
        }
    )*};
}

operators! {
    Add::add is FAdd or Add;
    Sub::sub is FSub or Sub;
    Mul::mul is FMul;
    Div::div is FDiv;
    BitAnd::bitand is And;
    BitOr::bitor is Or;
    BitXor::bitxor is Xor;
    Shl::shl is Shl;
    Shr::shr is AShr;
}
