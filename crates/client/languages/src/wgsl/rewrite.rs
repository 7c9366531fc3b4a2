//! Replaces expressions in naga's IR, where each must come after its operands and be named by an `Emit`.

use naga::{
    Arena, AtomicFunction, Block, Expression, Function, GatherMode, Handle, ImageQuery, Module, Range, SampleLevel,
    Span, Statement,
};

pub type Value = Handle<Expression>;

/// Takes the expressions that stand for an old one.
pub struct Builder<'a> {
    pub expressions: &'a mut Arena<Expression>,
    pub span: Span,
}

impl Builder<'_> {
    pub fn add(&mut self, expression: Expression) -> Value {
        self.expressions.append(expression, self.span)
    }
}

pub fn functions_mut(module: &mut Module) -> impl Iterator<Item = &mut Function> {
    let entries = module.entry_points.iter_mut().map(|entry| &mut entry.function);
    module.functions.iter_mut().map(|(_, function)| function).chain(entries)
}

pub fn blocks_mut(statement: &mut Statement) -> Vec<&mut Block> {
    match statement {
        Statement::Block(block) => vec![block],
        Statement::If { accept: one, reject: other, .. } | Statement::Loop { body: one, continuing: other, .. } => {
            vec![one, other]
        }
        Statement::Switch { cases, .. } => cases.iter_mut().map(|case| &mut case.body).collect(),
        _ => Vec::new(),
    }
}

/// Puts what `replace` gives in the place of each expression. It gets the old handle, and the expression with new
/// operands. What it adds is evaluated where the old one was, or on entry if that needed no evaluation.
pub fn rewrite(function: &mut Function, replace: impl FnMut(&mut Builder, Value, Expression) -> Value) {
    rewrite_after(Arena::new(), function, replace);
}

/// `rewrite`, with the function's expressions put after the `earlier` ones, which `replace` may refer to.
pub fn rewrite_after(
    earlier: Arena<Expression>,
    function: &mut Function,
    mut replace: impl FnMut(&mut Builder, Value, Expression) -> Value,
) {
    let (mut values, mut starts, mut body) = (Vec::<Value>::new(), vec![earlier.len() as u32], Block::new());
    for (old, mut expression, span) in std::mem::replace(&mut function.expressions, earlier).drain() {
        operands(&mut expression).into_iter().for_each(|operand| *operand = values[operand.index()]);
        let is_on_entry = expression.needs_pre_emit();
        values.push(replace(&mut Builder { expressions: &mut function.expressions, span }, old, expression));
        starts.push(function.expressions.len() as u32);
        if is_on_entry {
            emit(&mut body, &function.expressions, starts[old.index()]..starts[old.index() + 1], span);
        }
    }
    let moved = Moved { values, starts, expressions: &function.expressions };
    moved.block(&mut function.body);
    body.append(&mut function.body);
    function.body = body;
    let initializers = function.local_variables.iter_mut().filter_map(|(_, local)| local.init.as_mut());
    initializers.for_each(|value| *value = moved.values[value.index()]);
    let names = function.named_expressions.drain(..).map(|(value, name)| (moved.values[value.index()], name));
    function.named_expressions = names.collect();
}

/// Evaluates those in the range that need it.
pub fn emit(block: &mut Block, expressions: &Arena<Expression>, range: std::ops::Range<u32>, span: Span) {
    let values = Vec::from_iter(Range::from_index_range(range, expressions));
    for run in values.split(|&value| expressions[value].needs_pre_emit()) {
        if let (Some(&first), Some(&last)) = (run.first(), run.last()) {
            block.push(Statement::Emit(Range::new_from_bounds(first, last)), span);
        }
    }
}

struct Moved<'a> {
    /// For each old expression, the one in its place.
    values: Vec<Value>,
    /// For each old expression, where those added for it start.
    starts: Vec<u32>,
    expressions: &'a Arena<Expression>,
}

impl Moved<'_> {
    fn block(&self, block: &mut Block) {
        for (mut statement, span) in std::mem::take(block).span_into_iter() {
            if let Statement::Emit(range) = &statement {
                let old = range.index_range();
                emit(block, self.expressions, self.starts[old.start as usize]..self.starts[old.end as usize], span);
            } else {
                blocks_mut(&mut statement).into_iter().for_each(|inner| self.block(inner));
                mentioned(&mut statement).into_iter().for_each(|value| *value = self.values[value.index()]);
                block.push(statement, span);
            }
        }
    }
}

