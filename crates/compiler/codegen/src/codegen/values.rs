//! The two forms of a value: the leader of each class of its lanes as a scalar, and all lanes as vectors.
//!
//! Either is made on first need, so an index that only addresses a vector load never takes a vector register.

use super::Generator;
use crate::analysis::Shape;
use crate::ir::{Binary, Builtin, Op, Origin, Type, Value};
use crate::vector::{Argument, Cast, Reg, Ty};

/// `root + addend`, kept apart so that places a constant distance from each other share a check and a pointer.
#[derive(Clone, Copy)]
pub struct Sum {
    pub root: Reg,
    pub addend: u64,
}

impl Sum {
    pub fn plus(self, distance: i64) -> Sum {
        Sum { addend: self.addend.wrapping_add_signed(distance), ..self }
    }
}

impl From<Reg> for Sum {
    fn from(reg: Reg) -> Sum {
        match reg.splat().filter(|_| reg.ty.is_int()) {
            Some(addend) => Sum { root: reg.ty.zero(), addend },
            None => Sum { root: reg, addend: 0 },
        }
    }
}

#[derive(Clone)]
pub struct Leaders {
    /// One for each class.
    pub sums: Vec<Sum>,
    /// Whether the active lanes really follow from these by the pattern. Always true for an exact shape.
    pub hold: Reg,
    /// Lane `i` of each register is what the pattern has for `i ^ twist`, as in a butterfly. Always 0 for an exact shape.
    pub twist: Reg,
}

impl Leaders {
    pub fn certain(sums: Vec<Sum>) -> Leaders {
        Leaders { sums, hold: Ty::I1.constant(1), twist: Ty::I32.zero() }
    }
}

/// A scalar in a register or in memory. Halves are held as their bits, which every LLVM version handles well.
pub fn scalar_ty(ty: Type) -> Ty {
    if matches!(ty, Type::F32 | Type::F64) { Ty::I32.with_float(ty.bits()) } else { Ty::int(ty.bits()) }
}

