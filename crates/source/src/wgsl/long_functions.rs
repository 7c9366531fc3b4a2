//! Cuts long functions into parts, each of which ends by calling the next.
//!
//! naga's parser walks over all of a function's expressions whenever it needs the type of a new one, so its time grows
//! with the square of a function's length. A cut goes between two statements of the outermost block, and passes on the
//! local values that are mentioned after it. It adds no line.

use std::ops::Range;

use naga::common::wgsl::TypeContext;
use naga::{FastHashMap, TypeInner};

use super::tokens::tokens;

const MIN_PART_TOKENS: usize = 2000;
/// Each part takes a level of the nesting that devices allow.
const MAX_PARTS: usize = 32;
/// SPIR-V allows 255 parameters.
const MAX_PASSED: usize = 250;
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

    // The outline is parsed for each cut, so no part is much shorter than it.
    let least = MIN_PART_TOKENS.max(outline_tokens / 2);
    let (mut result, mut copied) = (String::new(), 0);
    for (token, insertion) in functions.iter().flat_map(|function| text.cuts(function, &outline, least)) {
        let at = text.ranges[token].start;
        result.extend([&text.text[copied..at], &insertion]);
        copied = at;
    }
    (copied > 0).then(|| result + &text.text[copied..])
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
    fn cuts(&self, function: &Function, outline: &str, least: usize) -> Vec<(usize, String)> {
        let Some(body) = function.body().filter(|body| body.len() >= 2 * least) else { return Vec::new() };
        let part_tokens = least.max(body.len() / MAX_PARTS);
        let last_mention = FastHashMap::from_iter(body.clone().map(|at| (self.tokens[at], at)));
        let head = &self.tokens[function.head.clone()];
        let arrow = head.windows(3).position(|three| three == [")", "-", ">"]);
        let result = arrow.map(|at| self.one_line(function.head.start + at + 1..function.head.end));
        let (keyword, result) = (if result.is_some() { "return" } else { "" }, result.unwrap_or_default());
        let parameters = head.windows(2).filter(|two| two[1] == ":");
        let mut locals = Vec::from_iter(parameters.map(|two| Local { name: two[0], is_variable: false }));
        // A function with the declarations of the part at hand. Constants cannot be passed, so every part repeats them.
        let mut probe = self.one_line(function.head.start + 2..function.head.end) + "{";
        let (mut cuts, mut constants, mut next_try) = (Vec::new(), String::new(), body.start + part_tokens);
        for statement in &function.statements {
            if statement.start >= next_try {
                next_try = statement.start + part_tokens;
                locals.retain(|local| last_mention.get(local.name) >= Some(&statement.start));
                let Some(types) = types_of(&locals, outline, &probe) else { break };
                let name = format!("{PREFIX}{}", statement.start);
                let arguments = Vec::from_iter(locals.iter().map(|local| local.name)).join(", ");
                probe = opening(&locals, &types, &result) + &constants;
                cuts.push((statement.start, format!("{keyword} {name}({arguments}); }} fn {name}{probe}")));
            }
            match self.tokens[statement.clone()] {
                ["const", ..] => constants += &self.one_line(statement.clone()),
                ["let", name, ..] => locals.push(Local { name, is_variable: false }),
                ["var", "<", _, ">", name, ..] | ["var", name, ..] => locals.push(Local { name, is_variable: true }),
                _ => continue,
            }
            probe += &self.one_line(statement.clone());
        }
        cuts
    }
}

/// A part from its parameters on, up to where it has these locals again.
fn opening(locals: &[Local], types: &[String], result: &str) -> String {
    let parameter = |(Local { name, is_variable }, ty): (&Local, &String)| {
        format!("{}{name}: {ty},", if *is_variable { PREFIX } else { "" })
    };
    let variables = locals.iter().filter(|local| local.is_variable);
    let variables = String::from_iter(variables.map(|Local { name, .. }| format!("var {name} = {PREFIX}{name};")));
    format!("({}) {result} {{ {variables}", String::from_iter(locals.iter().zip(types).map(parameter)))
}

/// Asks naga. `None` unless all are numbers, vectors or matrices: a copy of more would cost, or would leave a pointer
/// to the original.
fn types_of(locals: &[Local], outline: &str, probe: &str) -> Option<Vec<String>> {
    if locals.len() > MAX_PASSED {
        return None;
    }
    let copies =
        String::from_iter(locals.iter().map(|Local { name, .. }| format!("var {PREFIX}copy_{name} = {name};")));
    let module = naga::front::wgsl::parse_str(&format!("{outline} fn {PREFIX}{probe} {copies} }}")).ok()?;
    let (_, function) = module.functions.iter().find(|(_, function)| function.name.as_deref() == Some(PREFIX))?;
    let variables = function.local_variables.iter();
    let first = variables.len().checked_sub(locals.len())?;
    let types = variables.skip(first).map(|(_, copy)| match module.types[copy.ty].inner {
        TypeInner::Scalar(_) | TypeInner::Vector { .. } | TypeInner::Matrix { .. } => {
            Some(module.to_ctx().type_to_string(copy.ty))
        }
        _ => None,
    });
    types.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_is_long() {
        let steps = "if x > 9 { x -= K; } else { for (var i = 0; i < 2; i++) { x++; } } // 1\n".repeat(1000);
        let text = format!("alias N = u32; fn f(n: N) -> N {{ const K = 2; var x = n; {steps} return x + n; }}");
        let cut = cut(&text).unwrap();
        let module = naga::front::wgsl::parse_str(&cut).unwrap();
        assert_eq!(cut.lines().count(), text.lines().count());
        assert!(module.functions.iter().all(|(_, function)| function.expressions.len() < MIN_PART_TOKENS));
    }
}
