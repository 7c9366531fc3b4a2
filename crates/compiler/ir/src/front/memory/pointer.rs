//! Pointers, which exist only during the walk, and access chains.

use std::rc::Rc;

use gpufs_spirv::{Id, Instruction, Scalar, Type as Declared};
use spirv::{Op, StorageClass};

use super::place::{Packing, Place};
use crate::front::Result;
use crate::front::lowerer::{Item, Lowerer, Scalars};
use crate::ir::{Binary, Convert, MemoryId, Term, Type, Value};

/// Past every buffer, yet so small that a few of them do not add up to 2^64.
const FAR: u64 = 1 << 56;

#[derive(Clone)]
pub enum Base {
    /// A variable that is kept as values, in the walk's state.
    Values(Id),
    /// A builtin, or the handles of images or samplers.
    Input(Scalars),
    Memory(MemoryId),
    /// An array of buffers: `count` memories in a row.
    Buffers {
        first: MemoryId,
        count: u32,
    },
    /// A variable pointer, whose memory is known only when it runs.
    Chosen {
        tag: Value,
    },
}

#[derive(Clone)]
pub struct Pointer {
    pub base: Base,
    pub class: StorageClass,
    /// The variable that it points into, where that is known.
    pub variable: Option<Id>,
    pub place: Place,
    /// Outside memory, at most one, which picks a component of a vector or of a cooperative matrix.
    pub terms: Vec<Term>,
    /// A further offset in bytes, an `I64`. Only variable pointers and buffer device addresses have one.
    pub bytes: Option<Value>,
    /// The pointer's own type, unless it is a variable.
    pub declared: Option<Id>,
}

impl Pointer {
    pub fn new(base: Base, class: StorageClass, variable: Option<Id>, place: Place) -> Self {
        Self { base, class, variable, place, terms: Vec::new(), bytes: None, declared: None }
    }

    pub fn pointee(&self) -> Id {
        self.place.ty
    }

    pub fn at(&self, place: Place) -> Self {
        Self { place, ..self.clone() }
    }

    pub fn is_in_memory(&self) -> bool {
        self.place.packing != Packing::Scalars
    }

    pub fn is_in_buffer(&self) -> bool {
        matches!(self.class, StorageClass::StorageBuffer | StorageClass::Uniform) || self.is_on_bus()
    }

    pub fn is_on_bus(&self) -> bool {
        self.class == StorageClass::PhysicalStorageBuffer
    }
}

impl Lowerer<'_> {
    pub fn pointer(&mut self, id: Id) -> Result<Rc<Pointer>> {
        match self.item(id)? {
            Item::Pointer(pointer) => Ok(pointer),
            _ => self.decode(id).map(Rc::new),
        }
    }

    pub fn access_chain(&mut self, inst: &Instruction) -> Result<()> {
        let mut pointer = Pointer::clone(&*self.pointer(inst.word(2)?)?);
        let mut indices = inst.rest(3);
        if matches!(inst.op, Op::PtrAccessChain | Op::InBoundsPtrAccessChain) {
            pointer = self.step_pointer(pointer, inst)?;
            indices = inst.rest(4);
        }
        for &index in indices {
            pointer = self.chain_index(pointer, index)?;
        }
        self.program.ty(inst.word(0)?)?;
        pointer.declared = Some(inst.word(0)?);
        self.bind(inst.word(1)?, Item::Pointer(Rc::new(pointer)));
        Ok(())
    }

    /// An index as an `I32` or an `I64`.
    pub fn index(&mut self, id: Id) -> Result<Value> {
        let ty = self.type_of(id)?;
        let (widen, value) = match (self.program.ty(ty)?, &*self.value(id)?) {
            (Declared::Scalar(Scalar::Signed { .. }), &[value]) => (Convert::SignExtend, value),
            (Declared::Scalar(Scalar::Unsigned { .. }), &[value]) => (Convert::ZeroExtend, value),
            _ => return Err(self.invalid("has an index that is not an integer")),
        };
        let from = self.kernel.values.ty(value);
        Ok(match self.kernel.values.as_constant(value) {
            _ if from.bits() >= 32 => value,
            Some(bits) => self.builder().constant(Type::I32, crate::ir::convert(widen, from, Type::I32, bits)),
            None => self.builder().convert(widen, Type::I32, value),
        })
    }

    fn chain_index(&mut self, mut pointer: Pointer, id: Id) -> Result<Pointer> {
        let (index, ty) = (self.index(id)?, self.program.ty(pointer.pointee())?);
        if let (&Base::Buffers { first, count }, &Declared::Array { element, .. }) = (&pointer.base, ty) {
            pointer.place.ty = element;
            pointer.base = self.pick_buffer(pointer.variable, first, count, index);
            return Ok(pointer);
        }
        if let (Base::Input(all), &Declared::Array { element, len: Some(count) }) = (&pointer.base, ty)
            && pointer.class == StorageClass::UniformConstant
            && self.kernel.values.as_constant(index).is_none_or(|index| index >= count)
        {
            pointer.base = Base::Input(self.pick_handle(all, count, index)?);
            pointer.place.ty = element;
            return Ok(pointer);
        }
        match (self.kernel.values.as_constant(index), ty) {
            (Some(index), _)
                if index < self.shapes.parts(ty).unwrap_or(1 << 31) || matches!(ty, Declared::Struct(_)) =>
            {
                pointer.place = self.part(pointer.place, index)?;
                Ok(pointer)
            }
            (_, Declared::Struct(_)) => Err(self.invalid("picks a struct member with an index that is not constant")),
            _ => {
                // The buffer's own bounds keep its first index safe, and it often runs past the declared length.
                let open = pointer.is_in_buffer() && pointer.terms.is_empty() && !self.program.is_constant(id);
                // A checker allows that only to an array of one, which is how some languages spell a runtime array.
                let open = open && !(self.options.remarks && ty.parts() > Some(1));
                self.element(pointer, index, self.shapes.parts(ty).filter(|_| !open))
            }
        }
    }

    /// Picks an element by an index that is stray unless it is below `count`.
    pub fn element(&mut self, mut pointer: Pointer, mut index: Value, count: Option<u64>) -> Result<Pointer> {
        let is_vector =
            matches!(self.program.ty(pointer.pointee())?, Declared::Vector { .. } | Declared::CooperativeMatrix(_));
        let (first, stride) = self.elements(pointer.place)?;
        pointer.place = first;
        if !pointer.is_in_memory() && !is_vector {
            let Base::Values(variable) = pointer.base else { return Err(self.wrong_type()) };
            // The next walk puts the variable in memory.
            self.notes.indexed.insert(variable);
            return Ok(pointer);
        }
        let stride = u32::try_from(stride).map_err(|_| self.invalid("indexes elements of 4 GiB or more"))?;
        if stride == 0 {
            return Ok(pointer);
        }
        let count = count.and_then(|count| u32::try_from(count).ok());
        if count.is_none() && self.kernel.values.ty(index) == Type::I64 {
            index = self.builder().binary_with(Binary::UMin, index, FAR / u64::from(stride));
        }
        pointer.terms.push(Term { index, stride, count });
        Ok(pointer)
    }
}
