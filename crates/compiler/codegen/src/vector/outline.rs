//! Cuts a large kernel into functions, as LLVM's time grows with the square of a function's size.
//!
//! Values cross a cut through memory. So what seldom runs goes first, and an innermost loop is cut only if it is very large.

use rustc_hash::FxHashSet;

use super::{End, Function, Odds, Op, Reg, Stmt};

/// A kernel stays whole if it would make no more functions than this, and so does an innermost loop.
const FEW_PIECES: usize = 3;
/// Less than this share of a function is not worth a call.
const LEAST_SHARE: usize = 8;
const LEAST_UNLIKELY_SHARE: usize = 16;
const LOOP_SIZE: usize = 60;

/// `limit` is the most statements that a function should have.
pub fn outline(function: &mut Function, limit: usize) {
    let is_large = |function: &Function| function.body.iter().map(size).sum::<usize>() > FEW_PIECES * limit;
    let uses = |function: &Function| {
        let mut uses = vec![0; function.registers as usize];
        count_uses(&function.body, &mut |number| uses[number] += 1);
        uses
    };
    if is_large(function) {
        let uses = uses(function);
        unlikely_arms(&mut function.body, limit, &uses);
    }
    if is_large(function) {
        let uses = uses(function);
        list(&mut function.body, limit, &uses);
    }
}

/// In statements, by how long they take to compile.
fn size(stmt: &Stmt) -> usize {
    let own = match stmt {
        Stmt::Let(_, Op::Fixed(_)) => 0,
        Stmt::Outlined { inputs, .. } => 1 + inputs.len(),
        Stmt::Loop { .. } => LOOP_SIZE,
        _ => 1,
    };
    own + stmt.blocks().iter().flat_map(|block| &block.body).map(size).sum::<usize>()
}

fn unlikely_arms(body: &mut [Stmt], limit: usize, uses: &[u32]) {
    for stmt in body {
        let is_likely = matches!(stmt, Stmt::If { odds: Odds::Likely, .. });
        for (arm, block) in stmt.blocks_mut().iter_mut().enumerate() {
            let own = block.body.iter().map(size).sum::<usize>();
            if is_likely
                && arm == 1
                && (limit / LEAST_UNLIKELY_SHARE..=limit).contains(&own)
                && block.body.iter().all(may_move)
            {
                let run = std::mem::take(&mut block.body);
                close(&mut block.body, run, true, uses);
            } else {
                unlikely_arms(&mut block.body, limit, uses);
            }
        }
    }
}

fn count_uses(body: &[Stmt], count: &mut impl FnMut(usize)) {
    for stmt in body {
        stmt.walk(&mut |inner| inner.operands(&mut |reg| reg.local().into_iter().for_each(&mut *count)));
    }
}

/// Whether it neither leaves a loop that lies outside it, nor points to memory, as all functions may.
fn may_move(stmt: &Stmt) -> bool {
    match stmt {
        Stmt::Let(_, op) => !matches!(op, Op::Fixed(_)),
        Stmt::If { arms, .. } => {
            arms.iter().all(|arm| !matches!(arm.end, End::Break(_)) && arm.body.iter().all(may_move))
        }
        _ => true,
    }
}

fn is_innermost_loop(stmt: &Stmt) -> bool {
    let mut loops = 0;
    stmt.walk(&mut |inner| loops += usize::from(matches!(inner, Stmt::Loop { .. })));
    loops == 1 && matches!(stmt, Stmt::Loop { .. })
}

fn list(body: &mut Vec<Stmt>, limit: usize, uses: &[u32]) {
    let (mut run, mut run_size) = (Vec::new(), 0);
    for mut stmt in std::mem::take(body) {
        let own = size(&stmt);
        let stays_whole = own <= limit || own <= FEW_PIECES * limit && is_innermost_loop(&stmt);
        let joins = stays_whole && may_move(&stmt);
        if !joins || run_size + own > limit {
            close(body, std::mem::take(&mut run), std::mem::take(&mut run_size) > limit / LEAST_SHARE, uses);
        }
        if joins {
            run.push(stmt);
            run_size += own;
        } else {
            stmt.blocks_mut().iter_mut().filter(|_| !stays_whole).for_each(|block| list(&mut block.body, limit, uses));
            body.push(stmt);
        }
    }
    close(body, run, run_size > limit / LEAST_SHARE, uses);
}

fn close(out: &mut Vec<Stmt>, body: Vec<Stmt>, is_worth_a_call: bool, uses: &[u32]) {
    if !is_worth_a_call {
        return out.extend(body);
    }
    let (mut known, mut inputs) = (FxHashSet::<Reg>::default(), Vec::new());
    for stmt in &body {
        stmt.walk(&mut |inner| {
            known.extend(inner.results());
            if let Stmt::Loop { params, .. } = inner {
                known.extend(params);
            }
        });
    }
    for stmt in &body {
        stmt.walk(&mut |inner| {
            inner.operands(&mut |reg| inputs.extend((!reg.is_constant() && known.insert(reg)).then_some(reg)))
        });
    }
    let mut inside = rustc_hash::FxHashMap::<usize, u32>::default();
    count_uses(&body, &mut |number| *inside.entry(number).or_default() += 1);
    let is_used_later =
        |reg: &Reg| reg.local().is_some_and(|number| inside.get(&number).copied().unwrap_or(0) < uses[number]);
    let outputs = body.iter().flat_map(Stmt::results).copied().filter(is_used_later).collect();
    out.push(Stmt::Outlined { inputs, body, outputs });
}
