//! Arithmetic, comparisons and conversions, which work on each component alone.

use gpufs_spirv::Instruction;
use spirv::{Decoration, FPRoundingMode, Op};

use super::{float, fold, resize, rounding};
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::ir::{Binary, Builder, Compare, Convert, Type, Unary, Value};

fn binary(op: Op) -> Option<Binary> {
    Some(match op {
        Op::IAdd => Binary::Add,
        Op::ISub => Binary::Sub,
        Op::IMul => Binary::Mul,
        Op::UDiv => Binary::UDiv,
        Op::SDiv => Binary::SDiv,
        Op::UMod => Binary::URem,
        Op::SRem => Binary::SRem,
        Op::FAdd => Binary::FAdd,
        Op::FSub => Binary::FSub,
        Op::FMul | Op::VectorTimesScalar | Op::MatrixTimesScalar => Binary::FMul,
        Op::FDiv => Binary::FDiv,
        Op::BitwiseAnd | Op::LogicalAnd => Binary::And,
        Op::BitwiseOr | Op::LogicalOr => Binary::Or,
        Op::BitwiseXor => Binary::Xor,
        _ => return None,
    })
}

/// The comparison, whether its operands are swapped, and whether its result is negated.
fn comparison(op: Op) -> Option<(Compare, bool, bool)> {
    Some(match op {
        Op::IEqual | Op::LogicalEqual => (Compare::Eq, false, false),
        Op::INotEqual | Op::LogicalNotEqual => (Compare::Ne, false, false),
        Op::ULessThan => (Compare::ULt, false, false),
        Op::ULessThanEqual => (Compare::ULe, false, false),
        Op::UGreaterThan => (Compare::ULt, true, false),
        Op::UGreaterThanEqual => (Compare::ULe, true, false),
        Op::SLessThan => (Compare::SLt, false, false),
        Op::SLessThanEqual => (Compare::SLe, false, false),
        Op::SGreaterThan => (Compare::SLt, true, false),
        Op::SGreaterThanEqual => (Compare::SLe, true, false),
        Op::FOrdEqual => (Compare::FEq, false, false),
        Op::FUnordNotEqual => (Compare::FNe, false, false),
        Op::FOrdLessThan => (Compare::FLt, false, false),
        Op::FOrdLessThanEqual => (Compare::FLe, false, false),
        Op::FOrdGreaterThan => (Compare::FLt, true, false),
        Op::FOrdGreaterThanEqual => (Compare::FLe, true, false),
        Op::FUnordLessThan => (Compare::FLe, true, true),
        Op::FUnordLessThanEqual => (Compare::FLt, true, true),
        Op::FUnordGreaterThan => (Compare::FLe, false, true),
        Op::FUnordGreaterThanEqual => (Compare::FLt, false, true),
        _ => return None,
    })
}

fn conversion(op: Op) -> Option<Convert> {
    Some(match op {
        Op::ConvertFToU => Convert::FloatToUnsigned,
        Op::ConvertFToS => Convert::FloatToSigned,
        Op::ConvertSToF => Convert::SignedToFloat,
        Op::ConvertUToF => Convert::UnsignedToFloat,
        Op::UConvert => Convert::ZeroExtend,
        Op::SConvert => Convert::SignExtend,
        Op::FConvert => Convert::Float,
        _ => return None,
    })
}

