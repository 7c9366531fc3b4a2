//! Rewrites `exp`, `log`, `sin` and the rest as primitive operations with no branch, so that they run in vector lanes.
//!
//! Each function brings its argument into a short range and evaluates a polynomial there. The coefficients, lowest
//! power first, minimise the greatest relative error over that range, each being rounded to `f32` before the next was
//! fitted. The tests state every function's error, which holds whether `Fma` rounds once or twice.
//!
//! The results depend on the order of their roundings: a later pass must not reassociate float arithmetic.

mod circular;
mod exponential;
mod expression;
mod hyperbolic;

use std::cell::RefCell;

use expression::Expr;

use crate::ir::{Binary, Builder, Kernel, Op, Stmt, Unary, Values};

/// Afterwards the kernel has no `Unary::Exp` to `Unary::Atanh`, no `Binary::Pow` and no `Binary::Atan2`.
pub fn expand(kernel: &mut Kernel) {
    expand_list(&mut kernel.values, &mut kernel.body);
}

fn expand_list(values: &mut Values, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().for_each(|inner| expand_list(values, inner));
        if let Stmt::Let(_, op) = &mut stmt
            && let Some(last) = expand_op(op, values, body)
        {
            *op = last;
        }
        body.push(stmt);
    }
}

/// Appends all of the expansion but its last operation, which takes the place of `op`.
fn expand_op(op: &Op, values: &mut Values, body: &mut Vec<Stmt>) -> Option<Op> {
    let builder = RefCell::new(Builder::new(values, body));
    let operand = |value| Expr::new(&builder, value);
    let result = match *op {
        Op::Unary(op, x) => function(op)?(operand(x)),
        Op::Binary(Binary::Pow, x, y) => exponential::pow(operand(x), operand(y)),
        Op::Binary(Binary::Atan2, y, x) => circular::atan2(operand(y), operand(x)),
        _ => return None,
    }
    .value();
    match body.pop() {
        Some(Stmt::Let(last, op)) if last == result => Some(op),
        _ => unreachable!("an expansion ends with its result"),
    }
}

fn function(op: Unary) -> Option<for<'a, 'b> fn(Expr<'a, 'b>) -> Expr<'a, 'b>> {
    Some(match op {
        Unary::Exp => exponential::exp,
        Unary::Exp2 => exponential::exp2,
        Unary::Log => exponential::log,
        Unary::Log2 => exponential::log2,
        Unary::Sin => circular::sin,
        Unary::Cos => circular::cos,
        Unary::Tan => circular::tan,
        Unary::Asin => circular::asin,
        Unary::Acos => circular::acos,
        Unary::Atan => circular::atan,
        Unary::Sinh => hyperbolic::sinh,
        Unary::Cosh => hyperbolic::cosh,
        Unary::Tanh => hyperbolic::tanh,
        Unary::Asinh => hyperbolic::asinh,
        Unary::Acosh => hyperbolic::acosh,
        Unary::Atanh => hyperbolic::atanh,
        _ => return None,
    })
}

#[cfg(test)]
mod tests;
