//! Bounds on floats that were clamped shortly before, as colours are on their way to bytes.

use crate::ir::{Binary, Kernel, Op, Unary, Value};

const MAX_DEPTH: u32 = 6;

/// The least and the greatest value but for rounding errors, if no lane can be a NaN.
pub fn float_range(kernel: &Kernel, definitions: &[Option<&Op>], value: Value) -> Option<(f64, f64)> {
    search(kernel, definitions, value, MAX_DEPTH)
}

fn search(kernel: &Kernel, definitions: &[Option<&Op>], value: Value, depth: u32) -> Option<(f64, f64)> {
    if let Some(bits) = kernel.values.as_constant(value) {
        let number = kernel.values.ty(value).float(bits);
        return number.is_finite().then_some((number, number));
    }
    let of = |operand| search(kernel, definitions, operand, depth.checked_sub(1)?);
    let anything = (f64::NEG_INFINITY, f64::INFINITY);
    // Sums and products are followed only where nothing cancels or overflows, so that rounding errors stay small.
    let modest = |operand| of(operand).filter(|(min, max)| *min >= 0.0 && *max < 1e18);
    Some(match *definitions[value.index()]? {
        // These two give their second operand for a NaN.
        Op::Binary(op @ (Binary::FMin | Binary::FMax), a, b) => {
            let (a, b) = (of(a).unwrap_or(anything), of(b)?);
            if op == Binary::FMin { (a.0.min(b.0), b.1) } else { (b.0, a.1.max(b.1)) }
        }
        Op::Binary(Binary::FMul, a, b) => {
            let ((min, max), factor) = (of(a).filter(|(min, max)| *min > -1e18 && *max < 1e18)?, modest(b)?.1);
            (min.min(0.0) * factor, max.max(0.0) * factor)
        }
        Op::Binary(Binary::FAdd, a, b) => (0.0, modest(a)?.1 + modest(b)?.1),
        Op::Unary(Unary::Floor | Unary::Ceil | Unary::Trunc | Unary::RoundEven, a) => {
            of(a).map(|(min, max)| (min.floor(), max.ceil() + 1.0))?
        }
        _ => return None,
    })
}
