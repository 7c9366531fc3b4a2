//! Code that runs once for a workgroup: the branches and loops around barriers, and between them loops over the gangs.
//!
//! A value that outlives its loop over the gangs is kept as it is if the whole workgroup shares it, computed again if
//! that is cheap, and otherwise saved in a *slot*, which has room for every gang.

use rustc_hash::FxHashMap;

use super::Generator;
use crate::analysis::Shape;
use crate::ir::{Loop, MemoryId, Op, Space, Stmt, Value, size, walk};
use crate::vector::{Effect, Predicate, Reg, Ty};

/// Statements times registers, up to which each gang gets its own copy of the code between two barriers. Local ids
/// are then constants, and so are most masks and addresses.
const UNROLL_SIZE: usize = 256;
/// The same measure for the whole kernel, above which copies would take too long to compile.
const UNROLL_KERNEL_SIZE: usize = 8000;
/// What a value may cost to compute again: 1 for each scalar operation, `VECTOR_COST` for the others.
const RECOMPUTE_COST: u32 = 24;
const VECTOR_COST: u32 = 8;

fn separates(stmt: &Stmt) -> bool {
    stmt.has_barrier() || matches!(stmt, Stmt::Exit { .. })
}

impl<'a> Generator<'a> {
    pub(super) fn workgroup(&mut self) {
        for (id, memory) in (0..).zip(&self.kernel.memories) {
            if let (&Space::Workgroup { zeroed: true, bytes }, Some(region)) =
                (&memory.space, self.frame.memory(MemoryId(id)))
            {
                self.w.effect(Effect::Zero { at: region.base, bytes: bytes.into() });
            }
        }
        let body = &self.kernel.body;
        if self.has_barriers {
            return self.list(body);
        }
        self.each_gang(usize::MAX, |this| this.list(body));
    }

    pub(super) fn list(&mut self, body: &'a [Stmt]) {
        if self.gang_index.is_some() { self.gang_list(body) } else { self.workgroup_list(body) }
    }

    fn workgroup_list(&mut self, body: &'a [Stmt]) {
        for chunk in body.split_inclusive(separates) {
            match chunk.split_last() {
                Some((last, stretch)) if separates(last) => {
                    self.stretch(stretch);
                    self.statement(last);
                }
                _ => self.stretch(chunk),
            }
        }
    }

    /// `statements` says how much code `write` makes.
    fn each_gang(&mut self, statements: usize, mut write: impl FnMut(&mut Self)) {
        self.last_of_each_gang(statements, |this| {
            write(this);
            Vec::new()
        });
    }

    /// The same, and gives what `write` gave for the last gang.
    fn last_of_each_gang(&mut self, statements: usize, mut write: impl FnMut(&mut Self) -> Vec<Reg>) -> Vec<Reg> {
        let count = self.gang.count();
        let copied = |statements: usize| statements.saturating_mul((count * self.gang.parts) as usize);
        if copied(statements) <= UNROLL_SIZE && copied(self.size) <= UNROLL_KERNEL_SIZE {
            return (0..count).fold(Vec::new(), |_, index| self.in_gang(Ty::I32.constant(index.into()), &mut write));
        }
        self.gangs_from(Ty::I32.zero(), count, &mut write)
    }

    /// A loop over `count` gangs.
    pub(super) fn gangs_from(
        &mut self,
        first: Reg,
        count: u32,
        write: &mut impl FnMut(&mut Self) -> Vec<Reg>,
    ) -> Vec<Reg> {
        if count == 1 {
            return self.in_gang(first, write);
        }
        self.count_up(Ty::I32, 1, count, |this, offset| {
            let index = this.w.add(first, offset);
            this.in_gang(index, write)
        })
    }

    fn in_gang(&mut self, index: Reg, write: &mut impl FnMut(&mut Self) -> Vec<Reg>) -> Vec<Reg> {
        self.scope(|this| {
            this.gang_index = Some(index);
            this.mask = this.each_part(|this, part| this.real_lanes(index, part as u32));
            let given = write(this);
            this.gang_index = None;
            given
        })
    }

