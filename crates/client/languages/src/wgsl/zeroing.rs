//! Makes workgroup memory start as zeroes, in loops that a workgroup's invocations share.
//!
//! naga has two ways. An initializer needs Vulkan 1.3, and one store of the whole variable is unrolled by drivers, which
//! takes them seconds for a few thousand words.

use naga::proc::{GlobalCtx, IndexableLength};
use naga::valid::ModuleInfo;
use naga::{
    AddressSpace, Barrier, BinaryOperator, Binding, Block, BuiltIn, Expression, Function, FunctionArgument, Handle,
    Literal, LocalVariable, Module, Scalar, Span, Statement, Type, TypeInner,
};

use super::rewrite::{Value, emit};

const LOCAL_INDEX: Option<Binding> = Some(Binding::BuiltIn(BuiltIn::LocalInvocationIndex));

/// `module` has one entry point and no overrides left.
pub fn zero_workgroup_memory(module: &mut Module, info: &ModuleInfo) {
    let used = module.global_variables.iter().filter(|&(handle, variable)| {
        variable.space == AddressSpace::WorkGroup && !info.get_entry_point(0)[handle].is_empty()
    });
    let variables = Vec::from_iter(used.map(|(handle, variable)| (handle, variable.ty)));
    if variables.is_empty() {
        return;
    }
    let uint = module.types.insert(Type { name: None, inner: TypeInner::Scalar(Scalar::U32) }, Span::UNDEFINED);
    let mut function = std::mem::take(&mut module.entry_points[0].function);
    let invocations = module.entry_points[0].workgroup_size.into_iter().fold(1, u32::saturating_mul);
    let span = module.global_variables.get_span(variables[0].0);
    let mut writer = Writer { module: module.to_ctx(), function: &mut function, uint, span, block: Block::new() };
    let share = Share { first: writer.local_index(), step: invocations };
    for (variable, ty) in variables {
        let pointer = writer.add(Expression::GlobalVariable(variable));
        writer.zero(pointer, ty, Some(share));
    }
    let mut body = writer.block;
    body.push(Statement::ControlBarrier(Barrier::WORK_GROUP), span);
    body.append(&mut function.body);
    module.entry_points[0].function = Function { body, ..function };
}

/// The elements of an array that fall to one invocation.
#[derive(Clone, Copy)]
struct Share {
    first: Value,
    step: u32,
}

struct Writer<'a> {
    module: GlobalCtx<'a>,
    function: &'a mut Function,
    uint: Handle<Type>,
    span: Span,
    block: Block,
}

impl Writer<'_> {
    fn add(&mut self, expression: Expression) -> Value {
        let value = self.function.expressions.append(expression, self.span);
        emit(&mut self.block, &self.function.expressions, value.index() as u32..value.index() as u32 + 1, self.span);
        value
    }

    fn binary(&mut self, op: BinaryOperator, left: Value, right: u32) -> Value {
        let right = self.add(Expression::Literal(Literal::U32(right)));
        self.add(Expression::Binary { op, left, right })
    }

    /// An entry point may have each builtin only once.
    fn local_index(&mut self) -> Value {
        for (position, argument) in (0..).zip(self.function.arguments.clone()) {
            if argument.binding == LOCAL_INDEX {
                return self.add(Expression::FunctionArgument(position));
            }
            if let TypeInner::Struct { members, .. } = &self.module.types[argument.ty].inner
                && let Some(index) = members.iter().position(|member| member.binding == LOCAL_INDEX)
            {
                let base = self.add(Expression::FunctionArgument(position));
                return self.add(Expression::AccessIndex { base, index: index as u32 });
            }
        }
        self.function.arguments.push(FunctionArgument { name: None, ty: self.uint, binding: LOCAL_INDEX });
        self.add(Expression::FunctionArgument(self.function.arguments.len() as u32 - 1))
    }

    /// With no `share`, the invocation zeroes all of it.
    fn zero(&mut self, pointer: Value, ty: Handle<Type>, share: Option<Share>) {
        let value = match (&self.module.types[ty].inner, share) {
            (TypeInner::Struct { members, .. }, _) => {
                return (0..).zip(members).for_each(|(index, member)| {
                    let pointer = self.add(Expression::AccessIndex { base: pointer, index });
                    self.zero(pointer, member.ty, share);
                });
            }
            (&TypeInner::Array { base, size, .. }, _) => {
                let Ok(IndexableLength::Known(len)) = size.resolve(self.module) else {
                    unreachable!("a valid workgroup array has a length")
                };
                return self.for_each(len, share, |this, index| {
                    let element = this.add(Expression::Access { base: pointer, index });
                    this.zero(element, base, None);
                });
            }
            (_, Some(share)) => {
                let condition = self.binary(BinaryOperator::Equal, share.first, 0);
                let accept = self.nested(|this| this.zero(pointer, ty, None));
                return self.block.push(Statement::If { condition, accept, reject: Block::new() }, self.span);
            }
            (&TypeInner::Atomic(scalar), None) => Literal::zero(scalar).map(Expression::Literal),
            (_, None) => None,
        };
        let value = self.add(value.unwrap_or(Expression::ZeroValue(ty)));
        self.block.push(Statement::Store { pointer, value }, self.span);
    }

    fn for_each(&mut self, len: u32, share: Option<Share>, turn: impl FnOnce(&mut Self, Value)) {
        let Share { first, step } =
            share.unwrap_or_else(|| Share { first: self.add(Expression::Literal(Literal::U32(0))), step: 1 });
        let counter = LocalVariable { name: None, ty: self.uint, init: None };
        let counter = self.function.local_variables.append(counter, self.span);
        let pointer = self.add(Expression::LocalVariable(counter));
        self.block.push(Statement::Store { pointer, value: first }, self.span);
        let body = self.nested(|this| {
            let index = this.add(Expression::Load { pointer });
            let condition = this.binary(BinaryOperator::GreaterEqual, index, len);
            let accept = Block::from_vec(vec![Statement::Break]);
            this.block.push(Statement::If { condition, accept, reject: Block::new() }, this.span);
            turn(this, index);
            let value = this.binary(BinaryOperator::Add, index, step);
            this.block.push(Statement::Store { pointer, value }, this.span);
        });
        self.block.push(Statement::Loop { body, continuing: Block::new(), break_if: None }, self.span);
    }

    fn nested(&mut self, write: impl FnOnce(&mut Self)) -> Block {
        let outer = std::mem::take(&mut self.block);
        write(self);
        std::mem::replace(&mut self.block, outer)
    }
}
