//! When a function's variables have to be in the state.
//!
//! SPIR-V declares them all on entry, and every jump copies the state, so a long function would take time for each
//! variable at each jump. But a function is a row of *stages*: a block outside all constructs, with the construct that
//! it heads. A variable is needed only from the first stage that mentions it to the last.

use gpufs_spirv::{Function, Id, Merge};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::outline::successors;
use crate::front::Result;
use crate::front::lowerer::Lowerer;

#[derive(Default)]
pub struct Lifetimes {
    /// By the first block of a stage: where in the entry block the variables that it starts are declared.
    starts: FxHashMap<Id, Vec<usize>>,
    /// By the first block of a stage: the variables that ended with the one before.
    ends: FxHashMap<Id, Vec<Id>>,
    /// The variables that start after the first stage.
    pub deferred: FxHashSet<Id>,
}

impl Lifetimes {
    pub fn new(function: &Function) -> Self {
        let mut lifetimes = Self::default();
        let Some((firsts, stage_of)) = stages(function) else { return lifetimes };
        let declarations = function.blocks[0].body.iter().enumerate().filter(|(_, inst)| inst.op == Op::Variable);
        let variables = Vec::from_iter(declarations.filter_map(|(at, inst)| Some((at, *inst.words.get(1)?))));
        // The variable that each pointer points into, and the first and the last stage that mention it.
        let mut roots = FxHashMap::from_iter(variables.iter().map(|&(_, id)| (id, id)));
        let mut spans = FxHashMap::<Id, (usize, usize)>::default();
        for block in &function.blocks {
            let Some(&stage) = stage_of.get(&block.label) else { continue };
            for inst in block.phis.iter().chain(&block.body).chain([&block.terminator]) {
                // A literal may pass for a pointer, which only lengthens a life.
                let operands = if matches!(inst.op, Op::Variable | Op::Line) { inst.rest(3) } else { inst.rest(0) };
                for &root in operands.iter().filter_map(|word| roots.get(word)) {
                    let (first, last) = spans.entry(root).or_insert((stage, stage));
                    (*first, *last) = (stage.min(*first), stage.max(*last));
                }
                if let (true, &[_, result, base, ..]) = (derives_pointer(inst.op), &*inst.words)
                    && let Some(&root) = roots.get(&base)
                {
                    roots.insert(result, root);
                }
            }
        }
        for (at, id) in variables {
            let (first, last) = spans.get(&id).copied().unwrap_or_default();
            if first > 0 {
                lifetimes.starts.entry(firsts[first]).or_default().push(at);
                lifetimes.deferred.insert(id);
            }
            firsts.get(last + 1).into_iter().for_each(|&next| lifetimes.ends.entry(next).or_default().push(id));
        }
        lifetimes
    }
}

fn derives_pointer(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        AccessChain
            | InBoundsAccessChain
            | PtrAccessChain
            | InBoundsPtrAccessChain
            | CopyObject
            | CopyLogical
            | ExpectKHR
    )
}

/// The first block of each stage, and the stage of each block. `None` if a jump skips a stage or goes back to one.
fn stages(function: &Function) -> Option<(Vec<Id>, FxHashMap<Id, usize>)> {
    let (mut firsts, mut stage_of, mut next) = (Vec::new(), FxHashMap::default(), Some(function.blocks[0].label));
    while let Some(first) = next {
        let (block, stage) = (function.block(first).ok()?, firsts.len());
        next = match block.merge {
            Some(Merge::Loop { merge, .. } | Merge::Selection { merge }) => Some(merge),
            None => block.terminator.words.first().copied().filter(|_| block.terminator.op == Op::Branch),
        };
        firsts.push(first);
        if stage_of.insert(first, stage).is_some() {
            return None;
        }
        let mut pending = successors(function, &block.terminator);
        while let Some(label) = pending.pop() {
            if Some(label) == next {
                continue;
            }
            match stage_of.insert(label, stage) {
                None => pending.extend(successors(function, &function.block(label).ok()?.terminator)),
                Some(other) if other != stage => return None,
                Some(_) => {}
            }
        }
    }
    Some((firsts, stage_of))
}

impl Lowerer<'_> {
    /// Ends and starts the lives of variables, if this block is the first of a stage.
    pub(super) fn begin_stage(&mut self, label: Id) -> Result<()> {
        let (function, outline) = (self.flow.frame().function, self.flow.frame().outline.clone());
        let Lifetimes { starts, ends, .. } = &outline.lifetimes;
        ends.get(&label).into_iter().flatten().for_each(|variable| _ = self.state.remove(variable));
        starts.get(&label).into_iter().flatten().try_for_each(|&at| {
            let declaration = &function.blocks[0].body[at];
            self.instruction = Some(declaration);
            self.function_variable(declaration)
        })
    }
}
