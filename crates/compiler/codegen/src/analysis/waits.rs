//! Finds the loops in which a workgroup may be waiting for another, as for a lock or a flag.
//!
//! Such a loop reads something that another workgroup may have just written, and whether it ends depends on what it
//! read. A mistake towards waiting costs some speed, and one the other way is a hang.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Atomic, Compare, Kernel, Loop, Op, Stmt, Value, contains, walk};

pub fn has_waits(kernel: &Kernel) -> bool {
    contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Loop(repeat) if may_wait(kernel, repeat)))
}

pub fn may_wait(kernel: &Kernel, repeat: &Loop) -> bool {
    let is_fenced = contains(&repeat.body, &|stmt| matches!(stmt, Stmt::Fence { device: true }));
    let sees_others = |stmt: &Stmt| match stmt {
        Stmt::Let(_, Op::Atomic(_, at)) => kernel.is_global(at.memory),
        Stmt::Let(_, Op::Load(at)) => is_fenced && kernel.is_global(at.memory),
        _ => false,
    };
    if !contains(&repeat.body, &sees_others) || only_retries(repeat) {
        return false;
    }
    // What was seen may reach an exit through memory, as when one invocation polls for its whole workgroup.
    let mut written = FxHashSet::default();
    walk(&repeat.body, &mut |stmt| written.extend(stmt.written().map(|at| at.memory)));
    let deciding = deciding_values(repeat);
    contains(&repeat.body, &|stmt| {
        let may_tell = sees_others(stmt) || stmt.address().is_some_and(|at| written.contains(&at.memory));
        may_tell && stmt.results().iter().any(|value| deciding.contains(value))
    })
}

/// Whether it ends as soon as a compare-exchange finds what was last seen in its place. That fails only because another
/// has succeeded, so it needs nobody's help. Shaders add floats atomically in this way.
fn only_retries(repeat: &Loop) -> bool {
    let definition = |value: Value| {
        repeat.body.iter().find_map(|stmt| match stmt {
            Stmt::Let(defined, op) if *defined == value => Some(op),
            _ => None,
        })
    };
    let is_success = |found: Value, wanted: Value| {
        let Some(Op::Atomic(Atomic::CompareExchange { expected, .. }, at)) = definition(found) else { return false };
        let is_carried = repeat.params.iter().zip(&repeat.next).any(|pair| pair == (&wanted, &found));
        let is_loaded =
            matches!(definition(wanted), Some(Op::Load(from) | Op::Atomic(Atomic::Load, from)) if from == at);
        *expected == wanted && (is_carried || is_loaded)
    };
    repeat.exits().any(|(condition, _)| {
        matches!(definition(condition), Some(&Op::Compare(Compare::Eq, a, b)) if is_success(a, b) || is_success(b, a))
    })
}

/// The values in the loop that its exits' conditions are computed from, or chosen by.
fn deciding_values(repeat: &Loop) -> FxHashSet<Value> {
    // For each value, those that it directly depends on.
    let mut sources = FxHashMap::<Value, Vec<Value>>::default();
    let mut link = |value: &Value, from: &[Value]| sources.entry(*value).or_default().extend(from);
    let mut loops = vec![repeat];
    walk(&repeat.body, &mut |stmt| match stmt {
        Stmt::Let(value, op) => link(value, &op.operand_list()),
        Stmt::If(branch) => {
            for (i, result) in branch.results.iter().enumerate() {
                link(result, &[branch.condition, branch.then.yields[i], branch.otherwise.yields[i]]);
            }
        }
        Stmt::Loop(inner) => loops.push(inner),
        _ => {}
    });
    for each in loops {
        each.params.iter().enumerate().for_each(|(i, param)| link(param, &[each.first[i], each.next[i]]));
        for (condition, given) in each.exits() {
            each.results.iter().zip(given).for_each(|(result, given)| link(result, &[condition, *given]));
        }
    }
    let mut pending: Vec<_> = repeat.exits().map(|(condition, _)| condition).collect();
    let mut deciding = FxHashSet::default();
    while let Some(value) = pending.pop() {
        deciding.insert(value);
        pending.extend(sources.remove(&value).into_iter().flatten());
    }
    deciding
}
