//! Turns jumps into structure.
//!
//! Lowering a piece of code appends its statements and gives its *edges*: where the invocations that ran it want to
//! go next. A construct *holds* the targets at which it reconverges, so that edges to them wait, and are joined as the
//! `If`s around them close. Any other edge is followed at once, under an `If` on its flag if it is not the only one.
//! An edge that leaves a loop becomes an `Exit` as soon as it is back directly in that loop's body.
//!
//! An edge may carry values whose `If` or `Loop` has ended. `scope` sees to those afterwards.

mod calls;
mod join;
mod lifetimes;
mod loops;
mod outline;
mod switch;

use std::collections::BTreeSet;
use std::rc::Rc;

use gpufs_spirv::{BasicBlock, Function, Id, Merge};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::lowerer::{Lowerer, State};
use super::notes::Slot;
use super::{Error, MAX_NESTING, Result, invalid};
use crate::ir::{Stmt, Unary, Value};
use loops::OpenLoop;
use outline::Outline;

/// Past this depth, the code after a jump is guarded block by block, and no longer nested as a whole.
const MAX_OPTIONAL_NESTING: u32 = 32;

/// Among the edges that a piece of code gives, targets differ, and one flag holds for each invocation.
#[derive(Clone)]
struct Edge {
    /// A block, or the function itself for a return.
    target: Id,
    flag: Value,
    state: State,
}

/// One arm of an `If` that is not closed yet.
#[derive(Default)]
struct Side {
    body: Vec<Stmt>,
    edges: Vec<Edge>,
}

#[derive(Default)]
pub struct Flow<'a> {
    /// The calls being inlined, outermost first.
    frames: Vec<Frame<'a>>,
    outlines: FxHashMap<Id, Rc<Outline>>,
    /// The statement lists around the one being built.
    depth: u32,
    /// The same, with calls and switches.
    nesting: u32,
    loops_met: usize,
    /// What each open loop has written so far, outermost first.
    written: Vec<BTreeSet<Slot>>,
    /// The operand of each `Not` that `negate` made.
    negated: FxHashMap<Value, Value>,
}

struct Frame<'a> {
    id: Id,
    function: &'a Function,
    outline: Rc<Outline>,
    visited: FxHashSet<Id>,
    /// The targets that are held, each with the number of this function's loops that were open then.
    held: FxHashMap<Id, usize>,
    loops: Vec<OpenLoop>,
}

impl<'a> Flow<'a> {
    fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("blocks are lowered inside a call")
    }

    fn frame_mut(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("blocks are lowered inside a call")
    }

    pub fn note_write(&mut self, slot: Slot) {
        if let Some(written) = self.written.last_mut() {
            written.insert(slot);
        }
    }

    /// Says whether it was free before, and so is for the caller to release.
    fn hold(&mut self, target: Id) -> bool {
        let frame = self.frame_mut();
        !frame.held.contains_key(&target) && frame.held.insert(target, frame.loops.len()).is_none()
    }

    fn release(&mut self, target: Id) {
        self.frame_mut().held.remove(&target);
    }

    fn holds(&self, target: Id) -> bool {
        self.frame().held.contains_key(&target)
    }
}

impl<'a> Lowerer<'a> {
    /// Follows edges until all that are left are held.
    fn follow(&mut self, mut edges: Vec<Edge>) -> Result<Vec<Edge>> {
        loop {
            self.spend(edges.len())?;
            self.exit_loop(&mut edges);
            let free = || edges.iter().enumerate().filter(|(_, edge)| !self.flow.holds(edge.target));
            let outline = &self.flow.frame().outline;
            let Some((first, _)) = free().min_by_key(|(_, edge)| outline.rank(edge.target)) else { return Ok(edges) };
            // Two free edges may meet further on, so neither may run ahead.
            let run_on = free().count() == 1 && self.flow.depth < MAX_OPTIONAL_NESTING;
            let edge = edges.remove(first);
            edges = if edges.is_empty() { self.step(edge, run_on)? } else { self.guard(edge, edges, run_on)? };
        }
    }

    /// Takes one of several edges, for the invocations that are on it.
    fn guard(&mut self, edge: Edge, others: Vec<Edge>, run_on: bool) -> Result<Vec<Edge>> {
        let (flag, mut then) = (edge.flag, Side::default());
        then.edges = self.inside(&mut then.body, |this| {
            let edges = this.step(edge, run_on)?;
            if run_on { this.follow(edges) } else { Ok(edges) }
        })?;
        let targets: FxHashSet<Id> = then.edges.iter().map(|edge| edge.target).collect();
        let (mut shared, mut untouched): (Vec<_>, Vec<_>) =
            others.into_iter().partition(|edge| targets.contains(&edge.target));
        self.simplify_flags(&mut then.edges);
        if untouched.is_empty() {
            self.simplify_flags(&mut shared);
        }
        untouched.append(&mut self.close_if(flag, [then, Side { body: Vec::new(), edges: shared }])?);
        Ok(untouched)
    }

    /// Builds a nested statement list.
    fn inside<T>(&mut self, body: &mut Vec<Stmt>, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.flow.depth += 1;
        let result = self.deeper(|this| this.appending_to(body, build));
        self.flow.depth -= 1;
        result
    }

    fn deeper<T>(&mut self, build: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.flow.nesting == MAX_NESTING {
            return Err(Error::TooDeep);
        }
        self.flow.nesting += 1;
        let result = build(self);
        self.flow.nesting -= 1;
        result
    }

