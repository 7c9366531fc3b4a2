//! Functions, as blocks of instructions.

use rustc_hash::FxHashMap;
use spirv::Op;

use crate::binary::{Id, Instruction};
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Function {
    pub result_type: Id,
    /// The type and the id of each.
    pub parameters: Vec<(Id, Id)>,
    /// Never empty. It starts at the first.
    pub blocks: Vec<BasicBlock>,
    labels: FxHashMap<Id, usize>,
}

#[derive(Clone, Debug)]
pub struct BasicBlock {
    pub label: Id,
    pub phis: Vec<Instruction>,
    pub body: Vec<Instruction>,
    pub merge: Option<Merge>,
    pub terminator: Instruction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Selection { merge: Id },
    Loop { merge: Id, continue_target: Id },
}

impl Function {
    pub fn block(&self, label: Id) -> Result<&BasicBlock> {
        let index = self.labels.get(&label);
        index.map(|&index| &self.blocks[index]).ok_or_else(|| Error::Invalid(format!("%{label} is not a block")))
    }

    pub fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| block.phis.iter().chain(&block.body).chain([&block.terminator]))
    }

    /// Takes all from after `start`, an `OpFunction`, to its `OpFunctionEnd`.
    pub(crate) fn parse(start: &Instruction, input: &mut impl Iterator<Item = Instruction>) -> Result<Self> {
        let mut function =
            Function { result_type: start.word(0)?, parameters: vec![], blocks: vec![], labels: FxHashMap::default() };
        let mut next =
            || input.next().ok_or_else(|| Error::CutOff(format!("in the function at byte {}", start.offset)));
        loop {
            let inst = next()?;
            match inst.op {
                Op::FunctionParameter => function.parameters.push((inst.word(0)?, inst.word(1)?)),
                Op::Label => {
                    if function.labels.insert(inst.word(0)?, function.blocks.len()).is_some() {
                        return Err(inst.invalid("repeats a label"));
                    }
                    function.blocks.push(BasicBlock::parse(inst.word(0)?, &mut next)?);
                }
                Op::FunctionEnd if function.blocks.is_empty() => {
                    return Err(Error::Unsupported("a function with no body (Linkage)".into()));
                }
                Op::FunctionEnd => return Ok(function),
                Op::Line | Op::NoLine | Op::ExtInst | Op::Nop => {}
                _ => return Err(inst.invalid("is outside any block")),
            }
        }
    }
}

impl BasicBlock {
    fn parse(label: Id, next: &mut impl FnMut() -> Result<Instruction>) -> Result<Self> {
        let (mut phis, mut body, mut merge) = (vec![], vec![], None);
        loop {
            let inst = next()?;
            match inst.op {
                Op::Phi => phis.push(inst),
                Op::SelectionMerge => merge = Some(Merge::Selection { merge: inst.word(0)? }),
                Op::LoopMerge => merge = Some(Merge::Loop { merge: inst.word(0)?, continue_target: inst.word(1)? }),
                Op::Label | Op::Function | Op::FunctionEnd => {
                    return Err(inst.invalid("comes before the end of the block above it"));
                }
                op if ends_block(op) => return Ok(BasicBlock { label, phis, body, merge, terminator: inst }),
                _ => body.push(inst),
            }
        }
    }
}

fn ends_block(op: Op) -> bool {
    matches!(
        op,
        Op::Branch
            | Op::BranchConditional
            | Op::Switch
            | Op::Return
            | Op::ReturnValue
            | Op::Unreachable
            | Op::Kill
            | Op::TerminateInvocation
            | Op::IgnoreIntersectionKHR
            | Op::TerminateRayKHR
            | Op::EmitMeshTasksEXT
    )
}
