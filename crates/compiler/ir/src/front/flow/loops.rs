//! Loops, their parameters and their exits.

use std::rc::Rc;

use gpufs_spirv::{BasicBlock, Id};

use super::{Edge, Flow};
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::front::notes::Slot;
use crate::ir::{Binary, Loop, Stmt, Value};

pub struct OpenLoop {
    /// The depth of its body.
    depth: u32,
    /// The edges that each `Exit` so far has taken out.
    exits: Vec<Vec<Edge>>,
}

impl Flow<'_> {
    /// Whether it leaves a loop, directly in whose body the next statement would stand.
    pub(super) fn can_exit(&self, edge: &Edge) -> bool {
        let frame = self.frame();
        frame.loops.last().is_some_and(|open| open.depth == self.depth)
            && frame.held.get(&edge.target).is_some_and(|&loops| loops < frame.loops.len())
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn repeat(&mut self, header: &'a BasicBlock, merge: Id, continue_target: Id) -> Result<Vec<Edge>> {
        let number = self.flow.loops_met;
        self.flow.loops_met += 1;
        let (slots, mut repeat) = self.open_loop(header, number)?;
        let outside: Vec<Id> = self.state.keys().copied().collect();
        let ours = self.flow.hold(merge);
        let open = OpenLoop { depth: self.flow.depth + 1, exits: Vec::new() };
        self.flow.frame_mut().loops.push(open);
        self.flow.written.push(Default::default());
        let back = self.inside(&mut repeat.body, |this| this.loop_body(header, continue_target))?;
        if ours {
            self.flow.release(merge);
        }
        self.note_loop_writes(number, &outside)?;
        self.close_loop(repeat, &slots, back)
    }

    /// Puts parameters in place of the header's phis, and of all that the loop is known to write.
    fn open_loop(&mut self, header: &BasicBlock, number: usize) -> Result<(Vec<Slot>, Loop)> {
        if number == self.notes.loops.len() {
            self.notes.loops.push(Default::default());
        }
        let mut slots = self.notes.loops[number].clone();
        for phi in &header.phis {
            let id = phi.word(1)?;
            slots.extend((0..self.state.get(&id).map_or(0, |scalars| scalars.len())).map(|index| (id, index)));
        }
        self.spend(slots.len())?;
        let mut repeat = Loop { params: vec![], first: vec![], body: vec![], next: vec![], results: vec![] };
        slots.retain(|(id, index)| {
            let scalar = self.state.get_mut(id).and_then(|scalars| Rc::make_mut(scalars).get_mut(*index));
            let Some(scalar) = scalar else { return false };
            repeat.first.push(*scalar);
            *scalar = self.kernel.values.fresh(self.kernel.values.ty(*scalar));
            repeat.params.push(*scalar);
            true
        });
        Ok((slots.into_iter().collect(), repeat))
    }

    /// Gives the edge back to the header, if any invocation can take it.
    fn loop_body(&mut self, header: &'a BasicBlock, continue_target: Id) -> Result<Option<Edge>> {
        self.flow.hold(header.label);
        let ours = self.flow.hold(continue_target);
        let mut edges = self.block(header, true)?;
        edges = self.follow(edges)?;
        if ours {
            self.flow.release(continue_target);
            edges = self.follow(edges)?;
        }
        self.flow.release(header.label);
        let always = self.builder().bool(true);
        let ended = matches!(self.kernel.body.last(), Some(Stmt::Exit { condition, .. }) if *condition == always);
        if edges.is_empty() && !ended {
            self.exit(always, Vec::new());
        }
        Ok(edges.pop())
    }

    /// Takes out the edges that can leave a loop from here.
    pub(super) fn exit_loop(&mut self, edges: &mut Vec<Edge>) {
        let mut leaving: Vec<_> = edges.extract_if(.., |edge| self.flow.can_exit(edge)).collect();
        let condition = match (leaving.as_slice(), edges.as_slice()) {
            ([], _) => return,
            (_, []) => self.builder().bool(true),
            ([_, _, ..], [staying]) => self.negate(staying.flag),
            ([first, rest @ ..], _) => {
                rest.iter().fold(first.flag, |any, edge| self.builder().binary(Binary::Or, any, edge.flag))
            }
        };
        self.simplify_flags(&mut leaving);
        self.exit(condition, leaving);
    }

    fn exit(&mut self, condition: Value, edges: Vec<Edge>) {
        self.emit(Stmt::Exit { condition, results: Vec::new() });
        if let Some(open) = self.flow.frame_mut().loops.last_mut() {
            open.exits.push(edges);
        }
    }

    /// `outside` lists, in order, the variables that were there before the loop.
    fn note_loop_writes(&mut self, number: usize, outside: &[Id]) -> Result<()> {
        let mut written = self.flow.written.pop().unwrap_or_default();
        self.spend(written.len())?;
        written.retain(|(variable, _)| outside.binary_search(variable).is_ok());
        for slot in written {
            self.stale |= self.notes.loops[number].insert(slot);
            self.flow.note_write(slot);
        }
        Ok(())
    }

    fn close_loop(&mut self, mut repeat: Loop, slots: &[Slot], back: Option<Edge>) -> Result<Vec<Edge>> {
        let values = &mut self.kernel.values;
        let next = slots.iter().zip(&repeat.params).map(|((id, index), &param)| {
            let next = back.as_ref().and_then(|edge| edge.state.get(id)?.get(*index).copied());
            next.unwrap_or_else(|| values.dead(values.ty(param)))
        });
        repeat.next = next.collect();
        let exits = self.flow.frame_mut().loops.pop().map(|open| open.exits).unwrap_or_default();
        let (edges, results) = self.join(exits, None)?;
        let mut passed = results.passed.into_iter();
        for stmt in &mut repeat.body {
            if let Stmt::Exit { results, .. } = stmt {
                *results = passed.next().unwrap_or_default();
            }
        }
        repeat.results = results.values;
        self.emit(Stmt::Loop(repeat));
        Ok(edges)
    }
}