    /// Lowers a block, with the construct that it heads. It may go on past that construct's merge if `run_on`.
    fn step(&mut self, edge: Edge, run_on: bool) -> Result<Vec<Edge>> {
        let frame = self.flow.frame_mut();
        let block = frame.function.block(edge.target)?;
        if !frame.visited.insert(block.label) {
            return Err(invalid(format!("control flow is not structured at the block %{}", block.label)));
        }
        self.state = edge.state;
        self.begin_stage(block.label)?;
        match block.merge {
            Some(Merge::Loop { merge, continue_target }) => self.repeat(block, merge, continue_target),
            _ => self.block(block, run_on),
        }
    }

    fn block(&mut self, block: &'a BasicBlock, run_on: bool) -> Result<Vec<Edge>> {
        if !self.straight_line(block)? {
            return Ok(Vec::new());
        }
        let mut edges = self.jump(block)?;
        match block.merge {
            Some(Merge::Selection { merge }) if block.terminator.op == Op::Switch => self.cases(edges, merge),
            Some(Merge::Selection { merge }) if edges.len() == 2 => {
                let otherwise = edges.split_off(1);
                self.selection([edges, otherwise], merge, run_on)
            }
            _ => Ok(edges),
        }
    }

    /// Says whether the end of the block can be reached.
    fn straight_line(&mut self, block: &'a BasicBlock) -> Result<bool> {
        for phi in &block.phis {
            self.instruction = Some(phi);
            let scalars = self.state.remove(&phi.word(1)?).ok_or_else(|| self.invalid("has no value"))?;
            self.define(phi, scalars)?;
        }
        for (index, inst) in block.body.iter().enumerate() {
            self.instruction = Some(inst);
            self.spend(4 + inst.words.len())?;
            if inst.op == Op::Variable && self.flow.frame().outline.lifetimes.deferred.contains(&inst.word(1)?) {
                continue;
            }
            if inst.op != Op::FunctionCall {
                self.instruction(inst, &block.body[index + 1..])?;
            } else if !self.call(inst)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn jump(&mut self, block: &'a BasicBlock) -> Result<Vec<Edge>> {
        let inst = &block.terminator;
        self.instruction = Some(inst);
        let always = self.builder().bool(true);
        let jumps = match inst.op {
            Op::Branch => vec![(inst.word(0)?, always)],
            Op::BranchConditional if inst.word(1)? == inst.word(2)? => vec![(inst.word(1)?, always)],
            Op::BranchConditional => {
                let condition = self.scalar(inst, 0)?;
                vec![(inst.word(1)?, condition), (inst.word(2)?, self.negate(condition))]
            }
            Op::Switch => self.switch_jumps(inst)?,
            Op::Return | Op::ReturnValue => return Ok(vec![self.return_edge(inst)?]),
            Op::Unreachable => Vec::new(),
            op => return Err(gpufs_spirv::Error::unsupported(op).into()),
        };
        jumps.into_iter().map(|(target, flag)| self.edge(block.label, target, flag)).collect()
    }

    fn edge(&mut self, from: Id, target: Id, flag: Value) -> Result<Edge> {
        self.spend(4 + self.state.len())?;
        let mut state = self.state.clone();
        for phi in &self.flow.frame().function.block(target)?.phis {
            self.spend(1 + phi.words.len() / 16)?;
            let source = phi.rest(2).as_chunks().0.iter().find(|[_, parent]| *parent == from);
            let [value, _] = source.ok_or_else(|| phi.invalid(format_args!("has no value for the block %{from}")))?;
            state.insert(phi.word(1)?, self.value(*value)?);
        }
        Ok(Edge { target, flag, state })
    }

    fn selection(&mut self, starts: [Vec<Edge>; 2], merge: Id, run_on: bool) -> Result<Vec<Edge>> {
        let condition = starts[0][0].flag;
        let mut sides = starts.map(|edges| Side { body: Vec::new(), edges });
        let ours = self.flow.hold(merge);
        sides.iter_mut().try_for_each(|side| self.follow_inside(side))?;
        if ours {
            self.flow.release(merge);
        }
        // If one arm always jumps away, the code after the merge goes in the other, unless the jump can be an exit.
        let merges = |side: &Side| side.edges.iter().any(|edge| edge.target == merge);
        if run_on && merges(&sides[0]) != merges(&sides[1]) {
            let staying = usize::from(merges(&sides[1]));
            if !sides[1 - staying].edges.iter().all(|edge| self.flow.can_exit(edge)) {
                self.follow_inside(&mut sides[staying])?;
            }
        }
        sides.iter_mut().for_each(|side| self.simplify_flags(&mut side.edges));
        self.close_if(condition, sides)
    }

    fn follow_inside(&mut self, side: &mut Side) -> Result<()> {
        let edges = std::mem::take(&mut side.edges);
        side.edges = self.inside(&mut side.body, |this| this.follow(edges))?;
        Ok(())
    }

    /// `edges` are all that the active invocations can be on.
    fn simplify_flags(&mut self, edges: &mut [Edge]) {
        if let [only] = edges {
            only.flag = self.builder().bool(true);
        }
    }

    fn negate(&mut self, flag: Value) -> Value {
        if let Some(&operand) = self.flow.negated.get(&flag) {
            return operand;
        }
        let negation = self.builder().unary(Unary::Not, flag);
        self.flow.negated.insert(negation, flag);
        negation
    }
}
