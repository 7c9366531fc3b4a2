//! The shapes of results that are certain, given those of the operands.

use super::{Analysis, Fact, Shape, low_mask};
use crate::ir::{self, Address, Atomic, Binary, Builtin, Compare, Convert, Op, Subgroup, Type, Unary, Value};

impl Analysis<'_> {
    /// `ty` is the type of the result.
    pub(super) fn operation(&self, ty: Type, op: &Op) -> Fact {
        let operands = op.operand_list();
        let shape = operands.iter().map(|operand| self.shape(*operand)).fold(Shape::Workgroup, Shape::max);
        match *op {
            Op::Builtin(Builtin::LocalIndex) => {
                let zeros = if self.gang.count() == 1 { 64 } else { self.gang.width().trailing_zeros() };
                self.patterned(ty, shape, zeros, |lane| ((), lane as i64))
            }
            Op::Load(ref from) if !self.kernel.is_private(from.memory) => self.loaded(ty, from, shape),
            // Another workgroup may write between two gangs' loads.
            Op::Atomic(Atomic::Load, _) if shape.is_uniform() => self.plain(Shape::Gang),
            Op::Load(_) | Op::Atomic(..) => self.plain(Shape::Varying),
            Op::Subgroup(op) => self.plain(self.subgroup(op)),
            Op::Select(condition, a, b) => {
                self.chosen(condition, a, b).unwrap_or_else(|| self.choice(ty, condition, self.fact(a), self.fact(b)))
            }
            Op::Binary(Binary::Like, a, like) => match self.shape(a) {
                Shape::Varying => Fact { addend: 0, ..self.fact(like).probed() },
                _ => Fact { guess: None, ..self.fact(a).clone() },
            },
            _ if shape == Shape::Varying => self.plain(shape),
            Op::Compare(op, a, b) if shape == Shape::Exact && self.lanes_agree(op, a, b) => self.plain(Shape::Gang),
            _ if !matches!(ty, Type::I32 | Type::I64) => {
                self.plain(if shape.is_uniform() { shape } else { Shape::Varying })
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) => self.sum(ty, op, self.fact(a), self.fact(b)),
            Op::Binary(Binary::Mul, a, b) if self.constant(b).is_some() => self.scaled(ty, a, self.fact(b).addend, 0),
            Op::Unary(Unary::Not, a) => self.scaled(ty, a, -1, -1),
            Op::Convert(Convert::Truncate, a) => self.scaled(ty, a, 1, 0),
            _ if shape.is_uniform() => Fact { zeros: self.zeros_of(op), ..self.plain(shape) },
            Op::Binary(op, a, b) if self.is_constant(a) && self.is_constant(b) => {
                let bits = |value, lane| self.fact(value).offset(lane) as u64 & ty.mask();
                self.patterned(ty, shape, 64, |lane| ((), ir::binary(op, ty, bits(a, lane), bits(b, lane)) as i64))
            }
            _ => {
                let certain =
                    self.blockwise(ty, op).unwrap_or_else(|| self.by_class(ty, &operands, shape, self.zeros_of(op)));
                let few = operands.iter().map(|operand| self.fact(*operand).classes()).max().unwrap_or(1);
                let starts_row = |lane: &usize| lane.is_multiple_of(self.gang.row as usize);
                let is_good = certain.classes() <= few || certain.pattern.leaders().iter().all(starts_row);
                if is_good { certain } else { self.guess(ty, op).unwrap_or(certain) }
            }
        }
    }

    pub(super) fn constant(&self, value: Value) -> Option<u64> {
        self.kernel.values.as_constant(value)
    }

    fn is_constant(&self, value: Value) -> bool {
        self.fact(value).zeros >= self.kernel.values.ty(value).bits()
    }

    /// Low bits that are 0 in every lane of the result.
    fn zeros_of(&self, op: &Op) -> u32 {
        let of = |value: Value| {
            let (fact, lanes) = (self.fact(value), if self.shape(value).is_uniform() { 1 } else { self.width() });
            (0..lanes).map(|lane| fact.offset(lane).trailing_zeros()).fold(fact.zeros, u32::min).min(31)
        };
        match *op {
            Op::Binary(Binary::Mul, a, b) => (of(a) + of(b)).min(31),
            Op::Binary(Binary::And, a, b) => of(a).max(of(b)),
            Op::Binary(Binary::Or | Binary::Xor | Binary::UMin | Binary::SMin, a, b) => of(a).min(of(b)),
            Op::Binary(Binary::LShr | Binary::AShr, a, b) => {
                self.constant(b).map_or(0, |by| of(a).saturating_sub(by as u32 % 64))
            }
            _ => 0,
        }
    }

    /// Any function gives one result for the lanes in which its operands are alike.
    fn by_class(&self, ty: Type, operands: &[Value], shape: Shape, zeros: u32) -> Fact {
        let facts = Vec::from_iter(operands.iter().map(|operand| self.fact(*operand)));
        let key = |lane| Vec::from_iter(facts.iter().map(|fact| (fact.pattern.class(lane), fact.offset(lane))));
        self.patterned(ty, shape, zeros, |lane| (key(lane), 0))
    }

    /// Without a race, invocations that read one place between two barriers get one value. It is held as scalars only
    /// if each fills whole registers.
    fn loaded(&self, ty: Type, from: &Address, shape: Shape) -> Fact {
        if shape.is_uniform() || shape == Shape::Varying {
            return self.plain(shape);
        }
        let fact = self.by_class(ty, &Vec::from_iter(from.terms.iter().map(|term| term.index)), shape, 0);
        let is_scalar =
            shape.is_exact() && !self.kernel.is_bus(from.memory) && fact.pattern.steps_by(0, self.gang.lanes as usize);
        if is_scalar { fact } else { fact.probed() }
    }

    /// A kernel with these has gangs of one subgroup.
    fn subgroup(&self, op: Subgroup) -> Shape {
        match op {
            Subgroup::Ballot(_) | Subgroup::First(_) => Shape::Gang,
            Subgroup::Reduce { cluster, .. } if cluster == self.gang.width() => Shape::Gang,
            Subgroup::Shuffle { lane, .. } if self.shape(lane).is_uniform() => Shape::Gang,
            _ => Shape::Varying,
        }
    }

    fn sum(&self, ty: Type, op: Binary, a: &Fact, b: &Fact) -> Fact {
        let combine = |x: i64, y: i64| if op == Binary::Add { x.wrapping_add(y) } else { x.wrapping_sub(y) };
        let (shape, zeros, addend) = (a.shape.max(b.shape), a.zeros.min(b.zeros), combine(a.addend, b.addend));
        if b.shape.is_uniform() || a.shape.is_uniform() && op == Binary::Add {
            let pattern = if b.shape.is_uniform() { a } else { b }.pattern.clone();
            return Fact { shape, pattern, addend, zeros, guess: None };
        }
        let key = |lane| (a.pattern.class(lane), b.pattern.class(lane));
        self.patterned(ty, shape, zeros, |lane| (key(lane), combine(a.offset(lane), b.offset(lane))))
    }

    /// `value * factor + addend`.
    fn scaled(&self, ty: Type, value: Value, factor: i64, addend: i64) -> Fact {
        let a = self.fact(value);
        let (zeros, at) = ((a.zeros + factor.trailing_zeros()).min(64), |lane| {
            a.offset(lane).wrapping_mul(factor).wrapping_add(addend)
        });
        if a.shape.is_uniform() {
            return Fact { addend: at(0), zeros, ..self.plain(a.shape) };
        }
        self.patterned(ty, a.shape, zeros, |lane| (a.pattern.class(lane), at(lane)))
    }

    /// A *block* is the numbers that differ only in the roots' zero bits. Nothing carries out of one, so operations on
    /// bits treat a lane's place in its block apart from the rest.
    fn blockwise(&self, ty: Type, op: &Op) -> Option<Fact> {
        use Binary::*;
        let (op, value, c) = match *op {
            Op::Binary(op, a, b) => (op, a, self.constant(b)?),
            Op::Convert(Convert::ZeroExtend | Convert::SignExtend, a) => (Or, a, 0),
            _ => return None,
        };
        let (a, most) = (self.fact(value), self.kernel.values.ty(value).bits() - 1);
        let (bits, by) = (a.zeros.min(most), (c % u64::from(ty.bits())) as u32);
        let (bits, zeros) = match op {
            And if c >> bits == 0 => {
                return Some(self.patterned(ty, a.shape, 64, |lane| ((), a.offset(lane) & c as i64)));
            }
            And => (bits, bits + (c >> bits).trailing_zeros()),
            Or | Xor => (bits, bits),
            LShr | AShr => (bits, bits.saturating_sub(by)),
            URem if c > 0 => (bits.min(c.trailing_zeros()), bits.min(c.trailing_zeros())),
            UDiv if c > 0 => (bits.min(c.trailing_zeros()), 0),
            _ => return None,
        };
        let lane = |lane| {
            let (offset, mask) = (a.offset(lane), low_mask(bits));
            ((a.pattern.class(lane), offset >> bits), (ir::binary(op, ty, offset as u64 & mask, c) & mask) as i64)
        };
        Some(self.patterned(ty, a.shape, zeros, lane))
    }

    /// Whether a comparison of exact values comes out the same in all lanes, as `tid < 256` does.
    fn lanes_agree(&self, op: Compare, a: Value, b: Value) -> bool {
        let ty = self.kernel.values.ty(a);
        if self.is_constant(a) && self.is_constant(b) {
            let bits = |value, lane| self.fact(value).offset(lane) as u64 & ty.mask();
            let holds = |lane| ir::compare(op, ty, bits(a, lane), bits(b, lane));
            return (1..self.width()).all(|lane| holds(lane) == holds(0));
        }
        let is_limit_first = self.shape(a).is_uniform();
        let (lanes, limit) = if is_limit_first { (self.fact(b), self.fact(a)) } else { (self.fact(a), self.fact(b)) };
        // The least number on the far side of the limit.
        let edge = match op {
            Compare::ULt | Compare::SLt => limit.addend.wrapping_add(is_limit_first.into()),
            Compare::ULe | Compare::SLe => limit.addend.wrapping_add((!is_limit_first).into()),
            _ => return false,
        };
        let bits = lanes.zeros.min(limit.zeros).min(edge.trailing_zeros()).min(ty.bits() - 1);
        let is_in_block = |lane| lanes.offset(lane) >> bits == lanes.offset(0) >> bits;
        limit.shape.is_uniform() && lanes.classes() == 1 && (1..self.width()).all(is_in_block)
    }
}
