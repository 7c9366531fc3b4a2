//! Decides where each variable lives.

use std::rc::Rc;

use gpufs_spirv::{Binding, BindingKind, Block, Global, Id, Instruction, Type as Declared};
use rustc_hash::FxHashMap;
use spirv::{Decoration, StorageClass};

use super::place::{Packing, Place};
use super::pointer::{Base, Pointer};
use crate::front::lowerer::{Item, Lowerer};
use crate::front::notes::Writes;
use crate::front::shape::stored;
use crate::front::{Error, MAX_PRIVATE_BYTES, MAX_WORKGROUP_BYTES, Result, unsupported};
use crate::ir::{Memory, MemoryId, Remark, Space};

/// A variable or a value with more scalars than this stays in memory.
pub const MAX_PROMOTED: u64 = 512;
/// No table in a module can be larger.
const MAX_TABLE_BYTES: u64 = gpufs_spirv::MAX_MODULE_BYTES as u64;

/// Where a function's or a private variable lives.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    Values,
    Memory,
    /// In memory that holds this constant.
    Table(Id),
}

#[derive(Default)]
pub struct Variables {
    /// There is no recursion, so all calls of a function share its variables.
    pointers: FxHashMap<Id, Rc<Pointer>>,
    homes: Vec<(Id, Id, Home)>,
    tables: FxHashMap<Id, MemoryId>,
    /// The memory that all workgroup blocks share.
    blocks: Option<MemoryId>,
    /// The memory behind all buffer device addresses.
    pub(super) bus: Option<MemoryId>,
    workgroup_bytes: u64,
    private_bytes: u64,
    /// Whether a variable pointer has been followed.
    pub(super) chosen: bool,
    /// How many copies are being taken apart.
    pub(super) large_copies: u32,
}

