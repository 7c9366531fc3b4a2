//! Pointers that are selected, stored, returned or compared.
//!
//! As a value, a pointer is a tag and an offset in bytes. The tag is its memory's id plus one, or 0 for null. An
//! access through it tests the tag against each memory of its storage class whose address the shader ever takes.

use gpufs_spirv::{Id, Instruction, Type as Declared};
use spirv::{Decoration, Op, StorageClass};

use super::access::Access;
use super::place::{Packing, Place};
use super::pointer::{Base, Pointer};
use crate::front::lowerer::{Lowerer, Scalars};
use crate::front::ops::resize;
use crate::front::{Result, unsupported};
use crate::ir::{Arm, Binary, Compare, Convert, If, MemoryId, Stmt, Type, Unary, Value};

fn tag_of(memory: MemoryId) -> u64 {
    u64::from(memory.0) + 1
}

fn expect_addressable(class: StorageClass) -> Result<()> {
    match class {
        StorageClass::StorageBuffer | StorageClass::Uniform | StorageClass::Workgroup => Ok(()),
        StorageClass::PhysicalStorageBuffer => Ok(()),
        _ => Err(unsupported(format!("a variable pointer into the storage class {class:?}"))),
    }
}

impl Lowerer<'_> {
    pub fn encode(&mut self, pointer: &Pointer) -> Result<Scalars> {
        if pointer.is_on_bus() {
            return Ok([self.byte_offset(pointer)].into());
        }
        expect_addressable(pointer.class)?;
        self.note_address(pointer.variable);
        let tag = match pointer.base {
            Base::Memory(memory) => self.builder().constant(Type::I64, tag_of(memory)),
            Base::Chosen { tag } => tag,
            _ => return Err(self.wrong_type()),
        };
        Ok([tag, self.byte_offset(pointer)].into())
    }

    fn note_address(&mut self, variable: Option<Id>) {
        if let Some(variable) = variable {
            self.stale |= self.notes.addressed.insert(variable) && self.variables.chosen;
        }
    }

    /// One of an array of buffers. Past its end the pointer is null.
    pub(super) fn pick_buffer(&mut self, variable: Option<Id>, first: MemoryId, count: u32, index: Value) -> Base {
        if let Some(index) = self.kernel.values.as_constant(index).filter(|index| *index < count.into()) {
            return Base::Memory(MemoryId(first.0 + index as u32));
        }
        self.note_address(variable);
        let mut b = self.builder();
        let index = b.convert(Convert::ZeroExtend, Type::I64, index);
        let [count, null] = [count.into(), 0].map(|bits| b.constant(Type::I64, bits));
        let (is_inside, tag) =
            (b.compare(Compare::ULt, index, count), b.binary_with(Binary::Add, index, tag_of(first)));
        Base::Chosen { tag: b.select(is_inside, tag, null) }
    }

    pub(super) fn byte_offset(&mut self, pointer: &Pointer) -> Value {
        let mut b = self.builder();
        let mut offset = b.constant(Type::I64, pointer.place.offset);
        for term in &pointer.terms {
            let index = b.convert(Convert::ZeroExtend, Type::I64, term.index);
            let bytes = b.binary_with(Binary::Mul, index, term.stride.into());
            offset = b.binary(Binary::Add, offset, bytes);
        }
        pointer.bytes.map_or(offset, |bytes| b.binary(Binary::Add, offset, bytes))
    }

    pub(super) fn decode(&mut self, id: Id) -> Result<Pointer> {
        let ty = self.type_of(id)?;
        let (class, pointee, tag, bytes) = match (self.program.ty(ty)?, &*self.value(id)?) {
            (&Declared::Pointer { pointee, .. }, &[address]) => return Ok(self.bus_pointer(ty, pointee, address)),
            (&Declared::Pointer { class, pointee }, &[tag, bytes]) => (class, pointee, tag, bytes),
            _ => return Err(self.invalid(format_args!("uses %{id}, which is not a pointer, as one"))),
        };
        expect_addressable(class)?;
        // Either all workgroup variables are blocks, or none is.
        let others = self.addressed(class)?;
        let packing = match others.first() {
            Some((_, place)) => place.packing,
            None if class == StorageClass::Workgroup => Packing::Natural,
            None => Packing::Explicit,
        };
        let mut place = Place::new(pointee, packing);
        place.coherent = others.iter().any(|(_, place)| place.coherent);
        let pointer = Pointer::new(Base::Chosen { tag }, class, None, place);
        Ok(Pointer { bytes: Some(bytes), declared: Some(ty), ..pointer })
    }

    /// The memories that a variable pointer may point into.
    fn addressed(&mut self, class: StorageClass) -> Result<Vec<(MemoryId, Place)>> {
        self.variables.chosen = true;
        self.spend(self.notes.addressed.len())?;
        let mut memories = Vec::new();
        for id in self.notes.addressed.clone() {
            let Some(global) = self.program.global(id).transpose()? else { continue };
            let pointer = self.global(id, global)?;
            let (first, count) = match pointer.base {
                Base::Memory(memory) if pointer.class == class => (memory, 1),
                Base::Buffers { first, count } if pointer.class == class => (first, count),
                _ => continue,
            };
            self.spend(count as usize)?;
            memories.extend((0..count).map(|element| (MemoryId(first.0 + element), pointer.place)));
        }
        memories.sort_by_key(|found| found.0);
        memories.dedup_by_key(|found| found.0);
        Ok(memories)
    }

    /// Runs `access` on the memory that a pointer points into. If that gives a value, it is of the type `result`.
    pub(super) fn in_each_memory(
        &mut self,
        pointer: &Pointer,
        kind: Access,
        result: Option<Type>,
        access: impl Fn(&mut Self, MemoryId) -> Result<Option<Value>>,
    ) -> Result<Option<Value>> {
        let tag = match pointer.base {
            Base::Memory(memory) if kind == Access::Read || self.claim_for_writing(memory) => {
                return access(self, memory);
            }
            Base::Memory(memory) => {
                return Err(
                    self.invalid(format_args!("writes to {}, which is read-only", self.kernel.memory(memory).name))
                );
            }
            Base::Chosen { tag } => tag,
            Base::Values(_) | Base::Input(_) | Base::Buffers { .. } => return Err(self.wrong_type()),
        };
        let mut value = result.map(|ty| self.builder().constant(ty, 0));
        for (memory, _) in self.addressed(pointer.class)? {
            if kind == Access::Write && !self.claim_for_writing(memory) {
                continue;
            }
            let mut b = self.builder();
            let wanted = b.constant(Type::I64, tag_of(memory));
            let condition = b.compare(Compare::Eq, tag, wanted);
            let mut then = Arm::default();
            then.yields.extend(self.appending_to(&mut then.body, |this| access(this, memory))?);
            let otherwise = Arm { body: Vec::new(), yields: Vec::from_iter(value) };
            value = result.map(|ty| self.kernel.values.fresh(ty));
            self.emit(Stmt::If(If { condition, then, otherwise, results: Vec::from_iter(value) }));
        }
        Ok(value)
    }

    /// The distance between the elements of the array that a pointer points into.
    fn pointer_stride(&mut self, pointer: &Pointer) -> Result<u64> {
        let declared = pointer.declared.and_then(|ty| self.program.annotations().get(ty, Decoration::ArrayStride));
        match (pointer.place.packing, declared) {
            (Packing::Explicit, Some(stride)) => Ok(stride.into()),
            _ => Ok(self.shapes.get(pointer.pointee())?.bytes),
        }
    }

    /// Applies the `Element` operand of an `OpPtrAccessChain`.
    pub(super) fn step_pointer(&mut self, mut pointer: Pointer, inst: &Instruction) -> Result<Pointer> {
        let element = self.scalar(inst, 3)?;
        if self.kernel.values.as_constant(element) == Some(0) {
            return Ok(pointer);
        }
        expect_addressable(pointer.class)?;
        let stride = self.pointer_stride(&pointer)?;
        if let Ok(stride @ 1..) = u32::try_from(stride)
            && pointer.is_on_bus()
            && self.kernel.values.ty(element) == Type::I32
        {
            return Ok(self.step_on_bus(pointer, element, stride));
        }
        let offset = self.byte_offset(&pointer);
        let mut b = self.builder();
        let element = resize(&mut b, Convert::SignExtend, Type::I64, element);
        let distance = b.binary_with(Binary::Mul, element, stride);
        pointer.bytes = Some(b.binary(Binary::Add, offset, distance));
        pointer.place.offset = 0;
        pointer.terms.clear();
        Ok(pointer)
    }

    /// All buffer device addresses have one tag.
    fn tag_and_offset(&mut self, inst: &Instruction, index: usize) -> Result<[Value; 2]> {
        match *self.operand(inst, index)? {
            [address] => Ok([self.builder().constant(Type::I64, 0), address]),
            [tag, offset] => Ok([tag, offset]),
            _ => Err(self.wrong_type()),
        }
    }

    /// `OpPtrEqual`, `OpPtrNotEqual` and `OpPtrDiff`.
    pub fn compare_pointers(&mut self, inst: &Instruction) -> Result<()> {
        let ([tag, offset], [other_tag, other_offset]) = (self.tag_and_offset(inst, 2)?, self.tag_and_offset(inst, 3)?);
        if inst.op == Op::PtrDiff {
            let pointer = self.pointer(inst.word(2)?)?;
            let (stride, ty) = (self.pointer_stride(&pointer)?, self.result_scalar(inst)?);
            let mut b = self.builder();
            let bytes = b.binary(Binary::Sub, offset, other_offset);
            let elements = b.binary_with(Binary::SDiv, bytes, stride);
            let elements = b.convert(Convert::Truncate, ty, elements);
            return self.define(inst, [elements]);
        }
        let mut b = self.builder();
        let (memory, place) = (b.compare(Compare::Eq, tag, other_tag), b.compare(Compare::Eq, offset, other_offset));
        let equal = b.binary(Binary::And, memory, place);
        let result = if inst.op == Op::PtrEqual { equal } else { b.unary(Unary::Not, equal) };
        self.define(inst, [result])
    }
}
