//! Inlines calls.

use std::rc::Rc;

use gpufs_spirv::{Id, Instruction};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::{Edge, Flow, Frame, Outline};
use crate::front::lowerer::{Item, Lowerer, Scalars};
use crate::front::{Error, Result};

impl Flow<'_> {
    pub fn is_used_once(&self, id: Id) -> bool {
        self.frame().outline.mentions.get(&id) == Some(&2)
    }
}

impl<'a> Lowerer<'a> {
    /// Says whether the function can return.
    pub(super) fn call(&mut self, inst: &'a Instruction) -> Result<bool> {
        let arguments = inst.rest(3).iter().map(|&id| self.item(id)).collect::<Result<_>>()?;
        let line = self.line;
        let Some(result) = self.inline(inst.word(2)?, arguments)? else { return Ok(false) };
        (self.instruction, self.line) = (Some(inst), line);
        self.repeat_line();
        self.define(inst, result).map(|()| true)
    }

    /// Gives the function's result, if it can return.
    pub fn inline(&mut self, id: Id, arguments: Vec<Item>) -> Result<Option<Scalars>> {
        let start = self.enter(id, arguments)?;
        let edge = self.deeper(|this| this.follow(vec![start]))?.pop();
        self.flow.frames.pop();
        let Some(edge) = edge else { return Ok(None) };
        self.state = edge.state;
        Ok(Some(self.state.remove(&id).unwrap_or_default()))
    }

    fn enter(&mut self, id: Id, arguments: Vec<Item>) -> Result<Edge> {
        let function = self.program.function(id)?;
        if self.flow.frames.iter().any(|frame| frame.id == id) {
            return Err(Error::Recursion(self.name(id)));
        }
        if arguments.len() != function.parameters.len() {
            return Err(self.invalid(format_args!("gives {} the wrong number of arguments", self.name(id))));
        }
        function.parameters.iter().zip(arguments).for_each(|(&(_, parameter), item)| self.bind(parameter, item));
        if !self.flow.outlines.contains_key(&id) {
            self.spend(function.instructions().count())?;
        }
        let outline = self.flow.outlines.entry(id).or_insert_with(|| Rc::new(Outline::new(function))).clone();
        let held = FxHashMap::from_iter([(id, 0)]);
        self.flow.frames.push(Frame { id, function, outline, visited: FxHashSet::default(), held, loops: Vec::new() });
        let flag = self.builder().bool(true);
        Ok(Edge { target: function.blocks[0].label, flag, state: std::mem::take(&mut self.state) })
    }

    pub(super) fn return_edge(&mut self, inst: &Instruction) -> Result<Edge> {
        let result = if inst.op == Op::ReturnValue { self.operand(inst, 0)? } else { Scalars::default() };
        self.expect_type(&result, self.flow.frame().function.result_type)?;
        let (target, mut state) = (self.flow.frame().id, std::mem::take(&mut self.state));
        // What ends with the function needs no results on the way out.
        let variables = &self.flow.frame().outline.variables;
        let is_entry = self.flow.frames.len() == 1;
        variables.iter().for_each(|variable| _ = state.remove(variable));
        self.spend(variables.len())?;
        if is_entry {
            state.clear();
        }
        state.insert(target, result);
        Ok(Edge { target, flag: self.builder().bool(true), state })
    }
}
