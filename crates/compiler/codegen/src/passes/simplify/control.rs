//! Branches and loops: folding, flattening and unrolling.

use super::{Simplifier, trips};
use crate::ir::{Arm, Binary, If, Loop, Op, Origin, Space, Stmt, Unary, Value, contains, size, walk};

/// Computing both arms is cheaper than testing a mask and branching, up to about this many simple operations.
const FLATTEN_COST: usize = 12;
/// The statements that an unrolled loop may come to.
pub const UNROLL_SIZE: usize = 320;
/// The same for a loop over a private array, which may then live in registers.
const UNROLL_SIZE_FOR_ARRAYS: usize = 1000;
/// No loop is unrolled in a kernel of more statements, as compile time then counts for more.
const KERNEL_SIZE: usize = 12_000;

impl Simplifier<'_> {
    /// Runs `fill` on an empty list in a scope of its own.
    fn nested<T>(&mut self, fill: impl FnOnce(&mut Self) -> T) -> (Vec<Stmt>, T) {
        let outer = std::mem::take(&mut self.body);
        self.available.enter();
        self.known.enter();
        let result = fill(self);
        self.known.leave();
        self.available.leave();
        (std::mem::replace(&mut self.body, outer), result)
    }

    /// Whether a value can be used outside a statement that was begun when there were `mark` values.
    fn is_outer(&self, value: Value, mark: usize) -> bool {
        value.index() < mark || self.values.origin(value) != Origin::Defined
    }

    fn inline_arm(&mut self, arm: &Arm) -> Vec<Value> {
        self.list(&arm.body);
        self.get_all(&arm.yields)
    }

    pub(super) fn branch(&mut self, branch: &If) {
        let condition = self.get(branch.condition);
        let results = match self.values.as_constant(condition) {
            Some(holds) => self.inline_arm(if holds != 0 { &branch.then } else { &branch.otherwise }),
            None => {
                let mark = self.values.count();
                let [then, otherwise] = [(&branch.then, true), (&branch.otherwise, false)].map(|(arm, holds)| {
                    let (body, yields) = self.nested(|this| {
                        this.known.insert(condition, holds);
                        this.inline_arm(arm)
                    });
                    Arm { body, yields }
                });
                self.join(condition, then, otherwise, mark)
            }
        };
        self.rename(&branch.results, &results);
    }

    fn join(&mut self, condition: Value, mut then: Arm, mut otherwise: Arm, mark: usize) -> Vec<Value> {
        let cost: Option<usize> = then.body.iter().chain(&otherwise.body).map(|stmt| self.cost(stmt)).sum();
        let flatten = cost.is_some_and(|cost| cost <= FLATTEN_COST);
        if flatten {
            self.body.append(&mut then.body);
            self.body.append(&mut otherwise.body);
        }
        let pairs = std::mem::take(&mut then.yields).into_iter().zip(std::mem::take(&mut otherwise.yields));
        let mut kept = If { condition, then, otherwise, results: Vec::new() };
        let mut results = Vec::new();
        for (a, b) in pairs {
            let ty = self.values.ty(a);
            results.push(if flatten || self.is_outer(a, mark) && self.is_outer(b, mark) {
                self.pure(ty, Op::Select(condition, a, b))
            } else {
                let result = self.values.fresh(ty);
                kept.then.yields.push(a);
                kept.otherwise.yields.push(b);
                kept.results.push(result);
                result
            });
        }
        if !flatten {
            self.body.push(Stmt::If(kept));
        }
        results
    }

    /// What it costs to run a statement needlessly; `None` if that must not be done.
    fn cost(&self, stmt: &Stmt) -> Option<usize> {
        use Binary::*;
        let Stmt::Let(_, op) = stmt else { return None };
        match op {
            Op::Load(from) if self.old.memory(from.memory).space == Space::Push && from.terms.is_empty() => Some(0),
            Op::Binary(UDiv | SDiv | URem | SRem | FDiv, ..) | Op::Unary(Unary::Sqrt | Unary::InverseSqrt, _) => {
                Some(6)
            }
            Op::Unary(Unary::Not | Unary::FNeg | Unary::FAbs | Unary::Floor | Unary::Ceil | Unary::Trunc, _) => Some(1),
            // These stay as a call, in the branch that `math` puts them in.
            Op::Unary(Unary::Sin | Unary::Cos | Unary::Tan, _) => None,
            Op::Unary(..) | Op::Binary(Pow | Atan2, ..) => Some(FLATTEN_COST),
            _ => op.is_pure().then_some(1),
        }
    }

    pub(super) fn repeat(&mut self, repeat: &Loop) {
        let first = self.get_all(&repeat.first);
        let results =
            if self.should_unroll(repeat, &first) { self.unroll(repeat, first) } else { self.keep(repeat, first) };
        self.rename(&repeat.results, &results);
    }

    /// Only innermost loops are unrolled, so that their size is known.
    fn should_unroll(&mut self, repeat: &Loop, first: &[Value]) -> bool {
        if self.size > KERNEL_SIZE || contains(&repeat.body, &|stmt| matches!(stmt, Stmt::Loop(_))) {
            return false;
        }
        let indexes_private = |stmt: &Stmt| stmt.address().is_some_and(|at| self.old.is_private(at.memory));
        let budget = if contains(&repeat.body, &indexes_private) { UNROLL_SIZE_FOR_ARRAYS } else { UNROLL_SIZE };
        let body_size = size(&repeat.body).max(1);
        let first: Vec<_> = first.iter().map(|value| self.values.as_constant(*value)).collect();
        let outer = |value: Value| self.values.as_constant(self.renamed[value.index()]);
        let Some(trips) = trips::count(repeat, &self.old.values, first, outer, budget / body_size) else {
            return false;
        };
        self.size += trips * body_size;
        true
    }

    fn unroll(&mut self, repeat: &Loop, mut params: Vec<Value>) -> Vec<Value> {
        self.unrolled = true;
        loop {
            self.rename(&repeat.params, &params);
            if let Some(results) = self.list(&repeat.body) {
                return results;
            }
            params = self.get_all(&repeat.next);
        }
    }

    fn keep(&mut self, repeat: &Loop, first: Vec<Value>) -> Vec<Value> {
        walk(&repeat.body, &mut |stmt| self.note_writes(stmt));
        let mark = self.values.count();
        let mut kept = Loop { params: vec![], first: vec![], body: vec![], next: vec![], results: vec![] };
        let mut next = Vec::new();
        for ((&param, &again), first) in repeat.params.iter().zip(&repeat.next).zip(first) {
            self.renamed[param.index()] = if again == param || self.old.values.is_dead(again) {
                first
            } else {
                let param = self.values.fresh(self.values.ty(first));
                kept.params.push(param);
                kept.first.push(first);
                next.push(again);
                param
            };
        }
        (kept.body, kept.next) = self.nested(|this| match this.list(&repeat.body) {
            None => this.get_all(&next),
            Some(results) => {
                let condition = this.values.constant(crate::ir::Type::Bool, 1);
                this.body.push(Stmt::Exit { condition, results });
                next.iter().map(|value| this.values.dead(this.old.values.ty(*value))).collect()
            }
        });
        kept.results = repeat.results.iter().map(|old| self.values.fresh(self.old.values.ty(*old))).collect();
        let results = (0..kept.results.len()).map(|i| self.invariant_result(&kept, i, mark).unwrap_or(kept.results[i]));
        let results = results.collect();
        self.body.push(Stmt::Loop(kept));
        results
    }

    /// The value from before the loop that every exit gives as result `i`, if there is one.
    fn invariant_result(&self, repeat: &Loop, i: usize, mark: usize) -> Option<Value> {
        let mut live = repeat.exits().map(|(_, results)| results[i]).filter(|value| !self.values.is_dead(*value));
        live.next().filter(|value| self.is_outer(*value, mark) && live.all(|other| other == *value))
    }
}
