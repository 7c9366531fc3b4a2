//! The instructions of GLSL.std.450.

use gpufs_spirv::Instruction;
use spirv::GlslStd450Op as Glsl;

use super::arithmetic::negate;
use super::bits::{highest_bit, lowest_bit, resize};
use super::float;
use crate::front::lowerer::Lowerer;
use crate::front::{Result, unsupported};
use crate::ir::{Binary, Builder, Convert, Type, Unary, Value};

/// The word that holds an extended instruction's first operand.
pub const FIRST: usize = 4;

fn exact(op: Glsl) -> Option<Unary> {
    Some(match op {
        Glsl::Round | Glsl::RoundEven => Unary::RoundEven,
        Glsl::Trunc => Unary::Trunc,
        Glsl::FAbs => Unary::FAbs,
        Glsl::Floor => Unary::Floor,
        Glsl::Ceil => Unary::Ceil,
        Glsl::Sqrt => Unary::Sqrt,
        Glsl::InverseSqrt => Unary::InverseSqrt,
        _ => return None,
    })
}

fn transcendental(op: Glsl) -> Option<Unary> {
    Some(match op {
        Glsl::Sin => Unary::Sin,
        Glsl::Cos => Unary::Cos,
        Glsl::Tan => Unary::Tan,
        Glsl::Asin => Unary::Asin,
        Glsl::Acos => Unary::Acos,
        Glsl::Atan => Unary::Atan,
        Glsl::Sinh => Unary::Sinh,
        Glsl::Cosh => Unary::Cosh,
        Glsl::Tanh => Unary::Tanh,
        Glsl::Asinh => Unary::Asinh,
        Glsl::Acosh => Unary::Acosh,
        Glsl::Atanh => Unary::Atanh,
        Glsl::Exp => Unary::Exp,
        Glsl::Log => Unary::Log,
        Glsl::Exp2 => Unary::Exp2,
        Glsl::Log2 => Unary::Log2,
        _ => return None,
    })
}

fn extreme(op: Glsl) -> Option<Binary> {
    Some(match op {
        Glsl::FMin => Binary::FMin,
        Glsl::UMin => Binary::UMin,
        Glsl::SMin => Binary::SMin,
        Glsl::FMax => Binary::FMax,
        Glsl::UMax => Binary::UMax,
        Glsl::SMax => Binary::SMax,
        _ => return None,
    })
}

