//! The IR: one entry point, fully inlined, as scalar SSA with structured control flow.
//!
//! # Values
//!
//! A value is a scalar, and is either a constant or defined once: by a [`Stmt::Let`], or as a parameter or result of
//! an [`If`] or a [`Loop`]. A defined value may be used from there to the end of the statement list that holds its
//! definition, nested lists included; an arm's `yields` and a loop's `next` count as the end of that list. There are no
//! pointers and no composites.
//!
//! # Control flow
//!
//! A kernel says what one invocation does. There are no jumps: the only way out of a loop is a [`Stmt::Exit`] directly
//! in its body, and every other list runs to its end. So nesting alone says which invocations run a statement
//! together (they are *active*), and they reconverge at the end of each `If` and `Loop`.
//!
//! The invocations of a subgroup run in lockstep. A [`Stmt::Barrier`] waits for the whole workgroup; if only some
//! invocations reach it, they go on once the rest can do nothing more before it, so a kernel never deadlocks there.
//!
//! # Memory
//!
//! See [`Address`]. Nothing traps: a stray load or atomic gives 0, and a stray store is dropped. Different buffers may
//! be the same bytes; all other memories are apart from each other.

mod builder;
mod eval;
mod op;
mod print;
mod query;
mod remark;
mod verify;
mod walk;

use std::collections::BTreeSet;

pub use builder::Builder;
pub use eval::{binary, compare, convert, fma, unary};
pub use op::*;
pub use query::size;
pub use remark::{Cause, Format, Prints, Reach, Remark};
use rustc_hash::FxHashMap;
pub use verify::{Invalid, Verified, verify};
pub use walk::{contains, walk, walk_mut};

/// The lanes of a subgroup in compiled code.
pub const SUBGROUP_SIZE: u32 = 32;

#[derive(Clone, Debug, Default)]
pub struct Kernel {
    pub name: String,
    pub workgroup_size: [u32; 3],
    /// A power of two up to 64. Subgroups are runs of this many invocations, by `Builtin::LocalIndex`.
    pub subgroup_size: u32,
    /// How many buffers a launch passes.
    pub buffers: u32,
    /// Whether a multiplication and an addition may be fused, and so round once.
    pub may_fuse: bool,
    /// Whether the terms of a sum of floats may be added in another order.
    pub may_reorder: bool,
    /// Whether an `Op::Fma` must round once, even on a processor that has no such instruction.
    pub must_fuse: bool,
    pub memories: Vec<Memory>,
    /// The names that `Location::file` refers to.
    pub files: Vec<String>,
    /// Present if the shader prints.
    pub prints: Option<Prints>,
    /// Where in the push constants its [`geometry`](crate::geometry) starts.
    pub geometry_start: u64,
    pub samplers: BTreeSet<SamplerUse>,
    pub values: Values,
    pub body: Vec<Stmt>,
}

impl Kernel {
    pub fn invocations(&self) -> u32 {
        self.workgroup_size.iter().product()
    }

    pub fn memory(&self, id: MemoryId) -> &Memory {
        &self.memories[id.0 as usize]
    }
}

/// That a sampler may be used on an image. Each is the index of a binding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SamplerUse {
    pub sampler: usize,
    pub image: usize,
    pub compares: bool,
    /// Whether the coordinates have an offset or a projection.
    pub moves: bool,
}

/// Integers have no sign; operations do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Type {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F16,
    F32,
    F64,
}

impl Type {
    /// In the order of their discriminants.
    pub const ALL: [Type; 8] = [Type::Bool, Type::I8, Type::I16, Type::I32, Type::I64, Type::F16, Type::F32, Type::F64];

