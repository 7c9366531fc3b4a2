//! The vector IR: a whole chunk of workgroups, as structured code on scalars and vectors. Widths, masks, pointers and
//! bounds checks are explicit, and each statement is one of LLVM's instructions or a few.
//!
//! A register is defined once, and may be used to the end of the block that defines it. Operations mean what LLVM's do.
//!
//! A pointer starts at an [`Op::Fixed`] or an [`Op::Base`], and never comes out of memory, a branch or a loop. So the
//! memory of every access is plain to see, and [`verify`] refuses one that it cannot show to lie inside.

mod builder;
mod dead_code;
mod outline;
mod print;
mod reg;
mod sink;
mod verify;
mod walk;

pub use builder::Builder;
pub use dead_code::remove_dead_code;
pub use outline::outline;
pub use reg::{Elem, Name, Reg, Ty};
pub use sink::sink;
pub use verify::{Unguarded, Verified};

use crate::ir::{Binary, Unary};
use crate::runtime::Lanes;

#[derive(Clone, Debug, Default)]
pub struct Function {
    pub body: Vec<Stmt>,
    /// What each `Name::Lanes` stands for.
    pub constants: Vec<Vec<u64>>,
    /// Every `Name::Local` is below this.
    pub registers: u32,
    /// Of a vector register.
    pub register_bits: u32,
    /// How many buffers a launch passes.
    pub buffers: u32,
    /// Whether one may be `launch::LARGE_BUFFER_BYTES` or longer.
    pub has_large_buffers: bool,
    /// The scratch memory starts with this many copies of a `launch::Mapping`, which are empty at first.
    pub mappings: u32,
    pub scratch_bytes: u64,
}

#[derive(Clone, Debug)]
pub enum Stmt {
    Let(Reg, Op),
    Do(Effect),
    If {
        condition: Reg,
        odds: Odds,
        /// For true, then for false.
        arms: [Block; 2],
        results: Vec<Reg>,
    },
    /// Its body yields the next `params`, and a `Break` gives the results.
    Loop {
        params: Vec<Reg>,
        first: Vec<Reg>,
        body: Block,
        results: Vec<Reg>,
    },
    /// Statements that are compiled as a function of their own. They mean what they would in its place.
    Outlined {
        inputs: Vec<Reg>,
        body: Vec<Stmt>,
        outputs: Vec<Reg>,
    },
}

#[derive(Clone, Debug)]
pub struct Block {
    pub body: Vec<Stmt>,
    pub end: End,
}

#[derive(Clone, Debug)]
pub enum End {
    Yield(Vec<Reg>),
    /// Leaves the innermost loop.
    Break(Vec<Reg>),
    /// Ends the kernel.
    Return,
}

/// Whether a branch's condition usually holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Odds {
    Unknown,
    Likely,
}

/// Memory whose length is known now.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fixed {
    Scratch {
        offset: u64,
        bytes: u64,
    },
    /// Each is apart from the others, and aligned to 64.
    Stack {
        bytes: u64,
    },
    Constant(Vec<u8>),
}

impl Fixed {
    pub fn bytes(&self) -> u64 {
        match self {
            Fixed::Scratch { bytes, .. } | Fixed::Stack { bytes } => *bytes,
            Fixed::Constant(data) => data.len() as u64,
        }
    }
}

/// Memory whose length the launch decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Buffer {
        index: u32,
        writable: bool,
    },
    Push,
    /// One of the function's copies, as it is at this moment.
    Mapping(u32),
}

