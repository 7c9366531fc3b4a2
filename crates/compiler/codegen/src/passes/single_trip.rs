//! Turns loops that cannot repeat into branches.
//!
//! Compilers wrap code in `do { } while (false)` to have something to break out of. As a loop its results would all
//! count as varying, and the loops around it would not be unrolled.

use crate::ir::{Arm, If, Kernel, Loop, Stmt, Value, Values, walk_mut};

/// Each exit nests the rest one level deeper.
const MAX_EXITS: usize = 16;

/// Expects `simplify` to have removed the parameters of such loops, which takes it two rounds. Returns whether it
/// changed anything.
pub fn run(kernel: &mut Kernel) -> bool {
    let (values, mut changed) = (&mut kernel.values, false);
    walk_mut(&mut kernel.body, &mut |stmt| {
        if let Stmt::Loop(repeat) = stmt
            && repeat.params.is_empty()
            && repeat.exits().count() <= MAX_EXITS
            && let Some(&Stmt::Exit { condition, .. }) = repeat.body.last()
            && values.as_constant(condition) == Some(1)
        {
            *stmt = Stmt::If(as_branch(repeat, condition, values));
            changed = true;
        }
    });
    changed
}

fn as_branch(repeat: &mut Loop, always: Value, values: &mut Values) -> If {
    let types: Vec<_> = repeat.results.iter().map(|result| values.ty(*result)).collect();
    let never = Arm { body: Vec::new(), yields: types.iter().map(|ty| values.dead(*ty)).collect() };
    // Built from the end, so `rest.body` is backwards until it becomes an arm.
    let mut rest = never.clone();
    for stmt in repeat.body.drain(..).rev() {
        if let Stmt::Exit { condition, results: yields } = stmt {
            rest.body.reverse();
            let results: Vec<_> = types.iter().map(|ty| values.fresh(*ty)).collect();
            let branch =
                If { condition, then: Arm { body: vec![], yields }, otherwise: rest, results: results.clone() };
            rest = Arm { body: vec![Stmt::If(branch)], yields: results };
        } else {
            rest.body.push(stmt);
        }
    }
    rest.body.reverse();
    If { condition: always, then: rest, otherwise: never, results: std::mem::take(&mut repeat.results) }
}
