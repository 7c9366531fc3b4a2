//! Shifts, bit fields and bit casts.

use gpufs_spirv::Instruction;
use spirv::Op;

use super::fold;
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::ir::{Binary, Builder, Compare, Convert, Type, Unary, Value};

impl Lowerer<'_> {
    pub(super) fn bitwise(&mut self, inst: &Instruction) -> Result<Option<Vec<Value>>> {
        Ok(Some(match inst.op {
            Op::ShiftLeftLogical => self.each(inst, 2, |b, [x, by]| shift(b, Binary::Shl, x, by))?,
            Op::ShiftRightLogical => self.each(inst, 2, |b, [x, by]| shift(b, Binary::LShr, x, by))?,
            Op::ShiftRightArithmetic => self.each(inst, 2, |b, [x, by]| shift(b, Binary::AShr, x, by))?,
            Op::BitReverse => self.each(inst, 2, |b, [x]| b.unary(Unary::ReverseBits, x))?,
            Op::BitCount => {
                let ty = self.result_scalar(inst)?;
                self.each(inst, 2, |b, [x]| {
                    let count = b.unary(Unary::CountOnes, x);
                    resize(b, Convert::ZeroExtend, ty, count)
                })?
            }
            Op::BitFieldInsert => self.each(inst, 2, insert_field)?,
            Op::BitFieldUExtract => self.each(inst, 2, |b, operands| extract_field(b, Binary::LShr, operands))?,
            Op::BitFieldSExtract => self.each(inst, 2, |b, operands| extract_field(b, Binary::AShr, operands))?,
            Op::Bitcast => {
                let (from, to) = (self.vector(inst, 2)?, self.result_scalar(inst)?);
                bitcast(&mut self.builder(), &from, to)
            }
            _ => return Ok(None),
        }))
    }
}

/// An integer at another width. `widen` says how it grows.
pub fn resize(b: &mut Builder, widen: Convert, to: Type, x: Value) -> Value {
    b.convert(if to.bits() < b.ty(x).bits() { Convert::Truncate } else { widen }, to, x)
}

fn shift(b: &mut Builder, op: Binary, x: Value, by: Value) -> Value {
    let by = resize(b, Convert::ZeroExtend, b.ty(x), by);
    b.binary(op, x, by)
}

/// `then`, unless `x` is 0.
pub fn unless_zero(b: &mut Builder, x: Value, then: Value, bits: u64) -> Value {
    let (zero, otherwise) = (b.constant(b.ty(x), 0), b.constant(b.ty(then), bits));
    let is_zero = b.compare(Compare::Eq, x, zero);
    b.select(is_zero, otherwise, then)
}

/// The bits of `ty` that a field of `count` leaves over.
fn spare_bits(b: &mut Builder, ty: Type, count: Value) -> Value {
    let (width, count) = (b.constant(ty, ty.bits().into()), resize(b, Convert::ZeroExtend, ty, count));
    b.binary(Binary::Sub, width, count)
}

fn insert_field(b: &mut Builder, [base, field, offset, count]: [Value; 4]) -> Value {
    let ty = b.ty(base);
    let (ones, spare) = (b.constant(ty, u64::MAX), spare_bits(b, ty, count));
    let mask = b.binary(Binary::LShr, ones, spare);
    let mask = unless_zero(b, count, mask, 0);
    let (mask, field) = (shift(b, Binary::Shl, mask, offset), shift(b, Binary::Shl, field, offset));
    let outside = b.unary(Unary::Not, mask);
    let (kept, field) = (b.binary(Binary::And, base, outside), b.binary(Binary::And, field, mask));
    b.binary(Binary::Or, kept, field)
}

fn extract_field(b: &mut Builder, down: Binary, [base, offset, count]: [Value; 3]) -> Value {
    let spare = spare_bits(b, b.ty(base), count);
    let field = shift(b, Binary::LShr, base, offset);
    let field = b.binary(Binary::Shl, field, spare);
    let field = b.binary(down, field, spare);
    unless_zero(b, count, field, 0)
}

pub fn lowest_bit(b: &mut Builder, x: Value) -> Value {
    let zeros = b.unary(Unary::TrailingZeros, x);
    unless_zero(b, x, zeros, u64::MAX)
}

/// -1 for 0.
pub fn highest_bit(b: &mut Builder, x: Value) -> Value {
    let ty = b.ty(x);
    let (top, zeros) = (b.constant(ty, (ty.bits() - 1).into()), b.unary(Unary::LeadingZeros, x));
    b.binary(Binary::Sub, top, zeros)
}

/// The same bits as scalars of the type `to`, lowest first. `from` is not empty.
pub fn bitcast(b: &mut Builder, from: &[Value], to: Type) -> Vec<Value> {
    let (width, int) = (b.ty(from[0]).bits(), to.as_int());
    if b.ty(from[0]) == to {
        return from.to_vec();
    }
    let ints: Vec<_> = from.iter().map(|&x| b.convert(Convert::Bitcast, b.ty(x).as_int(), x)).collect();
    let ints: Vec<_> = if width > to.bits() {
        ints.iter().flat_map(|&x| split(b, x, int)).collect()
    } else {
        ints.chunks((to.bits() / width) as usize).map(|parts| join(b, parts, int)).collect()
    };
    ints.into_iter().map(|x| b.convert(Convert::Bitcast, to, x)).collect()
}

fn split(b: &mut Builder, x: Value, to: Type) -> Vec<Value> {
    let bits = (0..b.ty(x).bits()).step_by(to.bits() as usize);
    let part = |at: u32| {
        let moved = if at == 0 { x } else { b.binary_with(Binary::LShr, x, at.into()) };
        b.convert(Convert::Truncate, to, moved)
    };
    bits.map(part).collect()
}

fn join(b: &mut Builder, parts: &[Value], to: Type) -> Value {
    let place = |(index, &part): (u64, &Value)| {
        let (at, wide) = (index * u64::from(b.ty(part).bits()), b.convert(Convert::ZeroExtend, to, part));
        if at == 0 { wide } else { b.binary_with(Binary::Shl, wide, at) }
    };
    let placed: Vec<_> = (0..).zip(parts).map(place).collect();
    fold(b, Binary::Or, &placed)
}
