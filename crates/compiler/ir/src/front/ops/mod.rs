//! Lowers the instructions inside a block.

mod arithmetic;
mod bits;
mod composite;
mod cooperative;
pub mod float;
mod glsl;
mod linear;
mod pack;
mod print;
pub mod rounding;
mod subgroup;

pub use bits::resize;
pub use composite::{pick, replace};
pub use cooperative::Spread;
pub use glsl::FIRST;
use gpufs_spirv::Instruction;
pub use linear::determinant;
use spirv::Op;
pub use subgroup::{ballot_words, lane, lanes_below};

use super::lowerer::Lowerer;
use super::{Error, MAX_OPERATIONS, Result, unsupported};
use crate::ir::{Builder, Type, Value};

impl Lowerer<'_> {
    /// `rest` is what follows it in its block.
    pub fn instruction(&mut self, inst: &Instruction, rest: &[Instruction]) -> Result<()> {
        use Op::*;
        match inst.op {
            Nop | NoLine | LifetimeStart | LifetimeStop | AssumeTrueKHR => Ok(()),
            Line => {
                self.set_line(inst.word(0)?, inst.word(1)?);
                Ok(())
            }
            Variable => self.function_variable(inst),
            Load => self.load_instruction(inst, rest),
            Store => {
                let (target, item) = (self.pointer(inst.word(0)?)?, self.item(inst.word(1)?)?);
                self.store_item(&target, item)
            }
            CopyMemory => self.copy_memory(inst),
            CooperativeMatrixLoadKHR => self.load_matrix(inst),
            CooperativeMatrixStoreKHR => self.store_matrix(inst),
            AccessChain | InBoundsAccessChain | PtrAccessChain | InBoundsPtrAccessChain => self.access_chain(inst),
            ArrayLength => self.array_length(inst),
            PtrEqual | PtrNotEqual | PtrDiff => self.compare_pointers(inst),
            ConvertPtrToU | ConvertUToPtr => self.convert_pointer(inst),
            op if gpufs_spirv::is_atomic(op) => self.atomic(inst),
            ControlBarrier | MemoryBarrier => self.barrier(inst),
            CopyObject | CopyLogical | ExpectKHR => self.copy_object(inst),
            CompositeExtract => self.extract(inst),
            ExtInst | ExtInstWithForwardRefsKHR => self.extended(inst),
            _ if self.image_instruction(inst)? => Ok(()),
            _ => {
                let mut scalars = self.computation(inst)?;
                self.check_arithmetic(inst, &mut scalars)?;
                self.define(inst, scalars)
            }
        }
    }

    /// The result of an instruction that only computes one.
    fn computation(&mut self, inst: &Instruction) -> Result<Vec<Value>> {
        let families =
            [Self::cooperative, Self::arithmetic, Self::composite, Self::bitwise, Self::linear, Self::subgroup];
        for family in families {
            if let Some(scalars) = family(self, inst)? {
                return Ok(scalars);
            }
        }
        Err(gpufs_spirv::Error::unsupported(inst.op).into())
    }

    fn extended(&mut self, inst: &Instruction) -> Result<()> {
        match self.program.import(inst.word(2)?) {
            Some("GLSL.std.450") => {
                let mut scalars = self.glsl(inst)?;
                self.check_arithmetic(inst, &mut scalars)?;
                self.define(inst, scalars)
            }
            Some("NonSemantic.DebugPrintf") if self.options.prints => self.print(inst),
            Some(set) if self.options.remarks && set.starts_with("NonSemantic.Shader.DebugInfo.") => {
                self.program.debug_line(inst).into_iter().for_each(|(file, line)| self.set_line(file, line));
                Ok(())
            }
            Some(set) if set.starts_with("NonSemantic.") || set.contains("DebugInfo") => Ok(()),
            Some(set) => Err(unsupported(format!("the instruction set {set:?}"))),
            None => Err(self.invalid("names no instruction set")),
        }
    }

    /// The type of the first scalar in an instruction's result.
    pub fn result_scalar(&mut self, inst: &Instruction) -> Result<Type> {
        self.shapes.scalar_types(inst.word(0)?)?.first().copied().ok_or_else(|| self.wrong_type())
    }

    /// Applies `op` to each component of the `N` operands from word `at` on. A scalar serves for every component.
    pub(super) fn each<const N: usize, T>(
        &mut self,
        inst: &Instruction,
        at: usize,
        op: impl Fn(&mut Builder, [Value; N]) -> T,
    ) -> Result<Vec<T>> {
        let operands = (at..at + N).map(|index| self.operand(inst, index)).collect::<Result<Vec<_>>>()?;
        let len = operands.iter().map(|scalars| scalars.len()).find(|&len| len != 1).unwrap_or(1);
        // Only a selection and a cooperative matrix have more scalars than a matrix.
        if operands.iter().any(|scalars| scalars.len() != len && scalars.len() != 1)
            || len > 16 && inst.op != Op::Select && self.as_spread(inst.word(0)?).is_none()
        {
            return Err(self.wrong_type());
        }
        if len > MAX_OPERATIONS {
            return Err(Error::TooLarge);
        }
        let component = |index: usize| std::array::from_fn(|n| operands[n][index % operands[n].len()]);
        let mut b = self.builder();
        Ok((0..len).map(|index| op(&mut b, component(index))).collect())
    }

    /// `each` for an operation with two results, which go in a struct of two vectors.
    fn each_pair<const N: usize>(
        &mut self,
        inst: &Instruction,
        at: usize,
        op: impl Fn(&mut Builder, [Value; N]) -> (Value, Value),
    ) -> Result<Vec<Value>> {
        let (mut first, second): (Vec<_>, Vec<_>) = self.each(inst, at, op)?.into_iter().unzip();
        first.extend(second);
        Ok(first)
    }

    /// An operand that is a scalar or a vector.
    fn vector(&mut self, inst: &Instruction, index: usize) -> Result<Vec<Value>> {
        let scalars = self.operand(inst, index)?;
        if (1..=4).contains(&scalars.len()) { Ok(scalars.to_vec()) } else { Err(self.wrong_type()) }
    }

    /// `N` such operands of one length, from word `at` on.
    fn vectors<const N: usize>(&mut self, inst: &Instruction, at: usize) -> Result<[Vec<Value>; N]> {
        let vectors = (at..at + N).map(|index| self.vector(inst, index)).collect::<Result<Vec<_>>>()?;
        let alike = vectors.iter().all(|vector| vector.len() == vectors[0].len());
        vectors.try_into().ok().filter(|_| alike).ok_or_else(|| self.wrong_type())
    }
}

/// Folds values, of which there is at least one, from the left.
fn fold(b: &mut Builder, op: crate::ir::Binary, values: &[Value]) -> Value {
    values[1..].iter().fold(values[0], |total, &value| b.binary(op, total, value))
}
