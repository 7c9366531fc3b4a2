//! Unrolls loops in which each invocation walks along a run of memory of its own, such as a matrix's row.
//!
//! One trip's load is a gather. Several trips' loads are a short vector for each lane, and a transposition.

use rustc_hash::{FxHashMap, FxHashSet};

use super::simplify::UNROLL_SIZE;
use crate::analysis::{Counted, Shape, Shapes};
use crate::ir::{
    Address, Binary, Builder, Compare, Kernel, Loop, Op, Stmt, Type, Unary, Value, Values, size, walk_mut,
};

/// Leaves a loop of `trips` turns, with a copy of the body, for `simplify` to unroll. Returns whether it changed anything.
pub fn run(kernel: &mut Kernel, shapes: &Shapes, lanes: u32) -> bool {
    let mut body = std::mem::take(&mut kernel.body);
    let changed = list(kernel, shapes, lanes, &mut body);
    kernel.body = body;
    changed
}

fn list(kernel: &mut Kernel, shapes: &Shapes, lanes: u32, body: &mut Vec<Stmt>) -> bool {
    let mut changed = false;
    for mut stmt in std::mem::take(body) {
        if let Stmt::Loop(repeat) = &mut stmt
            && let Some(counted) = Counted::of(repeat, &kernel.values, shapes)
            && let Some(bytes) = counted.walk(repeat, kernel, shapes)
            && let trips @ 2.. = (4 * lanes / bytes).min(lanes)
            && (size(&repeat.body) + 2) * trips as usize <= UNROLL_SIZE
        {
            let ahead = counted.ahead(repeat, trips, &mut kernel.values);
            repeat.first.clone_from(&ahead.results);
            body.push(Stmt::Loop(ahead));
            changed = true;
        } else {
            stmt.bodies_mut().for_each(|inner| changed |= list(kernel, shapes, lanes, inner));
        }
        body.push(stmt);
    }
    changed
}

/// Whether neighbouring lanes go to places far apart.
pub fn is_scattered(address: &Address, shapes: &Shapes) -> bool {
    address.terms.iter().any(|term| {
        let step = shapes.pattern(term.index).between(0, 1).filter(|_| shapes.get(term.index) != Shape::Varying);
        step.is_none_or(|step| step.saturating_mul(term.stride.into()) > 32)
    })
}

impl Counted {
    /// The bytes that a scattered access moves on by in each trip.
    fn walk(&self, repeat: &Loop, kernel: &Kernel, shapes: &Shapes) -> Option<u32> {
        let mut changing: FxHashSet<Value> = repeat.params.iter().copied().collect();
        let mut stepping = FxHashSet::from_iter([repeat.params[self.counter]]);
        for stmt in &repeat.body {
            if let Stmt::Let(sum, Op::Binary(Binary::Add, a, b)) = stmt
                && [(a, b), (b, a)].iter().any(|(a, b)| stepping.contains(a) && !changing.contains(b))
            {
                stepping.insert(*sum);
            }
            changing.extend(stmt.results());
            let Some(address) = stmt.address().filter(|at| !kernel.is_private(at.memory)) else { continue };
            let mut moving = address.terms.iter().filter(|term| changing.contains(&term.index));
            if let (true, Some(term), None) = (is_scattered(address, shapes), moving.next(), moving.next())
                && stepping.contains(&term.index)
                && term.stride.is_power_of_two()
            {
                return Some(term.stride);
            }
        }
        None
    }

    /// A loop that does the same `trips` turns at a time, for as long as so many are left, and gives the parameters.
    fn ahead(&self, repeat: &Loop, trips: u32, values: &mut Values) -> Loop {
        let mut fresh = || repeat.params.iter().map(|param| values.fresh(values.ty(*param))).collect::<Vec<_>>();
        let (params, results) = (fresh(), fresh());
        let mut inner = Loop { first: params.clone(), results: fresh(), ..repeat.clone() };
        let mut b = Builder::new(values, &mut inner.body);
        let (turn, all) = (b.values.fresh(Type::I32), b.u32(trips));
        let (condition, following) = (b.compare(Compare::Eq, turn, all), b.binary_with(Binary::Add, turn, 1));
        inner.first.push(b.u32(0));
        inner.body[1] = Stmt::Exit { condition, results: repeat.params.clone() };
        inner.body.rotate_right(2);
        inner.params.push(turn);
        inner.next.push(following);

        let mut body = Vec::new();
        let mut b = Builder::new(values, &mut body);
        let is_before = b.compare(self.less, params[self.counter], self.limit);
        let left = b.binary(Binary::Sub, self.limit, params[self.counter]);
        let is_enough = b.compare(Compare::ULe, all, left);
        let goes_on = b.binary(Binary::And, is_before, is_enough);
        let condition = b.unary(Unary::Not, goes_on);
        let inner = with_new_values(Stmt::Loop(inner), values);
        let next = inner.results().to_vec();
        body.extend([Stmt::Exit { condition, results: params.clone() }, inner]);
        Loop { params, first: repeat.first.clone(), body, next, results }
    }
}

/// The statement, with a new value in place of each that it defines.
fn with_new_values(mut stmt: Stmt, values: &mut Values) -> Stmt {
    let (body, mut new) = (std::slice::from_mut(&mut stmt), FxHashMap::default());
    let mut renew = |old: &mut Value| *old = *new.entry(*old).or_insert(values.fresh(values.ty(*old)));
    walk_mut(body, &mut |stmt| match stmt {
        Stmt::Let(value, _) => renew(value),
        Stmt::If(branch) => branch.results.iter_mut().for_each(&mut renew),
        Stmt::Loop(repeat) => repeat.params.iter_mut().chain(&mut repeat.results).for_each(&mut renew),
        _ => {}
    });
    walk_mut(body, &mut |stmt| stmt.operands_mut(&mut |value| *value = *new.get(value).unwrap_or(value)));
    stmt
}
