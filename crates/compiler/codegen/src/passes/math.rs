//! Rewrites `exp`, `log`, `sin` and the rest as primitive operations that run in vector lanes.
//!
//! Each function brings its argument into a short range and evaluates a polynomial there. The coefficients, lowest
//! power first, minimise the greatest relative error over that range, each being rounded to `f32` before the next was
//! fitted. The tests state every function's error, which holds whether `Fma` rounds once or twice.
//!
//! Only the circular functions branch. An angle too large for their reduction is left to the operation itself, which the
//! code generator has libm work out.
//!
//! The results depend on the order of their roundings: a later pass must not reassociate float arithmetic.

mod circular;
mod exponential;
mod expression;
mod hyperbolic;

use std::cell::RefCell;

use expression::{Expr, Function};

use crate::ir::{Arm, Binary, Builder, If, Kernel, Op, Stmt, Type, Unary, Value, Values};

/// Afterwards the kernel has no `Binary::Pow`, no `Binary::Atan2` and no `Unary::Exp` to `Unary::Atanh`, but for `Sin`,
/// `Cos` and `Tan` of large angles.
pub fn expand(kernel: &mut Kernel) {
    expand_list(&mut kernel.values, &mut kernel.body);
}

fn expand_list(values: &mut Values, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().for_each(|inner| expand_list(values, inner));
        if let Stmt::Let(result, Op::Unary(op, angle)) = stmt
            && let Some((function, limit)) = circular::function(op)
        {
            let builder = RefCell::new(Builder::new(values, body));
            let x = Expr::new(&builder, angle);
            let (usual, is_large) = (function(x).value(), x.abs().gt(limit).value());
            stmt = unless_large(is_large, usual, Op::Unary(op, angle), result, values);
        } else if let Stmt::Let(_, op) = &mut stmt
            && let Some(last) = expand_op(op, values, body)
        {
            *op = last;
        }
        body.push(stmt);
    }
}

/// Defines `result` as `usual`, or by `op` itself where the condition holds.
fn unless_large(condition: Value, usual: Value, op: Op, result: Value, values: &mut Values) -> Stmt {
    let exact = values.fresh(Type::F32);
    let then = Arm { body: vec![Stmt::Let(exact, op)], yields: vec![exact] };
    Stmt::If(If { condition, then, otherwise: Arm { body: Vec::new(), yields: vec![usual] }, results: vec![result] })
}

/// Whether `expand` made the branch.
pub(crate) fn is_for_large_angles(branch: &If) -> bool {
    matches!(branch.then.body[..], [Stmt::Let(_, Op::Unary(op, _))] if circular::function(op).is_some())
        && branch.otherwise.body.is_empty()
        && branch.results.len() == 1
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

fn function(op: Unary) -> Option<Function> {
    Some(match op {
        Unary::Exp => exponential::exp,
        Unary::Exp2 => exponential::exp2,
        Unary::Log => exponential::log,
        Unary::Log2 => exponential::log2,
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
