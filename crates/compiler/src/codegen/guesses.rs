//! The starts of values that are only likely to be affine, and the tests of whether they are.
//!
//! The operations that usually bend an index are tested on scalars, at the ends of its rows. For any other, the vectors
//! are computed and compared with what the starts predict.

use super::Generator;
use super::text::{Reg, Ty};
use super::values::{Starts, Sum, scalar_ty};
use crate::ir::{Binary, Op, Type, Value};
use crate::passes::lane_axis;
use crate::target::Isa;

/// Rows that are further apart than this are tested separately.
const MAX_REACH: i64 = 1 << 16;

/// Some rows of a value, whose lanes all lie from `low` to `reach` above it.
struct Run {
    rows: Vec<usize>,
    low: Sum,
    reach: i64,
}

impl Generator<'_> {
    /// `None` if there is no rule for the operation.
    pub(super) fn guess(&mut self, op: &Op) -> Option<Starts> {
        use Binary::*;
        let &Op::Binary(op, mut a, mut b) = op else { return None };
        if matches!(op, UMin | UMax | SMin | SMax | Xor) && self.shapes.get(a).is_uniform() {
            (a, b) = (b, a);
        }
        let stride = self.shapes.get(a).stride().filter(|stride| (1..MAX_REACH / 64).contains(stride))?;
        if !self.shapes.get(b).is_uniform() || self.ty(a) != Type::I32 {
            return None;
        }
        match op {
            UMin | UMax | SMin | SMax => Some(self.unclamped(op, a, stride, b)),
            UDiv | SDiv | URem | SRem => Some(self.within_one_period(op, a, stride, b)),
            Xor if stride == 1 && self.can_twist() => Some(self.twisted(a, b)),
            _ => None,
        }
    }

    /// Rows with one root make one run if `joined`.
    fn runs(&self, starts: &Starts, stride: i64, joined: bool) -> Vec<Run> {
        let (mut runs, reach): (Vec<Run>, _) = (Vec::new(), stride * i64::from(self.gang.row - 1));
        for (row, start) in starts.rows.iter().enumerate() {
            let above = |run: &Run| Type::I32.signed(start.addend.wrapping_sub(run.low.addend));
            let takes = |run: &&mut Run| joined && run.low.root == start.root && (0..MAX_REACH).contains(&above(run));
            match runs.iter_mut().find(takes) {
                Some(run) => {
                    run.reach = run.reach.max(above(run) + reach);
                    run.rows.push(row);
                }
                None => runs.push(Run { rows: vec![row], low: *start, reach }),
            }
        }
        runs
    }

    /// Adds to `hold` that the run does not wrap around, and gives its ends.
    fn ends(&mut self, run: &Run, at_most: &str, hold: &mut Reg) -> [Reg; 2] {
        let low = self.total(run.low);
        let high = self.total(Sum { addend: run.low.addend.wrapping_add(run.reach as u64), ..run.low });
        self.require(hold, at_most, low, high);
        [low, high]
    }

    fn require(&mut self, hold: &mut Reg, predicate: &str, a: Reg, b: Reg) {
        let holds = self.w.icmp(predicate, a, b);
        *hold = self.w.and(*hold, holds);
    }

    /// Away from the edge a clamped index is the index, so neighbouring ones still share their bounds checks.
    fn unclamped(&mut self, op: Binary, index: Value, stride: i64, limit: Value) -> Starts {
        let (mut starts, limit) = (self.starts(index), self.scalar(limit));
        let at_most = if matches!(op, Binary::SMin | Binary::SMax) { "sle" } else { "ule" };
        for run in self.runs(&starts, stride, true) {
            let [low, high] = self.ends(&run, at_most, &mut starts.hold);
            let [a, b] = if matches!(op, Binary::UMin | Binary::SMin) { [high, limit] } else { [limit, low] };
            self.require(&mut starts.hold, at_most, a, b);
        }
        starts
    }

    /// One division serves a run that no multiple of the divisor cuts.
    fn within_one_period(&mut self, op: Binary, index: Value, stride: i64, period: Value) -> Starts {
        let is_steady = self.is_steady_divisor(index, period);
        let (mut starts, period) = (self.starts(index), self.scalar(period));
        let is_signed = matches!(op, Binary::SDiv | Binary::SRem);
        if is_signed {
            self.require(&mut starts.hold, "slt", Ty::I32.zero(), period);
        }
        // In a flat workgroup the index is being split into rows, which may be shorter than a gang.
        let is_flat = self.kernel.workgroup_size[lane_axis(self.kernel.workgroup_size)] == self.gang.invocations;
        for run in self.runs(&starts, stride, !is_flat) {
            let [low, _] = self.ends(&run, if is_signed { "sle" } else { "ule" }, &mut starts.hold);
            if is_signed {
                self.require(&mut starts.hold, "sle", Ty::I32.zero(), low);
            }
            let [quotient, rest] = [Binary::UDiv, Binary::URem].map(|op| {
                if is_steady { self.divide_by_scalar(op, low, period) } else { self.binary(op, Type::I32, low, period) }
            });
            let room = self.w.sub(period, rest);
            self.require(&mut starts.hold, "ult", Ty::I32.constant(run.reach as u64), room);
            for row in run.rows {
                starts.rows[row] = match op {
                    Binary::UDiv | Binary::SDiv => quotient.into(),
                    _ => Sum { root: rest, addend: starts.rows[row].addend.wrapping_sub(run.low.addend) },
                };
            }
        }
        if matches!(op, Binary::UDiv | Binary::SDiv) {
            starts.twist = Ty::I32.zero();
        }
        starts
    }

    pub(super) fn can_twist(&self) -> bool {
        matches!(self.options.isa, Isa::Avx2 | Isa::Avx512) && self.gang.row == self.options.isa.lanes()
    }

    /// The high bits of `by` move an aligned row as a whole, and the low ones swap its lanes.
    fn twisted(&mut self, index: Value, by: Value) -> Starts {
        let (mut starts, by) = (self.starts(index), self.scalar(by));
        let in_row = u64::from(self.gang.row - 1);
        let [low, high] = [in_row, !in_row].map(|bits| self.binary(Binary::And, Type::I32, by, by.ty.constant(bits)));
        for row in 0..starts.rows.len() {
            let Sum { root, addend } = starts.rows[row];
            let first = self.total(starts.rows[row]);
            let askew = self.binary(
                Binary::And,
                Type::I32,
                if addend & in_row == 0 { root } else { first },
                by.ty.constant(in_row),
            );
            self.require(&mut starts.hold, "eq", askew, Ty::I32.zero());
            if !high.is_zero() {
                starts.rows[row] = self.binary(Binary::Xor, Type::I32, first, high).into();
            }
        }
        starts.twist = self.binary(Binary::Xor, Type::I32, starts.twist, low);
        starts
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
        let twist = self.w.broadcast(twist, lanes);
        let from = self.w.binary("xor", twist, ty.ramp(0, 1));
        let bits = self.w.cast(if is_mask { "sext" } else { "bitcast" }, part, ty);
        let permute = if lanes == 8 { "x86.avx2.permd" } else { "x86.avx512.permvar.si.512" };
        let twisted = self.w.call(ty, permute, &[bits, from]);
        if is_mask { self.flags(twisted) } else { self.w.cast("bitcast", twisted, part.ty) }
    }

    /// Whether the starts hold, with the lanes in order.
    pub(super) fn holds_in_order(&mut self, starts: &Starts) -> Reg {
        let mut hold = starts.hold;
        self.require(&mut hold, "eq", starts.twist, Ty::I32.zero());
        hold
    }

    /// Takes the starts from the vectors, and tests whether they say all.
    pub(super) fn probe(&mut self, value: Value) -> Starts {
        let vectors = self.vector(value);
        let (lanes, row) = (self.gang.lanes, self.gang.row);
        let firsts = (0..self.gang.width()).step_by(row as usize);
        let first_lane =
            |lane: u32| self.w.extract(vectors[(lane / lanes) as usize], Ty::I32.constant((lane % lanes).into()));
        let rows: Vec<Sum> = firsts.map(first_lane).map(Sum::from).collect();
        let same = self.each_part(|this, part| {
            let vector = vectors[part];
            let firsts = this.w.shuffle(vector, vector, lanes, |lane| lane - lane % row);
            let steps = this.steps_in_rows(value);
            let expected = this.w.add(firsts, steps);
            let same = this.w.icmp("eq", vector, expected);
            this.mask_of(same)
        });
        Starts { hold: self.all(&same), ..Starts::certain(rows) }
    }

    /// How far each lane of a part is from the start of its row.
    fn steps_in_rows(&mut self, value: Value) -> Reg {
        let stride = self.shapes.get(value).stride().expect("the shape has a stride");
        let row = scalar_ty(self.ty(value)).with_lanes(self.gang.row).ramp(0, stride as u64);
        self.w.concat(&vec![row; (self.gang.lanes / self.gang.row) as usize])
    }
}
