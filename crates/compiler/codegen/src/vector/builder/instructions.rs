//! Operations that fold constants, so that a check that cannot fail never becomes a branch.

use super::super::{Cast, Effect, Intrinsic, Op, Predicate, Reg, Ty};
use super::Builder;
use crate::ir::{self, Binary, Type};

impl Builder {
    fn fold(&mut self, ty: Ty, a: Reg, b: Reg, op: impl Fn(u64, u64) -> u64) -> Option<Reg> {
        if let (Some(a), Some(b)) = (a.splat(), b.splat()) {
            return Some(ty.constant(op(a, b)));
        }
        let (a, b) = (self.known(a)?, self.known(b)?);
        Some(self.lanes(ty, |lane| op(a[lane as usize], b[lane as usize])))
    }

    pub fn binary(&mut self, op: Binary, a: Reg, b: Reg) -> Reg {
        use Binary::*;
        let scalar = Type::ALL.into_iter().find(|ty| !ty.is_float() && ty.bits() == a.ty.bits() && a.ty.is_int());
        if let Some(folded) = scalar.and_then(|scalar| self.fold(a.ty, a, b, |x, y| ir::binary(op, scalar, x, y))) {
            return folded;
        }
        match op {
            Add | Mul | And | Or | Xor if a.is_constant() && !b.is_constant() => self.binary(op, b, a),
            Add | Sub | Or | Xor | Shl | LShr | AShr if b.is_zero() => a,
            And | Mul if b.is_zero() => b,
            And if a == b || b.is_ones() => a,
            Or if a == b => a,
            Or if b.is_ones() => b,
            Mul if b.splat() == Some(1) => a,
            Mul if b.splat().is_some_and(u64::is_power_of_two) => {
                self.binary(Shl, a, a.ty.constant(b.splat().map_or(0, u64::ilog2).into()))
            }
            Sub if b.is_constant() && scalar.is_some() => {
                let negated = self.binary(Sub, b.ty.zero(), b);
                self.add(a, negated)
            }
            _ => self.op(a.ty, Op::Binary(op, a, b)),
        }
    }

    /// As `add`, but the verifier may not see a sum in it.
    pub fn accumulate(&mut self, a: Reg, b: Reg) -> Reg {
        self.accumulated(a, b).unwrap_or_else(|| self.add(a, b))
    }

    /// The sum, if a dot product can take the other term as its start. In sums of differences of dot products, the
    /// two sides are added up apart.
    fn accumulated(&mut self, a: Reg, b: Reg) -> Option<Reg> {
        let dot = |reg| match self.definition(reg) {
            Some(Op::Call(dots @ (Intrinsic::AddMixedDots | Intrinsic::AddSignedDots), operands)) => {
                Some((*dots, operands.clone()))
            }
            _ => None,
        };
        let difference = |reg| match self.definition(reg) {
            Some(&Op::Binary(Binary::Sub, plus, minus)) if dot(minus).is_some() => Some((plus, minus)),
            _ => None,
        };
        if let (Some(a), Some(b)) = (difference(a), difference(b)) {
            let (plus, minus) = (self.accumulate(a.0, b.0), self.accumulate(a.1, b.1));
            return Some(self.sub(plus, minus));
        }
        let from_zero = |(term, start)| dot(term).filter(|(_, operands)| operands[0].is_zero()).zip(Some(start));
        let ((dots, operands), start) = [(b, a), (a, b)].into_iter().find_map(from_zero)?;
        Some(self.call(dots, &[start, operands[1], operands[2]]))
    }

