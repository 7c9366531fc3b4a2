//! Checks that a kernel keeps the IR's contract. Passes and back ends count on what is checked here.

use std::ops::Deref;

use super::print::Printer;
use super::{
    Address, Arm, Atomic, Binary, Builtin, Compare, Convert, Kernel, Loop, MemoryId, Op, Origin, Remark, Space, Stmt,
    Subgroup, Type, Unary, Value,
};

/// A broken rule, which is always a fault of the code that made the kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid IR: {reason}{}", statement.as_ref().map(|text| format!(", in `{text}`")).unwrap_or_default())]
pub struct Invalid {
    pub reason: String,
    /// The statement at fault, as it appears in the kernel's text.
    pub statement: Option<String>,
}

type Checked<T = ()> = Result<T, Invalid>;

macro_rules! require {
    ($holds:expr, $($reason:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(Invalid { reason: format!($($reason)+), statement: None });
        }
    };
}

/// A kernel that keeps the contract. The only way to change it is [`Verified::pass`], so no pass escapes the verifier.
#[derive(Clone, Debug)]
pub struct Verified(Kernel);

impl Verified {
    pub fn new(kernel: Kernel) -> Result<Self, Invalid> {
        verify(&kernel).map(|()| Self(kernel))
    }

    /// Broken IR is a bug of ours, so it panics, and blames the pass.
    pub fn pass<T>(&mut self, name: &str, pass: impl FnOnce(&mut Kernel) -> T) -> T {
        let result = pass(&mut self.0);
        verify(&self.0).unwrap_or_else(|error| panic!("the pass `{name}` broke the IR: {error}"));
        result
    }
}

impl Deref for Verified {
    type Target = Kernel;

    fn deref(&self) -> &Kernel {
        &self.0
    }
}

pub fn verify(kernel: &Kernel) -> Result<(), Invalid> {
    declarations(kernel)?;
    let mut verifier = Verifier { kernel, states: vec![State::Unseen; kernel.values.count()], scope: Vec::new() };
    verifier.list(&kernel.body, None)
}

fn declarations(kernel: &Kernel) -> Checked {
    let (size, lanes) = (kernel.workgroup_size, kernel.subgroup_size);
    let invocations = size.iter().try_fold(1u32, |product, &side| product.checked_mul(side));
    require!(invocations.is_some_and(|count| count > 0), "the workgroup size is {size:?}");
    require!(lanes.is_power_of_two() && lanes <= 64, "the subgroup size is {lanes}");
    for (id, memory) in kernel.memories.iter().enumerate() {
        if let Space::Buffer { index, .. } = memory.space {
            require!(index < kernel.buffers, "m{id} is buffer {index} of {}", kernel.buffers);
        }
        let bytes = memory.space.fixed_bytes().unwrap_or(0);
        require!(bytes < 1 << 31, "m{id} has {bytes} bytes, which is not under 2 GiB");
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    InScope,
    Ended,
}

struct Verifier<'a> {
    kernel: &'a Kernel,
    states: Vec<State>,
    /// The values in scope, outermost first.
    scope: Vec<Value>,
}

