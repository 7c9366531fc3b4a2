//! The values of constants, with specialization applied.

use std::sync::Arc;

use half::f16;
use spirv::Op;

use crate::binary::{Id, Instruction};
use crate::error::{Error, Result};
use crate::float_mode::with_default_float_mode;
use crate::interface::Scalar;
use crate::program::{Budget, Program};
use crate::types::Type;

/// A value, to be read by its type. A composite need not have as many parts as that type says.
#[derive(Clone, Debug, PartialEq)]
pub enum Constant {
    Scalar(u64),
    Composite(Arc<[Constant]>),
    /// All zeroes, of any type. Also what `OpUndef` gives.
    Zero,
}

impl Constant {
    pub fn bits(&self) -> u64 {
        if let Constant::Scalar(bits) = self { *bits } else { 0 }
    }

    /// Zero for a part that it lacks. A scalar is its own every part.
    pub fn part(&self, index: u64) -> &Constant {
        match self {
            Constant::Composite(parts) => usize::try_from(index).ok().and_then(|i| parts.get(i)).unwrap_or(&Self::Zero),
            other => other,
        }
    }
}

pub(crate) fn width(scalar: Scalar) -> u32 {
    match scalar {
        Scalar::Bool => 1,
        Scalar::Unsigned { bits } | Scalar::Signed { bits } | Scalar::Float { bits } => bits.into(),
    }
}

pub(crate) fn truncate(scalar: Scalar, bits: u64) -> u64 {
    bits & u64::MAX >> (64 - width(scalar))
}

pub(crate) fn sign_extend(scalar: Scalar, bits: u64) -> i64 {
    let spare = 64 - width(scalar);
    (bits << spare) as i64 >> spare
}

/// Works out the value of one constant instruction. No value nests deeper than its type.
pub(crate) struct Evaluator<'a> {
    pub program: &'a Program,
    pub inst: &'a Instruction,
    pub budget: &'a mut Budget,
}

impl Evaluator<'_> {
    pub fn value(&mut self) -> Result<Constant> {
        let (inst, ty) = (self.inst, self.inst.word(0)?);
        self.program.ty(ty)?;
        Ok(match inst.op {
            Op::ConstantTrue | Op::SpecConstantTrue => Constant::Scalar(1),
            Op::ConstantFalse | Op::SpecConstantFalse => Constant::Scalar(0),
            Op::Constant | Op::SpecConstant => {
                let bits = u64::from(inst.word(2)?) | u64::from(inst.words.get(3).copied().unwrap_or(0)) << 32;
                Constant::Scalar(truncate(self.program.types.scalar(ty)?, bits))
            }
            Op::ConstantNull | Op::Undef => Constant::Zero,
            // One number fills it.
            Op::ConstantComposite
            | Op::SpecConstantComposite
            | Op::ConstantCompositeReplicateEXT
            | Op::SpecConstantCompositeReplicateEXT
                if matches!(self.program.ty(ty)?, Type::CooperativeMatrix(_)) =>
            {
                self.constituent(ty, inst.word(2)?)?
            }
            Op::ConstantComposite | Op::SpecConstantComposite => {
                Constant::Composite(inst.rest(2).iter().map(|&id| self.constituent(ty, id)).collect::<Result<_>>()?)
            }
            Op::ConstantCompositeReplicateEXT | Op::SpecConstantCompositeReplicateEXT => {
                Constant::Composite(vec![self.constituent(ty, inst.word(2)?)?; self.parts(ty)?].into())
            }
            Op::SpecConstantOp => self.operation(inst.decode(2, Op::from_u32)?, ty)?,
            op => return Err(Error::unsupported(op)),
        })
    }

    fn constituent(&self, composite: Id, id: Id) -> Result<Constant> {
        let (ty, value) = self.program.constant(id)?;
        if self.program.types.depth(ty) >= self.program.types.depth(composite) {
            return Err(self.wrong_type());
        }
        Ok(value.clone())
    }

    fn wrong_type(&self) -> Error {
        self.inst.invalid("has an operand of the wrong type")
    }

    /// The length of a composite that is about to be built.
    fn parts(&mut self, ty: Id) -> Result<usize> {
        let parts = self.program.ty(ty)?.parts().ok_or_else(|| self.wrong_type())?;
        self.budget.spend(parts)?;
        Ok(parts as usize)
    }

    fn operation(&mut self, op: Op, ty: Id) -> Result<Constant> {
        let (program, inst) = (self.program, self.inst);
        let operand = |index: usize| program.constant(inst.word(3 + index)?);
        let as_deep = |(from, value): (Id, &Constant)| {
            (program.types.depth(from) == program.types.depth(ty))
                .then(|| value.clone())
                .ok_or_else(|| inst.invalid("has the wrong result type"))
        };
        match op {
            Op::CompositeExtract => as_deep(inst.rest(4).iter().try_fold(operand(0)?, |(ty, value), &index| {
                let part = program.ty(ty)?.part(index.into()).ok_or_else(|| self.wrong_type())?;
                Ok::<_, Error>((part, value.part(index.into())))
            })?),
            Op::CompositeInsert => self.insert(ty, &as_deep(operand(1)?)?, inst.rest(5), operand(0)?),
            Op::VectorShuffle => {
                let (first, second) = (operand(0)?, operand(1)?);
                let len = program.ty(first.0)?.parts().ok_or_else(|| self.wrong_type())?;
                let pick = |index: u64| index.checked_sub(len).map_or(first.1.part(index), |i| second.1.part(i));
                let parts = inst.rest(5).iter().map(|&index| Constant::Scalar(pick(index.into()).bits()));
                Ok(Constant::Composite(parts.collect()))
            }
            Op::Select if matches!(program.ty(operand(0)?.0)?, Type::Scalar(_)) => {
                as_deep(operand(if operand(0)?.1.bits() != 0 { 1 } else { 2 })?)
            }
            _ => match *program.ty(ty)? {
                Type::Vector { element, len } => {
                    let parts = (0..len).map(|index| self.component(op, element, index));
                    Ok(Constant::Composite(parts.collect::<Result<_>>()?))
                }
                Type::CooperativeMatrix(matrix) => self.component(op, matrix.component, 0),
                _ => self.component(op, ty, 0),
            },
        }
    }

    fn insert(&mut self, ty: Id, into: &Constant, path: &[u32], object: (Id, &Constant)) -> Result<Constant> {
        let Some((&index, path)) = path.split_first() else {
            let fits = self.program.types.depth(ty) == self.program.types.depth(object.0);
            return fits.then(|| object.1.clone()).ok_or_else(|| self.wrong_type());
        };
        let mut parts: Vec<_> = (0..self.parts(ty)?).map(|i| into.part(i as u64).clone()).collect();
        let (Some(part), Some(ty)) = (parts.get_mut(index as usize), self.program.ty(ty)?.part(index.into())) else {
            return Err(self.inst.invalid("has an index out of range"));
        };
        *part = self.insert(ty, part, path, object)?;
        Ok(Constant::Composite(parts.into()))
    }

    /// One component of an operation that works on each alone.
    fn component(&self, op: Op, ty: Id, index: u32) -> Result<Constant> {
        let mut operands = [(Scalar::Bool, 0); 3];
        self.inst.word(3)?;
        for (operand, &id) in operands.iter_mut().zip(self.inst.rest(3)) {
            let (ty, value) = self.program.constant(id)?;
            let scalar = self.program.types.scalar(self.program.ty(ty)?.part(0).unwrap_or(ty))?;
            *operand = (scalar, value.part(index.into()).bits());
        }
        let to = self.program.types.scalar(ty)?;
        Ok(Constant::Scalar(truncate(to, with_default_float_mode(|| scalar_operation(op, to, operands))?)))
    }
}

