//! Identities on pure operations.
//!
//! The normal form has constants on the right, a constant addend outermost, and multiplication in place of a constant
//! left shift. So neighbouring accesses show as one index plus different constants.

use super::Simplifier;
use crate::ir::{self, Binary, Compare, Convert, Op, Type, Unary, Value, Values};

/// The result of a pure operation whose operands are all known.
pub fn evaluate(op: &Op, ty: Type, values: &Values, known: impl Fn(Value) -> Option<u64>) -> Option<u64> {
    Some(match *op {
        Op::Unary(op, a) => ir::unary(op, ty, known(a)?),
        Op::Binary(op, a, b) => ir::binary(op, ty, known(a)?, known(b)?),
        Op::Compare(op, a, b) => ir::compare(op, values.ty(a), known(a)?, known(b)?).into(),
        Op::Convert(op, a) => ir::convert(op, values.ty(a), ty, known(a)?),
        Op::Fma(a, b, c) => ir::fma(ty, known(a)?, known(b)?, known(c)?),
        Op::Select(condition, a, b) => known(if known(condition)? != 0 { a } else { b })?,
        _ => return None,
    })
}

impl Simplifier<'_> {
    /// A simpler value that equals the operation, if there is one.
    pub(super) fn rewrite(&mut self, ty: Type, op: &Op) -> Option<Value> {
        if let Some(bits) = evaluate(op, ty, &self.values, |value| self.values.as_constant(value)) {
            return Some(self.values.constant(ty, bits));
        }
        match *op {
            Op::Unary(Unary::Not, a) => self.rewrite_not(a),
            Op::Binary(op, a, b) if ty.is_float() => self.rewrite_float(op, ty, a, b),
            Op::Binary(op, a, b) => self.rewrite_bounded(op, ty, a, b).or_else(|| self.rewrite_integer(op, ty, a, b)),
            Op::Compare(op, a, b) => self.compare_bounded(op, a, b).or_else(|| self.rewrite_compare(op, a, b)),
            Op::Convert(op, a) => self.rewrite_convert(op, ty, a),
            Op::Select(condition, a, b) => self.rewrite_select(ty, condition, a, b),
            _ => None,
        }
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.pure(self.values.ty(a), Op::Binary(op, a, b))
    }

    fn with_constant(&mut self, op: Binary, a: Value, bits: u64) -> Value {
        let b = self.values.constant(self.values.ty(a), bits);
        self.binary(op, a, b)
    }

    pub(super) fn not(&mut self, a: Value) -> Value {
        self.pure(self.values.ty(a), Op::Unary(Unary::Not, a))
    }

    /// `x` and `c`, if `value` is `x op c`.
    pub(super) fn split(&self, op: Binary, value: Value) -> Option<(Value, u64)> {
        match *self.definition(value)? {
            Op::Binary(found, a, b) if found == op => Some((a, self.values.as_constant(b)?)),
            _ => None,
        }
    }

    fn is_free_to_negate(&self, a: Value) -> bool {
        match self.definition(a) {
            Some(Op::Compare(_, operand, _)) => !self.values.ty(*operand).is_float(),
            other => matches!(other, Some(Op::Unary(Unary::Not, _))) && self.values.ty(a) == Type::Bool,
        }
    }

    fn rewrite_not(&mut self, a: Value) -> Option<Value> {
        let opposite = match *self.definition(a)? {
            Op::Unary(Unary::Not, inner) => return Some(inner),
            Op::Binary(op @ (Binary::And | Binary::Or), a, b)
                if [a, b].iter().all(|of| self.is_free_to_negate(*of)) =>
            {
                Op::Binary(if op == Binary::And { Binary::Or } else { Binary::And }, self.not(a), self.not(b))
            }
            Op::Compare(Compare::Eq, a, b) => Op::Compare(Compare::Ne, a, b),
            Op::Compare(Compare::Ne, a, b) => Op::Compare(Compare::Eq, a, b),
            Op::Compare(Compare::ULt, a, b) => Op::Compare(Compare::ULe, b, a),
            Op::Compare(Compare::ULe, a, b) => Op::Compare(Compare::ULt, b, a),
            Op::Compare(Compare::SLt, a, b) => Op::Compare(Compare::SLe, b, a),
            Op::Compare(Compare::SLe, a, b) => Op::Compare(Compare::SLt, b, a),
            _ => return None,
        };
        Some(self.pure(Type::Bool, opposite))
    }

    fn rewrite_float(&mut self, op: Binary, ty: Type, a: Value, b: Value) -> Option<Value> {
        let number = |value| self.values.as_constant(value).map(|bits| ty.float(bits));
        match (op, number(a), number(b)) {
            (Binary::FMul | Binary::FDiv, _, Some(1.0)) => Some(a),
            (Binary::FMul, Some(1.0), _) => Some(b),
            (Binary::FDiv, _, Some(divisor)) => {
                let reciprocal = ty.float_bits(1.0 / divisor);
                let is_power_of_two = divisor.is_normal() && divisor.to_bits() << 12 == 0;
                (is_power_of_two && ty.float(reciprocal) * divisor == 1.0)
                    .then(|| self.with_constant(Binary::FMul, a, reciprocal))
            }
            _ => None,
        }
    }

    fn rewrite_integer(&mut self, op: Binary, ty: Type, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        if let Some(c) = self.values.as_constant(b) {
            return self.rewrite_with_constant(op, ty, a, c);
        }
        let commutes = matches!(op, Add | Mul | And | Or | Xor | UMin | UMax | SMin | SMax | UMulHigh | SMulHigh);
        if commutes && self.values.as_constant(a).is_some() {
            return Some(self.binary(op, b, a));
        }
        match op {
            And | Or | UMin | UMax | SMin | SMax if a == b => Some(a),
            Sub | Xor if a == b => Some(self.values.constant(ty, 0)),
            UDiv | SDiv | URem | SRem if self.guarded_divisor(op, a, b).is_some() => {
                Some(self.binary(op, a, self.guarded_divisor(op, a, b)?))
            }
            Mul if self.guarded_multiple(a, b).or(self.guarded_multiple(b, a)).is_some() => {
                let (quotient, divisor) = self.guarded_multiple(a, b).or(self.guarded_multiple(b, a))?;
                let at_least_one = self.with_constant(UMax, divisor, 1);
                Some(self.binary(Mul, quotient, at_least_one))
            }
            Add | Sub if self.split(Add, a).or(self.split(Add, b)).is_some() => {
                let [(a, left), (b, right)] = [a, b].map(|value| self.split(Add, value).unwrap_or((value, 0)));
                let rest = self.binary(op, a, b);
                Some(self.with_constant(Add, rest, ir::binary(op, ty, left, right)))
            }
            _ => (commutes && a > b).then(|| self.binary(op, b, a)),
        }
    }

    /// `d`, if `divisor` is `d` with 1 in its place where it is 0, or where `dividend / d` would overflow. WGSL's compilers
    /// divide so, which is what our division does anyway.
    fn guarded_divisor(&self, op: Binary, dividend: Value, divisor: Value) -> Option<Value> {
        let &Op::Select(condition, one, d) = self.definition(divisor)? else { return None };
        let (ty, constant) = (self.values.ty(d), |value| self.values.as_constant(value));
        let equals = |test, value, bits| match self.definition(test) {
            Some(&Op::Compare(Compare::Eq, a, b)) => {
                [(a, b), (b, a)].iter().any(|(a, b)| *a == value && constant(*b) == Some(bits))
            }
            _ => false,
        };
        let in_either_order = |test, op, holds: &dyn Fn(Value, Value) -> bool| match self.definition(test) {
            Some(&Op::Binary(found, a, b)) => found == op && (holds(a, b) || holds(b, a)),
            _ => false,
        };
        let overflows = |test| {
            in_either_order(test, Binary::And, &|a, b| equals(a, dividend, ty.sign_bit()) && equals(b, d, ty.mask()))
        };
        let is_signed = matches!(op, Binary::SDiv | Binary::SRem);
        let is_guard = equals(condition, d, 0)
            || is_signed && in_either_order(condition, Binary::Or, &|a, b| equals(a, d, 0) && overflows(b));
        (is_guard && constant(one) == Some(1)).then_some(d)
    }

    /// The quotient and `d`, if `factor` is the guarded form of the divisor `d` of a signed quotient. Where that overflows,
    /// its products with 1 and with -1 are the same.
    fn guarded_multiple(&self, quotient: Value, factor: Value) -> Option<(Value, Value)> {
        let &Op::Binary(Binary::SDiv, dividend, d) = self.definition(quotient)? else { return None };
        (self.guarded_divisor(Binary::SDiv, dividend, factor) == Some(d)).then_some((quotient, d))
    }

    fn rewrite_with_constant(&mut self, op: Binary, ty: Type, a: Value, c: u64) -> Option<Value> {
        use Binary::*;
        let shift = c % u64::from(ty.bits());
        Some(match op {
            _ if op.identity(ty) == Some(c) => a,
            Mul | And | UMin if c == 0 => self.values.constant(ty, 0),
            Or if c == ty.mask() => self.values.constant(ty, c),
            Xor if c == ty.mask() => self.not(a),
            UDiv | SDiv if c <= 1 => a,
            URem | SRem if c <= 1 => self.values.constant(ty, 0),
            LShr | AShr if shift == 0 => a,
            LShr | AShr if shift != c => self.with_constant(op, a, shift),
            Sub => self.with_constant(Add, a, c.wrapping_neg()),
            Shl => self.with_constant(Mul, a, 1 << shift),
            UDiv if c.is_power_of_two() => self.with_constant(LShr, a, c.trailing_zeros().into()),
            URem if c.is_power_of_two() => self.with_constant(And, a, c - 1),
            Mul if self.split(Add, a).is_some() => {
                let (x, addend) = self.split(Add, a)?;
                let product = self.with_constant(Mul, x, c);
                self.with_constant(Add, product, addend.wrapping_mul(c))
            }
            Add | Mul | And | Or | Xor => {
                let (x, inner) = self.split(op, a)?;
                self.with_constant(op, x, ir::binary(op, ty, inner, c))
            }
            _ => return None,
        })
    }

    fn rewrite_compare(&mut self, op: Compare, a: Value, b: Value) -> Option<Value> {
        let ty = self.values.ty(a);
        if ty.is_float() {
            return None;
        }
        if a == b {
            return Some(self.values.constant(Type::Bool, ir::compare(op, ty, 0, 0).into()));
        }
        // A choice between two constants that is then tested is how booleans pass through integers.
        let c = self.values.as_constant(b)?;
        let (condition, choices) = match self.definition(a) {
            _ if ty == Type::Bool => (a, [1, 0]),
            Some(&Op::Select(condition, x, y)) => {
                (condition, [self.values.as_constant(x)?, self.values.as_constant(y)?])
            }
            _ => return None,
        };
        let [x, y] = choices.map(|bits| self.values.constant(Type::Bool, ir::compare(op, ty, bits, c).into()));
        Some(self.pure(Type::Bool, Op::Select(condition, x, y)))
    }

    fn rewrite_convert(&mut self, op: Convert, to: Type, a: Value) -> Option<Value> {
        let &Op::Convert(inner, x) = self.definition(a)? else { return None };
        let undoes = matches!(
            (op, inner),
            (Convert::Bitcast, Convert::Bitcast) | (Convert::Truncate, Convert::ZeroExtend | Convert::SignExtend)
        );
        (undoes && self.values.ty(x) == to).then_some(x)
    }

    fn rewrite_select(&mut self, ty: Type, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(holds) = self.values.as_constant(condition) {
            return Some(if holds != 0 { a } else { b });
        }
        if a == b || self.values.is_dead(b) {
            return Some(a);
        }
        if self.values.is_dead(a) {
            return Some(b);
        }
        if let Some(&Op::Unary(Unary::Not, inner)) = self.definition(condition) {
            return Some(self.pure(ty, Op::Select(inner, b, a)));
        }
        if ty != Type::Bool {
            return None;
        }
        let opposite = self.not(condition);
        let known = |value, holds: u64| match value {
            _ if value == condition => Some(holds),
            _ if value == opposite => Some(1 - holds),
            _ => self.values.as_constant(value),
        };
        let (op, negated, other) = match (known(a, 1), known(b, 0)) {
            (_, Some(0)) => (Binary::And, false, a),
            (Some(1), _) => (Binary::Or, false, b),
            (_, Some(_)) => (Binary::Or, true, a),
            (Some(_), _) => (Binary::And, true, b),
            _ => return None,
        };
        Some(self.binary(op, if negated { opposite } else { condition }, other))
    }
}