/// A number that the kernel is called with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Groups(u8),
    FirstStep(u8),
    Steps,
    /// Not 0 once the run is cancelled. It is read anew each time.
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Argument(Argument),
    /// A pointer to the first byte.
    Fixed(Fixed),
    /// A span.
    Open(Source),
    /// A pointer to a span's first byte.
    Base(Reg),
    /// The bus address of a mapping's span.
    Start(Reg),
    /// How many indices `i` there are for which `i * stride + end` is at most the span's length.
    Places {
        span: Reg,
        end: u64,
        stride: u32,
    },
    /// A pointer plus a signed number of bytes. A vector of those gives a vector of pointers.
    Offset(Reg, Reg),

    /// Only those that LLVM has. A division by 0 is undefined, and too long a shift gives any number.
    Binary(Binary, Reg, Reg),
    /// On floats, and it may be fused with its neighbours.
    Fusable(Binary, Reg, Reg),
    Compare(Predicate, Reg, Reg),
    Cast(Cast, Reg),
    Select(Reg, Reg, Reg),
    Call(Intrinsic, Vec<Reg>),
    Broadcast(Reg),
    Extract(Reg, Reg),
    /// Lane `i` is lane `picks[i]` of the first followed by the second.
    Shuffle(Reg, Reg, Vec<u16>),

    /// Lanes whose flag is false are 0, and their memory is not touched. A vector of pointers makes it a gather.
    Load {
        from: Reg,
        flags: Reg,
    },
    /// These three are sequentially consistent, and give what was there before.
    AtomicLoad(Reg),
    /// With no operation, an exchange.
    AtomicUpdate {
        at: Reg,
        op: Option<Binary>,
        operand: Reg,
    },
    CompareExchange {
        at: Reg,
        expected: Reg,
        new: Reg,
    },
}

#[derive(Clone, Debug)]
pub enum Effect {
    /// The converse of `Op::Load`. Of lanes that go to one place, the last wins.
    Store {
        value: Reg,
        to: Reg,
        flags: Reg,
    },
    /// Around the caches, to a place that is aligned to the value's size.
    Stream {
        value: Reg,
        to: Reg,
    },
    Zero {
        at: Reg,
        bytes: u64,
    },
    /// Any pointer will do.
    Prefetch(Reg),
    Fence,
    /// Lets other threads see what was streamed.
    StreamFence,
    /// Calls `Launch::pause`.
    Pause,
    /// Sets one of the function's copies to the launch's last mapping that does not start above a bus address.
    FindMapping {
        copy: u32,
        address: Reg,
    },
    /// Replaces each of `count` floats with its sine, cosine or tangent.
    Libm {
        op: Unary,
        at: Reg,
        count: u32,
    },
    /// Calls `runtime::access_lanes`. `memory` is an `Op::Fixed` or a span, and `active` has a bit for each lane.
    Lanes {
        plan: Lanes,
        memory: Reg,
        active: Reg,
        area: Reg,
    },
}

/// They are named as in LLVM, with an `F` before those of floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Predicate {
    Eq,
    Ne,
    Ult,
    Ule,
    Slt,
    Sle,
    FOeq,
    FOne,
    FOlt,
    FOle,
    FOgt,
    FOge,
    FUne,
    FUle,
    FUno,
}

/// They are named as in LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cast {
    Trunc,
    ZExt,
    SExt,
    FpTrunc,
    FpExt,
    FpToSi,
    FpToUi,
    SiToFp,
    UiToFp,
    Bitcast,
    PtrToInt,
}

/// None touches memory. The first ones are named as in LLVM, and the rest are instructions of one processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intrinsic {
    FNeg,
    FAbs,
    Floor,
    Ceil,
    Trunc,
    Rint,
    Sqrt,
    Fma,
    FMulAdd,
    CtPop,
    BitReverse,
    Ctlz,
    Cttz,
    /// `vrsqrtps` or `vrsqrt14ps`.
    InverseSqrtEstimate,
    /// `vpermd`: of a register, by a register of lanes.
    Permute,
    /// `vpermi2d`: of the first and the last, by the second.
    PermuteTwo,
    /// `pmaddubsw`: saturating sums of two products of an unsigned byte and a signed one.
    SumByteProducts,
    /// `pmaddwd`: sums of two products of signed 16-bit numbers.
    SumWordProducts,
    /// `vpdpbusd`: the first, plus sums of four products of an unsigned byte and a signed one.
    AddMixedDots,
    /// Arm's `sdot`: the same, with signed bytes on both sides.
    AddSignedDots,
}
