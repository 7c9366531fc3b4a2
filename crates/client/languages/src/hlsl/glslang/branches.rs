//! Control flow: drops what a constant condition rules out, and makes `&&`, `||` and `?:` evaluate only what they need.

use std::collections::HashMap;
use std::mem;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use spirv::Op;

/// A buffer that only `if (DEBUG)` touches is then as unused as it is under the other compilers.
pub fn drop_dead(module: &mut Editor) {
    let mut code = mem::take(&mut module.functions);
    let mut at = 0;
    while at + 1 < code.len() {
        if let Some((dead, ends)) = dead_side(module, &code[at], &code[at + 1]) {
            // glslang writes the blocks of each side together.
            let label = |labels: &[Id], from: usize| {
                (from..code.len()).find(|&at| code[at].op == Op::Label && labels.contains(&code[at].words[0]))
            };
            if let Some((start, end)) = label(&[dead], at).and_then(|start| Some((start, label(&ends, start)?))) {
                code.splice(start + 1..end, [Inst::new(Op::Branch, &ends[..1])]);
            }
        }
        at += 1;
    }
    module.functions = code;
}

/// The first block of the side that never runs, and then the merge block and the other side's first.
fn dead_side(module: &Editor, merge: &Inst, branch: &Inst) -> Option<(Id, [Id; 2])> {
    let (Op::SelectionMerge, Op::BranchConditional, &[condition, yes, no]) = (merge.op, branch.op, &branch.words[..])
    else {
        return None;
    };
    let (dead, live) = match module.global(condition).0 {
        Op::ConstantTrue => (no, yes),
        Op::ConstantFalse => (yes, no),
        _ => return None,
    };
    (dead != merge.words[0]).then_some((dead, [merge.words[0], live]))
}

/// An operator whose operands are being evaluated, each in blocks of its own.
struct Open {
    /// The position of the operator's own instruction.
    end: usize,
    merge: Id,
    /// The block that evaluates the last operand of `?:`.
    otherwise: Id,
    /// The block from which the merge block is reached if the last operand is not evaluated.
    early: Id,
}

/// The source was rewritten to pass each condition through `gpufs_if`, and to call `gpufs_else` before the last operand
/// of `?:`. glslang writes the code of each operand together, in order, and then the operator.
pub fn evaluate_lazily(module: &mut Editor) {
    for code in module.take_functions() {
        let code = split(module, code);
        module.functions.extend(code);
    }
}

fn split(module: &mut Editor, mut code: Vec<Inst>) -> Vec<Inst> {
    let operators = operators(module, &code);
    let (mut result, mut open) = (Vec::new(), Vec::<Open>::new());
    // For each `?:` whose `gpufs_else` is yet to come, whether it is being split.
    let mut choices = Vec::new();
    let (mut block, mut line) = (0, None);
    for at in 0..code.len() {
        let inst = mem::replace(&mut code[at], Inst::new(Op::Nop, &[]));
        let before = result.len();
        let mut add = |op, words: &[u32]| result.push(Inst::new(op, words));
        if let Some(Open { merge, early, .. }) = open.pop_if(|last| last.end == at) {
            add(Op::Branch, &[merge]);
            add(Op::Label, &[merge]);
            if let [ty, id, .., first, last] = inst.words[..] {
                add(Op::Phi, &[ty, id, first, early, last, block]);
            }
        } else if module.callee(&inst) == Some("gpufs_if") {
            let condition = inst.words[1];
            add(inst.op, &inst.words);
            let Some(&(end, is_scalar)) = operators.get(&condition) else { continue };
            let is_choice = !matches!(code[end].op, Op::LogicalAnd | Op::LogicalOr);
            choices.extend(is_choice.then_some(is_scalar));
            if is_scalar {
                let [first, otherwise, merge] = [(); 3].map(|()| module.fresh());
                let sides = match code[end].op {
                    Op::LogicalAnd => [first, merge],
                    Op::LogicalOr => [merge, first],
                    _ => [first, otherwise],
                };
                add(Op::SelectionMerge, &[merge, 0]);
                add(Op::BranchConditional, &[condition, sides[0], sides[1]]);
                add(Op::Label, &[first]);
                open.push(Open { end, merge, otherwise, early: block });
            }
        } else if module.callee(&inst) == Some("gpufs_else") {
            let (Some(true), Some(choice)) = (choices.pop(), open.last_mut()) else { continue };
            add(Op::Branch, &[choice.merge]);
            add(Op::Label, &[choice.otherwise]);
            choice.early = block;
        } else {
            match inst.op {
                Op::Label => block = inst.words[0],
                Op::Line => line = Some(inst.clone()),
                _ => {}
            }
            result.push(inst);
            continue;
        }
        // A line holds only to the end of its block.
        if let Some(label) = result[before..].iter().find(|inst| inst.op == Op::Label) {
            block = label.words[0];
            result.extend(line.clone());
        }
    }
    result
}

/// For each result of `gpufs_if`, the position of the operator that takes it, and whether it takes it as a scalar.
pub fn operators(module: &Editor, code: &[Inst]) -> HashMap<Id, (usize, bool)> {
    // What each condition's id, and each vector that is made of copies of it, stands for.
    let mut conditions = HashMap::new();
    let mut operators = HashMap::new();
    for (at, inst) in code.iter().enumerate() {
        let taken = match (inst.op, &inst.words[..]) {
            (Op::FunctionCall, &[ty, id, ..]) if module.callee(inst) == Some("gpufs_if") => {
                conditions.insert(id, (id, module.global(ty).0 == Op::TypeBool));
                continue;
            }
            (Op::CompositeConstruct, &[_, id, first, ..]) => {
                conditions.extend(conditions.get(&first).map(|&(condition, _)| (id, (condition, false))));
                continue;
            }
            (Op::LogicalAnd | Op::LogicalOr | Op::Select, &[_, _, first, ..]) => first,
            _ => continue,
        };
        operators.extend(conditions.get(&taken).map(|&(condition, is_scalar)| (condition, (at, is_scalar))));
    }
    operators
}