impl Verifier<'_> {
    /// `owner` is the loop whose body this is.
    fn list(&mut self, body: &[Stmt], owner: Option<&Loop>) -> Checked {
        body.iter().try_for_each(|stmt| {
            self.statement(stmt, owner).map_err(|mut invalid| {
                invalid.statement.get_or_insert_with(|| Printer::new(self.kernel).head(stmt));
                invalid
            })
        })
    }

    fn statement(&mut self, stmt: &Stmt, owner: Option<&Loop>) -> Checked {
        match stmt {
            Stmt::Let(value, op) => self.op(op, self.declared(*value)?)?,
            Stmt::Store(address, value) => {
                self.address(address, self.used(*value)?)?;
                self.writable(address.memory)?;
            }
            Stmt::If(branch) => {
                self.expect(branch.condition, Type::Bool)?;
                self.arm(&branch.then, &branch.results)?;
                self.arm(&branch.otherwise, &branch.results)?;
            }
            Stmt::Loop(repeat) => self.repeat(repeat)?,
            Stmt::Exit { condition, results } => {
                let reason = "an exit must stand directly in a loop's body";
                let owner = owner.ok_or_else(|| Invalid { reason: reason.into(), statement: None })?;
                self.expect(*condition, Type::Bool)?;
                self.passed("results", results, &owner.results)?;
            }
            Stmt::Line(at) => {
                require!((at.file as usize) < self.kernel.files.len(), "there is no file {}", at.file);
            }
            Stmt::Remark(
                Remark::Parts(values)
                | Remark::Output(_, values)
                | Remark::Texel(values)
                | Remark::Matrix { place: values, .. },
            ) => {
                values.iter().try_for_each(|&value| self.used(value).map(drop))?;
            }
            Stmt::Barrier | Stmt::Fence { .. } | Stmt::Remark(_) => {}
        }
        self.define(stmt.results())
    }

    fn arm(&mut self, arm: &Arm, results: &[Value]) -> Checked {
        self.scoped(|this| {
            this.list(&arm.body, None)?;
            this.passed("yields", &arm.yields, results)
        })
    }

    fn repeat(&mut self, repeat: &Loop) -> Checked {
        self.passed("first values", &repeat.first, &repeat.params)?;
        self.scoped(|this| {
            this.define(&repeat.params)?;
            this.list(&repeat.body, Some(repeat))?;
            this.passed("next values", &repeat.next, &repeat.params)
        })
    }

    fn scoped(&mut self, check: impl FnOnce(&mut Self) -> Checked) -> Checked {
        let outer = self.scope.len();
        check(self)?;
        for value in self.scope.drain(outer..) {
            self.states[value.index()] = State::Ended;
        }
        Ok(())
    }

    fn define(&mut self, values: &[Value]) -> Checked {
        for &value in values {
            self.declared(value)?;
            require!(
                self.kernel.values.origin(value) == Origin::Defined,
                "the constant {} is defined",
                self.name(value)
            );
            require!(self.states[value.index()] == State::Unseen, "{} is defined twice", self.name(value));
            self.states[value.index()] = State::InScope;
            self.scope.push(value);
        }
        Ok(())
    }

    fn passed(&self, what: &str, values: &[Value], to: &[Value]) -> Checked {
        require!(values.len() == to.len(), "there are {} {what}, not {}", values.len(), to.len());
        values.iter().zip(to).try_for_each(|(&value, &to)| self.expect(value, self.declared(to)?))
    }

    fn name(&self, value: Value) -> String {
        Printer::new(self.kernel).value(value)
    }

    fn declared(&self, value: Value) -> Checked<Type> {
        require!(value.index() < self.states.len(), "the kernel has no value {}", value.0);
        Ok(self.kernel.values.ty(value))
    }

    fn used(&self, value: Value) -> Checked<Type> {
        let ty = self.declared(value)?;
        if self.kernel.values.origin(value) == Origin::Defined {
            let state = self.states[value.index()];
            require!(state != State::Unseen, "{} is used before it is defined", self.name(value));
            require!(state != State::Ended, "{} is used outside its scope", self.name(value));
        }
        Ok(ty)
    }

    fn expect(&self, value: Value, wanted: Type) -> Checked {
        let ty = self.used(value)?;
        require!(ty == wanted, "{} has type {ty}, not {wanted}", self.name(value));
        Ok(())
    }

    fn all(&self, values: &[Value], wanted: Type) -> Checked {
        values.iter().try_for_each(|&value| self.expect(value, wanted))
    }

    /// `ty` is the type of the result.
    fn op(&self, op: &Op, ty: Type) -> Checked {
        let possible = match *op {
            Op::Builtin(builtin) => {
                require!(axis(builtin) < 3, "there is no axis {}", axis(builtin));
                ty == Type::I32
            }
            Op::Size(memory) => {
                require!(matches!(self.space(memory)?, Space::Buffer { .. }), "only a buffer has a size");
                ty == Type::I64
            }
            Op::Unary(op, a) => self.expect(a, ty).map(|()| unary_takes(op, ty))?,
            Op::Binary(op, a, b) => self.all(&[a, b], ty).map(|()| binary_takes(op, ty))?,
            Op::Compare(op, a, b) => {
                let operands = self.used(a)?;
                self.expect(b, operands)?;
                require!(compare_takes(op, operands), "the comparison does not take {operands}");
                ty == Type::Bool
            }
            Op::Convert(op, a) => {
                let from = self.used(a)?;
                require!(converts(op, from, ty), "the conversion does not go from {from} to {ty}");
                true
            }
            Op::Fma(a, b, c) => self.all(&[a, b, c], ty).map(|()| ty.is_float())?,
            Op::Select(condition, a, b) => {
                self.expect(condition, Type::Bool).and(self.all(&[a, b], ty)).map(|()| true)?
            }
            Op::Load(ref address) => self.address(address, ty).map(|()| true)?,
            Op::Atomic(atomic, ref address) => self.atomic(atomic, address, ty)?,
            Op::Subgroup(op) => self.subgroup(op, ty)?,
        };
        require!(possible, "the operation cannot give {ty}");
        Ok(())
    }

    /// Whether it can give `ty`.
    fn atomic(&self, atomic: Atomic, address: &Address, ty: Type) -> Checked<bool> {
        self.address(address, ty)?;
        require!(!matches!(self.space(address.memory)?, Space::Private { .. }), "private memory has no atomics");
        if atomic != Atomic::Load {
            self.writable(address.memory)?;
        }
        match atomic {
            Atomic::Load => Ok(true),
            Atomic::Exchange(value) => self.expect(value, ty).map(|()| true),
            Atomic::CompareExchange { expected, new } => self.all(&[expected, new], ty).map(|()| ty.is_int()),
            Atomic::Update(op, value) => {
                let atomic =
                    op == Binary::Sub || op.identity(ty).is_some() && !matches!(op, Binary::Mul | Binary::FMul);
                require!(atomic, "there is no such atomic");
                self.expect(value, ty).map(|()| binary_takes(op, ty))
            }
        }
    }

    /// Whether it can give `ty`.
    fn subgroup(&self, op: Subgroup, ty: Type) -> Checked<bool> {
        if let Subgroup::Reduce { cluster, .. } = op {
            require!(
                cluster.is_power_of_two() && cluster <= self.kernel.subgroup_size,
                "a cluster has {cluster} lanes"
            );
        }
        match op {
            Subgroup::Ballot(value) => self.expect(value, Type::Bool).map(|()| ty == Type::I64),
            Subgroup::First(value) => self.expect(value, ty).map(|()| true),
            Subgroup::Shuffle { value, lane } => {
                self.expect(value, ty).and(self.expect(lane, Type::I32)).map(|()| true)
            }
            Subgroup::Reduce { op, value, .. } | Subgroup::Scan { op, value, .. } => {
                self.expect(value, ty)?;
                require!(op.identity(ty).is_some(), "the operation cannot combine lanes");
                Ok(binary_takes(op, ty))
            }
        }
    }

    fn space(&self, memory: MemoryId) -> Checked<&Space> {
        require!((memory.0 as usize) < self.kernel.memories.len(), "there is no memory m{}", memory.0);
        Ok(&self.kernel.memory(memory).space)
    }

    fn writable(&self, memory: MemoryId) -> Checked {
        let space = self.space(memory)?;
        let read_only = matches!(space, Space::Buffer { writable: false, .. } | Space::Push | Space::Constant(_));
        require!(!read_only, "m{} is read-only", memory.0);
        Ok(())
    }

    fn address(&self, address: &Address, ty: Type) -> Checked {
        let size = if *self.space(address.memory)? == Space::Bus { 1 } else { ty.bytes() };
        require!(ty != Type::Bool, "memory cannot hold a bool");
        require!(address.offset.is_multiple_of(size.into()), "the offset is not a multiple of {size}");
        for term in &address.terms {
            let index = self.used(term.index)?;
            require!(matches!(index, Type::I32 | Type::I64), "an index has type {index}");
            require!(term.stride != 0 && term.stride.is_multiple_of(size), "{ty} has a stride of {}", term.stride);
        }
        Ok(())
    }
}

