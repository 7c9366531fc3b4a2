//! Checks what a cooperative matrix asks of a whole subgroup. Its components are checked as any other values are.

use gpufs_ir::interp::{View, lanes};
use gpufs_ir::ir::Value;

use super::Checker;
use crate::finding::{Finding, Misuse};

impl Checker<'_, '_> {
    /// For a `Remark::Matrix`.
    pub(super) fn matrix(&mut self, place: &[Value], alignment: u32, view: &View) {
        let (first, present) = (view.active.trailing_zeros() as usize, view.active.count_ones());
        let invocation = |lane: usize| self.order.moment(view.first + lane as u32).by;
        let misplaced = |(&register, operand)| {
            let bytes = view.registers.get(register, first);
            match lanes(view.active).find(|&lane| view.registers.get(register, lane) != bytes) {
                Some(lane) => Some(Misuse::Differs { operand, other: invocation(lane) }),
                None => (!bytes.is_multiple_of(alignment.into())).then_some(Misuse::Misaligned {
                    operand,
                    bytes,
                    alignment,
                }),
            }
        };
        let absent = (present < self.subgroup_size as u32).then_some(Misuse::Absent { present });
        if let Some(misuse) = absent.or_else(|| place.iter().zip(["offset", "stride"]).find_map(misplaced)) {
            self.findings.add(Finding::Matrix { by: invocation(first), line: self.lines[self.position], misuse });
        }
    }
}
