//! What the walk needs to know of a whole function before it enters it.

use gpufs_spirv::{Function, Id, Instruction};
use rustc_hash::{FxHashMap, FxHashSet};
use spirv::Op;

use super::lifetimes::Lifetimes;

pub struct Outline {
    /// The blocks that can be reached, in postorder.
    finished: FxHashMap<Id, usize>,
    /// How often each word appears as an operand: an upper bound on an id's uses, with its definition.
    pub mentions: FxHashMap<u32, u32>,
    pub variables: Vec<Id>,
    pub lifetimes: Lifetimes,
}

impl Outline {
    pub fn new(function: &Function) -> Self {
        let (mut mentions, mut variables) = (FxHashMap::default(), Vec::new());
        for inst in function.instructions().filter(|inst| inst.op != Op::Line) {
            inst.words.iter().for_each(|&word| *mentions.entry(word).or_default() += 1);
            variables.extend(inst.words.get(1).filter(|_| inst.op == Op::Variable));
        }
        Self { finished: postorder(function), mentions, variables, lifetimes: Lifetimes::new(function) }
    }

    /// A block ranks below all that it can reach without going round a loop.
    pub fn rank(&self, label: Id) -> usize {
        self.finished.get(&label).map_or(0, |finished| usize::MAX - finished)
    }
}

fn postorder(function: &Function) -> FxHashMap<Id, usize> {
    let (mut finished, mut seen) = (FxHashMap::default(), FxHashSet::default());
    let mut stack = vec![(function.blocks[0].label, false)];
    while let Some((label, expanded)) = stack.pop() {
        if expanded {
            finished.insert(label, finished.len());
        } else if let (true, Ok(block)) = (seen.insert(label), function.block(label)) {
            stack.push((label, true));
            stack.extend(successors(function, &block.terminator).into_iter().map(|next| (next, false)));
        }
    }
    finished
}

pub fn successors(function: &Function, inst: &Instruction) -> Vec<Id> {
    match inst.op {
        Op::Branch => inst.rest(0).to_vec(),
        Op::BranchConditional => inst.rest(1).iter().copied().take(2).collect(),
        Op::Switch => {
            // The selector's type is not known here, but only one width of literal puts labels between them.
            let targets = |step| inst.rest(1).iter().copied().step_by(step);
            let narrow = inst.words.len().is_multiple_of(2) && targets(2).all(|label| function.block(label).is_ok());
            targets(if narrow { 2 } else { 3 }).collect()
        }
        _ => Vec::new(),
    }
}
