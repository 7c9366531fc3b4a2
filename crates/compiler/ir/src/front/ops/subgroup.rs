//! Subgroup operations, built from the IR's five.

use gpufs_spirv::Instruction;
use spirv::{GroupOperation, Op, Scope};

use super::bits::{bitcast, highest_bit, lowest_bit, resize};
use super::fold;
use crate::front::lowerer::Lowerer;
use crate::front::{Result, unsupported};
use crate::ir::{self, Binary, Builder, Builtin, Compare, Convert, Subgroup, Type, Unary, Value};

fn combiner(op: Op) -> Option<Binary> {
    Some(match op {
        Op::GroupNonUniformIAdd => Binary::Add,
        Op::GroupNonUniformFAdd => Binary::FAdd,
        Op::GroupNonUniformIMul => Binary::Mul,
        Op::GroupNonUniformFMul => Binary::FMul,
        Op::GroupNonUniformSMin => Binary::SMin,
        Op::GroupNonUniformUMin => Binary::UMin,
        Op::GroupNonUniformFMin => Binary::FMin,
        Op::GroupNonUniformSMax => Binary::SMax,
        Op::GroupNonUniformUMax => Binary::UMax,
        Op::GroupNonUniformFMax => Binary::FMax,
        Op::GroupNonUniformBitwiseAnd | Op::GroupNonUniformLogicalAnd => Binary::And,
        Op::GroupNonUniformBitwiseOr | Op::GroupNonUniformLogicalOr => Binary::Or,
        Op::GroupNonUniformBitwiseXor | Op::GroupNonUniformLogicalXor => Binary::Xor,
        _ => return None,
    })
}

