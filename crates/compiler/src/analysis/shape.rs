//! How each value differs between the lanes of a gang: not at all, by a constant step, or freely.
//!
//! A shape speaks of the lanes that are active where the value is defined. So a counter is uniform inside a loop that
//! lanes leave one by one, and varying as its result. Arithmetic is modulo the type's width, as in the shader: an
//! affine value may wrap around in the middle of a row, and whoever forms an address from one checks for that.
//!
//! Loop parameters start from their first values and only ever widen, until a sweep changes none.

use super::Gang;
use crate::ir::{Address, Atomic, Binary, Builtin, Convert, If, Kernel, Loop, Op, Stmt, Subgroup, Type, Unary, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The same in the whole workgroup.
    Workgroup,
    /// The same in a gang.
    Gang,
    /// An integer that goes up by `stride` from lane to lane of a row, and by `across`, if known, from row to row.
    Affine {
        stride: i64,
        across: Option<i64>,
    },
    /// Varying, but probably affine in most gangs, as a clamped index is. It is worth a test at run time.
    Likely {
        stride: i64,
    },
    Varying,
}

impl Shape {
    pub fn is_uniform(self) -> bool {
        matches!(self, Shape::Workgroup | Shape::Gang)
    }

    /// Whether the first lane of each row says all.
    pub fn is_exact(self) -> bool {
        !matches!(self, Shape::Likely { .. } | Shape::Varying)
    }

    pub fn stride(self) -> Option<i64> {
        match self {
            Shape::Workgroup | Shape::Gang => Some(0),
            Shape::Affine { stride, .. } | Shape::Likely { stride } => Some(stride),
            Shape::Varying => None,
        }
    }

    pub fn across(self) -> Option<i64> {
        match self {
            Shape::Workgroup | Shape::Gang => Some(0),
            Shape::Affine { across, .. } => across,
            _ => None,
        }
    }

    /// The shape of a value that the whole workgroup takes from one side or from the other.
    fn join(self, other: Shape) -> Shape {
        match (self.stride(), other.stride()) {
            _ if self == other => self,
            _ if self.is_uniform() && other.is_uniform() => Shape::Gang,
            (Some(stride), Some(b)) if stride == b && self.is_exact() && other.is_exact() => {
                Shape::Affine { stride, across: None }
            }
            _ => self.mix(other),
        }
    }

    /// The shape of a value that each lane takes from one side or from the other.
    fn mix(self, other: Shape) -> Shape {
        match (self.stride(), other.stride()) {
            _ if self.is_uniform() && other.is_uniform() => Shape::Varying,
            (Some(a), Some(b)) if a == b || b == 0 => Shape::Likely { stride: a },
            (Some(0), Some(stride)) => Shape::Likely { stride },
            _ => Shape::Varying,
        }
    }
}

pub struct Shapes {
    shapes: Vec<Shape>,
}

impl Shapes {
    /// Expects `passes::ids` to have run.
    pub fn of(kernel: &Kernel, gang: Gang) -> Shapes {
        let constant = |value| {
            let zeros = kernel.values.as_constant(Value(value)).unwrap_or(0).trailing_zeros();
            Fact { shape: Shape::Workgroup, zeros }
        };
        let facts = (0..kernel.values.count() as u32).map(constant).collect();
        let mut pass = Analysis { kernel, gang, facts, carried: vec![None; kernel.values.count()], changed: true };
        while std::mem::take(&mut pass.changed) {
            pass.list(&kernel.body);
        }
        Shapes { shapes: pass.facts.iter().map(|fact| fact.shape).collect() }
    }

    pub fn get(&self, value: Value) -> Shape {
        self.shapes[value.index()]
    }

