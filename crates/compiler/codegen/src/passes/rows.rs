//! Lays vectors along a loop, where all that an invocation does is add up a row of its own.
//!
//! Each invocation becomes a subgroup. Its lanes take neighbouring turns of the loop, so they load whole vectors, and a
//! reduction follows. Everywhere else they are all alike, which makes scalar code.

use rustc_hash::{FxHashMap, FxHashSet};

use super::walks::is_scattered;
use crate::analysis::{Counted, Shapes, accumulators, has_waits};
use crate::ir::{
    Arm, Binary, Builder, Builtin, Compare, If, Kernel, Loop, Op, SUBGROUP_SIZE, Space, Stmt, Subgroup, Type, Value,
    contains, size, walk, walk_mut,
};

/// Of statements outside the loop, which lose their vectors.
const MAX_OTHERS: usize = 48;
/// A loop that is known to be shorter is better unrolled.
const LEAST_TURNS: u64 = 128;
/// The most bytes that an access may move on by in each turn.
const MAX_STRIDE: u32 = 16;

/// Returns whether it changed the kernel.
pub fn run(kernel: &mut Kernel, shapes: &Shapes, register_lanes: u32) -> bool {
    let Some((counted, lanes)) = plan(kernel, shapes, register_lanes) else { return false };
    let Some(invocations) = kernel.invocations().checked_mul(lanes) else { return false };
    (kernel.workgroup_size, kernel.subgroup_size) = ([invocations, 1, 1], lanes);
    let (mut old, mut body) = (std::mem::take(&mut kernel.body), Vec::new());
    let mut b = Builder::new(&mut kernel.values, &mut body);
    let index = b.define(Type::I32, Op::Builtin(Builtin::LocalIndex));
    let (lane, shift) = (b.binary_with(Binary::And, index, (lanes - 1).into()), b.u32(lanes.ilog2()));
    walk_mut(&mut old, &mut |stmt| {
        if let Stmt::Let(_, op @ Op::Builtin(Builtin::LocalIndex)) = stmt {
            *op = Op::Binary(Binary::LShr, index, shift);
        }
    });
    list(kernel, &mut old, &counted, lane);
    body.append(&mut old);
    kernel.body = body;
    true
}

/// The kernel's only loop, and how many lanes are to share it.
fn plan(kernel: &Kernel, shapes: &Shapes, register_lanes: u32) -> Option<(Counted, u32)> {
    let mut loops = Vec::new();
    walk(&kernel.body, &mut |stmt| loops.extend(if let Stmt::Loop(repeat) = stmt { Some(repeat) } else { None }));
    let [repeat] = loops[..] else { return None };
    let is_each_lane_s = |stmt: &Stmt| {
        let space = stmt.address().map(|at| &kernel.memory(at.memory).space);
        matches!(space, Some(Space::Private { .. } | Space::Workgroup { .. }))
            || matches!(stmt, Stmt::Barrier | Stmt::Let(_, Op::Atomic(..) | Op::Subgroup(_)))
    };
    let counted = Counted::in_each_lane(repeat, &kernel.values)?;
    let is_sum = |(i, chain): (usize, &Option<_>)| {
        i == counted.counter || chain.is_some() && kernel.values.ty(repeat.params[i]).bits() >= 32
    };
    let limit = kernel.values.as_constant(counted.limit);
    let suits = !contains(&kernel.body, &is_each_lane_s)
        && !has_waits(kernel)
        && !contains(&repeat.body, &|stmt| stmt.written().is_some() || stmt.synchronises())
        && repeat.exits().all(|(_, given)| given.iter().all(|value| repeat.params.contains(value)))
        && accumulators(kernel, repeat).iter().enumerate().all(is_sum)
        && size(&kernel.body) - size(&repeat.body) <= MAX_OTHERS
        && limit.is_none_or(|limit| limit >= LEAST_TURNS)
        && walks_rows(repeat, &counted, shapes);
    // Rows of different lengths tend to be short.
    let is_even = shapes.get(counted.limit).is_uniform();
    suits.then_some((counted, if is_even { SUBGROUP_SIZE } else { register_lanes }))
}

