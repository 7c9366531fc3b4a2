//! Atomics. A workgroup runs on one thread, so only those on buffers need atomic instructions.

use super::super::values::scalar_ty;
use super::super::{Generator, Turn};
use crate::ir::{Address, Atomic, Binary, Op, Type, Value};
use crate::vector::{self, Intrinsic, Odds, Predicate, Reg, Ty};

/// Lanes for each trip of a loop over all of them.
const UNROLL: u32 = 4;

impl Generator<'_> {
    pub(in crate::codegen) fn atomic(&mut self, result: Value, atomic: Atomic, address: &Address) {
        match atomic {
            Atomic::Load if self.is_one_place(address) => {
                let ty = scalar_ty(self.ty(result));
                let pointer = self.scalar_pointer(address, ty, 0, self.frame.zeroes);
                let loaded = self.load_atomically(ty, pointer);
                self.bind(result, &[loaded]);
            }
            Atomic::Update(op, value) if self.is_one_place(address) && self.may_combine(op, result) => {
                self.update_once(result, op, value, address);
            }
            _ => self.lane_by_lane(result, atomic, address),
        }
    }

    /// Combining floats first rounds differently, which shows in what the lanes get back.
    fn may_combine(&self, op: Binary, result: Value) -> bool {
        self.ty(result).is_int() || op == Binary::FAdd && self.uses[result.index()] == 0
    }

    /// Combines the lanes' operands and updates memory once, as if they had gone one straight after the other.
    fn update_once(&mut self, result: Value, op: Binary, value: Value, address: &Address) {
        let (ty, combine) = (self.ty(result), if op == Binary::Sub { Binary::Add } else { op });
        let total = self.reduce(combine, ty, value, self.gang.width());
        let total = self.w.extract(total, Ty::I32.zero());
        let (is_inside, pointer) = self.lane_pointer(address, total.ty, 0);
        let pointer = self.w.select(is_inside, pointer, self.frame.sink);
        let old = self.apply(Atomic::Update(op, value), address, ty, pointer, &[total]);
        if self.uses[result.index()] > 0 {
            let before = self.scan(combine, ty, value, false);
            let old = self.w.broadcast(old, self.gang.width());
            let seen = self.binary(op, ty, old, before);
            let seen = self.w.select(is_inside, seen, seen.ty.zero());
            let parts = self.w.regroup(&[seen], self.gang.lanes);
            self.bind(result, &parts);
        }
    }

    fn lane_by_lane(&mut self, result: Value, atomic: Atomic, address: &Address) {
        let operands = Op::Atomic(atomic, Address { terms: Vec::new(), ..*address }).operand_list();
        let (ty, is_used) = (self.ty(result), self.uses[result.index()] > 0);
        let parts = self.each_place(address, scalar_ty(ty), &operands, is_used, |this, pointer, operands| {
            this.apply(atomic, address, ty, pointer, operands)
        });
        if is_used {
            self.bind(result, &parts);
        }
    }

    /// Calls `access` with each active lane's place and operands. If they are used, gives the parts of its results.
    pub(super) fn each_place(
        &mut self,
        address: &Address,
        ty: Ty,
        operands: &[Value],
        is_used: bool,
        access: impl Fn(&mut Self, Reg, &[Reg]) -> Reg,
    ) -> Vec<Reg> {
        let (masks, offsets): (Vec<_>, Vec<_>) =
            self.each_part(|this, part| this.lane_offsets(address, ty, part)).into_iter().unzip();
        let [offsets_at, results_at, operands_at @ ..] = self.frame.spare;
        self.set_out(&offsets, offsets_at);
        if is_used {
            self.set_out(&[ty.with_lanes(self.gang.width()).zero()], results_at);
        }
        let mut uniform = Vec::new();
        for (operand, at) in operands.iter().zip(operands_at) {
            uniform.push(self.shapes.get(*operand).is_uniform().then(|| self.scalar(*operand)));
            let parts = self.vector(*operand);
            self.set_out(&parts, at);
        }
        let mut write = |this: &mut Self, lane| {
            let place = this.element(offsets_at, offsets[0].ty, lane);
            let offset = this.w.load(offsets[0].ty.with_lanes(0), place);
            let offset = this.w.resize(offset, 64);
            let (is_mapped, pointer) = this.locate(address, ty, offset);
            let pointer = this.w.select(is_mapped, pointer, this.frame.sink);
            let operands = uniform.iter().zip(operands_at).map(|(scalar, at)| {
                let place = this.element(at, ty, lane);
                scalar.unwrap_or_else(|| this.w.load(ty, place))
            });
            let operands: Vec<_> = operands.collect();
            let old = access(this, pointer, &operands);
            if is_used {
                let (old, place) = (this.w.select(is_mapped, old, ty.zero()), this.element(results_at, ty, lane));
                this.w.store(old, place);
            }
        };
        // Each copy of a place on the bus would bring its own search.
        if self.kernel.is_bus(address.memory) {
            self.for_some_lanes(&masks, &mut write);
        } else {
            self.for_each_lane(&masks, write);
        }
        if !is_used {
            return Vec::new();
        }
        let all = self.w.load(ty.with_lanes(self.gang.width()), results_at);
        self.w.regroup(&[all], self.gang.lanes)
    }

    fn element(&mut self, array: Reg, ty: Ty, lane: Reg) -> Reg {
        let lane = self.w.with(Binary::And, lane, u64::from(self.gang.width()) - 1);
        let offset = self.w.scale(lane, ty.bytes().into());
        self.w.offset(array, offset)
    }

    /// Scalar code for each lane in the masks, lowest first.
    fn for_each_lane(&mut self, masks: &[Reg], mut write: impl FnMut(&mut Self, Reg)) {
        let is_all = self.all(masks);
        self.fork(is_all, Odds::Likely, |this, is_all| {
            if is_all {
                this.for_all_lanes(&mut write);
            } else {
                this.for_some_lanes(masks, &mut write);
            }
            Vec::new()
        });
    }

    fn for_some_lanes(&mut self, masks: &[Reg], write: &mut impl FnMut(&mut Self, Reg)) {
        let lanes = self.lane_bits(masks);
        let lanes = self.w.resize(lanes, 64);
        let is_any = self.w.compare(Predicate::Ne, lanes, Ty::I64.zero());
        self.fork(is_any, Odds::Likely, |this, is_any| {
            if is_any {
                this.do_while(vec![lanes], |this, left| {
                    let lane = this.w.call(Intrinsic::Cttz, left);
                    write(this, lane);
                    let below = this.w.with(Binary::Sub, left[0], 1);
                    let left = this.w.and(left[0], below);
                    Turn::new(vec![left], this.w.compare(Predicate::Ne, left, Ty::I64.zero()))
                });
            }
            Vec::new()
        });
    }

    fn for_all_lanes(&mut self, write: &mut impl FnMut(&mut Self, Reg)) {
        let width = self.gang.width();
        let at_once = width.min(UNROLL);
        self.count_up(Ty::I64, at_once, width, |this, first| {
            for lane in 0..at_once {
                let lane = this.w.add(first, Ty::I64.constant(lane.into()));
                write(this, lane);
            }
            Vec::new()
        });
    }

    fn load_atomically(&mut self, ty: Ty, from: Reg) -> Reg {
        self.w.op(ty, vector::Op::AtomicLoad(from))
    }

    /// One atomic on one place. Gives what was there before.
    fn apply(&mut self, atomic: Atomic, address: &Address, ty: Type, pointer: Reg, operands: &[Reg]) -> Reg {
        let scalar = scalar_ty(ty);
        if !self.kernel.is_global(address.memory) {
            let old = self.w.load(scalar, pointer);
            if let Some(new) = self.updated(atomic, ty, old, operands) {
                self.w.store(new, pointer);
            }
            return old;
        }
        let op = match atomic {
            Atomic::Load => return self.load_atomically(scalar, pointer),
            Atomic::CompareExchange { .. } => return self.compare_exchange(pointer, operands[0], operands[1]),
            Atomic::Exchange(_) if ty.is_int() => None,
            Atomic::Update(op, _) if ty.is_int() => Some(op),
            _ => return self.retry(atomic, ty, pointer, operands),
        };
        self.w.op(scalar, vector::Op::AtomicUpdate { at: pointer, op, operand: operands[0] })
    }

    fn updated(&mut self, atomic: Atomic, ty: Type, old: Reg, operands: &[Reg]) -> Option<Reg> {
        Some(match atomic {
            Atomic::Load => return None,
            Atomic::Exchange(_) => operands[0],
            Atomic::Update(op, _) => self.binary(op, ty, old, operands[0]),
            Atomic::CompareExchange { .. } => {
                let is_expected = self.w.compare(Predicate::Eq, old, operands[0]);
                self.w.select(is_expected, operands[1], old)
            }
        })
    }

    fn compare_exchange(&mut self, pointer: Reg, expected: Reg, new: Reg) -> Reg {
        self.w.op(new.ty, vector::Op::CompareExchange { at: pointer, expected, new })
    }

    /// An update of a float, as a loop that swaps its bits.
    fn retry(&mut self, atomic: Atomic, ty: Type, pointer: Reg, operands: &[Reg]) -> Reg {
        let first = self.load_atomically(Ty::int(ty.bits()), pointer);
        let old = self.do_while(vec![first], |this, expected| {
            let old = this.w.bitcast(expected[0], scalar_ty(ty));
            let new = this.updated(atomic, ty, old, operands).unwrap_or(old);
            let new = this.w.bitcast(new, first.ty);
            let found = this.compare_exchange(pointer, expected[0], new);
            Turn { next: vec![found], again: this.w.compare(Predicate::Ne, found, expected[0]), results: vec![old] }
        });
        old[0]
    }
}
