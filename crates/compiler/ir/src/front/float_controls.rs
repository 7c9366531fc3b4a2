//! What an entry point asks of floats: flushing denormals, rounding towards zero, and not fusing.
//!
//! The IR keeps denormals, signed zeroes, infinities and NaNs, and rounds to the nearest, so the other modes need nothing.

use gpufs_spirv::{Id, Instruction, Program, Scalar, Type as Declared};
use spirv::{ExecutionMode, FPFastMathMode, Op};

use super::lowerer::{Lowerer, Scalars};
use super::ops::{float, rounding};
use super::{Result, invalid, unsupported};
use crate::ir::{self, Atomic, Binary, Builder, Kernel, Stmt, Subgroup, Type, Value, Values};

#[derive(Clone, Default)]
pub struct FloatControls {
    flushed: Vec<Type>,
    towards_zero: Vec<Type>,
    forbids_fusing: bool,
    /// What may be assumed of the floats of each width, where the entry point says.
    fast_math: Vec<(u32, FPFastMathMode)>,
}

impl FloatControls {
    pub fn of(program: &Program, function: Id) -> Result<Self> {
        let mut controls = Self::default();
        for inst in program.modes(function) {
            match inst.decode(1, ExecutionMode::from_u32)? {
                mode @ ExecutionMode::DenormFlushToZero => controls.flushed.push(target(program, inst, mode)?),
                mode @ ExecutionMode::RoundingModeRTZ => controls.towards_zero.push(target(program, inst, mode)?),
                ExecutionMode::ContractionOff => controls.forbids_fusing = true,
                ExecutionMode::FPFastMathDefault => {
                    let allowed = FPFastMathMode::from_bits_truncate(program.constant(inst.word(3)?)?.1.bits() as u32);
                    controls.forbids_fusing |= !allowed.contains(FPFastMathMode::ALLOW_CONTRACT);
                    if let Declared::Scalar(Scalar::Float { bits }) = *program.ty(inst.word(2)?)? {
                        controls.fast_math.push((bits.into(), allowed));
                    }
                }
                _ => {}
            }
        }
        Ok(controls)
    }

    pub fn fast_math(&self, ty: Type) -> Option<FPFastMathMode> {
        self.fast_math.iter().find(|(bits, _)| *bits == ty.bits()).map(|&(_, allowed)| allowed)
    }

    pub fn rounds_towards_zero(&self, ty: Type) -> bool {
        self.towards_zero.contains(&ty)
    }

    /// Does what is left once the kernel is lowered and verified.
    pub fn finish(&self, kernel: &mut Kernel) -> Result<()> {
        kernel.may_fuse &= !self.forbids_fusing && self.towards_zero.is_empty();
        kernel.may_reorder &= kernel.may_fuse
            && self.fast_math.iter().all(|(_, allowed)| allowed.contains(FPFastMathMode::ALLOW_REASSOC));
        if self.towards_zero.is_empty() {
            return Ok(());
        }
        // A refusal leaves the kernel with no body, and not with half of one.
        let mut body = std::mem::take(&mut kernel.body);
        self.round_list(&mut kernel.values, &mut body, kernel.must_fuse).map(|()| kernel.body = body)
    }

    fn round_list(&self, values: &mut Values, body: &mut Vec<Stmt>, must_fuse: bool) -> Result<()> {
        for mut stmt in std::mem::take(body) {
            stmt.bodies_mut().try_for_each(|inner| self.round_list(values, inner, must_fuse))?;
            if let Stmt::Let(value, op) = &mut stmt
                && self.rounds_towards_zero(values.ty(*value))
                && towards_zero(values.ty(*value), op, must_fuse, &mut Builder::new(values, body))?.is_some()
            {
                let Some(Stmt::Let(_, last)) = body.pop() else { unreachable!("a result is defined last") };
                *op = last;
            }
            body.push(stmt);
        }
        Ok(())
    }
}