/// Whether some load goes along a row that is each invocation's own, and none goes down a column.
fn walks_rows(repeat: &Loop, counted: &Counted, shapes: &Shapes) -> bool {
    let counter = repeat.params[counted.counter];
    // What each value that changes moves on by in a turn, or `None` for one that is loaded.
    let mut steps = FxHashMap::from_iter([(counter, Some(1))]);
    let (mut irregular, mut has_row, mut has_column) = (FxHashSet::default(), false, false);
    walk(&repeat.body, &mut |stmt| {
        let Stmt::Let(value, op) = stmt else { return irregular.extend(stmt.results().iter().copied()) };
        let operands = op.operand_list();
        let is_irregular = operands.iter().any(|operand| irregular.contains(operand));
        let moving = Vec::from_iter(operands.iter().filter_map(|operand| steps.get(operand).copied()));
        match (op, &moving[..]) {
            (Op::Load(from), _) if is_irregular || !moving.is_empty() => {
                let term = from.terms.iter().find(|term| steps.get(&term.index) == Some(&Some(1)));
                let is_along = term.is_some_and(|term| term.stride <= MAX_STRIDE) && moving.len() == 1;
                has_row |= is_along && is_scattered(from, shapes);
                has_column |= is_irregular || !is_along && !moving.contains(&None);
                steps.insert(*value, None);
            }
            (_, []) if !is_irregular => {}
            (_, moving) if moving.contains(&None) => _ = steps.insert(*value, None),
            (Op::Binary(Binary::Add, ..), [step]) if !is_irregular => _ = steps.insert(*value, *step),
            _ => irregular.extend([*value]),
        }
    });
    has_row && !has_column
}

fn list(kernel: &mut Kernel, body: &mut Vec<Stmt>, counted: &Counted, lane: Value) {
    for mut stmt in std::mem::take(body) {
        stmt.bodies_mut().for_each(|inner| list(kernel, inner, counted, lane));
        match stmt {
            Stmt::Loop(repeat) => share(kernel, body, repeat, counted, lane),
            other => body.push(other),
        }
    }
}

/// Adds statements that define the loop's results.
fn share(kernel: &mut Kernel, out: &mut Vec<Stmt>, mut old: Loop, counted: &Counted, lane: Value) {
    let (values, lanes) = (&mut kernel.values, kernel.subgroup_size);
    let given = old.exits().flat_map(|(_, given)| given.to_vec()).collect::<Vec<_>>();
    let (counter, start) = (old.params.remove(counted.counter), old.first.remove(counted.counter));
    old.next.remove(counted.counter);
    old.body.remove(1);
    let mut like_sums = || Vec::from_iter(old.params.iter().map(|param| values.fresh(values.ty(*param))));
    let (added, parts) = (like_sums(), like_sums());
    let [at, left] = [(); 2].map(|()| values.fresh(Type::I32));

    let mut body = Vec::new();
    let mut b = Builder::new(values, &mut body);
    let zero = b.u32(0);
    let (is_done, is_needed) = (b.compare(Compare::Eq, left, zero), b.compare(Compare::ULt, lane, left));
    let taken = b.binary_with(Binary::UMin, left, lanes.into());
    let next = [b.binary_with(Binary::Add, at, lanes.into()), b.binary(Binary::Sub, left, taken)];
    body.insert(1, Stmt::Exit { condition: is_done, results: old.params.clone() });
    body.push(Stmt::Let(counter, Op::Binary(Binary::Add, at, lane)));
    let (then, otherwise) =
        (Arm { body: old.body, yields: old.next }, Arm { body: Vec::new(), yields: old.params.clone() });
    body.push(Stmt::If(If { condition: is_needed, then, otherwise, results: added.clone() }));

    let mut b = Builder::new(values, out);
    let (has_turns, distance) =
        (b.compare(counted.less, start, counted.limit), b.binary(Binary::Sub, counted.limit, start));
    let turns = b.select(has_turns, distance, zero);
    // Adding -0 changes no float.
    let nothing = |ty: Type| if ty.is_float() { ty.sign_bit() } else { 0 };
    let first = Vec::from_iter(old.params.iter().map(|param| b.constant(b.ty(*param), nothing(b.ty(*param)))));
    out.push(Stmt::Loop(Loop {
        params: [&[at, left], &old.params[..]].concat(),
        first: [&[start, turns], &first[..]].concat(),
        body,
        next: [&next, &added[..]].concat(),
        results: parts.clone(),
    }));
    for (result, param) in old.results.into_iter().zip(given) {
        let ty = values.ty(result);
        let op = if ty.is_float() { Binary::FAdd } else { Binary::Add };
        let total = match old.params.iter().position(|sum| *sum == param) {
            Some(i) => {
                let reduction = Op::Subgroup(Subgroup::Reduce { op, cluster: lanes, value: parts[i] });
                Op::Binary(op, old.first[i], Builder::new(values, out).define(ty, reduction))
            }
            None => Op::Binary(op, start, turns),
        };
        out.push(Stmt::Let(result, total));
    }
}
