//! Loads, stores and copies of whole values. Large ones go from memory to memory, in loops.

use std::rc::Rc;

use gpufs_spirv::{Constant, Id, Instruction, Type as Declared};
use spirv::{MemoryAccess, Op, StorageClass};

use super::place::{Packing, Place};
use super::pointer::{Base, Pointer};
use super::variable::MAX_PROMOTED;
use crate::front::Result;
use crate::front::lowerer::{Item, Lowerer};
use crate::front::notes::Writes;
use crate::ir::{Binary, Compare, Loop, Stmt, Type, Value};

/// A copy of more scalars than this is a loop.
const MAX_UNROLLED: u64 = 32;

impl Lowerer<'_> {
    /// `rest` is what follows it in its block.
    pub fn load_instruction(&mut self, inst: &Instruction, rest: &[Instruction]) -> Result<()> {
        let id = inst.word(1)?;
        let source = self.source(inst.word(2)?, inst.rest(3))?;
        let scalars = self.shapes.get(source.pointee())?.scalars;
        let large = source.is_in_memory() && scalars > MAX_UNROLLED;
        if large && (self.is_read_only(&source) || self.is_only_stored(id, rest)) {
            self.bind(id, Item::Stored(source));
        } else if large && scalars > MAX_PROMOTED {
            let snapshot = self.temporary(id, source.pointee())?;
            self.copy(&snapshot, Some(&source))?;
            self.bind(id, Item::Stored(snapshot));
        } else {
            let scalars = self.load(&source)?;
            self.define(inst, scalars)?;
        }
        Ok(())
    }

    pub fn copy_memory(&mut self, inst: &Instruction) -> Result<()> {
        // Where the memory operands come twice, the second lot are the source's.
        let with_a_word =
            MemoryAccess::ALIGNED | MemoryAccess::MAKE_POINTER_AVAILABLE | MemoryAccess::MAKE_POINTER_VISIBLE;
        let first = inst.rest(2);
        let second = first.first().and_then(|mask| first.get(1 + (mask & with_a_word.bits()).count_ones() as usize..));
        let operands = second.filter(|words| !words.is_empty()).unwrap_or(first);
        let (target, source) = (self.pointer(inst.word(0)?)?, self.source(inst.word(1)?, operands)?);
        self.store_item(&target, Item::Stored(source))
    }

    /// A pointer to load through, with the instruction's memory operands applied.
    pub fn source(&mut self, id: Id, operands: &[u32]) -> Result<Rc<Pointer>> {
        let mut pointer = self.pointer(id)?;
        let access = MemoryAccess::from_bits_truncate(operands.first().copied().unwrap_or(0));
        if access.intersects(MemoryAccess::VOLATILE | MemoryAccess::MAKE_POINTER_VISIBLE) {
            Rc::make_mut(&mut pointer).place.coherent = true;
        }
        Ok(pointer)
    }

    /// Whether the only use of a value is a store that comes before anything else can write.
    fn is_only_stored(&self, mut id: Id, mut rest: &[Instruction]) -> bool {
        while let [next, after @ ..] = rest
            && self.flow.is_used_once(id)
        {
            match (next.op, &*next.words) {
                (Op::Store, [_, value, ..]) => return *value == id,
                (Op::CopyLogical, &[_, copy, value]) if value == id => id = copy,
                (Op::AccessChain | Op::Line, _) => {}
                _ => break,
            }
            rest = after;
        }
        false
    }

    pub fn store_item(&mut self, target: &Pointer, item: Item) -> Result<()> {
        let whole = target.variable.is_some_and(|variable| self.is_type_of_variable(variable, target.pointee()));
        let writes = match item {
            Item::Constant(id) if whole && self.program.constant(id)?.0 == target.pointee() => Writes::Constant(id),
            _ => Writes::Various,
        };
        self.note_variable_write(target, writes);
        let large = target.is_in_memory() && self.shapes.get(target.pointee())?.scalars > MAX_UNROLLED;
        match item {
            _ if self.is_table(target) => Ok(()),
            Item::Stored(source) => self.copy(target, Some(&source)),
            Item::Constant(id) if large => match self.program.constant(id)? {
                (_, Constant::Zero) => self.copy(target, None),
                (ty, _) => {
                    let base = Base::Memory(self.table(id, id)?);
                    let table = Pointer::new(base, StorageClass::Private, None, Place::new(ty, Packing::Natural));
                    self.copy(target, Some(&table))
                }
            },
            item => {
                let scalars = self.flatten(item)?;
                self.write(target, &scalars)
            }
        }
    }

    /// The two may differ in layout. With no `source`, it writes zeroes.
    fn copy(&mut self, target: &Pointer, source: Option<&Pointer>) -> Result<()> {
        let in_memory = target.is_in_memory() && source.is_none_or(Pointer::is_in_memory);
        if !in_memory || self.shapes.get(target.pointee())?.scalars <= MAX_UNROLLED {
            let scalars = match source {
                Some(source) => self.load(source)?,
                None => {
                    let types = self.shapes.scalar_types(target.pointee())?;
                    types.iter().map(|&ty| self.kernel.values.constant(ty, 0)).collect()
                }
            };
            return self.write(target, &scalars);
        }
        self.variables.large_copies += 1;
        self.copy_parts(target, source)?;
        self.variables.large_copies -= 1;
        Ok(())
    }

    fn copy_parts(&mut self, target: &Pointer, source: Option<&Pointer>) -> Result<()> {
        self.spend(4)?;
        match self.program.ty(target.pointee())? {
            Declared::Struct(members) => (0..members.len() as u64).try_for_each(|index| {
                let mut member = |whole: &Pointer| self.part(whole.place, index).map(|place| whole.at(place));
                let (target, source) = (member(target)?, source.map(member).transpose()?);
                self.copy(&target, source.as_ref())
            }),
            &Declared::Array { len: Some(len @ ..=0xffff_ffff), .. } => self.copy_elements(target, source, len),
            matrix @ Declared::CooperativeMatrix(_) => {
                self.copy_elements(target, source, self.shapes.parts(matrix).unwrap_or(0))
            }
            _ => Err(self.invalid("takes the whole of a runtime array")),
        }
    }

    fn copy_elements(&mut self, target: &Pointer, source: Option<&Pointer>, len: u64) -> Result<()> {
        self.count_to(len, |this, index| {
            let mut element = |whole: &Pointer| this.element(whole.clone(), index, Some(len));
            let (target, source) = (element(target)?, source.map(element).transpose()?);
            this.copy(&target, source.as_ref())
        })
    }

    fn count_to(&mut self, len: u64, turn: impl FnOnce(&mut Self, Value) -> Result<()>) -> Result<()> {
        let (index, mut body) = (self.kernel.values.fresh(Type::I32), Vec::new());
        let next = self.appending_to(&mut body, |this| {
            let mut b = this.builder();
            let len = b.constant(Type::I32, len);
            let condition = b.compare(Compare::ULe, len, index);
            this.emit(Stmt::Exit { condition, results: Vec::new() });
            turn(this, index)?;
            Ok(this.builder().binary_with(Binary::Add, index, 1))
        })?;
        let first = vec![self.builder().u32(0)];
        self.emit(Stmt::Loop(Loop { params: vec![index], first, body, next: vec![next], results: Vec::new() }));
        Ok(())
    }

    /// `OpCompositeExtract` from a value that was left in memory.
    pub fn extract_stored(&mut self, inst: &Instruction, whole: &Pointer) -> Result<()> {
        let place = inst.rest(3).iter().try_fold(whole.place, |place, &index| self.part(place, index.into()))?;
        if self.shapes.get(place.ty)?.scalars > MAX_UNROLLED {
            self.bind(inst.word(1)?, Item::Stored(Rc::new(whole.at(place))));
            return Ok(());
        }
        let scalars = self.load(&whole.at(place))?;
        self.define(inst, scalars)
    }

    /// Which of a value's scalars the part at `path` has.
    pub fn scalar_range(&mut self, ty: Id, path: &[u32]) -> Result<std::ops::Range<usize>> {
        let whole = Place::new(ty, Packing::Scalars);
        let part = path.iter().try_fold(whole, |place, &index| self.part(place, index.into()))?;
        Ok(part.offset as usize..part.offset.saturating_add(self.shapes.get(part.ty)?.scalars) as usize)
    }
}