/// The type that an execution mode is for.
fn target(program: &Program, inst: &Instruction, mode: ExecutionMode) -> Result<Type> {
    let bits = inst.word(2)?;
    let ty = [Type::F16, Type::F32, Type::F64].into_iter().find(|ty| ty.bits() == bits);
    let ty = ty.ok_or_else(|| invalid(format!("the execution mode {mode:?} is for floats of {bits} bits")))?;
    // Constants are worked out for the whole module, whose entry points may differ.
    let is_affected = |id| {
        let scalar = program.ty(id).and_then(|whole| program.ty(whole.part(0).unwrap_or(id)));
        scalar == Ok(&Declared::Scalar(Scalar::Float { bits: bits as u8 }))
    };
    if program.constant_float_conversions().any(|types| types.into_iter().any(is_affected)) {
        return Err(unsupported(format!("OpFConvert in OpSpecConstantOp with the execution mode {mode:?}")));
    }
    Ok(ty)
}

/// `None` for an operation that is exact, or that Vulkan holds only to a bound on its error.
fn towards_zero(ty: Type, op: &ir::Op, must_fuse: bool, b: &mut Builder) -> Result<Option<Value>> {
    let refused = |what| Err(unsupported(format!("{what} with the execution mode RoundingModeRTZ")));
    Ok(Some(match *op {
        ir::Op::Binary(Binary::FMul, ..) | ir::Op::Fma(..) if ty == Type::F64 => {
            return refused("a product of 64-bit floats");
        }
        ir::Op::Binary(Binary::FAdd, x, y) => rounding::sum_towards_zero(b, x, y),
        ir::Op::Binary(Binary::FSub, x, y) => {
            let y = b.unary(ir::Unary::FNeg, y);
            rounding::sum_towards_zero(b, x, y)
        }
        ir::Op::Binary(Binary::FMul, x, y) => rounding::product_towards_zero(b, x, y),
        ir::Op::Fma(x, y, z) if must_fuse => rounding::fma_towards_zero(b, [x, y, z]),
        ir::Op::Fma(x, y, z) => {
            let product = rounding::product_towards_zero(b, x, y);
            rounding::sum_towards_zero(b, product, z)
        }
        ir::Op::Atomic(Atomic::Update(Binary::FAdd, _), _) => return refused("an atomic addition of floats"),
        ir::Op::Subgroup(
            Subgroup::Reduce { op: Binary::FAdd | Binary::FMul, .. }
            | Subgroup::Scan { op: Binary::FAdd | Binary::FMul, .. },
        ) => return refused("a subgroup's sum or product of floats"),
        _ => return Ok(None),
    }))
}

/// Whether it works on the numbers that floats stand for, and does not just move their bits.
fn computes(op: Op) -> bool {
    use Op::*;
    (FOrdEqual as u32..=FUnordGreaterThanEqual as u32).contains(&(op as u32))
        || matches!(op, FAdd | FSub | FMul | FDiv | FRem | FMod | Dot | OuterProduct | VectorTimesScalar)
        || matches!(op, MatrixTimesScalar | VectorTimesMatrix | MatrixTimesVector | MatrixTimesMatrix)
        || matches!(op, FNegate | FConvert | ConvertSToF | ConvertUToF | FmaKHR | ExtInst | CooperativeMatrixMulAddKHR)
        || matches!(op, GroupNonUniformFAdd | GroupNonUniformFMul | GroupNonUniformFMin | GroupNonUniformFMax)
}

impl Lowerer<'_> {
    /// An operand or the result of an instruction, with no denormal where the entry point asks for that.
    pub fn flushed(&mut self, inst: &Instruction, scalars: Scalars) -> Scalars {
        if self.float_controls.flushed.is_empty() || !computes(inst.op) {
            return scalars;
        }
        scalars.iter().map(|&value| self.flush(value)).collect()
    }

    pub fn flush(&mut self, value: Value) -> Value {
        let is_flushed = self.float_controls.flushed.contains(&self.kernel.values.ty(value));
        if is_flushed { float::flush(&mut self.builder(), value) } else { value }
    }
}
