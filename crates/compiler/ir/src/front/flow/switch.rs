//! A switch is a row of `If`s, one for each case, so a case that falls through is not repeated.

use std::collections::BTreeMap;

use gpufs_spirv::{Id, Instruction};

use super::Edge;
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::ir::{Binary, Compare, Type, Value};

impl Lowerer<'_> {
    /// Each target of an `OpSwitch`, with the flag that says it is taken.
    pub(super) fn switch_jumps(&mut self, inst: &Instruction) -> Result<Vec<(Id, Value)>> {
        let (selector, default) = (self.scalar(inst, 0)?, inst.word(1)?);
        self.spend(inst.words.len())?;
        let mut b = self.builder();
        let ty = b.ty(selector);
        let mut flags = BTreeMap::<Id, Value>::new();
        for case in inst.rest(2).chunks_exact(if ty == Type::I64 { 3 } else { 2 }) {
            let Some((&target, literal)) = case.split_last().filter(|(target, _)| **target != default) else {
                continue;
            };
            let literal = b.constant(ty, literal.iter().rev().fold(0, |high, &word| high << 32 | u64::from(word)));
            let matches = b.compare(Compare::Eq, selector, literal);
            flags.entry(target).and_modify(|flag| *flag = b.binary(Binary::Or, *flag, matches)).or_insert(matches);
        }
        let otherwise = match flags.values().copied().reduce(|any, flag| b.binary(Binary::Or, any, flag)) {
            Some(any) => self.negate(any),
            None => b.bool(true),
        };
        Ok(flags.into_iter().chain([(default, otherwise)]).collect())
    }

    pub(super) fn cases(&mut self, mut edges: Vec<Edge>, merge: Id) -> Result<Vec<Edge>> {
        let ours = self.flow.hold(merge);
        let mut cases: Vec<Id> = edges.iter().map(|edge| edge.target).filter(|&case| self.flow.hold(case)).collect();
        cases.sort_by_key(|&case| self.flow.frame().outline.rank(case));
        for case in cases {
            self.flow.release(case);
            edges = self.deeper(|this| this.follow(edges))?;
        }
        if ours {
            self.flow.release(merge);
        }
        Ok(edges)
    }
}
