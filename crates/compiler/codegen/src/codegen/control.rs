//! Statements, branches and loops.
//!
//! A uniform condition is a plain branch. Any other runs both arms under masks and blends their results. In a loop
//! that lanes leave one by one, those that left go on computing with leftovers: their results were set aside, and the
//! mask keeps them from memory.

use super::Generator;
use super::values::{Leaders, Sum};
use crate::analysis::{Counted, Shape, may_wait};
use crate::ir::{Arm, Binary, If, Loop, Op, Stmt, Unary, Value};
use crate::passes::math::is_for_large_angles;
use crate::vector::{Effect, End, Odds, Predicate, Reg, Ty};

/// Of a loop that may wait. Most such loops end sooner, and so never pause.
const TURNS_BETWEEN_PAUSES: u64 = 32;
/// A loop that certainly takes no more turns than this never looks at the cancel flag.
const FEW_TURNS: u64 = 256;

pub struct OpenLoop<'a> {
    repeat: &'a Loop,
    /// The results of the lanes that have left, if they leave at different times.
    set_aside: Option<Vec<Reg>>,
}

impl<'a> Generator<'a> {
    /// Whether lanes leave the innermost loop one by one, as in `for (i = id; i < n; i += step)`.
    pub(super) fn is_in_strided_loop(&self) -> bool {
        self.loops.last().is_some_and(|open| open.set_aside.is_some())
    }

    /// Whether the innermost loop has a counter that moves on by the gang's width.
    pub(super) fn is_in_loop_by_gangs(&self) -> bool {
        let steps = |(param, next): (&Value, &Value)| match self.definitions[next.index()] {
            Some(&Op::Binary(Binary::Add, from, by)) => {
                from == *param && self.kernel.values.as_constant(by) == Some(self.gang.width().into())
            }
            _ => false,
        };
        self.loops.last().is_some_and(|open| open.repeat.params.iter().zip(&open.repeat.next).any(steps))
    }

    /// Anything but a load or a store.
    pub(super) fn statement(&mut self, stmt: &'a Stmt) {
        match stmt {
            Stmt::Let(value, Op::Atomic(atomic, address)) => self.atomic(*value, *atomic, address),
            Stmt::Let(value, Op::Subgroup(op)) => self.subgroup(*value, *op),
            Stmt::Let(_, Op::Load(_)) | Stmt::Store(..) => unreachable!("every access is in a window"),
            Stmt::Let(value, _) => self.compute(*value),
            Stmt::If(branch) if self.shapes.get(branch.condition).is_uniform() => self.uniform_branch(branch),
            Stmt::If(branch) if is_for_large_angles(branch) => self.rare_branch(branch),
            Stmt::If(branch) => self.divergent_branch(branch),
            Stmt::Loop(repeat) => self.repeat(repeat),
            Stmt::Exit { condition, results } => self.exit(*condition, results),
            Stmt::Fence { device: true } => self.w.effect(Effect::Fence),
            Stmt::Barrier | Stmt::Fence { .. } | Stmt::Line(_) | Stmt::Remark(_) => {}
        }
    }

    /// The registers that take `from` along an edge, to become `to`.
    fn send(&mut self, from: &[Value], to: &[Value]) -> Vec<Reg> {
        if self.gang_index.is_none() {
            self.copy_to_slots(from, to);
        }
        let pairs: Vec<_> = from.iter().zip(to).filter(|(_, to)| !self.lives_in_slot(**to)).collect();
        pairs.into_iter().flat_map(|(from, to)| self.carriers(*from, *to)).collect()
    }

