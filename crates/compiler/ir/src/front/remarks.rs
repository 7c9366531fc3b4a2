//! Tells a checker what the IR would otherwise lose. Without `Options::remarks`, none of this adds anything.

use gpufs_spirv::{Id, Instruction, Language};
use spirv::{MemorySemantics, Op, Scope};

use super::Result;
use super::hazards::at_least;
use super::lowerer::{Lowerer, Scalars};
use crate::ir::{self, Binary, Cause, Reach, Remark, Stmt, Subgroup, Type, Unary, Value};

impl Lowerer<'_> {
    pub fn is_wgsl(&self) -> bool {
        self.program.language() == Some(Language::Wgsl)
    }

    pub fn remark(&mut self, remark: Remark) {
        if self.options.remarks {
            self.emit(Stmt::Remark(remark));
        }
    }

    /// The release that the scope at word `at`, and the semantics after it, ask for.
    pub fn remark_release(&mut self, inst: &Instruction, at: usize) -> Result<()> {
        use MemorySemantics as Semantics;
        if !self.options.remarks {
            return Ok(());
        }
        let semantics = Semantics::from_bits_truncate(self.literal(inst, at + 1)? as u32);
        let buffers = semantics.intersects(Semantics::UNIFORM_MEMORY | Semantics::IMAGE_MEMORY);
        // Older compilers give their barriers no order, and `barrier()` no memory either.
        let is_barrier = matches!(inst.op, Op::ControlBarrier | Op::MemoryBarrier);
        let is_bare = inst.op == Op::ControlBarrier && semantics.is_empty();
        let workgroup_memory = is_bare || semantics.contains(Semantics::WORKGROUP_MEMORY);
        let releases = semantics
            .intersects(Semantics::RELEASE | Semantics::ACQUIRE_RELEASE | Semantics::SEQUENTIALLY_CONSISTENT)
            || is_barrier && !semantics.contains(Semantics::ACQUIRE);
        let reach = match self.scope(inst, at)? {
            _ if !releases => return Ok(()),
            _ if is_bare => Reach::Workgroup,
            Scope::Invocation => return Ok(()),
            Scope::Subgroup => Reach::Subgroup,
            Scope::Workgroup => Reach::Workgroup,
            // No barrier of WGSL's reaches further, whichever scope its compiler wrote.
            _ if self.is_wgsl() => Reach::Workgroup,
            _ => Reach::Device,
        };
        self.remark(Remark::Release { reach, workgroup_memory, buffers });
        Ok(())
    }

    /// What a variable that is kept as values holds at the start of its life.
    pub fn unwritten(&mut self, variable: Id, ty: Id) -> Result<Scalars> {
        let scalars = self.uninitialised(ty)?;
        if !self.options.remarks {
            return Ok(scalars);
        }
        let cause = Cause::Unwritten { name: self.name(variable), is_part: scalars.len() > 1 };
        Ok(scalars.iter().map(|&like| self.undefined(like, &cause)).collect())
    }

    fn undefined(&mut self, like: Value, cause: &Cause) -> Value {
        self.kernel.values.undefined(self.kernel.values.ty(like), cause)
    }

    fn undefine(&mut self, scalars: &mut [Value], conditions: &[Value], cause: &Cause) {
        for (scalar, &condition) in scalars.iter_mut().zip(conditions.iter().cycle()) {
            if self.kernel.values.as_constant(condition) != Some(0) {
                let undefined = self.undefined(*scalar, cause);
                *scalar = self.builder().select(condition, undefined, *scalar);
            }
        }
    }

    /// Makes `scalars` undefined unless `index` is below `len`, the length of `vector`.
    pub fn check_component(&mut self, scalars: &mut [Value], vector: Option<Id>, index: Value, len: usize) {
        if self.options.remarks {
            let stray = at_least(&mut self.builder(), index, len as u64);
            let name = vector.map_or("a vector".into(), |id| self.name(id));
            self.undefine(scalars, &[stray], &Cause::Component(name, self.line));
        }
    }

    /// Makes `scalars` undefined unless `lane` is an active lane.
    pub fn check_lane(&mut self, scalars: &mut [Value], lane: Value) {
        if !self.options.remarks {
            return;
        }
        let lanes = self.kernel.subgroup_size;
        let b = &mut self.builder();
        let (always, outside) = (b.bool(true), at_least(b, lane, lanes.into()));
        let is_active = b.define(Type::Bool, ir::Op::Subgroup(Subgroup::Shuffle { value: always, lane }));
        let is_inactive = b.unary(Unary::Not, is_active);
        let absent = b.binary(Binary::Or, outside, is_inactive);
        let cause = Cause::Arithmetic("a read of a lane that is inactive or outside the subgroup", self.line);
        self.undefine(scalars, &[absent], &cause);
    }

    /// Makes an instruction's result undefined where its operands give it none.
    pub fn check_arithmetic(&mut self, inst: &Instruction, scalars: &mut [Value]) -> Result<()> {
        if self.options.remarks {
            for (what, conditions) in self.hazards(inst, scalars)? {
                self.undefine(scalars, &conditions, &Cause::Arithmetic(what, self.line));
            }
        }
        Ok(())
    }
}