impl Lowerer<'_> {
    pub(super) fn glsl(&mut self, inst: &Instruction) -> Result<Vec<Value>> {
        let op = inst.decode(3, Glsl::from_u32)?;
        if let Some(unary) = exact(op) {
            return self.each(inst, FIRST, |b, [x]| b.unary(unary, x));
        }
        if let Some(unary) = transcendental(op) {
            return self.in_f32(inst, op, |b, [x]| b.unary(unary, x));
        }
        if let Some(binary) = extreme(op) {
            return self.each(inst, FIRST, |b, [x, y]| b.binary(binary, x, y));
        }
        match op {
            Glsl::Pow => self.in_f32(inst, op, |b, [x, y]| b.binary(Binary::Pow, x, y)),
            Glsl::Atan2 => self.in_f32(inst, op, |b, [y, x]| b.binary(Binary::Atan2, y, x)),
            Glsl::SAbs => self.each(inst, FIRST, |b, [x]| {
                let negated = negate(b, x);
                b.binary(Binary::SMax, x, negated)
            }),
            Glsl::FSign => self.each(inst, FIRST, float::sign),
            Glsl::SSign => self.each(inst, FIRST, |b, [x]| {
                let x = b.binary_with(Binary::SMax, x, u64::MAX);
                b.binary_with(Binary::SMin, x, 1)
            }),
            Glsl::Fract => self.each(inst, FIRST, |b, [x]| {
                let whole = b.unary(Unary::Floor, x);
                b.binary(Binary::FSub, x, whole)
            }),
            Glsl::Radians => self.each(inst, FIRST, |b, [x]| float::with(b, Binary::FMul, x, 1f64.to_radians())),
            Glsl::Degrees => self.each(inst, FIRST, |b, [x]| float::with(b, Binary::FMul, x, 1f64.to_degrees())),
            Glsl::FClamp => self.clamp(inst, Binary::FMax, Binary::FMin),
            Glsl::UClamp => self.clamp(inst, Binary::UMax, Binary::UMin),
            Glsl::SClamp => self.clamp(inst, Binary::SMax, Binary::SMin),
            Glsl::NMin => self.each(inst, FIRST, |b, [x, y]| float::ignoring_nan(b, Binary::FMin, x, y)),
            Glsl::NMax => self.each(inst, FIRST, |b, [x, y]| float::ignoring_nan(b, Binary::FMax, x, y)),
            Glsl::NClamp => self.each(inst, FIRST, |b, [x, low, high]| {
                let x = float::ignoring_nan(b, Binary::FMax, x, low);
                float::ignoring_nan(b, Binary::FMin, x, high)
            }),
            Glsl::FMix => self.each(inst, FIRST, float::mix),
            Glsl::Step => self.each(inst, FIRST, float::step),
            Glsl::SmoothStep => self.each(inst, FIRST, float::smooth_step),
            Glsl::Fma => self.each(inst, FIRST, |b, [x, y, z]| b.fma(x, y, z)),
            Glsl::Ldexp => self.each(inst, FIRST, float::ldexp),
            Glsl::Modf | Glsl::ModfStruct | Glsl::Frexp | Glsl::FrexpStruct => self.split_float(inst, op),
            Glsl::FindILsb => self.find_bit(inst, lowest_bit),
            Glsl::FindUMsb => self.find_bit(inst, highest_bit),
            Glsl::FindSMsb => self.find_bit(inst, |b, x| {
                let sign = b.binary_with(Binary::AShr, x, (b.ty(x).bits() - 1).into());
                let differing = b.binary(Binary::Xor, x, sign);
                highest_bit(b, differing)
            }),
            _ => match self.geometry(inst, op)? {
                Some(scalars) => Ok(scalars),
                None => self.packing(inst, op)?.ok_or_else(|| unsupported(format!("GLSL.std.450's {op:?}"))),
            },
        }
    }

    /// GLSL.std.450 has these functions for halves and floats, and the IR only for floats.
    fn in_f32<const N: usize>(
        &mut self,
        inst: &Instruction,
        name: Glsl,
        op: impl Fn(&mut Builder, [Value; N]) -> Value,
    ) -> Result<Vec<Value>> {
        let ty = self.result_scalar(inst)?;
        if ty == Type::F64 {
            return Err(unsupported(format!("GLSL.std.450's {name:?} on 64-bit floats")));
        }
        self.each(inst, FIRST, |b, operands| {
            let operands = operands.map(|x| b.convert(Convert::Float, Type::F32, x));
            let result = op(b, operands);
            b.convert(Convert::Float, ty, result)
        })
    }

    fn clamp(&mut self, inst: &Instruction, max: Binary, min: Binary) -> Result<Vec<Value>> {
        self.each(inst, FIRST, |b, [x, low, high]| {
            let x = b.binary(max, x, low);
            b.binary(min, x, high)
        })
    }

    fn find_bit(&mut self, inst: &Instruction, find: fn(&mut Builder, Value) -> Value) -> Result<Vec<Value>> {
        let ty = self.result_scalar(inst)?;
        self.each(inst, FIRST, |b, [x]| {
            let position = find(b, x);
            resize(b, Convert::SignExtend, ty, position)
        })
    }

    /// The second half of the result goes in a struct, or through a pointer.
    fn split_float(&mut self, inst: &Instruction, op: Glsl) -> Result<Vec<Value>> {
        let by_pointer = matches!(op, Glsl::Modf | Glsl::Frexp);
        let target = by_pointer.then(|| self.pointer(inst.word(FIRST + 1)?)).transpose()?;
        let mut both = if matches!(op, Glsl::Modf | Glsl::ModfStruct) {
            self.each_pair(inst, FIRST, float::modf)?
        } else {
            let types = self.shapes.scalar_types(target.as_ref().map_or(inst.word(0)?, |target| target.pointee()))?;
            let ty = *types.last().ok_or_else(|| self.wrong_type())?;
            self.each_pair(inst, FIRST, |b, [x]| float::frexp(b, x, ty))?
        };
        if let Some(target) = target {
            self.check_arithmetic(inst, &mut both)?;
            self.store(&target, &both.split_off(both.len() / 2))?;
        }
        Ok(both)
    }
}
