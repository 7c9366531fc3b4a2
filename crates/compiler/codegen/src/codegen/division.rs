//! Integer division, for which no processor has a vector instruction, and which must not trap.

use super::Generator;
use crate::analysis::Shape;
use crate::ir::{Binary, Type, Value};
use crate::vector::{Cast, Intrinsic, Predicate, Reg, Ty};

impl Generator<'_> {
    pub(super) fn divide(&mut self, op: Binary, ty: Type, a: Reg, b: Reg) -> Reg {
        let is_signed = matches!(op, Binary::SDiv | Binary::SRem);
        let mut would_trap = self.w.compare(Predicate::Eq, b, b.ty.zero());
        if is_signed {
            let is_least = self.w.compare(Predicate::Eq, a, a.ty.constant(ty.sign_bit()));
            let is_minus_one = self.w.compare(Predicate::Eq, b, b.ty.constant(u64::MAX));
            let overflows = self.w.and(is_least, is_minus_one);
            would_trap = self.w.or(would_trap, overflows);
        }
        let b = self.w.select(would_trap, b.ty.constant(1), b);
        if !a.ty.is_vector() || b.is_constant() || ty == Type::I64 {
            return self.w.binary(op, a, b);
        }
        // A float with more digits than the integers have bits divides them exactly.
        let float = a.ty.with_float(if ty == Type::I32 { 64 } else { 32 });
        let (there, back) = if is_signed { (Cast::SiToFp, Cast::FpToSi) } else { (Cast::UiToFp, Cast::FpToUi) };
        let [x, y] = [a, b].map(|operand| self.w.cast(there, operand, float));
        let quotient = self.w.binary(Binary::FDiv, x, y);
        let quotient = self.w.cast(back, quotient, a.ty);
        if matches!(op, Binary::UDiv | Binary::SDiv) { quotient } else { self.remainder(a, b, quotient) }
    }

    /// For 32 bits. Signed numbers are divided by their magnitudes.
    pub(super) fn divide_by_scalar(&mut self, op: Binary, a: Reg, by: Reg) -> Reg {
        if matches!(op, Binary::UDiv | Binary::URem) {
            return self.divide_by_reciprocal(op, a, by);
        }
        let [sign, sign_of_divisor] = [a, by].map(|operand| self.w.with(Binary::AShr, operand, 31));
        let (magnitude, divisor) = (self.negated_where(a, sign), self.negated_where(by, sign_of_divisor));
        if op == Binary::SRem {
            let rest = self.divide_by_reciprocal(Binary::URem, magnitude, divisor);
            return self.negated_where(rest, sign);
        }
        let (quotient, other) = (
            self.divide_by_reciprocal(Binary::UDiv, magnitude, divisor),
            self.w.broadcast(sign_of_divisor, a.ty.lanes),
        );
        let sign = self.w.binary(Binary::Xor, sign, other);
        self.negated_where(quotient, sign)
    }

    /// Each lane of `sign` is 0 or -1.
    fn negated_where(&mut self, a: Reg, sign: Reg) -> Reg {
        let flipped = self.w.binary(Binary::Xor, a, sign);
        self.w.sub(flipped, sign)
    }

    /// Unsigned, by Granlund and Montgomery's multiplication with a rounded-up reciprocal.
    fn divide_by_reciprocal(&mut self, op: Binary, a: Reg, by: Reg) -> Reg {
        let one = Ty::I32.constant(1);
        let by = self.binary(Binary::UMax, Type::I32, by, one);
        let below = self.w.sub(by, one);
        let spare = self.w.call(Intrinsic::Ctlz, &[below]);
        let log = self.w.sub(Ty::I32.constant(32), spare);
        let [wide_by, wide_log] = [by, log].map(|scalar| self.w.resize(scalar, 64));
        let power = self.w.binary(Binary::Shl, Ty::I64.constant(1), wide_log);
        let excess = self.w.sub(power, wide_by);
        let excess = self.w.scale(excess, 1 << 32);
        let factor = self.short_quotient(excess, wide_by);
        let factor = self.w.resize(factor, 32);
        // A power of two gets 0, which has the same high half as 1. LLVM takes the high half of a vector times 1 as a
        // shift by 32, and so as undefined, if it finds that constant only late.
        let rounding = self.w.with(Binary::UMin, factor, 1);
        let factor = self.w.add(factor, rounding);
        let first_shift = self.w.with(Binary::UMin, log, 1);
        let second_shift = self.w.sub(log, first_shift);

        let [by, factor, first_shift, second_shift] =
            [by, factor, first_shift, second_shift].map(|scalar| self.w.broadcast(scalar, a.ty.lanes));
        let high = self.binary(Binary::UMulHigh, Type::I32, a, factor);
        let rest = self.w.sub(a, high);
        let rest = self.w.binary(Binary::LShr, rest, first_shift);
        let sum = self.w.add(rest, high);
        let quotient = self.w.binary(Binary::LShr, sum, second_shift);
        if op == Binary::UDiv { quotient } else { self.remainder(a, by, quotient) }
    }

    /// Of a quotient below 2^32 and a dividend that a double holds. LLVM moves this out of loops, unlike `udiv`.
    fn short_quotient(&mut self, a: Reg, by: Reg) -> Reg {
        let [x, y] = [a, by].map(|operand| self.w.cast(Cast::UiToFp, operand, Ty::I64.with_float(64)));
        let quotient = self.w.binary(Binary::FDiv, x, y);
        let quotient = self.w.cast(Cast::FpToSi, quotient, Ty::I64);
        let taken = self.w.binary(Binary::Mul, quotient, by);
        let rounded_up = self.w.compare(Predicate::Ult, a, taken);
        let rounded_up = self.w.resize(rounded_up, 64);
        self.w.sub(quotient, rounded_up)
    }

    /// Whether a divisor is a scalar that serves a whole vector, or many gangs.
    pub(super) fn is_worth_a_reciprocal(&self, dividend: Value, by: Value, is_vector: bool) -> bool {
        let by = self.shapes.get(by);
        if is_vector { by.is_uniform() } else { by == Shape::Workgroup && !self.shapes.get(dividend).is_uniform() }
    }

    fn remainder(&mut self, a: Reg, by: Reg, quotient: Reg) -> Reg {
        let taken = self.w.binary(Binary::Mul, quotient, by);
        self.w.sub(a, taken)
    }
}
