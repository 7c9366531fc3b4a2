//! The results that WGSL defines, and that the instructions which naga picks do not.
//!
//! naga itself guards integer division, bit fields, integer clamps and conversions of floats to integers.

use naga::front::Typifier;
use naga::proc::ResolveContext;
use naga::valid::{FunctionInfo, ModuleInfo};
use naga::{
    BinaryOperator as Operator, Expression, FastHashMap, Function, Handle, Literal, LocalVariable, MathFunction,
    Module, Scalar, ScalarKind, Type, TypeInner, UnaryOperator, UniqueArena,
};

use super::rewrite::{Builder, Value, functions_mut, rewrite};

/// In WGSL the value of a `let` is known only when the shader runs, so `let n = 32u; x << n` is valid, and so is a
/// division by a `let` that is zero. naga sees constants there and refuses both, so they are put in variables.
pub fn keep_lets_unknown(module: &mut Module) {
    let functions = module.functions.iter().map(|(_, function)| function);
    let functions = functions.chain(module.entry_points.iter().map(|entry| &entry.function));
    let mut types = module.types.clone();
    let lets = Vec::from_iter(functions.map(|function| constant_lets(module, function, &mut types)));
    module.types = types;
    for (function, lets) in functions_mut(module).zip(lets).filter(|(_, lets)| !lets.is_empty()) {
        let mut variables = FastHashMap::default();
        for (user, value, ty) in lets {
            let variable = LocalVariable { name: None, ty, init: Some(value) };
            variables.insert(user, function.local_variables.append(variable, function.expressions.get_span(value)));
        }
        rewrite(function, |b, old, mut expression| {
            if let (Expression::Binary { right, .. }, Some(&variable)) = (&mut expression, variables.get(&old)) {
                let pointer = b.add(Expression::LocalVariable(variable));
                *right = b.add(Expression::Load { pointer });
            }
            b.add(expression)
        });
    }
}

/// Each shift and division whose right operand is such a `let`, with that operand and its type.
fn constant_lets(
    module: &Module,
    function: &Function,
    types: &mut UniqueArena<Type>,
) -> Vec<(Value, Value, Handle<Type>)> {
    let expressions = &function.expressions;
    let is_scalar = |value| matches!(expressions[value], Expression::Literal(_) | Expression::ZeroValue(_));
    let is_constant = |value| match &expressions[value] {
        Expression::Constant(_) => true,
        Expression::Splat { value, .. } => is_scalar(*value),
        Expression::Compose { components, .. } => components.iter().copied().all(is_scalar),
        _ => is_scalar(value),
    };
    let context = ResolveContext::with_locals(module, &function.local_variables, &function.arguments);
    let mut typifier = Typifier::new();
    let found = expressions.iter().filter_map(|(user, expression)| match *expression {
        Expression::Binary {
            op: Operator::ShiftLeft | Operator::ShiftRight | Operator::Divide | Operator::Modulo,
            right,
            ..
        } if function.named_expressions.contains_key(&right) && is_constant(right) => {
            // The validator reports an expression that has no type.
            typifier.grow(right, expressions, &context).ok()?;
            Some((user, right, typifier.register_type(right, types)))
        }
        _ => None,
    });
    found.collect()
}

/// `info` is that of `module`, which has to be validated again.
pub fn define(module: &mut Module, info: &ModuleInfo) {
    for (handle, function) in module.functions.iter_mut() {
        define_in(function, &info[handle], &module.types);
    }
    for (index, entry) in module.entry_points.iter_mut().enumerate() {
        define_in(&mut entry.function, info.get_entry_point(index), &module.types);
    }
}

fn define_in(function: &mut Function, info: &FunctionInfo, types: &UniqueArena<Type>) {
    let type_of = |value: Value| info[value].ty.inner_with(types);
    let first_operands = Vec::from_iter(function.expressions.iter().map(|(_, expression)| match *expression {
        Expression::Binary { left: operand, .. } | Expression::As { expr: operand, .. } => type_of(operand).scalar(),
        _ => None,
    }));
    rewrite(function, |b, old, expression| {
        let ty = type_of(old);
        match (expression, first_operands[old.index()]) {
            (
                Expression::Binary { op: op @ (Operator::ShiftLeft | Operator::ShiftRight), left, right },
                Some(scalar),
            ) => {
                let count = modulo_width(b, right, scalar, ty);
                binary(b, op, left, count)
            }
            // naga's is false for a NaN.
            (
                Expression::Binary { op: Operator::NotEqual, left, right },
                Some(Scalar { kind: ScalarKind::Float, .. }),
            ) => {
                let equal = binary(b, Operator::Equal, left, right);
                b.add(Expression::Unary { op: UnaryOperator::LogicalNot, expr: equal })
            }
            // naga would extend by the target's sign, where a constant is extended by its own.
            (Expression::As { expr, target }, Some(from))
                if is_integer(from) && is_integer(target) && from.kind != target.kind && from.width < target.width =>
            {
                let wide = b.add(Expression::As { expr, target: Scalar { kind: from.kind, width: target.width } });
                b.add(Expression::As { expr: wide, target })
            }
            // SPIR-V's has no result if the bounds are reversed.
            (Expression::Math { fun: MathFunction::Clamp, arg, arg1: Some(low), arg2: Some(high), .. }, _) => {
                let raised = math(b, MathFunction::Max, [arg, low]);
                math(b, MathFunction::Min, [raised, high])
            }
            (Expression::Math { fun: MathFunction::SmoothStep, arg, arg1: Some(end), arg2: Some(x), .. }, _) => {
                smooth_step(b, [arg, end, x])
            }
            (expression, _) => b.add(expression),
        }
    });
}

fn is_integer(scalar: Scalar) -> bool {
    matches!(scalar.kind, ScalarKind::Sint | ScalarKind::Uint)
}

fn binary(b: &mut Builder, op: Operator, left: Value, right: Value) -> Value {
    b.add(Expression::Binary { op, left, right })
}

fn math<const N: usize>(b: &mut Builder, fun: MathFunction, arguments: [Value; N]) -> Value {
    let [arg1, arg2, arg3] = [1, 2, 3].map(|index| arguments.get(index).copied());
    b.add(Expression::Math { fun, arg: arguments[0], arg1, arg2, arg3 })
}

/// The count for a shift of a value of the type `shifted`. The validator has seen to one that is a literal.
fn modulo_width(b: &mut Builder, count: Value, scalar: Scalar, shifted: &TypeInner) -> Value {
    if matches!(b.expressions[count], Expression::Literal(_)) {
        return count;
    }
    let mut mask = b.add(Expression::Literal(Literal::U32(u32::from(scalar.width) * 8 - 1)));
    if let TypeInner::Vector { size, .. } = *shifted {
        mask = b.add(Expression::Splat { size, value: mask });
    }
    binary(b, Operator::And, count, mask)
}

/// SPIR-V's needs its edges in order. Negating all three arguments puts them so, and changes no bit of the result.
fn smooth_step(b: &mut Builder, arguments: [Value; 3]) -> Value {
    let is_falling = binary(b, Operator::Greater, arguments[0], arguments[1]);
    let rising = arguments.map(|value| {
        let negated = b.add(Expression::Unary { op: UnaryOperator::Negate, expr: value });
        b.add(Expression::Select { condition: is_falling, accept: negated, reject: value })
    });
    math(b, MathFunction::SmoothStep, rising)
}
