//! Cuts long functions into parts for naga's parser, each of which ends by calling the next, and joins them again.
//!
//! naga's parser walks over all of a function's expressions whenever it needs the type of a new one, so its time grows
//! with the square of a function's length. A cut goes between two statements of the outermost block, and passes on the
//! local values that are mentioned after it. It adds no line.

use std::ops::Range;

use naga::common::wgsl::TypeContext;
use naga::{Expression, FastHashMap, Handle, Literal, Module, Statement};

use super::rewrite::{functions_mut, rewrite_after};
use super::tokens::tokens;

const MIN_PART_TOKENS: usize = 2000;
/// Starts every name that is made up here.
const PREFIX: &str = "gpufs_part_";

/// Places in it are indices of tokens.
struct Text<'a> {
    text: &'a str,
    ranges: Vec<Range<usize>>,
    tokens: Vec<&'a str>,
}

struct Function {
    /// From `fn` up to the opening brace.
    head: Range<usize>,
    statements: Vec<Range<usize>>,
}

/// A parameter, a `let` or a `var`.
struct Local<'a> {
    name: &'a str,
    is_variable: bool,
    /// Known once it has been passed.
    ty: Option<String>,
}

/// `None` if there is nothing to cut.
pub fn cut(text: &str) -> Option<String> {
    if text.len() < 2 * MIN_PART_TOKENS || text.contains(PREFIX) {
        return None;
    }
    let ranges = tokens(text);
    let text = Text { text, tokens: ranges.iter().map(|range| &text[range.clone()]).collect(), ranges };
    let functions = text.functions()?;
    let (mut outline, mut outline_tokens, mut next) = (String::new(), text.tokens.len(), 0);
    for body in functions.iter().filter_map(Function::body) {
        outline += &text.one_line(next..body.start);
        (outline_tokens, next) = (outline_tokens - body.len(), body.end);
    }
    outline += &text.one_line(next..text.tokens.len());

    let (mut result, mut copied) = (String::new(), 0);
    for (token, insertion) in functions.iter().flat_map(|function| text.cuts(function, &outline, outline_tokens)) {
        let at = text.ranges[token].start;
        result.extend([&text.text[copied..at], &insertion]);
        copied = at;
    }
    (copied > 0).then(|| result + &text.text[copied..])
}

/// Puts the body of each part in the place of its call, and says whether it found every call. The parts stay, empty.
pub fn join(module: &mut Module) -> bool {
    let is_part = |function: &naga::Function| function.name.as_ref().is_some_and(|name| name.starts_with(PREFIX));
    let parts = module.functions.iter_mut().filter(|(_, function)| is_part(function));
    let mut parts = FastHashMap::from_iter(parts.map(|(handle, function)| (handle, std::mem::take(function))));
    for whole in functions_mut(module) {
        while let [.., Statement::Call { function, arguments, result }, Statement::Return { .. }] = &whole.body[..]
            && let Some(part) = parts.remove(function)
        {
            let arguments = arguments.clone();
            if let Some(result) = *result {
                // Nothing uses it, but a result without its call is not valid.
                whole.expressions[result] = Expression::Literal(Literal::Bool(false));
            }
            whole.body.cull(whole.body.len() - 2..);
            append(whole, part, &arguments);
        }
    }
    parts.is_empty()
}

/// The part's first variables stand for those that it is given pointers to.
fn append(whole: &mut naga::Function, mut part: naga::Function, arguments: &[Handle<Expression>]) {
    let passed = arguments.iter().filter_map(|&argument| match whole.expressions[argument] {
        Expression::LocalVariable(variable) => Some(variable),
        _ => None,
    });
    let mut variables = Vec::from_iter(passed);
    let passed = variables.len();
    let own = part.local_variables.iter_mut_span().skip(passed);
    variables.extend(own.map(|(_, variable, span)| whole.local_variables.append(variable.clone(), *span)));
    rewrite_after(whole.expressions.take(), &mut part, |b, _, expression| match expression {
        Expression::FunctionArgument(index) => arguments[index as usize],
        Expression::LocalVariable(variable) => b.add(Expression::LocalVariable(variables[variable.index()])),
        expression => b.add(expression),
    });
    for (handle, variable) in part.local_variables.iter().skip(passed) {
        whole.local_variables[variables[handle.index()]].init = variable.init;
    }
    whole.expressions = part.expressions;
    whole.named_expressions.extend(part.named_expressions);
    whole.body.append(&mut part.body);
}

impl Function {
    fn body(&self) -> Option<Range<usize>> {
        Some(self.statements.first()?.start..self.statements.last()?.end)
    }
}

impl<'a> Text<'a> {
    /// Without comments or line ends.
    fn one_line(&self, tokens: Range<usize>) -> String {
        let gap = |at: usize| if at > 0 && self.ranges[at - 1].end < self.ranges[at].start { " " } else { "" };
        tokens.flat_map(|at| [gap(at), self.tokens[at]]).collect()
    }

    /// `None` if more brackets close than open.
    fn functions(&self) -> Option<Vec<Function>> {
        let (mut functions, mut depth, mut head, mut start) = (Vec::new(), 0usize, None, 0);
        let mut open: Option<Function> = None;
        for (at, &token) in self.tokens.iter().enumerate() {
            match token {
                "{" | "(" => depth += 1,
                "}" | ")" => depth = depth.checked_sub(1)?,
                _ => {}
            }
            match (token, depth, &mut open) {
                ("fn", 0, _) => head = Some(at),
                ("{", 1, None) => {
                    open = head.take().map(|head| Function { head: head..at, statements: Vec::new() });
                    start = at + 1;
                }
                (";" | "}", 1, Some(function)) if self.tokens.get(at + 1) != Some(&"else") => {
                    function.statements.push(start..at + 1);
                    start = at + 1;
                }
                ("}", 0, _) => functions.extend(open.take()),
                _ => {}
            }
        }
        Some(functions)
    }