impl Lowerer<'_> {
    pub(super) fn arithmetic(&mut self, inst: &Instruction) -> Result<Option<Vec<Value>>> {
        if let Some(op) = binary(inst.op) {
            return self.each(inst, 2, |b, [x, y]| b.binary(op, x, y)).map(Some);
        }
        if let Some((op, swapped, negated)) = comparison(inst.op) {
            let compare = |b: &mut Builder, [x, y]: [Value; 2]| {
                let holds = if swapped { b.compare(op, y, x) } else { b.compare(op, x, y) };
                if negated { b.unary(Unary::Not, holds) } else { holds }
            };
            return self.each(inst, 2, compare).map(Some);
        }
        if let Some(op) = conversion(inst.op) {
            return self.convert(inst, op).map(Some);
        }
        Ok(Some(match inst.op {
            Op::Select => self.each(inst, 2, |b, [condition, x, y]| b.select(condition, x, y))?,
            Op::Not | Op::LogicalNot => self.each(inst, 2, |b, [x]| b.unary(Unary::Not, x))?,
            Op::FNegate => self.each(inst, 2, |b, [x]| b.unary(Unary::FNeg, x))?,
            Op::SNegate => self.each(inst, 2, |b, [x]| negate(b, x))?,
            Op::SMod => self.each(inst, 2, signed_modulo)?,
            Op::FRem => self.each(inst, 2, |b, [x, y]| float::remainder(b, Unary::Trunc, x, y))?,
            Op::FMod => self.each(inst, 2, |b, [x, y]| float::remainder(b, Unary::Floor, x, y))?,
            Op::FmaKHR => {
                self.kernel.must_fuse = true;
                self.each(inst, 2, |b, [x, y, z]| b.fma(x, y, z))?
            }
            Op::FOrdNotEqual => self.each(inst, 2, less_or_greater)?,
            Op::FUnordEqual => self.each(inst, 2, |b, operands| {
                let differ = less_or_greater(b, operands);
                b.unary(Unary::Not, differ)
            })?,
            Op::IsNan => self.each(inst, 2, |b, [x]| b.compare(Compare::FNe, x, x))?,
            Op::IsInf => self.each(inst, 2, float::is_infinite)?,
            Op::QuantizeToF16 => self.each(inst, 2, float::quantize)?,
            Op::Any | Op::All => {
                let flags = self.vector(inst, 2)?;
                vec![fold(&mut self.builder(), if inst.op == Op::Any { Binary::Or } else { Binary::And }, &flags)]
            }
            Op::IAddCarry => self.each_pair(inst, 2, |b, [x, y]| {
                let sum = b.binary(Binary::Add, x, y);
                (sum, one_if_below(b, sum, x))
            })?,
            Op::ISubBorrow => {
                self.each_pair(inst, 2, |b, [x, y]| (b.binary(Binary::Sub, x, y), one_if_below(b, x, y)))?
            }
            Op::UMulExtended | Op::SMulExtended => {
                let high = if inst.op == Op::UMulExtended { Binary::UMulHigh } else { Binary::SMulHigh };
                self.each_pair(inst, 2, |b, [x, y]| (b.binary(Binary::Mul, x, y), b.binary(high, x, y)))?
            }
            _ => return Ok(None),
        }))
    }

    fn convert(&mut self, inst: &Instruction, op: Convert) -> Result<Vec<Value>> {
        let to: Type = self.result_scalar(inst)?;
        let rounding = self.program.annotations().get(inst.word(1)?, Decoration::FPRoundingMode);
        let usual = if self.float_controls.rounds_towards_zero(to) { FPRoundingMode::RTZ } else { FPRoundingMode::RTE };
        let asked = rounding.and_then(FPRoundingMode::from_u32);
        self.each(inst, 2, |b, [x]| match op {
            Convert::ZeroExtend | Convert::SignExtend => resize(b, op, to, x),
            Convert::FloatToSigned | Convert::FloatToUnsigned => {
                let x = asked.map_or(x, |mode| b.unary(rounding::to_whole(mode), x));
                b.convert(op, to, x)
            }
            _ if !to.is_float() => b.convert(op, to, x),
            _ => rounding::convert(b, op, asked.unwrap_or(usual), to, x),
        })
    }
}

pub fn negate(b: &mut Builder, x: Value) -> Value {
    let zero = b.constant(b.ty(x), 0);
    b.binary(Binary::Sub, zero, x)
}

/// The remainder with the sign of the divisor.
fn signed_modulo(b: &mut Builder, [x, y]: [Value; 2]) -> Value {
    let zero = b.constant(b.ty(x), 0);
    let rest = b.binary(Binary::SRem, x, y);
    let signs = b.binary(Binary::Xor, rest, y);
    let (opposed, inexact) = (b.compare(Compare::SLt, signs, zero), b.compare(Compare::Ne, rest, zero));
    let wrong = b.binary(Binary::And, opposed, inexact);
    let moved = b.binary(Binary::Add, rest, y);
    b.select(wrong, moved, rest)
}

fn less_or_greater(b: &mut Builder, [x, y]: [Value; 2]) -> Value {
    let (less, greater) = (b.compare(Compare::FLt, x, y), b.compare(Compare::FLt, y, x));
    b.binary(Binary::Or, less, greater)
}

fn one_if_below(b: &mut Builder, x: Value, y: Value) -> Value {
    let below = b.compare(Compare::ULt, x, y);
    let [zero, one] = [0, 1].map(|bits| b.constant(b.ty(x), bits));
    b.select(below, one, zero)
}
