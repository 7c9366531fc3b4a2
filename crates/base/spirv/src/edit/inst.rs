//! An instruction that can be changed.

use spirv::Op;

use crate::binary::{self, Id};
use crate::text::grammar;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Inst {
    pub op: Op,
    /// All that follows the opcode.
    pub words: Vec<u32>,
}

impl Inst {
    pub fn new(op: Op, words: &[u32]) -> Inst {
        Inst { op, words: words.into() }
    }

    /// 0, which is no id, if there is no such operand.
    pub fn word(&self, index: usize) -> u32 {
        self.words.get(index).copied().unwrap_or(0)
    }

    pub fn rest(&self, index: usize) -> &[u32] {
        self.words.get(index..).unwrap_or_default()
    }

    pub fn string(&self, index: usize) -> String {
        binary::string(self.rest(index))
    }

    /// The id that a declaration, or an instruction in a function, defines.
    pub fn result(&self) -> Option<Id> {
        match self.op {
            Op::TypeForwardPointer => None,
            op if op.is_type() || op == Op::Label => Some(self.word(0)),
            _ => self.typed_result().map(|(_, id)| id),
        }
    }

    /// The type and the id of its result, if it has both.
    pub fn typed_result(&self) -> Option<(Id, Id)> {
        // A process that asks only about declarations is spared reading the grammar.
        let is_declaration = self.op.is_constant() || self.op == Op::Variable;
        let is_typed = is_declaration || grammar::opcodes().row(self.op as u32)?.arguments().is_some();
        self.words.first_chunk().filter(|_| is_typed).map(|&[ty, id]| (ty, id))
    }

    /// Of an instruction in a function, the words that are ids. A rare literal may pass for one.
    pub fn ids(&self) -> impl Iterator<Item = Id> {
        (0..).zip(&self.words).filter(|&(at, _)| is_id(self.op, at)).map(|(_, &word)| word)
    }

    pub fn ids_mut(&mut self) -> impl Iterator<Item = &mut Id> {
        (0..).zip(&mut self.words).filter(|&(at, _)| is_id(self.op, at)).map(|(_, word)| word)
    }
}

fn is_id(op: Op, at: usize) -> bool {
    match op {
        Op::Line | Op::SelectionMerge => at < 1,
        Op::Store | Op::CopyMemory | Op::LoopMerge => at < 2,
        Op::Load | Op::CompositeExtract | Op::ArrayLength | Op::BranchConditional => at < 3,
        Op::CompositeInsert | Op::VectorShuffle => at < 4,
        Op::CooperativeMatrixStoreKHR => at < 4,
        Op::CooperativeMatrixLoadKHR | Op::CooperativeMatrixMulAddKHR => at < 5,
        Op::Function | Op::Variable => at != 2,
        Op::Switch => at == 0 || at % 2 == 1,
        Op::ExtInst | Op::GroupNonUniformBallotBitCount => at != 3,
        _ => at != 3 || !is_subgroup_arithmetic(op),
    }
}

pub fn is_subgroup_arithmetic(op: Op) -> bool {
    (Op::GroupNonUniformIAdd as u32..=Op::GroupNonUniformLogicalXor as u32).contains(&(op as u32))
}
