//! The kernel's outermost loops, over the steps of its chunk.
//!
//! A 2-D workgroup touches a short piece of many rows, which is more streams than a processor can prefetch. Where it is
//! safe and no reuse is lost, the kernel *sweeps*: the same few rows of all the steps along x, and then the next few.

use super::{Generator, Turn};
use crate::ir::{Binary, Space, Stmt, contains};
use crate::vector::{Argument, End, Odds, Predicate, Reg, Ty};

/// The bytes from one lane's place to the next, up to which an access follows a row.
const ALONG_A_ROW: u64 = 64;

impl Generator<'_> {
    pub(super) fn steps(&mut self, groups_per_step: [u32; 3]) {
        let first = [0, 1, 2].map(Argument::FirstStep).into_iter().chain([Argument::Steps]);
        let first = first.map(|argument| self.argument(argument)).collect();
        let ends = [0, 1].map(|axis| self.steps_along(axis, groups_per_step[usize::from(axis)]));
        self.sweeps = self.can_sweep();
        self.do_while(first, |this, params| {
            let (ids, left) = ([params[0], params[1], params[2]], params[3]);
            let in_row = this.w.sub(ends[0], ids[0]);
            let in_row = this.w.resize(in_row, 64);
            let run = this.w.binary(Binary::UMin, in_row, left);
            let short_run = this.w.resize(run, 32);
            let end = this.w.add(ids[0], short_run);
            if this.sweeps {
                this.sweep(ids, end)
            } else {
                this.along_x(ids, end, Self::workgroup)
            }

            let y = this.w.with(Binary::Add, ids[1], 1);
            let carry = this.w.compare(Predicate::Eq, y, ends[1]);
            let (y, carry) = (this.w.select(carry, Ty::I32.zero(), y), this.w.resize(carry, 32));
            let (z, left) = (this.w.add(ids[2], carry), this.w.sub(left, run));
            Turn::new(vec![Ty::I32.zero(), y, z, left], this.w.compare(Predicate::Ne, left, Ty::I64.zero()))
        });
    }

    fn steps_along(&mut self, axis: u8, groups_per_step: u32) -> Reg {
        let groups = self.argument(Argument::Groups(axis));
        let last_group = self.w.with(Binary::Sub, groups, 1);
        let last_step = self.w.with(Binary::UDiv, last_group, groups_per_step.into());
        self.w.with(Binary::Add, last_step, 1)
    }

    /// Runs `write` for each step from `first` to just before `end`.
    fn along_x(&mut self, first: [Reg; 3], end: Reg, write: impl FnOnce(&mut Self)) {
        self.do_while(vec![first[0]], |this, x| {
            this.group_id = [x[0], first[1], first[2]];
            write(this);
            this.end_if_cancelled();
            let next = this.w.with(Binary::Add, x[0], 1);
            Turn::new(vec![next], this.w.compare(Predicate::Ne, next, end))
        });
    }

    /// This also ends the block, in a way that LLVM cannot undo.
    pub(super) fn end_if_cancelled(&mut self) {
        let cancelled = self.w.op(Ty::I32, crate::vector::Op::Argument(Argument::Cancelled));
        let (is_wanted, outer) = (self.w.compare(Predicate::Eq, cancelled, Ty::I32.zero()), self.w.open());
        let leave = self.w.close(outer, End::Return);
        self.w.leave_unless(is_wanted, Odds::Likely, leave);
    }

    /// The gangs that lie side by side in a row of the workgroup.
    fn band(&self) -> u32 {
        (self.kernel.workgroup_size[0] / self.gang.width()).max(1)
    }

    fn can_sweep(&self) -> bool {
        let needs_tiles = |stmt: &Stmt| match stmt.address().map(|at| (at, &self.kernel.memory(at.memory).space)) {
            Some((_, Space::Workgroup { .. })) => true,
            Some((at, Space::Buffer { .. } | Space::Bus)) => {
                self.lane_stride(at).is_none_or(|stride| stride.unsigned_abs() > ALONG_A_ROW)
            }
            _ => matches!(stmt, Stmt::Loop(_) | Stmt::Barrier),
        };
        let [width, ..] = self.kernel.workgroup_size;
        (2..self.gang.invocations).contains(&width)
            && self.gang.count() > self.band()
            && self.gang.count().is_multiple_of(self.band())
            && !contains(&self.kernel.body, &needs_tiles)
    }

    fn sweep(&mut self, first: [Reg; 3], end: Reg) {
        let (band, body) = (self.band(), &self.kernel.body);
        self.count_up(Ty::I32, 1, self.gang.count() / band, |this, index| {
            let first_gang = this.w.scale(index, band.into());
            let mut gang = |this: &mut Self| {
                this.list(body);
                Vec::new()
            };
            this.along_x(first, end, |this| _ = this.gangs_from(first_gang, band, &mut gang));
            Vec::new()
        });
    }
}