    /// The tokens before which to cut, and the text that does it. `outline` is the shader without its functions' bodies.
    fn cuts(&self, function: &Function, outline: &str, outline_tokens: usize) -> Vec<(usize, String)> {
        let Some(body) = function.body().filter(|body| body.len() >= outline_tokens.max(2 * MIN_PART_TOKENS)) else {
            return Vec::new();
        };
        let last_mention = FastHashMap::from_iter(body.clone().map(|at| (self.tokens[at], at)));
        let head = &self.tokens[function.head.clone()];
        let arrow = head.windows(3).position(|three| three == [")", "-", ">"]);
        let result = arrow.map(|at| self.one_line(function.head.start + at + 1..function.head.end));
        let (keyword, result) = (if result.is_some() { "return" } else { "" }, result.unwrap_or_default());
        let parameters = head.windows(2).filter(|two| two[1] == ":");
        let mut locals = Vec::from_iter(parameters.map(|two| Local { name: two[0], is_variable: false, ty: None }));
        // A function with the declarations of the part at hand. Constants cannot be passed, so every part repeats them.
        let mut probe = self.one_line(function.head.start + 2..function.head.end) + "{";
        let (mut cuts, mut constants, mut next_try) = (Vec::new(), String::new(), body.start + MIN_PART_TOKENS);
        let mut next_probe = 0;
        for statement in &function.statements {
            if statement.start >= next_try {
                locals.retain(|local| last_mention.get(local.name) >= Some(&statement.start));
                // Each question to naga has it parse the outline, so they come no closer than that is long.
                if locals.iter().any(|local| local.ty.is_none()) && statement.start >= next_probe {
                    let Some(types) = types_of(&locals, outline, &probe) else { break };
                    locals.iter_mut().zip(types).for_each(|(local, ty)| local.ty = Some(ty));
                    next_probe = statement.start + outline_tokens / 2;
                }
                if let Some(opening) = opening(&locals, &result) {
                    let name = format!("{PREFIX}{}", statement.start);
                    let argument = |local: &Local| [if local.is_variable { "&" } else { "" }, local.name, ","].concat();
                    let arguments = String::from_iter(locals.iter().map(argument));
                    probe = opening + &constants;
                    cuts.push((statement.start, format!("{keyword} {name}({arguments}); }} fn {name}{probe}")));
                }
                // No part is much shorter than its opening.
                next_try = statement.start + MIN_PART_TOKENS.max(probe.len() / 4);
            }
            match self.tokens[statement.clone()] {
                ["const", ..] => constants += &self.one_line(statement.clone()),
                ["let", name, ..] => locals.push(Local { name, is_variable: false, ty: None }),
                ["var", "<", _, ">", name, ..] | ["var", name, ..] => {
                    locals.push(Local { name, is_variable: true, ty: None })
                }
                _ => continue,
            }
            probe += &self.one_line(statement.clone());
        }
        cuts
    }
}

/// A part from its parameters on, up to where it has these locals again. `None` if a type is not known.
fn opening(locals: &[Local], result: &str) -> Option<String> {
    let (mut parameters, mut variables) = (String::new(), String::new());
    for Local { name, is_variable, ty } in locals {
        let ty = ty.as_ref()?;
        if *is_variable {
            parameters += &format!("{PREFIX}{name}: ptr<function, {ty}>,");
            variables += &format!("var {name}: {ty};");
        } else {
            parameters += &format!("{name}: {ty},");
        }
    }
    Some(format!("({parameters}) {result} {{ {variables}"))
}

/// Asks naga. `None` if one is a pointer or a texture, or if the shader has an error.
fn types_of(locals: &[Local], outline: &str, probe: &str) -> Option<Vec<String>> {
    let copies =
        String::from_iter(locals.iter().map(|Local { name, .. }| format!("var {PREFIX}copy_{name} = {name};")));
    let module = naga::front::wgsl::parse_str(&format!("{outline} fn {PREFIX}{probe} {copies} }}")).ok()?;
    let (_, function) = module.functions.iter().find(|(_, function)| function.name.as_deref() == Some(PREFIX))?;
    let variables = function.local_variables.iter();
    let first = variables.len().checked_sub(locals.len())?;
    let types = variables.skip(first).map(|(_, copy)| {
        let is_value = module.types[copy.ty].inner.is_constructible(&module.types);
        is_value.then(|| module.to_ctx().type_to_string(copy.ty))
    });
    types.collect()
}

#[cfg(test)]
mod tests {
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::*;

    #[test]
    fn no_part_is_long_and_all_are_joined() {
        let steps = "if x > 9 { x -= K; } else { for (var i = 0; i < 2; i++) { x++; } } // 1\n".repeat(1000);
        let text = format!(
            "alias N = u32; struct S {{ a: array<N, 2> }}
            fn f(n: N) -> N {{ const K = 2; var x = n; var s = S(); {steps} return x + n + s.a[x]; }}
            @compute @workgroup_size(1) fn main() {{ const K = 3; var x = 1u; let m = mat2x2f(); {steps} _ = m; }}"
        );
        let cut = cut(&text).unwrap();
        let mut module = naga::front::wgsl::parse_str(&cut).unwrap();
        assert_eq!(cut.lines().count(), text.lines().count());
        assert!(module.functions.iter().all(|(_, function)| function.expressions.len() < MIN_PART_TOKENS));
        assert!(join(&mut module));
        Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module).unwrap();
        assert_eq!(module.functions.iter().filter(|(_, function)| !function.body.is_empty()).count(), 1);
    }
}
