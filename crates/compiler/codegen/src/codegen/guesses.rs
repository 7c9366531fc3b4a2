//! The tests of whether a value has the pattern that it is likely to have.
//!
//! The operations that usually bend an index are tested on scalars, at the ends of each class. For any other, the
//! vectors are computed and compared with what the leaders predict.

use super::Generator;
use super::values::{Leaders, Sum, scalar_ty};
use crate::analysis::{Guess, Period, Shape};
use crate::ir::{Binary, Compare, Op, Type, Value};
use crate::vector::{Cast, Intrinsic, Predicate, Reg, Ty};

impl Generator<'_> {
    pub(super) fn test(&mut self, value: Value, op: &Op, guess: &Guess) -> Leaders {
        match (guess, op) {
            (&Guess::Unclamped { index, limit }, &Op::Binary(op, ..)) => self.unclamped(op, index, limit),
            (&Guess::Divided { index, divisor, max, ref periods }, _) => {
                let mut leaders = self.derive(value, op);
                periods.iter().for_each(|period| self.test_period(&mut leaders.hold, index, divisor, max, period));
                leaders
            }
            (&Guess::Twisted { index, by }, _) => self.twisted(index, by),
            (&Guess::Chosen { index, condition }, _) => {
                self.chosen(index, condition).unwrap_or_else(|| self.probe(value, value))
            }
            _ => self.probe(value, value),
        }
    }

    fn chosen(&mut self, index: Value, condition: Value) -> Option<Leaders> {
        let mut leaders = self.leaders(index);
        let holds = self.all_meet(condition)?;
        leaders.hold = self.w.and(leaders.hold, holds);
        Some(leaders)
    }

    /// A scalar that is true only if every active lane meets the condition. `None` if its operands are out of reach.
    fn all_meet(&mut self, condition: Value) -> Option<Reg> {
        if self.shapes.get(condition).is_uniform() {
            return Some(self.scalar(condition));
        }
        match *self.operation(condition)? {
            Op::Binary(Binary::And, a, b) => {
                let (a, b) = (self.all_meet(a)?, self.all_meet(b)?);
                Some(self.w.and(a, b))
            }
            Op::Compare(Compare::ULt, index, limit) => {
                let (leaders, limit) = (self.leaders(index), self.scalar(limit));
                let mut hold = self.holds_in_order(&leaders);
                for [low, high] in self.ends(index, &leaders) {
                    self.require(&mut hold, Predicate::Ult, high, limit);
                    self.require(&mut hold, Predicate::Ule, low, high);
                }
                Some(hold)
            }
            _ => None,
        }
    }

    /// The lowest and the highest lane of each class.
    fn ends(&mut self, index: Value, leaders: &Leaders) -> Vec<[Reg; 2]> {
        let pattern = self.shapes.pattern(index);
        let ends = leaders.sums.iter().enumerate().map(|(class, sum)| {
            let distances = pattern.members(class).map(|lane| pattern.distance(lane));
            [distances.clone().min(), distances.max()].map(|distance| self.total(sum.plus(distance.unwrap_or(0))))
        });
        ends.collect()
    }

    pub(super) fn require(&mut self, hold: &mut Reg, predicate: Predicate, a: Reg, b: Reg) {
        let holds = self.w.compare(predicate, a, b);
        *hold = self.w.and(*hold, holds);
    }

    /// Away from the edge a clamped index is the index, so neighbouring ones still share their bounds checks.
    fn unclamped(&mut self, op: Binary, index: Value, limit: Value) -> Leaders {
        let (mut leaders, limit) = (self.leaders(index), self.scalar(limit));
        let at_most = if matches!(op, Binary::SMin | Binary::SMax) { Predicate::Sle } else { Predicate::Ule };
        for [low, high] in self.ends(index, &leaders) {
            self.require(&mut leaders.hold, at_most, low, high);
            let [a, b] = if matches!(op, Binary::UMin | Binary::SMin) { [high, limit] } else { [limit, low] };
            self.require(&mut leaders.hold, at_most, a, b);
        }
        leaders
    }

    fn test_period(
        &mut self,
        hold: &mut Reg,
        index: Value,
        divisor: Result<Value, u64>,
        max: Option<u64>,
        period: &Period,
    ) {
        let (ty, lowest) = (self.ty(index), self.scalar_at(index, period.lowest_lane));
        let int = lowest.ty;
        if let Some(max) = max {
            self.require(hold, Predicate::Ule, lowest, int.constant(max - period.span));
        }
        let (by, rest) = match divisor {
            Err(d) if d.is_power_of_two() => (int.constant(d), self.w.with(Binary::And, lowest, d - 1)),
            Err(d) => (int.constant(d), self.binary(Binary::URem, ty, lowest, int.constant(d))),
            Ok(divisor) => {
                let by = self.scalar(divisor);
                self.require(hold, Predicate::Ule, by, int.constant(max.unwrap_or(u64::MAX)));
                (by, self.arithmetic(&Op::Binary(Binary::URem, index, divisor), ty, &[lowest, by]))
            }
        };
        self.require(hold, Predicate::Ule, int.constant(period.least.unsigned_abs()), rest);
        let room = self.w.sub(by, rest);
        self.require(hold, Predicate::Ult, int.constant(period.most as u64), room);
    }

    /// The high bits of `by` move an aligned register as a whole, and the low ones swap its lanes.
    fn twisted(&mut self, index: Value, by: Value) -> Leaders {
        let (Leaders { mut hold, twist, .. }, by) = (self.leaders(index), self.scalar(by));
        let in_register = u64::from(self.gang.lanes - 1);
        let [low, high] = [in_register, !in_register].map(|bits| self.w.with(Binary::And, by, bits));
        let sums = self.each_part(|this, part| {
            let sum = this.sum_at(index, part * this.gang.lanes as usize);
            let first = this.total(sum);
            let askew =
                this.w.with(Binary::And, if sum.addend & in_register == 0 { sum.root } else { first }, in_register);
            this.require(&mut hold, Predicate::Eq, askew, Ty::I32.zero());
            if high.is_zero() { sum } else { this.w.binary(Binary::Xor, first, high).into() }
        });
        Leaders { sums, hold, twist: self.w.binary(Binary::Xor, twist, low) }
    }

    /// Lane `i` of the result is lane `i ^ twist` of a register of 32-bit lanes, or of a mask.
    pub(super) fn twist(&mut self, part: Reg, twist: Reg) -> Reg {
        let lanes = part.ty.lanes;
        if let Some(twist) = twist.splat() {
            return self.w.shuffle(part, part, lanes, |lane| lane ^ twist as u32);
        }
        if part.splat().is_some() {
            return part;
        }
        let (ty, is_mask) = (Ty::I32.with_lanes(lanes), part.ty.bits() == 1);
        let (twist, own) = (self.w.broadcast(twist, lanes), self.w.ramp(ty, 0, 1));
        let from = self.w.binary(Binary::Xor, twist, own);
        let bits = self.w.cast(if is_mask { Cast::SExt } else { Cast::Bitcast }, part, ty);
        let twisted = self.w.call(Intrinsic::Permute, &[bits, from]);
        if is_mask { self.flags(twisted) } else { self.w.bitcast(twisted, part.ty) }
    }

    /// Whether the value has its pattern, with the lanes in order.
    pub(super) fn holds_in_order(&mut self, leaders: &Leaders) -> Reg {
        let mut hold = leaders.hold;
        self.require(&mut hold, Predicate::Eq, leaders.twist, Ty::I32.zero());
        hold
    }

    /// The leaders of `value` for the pattern of `like`, in order.
    pub(super) fn leaders_like(&mut self, value: Value, like: Value) -> Leaders {
        let pattern = self.shapes.pattern(like);
        if self.shapes.get(value) == Shape::Varying || !pattern.covers(self.shapes.pattern(value)) {
            return self.probe(value, like);
        }
        let (own, sums) =
            (self.leaders(value), pattern.leaders().iter().map(|lane| self.sum_at(value, *lane)).collect());
        Leaders { hold: self.holds_in_order(&own), ..Leaders::certain(sums) }
    }

    /// Takes leaders for the pattern of `like` from the vectors of `value`, and tests whether they say all.
    pub(super) fn probe(&mut self, value: Value, like: Value) -> Leaders {
        let (pattern, vectors, lanes) = (self.shapes.pattern(like), self.vector(value), self.gang.lanes as usize);
        let leaders = self.each_part(|this, part| {
            let distances =
                this.w.lanes(vectors[part].ty, |lane| pattern.distance(part * lanes + lane as usize) as u64);
            this.w.sub(vectors[part], distances)
        });
        let firsts = match pattern.leaders() {
            [_] => vec![self.first_active(&leaders)],
            all => all.iter().map(|lane| self.w.lane(leaders[lane / lanes], (lane % lanes) as u32)).collect(),
        };
        let differing = self.each_part(|this, part| {
            let expected = Vec::from_iter((0..lanes).map(|lane| Sum::from(firsts[pattern.class(part * lanes + lane)])));
            let expected = this.vector_of(&expected);
            let differs = this.w.compare(Predicate::Ne, leaders[part], expected);
            this.mask_of(differs)
        });
        let differing = self.active_where(&differing, true);
        let any_differs = self.any(&differing);
        let mut hold = self.w.not(any_differs);
        for (first, lane) in firsts.iter().zip(pattern.leaders()) {
            let (known, bits) = self.shapes.low_bits(like, *lane);
            let found = self.w.with(Binary::And, *first, known);
            self.require(&mut hold, Predicate::Eq, found, scalar_ty(self.ty(like)).constant(bits));
        }
        Leaders { hold, ..Leaders::certain(firsts.into_iter().map(Sum::from).collect()) }
    }

    /// The lowest active lane of a gang's vectors.
    pub(super) fn first_active(&mut self, parts: &[Reg]) -> Reg {
        let active = self.lane_bits(&self.mask.clone());
        let lane = match active.splat() {
            Some(bits) => Ty::I32.constant(bits.trailing_zeros().into()),
            None => self.w.call(Intrinsic::Cttz, &[active]),
        };
        let lane = self.w.resize(lane, 32);
        let lane = self.binary(Binary::And, Type::I32, lane, Ty::I32.constant(u64::from(self.gang.width()) - 1));
        let all = self.w.concat(parts);
        self.w.extract(all, lane)
    }
}
