//! Builds composites and takes them apart.

use gpufs_spirv::Instruction;
use spirv::Op;

use crate::front::Result;
use crate::front::lowerer::{Item, Lowerer};
use crate::ir::{Builder, Compare, Value};

impl Lowerer<'_> {
    pub(super) fn copy_object(&mut self, inst: &Instruction) -> Result<()> {
        match self.item(inst.word(2)?)? {
            Item::Scalars(_, scalars) => self.define(inst, scalars)?,
            item => self.bind(inst.word(1)?, item),
        }
        Ok(())
    }

    pub(super) fn extract(&mut self, inst: &Instruction) -> Result<()> {
        if let Item::Stored(whole) = self.item(inst.word(2)?)? {
            return self.extract_stored(inst, &whole);
        }
        let (ty, whole) = (self.type_of(inst.word(2)?)?, self.operand(inst, 2)?);
        let part = whole.get(self.scalar_range(ty, inst.rest(3))?).ok_or_else(|| self.wrong_type())?;
        self.define(inst, part)
    }

    pub(super) fn composite(&mut self, inst: &Instruction) -> Result<Option<Vec<Value>>> {
        Ok(Some(match inst.op {
            Op::Undef => self.uninitialised(inst.word(0)?)?.to_vec(),
            Op::CompositeConstruct => {
                let mut scalars = Vec::new();
                for &id in inst.rest(2) {
                    let part = self.value(id)?;
                    self.spend(part.len())?;
                    scalars.extend_from_slice(&part);
                }
                scalars
            }
            Op::CompositeConstructReplicateEXT => {
                let len = self.shapes.scalar_types(inst.word(0)?)?.len();
                self.operand(inst, 2)?.iter().copied().cycle().take(len).collect()
            }
            Op::CompositeInsert => {
                let (part, mut whole) = (self.operand(inst, 2)?, self.operand(inst, 3)?.to_vec());
                let place = whole.get_mut(self.scalar_range(inst.word(0)?, inst.rest(4))?);
                place
                    .filter(|place| place.len() == part.len())
                    .ok_or_else(|| self.wrong_type())?
                    .copy_from_slice(&part);
                whole
            }
            Op::VectorShuffle => {
                let both = [self.vector(inst, 2)?, self.vector(inst, 3)?].concat();
                let undefined = self.kernel.values.uninitialised(self.kernel.values.ty(both[0]));
                inst.rest(4).iter().map(|&index| both.get(index as usize).copied().unwrap_or(undefined)).collect()
            }
            Op::VectorExtractDynamic => {
                let (vector, index) = (self.vector(inst, 2)?, self.index(inst.word(3)?)?);
                let mut picked = vec![pick(&mut self.builder(), &vector, index)];
                self.check_component(&mut picked, None, index, vector.len());
                picked
            }
            Op::VectorInsertDynamic => {
                let (vector, value, index) = (self.vector(inst, 2)?, self.scalar(inst, 3)?, self.index(inst.word(4)?)?);
                let mut replaced = replace(&mut self.builder(), &vector, index, value);
                self.check_component(&mut replaced, None, index, vector.len());
                replaced
            }
            _ => return Ok(None),
        }))
    }
}

fn is(b: &mut Builder, index: Value, position: u64) -> Value {
    let position = b.constant(b.ty(index), position);
    b.compare(Compare::Eq, index, position)
}

/// `vector[index]`, or 0 if there is none.
pub fn pick(b: &mut Builder, vector: &[Value], index: Value) -> Value {
    let zero = b.constant(b.ty(vector[0]), 0);
    (0..).zip(vector).fold(zero, |otherwise, (position, &component)| {
        let here = is(b, index, position);
        b.select(here, component, otherwise)
    })
}

/// The vector with `value` at `index`, if it has such a component.
pub fn replace(b: &mut Builder, vector: &[Value], index: Value, value: Value) -> Vec<Value> {
    let component = |(position, &old)| {
        let here = is(b, index, position);
        b.select(here, value, old)
    };
    (0..).zip(vector).map(component).collect()
}
