//! Directed rounding, exactly: the nearest float, moved by one step if it lies on the wrong side.

use spirv::FPRoundingMode as Mode;

use super::float::on_bits;
use crate::ir::{Binary, Builder, Compare, Convert, Type, Unary, Value};

/// A float next to an exact result, and on which side of that it lies, if on either.
struct Nearest {
    value: Value,
    is_above: Value,
    is_below: Value,
}

impl Nearest {
    fn rounded(self, b: &mut Builder, mode: Mode) -> Value {
        let ty = b.ty(self.value);
        let (bits, zero) = (b.convert(Convert::Bitcast, ty.as_int(), self.value), b.constant(ty.as_int(), 0));
        let is_negative = b.compare(Compare::SLt, bits, zero);
        let [smaller, larger] =
            [Binary::Sub, Binary::Add].map(|op| on_bits(b, self.value, |b, bits| b.binary_with(op, bits, 1)));
        let (is_wrong, moved) = match mode {
            Mode::RTE => return self.value,
            Mode::RTZ => (b.select(is_negative, self.is_below, self.is_above), smaller),
            Mode::RTP => (self.is_below, b.select(is_negative, smaller, larger)),
            Mode::RTN => (self.is_above, b.select(is_negative, larger, smaller)),
        };
        b.select(is_wrong, moved, self.value)
    }
}

/// `op` gives a float.
pub fn convert(b: &mut Builder, op: Convert, mode: Mode, to: Type, x: Value) -> Value {
    let (from, value) = (b.ty(x), b.convert(op, to, x));
    let (undo, less) = match op {
        _ if mode == Mode::RTE => return value,
        Convert::SignedToFloat => (Convert::FloatToSigned, Compare::SLt),
        Convert::UnsignedToFloat => (Convert::FloatToUnsigned, Compare::ULt),
        _ => (Convert::Float, Compare::FLt),
    };
    let back = b.convert(undo, from, value);
    let (mut is_above, mut is_below) = (b.compare(less, x, back), b.compare(less, back, x));
    if from.is_int() {
        // The way back saturates, which hides a float that lies beyond all the integers.
        let end = b.float(to, libm::ldexp(1.0, from.bits() as i32 - i32::from(op == Convert::SignedToFloat)));
        let bottom = b.float(to, f64::NEG_INFINITY);
        let (is_over, is_under) = (b.compare(Compare::FLe, end, value), b.compare(Compare::FEq, value, bottom));
        (is_above, is_below) = (b.binary(Binary::Or, is_above, is_over), b.binary(Binary::Or, is_below, is_under));
    }
    Nearest { value, is_above, is_below }.rounded(b, mode)
}

/// Taking the larger term from the sum is exact, and leaves what became of the smaller.
pub fn sum_towards_zero(b: &mut Builder, x: Value, y: Value) -> Value {
    let [x_size, y_size] = [x, y].map(|term| b.unary(Unary::FAbs, term));
    let swaps = b.compare(Compare::FLt, x_size, y_size);
    let (larger, smaller) = (b.select(swaps, y, x), b.select(swaps, x, y));
    let value = b.binary(Binary::FAdd, x, y);
    let added = b.binary(Binary::FSub, value, larger);
    let (is_above, is_below) = (b.compare(Compare::FLt, smaller, added), b.compare(Compare::FLt, added, smaller));
    Nearest { value, is_above, is_below }.rounded(b, Mode::RTZ)
}

/// For halves and floats, whose products the next wider type holds exactly.
pub fn product_towards_zero(b: &mut Builder, x: Value, y: Value) -> Value {
    let ty = b.ty(x);
    let [x, y] = [x, y].map(|factor| widen(b, factor));
    let product = b.binary(Binary::FMul, x, y);
    convert(b, Convert::Float, Mode::RTZ, ty, product)
}

/// For halves and floats too. Rounding towards zero in two steps is the same as in one.
pub fn fma_towards_zero(b: &mut Builder, operands: [Value; 3]) -> Value {
    let ty = b.ty(operands[0]);
    let [x, y, z] = operands.map(|operand| widen(b, operand));
    let product = b.binary(Binary::FMul, x, y);
    let sum = sum_towards_zero(b, product, z);
    convert(b, Convert::Float, Mode::RTZ, ty, sum)
}

fn widen(b: &mut Builder, x: Value) -> Value {
    b.convert(Convert::Float, if b.ty(x) == Type::F16 { Type::F32 } else { Type::F64 }, x)
}

/// What makes a float whole before it becomes an integer.
pub fn to_whole(mode: Mode) -> Unary {
    match mode {
        Mode::RTE => Unary::RoundEven,
        Mode::RTZ => Unary::Trunc,
        Mode::RTP => Unary::Ceil,
        Mode::RTN => Unary::Floor,
    }
}