impl Lowerer<'_> {
    pub(super) fn subgroup(&mut self, inst: &Instruction) -> Result<Option<Vec<Value>>> {
        // The older forms, and those for quads, have no scope before their operands.
        let (op, at) = match inst.op {
            Op::SubgroupBallotKHR => (Op::GroupNonUniformBallot, 2),
            Op::SubgroupFirstInvocationKHR => (Op::GroupNonUniformBroadcastFirst, 2),
            Op::SubgroupAllKHR => (Op::GroupNonUniformAll, 2),
            Op::SubgroupAnyKHR => (Op::GroupNonUniformAny, 2),
            Op::SubgroupAllEqualKHR => (Op::GroupNonUniformAllEqual, 2),
            Op::SubgroupReadInvocationKHR => (Op::GroupNonUniformBroadcast, 2),
            op @ (Op::GroupNonUniformQuadAllKHR | Op::GroupNonUniformQuadAnyKHR) => (op, 2),
            op if is_scoped(op) => match self.scope(inst, 2)? {
                Scope::Subgroup => (op, 3),
                scope => return Err(unsupported(format!("Op{op:?} at {scope:?} scope"))),
            },
            _ => return Ok(None),
        };
        let lanes = self.kernel.subgroup_size;
        Ok(Some(match op {
            Op::GroupNonUniformElect => {
                let b = &mut self.builder();
                let lane = lane(b, lanes);
                let first = across(b, Subgroup::First(lane), lane);
                vec![b.compare(Compare::Eq, lane, first)]
            }
            Op::GroupNonUniformAll => self.each(inst, at, |b, [holds]| all(b, holds))?,
            Op::GroupNonUniformAny => self.each(inst, at, |b, [holds]| voted(b, Compare::Ne, holds))?,
            Op::GroupNonUniformAllEqual => {
                let value = self.vector(inst, at)?;
                vec![all_equal(&mut self.builder(), &value)]
            }
            Op::GroupNonUniformQuadAllKHR | Op::GroupNonUniformQuadAnyKHR => {
                let op = if op == Op::GroupNonUniformQuadAllKHR { Binary::And } else { Binary::Or };
                self.each(inst, at, |b, [value]| {
                    across(b, Subgroup::Reduce { op, cluster: lanes.min(4), value }, value)
                })?
            }
            Op::GroupNonUniformBroadcastFirst => self.each(inst, at, |b, [x]| across(b, Subgroup::First(x), x))?,
            Op::GroupNonUniformBallot => {
                let holds = self.scalar(inst, at)?;
                let b = &mut self.builder();
                let mask = ballot(b, holds);
                ballot_words(b, mask).into()
            }
            Op::GroupNonUniformInverseBallot
            | Op::GroupNonUniformBallotBitExtract
            | Op::GroupNonUniformBallotBitCount
            | Op::GroupNonUniformBallotFindLSB
            | Op::GroupNonUniformBallotFindMSB => vec![self.read_ballot(inst)?],
            _ => match combiner(op) {
                Some(combiner) => self.combine(inst, combiner)?,
                None => self.shuffle(inst, op, at)?,
            },
        }))
    }

    fn read_ballot(&mut self, inst: &Instruction) -> Result<Value> {
        let (lanes, ty) = (self.kernel.subgroup_size, self.result_scalar(inst)?);
        let counts = inst.op == Op::GroupNonUniformBallotBitCount;
        let operation = counts.then(|| inst.decode(3, GroupOperation::from_u32)).transpose()?;
        let [low, high, _, _] = self.components(inst, 3 + usize::from(counts))?;
        let index = (inst.op == Op::GroupNonUniformBallotBitExtract).then(|| self.scalar(inst, 4)).transpose()?;
        let b = &mut self.builder();
        let mask = if lanes > 32 { bitcast(b, &[low, high], Type::I64)[0] } else { low };
        let mut mask = b.binary_with(Binary::And, mask, u64::MAX >> (64 - lanes));
        if let Some(scan @ (GroupOperation::InclusiveScan | GroupOperation::ExclusiveScan)) = operation {
            let below = lanes_below(b, lanes, scan == GroupOperation::InclusiveScan);
            mask = b.binary(Binary::And, mask, below);
        }
        let number = match inst.op {
            Op::GroupNonUniformBallotBitCount => b.unary(Unary::CountOnes, mask),
            Op::GroupNonUniformBallotFindLSB => lowest_bit(b, mask),
            Op::GroupNonUniformBallotFindMSB => highest_bit(b, mask),
            _ => {
                let index = index.unwrap_or_else(|| lane(b, lanes));
                return Ok(has_bit(b, mask, index));
            }
        };
        Ok(resize(b, Convert::SignExtend, ty, number))
    }

    fn cluster(&mut self, inst: &Instruction, index: usize) -> Result<u32> {
        match self.literal(inst, index)? {
            size if size.is_power_of_two() => Ok(size.min(self.kernel.subgroup_size.into()) as u32),
            size => Err(self.invalid(format_args!("has a cluster of {size} lanes, which is not a power of two"))),
        }
    }

    fn combine(&mut self, inst: &Instruction, op: Binary) -> Result<Vec<Value>> {
        let operation = inst.decode(3, GroupOperation::from_u32)?;
        let cluster = match operation {
            GroupOperation::Reduce => Some(self.kernel.subgroup_size),
            GroupOperation::ClusteredReduce => Some(self.cluster(inst, 5)?),
            GroupOperation::InclusiveScan | GroupOperation::ExclusiveScan => None,
            other => return Err(unsupported(format!("the group operation {other:?}"))),
        };
        let inclusive = operation == GroupOperation::InclusiveScan;
        self.each(inst, 4, |b, [mut value]| {
            // A minimum or a maximum passes over NaNs.
            if let (Binary::FMin | Binary::FMax, Some(identity)) = (op, op.identity(b.ty(value))) {
                value = b.binary_with(op, value, identity);
            }
            let scan = Subgroup::Scan { op, inclusive, value };
            across(b, cluster.map_or(scan, |cluster| Subgroup::Reduce { op, cluster, value }), value)
        })
    }

    /// The operations in which each lane reads one other.
    fn shuffle(&mut self, inst: &Instruction, op: Op, at: usize) -> Result<Vec<Value>> {
        let lanes = self.kernel.subgroup_size;
        let cluster = match op {
            Op::GroupNonUniformRotateKHR if inst.words.len() > 5 => self.cluster(inst, 5)?,
            Op::GroupNonUniformQuadBroadcast => 4,
            _ => lanes,
        };
        let operand = self.scalar(inst, at + 1)?;
        let b = &mut self.builder();
        let (operand, own) = (resize(b, Convert::ZeroExtend, Type::I32, operand), lane(b, lanes));
        let lane = match op {
            Op::GroupNonUniformShuffleXor => b.binary(Binary::Xor, own, operand),
            Op::GroupNonUniformShuffleUp => b.binary(Binary::Sub, own, operand),
            Op::GroupNonUniformShuffleDown => b.binary(Binary::Add, own, operand),
            Op::GroupNonUniformQuadBroadcast => in_cluster(b, own, cluster, operand),
            Op::GroupNonUniformQuadSwap => {
                let flip = b.binary_with(Binary::Add, operand, 1);
                b.binary(Binary::Xor, own, flip)
            }
            Op::GroupNonUniformRotateKHR => {
                let ahead = b.binary(Binary::Add, own, operand);
                in_cluster(b, own, cluster, ahead)
            }
            _ => operand,
        };
        let mut scalars = self.each(inst, at, |b, [value]| across(b, Subgroup::Shuffle { value, lane }, value))?;
        self.check_lane(&mut scalars, lane);
        Ok(scalars)
    }
}