    pub fn add(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Binary::Sub, a, b)
    }

    pub fn and(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Binary::And, a, b)
    }

    pub fn or(&mut self, a: Reg, b: Reg) -> Reg {
        self.binary(Binary::Or, a, b)
    }

    /// `binary` with these bits in every lane on the right.
    pub fn with(&mut self, op: Binary, a: Reg, bits: u64) -> Reg {
        self.binary(op, a, a.ty.constant(bits))
    }

    pub fn scale(&mut self, a: Reg, factor: u64) -> Reg {
        self.with(Binary::Mul, a, factor)
    }

    pub fn not(&mut self, a: Reg) -> Reg {
        self.with(Binary::Xor, a, u64::MAX)
    }

    /// For an integer that an analysis has shown to be at most `limit`: the same, in a form that the verifier believes.
    pub fn confine(&mut self, a: Reg, limit: u64) -> Reg {
        if self.max(a) <= limit { a } else { self.with(Binary::UMin, a, limit) }
    }

    pub fn compare(&mut self, predicate: Predicate, a: Reg, b: Reg) -> Reg {
        let (ty, flags) = (a.ty, a.ty.with_int(1));
        let holds = |x: u64, y: u64| match predicate {
            Predicate::Eq => x == y,
            Predicate::Ne => x != y,
            Predicate::Ult => x < y,
            Predicate::Ule => x <= y,
            Predicate::Slt => ty.signed(x) < ty.signed(y),
            _ => ty.signed(x) <= ty.signed(y),
        };
        let folded = ty.is_int().then(|| self.fold(flags, a, b, |x, y| holds(x, y).into())).flatten();
        folded.unwrap_or_else(|| self.op(flags, Op::Compare(predicate, a, b)))
    }

    pub fn select(&mut self, condition: Reg, a: Reg, b: Reg) -> Reg {
        if condition.is_zero() {
            return b;
        } else if a == b || condition.is_ones() {
            return a;
        }
        match [condition, a, b].map(|reg| self.known(reg)) {
            [Some(holds), Some(x), Some(y)] => {
                self.lanes(a.ty, |lane| if holds[lane as usize] != 0 { &x } else { &y }[lane as usize])
            }
            _ => self.op(a.ty, Op::Select(condition, a, b)),
        }
    }

    pub fn cast(&mut self, cast: Cast, a: Reg, to: Ty) -> Reg {
        let folded = match (cast, self.definition(a)) {
            _ if a.ty == to => Some(a),
            (Cast::ZExt | Cast::Trunc, _) if a.is_constant() && to.bits() <= 64 => self.fold(to, a, a, |x, _| x),
            (Cast::SExt, _) if to.bits() <= 64 => self.fold(to, a, a, |x, _| a.ty.signed(x) as u64),
            (Cast::Bitcast, _) if a.is_zero() => Some(to.zero()),
            (Cast::Bitcast, Some(&Op::Cast(Cast::Bitcast, from))) => Some(self.cast(cast, from, to)),
            (Cast::ZExt, Some(&Op::Cast(Cast::Trunc, from))) if from.ty == to && to.is_vector() && to.bits() <= 64 => {
                Some(self.with(Binary::And, from, a.ty.ones()))
            }
            _ => None,
        };
        folded.unwrap_or_else(|| self.op(to, Op::Cast(cast, a)))
    }

    pub fn bitcast(&mut self, a: Reg, to: Ty) -> Reg {
        self.cast(Cast::Bitcast, a, to)
    }

    /// To another width, as an unsigned number.
    pub fn resize(&mut self, a: Reg, bits: u32) -> Reg {
        self.cast(if bits > a.ty.bits() { Cast::ZExt } else { Cast::Trunc }, a, a.ty.with_int(bits))
    }

    /// For an intrinsic that gives the type of its first operand.
    pub fn call(&mut self, intrinsic: Intrinsic, operands: &[Reg]) -> Reg {
        self.op(operands[0].ty, Op::Call(intrinsic, operands.into()))
    }

    /// A scalar in each of `lanes` lanes; itself for 0.
    pub fn broadcast(&mut self, a: Reg, lanes: u32) -> Reg {
        let ty = a.ty.with_lanes(lanes);
        if lanes == 0 || a.is_constant() { Reg { ty, ..a } } else { self.op(ty, Op::Broadcast(a)) }
    }

    pub fn extract(&mut self, vector: Reg, lane: Reg) -> Reg {
        let ty = vector.ty.with_lanes(0);
        match lane.splat().and_then(|lane| vector.lane(&self.constants, lane as u32)).or(vector.splat()) {
            Some(bits) => ty.constant(bits),
            None => self.op(ty, Op::Extract(vector, lane)),
        }
    }

    pub fn lane(&mut self, vector: Reg, lane: u32) -> Reg {
        self.extract(vector, Ty::I32.constant(lane.into()))
    }

    /// Lane `i` of the result is lane `pick(i)` of `a` followed by `b`.
    pub fn shuffle(&mut self, a: Reg, b: Reg, lanes: u32, pick: impl Fn(u32) -> u32) -> Reg {
        let (ty, have) = (a.ty.with_lanes(lanes), a.ty.lanes);
        if let (Some(a), Some(b)) = (self.known(a), self.known(b)) {
            let both = [a, b].concat();
            return self.lanes(ty, |lane| both[pick(lane) as usize]);
        }
        let picks = Vec::from_iter((0..lanes).map(|lane| if a == b { pick(lane) % have } else { pick(lane) } as u16));
        let is_all_of = |first: u32| lanes == have && picks.iter().map(|pick| u32::from(*pick)).eq(first..first + have);
        if is_all_of(0) || is_all_of(have) {
            return if is_all_of(0) { a } else { b };
        }
        self.op(ty, Op::Shuffle(a, b, picks))
    }

    /// Takes a power of two of vectors.
    pub fn concat(&mut self, vectors: &[Reg]) -> Reg {
        if let [only] = vectors {
            return *only;
        }
        let (low, high) = vectors.split_at(vectors.len() / 2);
        let (low, high) = (self.concat(low), self.concat(high));
        self.shuffle(low, high, 2 * low.ty.lanes, |lane| lane)
    }

    /// The same lanes in the same order, in vectors of `lanes` each.
    pub fn regroup(&mut self, vectors: &[Reg], lanes: u32) -> Vec<Reg> {
        let have = vectors[0].ty.lanes;
        if lanes >= have {
            return vectors.chunks((lanes / have) as usize).map(|chunk| self.concat(chunk)).collect();
        }
        let pieces = vectors.iter().flat_map(|vector| (0..have / lanes).map(move |piece| (*vector, piece * lanes)));
        pieces.map(|(vector, start)| self.shuffle(vector, vector, lanes, |lane| start + lane)).collect()
    }

    /// A vector of `i1` as an integer, with lane 0 in bit 0.
    pub fn pack(&mut self, flags: Reg) -> Reg {
        let ty = Ty::int(flags.ty.lanes);
        match self.known(flags) {
            Some(lanes) => ty.constant(lanes.iter().rfold(0, |bits, flag| bits << 1 | flag)),
            None => self.bitcast(flags, ty),
        }
    }

    /// `base` plus `offset` bytes, a signed number; a vector of pointers for a vector of offsets.
    pub fn offset(&mut self, base: Reg, offset: Reg) -> Reg {
        if offset.is_zero() && !offset.ty.is_vector() {
            return base;
        }
        self.op(Ty::PTR.with_lanes(offset.ty.lanes), Op::Offset(base, offset))
    }

    pub fn advance(&mut self, base: Reg, bytes: u64) -> Reg {
        self.offset(base, Ty::I64.constant(bytes))
    }

    pub fn load(&mut self, ty: Ty, from: Reg) -> Reg {
        self.load_lanes(ty, from, ty.all_lanes())
    }

    pub fn store(&mut self, value: Reg, to: Reg) {
        self.store_lanes(value, to, value.ty.all_lanes());
    }

    pub fn load_lanes(&mut self, ty: Ty, from: Reg, flags: Reg) -> Reg {
        if flags.is_zero() { ty.zero() } else { self.op(ty, Op::Load { from, flags }) }
    }

    pub fn store_lanes(&mut self, value: Reg, to: Reg, flags: Reg) {
        if !flags.is_zero() {
            self.block_len += 3 * to.ty.lanes;
            self.effect(Effect::Store { value, to, flags });
        }
    }
}
