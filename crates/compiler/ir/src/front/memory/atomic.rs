//! Atomics and barriers.

use gpufs_spirv::{Id, Instruction};
use spirv::{MemorySemantics, Op, Scope, StorageClass};

use super::access::Access;
use crate::front::lowerer::{Item, Lowerer};
use crate::front::{Result, unsupported};
use crate::ir::{self, Atomic, Binary, Remark, Stmt, Type, Value};

impl Lowerer<'_> {
    pub fn atomic(&mut self, inst: &Instruction) -> Result<()> {
        let (pointer, scope) = if inst.op == Op::AtomicStore { (inst.word(0)?, 1) } else { (inst.word(2)?, 3) };
        let old = match self.item(pointer)? {
            Item::Texel(texel) => {
                self.remark_release(inst, scope)?;
                Some(self.texel_atomic(texel, |this, ty, address| {
                    let atomic = this.atomic_kind(inst, ty)?;
                    Ok(this.builder().define(ty, ir::Op::Atomic(atomic, address)))
                })?)
            }
            _ => self.memory_atomic(inst, pointer, scope)?,
        };
        if inst.op == Op::AtomicStore { Ok(()) } else { self.define(inst, old.as_slice()) }
    }

    /// `scope` is the index of that word.
    fn memory_atomic(&mut self, inst: &Instruction, pointer: Id, scope: usize) -> Result<Option<Value>> {
        let pointer = self.pointer(pointer)?;
        if !pointer.is_in_buffer() && pointer.class != StorageClass::Workgroup {
            return Err(unsupported(format!("an atomic in the storage class {:?}", pointer.class)));
        }
        let [leaf] = self.leaves(pointer.place)?[..] else { return Err(unsupported("an atomic on a vector")) };
        let atomic = self.atomic_kind(inst, leaf.ty)?;
        let access = if atomic == Atomic::Load { Access::Read } else { Access::Write };
        self.remark_release(inst, scope)?;
        self.in_each_memory(&pointer, access, Some(leaf.ty), |this, memory| {
            let address = this.address(&pointer, memory, leaf)?;
            Ok(Some(this.builder().define(leaf.ty, ir::Op::Atomic(atomic, address))))
        })
    }

    fn atomic_kind(&mut self, inst: &Instruction, ty: Type) -> Result<Atomic> {
        let update = match inst.op {
            Op::AtomicLoad => return Ok(Atomic::Load),
            Op::AtomicStore => return Ok(Atomic::Exchange(self.scalar(inst, 3)?)),
            Op::AtomicExchange => return Ok(Atomic::Exchange(self.scalar(inst, 5)?)),
            Op::AtomicCompareExchange | Op::AtomicCompareExchangeWeak => {
                return Ok(Atomic::CompareExchange { new: self.scalar(inst, 6)?, expected: self.scalar(inst, 7)? });
            }
            Op::AtomicIIncrement => return Ok(Atomic::Update(Binary::Add, self.builder().constant(ty, 1))),
            Op::AtomicIDecrement => return Ok(Atomic::Update(Binary::Sub, self.builder().constant(ty, 1))),
            Op::AtomicIAdd => Binary::Add,
            Op::AtomicISub => Binary::Sub,
            Op::AtomicSMin => Binary::SMin,
            Op::AtomicUMin => Binary::UMin,
            Op::AtomicSMax => Binary::SMax,
            Op::AtomicUMax => Binary::UMax,
            Op::AtomicAnd => Binary::And,
            Op::AtomicOr => Binary::Or,
            Op::AtomicXor => Binary::Xor,
            Op::AtomicFAddEXT => Binary::FAdd,
            Op::AtomicFMinEXT => Binary::FMin,
            Op::AtomicFMaxEXT => Binary::FMax,
            op => return Err(gpufs_spirv::Error::unsupported(op).into()),
        };
        Ok(Atomic::Update(update, self.scalar(inst, 5)?))
    }

    /// `OpControlBarrier` and `OpMemoryBarrier`.
    pub fn barrier(&mut self, inst: &Instruction) -> Result<()> {
        let waits = inst.op == Op::ControlBarrier;
        let at = usize::from(waits);
        let semantics = MemorySemantics::from_bits_truncate(self.literal(inst, at + 1)? as u32);
        let device = semantics.intersects(MemorySemantics::UNIFORM_MEMORY | MemorySemantics::IMAGE_MEMORY)
            && matches!(self.scope(inst, at)?, Scope::CrossDevice | Scope::Device | Scope::QueueFamily);
        self.remark_release(inst, at)?;
        // Shaders that count on lockstep have a subgroup's memory barrier stand alone.
        if self.scope(inst, 0)? == Scope::Subgroup {
            self.remark(Remark::SubgroupBarrier);
        }
        match if waits { self.scope(inst, 0)? } else { Scope::Invocation } {
            Scope::Subgroup | Scope::Invocation => self.emit(Stmt::Fence { device }),
            Scope::Workgroup => {
                if device {
                    self.emit(Stmt::Fence { device });
                }
                self.emit(Stmt::Barrier);
            }
            scope => return Err(unsupported(format!("OpControlBarrier at {scope:?} scope"))),
        }
        Ok(())
    }

    pub fn scope(&mut self, inst: &Instruction, index: usize) -> Result<Scope> {
        Scope::from_u32(self.literal(inst, index)? as u32).ok_or_else(|| self.invalid("has an unknown scope"))
    }
}
