//! GLSL.std.450's packing of several numbers into one.

use gpufs_spirv::Instruction;
use spirv::GlslStd450Op as Glsl;

use super::bits::bitcast;
use super::float;
use super::glsl::FIRST;
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::ir::{Binary, Builder, Convert, Type, Unary, Value};

/// How a float is kept in a field.
#[derive(Clone, Copy)]
enum Field {
    Snorm(Type),
    Unorm(Type),
    Half,
}

impl Lowerer<'_> {
    pub(super) fn packing(&mut self, inst: &Instruction, op: Glsl) -> Result<Option<Vec<Value>>> {
        let field = match op {
            Glsl::PackSnorm4x8 | Glsl::UnpackSnorm4x8 => Field::Snorm(Type::I8),
            Glsl::PackUnorm4x8 | Glsl::UnpackUnorm4x8 => Field::Unorm(Type::I8),
            Glsl::PackSnorm2x16 | Glsl::UnpackSnorm2x16 => Field::Snorm(Type::I16),
            Glsl::PackUnorm2x16 | Glsl::UnpackUnorm2x16 => Field::Unorm(Type::I16),
            Glsl::PackHalf2x16 | Glsl::UnpackHalf2x16 => Field::Half,
            Glsl::PackDouble2x32 | Glsl::UnpackDouble2x32 => {
                let (from, to) = (self.vector(inst, FIRST)?, self.result_scalar(inst)?);
                return Ok(Some(bitcast(&mut self.builder(), &from, to)));
            }
            _ => return Ok(None),
        };
        let (operand, unpacks) = (self.vector(inst, FIRST)?, self.result_scalar(inst)?.is_float());
        let b = &mut self.builder();
        let fields = if unpacks {
            bitcast(b, &operand, field.ty())
        } else {
            operand.iter().map(|&x| field.encode(b, x)).collect()
        };
        let fields: Vec<_> = fields.into_iter().map(|bits| self.flush(bits)).collect();
        let b = &mut self.builder();
        Ok(Some(if unpacks {
            fields.iter().map(|&bits| field.decode(b, bits)).collect()
        } else {
            bitcast(b, &fields, Type::I32)
        }))
    }
}

impl Field {
    fn ty(self) -> Type {
        match self {
            Field::Snorm(ty) | Field::Unorm(ty) => ty,
            Field::Half => Type::F16,
        }
    }

    /// The least value, and the field that stands for 1. `None` for a half.
    fn range(self) -> Option<(f64, f64)> {
        match self {
            Field::Snorm(ty) => Some((-1.0, (ty.mask() >> 1) as f64)),
            Field::Unorm(ty) => Some((0.0, ty.mask() as f64)),
            Field::Half => None,
        }
    }

    fn encode(self, b: &mut Builder, x: Value) -> Value {
        let Some((least, one)) = self.range() else { return b.convert(Convert::Float, Type::F16, x) };
        let x = float::clamp(b, x, least, 1.0);
        let x = float::with(b, Binary::FMul, x, one);
        let x = b.unary(Unary::RoundEven, x);
        let x = b.convert(Convert::FloatToSigned, Type::I32, x);
        b.convert(Convert::Truncate, self.ty(), x)
    }

    fn decode(self, b: &mut Builder, bits: Value) -> Value {
        let Some((least, one)) = self.range() else { return b.convert(Convert::Float, Type::F32, bits) };
        let signed = least < 0.0;
        let x = b.convert(if signed { Convert::SignExtend } else { Convert::ZeroExtend }, Type::I32, bits);
        let x = b.convert(Convert::SignedToFloat, Type::F32, x);
        let x = float::fraction(b, x, one);
        if signed { float::with(b, Binary::FMax, x, least) } else { x }
    }
}
