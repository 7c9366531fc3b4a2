//! Calls such as `f(&a[i])` and `f(&s.member)`, which naga accepts and then cannot write as SPIR-V.
//!
//! The part is copied to a variable of its own for the call, and back after it. WGSL lets a function reach memory that
//! it writes by one name only, so a shader cannot tell.

use naga::{
    AddressSpace, Arena, Block, Expression, Function, GlobalVariable, Handle, LocalVariable, Module, Range, Span,
    Statement, Type, TypeInner,
};

/// What a parameter points to, if it is a pointer.
type Pointee = Option<(Handle<Type>, AddressSpace)>;

/// `module` must be valid.
pub fn pass_parts_by_copy(module: &mut Module) {
    let pointees = |function: &Function| {
        Vec::from_iter(function.arguments.iter().map(|argument| match module.types[argument.ty].inner {
            TypeInner::Pointer { base, space } => Some((base, space)),
            _ => None,
        }))
    };
    let parameters = Vec::from_iter(module.functions.iter().map(|(_, function)| pointees(function)));
    let entries = module.entry_points.iter_mut().map(|entry| &mut entry.function);
    for function in module.functions.iter_mut().map(|(_, function)| function).chain(entries) {
        let Function { body, expressions, local_variables: locals, .. } = function;
        Caller { parameters: &parameters, globals: &mut module.global_variables, locals, expressions }.rewrite(body);
    }
}

struct Caller<'a> {
    /// Of each of the module's functions.
    parameters: &'a [Vec<Pointee>],
    globals: &'a mut Arena<GlobalVariable>,
    locals: &'a mut Arena<LocalVariable>,
    expressions: &'a mut Arena<Expression>,
}

impl Caller<'_> {
    fn rewrite(&mut self, block: &mut Block) {
        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            let mut after = Block::new();
            match &mut statement {
                Statement::Block(inner) => self.rewrite(inner),
                Statement::If { accept: one, reject: other, .. }
                | Statement::Loop { body: one, continuing: other, .. } => {
                    self.rewrite(one);
                    self.rewrite(other);
                }
                Statement::Switch { cases, .. } => cases.iter_mut().for_each(|case| self.rewrite(&mut case.body)),
                Statement::Call { function, arguments, .. } => {
                    for (argument, pointee) in arguments.iter_mut().zip(&self.parameters[function.index()]) {
                        if let (Some((ty, space)), Expression::Access { .. } | Expression::AccessIndex { .. }) =
                            (*pointee, &self.expressions[*argument])
                        {
                            let part = std::mem::replace(argument, self.variable(ty, space, span));
                            self.copy(part, *argument, block, span);
                            self.copy(*argument, part, &mut after, span);
                        }
                    }
                }
                _ => {}
            }
            block.push(statement, span);
            block.extend_block(after);
        }
    }

    /// A pointer to a new variable.
    fn variable(&mut self, ty: Handle<Type>, space: AddressSpace, span: Span) -> Handle<Expression> {
        let pointer = if space == AddressSpace::Function {
            Expression::LocalVariable(self.locals.append(LocalVariable { name: None, ty, init: None }, span))
        } else {
            let memory_decorations = Default::default();
            let variable = GlobalVariable { name: None, space, binding: None, ty, init: None, memory_decorations };
            Expression::GlobalVariable(self.globals.append(variable, span))
        };
        self.expressions.append(pointer, span)
    }

    fn copy(&mut self, from: Handle<Expression>, to: Handle<Expression>, block: &mut Block, span: Span) {
        let value = self.expressions.append(Expression::Load { pointer: from }, span);
        block.push(Statement::Emit(Range::new_from_bounds(value, value)), span);
        block.push(Statement::Store { pointer: to, value }, span);
    }
}
