//! Reads, writes and atomics through a pointer that may be out of bounds.

use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::{Id, Scalar, Type};
use spirv::{Capability, GlslStd450Op, Op};

use super::Pass;
use crate::shader::declare;

impl Pass<'_> {
    /// An instruction that is no access stays as it is.
    pub(super) fn access(&mut self, inst: &Inst) {
        use Op::*;
        match inst.op {
            Load | ArrayLength => self.read(inst),
            Store | AtomicStore => self.write(inst.word(0), inst.clone()),
            CopyMemory => self.copy(inst),
            op if gpufs_spirv::is_atomic(op) => self.branch(inst),
            ExtInst if inst.word(3) == GlslStd450Op::Modf as u32 => self.split(inst, GlslStd450Op::ModfStruct),
            ExtInst if inst.word(3) == GlslStd450Op::Frexp as u32 => self.split(inst, GlslStd450Op::FrexpStruct),
            _ => self.code.push(inst.clone()),
        }
    }

    fn read(&mut self, inst: &Inst) {
        let (ty, bounds) = (inst.word(0), self.bounds(inst.word(2)));
        let can_select = matches!(self.program.ty(ty), Ok(Type::Scalar(_) | Type::Vector { .. }));
        match bounds.inside {
            Some(inside) if can_select && !bounds.is_wild && self.can_compute(ty) => {
                let (value, zero) = (self.code.value(inst.op, ty, inst.rest(2)), self.code.null(ty));
                self.select([ty, inst.word(1)], inside, value, zero);
            }
            _ => self.branch(inst),
        }
    }

    /// For an instruction that has a result, and then its pointer.
    fn branch(&mut self, inst: &Inst) {
        let (ty, inside) = (inst.word(0), self.bounds(inst.word(2)).inside);
        let Some(inside) = inside.filter(|_| self.can_compute(ty)) else { return self.code.push(inst.clone()) };
        let zero = self.code.null(ty);
        self.code.either([ty, inst.word(1)], inside, |code| code.value(inst.op, ty, inst.rest(2)), zero);
    }

    pub(super) fn write(&mut self, pointer: Id, inst: Inst) {
        let inside = self.bounds(pointer).inside;
        self.code.when(inside, |code| code.push(inst));
    }

    fn copy(&mut self, inst: &Inst) {
        let (target, source) = (inst.word(0), inst.word(1));
        let [writes, reads] = [target, source].map(|pointer| self.bounds(pointer).inside);
        let copies = self.code.both(writes, reads);
        self.code.when(copies, |code| code.push(inst.clone()));
        if let Some((reads, (_, ty))) = reads.zip(self.pointee(target))
            && self.can_compute(ty)
        {
            let (ty, strays) = (self.stored_type(ty), self.code.test(Op::LogicalNot, &[reads]));
            let (clears, zero) = (self.code.both(writes, Some(strays)), self.code.null(ty));
            self.code.when(clears, |code| code.statement(Op::Store, &[target, zero]));
        }
    }

    /// `Modf` and `Frexp` store their second result. The `sibling` of each gives both.
    fn split(&mut self, inst: &Inst, sibling: GlslStd450Op) {
        let (ty, pointer) = (inst.word(0), inst.word(5));
        let Some((_, (_, second))) = self.bounds(pointer).inside.zip(self.pointee(pointer)) else {
            return self.code.push(inst.clone());
        };
        let pair = self.code.new_type(Op::TypeStruct, &[ty, second]);
        let both = self.code.value(Op::ExtInst, pair, &[inst.word(2), sibling as u32, inst.word(4)]);
        self.code.statement(Op::CompositeExtract, &[ty, inst.word(1), both, 0]);
        let second = self.code.value(Op::CompositeExtract, second, &[both, 1]);
        self.write(pointer, Inst::new(Op::Store, &[pointer, second]));
    }

    /// Of scalars or vectors. Before SPIR-V 1.4, a vector takes a condition for each component.
    pub(super) fn select(&mut self, [ty, result]: [Id; 2], condition: Id, chosen: Id, otherwise: Id) {
        let condition = match self.program.ty(ty) {
            Ok(&Type::Vector { len, .. }) => splat(self.code, condition, len),
            _ => condition,
        };
        self.code.statement(Op::Select, &[ty, result, condition, chosen, otherwise]);
    }

    /// A module may have numbers of 8 or 16 bits only to load and store them. To put a zero in their place takes a
    /// further capability. On a GPU that lacks it, they are read from the element that stands in.
    fn can_compute(&mut self, ty: Id) -> bool {
        let capability = match self.program.ty(ty) {
            Ok(Type::Scalar(Scalar::Float { bits: 16 })) => Capability::Float16,
            Ok(Type::Scalar(Scalar::Signed { bits: 16 } | Scalar::Unsigned { bits: 16 })) => Capability::Int16,
            Ok(Type::Scalar(Scalar::Signed { bits: 8 } | Scalar::Unsigned { bits: 8 })) => Capability::Int8,
            Ok(_) if self.is_handle(ty) => return false,
            Ok(Type::Struct(members)) => return members.iter().all(|&member| self.can_compute(member)),
            Ok(other) => return other.part(0).is_none_or(|part| self.can_compute(part)),
            Err(_) => return false,
        };
        declare(self.adapter, self.code, capability)
    }
}

pub(super) fn splat(code: &mut Editor, condition: Id, len: u32) -> Id {
    let bool = code.bool();
    let vector = code.ty(Op::TypeVector, &[bool, len]);
    code.value(Op::CompositeConstruct, vector, &vec![condition; len as usize])
}
