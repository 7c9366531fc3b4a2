//! The operations that define a value. None traps, and each has one result for every input.

use super::{Address, MemoryId, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// An `I32`.
    Builtin(Builtin),
    /// The bytes in a buffer, as an `I64`.
    Size(MemoryId),
    Unary(Unary, Value),
    /// Both operands and the result have one type, for shifts too.
    Binary(Binary, Value, Value),
    Compare(Compare, Value, Value),
    /// To the type of the result.
    Convert(Convert, Value),
    /// `a * b + c`, rounded once or twice: see `Kernel::must_fuse`.
    Fma(Value, Value, Value),
    /// The second if the first holds, else the third.
    Select(Value, Value, Value),
    Load(Address),
    /// Gives what was in memory before. Sequentially consistent.
    Atomic(Atomic, Address),
    Subgroup(Subgroup),
}

/// Axes are 0, 1 and 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    LocalIndex,
    LocalId(u8),
    GlobalId(u8),
    WorkgroupId(u8),
    WorkgroupCount(u8),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    /// Of a `Bool` or an integer.
    Not,
    CountOnes,
    ReverseBits,
    /// The width, for 0. So too `TrailingZeros`.
    LeadingZeros,
    TrailingZeros,
    FNeg,
    FAbs,
    Floor,
    Ceil,
    Trunc,
    RoundEven,
    Sqrt,
    /// This and the rest are only as exact as Vulkan asks.
    InverseSqrt,
    /// This and the rest take `F32` only.
    Exp,
    Exp2,
    Log,
    Log2,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Asinh,
    Acosh,
    Atanh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// The upper half of the double-width product.
    UMulHigh,
    SMulHigh,
    /// In all four, a divisor of 0 counts as 1, and the least signed number over -1 wraps.
    UDiv,
    SDiv,
    URem,
    /// Has the sign of the dividend.
    SRem,
    /// These three also take `Bool`s.
    And,
    Or,
    Xor,
    /// Shifts take their count modulo the width.
    Shl,
    LShr,
    AShr,
    UMin,
    UMax,
    SMin,
    SMax,
    /// The first of two `I32`s. Its lanes are likely to lie as far apart as the second one's do.
    Like,
    /// The sum of the four products of the bytes of two `I32`s, all signed.
    SDot,
    UDot,
    /// The first one's bytes are signed, and the second one's are not.
    SUDot,
    FAdd,
    FSub,
    FMul,
    FDiv,
    /// `if a < b { a } else { b }`.
    FMin,
    /// `if a > b { a } else { b }`.
    FMax,
    /// This and `Atan2` (of y, then x) take `F32` only, and are only as exact as Vulkan asks.
    Pow,
    Atan2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    /// These two also take `Bool`s.
    Eq,
    Ne,
    ULt,
    ULe,
    SLt,
    SLe,
    /// False for a NaN, like `FLt` and `FLe`.
    FEq,
    /// True for a NaN.
    FNe,
    FLt,
    FLe,
}

/// None takes or gives a `Bool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Convert {
    Truncate,
    ZeroExtend,
    SignExtend,
    /// To another width, rounding to the nearest.
    Float,
    SignedToFloat,
    UnsignedToFloat,
    /// Towards zero. Saturates, and a NaN gives 0; so too `FloatToUnsigned`.
    FloatToSigned,
    FloatToUnsigned,
    /// Between an integer and a float of one width.
    Bitcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Atomic {
    /// Also any load that must see other workgroups' writes, such as a volatile one.
    Load,
    /// An atomic store is this with an unused result.
    Exchange(Value),
    /// On integers only.
    CompareExchange { expected: Value, new: Value },
    /// Stores `op(old, value)`, for `Add`, `Sub`, `And`, `Or`, `Xor`, `FAdd`, or a minimum or maximum.
    Update(Binary, Value),
}

/// Operations over the active lanes of a subgroup.
///
/// `Reduce` and `Scan` take `Add`, `Mul`, `And`, `Or`, `Xor`, `FAdd`, `FMul`, or a minimum or maximum. Inactive lanes
/// count as [`Binary::identity`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subgroup {
    /// An `I64` with a bit for each active lane in which the `Bool` holds.
    Ballot(Value),
    /// The value of the lowest active lane.
    First(Value),
    /// The value in `lane`, an `I32` taken modulo the subgroup's size; 0 if that lane is inactive.
    Shuffle { value: Value, lane: Value },
    /// Over aligned runs of `cluster` lanes, a power of two up to the subgroup's size. For d = half of that, a
    /// quarter and so on, lanes i and i + d, where bit d of i is clear, both take `op(lane i, lane i + d)`.
    Reduce { op: Binary, cluster: u32, value: Value },
    /// For d = 1, 2, 4..., each lane i takes `op(lane i - d, lane i)`, where lanes below 0 hold the identity. An
    /// exclusive scan then moves all up by one lane.
    Scan { op: Binary, inclusive: bool, value: Value },
}