    pub fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::I8 => 8,
            Type::I16 | Type::F16 => 16,
            Type::I32 | Type::F32 => 32,
            Type::I64 | Type::F64 => 64,
        }
    }

    pub fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::F32 | Type::F64)
    }

    pub fn is_int(self) -> bool {
        matches!(self, Type::I8 | Type::I16 | Type::I32 | Type::I64)
    }

    /// The integer type of the same width.
    pub fn as_int(self) -> Type {
        match self {
            Type::F16 => Type::I16,
            Type::F32 => Type::I32,
            Type::F64 => Type::I64,
            other => other,
        }
    }

    /// Every bit of the type set. The bits of a value never go beyond these.
    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// `bits` read as a signed number of this width.
    pub fn signed(self, bits: u64) -> i64 {
        let spare = 64 - self.bits();
        ((bits << spare) as i64) >> spare
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

impl Value {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A statement defines it.
    Defined,
    Constant(u64),
    /// What a shader reads from a variable that it never wrote. It is 0.
    Uninitialised,
    /// A filler where an arm, an exit or a loop must pass something on that no invocation taking this path will look
    /// at. Any value may stand in for it, which is what keeps a counter uniform in a loop that lanes leave one by one.
    Dead,
}

#[derive(Clone, Debug, Default)]
pub struct Values {
    entries: Vec<(Type, Origin)>,
    interned: FxHashMap<(Type, Origin), Value>,
    undefined: FxHashMap<(Type, Cause), Value>,
}

impl Values {
    /// A new value, for a statement to define.
    pub fn fresh(&mut self, ty: Type) -> Value {
        self.entries.push((ty, Origin::Defined));
        Value(self.entries.len() as u32 - 1)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.intern(ty, Origin::Constant(bits & ty.mask()))
    }

    pub fn uninitialised(&mut self, ty: Type) -> Value {
        self.intern(ty, Origin::Uninitialised)
    }

    /// An uninitialised value that stands for this cause alone.
    pub fn undefined(&mut self, ty: Type, cause: &Cause) -> Value {
        *self.undefined.entry((ty, cause.clone())).or_insert_with(|| {
            self.entries.push((ty, Origin::Uninitialised));
            Value(self.entries.len() as u32 - 1)
        })
    }

    pub fn causes(&self) -> impl Iterator<Item = (Value, &Cause)> {
        self.undefined.iter().map(|((_, cause), &value)| (value, cause))
    }

    pub fn dead(&mut self, ty: Type) -> Value {
        self.intern(ty, Origin::Dead)
    }

    fn intern(&mut self, ty: Type, origin: Origin) -> Value {
        *self.interned.entry((ty, origin)).or_insert_with(|| {
            self.entries.push((ty, origin));
            Value(self.entries.len() as u32 - 1)
        })
    }

    pub fn ty(&self, value: Value) -> Type {
        self.entries[value.index()].0
    }

    pub fn origin(&self, value: Value) -> Origin {
        self.entries[value.index()].1
    }

    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.origin(value) {
            Origin::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn is_dead(&self, value: Value) -> bool {
        self.origin(value) == Origin::Dead
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Let(Value, Op),
    Store(Address, Value),
    If(If),
    Loop(Loop),
    /// If `condition` holds, ends the loop in whose body it directly stands, with these results.
    Exit {
        condition: Value,
        results: Vec<Value>,
    },
    /// Waits for the workgroup, and orders its memory accesses.
    Barrier,
    /// No access moves across it. `device` says that other workgroups must see that order too.
    Fence {
        device: bool,
    },
    /// The source of the statements that follow.
    Line(Location),
    Remark(Remark),
}

#[derive(Clone, Debug, PartialEq)]
pub struct If {
    pub condition: Value,
    pub then: Arm,
    pub otherwise: Arm,
    pub results: Vec<Value>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Arm {
    pub body: Vec<Stmt>,
    pub yields: Vec<Value>,
}

/// Runs `body` with `params` set to `first`, then again and again with them set to `next`, all at once.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub params: Vec<Value>,
    pub first: Vec<Value>,
    pub body: Vec<Stmt>,
    pub next: Vec<Value>,
    pub results: Vec<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Location {
    pub file: u32,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MemoryId(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    /// The shader's name for it, which is the user's text.
    pub name: String,
    pub space: Space,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Space {
    /// One of the launch's buffers; `writable` is false only if the kernel never writes it through this memory.
    Buffer {
        index: u32,
        writable: bool,
    },
    /// The launch's mappings, where an offset is a bus address. An access is stray unless it is aligned to its size and
    /// lies in one of them, and its `offset` and strides may be anything. They may be the bytes of any buffer.
    Bus,
    Push,
    /// Shared by a workgroup. It starts as zeroes if `zeroed`, else unspecified. Under 2 GiB, like the next two.
    Workgroup {
        bytes: u32,
        zeroed: bool,
    },
    /// One for each invocation, unspecified at the start. A byte is only ever accessed as part of the same scalar, and
    /// never by an atomic.
    Private {
        bytes: u32,
    },
    Constant(Vec<u8>),
}

/// The place `offset` plus each term's `index * stride` bytes into a memory, summed modulo 2^64.
///
/// An access is *stray* if an index is not below its `count`, or if its bytes do not all lie in the memory. `offset`
/// and the strides are multiples of the size of what is accessed, which is never a `Bool`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub memory: MemoryId,
    pub offset: u64,
    pub terms: Vec<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Term {
    /// An `I32` or an `I64`, taken as unsigned.
    pub index: Value,
    /// Not 0.
    pub stride: u32,
    pub count: Option<u32>,
}
