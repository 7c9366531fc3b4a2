//! Joins the edges of an `If`'s arms or of a `Loop`'s exits, making results for what differs between them.

use std::collections::BTreeMap;
use std::rc::Rc;

use gpufs_spirv::Id;
use rustc_hash::FxHashMap;

use super::{Edge, Side};
use crate::front::Result;
use crate::front::lowerer::{Lowerer, Scalars, State};
use crate::ir::{Arm, If, Stmt, Value, Values};

/// The results of a construct with several ways out.
pub struct Results {
    pub values: Vec<Value>,
    /// What each way out passes on.
    pub passed: Vec<Vec<Value>>,
    known: FxHashMap<Vec<Value>, Value>,
}

impl Results {
    /// The value that is `sources[i]` after way `i`. After a way that has none, nothing looks at it.
    fn merge(&mut self, values: &mut Values, sources: &[Option<Value>]) -> Option<Value> {
        let first = *sources.iter().flatten().next()?;
        if sources.iter().flatten().all(|&source| source == first) {
            return Some(first);
        }
        let ty = values.ty(first);
        let sources = sources.iter().map(|source| source.unwrap_or_else(|| values.dead(ty))).collect();
        Some(*self.known.entry(sources).or_insert_with_key(|sources| {
            let result = values.fresh(ty);
            self.passed.iter_mut().zip(sources).for_each(|(passed, &source)| passed.push(source));
            self.values.push(result);
            result
        }))
    }
}

impl Lowerer<'_> {
    pub(super) fn close_if(&mut self, condition: Value, [then, otherwise]: [Side; 2]) -> Result<Vec<Edge>> {
        let (edges, mut results) = self.join(vec![then.edges, otherwise.edges], Some(condition))?;
        let mut arm = |body| Arm { body, yields: results.passed.pop().unwrap_or_default() };
        let (otherwise, then) = (arm(otherwise.body), arm(then.body));
        let idle = |arm: &Arm| arm.body.iter().all(|stmt| matches!(stmt, Stmt::Line(_)));
        let results = results.values;
        let branch = match (idle(&then), idle(&otherwise)) {
            (true, true) if results.is_empty() => return Ok(edges),
            (true, false) => If { condition: self.negate(condition), then: otherwise, otherwise: then, results },
            _ => If { condition, then, otherwise, results },
        };
        self.emit(Stmt::If(branch));
        Ok(edges)
    }

    /// `condition`, if any, says that the first of two ways was taken.
    pub(super) fn join(&mut self, ways: Vec<Vec<Edge>>, condition: Option<Value>) -> Result<(Vec<Edge>, Results)> {
        let mut results = Results { values: vec![], passed: vec![vec![]; ways.len()], known: FxHashMap::default() };
        let mut by_target = BTreeMap::<Id, Vec<Option<&Edge>>>::new();
        for (way, edges) in ways.iter().enumerate() {
            for edge in edges {
                by_target.entry(edge.target).or_insert_with(|| vec![None; ways.len()])[way] = Some(edge);
            }
            self.spend(edges.len() + by_target.len())?;
        }
        let mut edges = Vec::new();
        for (target, sources) in by_target {
            let flag = self.join_flags(&sources, condition, &mut results);
            edges.push(Edge { target, flag, state: self.join_states(&sources, &mut results)? });
        }
        Ok((edges, results))
    }

    fn join_flags(&mut self, sources: &[Option<&Edge>], condition: Option<Value>, results: &mut Results) -> Value {
        let [never, always] = [false, true].map(|holds| self.builder().bool(holds));
        let flags: Vec<_> = sources.iter().map(|edge| Some(edge.map_or(never, |edge| edge.flag))).collect();
        match condition {
            Some(condition) if flags == [Some(always), Some(never)] => condition,
            Some(condition) if flags == [Some(never), Some(always)] => self.negate(condition),
            _ => results.merge(&mut self.kernel.values, &flags).unwrap_or(never),
        }
    }

    fn join_states(&mut self, sources: &[Option<&Edge>], results: &mut Results) -> Result<State> {
        let mut state = sources.iter().flatten().next().map(|edge| edge.state.clone()).unwrap_or_default();
        self.spend(state.len() * sources.len())?;
        for (id, joined) in &mut state {
            let held = || sources.iter().map(|edge| edge.and_then(|edge| edge.state.get(id)));
            if held().flatten().all(|scalars| Rc::ptr_eq(scalars, joined)) {
                continue;
            }
            self.spend(joined.len() * sources.len())?;
            let held: Vec<Option<&Scalars>> = held().collect();
            let scalars = (0..joined.len()).filter_map(|index| {
                let sources: Vec<_> =
                    held.iter().map(|scalars| scalars.and_then(|all| all.get(index).copied())).collect();
                results.merge(&mut self.kernel.values, &sources)
            });
            *joined = scalars.collect();
        }
        Ok(state)
    }
}