fn axis(builtin: Builtin) -> u8 {
    use Builtin::*;
    match builtin {
        LocalIndex => 0,
        LocalId(axis) | GlobalId(axis) | WorkgroupId(axis) | WorkgroupCount(axis) => axis,
    }
}

fn unary_takes(op: Unary, ty: Type) -> bool {
    use Unary::*;
    match op {
        Not => !ty.is_float(),
        CountOnes | ReverseBits | LeadingZeros | TrailingZeros => ty.is_int(),
        FNeg | FAbs | Floor | Ceil | Trunc | RoundEven | Sqrt | InverseSqrt => ty.is_float(),
        Exp | Exp2 | Log | Log2 | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh => {
            ty == Type::F32
        }
    }
}

fn binary_takes(op: Binary, ty: Type) -> bool {
    use Binary::*;
    match op {
        And | Or | Xor => !ty.is_float(),
        Add | Sub | Mul | UMulHigh | SMulHigh | UDiv | SDiv | URem | SRem => ty.is_int(),
        Shl | LShr | AShr | UMin | UMax | SMin | SMax => ty.is_int(),
        Like => ty == Type::I32,
        FAdd | FSub | FMul | FDiv | FMin | FMax => ty.is_float(),
        SDot | UDot | SUDot => ty == Type::I32,
        Pow | Atan2 => ty == Type::F32,
    }
}

fn compare_takes(op: Compare, ty: Type) -> bool {
    use Compare::*;
    match op {
        Eq | Ne => !ty.is_float(),
        ULt | ULe | SLt | SLe => ty.is_int(),
        FEq | FNe | FLt | FLe => ty.is_float(),
    }
}

fn converts(op: Convert, from: Type, to: Type) -> bool {
    use Convert::*;
    match op {
        Truncate => from.is_int() && to.is_int() && to.bits() < from.bits(),
        ZeroExtend | SignExtend => from.is_int() && to.is_int() && to.bits() > from.bits(),
        Float => from.is_float() && to.is_float() && from != to,
        SignedToFloat | UnsignedToFloat => from.is_int() && to.is_float(),
        FloatToSigned | FloatToUnsigned => from.is_float() && to.is_int(),
        Bitcast => from != to && from.as_int() == to.as_int(),
    }
}
