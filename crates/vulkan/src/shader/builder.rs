//! Adding to a module.

use gpufs_spirv::Id;
use spirv::{Decoration, Op, StorageClass};

use super::words::{Inst, Words};

impl Words {
    pub fn fresh(&mut self) -> Id {
        self.bound += 1;
        self.bound - 1
    }

    /// The module's own type if it has one, since most types may be declared only once.
    pub fn ty(&mut self, op: Op, operands: &[u32]) -> Id {
        let found = self.declarations.iter().find(|inst| inst.op == op && inst.rest(1) == operands);
        found.map(|inst| inst.word(0)).unwrap_or_else(|| self.new_type(op, operands))
    }

    pub fn uint(&mut self) -> Id {
        self.ty(Op::TypeInt, &[32, 0])
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Id) -> Id {
        self.ty(Op::TypePointer, &[class as u32, pointee])
    }

    /// A block with one member.
    pub fn block(&mut self, member: Id) -> Id {
        let block = self.new_type(Op::TypeStruct, &[member]);
        self.decorate(block, Decoration::Block, &[]);
        self.annotations.push(Inst::new(Op::MemberDecorate, &[block, 0, Decoration::Offset as u32, 0]));
        block
    }

    pub fn constant(&mut self, value: u32) -> Id {
        let (ty, id) = (self.uint(), self.fresh());
        self.declarations.push(Inst::new(Op::Constant, &[ty, id, value]));
        id
    }

    pub fn variable(&mut self, class: StorageClass, pointee: Id) -> Id {
        let (ty, id) = (self.pointer(class, pointee), self.fresh());
        self.declarations.push(Inst::new(Op::Variable, &[ty, id, class as u32]));
        id
    }

    pub fn decorate(&mut self, target: Id, decoration: Decoration, operands: &[u32]) {
        self.annotations.push(Inst::new(Op::Decorate, &[&[target, decoration as u32], operands].concat()));
    }

    /// Every buffer is in set 0.
    pub fn bind(&mut self, variable: Id, binding: u32) {
        self.decorate(variable, Decoration::DescriptorSet, &[0]);
        self.decorate(variable, Decoration::Binding, &[binding]);
    }

    /// Adds a function that takes and gives nothing. `body` starts in its first block, and ends in its last.
    pub fn function(&mut self, body: impl FnOnce(&mut Words)) -> Id {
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

    pub fn statement(&mut self, op: Op, operands: &[u32]) {
        self.functions.push(Inst::new(op, operands));
    }

    pub fn value(&mut self, op: Op, ty: Id, operands: &[u32]) -> Id {
        let id = self.fresh();
        self.statement(op, &[&[ty, id], operands].concat());
        id
    }

    /// Points to a part, of type `ty`, of the one member of a block.
    pub fn member(&mut self, class: StorageClass, block: Id, ty: Id, indices: &[Id]) -> Id {
        let (pointer, first) = (self.pointer(class, ty), self.constant(0));
        self.value(Op::AccessChain, pointer, &[&[block, first], indices].concat())
    }

    fn new_type(&mut self, op: Op, operands: &[u32]) -> Id {
        let id = self.fresh();
        self.declarations.push(Inst::new(op, &[&[id], operands].concat()));
        id
    }
}
