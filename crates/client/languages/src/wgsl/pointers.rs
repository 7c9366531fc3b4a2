//! Pointers as parameters. naga can pass only a whole `function` or `private` variable.
//!
//! A pointer is always a path from one variable, and only its indices are unknown before the shader runs. So a function
//! is copied for each set of paths that it is called with. The copy takes the indices, and follows each path itself.

use naga::proc::TypeResolution;
use naga::{
    AddressSpace, Arena, Block, Expression, FastHashMap, Function, FunctionArgument, GlobalVariable, Handle, Literal,
    LocalVariable, Module, Scalar, Span, Statement, StorageAccess, Type, TypeInner,
};

use super::rewrite::{Builder, Value, blocks_mut, emit, rewrite};

/// Over all copies. A few functions that each call the next twice can ask for any number.
const MAX_COPIED_EXPRESSIONS: usize = 1 << 21;

/// Where the shader is wrong, and how.
type Fault = (Span, String);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Root {
    Global(Handle<GlobalVariable>),
    /// A caller's variable of this type, which is passed whole.
    Local(Handle<Type>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Member(u32),
    /// By an index that is passed as a `u32`.
    Element,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Path {
    root: Root,
    steps: Vec<Step>,
}

/// A function of the original module, and the path of each of its parameters that is a pointer.
type Instance = (Handle<Function>, Vec<Option<Path>>);

/// The module need not have been validated. A function that takes a pointer and is never called is dropped.
pub fn specialize(module: &mut Module) -> Result<(), Fault> {
    let takes_pointer = |module: &Module, function: &Function| {
        function.arguments.iter().any(|argument| module.types[argument.ty].inner.pointer_space().is_some())
    };
    if !module.functions.iter().any(|(_, function)| takes_pointer(module, function)) {
        return Ok(());
    }
    let (originals, mut entries) = (module.functions.take(), std::mem::take(&mut module.entry_points));
    let mut copier = Copier { module, originals: &originals, copies: FastHashMap::default(), expressions: 0 };
    for (handle, function) in originals.iter() {
        if !takes_pointer(copier.module, function) {
            copier.copy((handle, vec![None; function.arguments.len()]))?;
        }
    }
    entries.iter_mut().try_for_each(|entry| copier.redirect_calls(&mut entry.function))?;
    module.entry_points = entries;
    Ok(())
}

struct Copier<'a> {
    module: &'a mut Module,
    originals: &'a Arena<Function>,
    copies: FastHashMap<Instance, Handle<Function>>,
    expressions: usize,
}

/// The parts of a function that its calls refer to.
struct Caller<'a> {
    parameters: &'a [FunctionArgument],
    locals: &'a Arena<LocalVariable>,
    expressions: &'a mut Arena<Expression>,
}