    /// Whether the first lanes of the operation's rows can be computed from those of its operands.
    pub fn is_linear(&self, op: &Op, kernel: &Kernel) -> bool {
        match *op {
            Op::Binary(Binary::Add | Binary::Sub, ..)
            | Op::Unary(Unary::Not, _)
            | Op::Convert(Convert::Truncate, _) => true,
            Op::Binary(Binary::Mul, _, b) if kernel.values.as_constant(b).is_some() => true,
            _ => op.operand_list().iter().all(|operand| self.get(*operand).stride() == Some(0)),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Fact {
    shape: Shape,
    /// For an exact shape, low bits that are 0 in the first lane of the gang.
    zeros: u32,
}

impl Fact {
    fn join(self, other: Fact) -> Fact {
        Fact { shape: self.shape.join(other.shape), zeros: self.zeros.min(other.zeros) }
    }
}

impl From<Shape> for Fact {
    fn from(shape: Shape) -> Fact {
        Fact { shape, zeros: 0 }
    }
}

struct Analysis<'a> {
    kernel: &'a Kernel,
    gang: Gang,
    facts: Vec<Fact>,
    /// For a loop parameter, all that has reached it so far.
    carried: Vec<Option<Fact>>,
    changed: bool,
}

impl Analysis<'_> {
    fn fact(&self, value: Value) -> Fact {
        self.facts[value.index()]
    }

    fn shape(&self, value: Value) -> Shape {
        self.fact(value).shape
    }

    fn live_fact(&self, value: Value) -> Option<Fact> {
        (!self.kernel.values.is_dead(value)).then(|| self.fact(value))
    }

    fn set(&mut self, value: Value, mut fact: Fact) {
        let ty = self.kernel.values.ty(value);
        let wrap = |step: i64| ty.signed(step as u64);
        fact.shape = match fact.shape {
            shape if shape.is_uniform() => shape,
            _ if self.gang.width() == 1 => Shape::Gang,
            _ if !matches!(ty, Type::I32 | Type::I64) => Shape::Varying,
            Shape::Affine { stride, across } => match (wrap(stride), across.map(wrap)) {
                (0, across) if across == Some(0) || self.gang.rows() == 1 => Shape::Gang,
                (stride, across) => Shape::Affine { stride, across },
            },
            Shape::Likely { stride } => Shape::Likely { stride: wrap(stride) },
            shape => shape,
        };
        self.facts[value.index()] = fact;
    }

    fn list(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::Let(value, op) => self.set(*value, self.operation(op)),
                Stmt::If(branch) => self.branch(branch),
                Stmt::Loop(repeat) => self.repeat(repeat),
                _ => {}
            }
        }
    }

    fn branch(&mut self, branch: &If) {
        self.list(&branch.then.body);
        self.list(&branch.otherwise.body);
        for (i, result) in branch.results.iter().enumerate() {
            let [a, b] = [&branch.then, &branch.otherwise].map(|arm| self.live_fact(arm.yields[i]));
            let fact = match (a, b) {
                (Some(a), Some(b)) => self.choice(branch.condition, a, b),
                // Gangs that skip the live arm get something else, so the workgroup as a whole may not agree.
                (Some(only), None) | (None, Some(only)) => self.decided_by(self.shape(branch.condition), only),
                (None, None) => Shape::Workgroup.into(),
            };
            self.set(*result, fact);
        }
    }

    fn decided_by(&self, condition: Shape, fact: Fact) -> Fact {
        match fact.shape {
            Shape::Workgroup if condition != Shape::Workgroup => Fact { shape: Shape::Gang, ..fact },
            _ => fact,
        }
    }

    fn choice(&self, condition: Value, a: Fact, b: Fact) -> Fact {
        match self.shape(condition) {
            condition if condition.is_uniform() => self.decided_by(condition, a.join(b)),
            _ => a.shape.mix(b.shape).into(),
        }
    }

    fn repeat(&mut self, repeat: &Loop) {
        self.carry(&repeat.params, &repeat.first);
        for param in &repeat.params {
            self.set(*param, self.carried[param.index()].unwrap_or(Shape::Workgroup.into()));
        }
        self.list(&repeat.body);
        self.changed |= self.carry(&repeat.params, &repeat.next);
        let exits = repeat.exits().fold(Shape::Workgroup, |all, (condition, _)| all.join(self.shape(condition)));
        for (i, result) in repeat.results.iter().enumerate() {
            let fact = repeat.exits().filter_map(|(_, results)| self.live_fact(results[i])).reduce(Fact::join);
            let fact = self.decided_by(exits, fact.unwrap_or(Shape::Workgroup.into()));
            self.set(*result, if exits.is_uniform() { fact } else { Shape::Varying.into() });
        }
    }

    /// Returns whether a parameter widened.
    fn carry(&mut self, params: &[Value], values: &[Value]) -> bool {
        let mut widened = false;
        for (param, value) in params.iter().zip(values) {
            let before = self.carried[param.index()];
            let after = before.into_iter().chain(self.live_fact(*value)).reduce(Fact::join);
            self.carried[param.index()] = after;
            widened |= after != before;
        }
        widened
    }

    fn operation(&self, op: &Op) -> Fact {
        let Gang { row, .. } = self.gang;
        match *op {
            Op::Builtin(Builtin::LocalIndex) => Fact {
                shape: Shape::Affine { stride: 1, across: Some(row.into()) },
                zeros: self.gang.width().trailing_zeros(),
            },
            Op::Load(ref from) if self.kernel.is_private(from.memory) => Shape::Varying.into(),
            Op::Load(ref from) => self.loaded(from).into(),
            // Another workgroup may write between two gangs' loads.
            Op::Atomic(Atomic::Load, ref from) => self.decided_by(Shape::Gang, self.loaded(from).into()),
            Op::Atomic(..) => Shape::Varying.into(),
            Op::Subgroup(op) => self.subgroup(op).into(),
            Op::Select(condition, a, b) => self.choice(condition, self.fact(a), self.fact(b)),
            Op::Binary(op @ (Binary::Add | Binary::Sub), a, b) => self.sum(op, self.fact(a), self.fact(b)),
            Op::Binary(Binary::Mul, a, b) if self.constant(b).is_some() => scaled(self.fact(a), self.constant(b)),
            Op::Unary(Unary::Not, a) => scaled(self.fact(a), Some(-1)).shape.into(),
            Op::Convert(Convert::Truncate, a) => self.fact(a),
            _ => self.nonlinear(op).unwrap_or_else(|| self.row_wise(op.operand_list()).into()),
        }
    }

    fn constant(&self, value: Value) -> Option<i64> {
        Some(self.kernel.values.ty(value).signed(self.kernel.values.as_constant(value)?))
    }

    /// Any function of these values is as constant as they all are.
    fn row_wise(&self, operands: impl IntoIterator<Item = Value>) -> Shape {
        operands.into_iter().fold(Shape::Workgroup, |all, operand| match self.shape(operand) {
            Shape::Affine { stride: 0, .. } => all.join(Shape::Affine { stride: 0, across: None }),
            shape if shape.stride() == Some(0) => all.join(shape),
            _ => Shape::Varying,
        })
    }

    /// Without a race, invocations that read one place between two barriers get one value.
    fn loaded(&self, from: &Address) -> Shape {
        Some(self.row_wise(from.terms.iter().map(|term| term.index))).filter(|s| s.is_exact()).unwrap_or(Shape::Varying)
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

    fn sum(&self, op: Binary, a: Fact, b: Fact) -> Fact {
        let combine = |x: i64, y: i64| if op == Binary::Add { x.wrapping_add(y) } else { x.wrapping_sub(y) };
        let shape = match a.shape.stride().zip(b.shape.stride()).map(|(x, y)| combine(x, y)) {
            None => Shape::Varying,
            _ if a.shape.is_uniform() && b.shape.is_uniform() => a.shape.join(b.shape),
            Some(stride) if a.shape.is_exact() && b.shape.is_exact() => {
                Shape::Affine { stride, across: a.shape.across().zip(b.shape.across()).map(|(x, y)| combine(x, y)) }
            }
            Some(stride) => Shape::Likely { stride },
        };
        Fact { shape, zeros: a.zeros.min(b.zeros) }
    }

    /// Rules for an affine first operand and a second that is the same along a row.
    fn nonlinear(&self, op: &Op) -> Option<Fact> {
        use Binary::*;
        match *op {
            Op::Binary(UMin | UMax | SMin | SMax, a, b) => {
                let (a, b) = (self.shape(a), self.shape(b));
                (a.stride() != Some(0) || b.stride() != Some(0)).then(|| a.mix(b).into())
            }
            Op::Binary(op @ (And | Or | Xor), a, b) if self.shape(a).is_uniform() && !self.shape(b).is_uniform() => {
                self.nonlinear(&Op::Binary(op, b, a))
            }
            Op::Binary(op, a, b) if self.shape(b).stride() == Some(0) && !self.shape(a).is_uniform() => {
                let (fact, c) = (self.fact(a), self.constant(b));
                c.and_then(|c| self.on_bits(op, fact, c)).or_else(|| self.guess(op, fact.shape.stride()?, c))
            }
            Op::Convert(Convert::ZeroExtend | Convert::SignExtend, a) if self.shape(a).stride() != Some(0) => {
                let likely = self.shape(a).stride().map(|stride| Shape::Likely { stride }.into());
                self.on_bits(And, self.fact(a), i32::MAX.into()).or(likely)
            }
            _ => None,
        }
    }

    /// Where the lanes differ only in low bits, with no carry, an operation that keeps or drops all of those is exact.
    fn on_bits(&self, op: Binary, a: Fact, c: i64) -> Option<Fact> {
        use Binary::*;
        let Shape::Affine { stride: stride @ 0..=0xffff, across: Some(across @ 0..=0xff_ffff) } = a.shape else {
            return None;
        };
        let bits = |spread: i64| 64 - spread.leading_zeros();
        let in_row = stride * i64::from(self.gang.row - 1);
        let (row_bits, gang_bits) = (bits(in_row), bits(in_row + across * i64::from(self.gang.rows() - 1)));
        if row_bits > a.zeros.min(across.trailing_zeros()) {
            return None;
        }
        // How many low bits the operation leaves alone, or removes.
        let (keeps, low) = match op {
            And if c & 1 == 1 => (true, c.trailing_ones()),
            And => (false, c.trailing_zeros()),
            Or | Xor => (true, c.trailing_zeros()),
            URem if c > 0 => (true, c.trailing_zeros()),
            UDiv if c > 0 => (false, c.trailing_zeros()),
            LShr | AShr if c < 32 => (false, u32::try_from(c).ok()?),
            _ => return None,
        };
        let whole_gang = gang_bits <= a.zeros;
        let (across, zeros) = match op {
            _ if row_bits > low => return None,
            LShr | AShr if whole_gang && across.trailing_zeros() >= low => {
                (Some(across >> low), a.zeros.saturating_sub(low))
            }
            And if keeps && c >> low.min(63) == 0 && across.trailing_zeros() >= low => (Some(0), a.zeros),
            _ if whole_gang && gang_bits <= low && keeps => (Some(across), a.zeros.min(low)),
            _ if whole_gang && gang_bits <= low => (Some(0), 0),
            _ => (None, 0),
        };
        Some(Fact { shape: Shape::Affine { stride: if keeps { stride } else { 0 }, across }, zeros })
    }

    /// Splitting an index by a width that is probably much more than a row seldom cuts that row.
    fn guess(&self, op: Binary, stride: i64, c: Option<i64>) -> Option<Fact> {
        use Binary::*;
        let span = stride.unsigned_abs().saturating_mul(self.gang.row.into());
        let is_wide = |period: fn(i64) -> u64| stride != 0 && c.is_none_or(|c| period(c) >= span);
        let stride = match op {
            URem | SRem if is_wide(i64::unsigned_abs) => stride,
            UDiv | SDiv if is_wide(i64::unsigned_abs) => 0,
            And if is_wide(|c| 1 << c.trailing_ones().min(63)) => stride,
            Xor if stride == 1 => stride,
            Or | Xor if is_wide(|c| 1 << c.trailing_zeros().min(63)) => stride,
            LShr | AShr if is_wide(|c| 1 << (c & 63)) => 0,
            _ => return None,
        };
        Some(Shape::Likely { stride }.into())
    }
}

fn scaled(a: Fact, factor: Option<i64>) -> Fact {
    let factor = factor.unwrap_or(1);
    let shape = match a.shape {
        Shape::Affine { stride, across } => {
            Shape::Affine { stride: stride.wrapping_mul(factor), across: across.map(|step| step.wrapping_mul(factor)) }
        }
        Shape::Likely { stride } => Shape::Likely { stride: stride.wrapping_mul(factor) },
        shape => shape,
    };
    Fact { shape, zeros: (a.zeros + factor.trailing_zeros()).min(64) }
}
