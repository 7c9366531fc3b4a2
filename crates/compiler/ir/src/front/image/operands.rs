//! The optional operands of an instruction on images.

use gpufs_spirv::Instruction;
use spirv::ImageOperands as Has;

use crate::front::lowerer::Lowerer;
use crate::front::{Result, unsupported};
use crate::ir::Value;

/// Those that are `usize` are the indices of words.
#[derive(Default)]
pub struct Operands {
    pub level: Option<usize>,
    /// The first of two.
    pub gradients: Option<usize>,
    pub least_level: Option<usize>,
    /// In texels, along each axis. It may be empty.
    pub offset: Vec<Value>,
    /// For a gather, x and y of each of its four texels. It may be empty.
    pub offsets: Vec<Value>,
    pub is_coherent: bool,
}

impl Lowerer<'_> {
    /// `at` is where their mask is, if there are any.
    pub(super) fn image_operands(&mut self, inst: &Instruction, at: usize) -> Result<Operands> {
        let mask = Has::from_bits_retain(inst.word(at).unwrap_or(0));
        let (mut operands, mut next) = (Operands::default(), at + 1);
        for operand in (0..32).map(|bit| Has::from_bits_retain(1 << bit)).filter(|&operand| mask.contains(operand)) {
            match operand {
                Has::LOD => operands.level = Some(next),
                Has::GRAD => (operands.gradients, next) = (Some(next), next + 1),
                Has::CONST_OFFSET | Has::OFFSET => operands.offset = self.integers(inst, next)?,
                Has::CONST_OFFSETS => operands.offsets = self.integers(inst, next)?,
                Has::MIN_LOD => operands.least_level = Some(next),
                Has::MAKE_TEXEL_AVAILABLE | Has::MAKE_TEXEL_VISIBLE => {}
                Has::NON_PRIVATE_TEXEL
                | Has::VOLATILE_TEXEL
                | Has::SIGN_EXTEND
                | Has::ZERO_EXTEND
                | Has::NONTEMPORAL => {
                    continue;
                }
                other => return Err(unsupported(format!("Op{:?} with {other:?}", inst.op))),
            }
            next += 1;
        }
        operands.is_coherent = mask.intersects(Has::MAKE_TEXEL_VISIBLE | Has::VOLATILE_TEXEL);
        Ok(operands)
    }
}
