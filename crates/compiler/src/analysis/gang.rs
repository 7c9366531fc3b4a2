//! How many invocations run at once, and how they lie in registers.

use rustc_hash::FxHashSet;

use super::{Shape, Shapes};
use crate::ir::{Kernel, Op, Stmt, Value, contains, size};
use crate::passes::lane_axis;

/// A gang is `parts` registers of `lanes` invocations each, with consecutive local indices.
#[derive(Clone, Copy, Debug)]
pub struct Gang {
    pub lanes: u32,
    pub parts: u32,
    /// The lanes in a row: a run, within one register, that a 2-D workgroup's edge never cuts.
    pub row: u32,
    pub invocations: u32,
}

/// Statements times parts, past which more parts cost more compile time than they are likely to save.
const MAX_CODE: usize = 4000;

impl Gang {
    /// Several parts hide the latency of each other's operations, for as long as their values fit in registers.
    pub fn choose(kernel: &Kernel, lanes: u32, registers: u32, forced_parts: Option<u32>) -> Gang {
        let invocations = kernel.invocations();
        let len = kernel.workgroup_size[lane_axis(kernel.workgroup_size)];
        let row =
            if len == invocations || !len.is_multiple_of(4) { lanes } else { lanes.min(1 << len.trailing_zeros()) };
        let with = |parts| Gang { lanes, parts, row, invocations };
        if contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Let(_, Op::Subgroup(_)))) {
            return with(kernel.subgroup_size / lanes);
        }
        if let Some(parts) = forced_parts {
            return with(parts);
        }
        let (pressure, code) = (pressure(kernel, &Shapes::of(kernel, with(2))), size(&kernel.body));
        let fits = |gang: &Gang| {
            let padding = gang.count() * gang.width() - invocations.next_multiple_of(lanes);
            // A few spills cost less than idle units do.
            pressure * gang.parts <= registers * 3 / 2
                && code * gang.parts as usize <= MAX_CODE
                && padding * 8 <= invocations
        };
        [4, 2].map(with).into_iter().find(fits).unwrap_or(with(1))
    }

    pub fn width(self) -> u32 {
        self.lanes * self.parts
    }

    pub fn rows(self) -> u32 {
        self.width() / self.row
    }

    /// The gangs in a workgroup.
    pub fn count(self) -> u32 {
        self.invocations.div_ceil(self.width())
    }
}

/// The most vector registers that one part needs at once, in the most deeply nested loops.
fn pressure(kernel: &Kernel, shapes: &Shapes) -> u32 {
    let mut pass = Pressure { kernel, shapes, peak: (0, 0) };
    pass.list(&kernel.body, &mut FxHashSet::default(), 0);
    pass.peak.1
}

struct Pressure<'a> {
    kernel: &'a Kernel,
    shapes: &'a Shapes,
    /// A loop depth, and the registers at it.
    peak: (u32, u32),
}

impl Pressure<'_> {
    /// Walks backwards. What merely lives through a loop is not counted in it, as it can wait in memory.
    fn list(&mut self, body: &[Stmt], live: &mut FxHashSet<Value>, depth: u32) {
        for stmt in body.iter().rev() {
            stmt.results().iter().for_each(|result| _ = live.remove(result));
            match stmt {
                Stmt::Loop(repeat) => {
                    let mut inside = FxHashSet::default();
                    self.add(&mut inside, repeat.next.iter().chain(&repeat.results));
                    let mut invariants = inside.clone();
                    // The first walk finds what the loop reads from outside, which the second keeps alive all through.
                    collect_uses(&repeat.body, &mut |value| self.add(&mut invariants, [&value]));
                    crate::ir::walk(&repeat.body, &mut |stmt| {
                        let params = if let Stmt::Loop(inner) = stmt { inner.params.as_slice() } else { &[] };
                        stmt.results().iter().chain(params).for_each(|value| _ = invariants.remove(value));
                    });
                    repeat.params.iter().for_each(|param| _ = invariants.remove(param));
                    inside.extend(&invariants);
                    self.list(&repeat.body, &mut inside, depth + 1);
                    live.extend(invariants.into_iter().filter(|value| !repeat.results.contains(value)));
                    self.add(live, &repeat.first);
                }
                _ => {
                    stmt.operands(&mut |value| self.add(live, [value]));
                    stmt.bodies().for_each(|inner| self.list(inner, live, depth));
                }
            }
            self.peak = self.peak.max((depth, live.len() as u32));
        }
    }

    fn add<'v>(&self, live: &mut FxHashSet<Value>, values: impl IntoIterator<Item = &'v Value>) {
        let is_vector =
            |value: &&Value| self.shapes.get(**value) == Shape::Varying && self.kernel.values.ty(**value).bits() > 1;
        live.extend(values.into_iter().filter(is_vector));
    }
}

fn collect_uses(body: &[Stmt], visit: &mut impl FnMut(Value)) {
    crate::ir::walk(body, &mut |stmt| stmt.operands(&mut |value| visit(*value)));
}
