//! Loads and stores, scalar by scalar.

use std::rc::Rc;

use gpufs_spirv::{Instruction, Type as Declared};

use super::place::Leaf;
use super::pointer::{Base, Pointer};
use crate::front::Result;
use crate::front::lowerer::{Lowerer, Scalars};
use crate::front::notes::Writes;
use crate::front::ops::{pick, replace};
use crate::front::shape::stored;
use crate::ir::{Address, Atomic, Binary, Compare, Convert, MemoryId, Op, Remark, Space, Stmt, Term, Type, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

impl Lowerer<'_> {
    pub fn load(&mut self, pointer: &Pointer) -> Result<Scalars> {
        if pointer.is_in_memory() {
            let leaves = self.leaves(pointer.place)?.into_iter();
            let scalars = leaves.map(|leaf| self.load_leaf(pointer, leaf)).collect::<Result<Scalars>>()?;
            if scalars.len() > 1 && !pointer.is_in_buffer() {
                self.remark(Remark::Parts(scalars.to_vec()));
            }
            return Ok(scalars);
        }
        let (all, range) = self.held(pointer)?;
        Ok(match pointer.terms.first() {
            Some(term) => {
                let mut picked = [pick(&mut self.builder(), &all[range.clone()], term.index)];
                self.check_component(&mut picked, pointer.variable, term.index, range.len());
                picked.into()
            }
            None if range.len() == all.len() => all,
            None => all[range].into(),
        })
    }

    pub fn store(&mut self, pointer: &Pointer, scalars: &[Value]) -> Result<()> {
        self.note_variable_write(pointer, Writes::Various);
        self.write(pointer, scalars)
    }

    pub(super) fn note_variable_write(&mut self, pointer: &Pointer, writes: Writes) {
        if let Some(variable) = pointer.variable {
            self.notes.write(variable, writes);
        }
    }

    /// Whether it points into a variable whose memory already holds all that is ever stored in it.
    pub(super) fn is_table(&self, pointer: &Pointer) -> bool {
        matches!(pointer.base, Base::Memory(memory) if matches!(self.kernel.memory(memory).space, Space::Constant(_)))
    }

    /// `store`, for a write that has been noted.
    pub(super) fn write(&mut self, pointer: &Pointer, scalars: &[Value]) -> Result<()> {
        self.expect_type(scalars, pointer.pointee())?;
        match pointer.base {
            Base::Input(_) => Err(self.invalid("writes to a builtin, or to the variable of an image")),
            Base::Values(variable) => {
                let (all, range) = self.held(pointer)?;
                let new = match (pointer.terms.first(), scalars) {
                    (Some(term), &[value]) => {
                        let mut new = replace(&mut self.builder(), &all[range.clone()], term.index, value);
                        self.check_component(&mut new, Some(variable), term.index, range.len());
                        new
                    }
                    _ => scalars.to_vec(),
                };
                self.spend(all.len() / 8)?;
                let mut all = all;
                Rc::make_mut(&mut all)[range.clone()].copy_from_slice(&new);
                self.state.insert(variable, all);
                range.for_each(|index| self.flow.note_write((variable, index)));
                Ok(())
            }
            _ if self.is_table(pointer) => Ok(()),
            _ => {
                self.remark_output(pointer, scalars)?;
                let leaves = self.leaves(pointer.place)?;
                leaves.into_iter().zip(scalars).try_for_each(|(leaf, &value)| self.store_leaf(pointer, leaf, value))
            }
        }
    }

    fn remark_output(&mut self, pointer: &Pointer, scalars: &[Value]) -> Result<()> {
        // A large copy goes piece by piece, and any piece may be one that was never written.
        if self.options.remarks && pointer.is_in_buffer() && self.variables.large_copies == 0 {
            self.in_each_memory(pointer, Access::Write, None, |this, memory| {
                this.remark(Remark::Output(memory, scalars.to_vec()));
                Ok(None)
            })?;
        }
        Ok(())
    }

    /// The scalars of a variable that is not in memory, and those that the pointer may mean.
    fn held(&mut self, pointer: &Pointer) -> Result<(Scalars, std::ops::Range<usize>)> {
        let all = match &pointer.base {
            Base::Values(variable) => self.state.get(variable).cloned(),
            Base::Input(scalars) => Some(scalars.clone()),
            _ => None,
        };
        let count = match pointer.terms.first() {
            Some(term) => term.count.map_or(1, u64::from),
            None => self.shapes.get(pointer.pointee())?.scalars,
        };
        let range = pointer.place.offset as usize..pointer.place.offset.saturating_add(count) as usize;
        let all = all.filter(|all| all.get(range.clone()).is_some());
        Ok((all.ok_or_else(|| self.invalid("reaches outside the life or the bounds of a variable"))?, range))
    }

    fn load_leaf(&mut self, pointer: &Pointer, leaf: Leaf) -> Result<Value> {
        let ty = stored(leaf.ty);
        let value = self.in_each_memory(pointer, Access::Read, Some(ty), |this, memory| {
            let address = this.address(pointer, memory, leaf)?;
            // To a checker it is a plain load, which may race.
            let coherent = leaf.coherent && pointer.is_in_buffer() && !this.options.remarks;
            let op = if coherent { Op::Atomic(Atomic::Load, address) } else { Op::Load(address) };
            Ok(Some(this.builder().define(ty, op)))
        })?;
        let mut b = self.builder();
        let zero = b.constant(ty, 0);
        let value = value.unwrap_or(zero);
        Ok(if leaf.ty == Type::Bool { b.compare(Compare::Ne, value, zero) } else { value })
    }

    fn store_leaf(&mut self, pointer: &Pointer, leaf: Leaf, mut value: Value) -> Result<()> {
        if leaf.ty == Type::Bool {
            let mut b = self.builder();
            let (one, zero) = (b.u32(1), b.u32(0));
            value = b.select(value, one, zero);
        }
        self.in_each_memory(pointer, Access::Write, None, |this, memory| {
            let address = this.address(pointer, memory, leaf)?;
            this.emit(Stmt::Store(address, value));
            Ok(None)
        })?;
        Ok(())
    }

    pub(super) fn address(&mut self, pointer: &Pointer, memory: MemoryId, leaf: Leaf) -> Result<Address> {
        self.spend(1 + pointer.terms.len())?;
        if let Some(index) = pointer.bytes.filter(|_| pointer.is_on_bus()) {
            let terms = [&[Term { index, stride: 1, count: None }], &pointer.terms[..]].concat();
            return Ok(Address { memory, offset: leaf.offset, terms });
        }
        let size = stored(leaf.ty).bytes();
        if !leaf.offset.is_multiple_of(size.into()) || pointer.terms.iter().any(|term| term.stride % size != 0) {
            return Err(self.invalid(format_args!("reaches a value of {size} bytes that is not aligned to its size")));
        }
        let mut terms = pointer.terms.clone();
        if let Some(bytes) = pointer.bytes {
            let index = self.builder().binary_with(Binary::LShr, bytes, size.ilog2().into());
            terms.push(Term { index, stride: size, count: None });
        }
        Ok(Address { memory, offset: leaf.offset, terms })
    }

    pub fn array_length(&mut self, inst: &Instruction) -> Result<()> {
        let pointer = self.pointer(inst.word(2)?)?;
        let array = self.part(pointer.place, inst.word(3)?.into())?;
        if pointer.is_on_bus() {
            return Err(self.invalid("is given a buffer device address, which has no length"));
        }
        if !pointer.is_in_buffer() || !matches!(self.program.ty(array.ty)?, Declared::Array { len: None, .. }) {
            return Err(self.invalid("is not given the runtime array of a buffer"));
        }
        let stride = self.elements(array)?.1;
        let size = self.in_each_memory(&pointer, Access::Read, Some(Type::I64), |this, memory| {
            Ok(Some(this.builder().define(Type::I64, Op::Size(memory))))
        })?;
        let ty = self.result_scalar(inst)?;
        let mut b = self.builder();
        let size = size.unwrap_or_else(|| b.constant(Type::I64, 0));
        let size = b.binary_with(Binary::UMax, size, array.offset);
        let bytes = b.binary_with(Binary::Sub, size, array.offset);
        let length = b.binary_with(Binary::UDiv, bytes, stride);
        let length = b.binary_with(Binary::UMin, length, ty.mask());
        let length = b.convert(Convert::Truncate, ty, length);
        self.define(inst, [length])
    }
}