impl Copier<'_> {
    /// A copy comes after those that it calls, as naga needs.
    fn copy(&mut self, instance: Instance) -> Result<Handle<Function>, Fault> {
        if let Some(&copy) = self.copies.get(&instance) {
            return Ok(copy);
        }
        let (mut function, span) = (self.originals[instance.0].clone(), self.originals.get_span(instance.0));
        self.follow_paths(&mut function, &instance.1);
        self.expressions += function.expressions.len();
        if self.expressions > MAX_COPIED_EXPRESSIONS {
            return Err((span, "the shader is too large once its calls are inlined".into()));
        }
        self.redirect_calls(&mut function)?;
        let copy = self.module.functions.append(function, span);
        self.copies.insert(instance, copy);
        Ok(copy)
    }

    /// Replaces each pointer among the parameters with what its path leaves unknown.
    fn follow_paths(&mut self, function: &mut Function, paths: &[Option<Path>]) {
        let mut firsts = Vec::new();
        for (parameter, path) in std::mem::take(&mut function.arguments).into_iter().zip(paths) {
            firsts.push(function.arguments.len() as u32);
            let Some(path) = path else {
                function.arguments.push(parameter);
                continue;
            };
            let whole = match path.root {
                Root::Local(base) => Some(TypeInner::Pointer { base, space: AddressSpace::Function }),
                Root::Global(_) => None,
            };
            let indices = path.steps.iter().filter(|&&step| step == Step::Element);
            for inner in whole.into_iter().chain(indices.map(|_| TypeInner::Scalar(Scalar::U32))) {
                let ty = self.module.types.insert(Type { name: None, inner }, Span::UNDEFINED);
                function.arguments.push(FunctionArgument { ty, ..parameter.clone() });
            }
        }
        rewrite(function, |b, _, expression| match expression {
            Expression::FunctionArgument(index) => match (&paths[index as usize], firsts[index as usize]) {
                (Some(path), first) => follow(b, path, first),
                (None, first) => b.add(Expression::FunctionArgument(first)),
            },
            expression => b.add(expression),
        });
    }

    fn redirect_calls(&mut self, function: &mut Function) -> Result<(), Fault> {
        let Function { arguments: parameters, local_variables: locals, expressions, body, .. } = function;
        self.redirect_in(body, &mut Caller { parameters, locals, expressions })
    }

    fn redirect_in(&mut self, block: &mut Block, caller: &mut Caller) -> Result<(), Fault> {
        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            blocks_mut(&mut statement).into_iter().try_for_each(|inner| self.redirect_in(inner, caller))?;
            if let Statement::Call { function, arguments, result } = &mut statement {
                let start = caller.expressions.len() as u32;
                let paths = self.pass(*function, arguments, caller, span)?;
                emit(block, caller.expressions, start..caller.expressions.len() as u32, span);
                *function = self.copy((*function, paths))?;
                if let Some(result) = *result {
                    caller.expressions[result] = Expression::CallResult(*function);
                }
            }
            block.push(statement, span);
        }
        Ok(())
    }

    /// Replaces each pointer among the arguments with what its path leaves unknown, and gives the paths.
    fn pass(
        &self,
        callee: Handle<Function>,
        arguments: &mut Vec<Value>,
        caller: &mut Caller,
        span: Span,
    ) -> Result<Vec<Option<Path>>, Fault> {
        let (parameters, given) = (&self.originals[callee].arguments, std::mem::take(arguments));
        if parameters.len() != given.len() {
            return Err((
                span,
                format!("the function takes {} arguments, and this call has {}", parameters.len(), given.len()),
            ));
        }
        let path_of = |(argument, parameter): (Value, &FunctionArgument)| {
            let TypeInner::Pointer { base, space } = self.module.types[parameter.ty].inner else {
                arguments.push(argument);
                return Ok(None);
            };
            let fits = |(_, pointee, found): &(Path, TypeResolution, AddressSpace)| {
                is_same_space(*found, space) && self.module.compare_types(pointee, &TypeResolution::Handle(base))
            };
            let traced = self.trace(argument, caller, arguments).filter(fits);
            let name = parameter.name.as_deref().unwrap_or_default();
            let wanted = "a pointer of that parameter's type, address space and access mode";
            traced
                .map(|(path, ..)| Some(path))
                .ok_or_else(|| (span, format!("the argument for `{name}` is not {wanted}")))
        };
        given.into_iter().zip(parameters).map(path_of).collect()
    }

    /// A pointer's path, and the type and the space that it points to. Adds to `passed` what the path leaves unknown.
    fn trace(
        &self,
        pointer: Value,
        caller: &mut Caller,
        passed: &mut Vec<Value>,
    ) -> Option<(Path, TypeResolution, AddressSpace)> {
        let (types, span) = (&self.module.types, caller.expressions.get_span(pointer));
        let start = |root, ty, space| Some((Path { root, steps: Vec::new() }, TypeResolution::Handle(ty), space));
        let mut local = |ty| {
            passed.push(pointer);
            start(Root::Local(ty), ty, AddressSpace::Function)
        };
        let (base, index) = match caller.expressions[pointer] {
            Expression::GlobalVariable(handle) => {
                let GlobalVariable { ty, space, .. } = self.module.global_variables[handle];
                return start(Root::Global(handle), ty, space);
            }
            Expression::LocalVariable(handle) => return local(caller.locals[handle].ty),
            Expression::FunctionArgument(index) => match types[caller.parameters[index as usize].ty].inner {
                TypeInner::Pointer { base, .. } => return local(base),
                _ => return None,
            },
            Expression::AccessIndex { base, index } => (base, Expression::Literal(Literal::U32(index))),
            Expression::Access { base, index } => (base, Expression::As { expr: index, target: Scalar::U32 }),
            _ => return None,
        };
        let (mut path, whole, space) = self.trace(base, caller, passed)?;
        let (step, part) = match (whole.inner_with(types), &index) {
            (TypeInner::Struct { members, .. }, &Expression::Literal(Literal::U32(member))) => {
                (Step::Member(member), TypeResolution::Handle(members.get(member as usize)?.ty))
            }
            (TypeInner::Array { base, .. } | TypeInner::BindingArray { base, .. }, _) => {
                (Step::Element, TypeResolution::Handle(*base))
            }
            (&TypeInner::Matrix { rows: size, scalar, .. }, _) => {
                (Step::Element, TypeResolution::Value(TypeInner::Vector { size, scalar }))
            }
            _ => return None,
        };
        passed.extend((step == Step::Element).then(|| caller.expressions.append(index, span)));
        path.steps.push(step);
        Some((path, part, space))
    }
}

/// The pointer, from the parameters that start at `first`.
fn follow(b: &mut Builder, path: &Path, first: u32) -> Value {
    let mut next = first;
    let mut parameter = |b: &mut Builder| {
        next += 1;
        b.add(Expression::FunctionArgument(next - 1))
    };
    let root = match path.root {
        Root::Global(variable) => b.add(Expression::GlobalVariable(variable)),
        Root::Local(_) => parameter(b),
    };
    path.steps.iter().fold(root, |base, &step| match step {
        Step::Member(index) => b.add(Expression::AccessIndex { base, index }),
        Step::Element => {
            let index = parameter(b);
            b.add(Expression::Access { base, index })
        }
    })
}

fn is_same_space(one: AddressSpace, other: AddressSpace) -> bool {
    match (one, other) {
        (AddressSpace::Storage { access: one }, AddressSpace::Storage { access: other }) => {
            one.contains(StorageAccess::STORE) == other.contains(StorageAccess::STORE)
        }
        _ => one == other,
    }
}
