//! Loop parameters that terms are only added to, so that the order of the additions is open.

use rustc_hash::FxHashMap;

use crate::ir::{Binary, Kernel, Loop, Op, Stmt, Value, walk};

/// How often the statements use each value.
pub fn uses_in(body: &[Stmt]) -> FxHashMap<Value, u32> {
    let mut uses = FxHashMap::default();
    walk(body, &mut |stmt| stmt.operands(&mut |value| *uses.entry(*value).or_default() += 1));
    uses
}

/// For each parameter that is one, the values that it passes through in a turn: itself first, and its next value last.
/// Nothing else in the loop uses those, though an exit may give the first.
pub fn accumulators(kernel: &Kernel, repeat: &Loop) -> Vec<Option<Vec<Value>>> {
    let (mut uses, mut sums) = (uses_in(&repeat.body), FxHashMap::default());
    repeat.next.iter().for_each(|next| *uses.entry(*next).or_default() += 1);
    for given in repeat.exits().flat_map(|(_, given)| given).filter(|given| repeat.params.contains(given)) {
        *uses.entry(*given).or_default() -= 1;
    }
    for stmt in &repeat.body {
        match *stmt {
            Stmt::Let(sum, Op::Binary(Binary::Add, a, b)) => sums.extend([(a, sum), (b, sum)]),
            _ if !kernel.may_reorder => {}
            Stmt::Let(sum, Op::Binary(Binary::FAdd, a, b)) => sums.extend([(a, sum), (b, sum)]),
            Stmt::Let(sum, Op::Binary(Binary::FSub, a, _) | Op::Fma(_, _, a)) => sums.extend([(a, sum)]),
            _ => {}
        }
    }
    let chain = |(param, next): (&Value, &Value)| {
        let chain = Vec::from_iter(std::iter::successors(Some(*param), |value| sums.get(value).copied()));
        let is_closed = chain.len() > 1 && chain.last() == Some(next);
        (is_closed && chain.iter().all(|value| uses.get(value) == Some(&1))).then_some(chain)
    };
    repeat.params.iter().zip(&repeat.next).map(chain).collect()
}