    /// Returns the registers that are left over.
    pub(super) fn receive<'r>(&mut self, values: &[Value], mut regs: &'r [Reg]) -> &'r [Reg] {
        for value in values {
            if !self.lives_in_slot(*value) {
                let (carriers, rest) = regs.split_at(self.carrier_types(*value).len());
                self.bind(*value, carriers);
                regs = rest;
            }
        }
        regs
    }

    fn zeroes(&self, values: &[Value]) -> Vec<Reg> {
        let in_registers = values.iter().filter(|value| !self.lives_in_slot(**value));
        in_registers.flat_map(|value| self.carrier_types(*value)).map(|ty| ty.zero()).collect()
    }

    fn arm(&mut self, arm: &'a Arm, results: &[Value]) -> Vec<Reg> {
        self.list(&arm.body);
        self.send(&arm.yields, results)
    }

    fn uniform_branch(&mut self, branch: &'a If) {
        let condition = self.scalar(branch.condition);
        self.make_slots(&branch.results);
        let results = self.fork(condition, Odds::Unknown, |this, holds| {
            this.arm(if holds { &branch.then } else { &branch.otherwise }, &branch.results)
        });
        self.receive(&branch.results, &results);
    }

    fn divergent_branch(&mut self, branch: &'a If) {
        let condition = self.vector(branch.condition);
        let [then, otherwise] = [(&branch.then, true), (&branch.otherwise, false)].map(|(arm, holds)| {
            if arm.body.is_empty() {
                return self.send(&arm.yields, &branch.results);
            }
            let inside = self.active_where(&condition, holds);
            let entered = self.any(&inside);
            let outside = std::mem::replace(&mut self.mask, inside);
            let results = self.fork(entered, Odds::Unknown, |this, entered| {
                // What was learnt under this mask does not hold outside, even if the arm is certain to run.
                if entered { this.scope(|this| this.arm(arm, &branch.results)) } else { this.zeroes(&branch.results) }
            });
            self.mask = outside;
            results
        });
        let mut at = 0;
        for (i, result) in branch.results.iter().enumerate() {
            let range = at..at + self.carrier_types(*result).len();
            at = range.end;
            let (a, b) = (&then[range.clone()], &otherwise[range]);
            let carriers = match [&branch.then, &branch.otherwise].map(|arm| self.kernel.values.is_dead(arm.yields[i]))
            {
                [_, true] => a.to_vec(),
                [true, _] => b.to_vec(),
                _ => self.each_part(|this, part| this.blend(condition[part], a[part], b[part])),
            };
            self.bind(*result, &carriers);
        }
    }

    /// For a branch with one result and an empty `otherwise`. A gang that skips `then` pays for the test alone.
    fn rare_branch(&mut self, branch: &'a If) {
        let condition = self.vector(branch.condition);
        let usual = self.send(&branch.otherwise.yields, &branch.results);
        let inside = self.active_where(&condition, true);
        let entered = self.any(&inside);
        let is_skipped = self.w.not(entered);
        let outside = std::mem::replace(&mut self.mask, inside);
        let results = self.fork(is_skipped, Odds::Likely, |this, is_skipped| {
            if is_skipped {
                return usual.clone();
            }
            let rare = this.scope(|this| this.arm(&branch.then, &branch.results));
            this.each_part(|this, part| this.blend(condition[part], rare[part], usual[part]))
        });
        self.mask = outside;
        self.receive(&branch.results, &results);
    }

    fn is_short(&self, repeat: &Loop) -> bool {
        let constant = |value| self.kernel.values.as_constant(value).filter(|bits| *bits <= FEW_TURNS);
        Counted::of(repeat, &self.kernel.values, self.shapes)
            .is_some_and(|counted| constant(repeat.first[counted.counter]).and(constant(counted.limit)).is_some())
    }

    /// The parameters that take their leaders round the loop too, so that they need not be probed in every turn.
    fn likely_params(&self, repeat: &Loop) -> Vec<usize> {
        let is_likely = |i: &usize| self.gang_index.is_some() && self.shapes.get(repeat.params[*i]) == Shape::Likely;
        (0..repeat.params.len()).filter(is_likely).collect()
    }

    fn send_leaders(&mut self, repeat: &Loop, from: &[Value]) -> Vec<Reg> {
        let mut regs = Vec::new();
        for i in self.likely_params(repeat) {
            let Leaders { sums, hold, .. } = self.leaders_like(from[i], repeat.params[i]);
            regs.extend([hold].into_iter().chain(sums.into_iter().map(|sum| self.total(sum))));
        }
        regs
    }

    fn receive_leaders<'r>(&mut self, repeat: &Loop, mut regs: &'r [Reg]) -> &'r [Reg] {
        for param in self.likely_params(repeat).into_iter().map(|i| repeat.params[i]) {
            let (own, rest) = regs.split_at(1 + self.shapes.pattern(param).leaders().len());
            self.leaders.insert(
                param,
                Leaders { hold: own[0], ..Leaders::certain(own[1..].iter().copied().map(Sum::from).collect()) },
            );
            regs = rest;
        }
        regs
    }

    fn repeat(&mut self, repeat: &'a Loop) {
        let diverges = repeat.exits().any(|(condition, _)| !self.shapes.get(condition).is_uniform());
        self.make_slots(&repeat.params);
        self.make_slots(&repeat.results);
        self.share_slots(repeat);
        let (outside, zeroes) = (self.mask.clone(), self.zeroes(&repeat.results));
        let mut first = self.send(&repeat.first, &repeat.params);
        first.extend(self.send_leaders(repeat, &repeat.first));
        if diverges {
            first.extend(outside.iter().chain(&zeroes));
        }
        let (carried, waits) = (first.len(), self.waits && may_wait(self.kernel, repeat));
        first.extend(waits.then(|| Ty::I32.zero()));
        let params = self.w.like(&first);

        let body = self.block(|this| {
            let rest = this.receive(&repeat.params, &params[..carried]);
            let rest = this.receive_leaders(repeat, rest);
            let set_aside = diverges.then(|| {
                this.mask = rest[..outside.len()].to_vec();
                rest[outside.len()..].to_vec()
            });
            this.loops.push(OpenLoop { repeat, set_aside });
            this.list(&repeat.body);
            let mut next = this.send(&repeat.next, &repeat.params);
            next.extend(this.send_leaders(repeat, &repeat.next));
            if let Some(set_aside) = this.loops.pop().and_then(|open| open.set_aside) {
                next.extend(this.mask.iter().chain(&set_aside));
            }
            next.extend(waits.then(|| this.count_turn(params[carried])));
            if !this.is_short(repeat) {
                this.end_if_cancelled();
            }
            End::Yield(next)
        });
        self.mask = outside;
        let ends = repeat.exits().next().is_some();
        let results = self.w.repeat(params, first, body, if ends { &zeroes } else { &[] });
        self.receive(&repeat.results, if ends { &results } else { &zeroes });
    }

    /// Gives one more than `turns`, and pauses if that is due.
    fn count_turn(&mut self, turns: Reg) -> Reg {
        let turns = self.w.add(turns, Ty::I32.constant(1));
        let since_pause = self.w.and(turns, Ty::I32.constant(TURNS_BETWEEN_PAUSES - 1));
        let goes_on = self.w.compare(Predicate::Ne, since_pause, Ty::I32.zero());
        self.fork(goes_on, Odds::Likely, |this, goes_on| {
            if !goes_on {
                this.w.effect(Effect::Pause);
            }
            Vec::new()
        });
        turns
    }

    fn exit(&mut self, condition: Value, results: &[Value]) {
        let mut open = self.loops.pop().expect("an exit is in a loop");
        // Lanes that stay have their results set aside too; a later exit replaces those.
        let set_aside = open.set_aside.take().map(|before| {
            let now = self.send(results, &open.repeat.results);
            let parts = self.mask.len();
            (0..now.len()).map(|i| self.blend(self.mask[i % parts], now[i], before[i])).collect::<Vec<_>>()
        });
        for (test, ends_if) in self.reasons(condition, true) {
            let stays = if self.shapes.get(test).is_uniform() {
                let test = self.scalar(test);
                if ends_if { self.w.not(test) } else { test }
            } else {
                let test = self.vector(test);
                self.mask = self.active_where(&test, !ends_if);
                self.any(&self.mask.clone())
            };
            let leave = self.block(|this| {
                End::Break(set_aside.clone().unwrap_or_else(|| this.send(results, &open.repeat.results)))
            });
            self.w.leave_unless(stays, Odds::Unknown, leave);
        }
        self.loops.push(OpenLoop { set_aside, ..open });
    }

    /// Whether the value's operands are at hand too, as they are unless it was saved or came out of a segment.
    fn is_fresh(&self, value: Value) -> bool {
        let is_at_hand = |operand: &Value| self.vectors.get(operand).is_some() || self.leaders.get(operand).is_some();
        self.definitions[value.index()].is_some_and(|op| op.operand_list().iter().all(is_at_hand))
    }

    /// Tests of which one has its outcome exactly if `condition` is `holds`. This takes the uniform half of
    /// `i < n && x < y` out of the vector registers.
    fn reasons(&self, condition: Value, holds: bool) -> Vec<(Value, bool)> {
        let is_uniform = |value| self.shapes.get(value).is_uniform();
        match self.definitions[condition.index()].filter(|_| !is_uniform(condition) && self.is_fresh(condition)) {
            Some(&Op::Unary(Unary::Not, inner)) => self.reasons(inner, !holds),
            Some(&Op::Binary(op, a, b))
                if op == if holds { Binary::Or } else { Binary::And } && (is_uniform(a) || is_uniform(b)) =>
            {
                vec![(a, holds), (b, holds)]
            }
            _ => vec![(condition, holds)],
        }
    }
}