fn list<'a, const N: usize, const M: usize>(
    always: [&'a mut Value; N],
    optional: [&'a mut Option<Value>; M],
) -> Vec<&'a mut Value> {
    always.into_iter().chain(optional.into_iter().flatten()).collect()
}

fn operands(expression: &mut Expression) -> Vec<&mut Value> {
    use Expression::*;
    match expression {
        Compose { components, .. } => components.iter_mut().collect(),
        AccessIndex { base: only, .. }
        | Splat { value: only, .. }
        | Swizzle { vector: only, .. }
        | Load { pointer: only }
        | Unary { expr: only, .. }
        | Derivative { expr: only, .. }
        | Relational { argument: only, .. }
        | As { expr: only, .. }
        | Bitcast { expr: only, .. }
        | ArrayLength(only) => vec![only],
        Access { base: left, index: right } | Binary { left, right, .. } => vec![left, right],
        Select { condition, accept, reject } => vec![condition, accept, reject],
        Math { arg, arg1, arg2, arg3, .. } => list([arg], [arg1, arg2, arg3]),
        ImageSample { image, sampler, coordinate, array_index, offset, level, depth_ref, .. } => {
            let mut all = list([image, sampler, coordinate], [array_index, offset, depth_ref]);
            match level {
                SampleLevel::Auto | SampleLevel::Zero => {}
                SampleLevel::Exact(level) | SampleLevel::Bias(level) => all.push(level),
                SampleLevel::Gradient { x, y } => all.extend([x, y]),
            }
            all
        }
        ImageLoad { image, coordinate, array_index, sample, level } => {
            list([image, coordinate], [array_index, sample, level])
        }
        ImageQuery { image, query: self::ImageQuery::Size { level } } => list([image], [level]),
        ImageQuery { image, .. } => vec![image],
        Literal(_)
        | Constant(_)
        | Override(_)
        | ZeroValue(_)
        | FunctionArgument(_)
        | GlobalVariable(_)
        | LocalVariable(_)
        | CallResult(_)
        | AtomicResult { .. }
        | WorkGroupUniformLoadResult { .. }
        | SubgroupBallotResult
        | SubgroupOperationResult { .. } => Vec::new(),
        // These need a capability that is not given, so the validator refuses them.
        RayQueryVertexPositions { .. }
        | RayQueryProceedResult
        | RayQueryGetIntersection { .. }
        | HitObjectQuery { .. }
        | CooperativeLoad { .. }
        | CooperativeMultiplyAdd { .. } => Vec::new(),
    }
}

/// A statement's operands and its result.
fn mentioned(statement: &mut Statement) -> Vec<&mut Value> {
    use Statement::*;
    match statement {
        If { condition: only, .. } | Switch { selector: only, .. } => vec![only],
        Loop { break_if: value, .. } | Return { value } => list([], [value]),
        Store { pointer: first, value: second }
        | WorkGroupUniformLoad { pointer: first, result: second }
        | SubgroupCollectiveOperation { argument: first, result: second, .. }
        | SubgroupBallotFindBit { argument: first, result: second, .. } => vec![first, second],
        ImageStore { image, coordinate, array_index, value }
        | ImageAtomic { image, coordinate, array_index, value, .. } => list([image, coordinate, value], [array_index]),
        Atomic { pointer, fun: AtomicFunction::Exchange { compare }, value, result } => {
            list([pointer, value], [compare, result])
        }
        Atomic { pointer, value, result, .. } => list([pointer, value], [result]),
        Call { arguments, result, .. } => arguments.iter_mut().chain(result).collect(),
        DebugPrintf { arguments, .. } => arguments.iter_mut().collect(),
        SubgroupBallot { result, predicate } => list([result], [predicate]),
        SubgroupGather { mode, argument, result } => match mode {
            GatherMode::BroadcastFirst | GatherMode::QuadSwap(_) => vec![argument, result],
            GatherMode::Broadcast(lane)
            | GatherMode::Shuffle(lane)
            | GatherMode::ShuffleDown(lane)
            | GatherMode::ShuffleUp(lane)
            | GatherMode::ShuffleXor(lane)
            | GatherMode::QuadBroadcast(lane) => vec![argument, result, lane],
        },
        Emit(_) | Block(_) | Break | Continue | Kill | ControlBarrier(_) | MemoryBarrier(_) => Vec::new(),
        // These need a capability that is not given, so the validator refuses them.
        RayQuery { .. } | RayPipelineFunction(_) | HitObject { .. } | CooperativeStore { .. } => Vec::new(),
    }
}