    /// The last gang may reach past the end of the workgroup.
    fn real_lanes(&mut self, gang_index: Reg, part: u32) -> Reg {
        let (gang, ty) = (self.gang, Ty::I32.with_lanes(self.gang.lanes));
        if (gang.count() - 1) * gang.width() + (part + 1) * gang.lanes <= gang.invocations {
            return self.mask_ty().constant(u64::MAX);
        }
        let first = self.w.scale(gang_index, gang.width().into());
        let first = self.w.broadcast(first, gang.lanes);
        let own = self.w.ramp(ty, (part * gang.lanes).into(), 1);
        let indices = self.w.add(first, own);
        let flags = self.w.compare(Predicate::Ult, indices, ty.constant(gang.invocations.into()));
        self.mask_of(flags)
    }

    /// Statements with no barrier among them.
    fn stretch(&mut self, body: &'a [Stmt]) {
        let (shared, own): (Vec<_>, Vec<_>) =
            self.outliving(body).into_iter().partition(|value| self.shapes.get(*value) == Shape::Workgroup);
        let saved: Vec<_> = own.into_iter().filter(|value| !self.is_cheap(*value)).collect();
        let slots: Vec<_> = saved.iter().map(|value| self.new_slot(*value)).collect();
        let mut write = |this: &mut Self| {
            this.list(body);
            this.save(&saved, &saved, &slots);
            shared.iter().map(|value| this.scalar(*value)).collect()
        };
        let scalars = if body.iter().all(|stmt| self.needs_no_gang(stmt)) {
            self.in_gang(Ty::I32.zero(), &mut write)
        } else {
            let by_gang = |stmt: &&Stmt| !self.needs_no_gang(stmt);
            let statements = body.iter().filter(by_gang).map(|stmt| size(std::slice::from_ref(stmt))).sum();
            self.last_of_each_gang(statements, write)
        };
        self.receive(&shared, &scalars);
        self.slots.extend(saved.into_iter().zip(slots));
    }

    /// What these statements define for others to use.
    fn outliving(&self, body: &[Stmt]) -> Vec<Value> {
        let mut uses_inside: FxHashMap<Value, u32> = FxHashMap::default();
        walk(body, &mut |stmt| stmt.operands(&mut |value| *uses_inside.entry(*value).or_default() += 1));
        // A value that is computed again later needs its operands there too.
        let mut needed = Vec::new();
        for value in body.iter().rev().flat_map(Stmt::results) {
            if uses_inside.get(value).copied().unwrap_or(0) < self.uses[value.index()] {
                needed.push(*value);
                if let Some(op) = self.definitions[value.index()]
                    && self.has_barriers
                    && self.shapes.get(*value) != Shape::Workgroup
                    && self.is_cheap(*value)
                {
                    op.operands(&mut |operand| _ = uses_inside.insert(*operand, 0));
                }
            }
        }
        needed
    }

    /// Whether running it for one gang does all that running it for each would.
    fn needs_no_gang(&self, stmt: &Stmt) -> bool {
        match stmt {
            Stmt::Let(value, _) => self.is_cheap(*value),
            Stmt::Store(to, _) if !self.kernel.is_private(to.memory) => {
                let mut is_shared = true;
                stmt.operands(&mut |value| is_shared &= self.shapes.get(*value) == Shape::Workgroup);
                is_shared
            }
            _ => matches!(stmt, Stmt::Fence { .. }),
        }
    }

    fn is_cheap(&self, value: Value) -> bool {
        self.spend(value, RECOMPUTE_COST).is_some()
    }

    /// What is left of `budget` after computing the value from ids and from what the workgroup shares.
    fn spend(&self, value: Value, budget: u32) -> Option<u32> {
        let shape = self.shapes.get(value);
        if shape == Shape::Workgroup {
            return Some(budget);
        }
        let op: &Op = self.definitions[value.index()].filter(|op| op.is_pure())?;
        let left = budget.checked_sub(if shape.is_exact() { 1 } else { VECTOR_COST })?;
        op.operand_list().into_iter().try_fold(left, |left, operand| self.spend(operand, left))
    }

