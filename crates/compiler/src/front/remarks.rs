//! Tells a checker what the IR would otherwise lose. Without `Options::remarks`, none of this adds anything.

use gpufs_spirv::{Id, Instruction};
use spirv::{GlslStd450Op as Glsl, MemorySemantics, Op, Scope};

use super::Result;
use super::lowerer::{Lowerer, Scalars};
use super::ops::{FIRST, resize};
use crate::ir::{self, Binary, Builder, Cause, Compare, Convert, Reach, Remark, Stmt, Subgroup, Type, Unary, Value};

/// What is undefined, and for each component whether it happens.
type Hazard = (&'static str, Vec<Value>);

impl Lowerer<'_> {
    pub fn remark(&mut self, remark: Remark) {
        if self.options.remarks {
            self.emit(Stmt::Remark(remark));
        }
    }

    /// The release that the scope at word `at`, and the semantics after it, ask for.
    pub fn remark_release(&mut self, inst: &Instruction, at: usize) -> Result<()> {
        use MemorySemantics as Semantics;
        if !self.options.remarks {
            return Ok(());
        }
        let semantics = Semantics::from_bits_truncate(self.literal(inst, at + 1)? as u32);
        let buffers = semantics.contains(Semantics::UNIFORM_MEMORY);
        // Older compilers give their barriers no order, and `barrier()` no memory either.
        let is_barrier = matches!(inst.op, Op::ControlBarrier | Op::MemoryBarrier);
        let is_bare = inst.op == Op::ControlBarrier && semantics.is_empty();
        let workgroup_memory = is_bare || semantics.contains(Semantics::WORKGROUP_MEMORY);
        let releases = semantics
            .intersects(Semantics::RELEASE | Semantics::ACQUIRE_RELEASE | Semantics::SEQUENTIALLY_CONSISTENT)
            || is_barrier && !semantics.contains(Semantics::ACQUIRE);
        let reach = match self.scope(inst, at)? {
            _ if !releases => return Ok(()),
            _ if is_bare => Reach::Workgroup,
            Scope::Invocation => return Ok(()),
            Scope::Subgroup => Reach::Subgroup,
            Scope::Workgroup => Reach::Workgroup,
            _ => Reach::Device,
        };
        self.remark(Remark::Release { reach, workgroup_memory, buffers });
        Ok(())
    }

    /// What a variable that is kept as values holds at the start of its life.
    pub fn unwritten(&mut self, variable: Id, ty: Id) -> Result<Scalars> {
        let scalars = self.uninitialised(ty)?;
        if !self.options.remarks {
            return Ok(scalars);
        }
        let cause = Cause::Unwritten { name: self.name(variable), is_part: scalars.len() > 1 };
        Ok(scalars.iter().map(|&like| self.undefined(like, &cause)).collect())
    }

    fn undefined(&mut self, like: Value, cause: &Cause) -> Value {
        self.kernel.values.undefined(self.kernel.values.ty(like), cause)
    }

    fn undefine(&mut self, scalars: &mut [Value], conditions: &[Value], cause: &Cause) {
        for (scalar, &condition) in scalars.iter_mut().zip(conditions.iter().cycle()) {
            if self.kernel.values.as_constant(condition) != Some(0) {
                let undefined = self.undefined(*scalar, cause);
                *scalar = self.builder().select(condition, undefined, *scalar);
            }
        }
    }

    /// Makes `scalars` undefined unless `index` is below `len`, the length of `vector`.
    pub fn check_component(&mut self, scalars: &mut [Value], vector: Option<Id>, index: Value, len: usize) {
        if self.options.remarks {
            let stray = at_least(&mut self.builder(), index, len as u64);
            let name = vector.map_or("a vector".into(), |id| self.name(id));
            self.undefine(scalars, &[stray], &Cause::Component(name, self.line));
        }
    }

    /// Makes `scalars` undefined unless `lane` is an active lane.
    pub fn check_lane(&mut self, scalars: &mut [Value], lane: Value) {
        if !self.options.remarks {
            return;
        }
        let lanes = self.kernel.subgroup_size;
        let b = &mut self.builder();
        let (always, outside) = (b.bool(true), at_least(b, lane, lanes.into()));
        let is_active = b.define(Type::Bool, ir::Op::Subgroup(Subgroup::Shuffle { value: always, lane }));
        let is_inactive = b.unary(Unary::Not, is_active);
        let absent = b.binary(Binary::Or, outside, is_inactive);
        let cause = Cause::Arithmetic("a read of a lane that is inactive or outside the subgroup", self.line);
        self.undefine(scalars, &[absent], &cause);
    }

    /// Makes an instruction's result undefined where its operands give it none.
    pub fn check_arithmetic(&mut self, inst: &Instruction, scalars: &mut [Value]) -> Result<()> {
        if self.options.remarks {
            let hazards = if inst.op == Op::ExtInst { self.glsl_hazards(inst)? } else { self.hazards(inst)? };
            for (what, conditions) in hazards {
                self.undefine(scalars, &conditions, &Cause::Arithmetic(what, self.line));
            }
        }
        Ok(())
    }

    /// Where several happen at once, the last is reported.
    fn hazards(&mut self, inst: &Instruction) -> Result<Vec<Hazard>> {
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

    fn glsl_hazards(&mut self, inst: &Instruction) -> Result<Vec<Hazard>> {
        let negative = |b: &mut Builder, [x]: [Value; 1]| {
            let zero = b.float(b.ty(x), 0.0);
            b.compare(Compare::FLt, x, zero)
        };
        let mut reversed = |less| {
            let conditions = self.each(inst, FIRST + 1, |b, [low, high]| b.compare(less, high, low))?;
            Ok(vec![("a clamp whose minimum is above its maximum", conditions)])
        };
        Ok(vec![match inst.decode(3, Glsl::from_u32)? {
            Glsl::FClamp | Glsl::NClamp => return reversed(Compare::FLt),
            Glsl::UClamp => return reversed(Compare::ULt),
            Glsl::SClamp => return reversed(Compare::SLt),
            Glsl::Sqrt | Glsl::InverseSqrt => ("a square root of a negative number", self.each(inst, FIRST, negative)?),
            Glsl::Log | Glsl::Log2 => ("a logarithm of a negative number", self.each(inst, FIRST, negative)?),
            Glsl::Pow => ("a power of a negative number", self.each(inst, FIRST, negative)?),
            Glsl::Asin | Glsl::Acos => ("an asin or acos of a number beyond 1", self.each(inst, FIRST, beyond_one)?),
            _ => return Ok(Vec::new()),
        }])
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

fn at_least(b: &mut Builder, x: Value, bound: u64) -> Value {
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

fn beyond_one(b: &mut Builder, [x]: [Value; 1]) -> Value {
    let (one, size) = (b.float(b.ty(x), 1.0), b.unary(Unary::FAbs, x));
    b.compare(Compare::FLt, one, size)
}
