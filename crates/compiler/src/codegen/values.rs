//! The two forms of a value: the first lane of each row as scalars, and all lanes as vectors.
//!
//! Either is made on first need, so an index that only addresses a vector load never takes a vector register.

use super::Generator;
use super::text::{Elem, Reg, Ty};
use crate::analysis::Shape;
use crate::ir::{self, Binary, Builtin, Op, Origin, Type, Value};

/// `root + addend`, kept apart so that places a constant distance from each other share a check and a pointer.
#[derive(Clone, Copy)]
pub struct Sum {
    pub root: Reg,
    pub addend: u64,
}

impl From<Reg> for Sum {
    fn from(reg: Reg) -> Sum {
        match (reg.splat(), reg.ty.elem) {
            (Some(addend), Elem::Int(_)) => Sum { root: reg.ty.zero(), addend },
            _ => Sum { root: reg, addend: 0 },
        }
    }
}

#[derive(Clone)]
pub struct Starts {
    /// One for each row.
    pub rows: Vec<Sum>,
    /// Whether the lanes really step from these by the shape's stride. Always true for an exact shape.
    pub hold: Reg,
    /// Lane `i` of each row is `i ^ twist` steps from its start, as in a butterfly. Always 0 for an exact shape.
    pub twist: Reg,
}

impl Starts {
    pub fn certain(rows: Vec<Sum>) -> Starts {
        Starts { rows, hold: Ty::I1.constant(1), twist: Ty::I32.zero() }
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
        self.w.add(sum.root, sum.root.ty.constant(sum.addend))
    }

    /// A uniform value.
    pub(super) fn scalar(&mut self, value: Value) -> Reg {
        let first = self.starts(value).rows[0];
        self.total(first)
    }

    /// Computes a pure value now, in the form that its shape makes the natural one.
    pub(super) fn compute(&mut self, value: Value) {
        match self.shapes.get(value) {
            Shape::Varying => _ = self.vector(value),
            Shape::Likely { .. } => {}
            _ => _ = self.starts(value),
        }
    }

    pub(super) fn starts(&mut self, value: Value) -> Starts {
        if self.kernel.values.origin(value) != Origin::Defined {
            let bits = self.kernel.values.as_constant(value).unwrap_or(0);
            return self.stepping(scalar_ty(self.ty(value)).constant(bits).into(), 0);
        }
        if let Some(starts) = self.starts.get(&value) {
            return starts.clone();
        }
        let (shape, is_saved) = (self.shapes.get(value), self.slots.contains_key(&value));
        if is_saved && shape.is_exact() {
            self.restore(value);
            return self.starts(value);
        }
        let has_operands = !is_saved && !self.carried.contains(&value);
        let starts = match self.definitions[value.index()] {
            Some(op) if shape.is_exact() || has_operands && self.shapes.is_linear(op, self.kernel) => {
                self.derive(value, op)
            }
            op => op.filter(|_| has_operands).and_then(|op| self.guess(op)).unwrap_or_else(|| self.probe(value)),
        };
        self.starts.insert(value, starts.clone());
        starts
    }

    fn stepping(&self, first: Sum, across: i64) -> Starts {
        let row = |row: u32| Sum { addend: first.addend.wrapping_add(across.wrapping_mul(row.into()) as u64), ..first };
        Starts::certain((0..self.gang.rows()).map(row).collect())
    }

    /// Applies the operation to the starts of its operands.
    fn derive(&mut self, value: Value, op: &Op) -> Starts {
        let operands: Vec<_> = op.operand_list().into_iter().map(|operand| self.starts(operand)).collect();
        let (hold, twist) = self.hold_together(&op.operand_list());
        let across = self.shapes.get(value).across();
        let mut in_row =
            |row: usize| self.on_sums(op, self.ty(value), operands.iter().map(|of| of.rows[row]).collect());
        let rows = match across {
            Some(across) => {
                let first = in_row(0);
                self.stepping(first, across).rows
            }
            None => (0..operands[0].rows.len()).map(in_row).collect(),
        };
        Starts { rows, hold, twist }
    }

