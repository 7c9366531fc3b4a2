//! The operands for which an instruction has no result, by the rules of the module's language.

mod glsl;

use gpufs_spirv::Instruction;
use spirv::Op;

use super::Result;
use super::lowerer::Lowerer;
use super::ops::resize;
use crate::ir::{self, Binary, Builder, Compare, Convert, Type, Unary, Value};

/// What is undefined, and whether it happens: for each component, or once for all of them.
type Hazard = (&'static str, Vec<Value>);

const CONVERTS_NAN: &str = "a conversion of a NaN to an integer";
const PAST_HALF: &str = "a conversion to f16 of a number that it cannot hold";

impl Lowerer<'_> {
    /// Where several happen at once, the last is reported.
    pub fn hazards(&mut self, inst: &Instruction, result: &[Value]) -> Result<Vec<Hazard>> {
        match inst.op {
            Op::ExtInst => self.glsl_hazards(inst, result),
            _ if self.is_wgsl() => self.wgsl_hazards(inst),
            _ => self.core_hazards(inst),
        }
    }

    /// WGSL gives every shift, integer division and remainder the result that the IR does, and converts any number.
    fn wgsl_hazards(&mut self, inst: &Instruction) -> Result<Vec<Hazard>> {
        Ok(match inst.op {
            Op::ConvertFToS | Op::ConvertFToU => vec![(CONVERTS_NAN, self.each(inst, 2, |b, [x]| is_nan(b, x))?)],
            Op::QuantizeToF16 => vec![(PAST_HALF, self.each(inst, 2, |b, [x]| is_past_half(b, x))?)],
            // WGSL shortens a field that is too long and the IR does not, so it is the compiler's to do.
            Op::BitFieldInsert | Op::BitFieldUExtract | Op::BitFieldSExtract => self.core_hazards(inst)?,
            _ => Vec::new(),
        })
    }

    fn core_hazards(&mut self, inst: &Instruction) -> Result<Vec<Hazard>> {
        let mut hazards = Vec::new();
        if matches!(inst.op, Op::SRem | Op::SMod) {
            hazards.push(("a remainder with a negative operand", self.each(inst, 2, either_is_negative)?));
        }
        if inst.op == Op::SDiv {
            hazards.push(("a division of the least integer by -1", self.each(inst, 2, quotient_overflows)?));
        }
        hazards.extend(match inst.op {
            Op::UDiv | Op::SDiv | Op::UMod | Op::SRem | Op::SMod => {
                Some(("a division by zero", self.each(inst, 3, |b, [y]| equals(b, y, 0))?))
            }
            Op::ShiftLeftLogical | Op::ShiftRightLogical | Op::ShiftRightArithmetic => {
                let too_far = self.each(inst, 2, |b, [x, by]| at_least(b, by, b.ty(x).bits().into()))?;
                Some(("a shift by the operand's width or more", too_far))
            }
            Op::BitFieldInsert | Op::BitFieldUExtract | Op::BitFieldSExtract => {
                let (bits, at) = (self.result_scalar(inst)?.bits(), 3 + usize::from(inst.op == Op::BitFieldInsert));
                let passes = self.each(inst, at, |b, field| field_passes(b, field, bits))?;
                Some(("a bit field that passes the end of its integer", passes))
            }
            Op::ConvertFToS | Op::ConvertFToU => {
                let (to, signed) = (self.result_scalar(inst)?, inst.op == Op::ConvertFToS);
                let unfit = self.each(inst, 2, |b, [x]| does_not_fit(b, x, to, signed))?;
                Some(("a conversion of a float to an integer that cannot hold it", unfit))
            }
            _ => None,
        });
        Ok(hazards)
    }
}

/// Most shift counts and divisors are constants, and then need no test.
fn compare_with(b: &mut Builder, op: Compare, bits: u64, x: Value) -> Value {
    match b.values.as_constant(x) {
        Some(known) => b.bool(ir::compare(op, b.ty(x), bits & b.ty(x).mask(), known)),
        None => {
            let constant = b.constant(b.ty(x), bits);
            b.compare(op, constant, x)
        }
    }
}

pub fn at_least(b: &mut Builder, x: Value, bound: u64) -> Value {
    compare_with(b, Compare::ULe, bound, x)
}

fn equals(b: &mut Builder, x: Value, bits: u64) -> Value {
    compare_with(b, Compare::Eq, bits, x)
}

fn either_is_negative(b: &mut Builder, [x, y]: [Value; 2]) -> Value {
    let signs = b.binary(Binary::Or, x, y);
    at_least(b, signs, b.ty(x).sign_bit())
}

fn quotient_overflows(b: &mut Builder, [x, y]: [Value; 2]) -> Value {
    let (least, minus_one) = (equals(b, x, b.ty(x).sign_bit()), equals(b, y, u64::MAX));
    b.binary(Binary::And, least, minus_one)
}

fn field_passes(b: &mut Builder, field: [Value; 2], bits: u32) -> Value {
    let [offset, count] = field.map(|x| resize(b, Convert::ZeroExtend, Type::I64, x));
    let (sum, larger) = (b.binary(Binary::Add, offset, count), b.binary(Binary::UMax, offset, count));
    let end = b.binary(Binary::UMax, sum, larger);
    at_least(b, end, u64::from(bits) + 1)
}

fn does_not_fit(b: &mut Builder, x: Value, to: Type, signed: bool) -> Value {
    let end = 2f64.powi((to.bits() - u32::from(signed)) as i32);
    let (low, end) = (b.float(Type::F64, if signed { -end } else { 0.0 }), b.float(Type::F64, end));
    let wide = b.convert(Convert::Float, Type::F64, x);
    let whole = b.unary(Unary::Trunc, wide);
    let (above, below) = (b.compare(Compare::FLe, low, whole), b.compare(Compare::FLt, whole, end));
    let fits = b.binary(Binary::And, above, below);
    b.unary(Unary::Not, fits)
}

fn is_nan(b: &mut Builder, x: Value) -> Value {
    b.compare(Compare::FNe, x, x)
}

/// Compares the absolute value of `x` with a constant on its left.
fn compare_size(b: &mut Builder, constant: f64, op: Compare, x: Value) -> Value {
    let (constant, size) = (b.float(b.ty(x), constant), b.unary(Unary::FAbs, x));
    b.compare(op, constant, size)
}

fn is_past_half(b: &mut Builder, x: Value) -> Value {
    compare_size(b, 65504.0, Compare::FLt, x)
}