/// Undefined cases give what they give in a running shader.
fn scalar_operation(op: Op, to: Scalar, [(from, a), (second, b), (_, c)]: [(Scalar, u64); 3]) -> Result<u64> {
    let (sa, sb) = (sign_extend(from, a), sign_extend(second, b));
    let divisor = if sb == 0 { 1 } else { sb };
    let shift = b % u64::from(width(from));
    Ok(match op {
        Op::UConvert | Op::Bitcast => a,
        Op::SConvert => sa as u64,
        Op::FConvert => to.nearest_float(from.to_f64(a)),
        Op::QuantizeToF16 => {
            let half = f16::from_f64(from.to_f64(a));
            let tiny = half.to_f64().abs() < f16::MIN_POSITIVE.to_f64();
            to.nearest_float(if tiny { 0f64.copysign(half.to_f64()) } else { half.to_f64() })
        }
        Op::SNegate => a.wrapping_neg(),
        Op::Not | Op::LogicalNot => !a,
        Op::IAdd => a.wrapping_add(b),
        Op::ISub => a.wrapping_sub(b),
        Op::IMul => a.wrapping_mul(b),
        Op::UDiv => a / b.max(1),
        Op::UMod => a % b.max(1),
        Op::SDiv => sa.wrapping_div(divisor) as u64,
        Op::SRem => sa.wrapping_rem(divisor) as u64,
        Op::SMod => match sa.wrapping_rem(divisor) {
            rest if rest != 0 && (rest < 0) != (divisor < 0) => (rest + divisor) as u64,
            rest => rest as u64,
        },
        Op::ShiftRightLogical => a >> shift,
        Op::ShiftRightArithmetic => (sa >> shift) as u64,
        Op::ShiftLeftLogical => a << shift,
        Op::BitwiseOr | Op::LogicalOr => a | b,
        Op::BitwiseXor => a ^ b,
        Op::BitwiseAnd | Op::LogicalAnd => a & b,
        Op::Select => [c, b][usize::from(a != 0)],
        Op::IEqual | Op::LogicalEqual => (a == b).into(),
        Op::INotEqual | Op::LogicalNotEqual => (a != b).into(),
        Op::ULessThan => (a < b).into(),
        Op::SLessThan => (sa < sb).into(),
        Op::UGreaterThan => (a > b).into(),
        Op::SGreaterThan => (sa > sb).into(),
        Op::ULessThanEqual => (a <= b).into(),
        Op::SLessThanEqual => (sa <= sb).into(),
        Op::UGreaterThanEqual => (a >= b).into(),
        Op::SGreaterThanEqual => (sa >= sb).into(),
        _ => return Err(Error::Unsupported(format!("Op{op:?} in OpSpecConstantOp"))),
    })
}
