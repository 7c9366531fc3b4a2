//! Moves work that does not change out of loops.
//!
//! LLVM cannot do this for a load, which it sees as a branch around a bounds check. Nothing traps, so it does no harm
//! if the loop would have ended first. Loops with barriers stay as they are: what left them would have to be saved.

use rustc_hash::FxHashSet;

use crate::ir::{Kernel, Loop, MemoryId, Op, Stmt, Value, walk};

pub fn run(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    list(kernel, &mut body);
    kernel.body = body;
}

fn list(kernel: &Kernel, body: &mut Vec<Stmt>) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().for_each(|inner| list(kernel, inner));
        if !stmt.has_barrier()
            && let Stmt::Loop(repeat) = &mut stmt
        {
            body.extend(invariants(kernel, repeat));
        }
        body.push(stmt);
    }
}

fn invariants(kernel: &Kernel, repeat: &mut Loop) -> Vec<Stmt> {
    let mut changes = vec![false; kernel.memories.len()];
    walk(&repeat.body, &mut |stmt| {
        if stmt.written().is_some() || stmt.synchronises() {
            (0..).zip(&mut changes).for_each(|(memory, changes)| *changes |= kernel.clobbers(stmt, MemoryId(memory)));
        }
    });
    let mut inner: FxHashSet<Value> = repeat.params.iter().copied().collect();
    let hoisted = repeat.body.extract_if(.., |stmt| {
        let mut moves = match stmt {
            Stmt::Let(_, Op::Load(from)) => !changes[from.memory.0 as usize],
            Stmt::Let(_, op) => op.is_pure(),
            _ => false,
        };
        stmt.operands(&mut |operand| moves &= !inner.contains(operand));
        if !moves {
            inner.extend(stmt.results());
        }
        moves
    });
    hoisted.collect()
}
