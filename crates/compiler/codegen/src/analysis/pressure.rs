//! Estimates the vector registers that a kernel keeps busy.

use rustc_hash::FxHashSet;

use super::{Shape, Shapes};
use crate::ir::{Kernel, Loop, Stmt, Type, Value, walk};

/// The registers that one part needs at once, in the most deeply nested loops.
///
/// What a loop only reads counts half, since an instruction can take it from memory. So does all in a kernel with no
/// loop, whose long chains of operations gain more from another part than they lose to spills.
pub fn pressure(kernel: &Kernel, shapes: &Shapes) -> u32 {
    let mut pass = Pressure { kernel, shapes, peak: (0, 0) };
    pass.list(&kernel.body, &mut FxHashSet::default(), 0, 0);
    let (depth, registers) = pass.peak;
    if depth == 0 { registers / 2 } else { registers }
}

struct Pressure<'a> {
    kernel: &'a Kernel,
    shapes: &'a Shapes,
    /// A loop depth, and the registers at it.
    peak: (u32, u32),
}

impl Pressure<'_> {
    /// Walks backwards. What merely lives through a loop is not counted in it, as it can wait in memory.
    fn list(&mut self, body: &[Stmt], live: &mut FxHashSet<Value>, depth: u32, bias: i32) {
        for stmt in body.iter().rev() {
            stmt.results().iter().for_each(|result| _ = live.remove(result));
            match stmt {
                Stmt::Loop(repeat) if !stmt.has_barrier() => self.repeat(repeat, live, depth),
                _ => {
                    stmt.operands(&mut |value| self.add(live, [value]));
                    stmt.bodies().for_each(|inner| self.list(inner, live, depth, bias));
                }
            }
            self.peak = self.peak.max((depth, (live.len() as u32).saturating_add_signed(bias)));
        }
    }

    fn repeat(&mut self, repeat: &Loop, live: &mut FxHashSet<Value>, depth: u32) {
        let mut inside = FxHashSet::default();
        self.add(&mut inside, &invariants(repeat));
        live.extend(&inside);
        self.add(live, &repeat.first);
        let diverges = repeat.exits().any(|(condition, _)| !self.shapes.get(condition).is_uniform());
        let mask_and_results = if diverges { 1 + repeat.results.len() } else { 0 };
        let bias = mask_and_results as i32 - inside.len() as i32 / 2;
        self.add(&mut inside, &repeat.next);
        self.list(&repeat.body, &mut inside, depth + 1, bias);
    }

    fn add<'v>(&self, live: &mut FxHashSet<Value>, values: impl IntoIterator<Item = &'v Value>) {
        let is_vector = |value| self.shapes.get(value) == Shape::Varying && self.kernel.values.ty(value) != Type::Bool;
        live.extend(values.into_iter().filter(|value| is_vector(**value)));
    }
}

/// What the loop reads from outside.
fn invariants(repeat: &Loop) -> Vec<Value> {
    let (mut used, mut defined) = (Vec::new(), repeat.params.iter().copied().collect::<FxHashSet<_>>());
    walk(&repeat.body, &mut |stmt| {
        stmt.operands(&mut |value| used.push(*value));
        defined.extend(stmt.results());
        if let Stmt::Loop(inner) = stmt {
            defined.extend(&inner.params);
        }
    });
    used.retain(|value| !defined.contains(value));
    used
}
