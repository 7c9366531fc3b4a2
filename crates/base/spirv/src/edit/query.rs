//! Asking about a module that is being edited.

use rustc_hash::FxHashMap;
use spirv::{Capability, Op};

use super::{Editor, Inst};
use crate::Id;

impl Editor {
    /// Each function, from its `OpFunction` to its `OpFunctionEnd`.
    pub fn bodies(&self) -> impl Iterator<Item = &[Inst]> {
        self.functions.split_inclusive(|inst| inst.op == Op::FunctionEnd)
    }

    /// The opcode and the words of a declaration, and `OpNop` for any other id.
    pub fn global(&self, id: Id) -> (Op, &[u32]) {
        self.declarations.of(id).map_or((Op::Nop, &[]), |inst| (inst.op, &inst.words))
    }

    /// Whether it is SPIR-V `1.minor` or later.
    pub fn is_at_least(&self, minor: u8) -> bool {
        self.version >= u32::from_be_bytes([0, 1, minor, 0])
    }

    pub fn declares(&self, capability: Capability) -> bool {
        self.capabilities.iter().any(|inst| inst.word(0) == capability as u32)
    }

    /// The ids of the globals with this opcode, in order.
    pub fn all(&self, op: Op) -> Vec<Id> {
        self.declarations.iter().filter(|inst| inst.op == op).filter_map(Inst::result).collect()
    }

    /// The low word of a scalar constant.
    pub fn literal(&self, id: Id) -> Option<u32> {
        if let (Op::Constant, [_, _, value, ..]) = self.global(id) { Some(*value) } else { None }
    }

    /// What a pointer type points at, or the type of a composite's part. Only a struct looks at `index`.
    pub fn part(&self, ty: Id, index: u32) -> Option<Id> {
        match self.global(ty) {
            (Op::TypePointer, [_, _, pointee]) => Some(*pointee),
            (Op::TypeStruct, [_, members @ ..]) => members.get(index as usize).copied(),
            (
                Op::TypeVector | Op::TypeMatrix | Op::TypeArray | Op::TypeRuntimeArray | Op::TypeCooperativeMatrixKHR,
                [_, part, ..],
            ) => Some(*part),
            _ => None,
        }
    }

    /// The type, or the innermost element's if it is an array.
    pub fn element(&self, ty: Id) -> Id {
        match self.global(ty) {
            (Op::TypeArray | Op::TypeRuntimeArray, [_, element, ..]) => self.element(*element),
            _ => ty,
        }
    }

    /// The declaration of the scalar that a scalar, a vector or a matrix is made of.
    pub fn scalar(&self, ty: Id) -> (Op, &[u32]) {
        match self.global(ty) {
            (Op::TypeVector | Op::TypeMatrix, [_, part, _]) => self.scalar(*part),
            scalar => scalar,
        }
    }

    /// The struct that a variable, or each of an array of them, has for its type.
    pub fn block_of(&self, variable: Id) -> Option<Id> {
        let (Op::Variable, [pointer, ..]) = self.global(variable) else { return None };
        Some(self.element(self.part(*pointer, 0)?)).filter(|&block| self.global(block).0 == Op::TypeStruct)
    }

    /// The name of the function that `inst` calls, without the types that glslang adds to it.
    pub fn callee(&self, inst: &Inst) -> Option<&str> {
        self.name(*inst.words.get(2).filter(|_| inst.op == Op::FunctionCall)?).split('(').next()
    }

    /// The text of an `OpString`.
    pub fn string(&self, id: Id) -> String {
        let found = self.sources.iter().find(|inst| inst.op == Op::String && inst.word(0) == id);
        found.map_or_else(String::new, |inst| inst.string(1))
    }

    /// The type of every value.
    pub fn types(&self) -> FxHashMap<Id, Id> {
        let typed = self.declarations.iter().chain(&self.functions).filter_map(Inst::typed_result);
        typed.map(|(ty, id)| (id, ty)).collect()
    }

    /// Empty where there is none.
    pub fn name(&self, id: Id) -> &str {
        self.annotations.name(id)
    }
}