    /// Whether the starts of all these hold, and the twist of their sum. Only a lone value with a stride may have one.
    pub(super) fn hold_together(&mut self, values: &[Value]) -> (Reg, Reg) {
        let is_lone = values.iter().filter(|value| self.shapes.get(**value).stride() != Some(0)).count() == 1;
        let (mut all, mut twist) = (Ty::I1.constant(1), Ty::I32.zero());
        for value in values {
            let starts = self.starts(*value);
            let keeps_twist = is_lone && self.shapes.get(*value).stride() != Some(0);
            let hold = if keeps_twist { starts.hold } else { self.holds_in_order(&starts) };
            (all, twist) = (self.w.and(all, hold), if keeps_twist { starts.twist } else { twist });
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
                Sum { root: self.w.scale(a.root, b.addend & ty.mask()), addend: a.addend.wrapping_mul(b.addend) }
            }
            // An addend that fits in the root's zero bits carries nothing into the root.
            (Op::Binary(op @ (Binary::And | Binary::LShr), ..), [a, b])
                if ty.is_int()
                    && b.root.is_zero()
                    && (a.addend & ty.mask()).checked_shr(self.w.zeros(a.root)).unwrap_or(0) == 0 =>
            {
                let (c, zeros) = (b.addend & ty.mask(), self.w.zeros(a.root));
                let root = match op {
                    Binary::And if c.checked_shr(zeros).unwrap_or(0) == 0 => a.root.ty.zero(),
                    _ => self.binary(*op, ty, a.root, a.root.ty.constant(c)),
                };
                let zeros = if *op == Binary::And { zeros } else { zeros.saturating_sub(c.min(64) as u32) };
                Sum { root: self.w.note_zeros(root, zeros), addend: ir::binary(*op, ty, a.addend & ty.mask(), c) }
            }
            (Op::Builtin(builtin), _) => self.builtin(*builtin).into(),
            (Op::Size(memory), _) => self.span(*memory).1.into(),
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
            Builtin::WorkgroupCount(axis) => self.frame.groups_along(&mut self.w, axis.into()),
            Builtin::LocalId(_) | Builtin::GlobalId(_) => unreachable!("`passes::ids` replaces these"),
        }
    }

    pub(super) fn vector(&mut self, value: Value) -> Vec<Reg> {
        if let Some(vectors) = self.vectors.get(&value) {
            return vectors.clone();
        }
        let vectors = if self.shapes.get(value).is_exact() {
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
                scalar = self.w.cast("sext", scalar, self.mask_ty().with_lanes(0));
            }
            return vec![self.w.broadcast(scalar, self.gang.lanes); self.gang.parts as usize];
        }
        let stride = self.shapes.get(value).stride().unwrap_or(0) as u64;
        let rows = self.starts(value).rows.into_iter().map(|start| {
            let root = self.w.broadcast(start.root, self.gang.row);
            self.w.add(root, root.ty.ramp(start.addend, stride))
        });
        let rows: Vec<_> = rows.collect();
        self.w.regroup(&rows, self.gang.lanes)
    }

    /// The types of the registers that carry a value through a phi or a slot.
    pub(super) fn carrier_types(&self, value: Value) -> Vec<Ty> {
        let (shape, ty) = (self.shapes.get(value), self.ty(value));
        match shape.across() {
            Some(_) => vec![scalar_ty(ty)],
            None if shape.is_exact() => vec![scalar_ty(ty); self.gang.rows() as usize],
            None => vec![self.vector_ty(ty); self.gang.parts as usize],
        }
    }

    /// `value` in the registers that carry `like`, whose shape is at least as wide.
    pub(super) fn carriers(&mut self, value: Value, like: Value) -> Vec<Reg> {
        if !self.shapes.get(like).is_exact() {
            return self.vector(value);
        }
        let rows = self.starts(value).rows;
        rows[..self.carrier_types(like).len()].iter().map(|start| self.total(*start)).collect()
    }

    pub(super) fn bind(&mut self, value: Value, carriers: &[Reg]) {
        let shape = self.shapes.get(value);
        let starts = match shape.across() {
            // In a gang of one, what is made as a vector is uniform all the same.
            Some(_) if carriers[0].ty.is_vector() => {
                let only = self.w.extract(carriers[0], Ty::I32.zero());
                self.stepping(only.into(), 0)
            }
            Some(across) => self.stepping(carriers[0].into(), across),
            None if shape.is_exact() => Starts::certain(carriers.iter().map(|reg| Sum::from(*reg)).collect()),
            None => {
                self.carried.insert(value);
                return self.vectors.insert(value, carriers.to_vec());
            }
        };
        self.starts.insert(value, starts);
    }
}
