//! Bounds checks that are made once for a whole loop.
//!
//! A small counted loop is written twice. One test before it decides whether it is short, and whether the places that
//! its counter steps through all lie inside their memories. Then it runs with no check on those, and no look at the
//! cancel flag until it ends.

use rustc_hash::FxHashSet;

use super::super::Generator;
use super::super::text::{Reg, Ty};
use crate::analysis::Counted;
use crate::ir::{Address, Binary, Compare, Loop, Op, Stmt, Type, Value, size, walk};

const MAX_BODY: usize = 150;
/// In a larger kernel compile time counts for more.
const MAX_KERNEL: usize = 1500;
/// The work between two looks at the cancel flag. A unit is one statement, or at worst about 10 ns.
const MAX_WORK: u32 = 1 << 20;
/// An access that misses every cache, or that another core contends for.
const MISS: u32 = 16;

/// Of the arithmetic that makes an index.
const MAX_DEPTH: u32 = 5;

/// An index in the loop's first turn, and what each turn adds to it.
#[derive(Clone, Copy)]
struct Course {
    first: Reg,
    step: Reg,
}

impl<'a> Generator<'a> {
    /// The test, and the accesses that it clears. `None` if there are none.
    pub(in crate::codegen) fn check_loop(&mut self, repeat: &'a Loop) -> Option<(Reg, FxHashSet<(&'a Address, Type)>)> {
        let mut work =
            Some(size(&repeat.body)).filter(|statements| *statements <= MAX_BODY && self.size <= MAX_KERNEL)? as u32;
        let counted = Counted::of(repeat, &self.kernel.values, &self.shapes)?;
        let (counter, mut changing) =
            (repeat.params[counted.counter], FxHashSet::from_iter(repeat.params.iter().copied()));
        let mut accesses = Vec::new();
        walk(&repeat.body, &mut |stmt| {
            changing.extend(stmt.results());
            work += match stmt.address() {
                Some(address) if self.is_one_place(address) && !stmt.synchronises() => MISS,
                None if !stmt.synchronises() => 0,
                _ => MISS * self.gang.width(),
            };
            if let Stmt::Let(value, Op::Load(address)) | Stmt::Store(address, value) = stmt
                && self.is_one_place(address)
                && !self.kernel.is_private(address.memory)
                && !self.kernel.is_bus(address.memory)
                && address.offset < 1 << 31
            {
                accesses.push((address, self.ty(*value)));
            }
        });
        let [first, limit] = [repeat.first[counted.counter], counted.limit].map(|value| self.scalar(value));
        let mut is_easy = self.w.icmp(if counted.less == Compare::SLt { "sle" } else { "ule" }, first, limit);
        let turns = self.w.sub(limit, first);
        is_easy = self.also_below(is_easy, turns, Ty::I64.constant((MAX_WORK / work).into()));
        let steps = self.w.saturating_sub(turns, 1);
        let steps = self.w.resize(steps, 64);

        let mut cleared = FxHashSet::default();
        for (address, ty) in accesses {
            if let [term] = &address.terms[..]
                && self.ty(term.index) == Type::I32
                && let Some(course) = self.course(term.index, (counter, first), &changing, MAX_DEPTH)
            {
                // The last index is worked out in 64 bits, so none before it has wrapped around.
                let [first, step] = [course.first, course.step].map(|reg| self.w.resize(reg, 64));
                let way = self.binary(Binary::Mul, Type::I64, steps, step);
                let last = self.w.add(first, way);
                let limit = self.index_limit(address.memory, term, address.offset + u64::from(ty.bytes()));
                // Accesses a constant apart share a pointer, so no wrap-around may lie between them either.
                let limit = self.w.at_start(|w| w.at_most(limit, 1 << 31));
                is_easy = self.also_below(is_easy, last, limit);
                cleared.insert((address, ty));
            }
        }
        (!cleared.is_empty()).then_some((is_easy, cleared))
    }

    /// `counter` comes with its first value.
    fn course(
        &mut self,
        value: Value,
        counter: (Value, Reg),
        changing: &FxHashSet<Value>,
        depth: u32,
    ) -> Option<Course> {
        if value == counter.0 {
            return Some(Course { first: counter.1, step: Ty::I32.constant(1) });
        }
        if !changing.contains(&value) {
            return self
                .shapes
                .get(value)
                .is_uniform()
                .then(|| Course { first: self.scalar(value), step: Ty::I32.zero() });
        }
        let &Op::Binary(op @ (Binary::Add | Binary::Mul), a, b) = self.definitions[value.index()]? else { return None };
        let [a, b] = [a, b].map(|operand| self.course(operand, counter, changing, depth.checked_sub(1)?));
        let (a, b) = a.zip(b)?;
        let [x, y] = match op {
            Binary::Add => [a.step, b.step],
            _ if b.step.is_zero() => [a.step, b.first],
            _ if a.step.is_zero() => [b.step, a.first],
            _ => return None,
        };
        Some(Course { first: self.binary(op, Type::I32, a.first, b.first), step: self.binary(op, Type::I32, x, y) })
    }
}
