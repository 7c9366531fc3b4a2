//! Adding to a module.

use spirv::{Decoration, Op, StorageClass};

use super::{Editor, Inst};
use crate::Id;

impl Editor {
    pub fn fresh(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// An id with the name and the decorations of `id`, and of its members.
    pub fn new_id_like(&mut self, id: Id, members: u32) -> Id {
        let new = self.fresh();
        (0..members).map(Some).chain([None]).for_each(|member| self.annotations.copy((id, member), (new, member)));
        new
    }

    /// The module's own type if it has one, since most types may be declared only once.
    pub fn ty(&mut self, op: Op, operands: &[u32]) -> Id {
        self.once(Inst::new(op, operands), |module| {
            let found = module.declarations.iter().find(|inst| inst.op == op && inst.rest(1) == operands);
            found.map(|inst| inst.word(0)).unwrap_or_else(|| module.new_type(op, operands))
        })
    }

    pub fn bool(&mut self) -> Id {
        self.ty(Op::TypeBool, &[])
    }

    pub fn uvec(&mut self, len: u32) -> Id {
        let uint = self.uint();
        self.ty(Op::TypeVector, &[uint, len])
    }

    pub fn uint(&mut self) -> Id {
        self.ty(Op::TypeInt, &[32, 0])
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.ty(Op::TypePointer, &[class as u32, pointee])
    }

    /// A block whose members lie 16 bytes apart.
    pub fn block(&mut self, members: &[Id]) -> Id {
        let block = self.new_type(Op::TypeStruct, members);
        self.decorate(block, Decoration::Block, None);
        for member in 0..members.len() as u32 {
            self.annotations.set((block, Some(member)), Decoration::Offset, Some(16 * member));
        }
        block
    }

    pub fn constant(&mut self, value: u32) -> Id {
        let uint = self.uint();
        self.declare(Op::Constant, uint, &[value])
    }

    pub fn constants(&mut self, values: &[u32]) -> Id {
        let parts: Vec<_> = values.iter().map(|&value| self.constant(value)).collect();
        let vector = self.uvec(values.len() as u32);
        self.declare(Op::ConstantComposite, vector, &parts)
    }

    /// A constant of an integer type, or of a vector of them.
    pub fn integer(&mut self, ty: Id, value: u32) -> Id {
        let (op, operands) = match self.global(ty) {
            (Op::TypeVector, &[_, scalar, count]) => {
                (Op::ConstantComposite, vec![self.integer(scalar, value); count as usize])
            }
            (_, [_, 64, ..]) => (Op::Constant, vec![value, 0]),
            _ => (Op::Constant, vec![value]),
        };
        self.declare(op, ty, &operands)
    }

    pub fn null(&mut self, ty: Id) -> Id {
        // Compilers write a matrix of zeroes so, and it is the form that drivers are tested with.
        if let (Op::TypeCooperativeMatrixKHR, &[_, component, ..]) = self.global(ty) {
            let zero = self.null(component);
            return self.declare(Op::ConstantComposite, ty, &[zero]);
        }
        self.declare(Op::ConstantNull, ty, &[])
    }

    /// A constant of any type.
    pub fn declare(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        self.once(Inst::new(op, &[&[ty], operands].concat()), |module| {
            let id = module.fresh();
            module.declarations.push(Inst::new(op, &[&[ty, id], operands].concat()));
            id
        })
    }

    /// It joins the interface of the entry point, if there is one yet.
    pub fn variable(&mut self, class: StorageClass, pointee: Id) -> Id {
        let (ty, id) = (self.pointer(class, pointee), self.fresh());
        self.declarations.push(Inst::new(Op::Variable, &[ty, id, class as u32]));
        if class == StorageClass::Input || self.is_at_least(4) {
            self.entries.iter_mut().for_each(|entry| entry.words.push(id));
        }
        id
    }

    pub fn decorate(&mut self, id: Id, decoration: Decoration, operand: Option<u32>) {
        self.annotations.set((id, None), decoration, operand);
    }

    pub fn bind(&mut self, variable: Id, set: u32, binding: u32) {
        self.decorate(variable, Decoration::DescriptorSet, Some(set));
        self.decorate(variable, Decoration::Binding, Some(binding));
    }

    /// Adds a function that takes and gives nothing. `body` starts in its first block, and ends in its last.
    pub fn function(&mut self, body: impl FnOnce(&mut Editor)) -> Id {
        let void = self.ty(Op::TypeVoid, &[]);
        let ty = self.ty(Op::TypeFunction, &[void]);
        let function = self.value(Op::Function, void, &[0, ty]);
        let label = self.fresh();
        self.statement(Op::Label, &[label]);
        body(self);
        self.statement(Op::Return, &[]);
        self.statement(Op::FunctionEnd, &[]);
        function
    }

    /// Gives the module a new entry point. `body` gets the old one, to call.
    pub fn wrap(&mut self, body: impl FnOnce(&mut Editor, Id)) {
        let inner = self.entries[0].word(1);
        let outer = self.function(|code| body(code, inner));
        self.entries[0].words[1] = outer;
        self.modes.iter_mut().for_each(|mode| mode.words[0] = outer);
    }

    pub fn call(&mut self, procedure: Id) {
        let void = self.ty(Op::TypeVoid, &[]);
        self.value(Op::FunctionCall, void, &[procedure]);
    }

    pub fn statement(&mut self, op: Op, operands: &[u32]) {
        self.push(Inst::new(op, operands));
    }

    pub fn push(&mut self, inst: Inst) {
        if inst.op == Op::Label {
            self.label = inst.word(0);
        }
        self.functions.push(inst);
    }

    /// An operation that gives a `uint`.
    pub fn number(&mut self, op: Op, operands: &[u32]) -> Id {
        let uint = self.uint();
        self.value(op, uint, operands)
    }

    /// An operation that gives a `bool`.
    pub fn test(&mut self, op: Op, operands: &[u32]) -> Id {
        let bool = self.bool();
        self.value(op, bool, operands)
    }

    /// The conjunction of two conditions. `None` always holds.
    pub fn both(&mut self, first: Option<Id>, second: Option<Id>) -> Option<Id> {
        first.zip(second).map(|(first, second)| self.test(Op::LogicalAnd, &[first, second])).or(first).or(second)
    }

    /// Runs `body` if the condition holds. `None` always does.
    pub fn when(&mut self, condition: Option<Id>, body: impl FnOnce(&mut Editor)) {
        let Some(condition) = condition else { return body(self) };
        let (then, end) = (self.fresh(), self.fresh());
        self.statement(Op::SelectionMerge, &[end, 0]);
        self.statement(Op::BranchConditional, &[condition, then, end]);
        self.statement(Op::Label, &[then]);
        body(self);
        self.statement(Op::Branch, &[end]);
        self.statement(Op::Label, &[end]);
    }

    /// Defines `result` as what `body` gives if the condition holds, else as `otherwise`. Its phi names only new blocks.
    pub fn either(
        &mut self,
        [ty, result]: [Id; 2],
        condition: Id,
        body: impl FnOnce(&mut Editor) -> Id,
        otherwise: Id,
    ) {
        let (then, other, end) = (self.fresh(), self.fresh(), self.fresh());
        self.statement(Op::SelectionMerge, &[end, 0]);
        self.statement(Op::BranchConditional, &[condition, then, other]);
        self.statement(Op::Label, &[then]);
        let (value, from) = (body(self), self.label);
        self.statement(Op::Branch, &[end]);
        self.statement(Op::Label, &[other]);
        self.statement(Op::Branch, &[end]);
        self.statement(Op::Label, &[end]);
        self.statement(Op::Phi, &[ty, result, value, from, otherwise, other]);
    }

    pub fn value(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.fresh();
        self.statement(op, &[&[ty, id], operands].concat());
        id
    }

    /// Points to a member of a struct, or to a part of that member. What it points to has the type `ty`.
    pub fn member(&mut self, class: StorageClass, whole: Id, member: u32, ty: Id, indices: &[Id]) -> Id {
        let (pointer, member) = (self.pointer(class, ty), self.constant(member));
        self.value(Op::AccessChain, pointer, &[&[whole, member], indices].concat())
    }

    /// What `make` gave the first time that `key` was asked for.
    pub fn once(&mut self, key: Inst, make: impl FnOnce(&mut Editor) -> Id) -> Id {
        let id = self.known.get(&key).copied().unwrap_or_else(|| make(self));
        self.known.insert(key, id);
        id
    }

    pub fn new_type(&mut self, op: Op, operands: &[u32]) -> Id {
        let id = self.fresh();
        self.declarations.push(Inst::new(op, &[&[id], operands].concat()));
        id
    }
}
