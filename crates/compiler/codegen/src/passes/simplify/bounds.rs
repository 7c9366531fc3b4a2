//! Identities that hold because an integer is small, as a local id is.

use super::Simplifier;
use crate::ir::{Binary, Builtin, Compare, Convert, Op, Type, Value};

impl Simplifier<'_> {
    /// As an unsigned number.
    fn max(&self, value: Value) -> u64 {
        let known = self.values.as_constant(value).or(self.maxima.get(value.index()).copied());
        known.unwrap_or(u64::MAX).min(self.values.ty(value).mask())
    }

    fn is_positive(&self, value: Value) -> bool {
        self.max(value) < self.values.ty(value).sign_bit()
    }

    pub(super) fn max_of(&self, op: &Op) -> Option<u64> {
        match *op {
            Op::Builtin(Builtin::LocalIndex) => Some(u64::from(self.old.invocations()) - 1),
            Op::Convert(Convert::ZeroExtend | Convert::Truncate, a) => Some(self.max(a)),
            Op::Select(_, a, b) => Some(self.max(a).max(self.max(b))),
            Op::Binary(op, a, b) => match (op, self.values.as_constant(b)) {
                (Binary::Add, _) => self.max(a).checked_add(self.max(b)),
                (Binary::Mul, _) => self.max(a).checked_mul(self.max(b)),
                (Binary::And | Binary::UMin, _) => Some(self.max(a).min(self.max(b))),
                (Binary::URem, _) => Some(self.max(a).min(self.max(b).saturating_sub(1))),
                (Binary::UDiv, by) => Some(self.max(a) / by.unwrap_or(1).max(1)),
                (Binary::LShr, by) => Some(self.max(a) >> (by.unwrap_or(0) % u64::from(self.values.ty(a).bits()))),
                _ => None,
            },
            _ => None,
        }
    }

    pub(super) fn rewrite_bounded(&mut self, op: Binary, ty: Type, a: Value, b: Value) -> Option<Value> {
        use Binary::*;
        let (max, are_positive) = (self.max(a), ty.is_int() && self.is_positive(a) && self.is_positive(b));
        Some(match (op, self.values.as_constant(b)) {
            (SDiv, _) if are_positive => self.binary(UDiv, a, b),
            (SRem, _) if are_positive => self.binary(URem, a, b),
            (SMin, _) if are_positive => self.binary(UMin, a, b),
            (AShr, _) if are_positive => self.binary(LShr, a, b),
            (SMax, Some(0)) if are_positive => a,
            (UMin, Some(limit)) if max <= limit => a,
            (URem, Some(divisor)) if max < divisor => a,
            (And, Some(mask)) if max <= mask && mask & mask.wrapping_add(1) == 0 => a,
            (LShr, Some(by)) if by < ty.bits().into() && max >> by == 0 => self.values.constant(ty, 0),
            _ => return None,
        })
    }

    pub(super) fn compare_bounded(&mut self, op: Compare, a: Value, b: Value) -> Option<Value> {
        let is_unsigned = matches!(op, Compare::ULt | Compare::ULe);
        if !(is_unsigned || matches!(op, Compare::SLt | Compare::SLe) && self.is_positive(a) && self.is_positive(b)) {
            return None;
        }
        let [least_a, least_b] = [a, b].map(|value| self.values.as_constant(value).unwrap_or(0));
        let (always, never) = match op {
            Compare::ULt | Compare::SLt => (self.max(a) < least_b, least_a >= self.max(b)),
            _ => (self.max(a) <= least_b, least_a > self.max(b)),
        };
        (always || never).then(|| self.values.constant(Type::Bool, always.into()))
    }
}