    /// For a parameter or a result of the branch or loop at hand.
    pub(super) fn lives_in_slot(&self, value: Value) -> bool {
        self.gang_index.is_none() && self.shapes.get(value) != Shape::Workgroup
    }

    pub(super) fn make_slots(&mut self, values: &[Value]) {
        for value in values {
            if self.lives_in_slot(*value) {
                let slot = self.new_slot(*value);
                self.slots.insert(*value, slot);
            }
        }
    }

    fn new_slot(&mut self, value: Value) -> Reg {
        let bytes = self.slot_bytes(value) * u64::from(self.gang.count());
        self.preferred_slots.remove(&value).unwrap_or_else(|| self.frame.reserve(&mut self.w, bytes))
    }

    /// Lets a parameter's next value be saved over it, if nothing uses the parameter after that.
    pub(super) fn share_slots(&mut self, repeat: &Loop) {
        for (param, next) in repeat.params.iter().zip(&repeat.next) {
            if self.lives_in_slot(*param)
                && self.shapes.get(*next) == self.shapes.get(*param)
                && self.shapes.pattern(*next).leaders() == self.shapes.pattern(*param).leaders()
                && !repeat.next.contains(param)
                && let Some(defined) = repeat.body.iter().position(|stmt| stmt.results().contains(next))
                && !separates(&repeat.body[defined])
            {
                let mut is_used_later = false;
                let end =
                    repeat.body[defined..].iter().position(separates).map_or(repeat.body.len(), |len| defined + len);
                walk(&repeat.body[end..], &mut |stmt| stmt.operands(&mut |value| is_used_later |= value == param));
                if !is_used_later {
                    self.preferred_slots.insert(*next, self.slots[param]);
                }
            }
        }
    }

    pub(super) fn copy_to_slots(&mut self, from: &[Value], to: &[Value]) {
        let must_move =
            |(from, to): &(&Value, &Value)| self.lives_in_slot(**to) && self.slots.get(from) != self.slots.get(to);
        let (from, to): (Vec<Value>, Vec<Value>) = from.iter().zip(to).filter(must_move).unzip();
        let slots: Vec<_> = to.iter().map(|value| self.slots[value]).collect();
        if !to.is_empty() {
            self.each_gang(to.len(), |this| this.save(&from, &to, &slots));
        }
    }

    /// Reads all before it writes any, as a slot may be both a source and a target.
    fn save(&mut self, from: &[Value], like: &[Value], slots: &[Reg]) {
        let all: Vec<_> = from.iter().zip(like).map(|(from, like)| self.carriers(*from, *like)).collect();
        for ((carriers, like), slot) in all.into_iter().zip(like).zip(slots) {
            for (carrier, place) in carriers.into_iter().zip(self.places(*like, *slot)) {
                self.w.store(carrier, place);
            }
        }
    }

    pub(super) fn restore(&mut self, value: Value) {
        let places = self.carrier_types(value).into_iter().zip(self.places(value, self.slots[&value]));
        let carriers: Vec<_> = places.map(|(ty, place)| self.w.load(ty, place)).collect();
        self.bind(value, &carriers);
    }

    /// For one gang.
    fn slot_bytes(&self, value: Value) -> u64 {
        self.carrier_types(value).iter().map(|ty| ty.size()).sum()
    }

    /// Where the running gang's carriers lie in a slot.
    fn places(&mut self, value: Value, slot: Reg) -> Vec<Reg> {
        let (bytes, count) = (self.slot_bytes(value), self.carrier_types(value).len() as u64);
        let base = self.for_gang(slot, bytes);
        (0..count).map(|i| self.w.advance(base, i * bytes / count)).collect()
    }

    /// The running gang's share of memory that has `bytes` for each gang.
    pub(super) fn for_gang(&mut self, base: Reg, bytes: u64) -> Reg {
        let index = self.w.confine(self.gang_index.expect("in a gang"), u64::from(self.gang.count()) - 1);
        let index = self.w.resize(index, 64);
        let offset = self.w.scale(index, bytes);
        self.w.offset(base, offset)
    }
}
