//! How many invocations run at once, and how they lie in registers.

use super::cost::prefers_scalars;
use super::pressure::pressure;
use super::{Shapes, has_waits};
use crate::ir::{Kernel, Op, Stmt, contains, size};
use crate::passes::lane_axis;

/// A gang is `parts` registers of `lanes` invocations each, with consecutive local indices; or one invocation alone.
#[derive(Clone, Copy, Debug)]
pub struct Gang {
    pub lanes: u32,
    pub parts: u32,
    /// The lanes in a row: a run, within one register, that a 2-D workgroup's edge never cuts.
    pub row: u32,
    pub invocations: u32,
}

/// Statements times parts, past which more parts cost more compile time than they are likely to save.
const MAX_CODE: usize = 3000;

impl Gang {
    pub fn of(kernel: &Kernel, lanes: u32, parts: u32) -> Gang {
        let invocations = kernel.invocations();
        let len = kernel.workgroup_size[lane_axis(kernel.workgroup_size)];
        let row =
            if len == invocations || !len.is_multiple_of(4) { lanes } else { lanes.min(1 << len.trailing_zeros()) };
        Gang { lanes, parts, row, invocations }
    }

    /// Several parts hide the latency of each other's operations, for as long as their values fit in registers.
    pub fn choose(kernel: &Kernel, lanes: u32, registers: u32, forced_parts: Option<u32>) -> Gang {
        let invocations = kernel.invocations();
        let with = |parts| Gang::of(kernel, lanes, parts);
        let scalar = Gang::of(kernel, 1, 1);
        if contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Let(_, Op::Subgroup(_)))) {
            return with(kernel.subgroup_size / lanes);
        }
        if let Some(parts) = forced_parts {
            return if parts == 0 { scalar } else { with(parts) };
        }
        // Every invocation may say that it has arrived, and then wait for all. On a GPU, one subgroup arrives together.
        let waits = has_waits(kernel);
        if waits && (2..=kernel.subgroup_size).contains(&invocations) {
            return with(invocations.div_ceil(lanes).next_power_of_two());
        }
        let shapes = Shapes::of(kernel, with(2));
        if invocations == 1 || prefers_scalars(kernel, with(2), &shapes) {
            return scalar;
        }
        let (pressure, code) = (pressure(kernel, &shapes), size(&kernel.body));
        // One subgroup may wait for a lock that another holds.
        let max_width = if waits { kernel.subgroup_size } else { u32::MAX };
        let fits = |gang: &Gang| {
            let padding = gang.count() * gang.width() - invocations.next_multiple_of(lanes);
            // A few spills cost less than idle units do.
            pressure * gang.parts <= registers * 3 / 2
                && code * gang.parts as usize <= MAX_CODE
                && padding * 8 <= invocations
                && gang.width() <= max_width
        };
        [4, 2].map(with).into_iter().find(fits).unwrap_or(with(1))
    }

    pub fn width(self) -> u32 {
        self.lanes * self.parts
    }

    /// Whether one instruction permutes a register's lanes as only a run can tell.
    pub fn can_twist(self) -> bool {
        self.lanes >= 8
    }

    pub fn rows(self) -> u32 {
        self.width() / self.row
    }

    /// The gangs in a workgroup.
    pub fn count(self) -> u32 {
        self.invocations.div_ceil(self.width())
    }
}
