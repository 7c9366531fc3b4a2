//! Adds products straight to their accumulator: `sum + (a * b + c * d)` becomes `(sum + a * b) + c * d`.
//!
//! Every product is then fused with an addition, and no register holds a partial sum. The chain through the loop gets
//! longer, so there must be enough accumulators to keep the processor busy.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::{accumulators, uses_in};
use crate::ir::{Binary, Builder, Kernel, Loop, Op, Stmt, Value, walk_mut};

/// Two fused operations start in each cycle, and each takes four.
const LEAST_ACCUMULATORS: usize = 8;

pub fn run(kernel: &mut Kernel) {
    let mut body = std::mem::take(&mut kernel.body);
    walk_mut(&mut body, &mut |stmt| {
        if let Stmt::Loop(repeat) = stmt {
            flatten(kernel, repeat);
        }
    });
    kernel.body = body;
}

fn flatten(kernel: &mut Kernel, repeat: &mut Loop) {
    let chains = Vec::from_iter(accumulators(kernel, repeat).into_iter().flatten());
    if chains.iter().filter(|chain| kernel.values.ty(chain[0]).is_float()).count() < LEAST_ACCUMULATORS {
        return;
    }
    let (links, uses) = (FxHashSet::from_iter(chains.into_iter().flatten()), uses_in(&repeat.body));
    let (mut partial_sums, mut products) = (FxHashMap::default(), FxHashSet::default());
    for mut stmt in std::mem::take(&mut repeat.body) {
        match &mut stmt {
            Stmt::Let(product, Op::Binary(Binary::FMul, ..)) => products.extend([*product]),
            Stmt::Let(sum, Op::Binary(Binary::FAdd, a, b)) if links.contains(sum) => {
                let (mut so_far, term) = if links.contains(a) { (*a, *b) } else { (*b, *a) };
                let mut terms = terms_of(term, &partial_sums);
                if terms.iter().all(|term| products.contains(term)) {
                    let last = terms.pop().expect("a sum has terms");
                    let mut builder = Builder::new(&mut kernel.values, &mut repeat.body);
                    terms.into_iter().for_each(|term| so_far = builder.binary(Binary::FAdd, so_far, term));
                    (*a, *b) = (so_far, last);
                }
            }
            Stmt::Let(sum, Op::Binary(Binary::FAdd, a, b)) if uses.get(sum) == Some(&1) => {
                partial_sums.insert(*sum, [*a, *b]);
            }
            _ => {}
        }
        repeat.body.push(stmt);
    }
}

/// In the order in which they were added.
fn terms_of(sum: Value, partial_sums: &FxHashMap<Value, [Value; 2]>) -> Vec<Value> {
    let (mut pending, mut terms) = (vec![sum], Vec::new());
    while let Some(value) = pending.pop() {
        match partial_sums.get(&value) {
            Some(&[a, b]) => pending.extend([b, a]),
            None => terms.push(value),
        }
    }
    terms
}
