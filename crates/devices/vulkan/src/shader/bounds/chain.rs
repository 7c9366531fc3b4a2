//! Access chains, and the indices of vectors.

use gpufs_device::Result;
use gpufs_spirv::edit::Inst;
use gpufs_spirv::{Id, Scalar, Type};
use spirv::{Decoration, Op, StorageClass};

use super::{Bounds, Pass};
use crate::shader::refused;

/// A position is given up this far from its array, before a sum can wrap around to it again.
const ASTRAY: u32 = 1 << 24;

impl Pass<'_> {
    pub(super) fn chain(&mut self, inst: &Inst) -> Result<()> {
        let mut inst = inst.clone();
        let Some((class, mut ty)) = self.pointee(inst.word(2)) else {
            self.code.push(inst);
            return Ok(());
        };
        let mut bounds = self.bounds(inst.word(2));
        let is_followed = self.has_pointer_arithmetic && class == StorageClass::Workgroup;
        let is_in_buffer = matches!(class, StorageClass::StorageBuffer | StorageClass::Uniform);
        let steps = matches!(inst.op, Op::PtrAccessChain | Op::InBoundsPtrAccessChain);
        if steps && self.constants.get(&inst.word(3)) != Some(&0) {
            if is_in_buffer && self.is_block(ty) {
                let feature = "OpPtrAccessChain from one buffer to another, on vulkan".into();
                return Err(refused(gpufs_spirv::Error::Unsupported(feature)));
            } else if is_followed {
                self.step(&mut bounds, inst.word(3));
            }
        }
        let result = inst.word(1);
        for index in inst.words.iter_mut().skip(3 + usize::from(steps)) {
            let constant = self.constants.get(index).copied();
            let Ok(whole) = self.program.ty(ty) else { break };
            let Some(part) = whole.part(constant.unwrap_or(0)) else { break };
            let len = whole.parts().and_then(|len| u32::try_from(len).ok());
            let known = constant.filter(|&index| index < len.unwrap_or(1 << 31).into());
            let picks_buffer = is_in_buffer && matches!(whole, Type::Array { .. }) && self.is_block(part);
            let is_first = !bounds.is_indexed && constant.is_none();
            let max = self.maxima.get(&(result, *index)).copied().unwrap_or(u32::MAX);
            match (known, len) {
                _ if matches!(whole, Type::CooperativeMatrix(_)) => {
                    *index = self.keep_in_matrix(&mut bounds, ty, *index)
                }
                _ if is_followed => *index = self.follow(&mut bounds, whole, *index),
                (Some(known), _) => bounds.offset = bounds.offset.saturating_add(self.offset_of(ty, known)),
                (_, Some(len)) if max < len => bounds.is_indexed |= !picks_buffer,
                (_, Some(len)) if picks_buffer || !is_in_buffer => *index = self.keep_below(&mut bounds, *index, len),
                (_, Some(len)) if !is_first && !self.has_pointer_arithmetic => {
                    *index = self.keep_below(&mut bounds, *index, len);
                }
                _ => *index = self.keep_from_wrapping(&mut bounds, ty, *index),
            }
            ty = part;
        }
        bounds.position = bounds.position.filter(|_| is_followed);
        inst.op = if steps { Op::PtrAccessChain } else { Op::AccessChain };
        self.pointers.insert(result, bounds);
        self.chains.insert(result, inst.clone());
        self.code.push(inst);
        Ok(())
    }

    /// `OpVectorExtractDynamic` and `OpVectorInsertDynamic`.
    pub(super) fn component(&mut self, inst: &Inst) {
        let (mut inst, mut bounds) = (inst.clone(), Bounds::default());
        let (ty, result, vector) = (inst.word(0), inst.word(1), inst.word(2));
        let (Some(&Type::Vector { len, .. }), Some(index)) = (self.type_of(vector), inst.words.last_mut()) else {
            return self.code.push(inst);
        };
        *index = self.keep_below(&mut bounds, *index, len);
        let value = self.code.value(inst.op, ty, inst.rest(2));
        let otherwise = if inst.op == Op::VectorInsertDynamic { vector } else { self.code.null(ty) };
        bounds.inside.inspect(|&inside| self.select([ty, result], inside, value, otherwise));
    }

    fn is_block(&self, ty: Id) -> bool {
        [Decoration::Block, Decoration::BufferBlock].into_iter().any(|kind| self.program.annotations().has(ty, kind))
    }

    /// 0 where no decoration says.
    fn offset_of(&self, whole: Id, part: u64) -> u64 {
        let annotations = self.program.annotations();
        let in_array = annotations.get(whole, Decoration::ArrayStride).map(|stride| part * u64::from(stride));
        in_array.or_else(|| annotations.member(whole, part as u32, Decoration::Offset).map(u64::from)).unwrap_or(0)
    }

    /// The index, or 0 if it is not below `len`.
    fn keep_below(&mut self, bounds: &mut Bounds, original: Id, len: u32) -> Id {
        let len = self.code.constant(len);
        self.keep_below_value(bounds, original, len)
    }

    pub(super) fn keep_below_value(&mut self, bounds: &mut Bounds, original: Id, len: Id) -> Id {
        let (index, zero) = (self.unsigned(original), self.code.constant(0));
        let is_below = self.code.test(Op::ULessThan, &[index, len]);
        bounds.inside = self.code.both(bounds.inside, Some(is_below));
        let kept = self.code.number(Op::Select, &[is_below, index, zero]);
        if self.program.annotations().has(original, Decoration::NonUniform) {
            self.code.decorate(kept, Decoration::NonUniform, None);
        }
        kept
    }

    /// For an index that robust access is to judge. Drivers do that by an offset of 32 bits, which could wrap around into
    /// the buffer. So the index goes no further than the first element past any binding, or the last below 4 GiB.
    ///
    /// A GPU goes without: it made a kernel 16% slower on an H100, and the access stays in its buffer in any case.
    fn keep_from_wrapping(&mut self, bounds: &mut Bounds, array: Id, index: Id) -> Id {
        let (index, is_first) = (self.unsigned(index), !std::mem::replace(&mut bounds.is_indexed, true));
        let stride = self.program.annotations().get(array, Decoration::ArrayStride).filter(|&stride| stride > 0);
        let Some(stride) = stride.filter(|_| is_first && self.adapter.is_software()).map(u64::from) else {
            return index;
        };
        let limits = &self.adapter.limits;
        let longest = u64::from(limits.max_storage_buffer_range.max(limits.max_uniform_buffer_range));
        let past_any = longest.min(self.adapter.max_buffer_bytes).div_ceil(stride);
        let last = ((1u64 << 32).saturating_sub(bounds.offset) / stride).saturating_sub(1);
        let furthest = self.code.constant(past_any.min(last) as u32);
        let is_nearer = self.code.test(Op::ULessThan, &[index, furthest]);
        self.code.number(Op::Select, &[is_nearer, index, furthest])
    }

    /// Moves the position into a part. An array of arrays counts as one long array, as it does on `cpu`.
    fn follow(&mut self, bounds: &mut Bounds, whole: &Type, original: Id) -> Id {
        let [zero, one, astray] = [0, 1, ASTRAY].map(|value| self.code.constant(value));
        let (index, len) = match whole {
            Type::Struct(_) => (zero, one),
            _ => (self.unsigned(original), self.code.constant(whole.parts().unwrap_or(0) as u32)),
        };
        let outer = bounds.position.filter(|_| matches!(whole, Type::Array { .. }));
        let [row, rows] = outer.unwrap_or([zero, one]);
        let (first, count) = (self.code.number(Op::IMul, &[row, len]), self.code.number(Op::IMul, &[rows, len]));
        let [is_near, is_below] = [astray, len].map(|end| Some(self.code.test(Op::ULessThan, &[index, end])));
        let is_kept = self.code.both(bounds.inside, is_near);
        let count = is_kept.map_or(count, |is_kept| self.code.number(Op::Select, &[is_kept, count, zero]));
        bounds.position = Some([self.code.number(Op::IAdd, &[first, index]), count]);
        (bounds.inside, bounds.is_wild) = (self.code.both(bounds.inside, is_below), true);
        if matches!(whole, Type::Struct(_)) { original } else { index }
    }

    /// Moves the position by the `Element` of an `OpPtrAccessChain`, which is signed.
    fn step(&mut self, bounds: &mut Bounds, element: Id) {
        let [zero, one, astray, span] = [0, 1, ASTRAY, 2 * ASTRAY].map(|value| self.code.constant(value));
        let ([index, count], element) = (bounds.position.unwrap_or([zero, one]), self.signed(element));
        let index = self.code.number(Op::IAdd, &[index, element]);
        let shifted = self.code.number(Op::IAdd, &[index, astray]);
        let is_near = self.code.test(Op::ULessThan, &[shifted, span]);
        let count = self.code.number(Op::Select, &[is_near, count, zero]);
        bounds.position = Some([index, count]);
        (bounds.inside, bounds.is_wild) = (Some(self.code.test(Op::ULessThan, &[index, count])), true);
    }

    /// An index as a `uint`: the largest, if it does not fit one.
    pub(super) fn unsigned(&mut self, index: Id) -> Id {
        match self.type_of(index) {
            Some(Type::Scalar(Scalar::Signed { bits: 64 } | Scalar::Unsigned { bits: 64 })) => {
                self.truncate(index, 0, u32::MAX)
            }
            Some(Type::Scalar(Scalar::Signed { bits: 32 })) => self.code.number(Op::Bitcast, &[index]),
            Some(Type::Scalar(Scalar::Signed { .. })) => self.code.number(Op::SConvert, &[index]),
            Some(Type::Scalar(Scalar::Unsigned { bits: 8 | 16 })) => self.code.number(Op::UConvert, &[index]),
            _ => index,
        }
    }

    /// A step in 32 bits: the furthest, if it does not fit them.
    fn signed(&mut self, step: Id) -> Id {
        match self.type_of(step) {
            Some(Type::Scalar(Scalar::Signed { bits } | Scalar::Unsigned { bits })) => match bits {
                64 => self.truncate(step, 1 << 31, 1 << 31),
                32 => step,
                _ => self.code.number(Op::SConvert, &[step]),
            },
            _ => step,
        }
    }

    /// The low half of 64 bits, if their sum with `bias` is below 2^32.
    fn truncate(&mut self, wide: Id, bias: u32, otherwise: u32) -> Id {
        let ty = self.types[&wide];
        let [bias, end] = [[bias, 0], [0, 1]].map(|halves| self.code.declare(Op::Constant, ty, &halves));
        let biased = self.code.value(Op::IAdd, ty, &[wide, bias]);
        let (fits, low) = (self.code.test(Op::ULessThan, &[biased, end]), self.code.number(Op::UConvert, &[wide]));
        let otherwise = self.code.constant(otherwise);
        self.code.number(Op::Select, &[fits, low, otherwise])
    }
}

#[cfg(test)]
mod tests {
    use gpufs_spirv::edit::Editor;
    use gpufs_spirv::{Module, Specialization};

    use super::*;
    use crate::tests::{adapter, glsl};

    #[test]
    fn an_index_that_is_kept_in_bounds_stays_nonuniform() {
        let spirv = glsl(
            "#extension GL_EXT_nonuniform_qualifier : require
            layout(binding = 0) buffer B { uint v; } buffers[4];
            void main() { buffers[nonuniformEXT(gl_WorkGroupID.x)].v = 1; }",
        );
        let program = Module::parse(&spirv).unwrap().specialize(&Specialization::new()).unwrap();
        let mut module = Editor::parse(&spirv).unwrap();
        crate::shader::bounds::enforce(&adapter(Vec::new()), &program, &mut module, [1; 3]).unwrap();
        let kept = module.functions.iter().find(|inst| inst.op == Op::Select).unwrap();
        assert!(module.annotations.has(kept.word(1), Decoration::NonUniform));
    }
}
