//! Puts off loads and shuffles until their first use.
//!
//! A window sorts all its fields at once, which is more vectors than there are registers, and LLVM keeps to that order.

use rustc_hash::FxHashMap;

use super::{Cast, Function, Op, Reg, Stmt};

pub fn sink(function: &mut Function) {
    list(&mut function.body);
}

/// A product goes to its sum, with which it will be fused.
fn may_wait(op: &Op) -> bool {
    use crate::ir::Binary::FMul;
    matches!(
        op,
        Op::Load { .. }
            | Op::Shuffle(..)
            | Op::Broadcast(_)
            | Op::Cast(Cast::Bitcast | Cast::FpExt, _)
            | Op::Fusable(FMul, ..)
    )
}

/// Nothing passes a statement that might write memory.
fn list(body: &mut Vec<Stmt>) {
    let (mut waiting, mut order) = (FxHashMap::default(), Vec::new());
    for mut stmt in std::mem::take(body) {
        stmt.blocks_mut().iter_mut().for_each(|block| list(&mut block.body));
        match stmt {
            Stmt::Let(result, op) if may_wait(&op) => {
                waiting.insert(result, op);
                order.push(result);
            }
            Stmt::Let(_, ref op) if op.is_pure() => {
                op.operands(&mut |operand| release(operand, &mut waiting, body));
                body.push(stmt);
            }
            _ => {
                order.drain(..).for_each(|reg| release(reg, &mut waiting, body));
                body.push(stmt);
            }
        }
    }
    order.into_iter().for_each(|reg| release(reg, &mut waiting, body));
}

fn release(reg: Reg, waiting: &mut FxHashMap<Reg, Op>, body: &mut Vec<Stmt>) {
    if let Some(op) = waiting.remove(&reg) {
        op.operands(&mut |operand| release(operand, waiting, body));
        body.push(Stmt::Let(reg, op));
    }
}
