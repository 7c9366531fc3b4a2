//! Finds how often a loop runs, by running what is constant in it.

use rustc_hash::FxHashMap;

use super::algebra::evaluate;
use crate::ir::{Loop, Origin, Stmt, Value, Values};

/// How many times the whole body runs, if constants decide every exit and that is at most `limit`.
///
/// `params` has the constant, if any, that each parameter starts as; `outer` gives those of values defined before.
pub fn count(
    repeat: &Loop,
    values: &Values,
    mut params: Vec<Option<u64>>,
    outer: impl Fn(Value) -> Option<u64>,
    limit: usize,
) -> Option<usize> {
    let mut inner: FxHashMap<Value, Option<u64>> = FxHashMap::default();
    let known = |inner: &FxHashMap<Value, Option<u64>>, value: Value| match values.origin(value) {
        Origin::Defined => inner.get(&value).copied().unwrap_or_else(|| outer(value)),
        _ => values.as_constant(value),
    };
    for trips in 0..=limit {
        inner.extend(repeat.params.iter().copied().zip(params));
        for stmt in &repeat.body {
            match stmt {
                Stmt::Let(value, op) => {
                    let bits = evaluate(op, values.ty(*value), values, |operand| known(&inner, operand));
                    inner.insert(*value, bits);
                }
                Stmt::Exit { condition, .. } if known(&inner, *condition)? != 0 => return Some(trips),
                _ => inner.extend(stmt.results().iter().map(|result| (*result, None))),
            }
        }
        params = repeat.next.iter().map(|value| known(&inner, *value)).collect();
    }
    None
}
