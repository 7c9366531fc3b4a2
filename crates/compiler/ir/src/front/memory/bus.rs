//! Buffer device addresses: pointers of the storage class `PhysicalStorageBuffer`. As a value, one is its bus address.

use gpufs_spirv::{Id, Instruction};
use spirv::StorageClass;

use super::place::{Packing, Place};
use super::pointer::{Base, Pointer};
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::front::ops::resize;
use crate::ir::{Binary, Convert, Space, Term, Type, Value};

impl Lowerer<'_> {
    /// `ty` is the pointer's own type.
    pub(super) fn bus_pointer(&mut self, ty: Id, pointee: Id, address: Value) -> Pointer {
        let memory = self.variables.bus.unwrap_or_else(|| self.add_memory("the bus".into(), Space::Bus));
        self.variables.bus = Some(memory);
        let place = Place::new(pointee, Packing::Explicit);
        let pointer = Pointer::new(Base::Memory(memory), StorageClass::PhysicalStorageBuffer, None, place);
        Pointer { bytes: Some(address), declared: Some(ty), ..pointer }
    }

    /// Moves a pointer by a signed `I32` of elements. As a term, unlike a 64-bit sum, that keeps its shape over lanes.
    pub(super) fn step_on_bus(&mut self, mut pointer: Pointer, elements: Value, stride: u32) -> Pointer {
        let bias = Type::I32.sign_bit();
        let index = self.builder().binary_with(Binary::Add, elements, bias);
        pointer.terms.push(Term { index, stride, count: None });
        pointer.place = pointer.place.advanced((bias * u64::from(stride)).wrapping_neg());
        pointer
    }

    /// `OpConvertPtrToU` and `OpConvertUToPtr`.
    pub fn convert_pointer(&mut self, inst: &Instruction) -> Result<()> {
        let (from, to) = (self.scalar(inst, 2)?, self.result_scalar(inst)?);
        let converted = resize(&mut self.builder(), Convert::ZeroExtend, to, from);
        self.define(inst, [converted])
    }
}
