//! Arithmetic on 64 bits, as a low and a high word.

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::Op;

pub type Wide = [Id; 2];

/// Of a vector or a struct that starts with two words.
pub fn halves(code: &mut Editor, pair: Id) -> Wide {
    [0, 1].map(|half| code.number(Op::CompositeExtract, &[pair, half]))
}

/// As a `uvec2`.
pub fn join(code: &mut Editor, halves: Wide) -> Id {
    let pair = code.uvec(2);
    code.value(Op::CompositeConstruct, pair, &halves)
}

pub fn constant(code: &mut Editor, value: u64) -> Wide {
    [value as u32, (value >> 32) as u32].map(|half| code.constant(half))
}

pub fn add(code: &mut Editor, a: Wide, b: Wide) -> Wide {
    carried(code, [Op::IAddCarry, Op::IAdd], a, b)
}

pub fn subtract(code: &mut Editor, a: Wide, b: Wide) -> Wide {
    carried(code, [Op::ISubBorrow, Op::ISub], a, b)
}

/// Of two words.
pub fn product(code: &mut Editor, a: Id, b: Id) -> Wide {
    extended(code, Op::UMulExtended, a, b)
}

/// The low 64 bits of a product with a word.
pub fn scale(code: &mut Editor, [low, high]: Wide, factor: Id) -> Wide {
    let ([low, carry], high) = (product(code, low, factor), code.number(Op::IMul, &[high, factor]));
    [low, code.number(Op::IAdd, &[high, carry])]
}

/// A `uvec2` that is `distance` further on.
pub fn advance(code: &mut Editor, address: Id, distance: Wide) -> Id {
    let address = halves(code, address);
    let sum = add(code, address, distance);
    join(code, sum)
}

fn carried(code: &mut Editor, [first, second]: [Op; 2], a: Wide, b: Wide) -> Wide {
    let ([low, carry], high) = (extended(code, first, a[0], b[0]), code.number(second, &[a[1], b[1]]));
    [low, code.number(second, &[high, carry])]
}

/// The struct is one of its own, since the module's may have a layout.
fn extended(code: &mut Editor, op: Op, a: Id, b: Id) -> Wide {
    let uint = code.uint();
    let ty = code.once(Inst::new(Op::IAddCarry, &[]), |code| code.new_type(Op::TypeStruct, &[uint; 2]));
    let both = code.value(op, ty, &[a, b]);
    halves(code, both)
}
