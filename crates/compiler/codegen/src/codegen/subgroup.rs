//! Operations across the lanes of a gang. A kernel that has subgroup operations has gangs of one subgroup.

use super::Generator;
use super::values::scalar_ty;
use crate::ir::{Binary, Subgroup, Type, Value};
use crate::vector::{Cast, Intrinsic, Reg, Ty};

impl Generator<'_> {
    pub(super) fn subgroup(&mut self, result: Value, op: Subgroup) {
        let ty = self.ty(result);
        let all_lanes = match op {
            Subgroup::Ballot(condition) => {
                let condition = self.vector(condition);
                let holding = self.active_where(&condition, true);
                let bits = self.lane_bits(&holding);
                let bits = self.w.resize(bits, 64);
                return self.bind(result, &[bits]);
            }
            Subgroup::First(value) => {
                let parts = self.vector(value);
                let first = self.first_active(&parts);
                let first = self.w.cast(Cast::Trunc, first, scalar_ty(ty));
                return self.bind(result, &[first]);
            }
            Subgroup::Shuffle { value, lane } if self.shapes.get(lane).is_uniform() => {
                let (vector, lane) = (self.whole(value, 0), self.scalar(lane));
                return self.bind_lane(result, vector, lane);
            }
            Subgroup::Shuffle { value, lane } => {
                let vector = self.whole(value, 0);
                let lanes = self.vector(lane);
                let picked = self.each_part(|this, part| this.pick_lanes(vector, lanes[part]));
                return self.bind(result, &picked);
            }
            Subgroup::Reduce { op, cluster, value } => self.reduce(op, ty, value, cluster),
            Subgroup::Scan { op, inclusive, value } => self.scan(op, ty, value, inclusive),
        };
        if self.shapes.get(result).is_uniform() {
            self.bind_lane(result, all_lanes, Ty::I32.zero());
        } else {
            let parts = self.w.regroup(&[all_lanes], self.gang.lanes);
            self.bind(result, &parts);
        }
    }

    /// One vector for the gang, with `filler` in the inactive lanes.
    fn whole(&mut self, value: Value, filler: u64) -> Reg {
        let (parts, filler) = (self.vector(value), self.filler(self.ty(value), filler));
        let parts = self.each_part(|this, part| this.blend(this.mask[part], parts[part], filler));
        self.w.concat(&parts)
    }

    fn filler(&self, ty: Type, bits: u64) -> Reg {
        self.vector_ty(ty).constant(if ty == Type::Bool { bits.wrapping_neg() } else { bits })
    }

    fn bind_lane(&mut self, result: Value, vector: Reg, lane: Reg) {
        let lane = self.binary(Binary::And, Type::I32, lane, Ty::I32.constant(u64::from(self.gang.width()) - 1));
        let picked = self.w.extract(vector, lane);
        let picked = self.w.cast(Cast::Trunc, picked, scalar_ty(self.ty(result)));
        self.bind(result, &[picked]);
    }

    fn pick_lanes(&mut self, vector: Reg, lanes: Reg) -> Reg {
        let ty = vector.ty.with_lanes(lanes.ty.lanes);
        if self.has_mask_registers() && ty.bits() == 32 {
            let halves = self.w.regroup(&[vector], ty.lanes);
            let [low, high] = [0, 1].map(|half| self.w.bitcast(halves[half], lanes.ty));
            let picked = self.w.call(Intrinsic::PermuteTwo, &[low, lanes, high]);
            return self.w.bitcast(picked, ty);
        }
        let table = self.w.cast(
            Cast::SExt,
            vector,
            Ty { elem: if ty.bits() == 1 { Ty::I32.elem } else { ty.elem }, ..vector.ty },
        );
        self.w.store(table, self.frame.spare[0]);
        let lanes = self.w.and(lanes, lanes.ty.constant(u64::from(self.gang.width()) - 1));
        let offsets = self.w.scale(lanes, table.ty.bytes().into());
        let pointers = self.w.offset(self.frame.spare[0], offsets);
        let picked = self.w.load(table.ty.with_lanes(ty.lanes), pointers);
        self.w.cast(Cast::Trunc, picked, ty)
    }

    /// Every lane gets the result for its cluster.
    pub(super) fn reduce(&mut self, op: Binary, ty: Type, value: Value, cluster: u32) -> Reg {
        let mut lanes = self.whole(value, identity(op, ty));
        let width = self.gang.width();
        for distance in (0..cluster.trailing_zeros()).rev().map(|step| 1 << step) {
            // Only a minimum or maximum of floats depends on the order of its operands.
            let [low, high] = if matches!(op, Binary::FMin | Binary::FMax) {
                [0, distance].map(|bit| self.w.shuffle(lanes, lanes, width, |lane| lane & !distance | bit))
            } else {
                [lanes, self.w.shuffle(lanes, lanes, width, |lane| lane ^ distance)]
            };
            lanes = self.binary(op, ty, low, high);
        }
        lanes
    }

    pub(super) fn scan(&mut self, op: Binary, ty: Type, value: Value, inclusive: bool) -> Reg {
        let mut lanes = self.whole(value, identity(op, ty));
        let width = self.gang.width();
        let below = Reg { ty: lanes.ty, ..self.filler(ty, identity(op, ty)) };
        for distance in (0..width.trailing_zeros()).map(|step| 1 << step) {
            let earlier = self.w.shuffle(below, lanes, width, |lane| width + lane - distance);
            lanes = self.binary(op, ty, earlier, lanes);
        }
        if inclusive { lanes } else { self.w.shuffle(below, lanes, width, |lane| width + lane - 1) }
    }
}

fn identity(op: Binary, ty: Type) -> u64 {
    op.identity(ty).expect("the verifier allows no other operation")
}