impl Lowerer<'_> {
    /// Those that are kept as values must be in the state from the start. The others wait for their first use.
    pub fn declare_private_globals(&mut self) -> Result<()> {
        let mut globals: Vec<_> =
            self.program.globals().filter(|found| found.1.class == StorageClass::Private).collect();
        globals.sort_by_key(|found| found.0);
        for (id, global) in globals {
            if self.home(id, global.pointee)? == Home::Values {
                self.global(id, global)?;
            }
        }
        Ok(())
    }

    /// Whether the notes still put each variable where this walk put it.
    pub fn variables_settled(&mut self) -> Result<bool> {
        for (id, ty, home) in std::mem::take(&mut self.variables.homes) {
            if self.home(id, ty)? != home {
                return Ok(false);
            }
        }
        match self.variables.private_bytes {
            bytes if bytes > MAX_PRIVATE_BYTES.into() => Err(Error::PrivateMemory(bytes)),
            _ => Ok(true),
        }
    }

    fn home(&mut self, id: Id, ty: Id) -> Result<Home> {
        if !self.notes.indexed.contains(&id) && self.shapes.get(ty)?.scalars <= MAX_PROMOTED {
            return Ok(Home::Values);
        }
        Ok(match self.notes.writes.get(&id) {
            Some(&Writes::Constant(constant)) => Home::Table(constant),
            _ => Home::Memory,
        })
    }

    pub fn function_variable(&mut self, inst: &Instruction) -> Result<()> {
        let Declared::Pointer { class: class @ StorageClass::Function, pointee } = *self.program.ty(inst.word(0)?)?
        else {
            return Err(self.wrong_type());
        };
        let pointer = self.local(inst.word(1)?, Global { class, pointee, initializer: inst.words.get(3).copied() })?;
        self.bind(inst.word(1)?, Item::Pointer(pointer));
        Ok(())
    }

    /// Starts the life of a function's or a private variable.
    fn local(&mut self, id: Id, variable: Global) -> Result<Rc<Pointer>> {
        let pointer = match self.variables.pointers.get(&id) {
            Some(pointer) => pointer.clone(),
            None => self.allocate(id, variable)?,
        };
        if !pointer.is_in_memory() {
            let scalars = self.unwritten(id, pointer.pointee())?;
            self.state.insert(id, scalars);
        } else if let (Base::Memory(memory), StorageClass::Function) = (&pointer.base, variable.class) {
            self.remark(Remark::Declare(*memory));
        }
        if let Some(initializer) = variable.initializer {
            let item = self.item(initializer)?;
            self.store_item(&pointer, item)?;
        }
        Ok(pointer)
    }

    fn allocate(&mut self, id: Id, Global { class, pointee, .. }: Global) -> Result<Rc<Pointer>> {
        let home = self.home(id, pointee)?;
        self.variables.homes.push((id, pointee, home));
        let (base, packing) = match home {
            Home::Values => (Base::Values(id), Packing::Scalars),
            Home::Memory => (Base::Memory(self.private_memory(id, pointee)?), Packing::Natural),
            Home::Table(constant) => (Base::Memory(self.table(constant, id)?), Packing::Natural),
        };
        Ok(self.remember(id, Pointer::new(base, class, Some(id), Place::new(pointee, packing))))
    }

    fn remember(&mut self, id: Id, pointer: Pointer) -> Rc<Pointer> {
        let pointer = Rc::new(pointer);
        self.variables.pointers.insert(id, pointer.clone());
        pointer
    }

    /// No part of a variable has the type of the whole.
    pub(super) fn is_type_of_variable(&self, variable: Id, ty: Id) -> bool {
        self.variables.pointers.get(&variable).is_some_and(|pointer| pointer.pointee() == ty)
    }

    /// Private memory for the result of the instruction `id`.
    pub(super) fn temporary(&mut self, id: Id, ty: Id) -> Result<Rc<Pointer>> {
        if let Some(pointer) = self.variables.pointers.get(&id) {
            return Ok(pointer.clone());
        }
        let base = Base::Memory(self.private_memory(id, ty)?);
        Ok(self.remember(id, Pointer::new(base, StorageClass::Function, None, Place::new(ty, Packing::Natural))))
    }

    pub fn add_memory(&mut self, name: String, space: Space) -> MemoryId {
        self.kernel.memories.push(Memory { name, space });
        MemoryId(self.kernel.memories.len() as u32 - 1)
    }

    /// The total is checked only at the end, since the variable may yet turn out to be a table.
    fn private_memory(&mut self, id: Id, ty: Id) -> Result<MemoryId> {
        let bytes = self.shapes.get(ty)?.bytes;
        if bytes > MAX_TABLE_BYTES {
            return Err(Error::PrivateMemory(bytes));
        }
        self.variables.private_bytes += bytes;
        Ok(self.add_memory(self.name(id), Space::Private { bytes: bytes as u32 }))
    }

    /// Memory that holds a constant. It takes the name of the first variable to need it.
    pub(super) fn table(&mut self, constant: Id, variable: Id) -> Result<MemoryId> {
        if let Some(&memory) = self.variables.tables.get(&constant) {
            return Ok(memory);
        }
        let ty = self.program.constant(constant)?.0;
        let leaves = self.leaves(Place::new(ty, Packing::Natural))?;
        let mut data = vec![0; self.shapes.get(ty)?.bytes as usize];
        for (leaf, bits) in leaves.into_iter().zip(self.constant_bits(constant)?) {
            let size = stored(leaf.ty).bytes() as usize;
            data[leaf.offset as usize..][..size].copy_from_slice(&bits.to_le_bytes()[..size]);
        }
        let memory = self.add_memory(self.name(variable), Space::Constant(data));
        self.variables.tables.insert(constant, memory);
        Ok(memory)
    }

    pub fn global(&mut self, id: Id, global: Global) -> Result<Rc<Pointer>> {
        if let Some(pointer) = self.variables.pointers.get(&id) {
            return Ok(pointer.clone());
        }
        let (base, packing) = match global.class {
            StorageClass::Private => return self.private_global(id, global),
            StorageClass::Input => (Base::Input(self.builtin(id, global.pointee)?), Packing::Scalars),
            StorageClass::Workgroup if self.shapes.get(global.pointee)?.has_matrices => {
                return Err(
                    self.invalid(format_args!("uses {}, a cooperative matrix in workgroup memory", self.name(id)))
                );
            }
            StorageClass::Workgroup if self.program.annotations().has(global.pointee, Decoration::Block) => {
                (Base::Memory(self.workgroup_block(id, global)?), Packing::Explicit)
            }
            StorageClass::Workgroup => {
                let bytes = self.shapes.get(global.pointee)?.bytes;
                let bytes = self.reserve_workgroup_bytes(bytes)?;
                let space = Space::Workgroup { bytes, zeroed: global.initializer.is_some() };
                (Base::Memory(self.add_memory(self.name(id), space)), Packing::Natural)
            }
            StorageClass::PushConstant => (
                Base::Memory(self.add_memory(self.block_name(id, self.entry.push.as_ref()), Space::Push)),
                Packing::Explicit,
            ),
            StorageClass::Uniform | StorageClass::StorageBuffer => (self.buffers(id, global)?, Packing::Explicit),
            StorageClass::UniformConstant => (Base::Input(self.handles_in(id, global)?), Packing::Scalars),
            class => return Err(unsupported(format!("a variable in the storage class {class:?}"))),
        };
        let mut place = Place::new(global.pointee, packing);
        place.coherent =
            [Decoration::Coherent, Decoration::Volatile].into_iter().any(|it| self.program.annotations().has(id, it));
        Ok(self.remember(id, Pointer::new(base, global.class, Some(id), place)))
    }

    fn private_global(&mut self, id: Id, global: Global) -> Result<Rc<Pointer>> {
        // Chains of variables that point at each other would recurse without bound.
        let inner = global.initializer.and_then(|initializer| self.program.global(initializer)).transpose()?;
        if inner.is_some_and(|inner| inner.class == StorageClass::Private) {
            return Err(unsupported("a variable pointer into the storage class Private"));
        }
        self.in_prologue(|this| this.local(id, global))
    }

    fn buffers(&mut self, id: Id, global: Global) -> Result<Base> {
        let (block, count) = self.program.blocks(&global);
        if !matches!(self.program.ty(block)?, Declared::Struct(_)) {
            let (name, limit) = (self.name(id), gpufs_spirv::MAX_ARRAY_BUFFERS);
            return Err(unsupported(format!("an array of buffers ({name}) that is not one row of 1 to {limit}")));
        }
        let ((set, binding), first) = (self.program.slot(id)?, MemoryId(self.kernel.memories.len() as u32));
        for element in 0..count.unwrap_or(1) {
            let bindings = &self.entry.bindings;
            let index = bindings
                .binary_search_by_key(&(set, binding, element), Binding::place)
                .map_err(|_| self.invalid("cannot take a whole buffer"))?;
            let name = match count {
                Some(_) => bindings[index].block.variable_name.clone(),
                None => self.block_name(id, Some(&bindings[index].block)),
            };
            self.add_memory(name, Space::Buffer { index: index as u32, writable: false });
        }
        Ok(count.map_or(Base::Memory(first), |count| Base::Buffers { first, count }))
    }

    fn block_name(&self, variable: Id, block: Option<&Block>) -> String {
        let unnamed = self.program.annotations().name(variable).is_empty();
        block.and_then(Block::name).filter(|_| unnamed).map_or_else(|| self.name(variable), Into::into)
    }

    /// Says whether a memory may be written, and if it is a buffer, marks it as written.
    pub fn claim_for_writing(&mut self, memory: MemoryId) -> bool {
        match &mut self.kernel.memories[memory.0 as usize].space {
            Space::Buffer { index, writable } => {
                *writable = self.entry.bindings[*index as usize].writable;
                *writable
            }
            Space::Workgroup { .. } | Space::Private { .. } | Space::Bus => true,
            Space::Push | Space::Constant(_) => false,
        }
    }

    /// Whether nothing can change what it points at while the kernel runs.
    pub(super) fn is_read_only(&self, pointer: &Pointer) -> bool {
        let Base::Memory(memory) = pointer.base else { return false };
        match self.kernel.memory(memory).space {
            Space::Buffer { index, .. } => self.entry.bindings[index as usize].kind == BindingKind::Uniform,
            Space::Push | Space::Constant(_) => true,
            Space::Workgroup { .. } | Space::Private { .. } | Space::Bus => false,
        }
    }

    fn reserve_workgroup_bytes(&mut self, bytes: u64) -> Result<u32> {
        let total = self.variables.workgroup_bytes.saturating_add(bytes);
        self.variables.workgroup_bytes = total;
        if total > MAX_WORKGROUP_BYTES.into() { Err(Error::WorkgroupMemory(total)) } else { Ok(bytes as u32) }
    }

    fn workgroup_block(&mut self, id: Id, global: Global) -> Result<MemoryId> {
        let memory = self.variables.blocks.unwrap_or_else(|| {
            // The blocks are the same bytes, so even one that is never mentioned zeroes the others.
            let is_block = |other: &Global| self.program.annotations().has(other.pointee, Decoration::Block);
            let zeroed = self.program.globals().any(|(_, other)| is_block(&other) && other.initializer.is_some());
            self.add_memory(self.name(id), Space::Workgroup { bytes: 0, zeroed })
        });
        self.variables.blocks = Some(memory);
        if let Space::Workgroup { bytes, zeroed } = self.kernel.memory(memory).space {
            let more = self.end(Place::new(global.pointee, Packing::Explicit))?.saturating_sub(bytes.into());
            let bytes = bytes + self.reserve_workgroup_bytes(more)?;
            self.kernel.memories[memory.0 as usize].space = Space::Workgroup { bytes, zeroed };
        }
        Ok(memory)
    }
}
