//! The kernel's outermost loops, over the steps of its chunk.
//!
//! A 2-D workgroup touches a short piece of many rows, which is more streams than a processor can prefetch. Where it is
//! safe and no reuse is lost, the kernel *sweeps*: the same few rows of all the steps along x, and then the next few.

use super::Generator;
use super::text::{Odds, Reg, Ty};
use crate::ir::{Space, Stmt, contains};

/// The bytes from one lane's place to the next, up to which an access follows a row.
const ALONG_A_ROW: u64 = 64;

impl Generator<'_> {
    pub(super) fn steps(&mut self, groups_per_step: [u32; 3]) {
        let (first, count) = self.frame.steps(&mut self.w);
        let header = self.w.open_loop([first[0], first[1], first[2], count].into());
        let (ids, left) = ([0, 1, 2].map(|axis| header.phis[axis]), header.phis[3]);
        let ends = [0, 1, 2].map(|axis| self.frame.steps_along(&mut self.w, axis, groups_per_step[axis]));
        let in_row = self.w.sub(ends[0], ids[0]);
        let in_row = self.w.resize(in_row, 64);
        let run = self.w.intrinsic("umin", &[in_row, left]);
        let short_run = self.w.resize(run, 32);
        let end = self.w.add(ids[0], short_run);
        self.sweeps = self.can_sweep();
        if self.sweeps {
            self.sweep(ids, end);
        } else {
            self.along_x(ids, end, Self::workgroup);
        }

        let y = self.w.add(ids[1], Ty::I32.constant(1));
        let carry = self.w.icmp("eq", y, ends[1]);
        let (y, carry) = (self.w.select(carry, Ty::I32.zero(), y), self.w.resize(carry, 32));
        let (z, left) = (self.w.add(ids[2], carry), self.w.sub(left, run));
        let again = self.w.icmp("ne", left, Ty::I64.zero());
        self.w.close_loop(&header, vec![Ty::I32.zero(), y, z, left], again, Odds::Unknown, self.end);
    }

    /// Runs `write` for each step from `first` to just before `end`.
    fn along_x(&mut self, first: [Reg; 3], end: Reg, write: impl FnOnce(&mut Self)) {
        let header = self.w.open_loop(vec![first[0]]);
        self.group_id = [header.phis[0], first[1], first[2]];
        write(self);
        self.end_if_cancelled();
        let next = self.w.add(header.phis[0], Ty::I32.constant(1));
        let again = self.w.icmp("ne", next, end);
        self.w.repeat_while(&header, vec![next], again);
    }

    /// This also ends the block, in a way that LLVM cannot undo.
    pub(super) fn end_if_cancelled(&mut self) {
        let wanted = self.frame.poll(&mut self.w);
        self.end_unless(wanted);
    }

    pub(super) fn end_unless(&mut self, wanted: Reg) {
        let goes_on = self.w.label();
        self.w.branch(wanted, Odds::Likely, goes_on, self.end);
        self.w.start(goes_on);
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
            this.along_x(first, end, |this| this.gangs_from(first_gang, band, &mut |this| this.list(body)));
        });
    }
}
