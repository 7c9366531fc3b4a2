//! Integer division, for which no processor has a vector instruction, and which must not trap.

use super::Generator;
use super::text::{Reg, Ty};
use crate::analysis::Shape;
use crate::ir::{Binary, Type, Value};

impl Generator<'_> {
    pub(super) fn divide(&mut self, op: Binary, ty: Type, a: Reg, b: Reg) -> Reg {
        let is_signed = matches!(op, Binary::SDiv | Binary::SRem);
        let mut would_trap = self.w.icmp("eq", b, b.ty.zero());
        if is_signed {
            let is_least = self.w.icmp("eq", a, a.ty.constant(ty.sign_bit()));
            let is_minus_one = self.w.icmp("eq", b, b.ty.constant(u64::MAX));
            let overflows = self.w.and(is_least, is_minus_one);
            would_trap = self.w.or(would_trap, overflows);
        }
        let b = self.w.select(would_trap, b.ty.constant(1), b);
        if !a.ty.is_vector() || b.splat().is_some() || ty == Type::I64 {
            return self.w.binary(&format!("{op:?}").to_lowercase(), a, b);
        }
        // A float with more digits than the integers have bits divides them exactly.
        let float = a.ty.with_float(if ty == Type::I32 { 64 } else { 32 });
        let (there, back) = if is_signed { ("sitofp", "fptosi") } else { ("uitofp", "fptoui") };
        let [x, y] = [a, b].map(|operand| self.w.cast(there, operand, float));
        let quotient = self.w.binary("fdiv", x, y);
        let quotient = self.w.cast(back, quotient, a.ty);
        if matches!(op, Binary::UDiv | Binary::SDiv) { quotient } else { self.remainder(a, b, quotient) }
    }

    /// Unsigned and 32 bits wide, by Granlund and Montgomery's multiplication with a rounded-up reciprocal.
    pub(super) fn divide_by_scalar(&mut self, op: Binary, a: Reg, by: Reg) -> Reg {
        let one = Ty::I32.constant(1);
        let by = self.binary(Binary::UMax, Type::I32, by, one);
        let below = self.w.sub(by, one);
        let spare = self.w.intrinsic("ctlz", &[below, Ty::I1.zero()]);
        let log = self.w.sub(Ty::I32.constant(32), spare);
        let [wide_by, wide_log] = [by, log].map(|scalar| self.w.resize(scalar, 64));
        let power = self.w.binary("shl", Ty::I64.constant(1), wide_log);
        let excess = self.w.sub(power, wide_by);
        let excess = self.w.scale(excess, 1 << 32);
        let factor = self.short_quotient(excess, wide_by);
        let factor = self.w.resize(factor, 32);
        let factor = self.w.add(factor, one);
        let first_shift = self.w.at_most(log, 1);
        let second_shift = self.w.sub(log, first_shift);

        let [by, factor, first_shift, second_shift] =
            [by, factor, first_shift, second_shift].map(|scalar| self.w.broadcast(scalar, a.ty.lanes));
        let high = self.binary(Binary::UMulHigh, Type::I32, a, factor);
        let rest = self.w.sub(a, high);
        let rest = self.w.binary("lshr", rest, first_shift);
        let sum = self.w.add(rest, high);
        let quotient = self.w.binary("lshr", sum, second_shift);
        if op == Binary::UDiv { quotient } else { self.remainder(a, by, quotient) }
    }

    /// Of a quotient below 2^32 and a dividend that a double holds. LLVM moves this out of loops, unlike `udiv`.
    fn short_quotient(&mut self, a: Reg, by: Reg) -> Reg {
        let [x, y] = [a, by].map(|operand| self.w.cast("uitofp", operand, Ty::I64.with_float(64)));
        let quotient = self.w.binary("fdiv", x, y);
        let quotient = self.w.cast("fptosi", quotient, Ty::I64);
        let taken = self.w.binary("mul", quotient, by);
        let rounded_up = self.w.icmp("ult", a, taken);
        let rounded_up = self.w.resize(rounded_up, 64);
        self.w.sub(quotient, rounded_up)
    }

    /// Whether a scalar divisor serves enough divisions to be worth its reciprocal.
    pub(super) fn is_steady_divisor(&self, dividend: Value, by: Value) -> bool {
        self.shapes.get(by) == Shape::Workgroup
            && self.kernel.values.as_constant(by).is_none()
            && !self.shapes.get(dividend).is_uniform()
    }

    fn remainder(&mut self, a: Reg, by: Reg, quotient: Reg) -> Reg {
        let taken = self.w.binary("mul", quotient, by);
        self.w.sub(a, taken)
    }
}