fn is_scoped(op: Op) -> bool {
    (Op::GroupNonUniformElect as u32..=Op::GroupNonUniformQuadSwap as u32).contains(&(op as u32))
        || op == Op::GroupNonUniformRotateKHR
}

/// An operation whose result has the type of `value`.
fn across(b: &mut Builder, op: Subgroup, value: Value) -> Value {
    b.define(b.ty(value), ir::Op::Subgroup(op))
}

/// The invocation's place in its subgroup.
pub fn lane(b: &mut Builder, lanes: u32) -> Value {
    let index = b.define(Type::I32, ir::Op::Builtin(Builtin::LocalIndex));
    b.binary_with(Binary::And, index, (lanes - 1).into())
}

/// A bit for each lower lane, in the narrower of `I32` and `I64` that has one for every lane.
pub fn lanes_below(b: &mut Builder, lanes: u32, inclusive: bool) -> Value {
    let ty = if lanes > 32 { Type::I64 } else { Type::I32 };
    let (lane, first) = (lane(b, lanes), b.constant(ty, 1 << u32::from(inclusive)));
    let lane = b.convert(Convert::ZeroExtend, ty, lane);
    let next = b.binary(Binary::Shl, first, lane);
    b.binary_with(Binary::Sub, next, 1)
}

/// A mask as the vector that shaders see.
pub fn ballot_words(b: &mut Builder, mask: Value) -> [Value; 4] {
    let words = bitcast(b, &[mask], Type::I32);
    std::array::from_fn(|index| words.get(index).copied().unwrap_or_else(|| b.u32(0)))
}

fn in_cluster(b: &mut Builder, own: Value, cluster: u32, position: Value) -> Value {
    let low = u64::from(cluster - 1);
    let (start, position) = (b.binary_with(Binary::And, own, !low), b.binary_with(Binary::And, position, low));
    b.binary(Binary::Or, start, position)
}

fn has_bit(b: &mut Builder, mask: Value, index: Value) -> Value {
    let ty = b.ty(mask);
    let (index, zero) = (resize(b, Convert::ZeroExtend, ty, index), b.constant(ty, 0));
    let moved = b.binary(Binary::LShr, mask, index);
    let bit = b.binary_with(Binary::And, moved, 1);
    b.compare(Compare::Ne, bit, zero)
}

fn ballot(b: &mut Builder, holds: Value) -> Value {
    b.define(Type::I64, ir::Op::Subgroup(Subgroup::Ballot(holds)))
}

/// Compares the ballot with 0.
fn voted(b: &mut Builder, op: Compare, holds: Value) -> Value {
    let (mask, none) = (ballot(b, holds), b.constant(Type::I64, 0));
    b.compare(op, mask, none)
}

fn all(b: &mut Builder, holds: Value) -> Value {
    let fails = b.unary(Unary::Not, holds);
    voted(b, Compare::Eq, fails)
}

fn all_equal(b: &mut Builder, value: &[Value]) -> Value {
    let like_first = |&x: &Value| {
        let first = across(b, Subgroup::First(x), x);
        b.compare(if b.ty(x).is_float() { Compare::FEq } else { Compare::Eq }, x, first)
    };
    let same: Vec<_> = value.iter().map(like_first).collect();
    let same = fold(b, Binary::And, &same);
    all(b, same)
}
