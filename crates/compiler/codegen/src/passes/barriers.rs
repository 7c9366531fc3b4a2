//! Makes every branch and loop around a barrier go the same way for the whole workgroup.
//!
//! The code generator runs such control flow once for each workgroup, outside its loops over gangs. Where the
//! condition is not known to be uniform, the workgroup goes in if any invocation would, and the others are switched
//! off by a predicate. That also gives the common `if (id >= n) return;` before a barrier the meaning it has on a GPU.

use crate::analysis::{Gang, Shape, Shapes};
use crate::ir::{
    Address, Arm, Binary, Builder, Compare, If, Kernel, Loop, Memory, MemoryId, Op, Space, Stmt, Type, Unary, Value,
    Values,
};

pub fn run(kernel: &mut Kernel, gang: Gang) {
    let flag = MemoryId(kernel.memories.len() as u32);
    kernel.memories.push(Memory { name: "any".into(), space: Space::Workgroup { bytes: 4, zeroed: false } });
    // A predicate can cost another condition its uniformity, so this repeats. Each construct changes at most once.
    loop {
        let shapes = Shapes::of(kernel, gang);
        let mut pass = Lifter { values: &mut kernel.values, shapes: &shapes, flag, changed: false };
        kernel.body = pass.list(std::mem::take(&mut kernel.body), None, &mut None);
        if !pass.changed {
            return;
        }
    }
}

struct Lifter<'a> {
    values: &'a mut Values,
    shapes: &'a Shapes,
    flag: MemoryId,
    changed: bool,
}

/// The state of a loop that invocations leave at different times.
struct Leaving {
    alive: Value,
    results: Vec<Value>,
}

impl Lifter<'_> {
    fn is_uniform(&self, condition: Value) -> bool {
        self.shapes.get(condition) == Shape::Workgroup
    }

    fn fresh_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.values.fresh(self.values.ty(*value))).collect()
    }

    fn dead_like(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|value| self.values.dead(self.values.ty(*value))).collect()
    }

    fn list(&mut self, body: Vec<Stmt>, mut active: Option<Value>, leaving: &mut Option<Leaving>) -> Vec<Stmt> {
        let mut out = Vec::new();
        for stmt in body {
            let has_barrier = stmt.has_barrier();
            match (stmt, leaving.as_mut()) {
                (Stmt::If(branch), _) if has_barrier => self.branch(branch, active, &mut out),
                (Stmt::Loop(repeat), _) if has_barrier => out.push(Stmt::Loop(self.repeat(repeat, active))),
                (Stmt::Exit { condition, results }, Some(leaving)) => {
                    self.leave(condition, &results, leaving, &mut out);
                    active = Some(leaving.alive);
                }
                (stmt, _) => out.push(self.predicated(stmt, active)),
            }
        }
        out
    }

    fn predicated(&mut self, mut stmt: Stmt, active: Option<Value>) -> Stmt {
        let Some(condition) = active else { return stmt };
        let results = stmt.results().to_vec();
        let yields = match &mut stmt {
            Stmt::Let(value, Op::Atomic(..) | Op::Subgroup(_)) => std::slice::from_mut(value),
            Stmt::If(If { results, .. }) | Stmt::Loop(Loop { results, .. }) => results,
            Stmt::Store(..) => &mut [],
            _ => return stmt,
        };
        yields.copy_from_slice(&self.fresh_like(&results));
        let then = Arm { yields: yields.to_vec(), body: vec![stmt] };
        self.only_if(condition, then, results)
    }

    fn only_if(&mut self, condition: Value, then: Arm, results: Vec<Value>) -> Stmt {
        Stmt::If(If { condition, then, otherwise: Arm { body: Vec::new(), yields: self.dead_like(&results) }, results })
    }

    /// Whether the condition holds in any invocation of the workgroup.
    fn any(&mut self, condition: Value, out: &mut Vec<Stmt>) -> Value {
        let flag = Address { memory: self.flag, offset: 0, terms: Vec::new() };
        let [no, yes] = [0, 1].map(|bits| self.values.constant(Type::I32, bits));
        let raise = self.predicated(Stmt::Store(flag.clone(), yes), Some(condition));
        out.extend([Stmt::Barrier, Stmt::Store(flag.clone(), no), Stmt::Barrier, raise, Stmt::Barrier]);
        let mut b = Builder::new(self.values, out);
        let raised = b.define(Type::I32, Op::Load(flag));
        b.compare(Compare::Ne, raised, no)
    }

    fn branch(&mut self, mut branch: If, active: Option<Value>, out: &mut Vec<Stmt>) {
        if self.is_uniform(branch.condition) {
            for arm in [&mut branch.then, &mut branch.otherwise] {
                arm.body = self.list(std::mem::take(&mut arm.body), active, &mut None);
            }
            return out.push(Stmt::If(branch));
        }
        self.changed = true;
        let opposite = Builder::new(self.values, out).unary(Unary::Not, branch.condition);
        let [then, otherwise] = [(branch.then, branch.condition), (branch.otherwise, opposite)].map(|(arm, holds)| {
            if arm.body.is_empty() {
                return arm.yields;
            }
            let inside =
                active.map_or(holds, |active| Builder::new(self.values, out).binary(Binary::And, active, holds));
            let entered = self.any(inside, out);
            let results = self.fresh_like(&branch.results);
            let arm = Arm { body: self.list(arm.body, Some(inside), &mut None), yields: arm.yields };
            out.push(self.only_if(entered, arm, results.clone()));
            results
        });
        for (i, result) in branch.results.into_iter().enumerate() {
            out.push(Stmt::Let(result, Op::Select(branch.condition, then[i], otherwise[i])));
        }
    }

    fn repeat(&mut self, mut repeat: Loop, active: Option<Value>) -> Loop {
        if repeat.exits().all(|(condition, _)| self.is_uniform(condition)) {
            repeat.body = self.list(repeat.body, active, &mut None);
            return repeat;
        }
        self.changed = true;
        let (alive, results) = (self.values.fresh(Type::Bool), self.fresh_like(&repeat.results));
        repeat.params.extend([alive].iter().chain(&results));
        repeat.first.push(active.unwrap_or_else(|| self.values.constant(Type::Bool, 1)));
        repeat.first.extend(self.dead_like(&results));
        let mut leaving = Some(Leaving { alive, results });
        repeat.body = self.list(repeat.body, Some(alive), &mut leaving);
        repeat.next.extend(leaving.into_iter().flat_map(|last| [last.alive].into_iter().chain(last.results)));
        repeat
    }

    fn leave(&mut self, condition: Value, results: &[Value], leaving: &mut Leaving, out: &mut Vec<Stmt>) {
        let mut b = Builder::new(self.values, out);
        for (kept, result) in leaving.results.iter_mut().zip(results) {
            *kept = b.select(leaving.alive, *result, *kept);
        }
        let stays = b.unary(Unary::Not, condition);
        leaving.alive = b.binary(Binary::And, leaving.alive, stays);
        let any_alive = self.any(leaving.alive, out);
        let condition = Builder::new(self.values, out).unary(Unary::Not, any_alive);
        out.push(Stmt::Exit { condition, results: leaving.results.clone() });
    }
}
