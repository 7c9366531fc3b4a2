//! Pure operations, on scalars and on vectors alike. Each gives what `ir::eval` says, for every input.

use super::Generator;
use super::values::scalar_ty;
use crate::analysis::float_range;
use crate::ir::{Binary, Compare, Convert, Op, Type, Unary, Value};
use crate::target::Isa;
use crate::vector::{self, Cast, Effect, Intrinsic, Predicate, Reg, Ty};

impl Generator<'_> {
    pub(super) fn arithmetic(&mut self, op: &Op, ty: Type, operands: &[Reg]) -> Reg {
        match (op, operands) {
            (Op::Unary(op, _), &[a]) => self.unary(*op, ty, a),
            (Op::Binary(op @ (Binary::UDiv | Binary::URem | Binary::SDiv | Binary::SRem), of, by), &[a, b])
                if ty == Type::I32 && !b.is_constant() && self.is_worth_a_reciprocal(*of, *by, a.ty.is_vector()) =>
            {
                let by = self.scalar(*by);
                self.divide_by_scalar(*op, a, by)
            }
            (Op::Binary(op @ (Binary::SDot | Binary::UDot | Binary::SUDot), x, y), &[a, b]) => {
                self.dot(*op, [*x, *y], [a, b])
            }
            (Op::Binary(op, ..), &[a, b]) => self.binary(*op, ty, a, b),
            (Op::Compare(op, of, _), &[a, b]) => self.compare(*op, self.ty(*of), a, b),
            // Before AVX-512 there are instructions only for signed numbers, and none of them saturates.
            (Op::Convert(Convert::UnsignedToFloat, from), &[a]) if self.ranges.is_positive(self.kernel, *from) => {
                self.convert(Convert::SignedToFloat, self.ty(*from), ty, a)
            }
            (Op::Convert(op @ (Convert::FloatToSigned | Convert::FloatToUnsigned), from), &[a])
                if self.fits(*from, ty, *op == Convert::FloatToSigned) =>
            {
                self.w.cast(Cast::FpToSi, a, a.ty.with_int(ty.bits()))
            }
            (Op::Convert(op, from), &[a]) => self.convert(*op, self.ty(*from), ty, a),
            (Op::Fma(..), &[a, b, c]) => self.fma(ty, [a, b, c]),
            (Op::Select(..), &[condition, a, b]) => self.blend(condition, a, b),
            _ => unreachable!("{op:?} is not arithmetic"),
        }
    }

    /// Whether a float is certainly a number that the signed integer type holds, and the unsigned one if need be.
    fn fits(&self, value: Value, to: Type, may_be_negative: bool) -> bool {
        let limit = to.sign_bit() as f64 / 2.0;
        let least = if may_be_negative { -limit } else { 0.0 };
        self.ty(value) != Type::F16
            && float_range(self.kernel, &self.definitions, value).is_some_and(|(min, max)| min >= least && max <= limit)
    }

    fn fma(&mut self, ty: Type, operands: [Reg; 3]) -> Reg {
        let operands = operands.map(|operand| self.widen(ty, operand));
        let result = match ty {
            _ if !self.kernel.must_fuse => self.w.call(Intrinsic::FMulAdd, &operands),
            Type::F16 => self.fma_rounded_to_odd(operands),
            Type::F32 if self.options.isa == Isa::Sse => {
                let doubles = operands.map(|operand| self.w.cast(Cast::FpExt, operand, operand.ty.with_float(64)));
                let result = self.fma_rounded_to_odd(doubles);
                self.w.cast(Cast::FpTrunc, result, operands[0].ty)
            }
            // For doubles on SSE, this is a call for each lane.
            _ => self.w.call(Intrinsic::Fma, &operands),
        };
        self.narrow(ty, result)
    }

    /// For operands that were widened, so that their product is exact. An inexact sum becomes whichever neighbour is odd.
    /// That is never a tie of the narrow type, so narrowing it gives what rounding once would.
    fn fma_rounded_to_odd(&mut self, [a, b, addend]: [Reg; 3]) -> Reg {
        let (float, int) = (a.ty, a.ty.with_int(a.ty.bits()));
        let product = self.w.binary(Binary::FMul, a, b);
        let sum = self.w.binary(Binary::FAdd, product, addend);
        // Knuth's two-sum: what is missing of each term.
        let of_addend = self.w.binary(Binary::FSub, sum, product);
        let of_product = self.w.binary(Binary::FSub, sum, of_addend);
        let [x, y] =
            [(product, of_product), (addend, of_addend)].map(|(term, kept)| self.w.binary(Binary::FSub, term, kept));
        let error = self.w.binary(Binary::FAdd, x, y);

        let [bits, error_bits] = [sum, error].map(|value| self.w.bitcast(value, int));
        let signs = self.w.binary(Binary::Xor, bits, error_bits);
        let overshoots = self.w.binary(Binary::LShr, signs, int.constant(u64::from(int.bits()) - 1));
        let towards_zero = self.w.sub(bits, overshoots);
        let odd = self.w.or(towards_zero, int.constant(1));
        let odd = self.w.bitcast(odd, float);
        // The error of a sum that is not finite is a NaN.
        let is_inexact = self.w.compare(Predicate::FOne, error, float.zero());
        self.w.select(is_inexact, odd, sum)
    }

    /// Arithmetic on halves is done in single precision, which rounds one operation to the same result.
    pub(super) fn widen(&mut self, ty: Type, a: Reg) -> Reg {
        if ty != Type::F16 {
            return a;
        }
        let half = self.w.bitcast(a, a.ty.with_float(16));
        self.w.cast(Cast::FpExt, half, a.ty.with_float(32))
    }

    fn narrow(&mut self, ty: Type, a: Reg) -> Reg {
        if ty != Type::F16 {
            return a;
        }
        let half = self.w.cast(Cast::FpTrunc, a, a.ty.with_float(16));
        self.w.bitcast(half, a.ty.with_int(16))
    }

    fn unary(&mut self, op: Unary, ty: Type, a: Reg) -> Reg {
        match op {
            Unary::Not => self.w.not(a),
            Unary::CountOnes => self.w.call(Intrinsic::CtPop, &[a]),
            Unary::ReverseBits => self.w.call(Intrinsic::BitReverse, &[a]),
            Unary::LeadingZeros => self.w.call(Intrinsic::Ctlz, &[a]),
            Unary::TrailingZeros => self.w.call(Intrinsic::Cttz, &[a]),
            Unary::FNeg if ty == Type::F16 => self.w.binary(Binary::Xor, a, a.ty.constant(ty.sign_bit())),
            Unary::FAbs if ty == Type::F16 => self.w.and(a, a.ty.constant(!ty.sign_bit())),
            _ => {
                let a = self.widen(ty, a);
                let result = self.float_unary(op, a);
                self.narrow(ty, result)
            }
        }
    }

    fn float_unary(&mut self, op: Unary, a: Reg) -> Reg {
        let intrinsic = match op {
            Unary::FNeg => Intrinsic::FNeg,
            Unary::InverseSqrt => return self.inverse_sqrt(a),
            Unary::Sin | Unary::Cos | Unary::Tan => return self.by_libm(op, a),
            Unary::FAbs => Intrinsic::FAbs,
            Unary::Floor => Intrinsic::Floor,
            Unary::Ceil => Intrinsic::Ceil,
            Unary::Trunc => Intrinsic::Trunc,
            Unary::RoundEven => Intrinsic::Rint,
            Unary::Sqrt => Intrinsic::Sqrt,
            _ => unreachable!("`passes::math` expands {op:?}"),
        };
        self.w.call(intrinsic, &[a])
    }

    /// One call for the whole register. LLVM's own intrinsics would write one for each lane.
    fn by_libm(&mut self, op: Unary, a: Reg) -> Reg {
        let [lanes, ..] = self.frame.spare;
        self.w.store(a, lanes);
        self.w.effect(Effect::Libm { op, at: lanes, count: a.ty.lanes.max(1) });
        self.w.load(a.ty, lanes)
    }

    /// Refines the processor's estimate where there is one, which spares the divider.
    fn inverse_sqrt(&mut self, x: Reg) -> Reg {
        let ty = x.ty;
        let y = match (self.options.isa, ty.bits(), ty.lanes) {
            (Isa::Avx512, 32, 16) | (Isa::Avx2, 32, 8) => self.w.call(Intrinsic::InverseSqrtEstimate, &[x]),
            _ => {
                let root = self.w.call(Intrinsic::Sqrt, &[x]);
                return self.w.binary(Binary::FDiv, ty.float(1.0), root);
            }
        };
        let product = self.w.binary(Binary::FMul, x, y);
        let product = self.float_unary(Unary::FNeg, product);
        let error = self.w.call(Intrinsic::Fma, &[product, y, ty.float(1.0)]);
        // AVX2's estimate has 12 bits, not 14, and needs one more term of the series.
        let mut factor = ty.float(0.5);
        if ty.lanes == 8 {
            factor = self.w.call(Intrinsic::Fma, &[error, ty.float(0.375), factor]);
        }
        let scaled = self.w.binary(Binary::FMul, y, factor);
        let refined = self.w.call(Intrinsic::Fma, &[scaled, error, y]);
        // For 0 and infinity the estimate is exact and the error is no number.
        let is_ordinary = self.w.compare(Predicate::FOgt, error, ty.float(-1.0));
        self.w.select(is_ordinary, refined, y)
    }

    pub(super) fn binary(&mut self, op: Binary, ty: Type, a: Reg, b: Reg) -> Reg {
        use Binary::*;
        match op {
            Add => self.w.accumulate(a, b),
            Sub | Mul | And | Or | Xor | UMin | UMax | SMin | SMax => self.w.binary(op, a, b),
            Like => a,
            Shl | LShr | AShr => {
                let count = self.binary(And, ty, b, b.ty.constant(u64::from(ty.bits()) - 1));
                self.w.binary(op, a, count)
            }
            UMulHigh | SMulHigh => {
                let wide = a.ty.with_int(2 * ty.bits());
                let extend = if op == UMulHigh { Cast::ZExt } else { Cast::SExt };
                let [a, b] = [a, b].map(|operand| self.w.op(wide, vector::Op::Cast(extend, operand)));
                let product = self.w.binary(Binary::Mul, a, b);
                let high = self.w.binary(Binary::LShr, product, wide.constant(ty.bits().into()));
                self.w.resize(high, ty.bits())
            }
            UDiv | SDiv | URem | SRem => self.divide(op, ty, a, b),
            FMin | FMax => {
                let [x, y] = [a, b].map(|operand| self.widen(ty, operand));
                let first = self.w.compare(if op == FMin { Predicate::FOlt } else { Predicate::FOgt }, x, y);
                self.w.select(first, a, b)
            }
            FAdd | FSub | FMul | FDiv => {
                let [a, b] = [a, b].map(|operand| self.widen(ty, operand));
                let result = if self.kernel.may_fuse {
                    self.w.op(a.ty, vector::Op::Fusable(op, a, b))
                } else {
                    self.w.binary(op, a, b)
                };
                self.narrow(ty, result)
            }
            Pow | Atan2 => unreachable!("`passes::math` expands {op:?}"),
            SDot | UDot | SUDot => unreachable!("`arithmetic` takes {op:?}"),
        }
    }

    fn compare(&mut self, op: Compare, ty: Type, a: Reg, b: Reg) -> Reg {
        let [a, b] = [a, b].map(|operand| self.widen(ty, operand));
        let predicate = match op {
            Compare::Eq => Predicate::Eq,
            Compare::Ne => Predicate::Ne,
            Compare::ULt => Predicate::Ult,
            Compare::ULe => Predicate::Ule,
            Compare::SLt => Predicate::Slt,
            Compare::SLe => Predicate::Sle,
            Compare::FEq => Predicate::FOeq,
            Compare::FNe => Predicate::FUne,
            Compare::FLt => Predicate::FOlt,
            Compare::FLe => Predicate::FOle,
        };
        let flags = self.w.compare(predicate, a, b);
        self.mask_of(flags)
    }

    fn convert(&mut self, op: Convert, from: Type, to: Type, a: Reg) -> Reg {
        let ty = scalar_ty(to).with_lanes(a.ty.lanes);
        let at_least_single = ty.with_float(to.bits().max(32));
        match op {
            Convert::Truncate | Convert::ZeroExtend => self.w.resize(a, to.bits()),
            Convert::SignExtend => self.w.cast(Cast::SExt, a, ty),
            Convert::Bitcast => self.w.bitcast(a, ty),
            Convert::Float if to == Type::F16 => self.narrow(to, a),
            Convert::Float => {
                let a = self.widen(from, a);
                self.w.cast(if a.ty.bits() < to.bits() { Cast::FpExt } else { Cast::FpTrunc }, a, ty)
            }
            Convert::SignedToFloat | Convert::UnsignedToFloat => {
                let is_signed = op == Convert::SignedToFloat;
                // Older LLVMs take NEON's vectors by way of doubles, which would round twice.
                let is_indirect = self.options.isa == Isa::Neon && from == Type::I64 && to == Type::F32;
                let a = if is_indirect && a.ty.is_vector() { self.fit_to_double(is_signed, a) } else { a };
                let float = self.w.cast(if is_signed { Cast::SiToFp } else { Cast::UiToFp }, a, at_least_single);
                self.narrow(to, float)
            }
            Convert::FloatToSigned | Convert::FloatToUnsigned => {
                let a = self.widen(from, a);
                self.saturate(op == Convert::FloatToSigned, a, ty)
            }
        }
    }

    /// A 64-bit integer that a double holds exactly, and that has the same nearest single. One that is too long loses its
    /// 11 lowest bits, and the next is set if any of them was.
    fn fit_to_double(&mut self, is_signed: bool, a: Reg) -> Reg {
        const LOW: u64 = (1 << 11) - 1;
        const EXACT: u64 = 1 << f64::MANTISSA_DIGITS;
        let low = self.w.with(Binary::And, a, LOW);
        let carried = self.w.with(Binary::Add, low, LOW);
        let sticky = self.w.or(a, carried);
        let rounded = self.w.with(Binary::And, sticky, !LOW);
        let least = if is_signed { EXACT } else { 0 };
        let moved = self.w.with(Binary::Add, a, least);
        let is_exact = self.w.compare(Predicate::Ult, moved, a.ty.constant(least + EXACT));
        self.w.select(is_exact, a, rounded)
    }

    /// Out of range the conversion is poison, which a `select` does not pass on.
    fn saturate(&mut self, is_signed: bool, x: Reg, to: Ty) -> Reg {
        let max = to.ones() >> u32::from(is_signed);
        let end = 2f64.powi((to.bits() - u32::from(is_signed)) as i32);
        let (opcode, start, min) = if is_signed { (Cast::FpToSi, -end, !max) } else { (Cast::FpToUi, 0.0, 0) };
        let mut result = self.w.cast(opcode, x, to);
        let overrides = [
            (Predicate::FUle, x.ty.float(start), min),
            (Predicate::FOge, x.ty.float(end), max),
            (Predicate::FUno, x, 0),
        ];
        for (predicate, limit, bits) in &overrides[..2 + usize::from(is_signed)] {
            let is_outside = self.w.compare(*predicate, x, *limit);
            result = self.w.select(is_outside, to.constant(*bits), result);
        }
        result
    }
}