impl Generator<'_> {
    pub(super) fn ty(&self, value: Value) -> Type {
        self.kernel.values.ty(value)
    }

    pub(super) fn vector_ty(&self, ty: Type) -> Ty {
        if ty == Type::Bool { self.mask_ty() } else { scalar_ty(ty).with_lanes(self.gang.lanes) }
    }

    pub(super) fn total(&mut self, sum: Sum) -> Reg {
        self.w.with(Binary::Add, sum.root, sum.addend)
    }

    /// What a lane is if the value has its pattern.
    pub(super) fn sum_at(&mut self, value: Value, lane: usize) -> Sum {
        let pattern = self.shapes.pattern(value);
        self.leaders(value).sums[pattern.class(lane)].plus(pattern.distance(lane))
    }

    pub(super) fn scalar_at(&mut self, value: Value, lane: usize) -> Reg {
        let sum = self.sum_at(value, lane);
        self.total(sum)
    }

    /// A uniform value.
    pub(super) fn scalar(&mut self, value: Value) -> Reg {
        self.scalar_at(value, 0)
    }

    /// Computes a pure value now, in the form that its shape makes the natural one.
    pub(super) fn compute(&mut self, value: Value) {
        match self.shapes.get(value) {
            Shape::Varying => _ = self.vector(value),
            // Several accesses tend to share the test of such a hint, and they may lie in branches of their own.
            Shape::Likely if !matches!(self.definitions[value.index()], Some(Op::Binary(Binary::Like, ..))) => {}
            _ => _ = self.leaders(value),
        }
    }

    /// The operation behind a value, unless its operands may be out of reach.
    pub(super) fn operation(&self, value: Value) -> Option<&Op> {
        self.definitions[value.index()].filter(|_| !self.slots.contains_key(&value) && !self.carried.contains(&value))
    }

    pub(super) fn leaders(&mut self, value: Value) -> Leaders {
        if self.kernel.values.origin(value) != Origin::Defined {
            let bits = self.kernel.values.as_constant(value).unwrap_or(0);
            return Leaders::certain(vec![scalar_ty(self.ty(value)).constant(bits).into()]);
        }
        if let Some(leaders) = self.leaders.get(&value) {
            return leaders.clone();
        }
        let is_exact = self.shapes.get(value).is_exact();
        if is_exact && self.slots.contains_key(&value) {
            self.restore(value);
            return self.leaders(value);
        }
        let op = self.definitions[value.index()].filter(|_| is_exact || self.operation(value).is_some());
        let leaders = match (op, self.shapes.guess(value)) {
            (Some(op), None) => self.derive(value, op),
            (Some(op), Some(guess)) => self.test(value, op, guess),
            (None, _) => self.probe(value, value),
        };
        self.leaders.insert(value, leaders.clone());
        leaders
    }

    /// Applies the operation to its operands, in the lanes that lead the result's classes.
    pub(super) fn derive(&mut self, value: Value, op: &Op) -> Leaders {
        let (ty, operands) = (self.ty(value), op.operand_list());
        let is_linear = matches!(*op, Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..));
        let (hold, twist) = self.hold_together(&operands, is_linear);
        let sums = self.shapes.pattern(value).leaders().iter().map(|&lane| match self.shapes.low_bits(value, lane) {
            (known, bits) if ty.is_int() && known >= ty.mask() => scalar_ty(ty).constant(bits).into(),
            _ => {
                let sums = operands.iter().map(|operand| self.sum_at(*operand, lane)).collect();
                self.on_sums(op, ty, sums)
            }
        });
        Leaders { sums: sums.collect(), hold, twist }
    }

    /// Whether all these have their patterns, and the twist of a sum of them. Only one among uniform ones may have that.
    pub(super) fn hold_together(&mut self, values: &[Value], may_twist: bool) -> (Reg, Reg) {
        let is_lone = values.iter().filter(|value| !self.shapes.get(**value).is_uniform()).count() == 1;
        let (mut all, mut twist) = (Ty::I1.constant(1), Ty::I32.zero());
        for value in values {
            let leaders = self.leaders(*value);
            let keeps_twist = may_twist && is_lone && !self.shapes.get(*value).is_uniform();
            let hold = if keeps_twist { leaders.hold } else { self.holds_in_order(&leaders) };
            (all, twist) = (self.w.and(all, hold), if keeps_twist { leaders.twist } else { twist });
        }
        (all, twist)
    }

    fn on_sums(&mut self, op: &Op, ty: Type, operands: Vec<Sum>) -> Sum {
        match (op, operands.as_slice()) {
            (Op::Binary(Binary::Add, ..), [a, b]) => {
                Sum { root: self.w.add(a.root, b.root), addend: a.addend.wrapping_add(b.addend) }
            }
            (Op::Binary(Binary::Sub, ..), [a, b]) => {
                Sum { root: self.w.sub(a.root, b.root), addend: a.addend.wrapping_sub(b.addend) }
            }
            (Op::Binary(Binary::Mul, ..), [a, b]) if b.root.is_zero() => {
                Sum { root: self.w.scale(a.root, b.addend), addend: a.addend.wrapping_mul(b.addend) }
            }
            (Op::Builtin(builtin), _) => self.builtin(*builtin).into(),
            (Op::Size(memory), _) => self.places_in(*memory, 1, 1).into(),
            _ => {
                let operands: Vec<_> = operands.into_iter().map(|sum| self.total(sum)).collect();
                self.arithmetic(op, ty, &operands).into()
            }
        }
    }

    fn builtin(&mut self, builtin: Builtin) -> Reg {
        match builtin {
            Builtin::LocalIndex => self.w.scale(self.gang_index.expect("in a gang"), self.gang.width().into()),
            Builtin::WorkgroupId(axis) => self.group_id[usize::from(axis)],
            Builtin::WorkgroupCount(axis) => self.argument(Argument::Groups(axis)),
            Builtin::LocalId(_) | Builtin::GlobalId(_) => unreachable!("`passes::ids` replaces these"),
        }
    }

    pub(super) fn vector(&mut self, value: Value) -> Vec<Reg> {
        if let Some(vectors) = self.vectors.get(&value) {
            return vectors.clone();
        }
        let (pattern, lanes) = (self.shapes.pattern(value), self.gang.lanes as usize);
        let is_mixed = |lane: usize| pattern.class(lane) != pattern.class(lane / lanes * lanes);
        // A register of several classes takes longer to put together than to compute.
        let computes = self.operation(value).is_some() && (0..self.gang.width() as usize).any(is_mixed);
        let vectors = if self.shapes.get(value).is_exact() && !computes {
            self.spread(value)
        } else if self.slots.contains_key(&value) {
            self.restore(value);
            return self.vector(value);
        } else {
            let op = self.definitions[value.index()].expect("any other value is bound where it is defined");
            let operands: Vec<_> = op.operand_list().into_iter().map(|operand| self.vector(operand)).collect();
            self.each_part(|this, part| {
                this.arithmetic(op, this.ty(value), &operands.iter().map(|of| of[part]).collect::<Vec<_>>())
            })
        };
        self.vectors.insert(value, vectors.clone());
        vectors
    }

    /// The vectors of a value with an exact shape.
    fn spread(&mut self, value: Value) -> Vec<Reg> {
        if self.shapes.get(value).is_uniform() {
            let mut scalar = self.scalar(value);
            if self.ty(value) == Type::Bool {
                scalar = self.w.cast(Cast::SExt, scalar, self.mask_ty().with_lanes(0));
            }
            return vec![self.w.broadcast(scalar, self.gang.lanes); self.gang.parts as usize];
        }
        let (pattern, leaders) = (self.shapes.pattern(value), self.leaders(value).sums);
        let sums = Vec::from_iter(
            (0..self.gang.width() as usize).map(|lane| leaders[pattern.class(lane)].plus(pattern.distance(lane))),
        );
        sums.chunks(self.gang.lanes as usize).map(|part| self.vector_of(part)).collect()
    }

    pub(super) fn vector_of(&mut self, lanes: &[Sum]) -> Reg {
        let mut roots = self.w.broadcast(lanes[0].root, lanes.len() as u32);
        for (lane, sum) in lanes.iter().enumerate() {
            if lane > 0 && lanes[..lane].iter().all(|earlier| earlier.root != sum.root) {
                let (root, ty) = (self.w.broadcast(sum.root, roots.ty.lanes), roots.ty.with_int(1));
                let flags = self.w.lanes(ty, |lane| (lanes[lane as usize].root == sum.root).into());
                roots = self.w.select(flags, root, roots);
            }
        }
        let addends = self.w.lanes(roots.ty, |lane| lanes[lane as usize].addend);
        self.w.add(roots, addends)
    }

    /// The types of the registers that carry a value out of a block, or through a slot.
    pub(super) fn carrier_types(&self, value: Value) -> Vec<Ty> {
        match self.shapes.get(value).is_exact() {
            true => vec![scalar_ty(self.ty(value)); self.shapes.pattern(value).leaders().len()],
            false => vec![self.vector_ty(self.ty(value)); self.gang.parts as usize],
        }
    }

    /// `value` in the registers that carry `like`, whose shape is at least as wide.
    pub(super) fn carriers(&mut self, value: Value, like: Value) -> Vec<Reg> {
        if !self.shapes.get(like).is_exact() {
            return self.vector(value);
        }
        self.shapes.pattern(like).leaders().iter().map(|lane| self.scalar_at(value, *lane)).collect()
    }

    /// An exact value may be given as vectors too, if all its lanes are right.
    pub(super) fn bind(&mut self, value: Value, carriers: &[Reg]) {
        self.carried.insert(value);
        let (is_exact, lanes) = (self.shapes.get(value).is_exact(), self.gang.lanes as usize);
        if carriers[0].ty.is_vector() {
            self.vectors.insert(value, carriers.to_vec());
        }
        if is_exact {
            let sums = self.shapes.pattern(value).leaders().iter().enumerate().map(|(class, lane)| {
                match carriers[0].ty.is_vector() {
                    true => self.w.lane(carriers[lane / lanes], (lane % lanes) as u32).into(),
                    false => carriers[class].into(),
                }
            });
            let leaders = Leaders::certain(sums.collect());
            self.leaders.insert(value, leaders);
        }
    }
}
