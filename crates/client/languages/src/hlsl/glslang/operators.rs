//! Rewrites the operators that glslang mistranslates.
//!
//! Types are unknown here, so each rewriting is right for every type. Where glslang folds constants wrongly, an operand
//! `x` becomes `(0, x)`, which it does not fold. An expression that might be an array's length is left as it is.

use std::collections::{HashMap, HashSet};
use std::{mem, slice};

use super::PREFIX;
use super::calls::matrix_elements;
use crate::error::Result;
use crate::hlsl::declarations::{Declarations, Shape, attribute, is_integer};
use crate::hlsl::tokens::{Kind, Token, fill, find, is_image, mentions, tails};

const ASSIGNMENTS: [&str; 11] = ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="];
/// From the loosest to the tightest.
const LEVELS: [&[&str]; 7] = [
    &["||"],
    &["&&"],
    &["|", "^", "&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>", "+", "-"],
    &["*", "/", "%"],
];

pub struct Rewriter<'a> {
    pub declarations: &'a Declarations,
    /// The names of textures and texel buffers, whose methods and indices are not a buffer's.
    pub images: HashSet<String>,
    /// The names that may stand for a buffer.
    pub buffers: HashSet<String>,
    pub has_halves: bool,
    /// The methods of the struct at hand, which hide the intrinsics of their names.
    pub methods: HashSet<String>,
    /// The names that may stand for something of 64 bits.
    wide: HashSet<String>,
    /// Those that may stand for a matrix of something other than floats.
    other_matrices: HashSet<String>,
    /// The constants so far, each with whether it is made of integers, and its shape.
    constants: HashMap<String, (bool, Shape)>,
    /// The specialization constants so far.
    specialized: HashSet<String>,
    /// The structs for which `gpufs_product` has been declared.
    products: HashSet<String>,
    /// How many variables hold an index that must be evaluated only once.
    indices: usize,
}

pub fn rewrite(tokens: &[Token], declarations: &Declarations, has_halves: bool) -> Result<Vec<Token>> {
    let images = tails(tokens).filter(|rest| is_image(&rest[0].text));
    let mut rewriter = Rewriter {
        declarations,
        images: images.filter_map(|rest| rest[1..].iter().take(2).find_map(Token::word)).map(String::from).collect(),
        buffers: names_after(tokens, |word| word.ends_with("StructuredBuffer") || word.ends_with("ByteAddressBuffer")),
        has_halves,
        methods: HashSet::new(),
        wide: names_after(tokens, |word| {
            matches!(declarations.numeric(word), Some(("double" | "float64_t" | "uint64_t", _)))
        }),
        other_matrices: names_after(tokens, |word| match declarations.numeric(word) {
            Some((scalar, Shape::Matrix)) => !matches!(scalar, "float" | "half"),
            _ => false,
        }),
        constants: HashMap::new(),
        specialized: HashSet::new(),
        products: HashSet::new(),
        indices: 0,
    };
    let tokens = rewriter.statements(tokens, true)?;
    let indices = (0..rewriter.indices).flat_map(|index| fill(&format!("static uint {PREFIX}index{index};"), &[]));
    Ok(indices.chain(tokens).collect())
}

/// The types that pass the test, and every name that follows one in a statement.
fn names_after(tokens: &[Token], test: impl Fn(&str) -> bool) -> HashSet<String> {
    let types = tails(tokens).filter(|rest| test(&rest[0].text) || rest[0].is("<>") && mentions(&rest[..1], &test));
    let statements = types.flat_map(|rest| rest.iter().take_while(|token| !token.is_any(&[";", "{}"])));
    statements.filter_map(Token::word).map(String::from).collect()
}

impl Rewriter<'_> {
    /// Also takes what is between any other brackets, which reads like a statement.
    pub fn statements(&mut self, mut rest: &[Token], is_global: bool) -> Result<Vec<Token>> {
        let mut result: Vec<Token> = Vec::new();
        while let Some(first) = rest.first() {
            // A product that is not used needs no mark, and the shader's own `mul` may have no result to mark.
            let is_bare_product = matches!(rest, [name, list, end, ..] if name.is("mul") && list.is("()") && end.is(";"))
                && !result.last().is_some_and(|last| last.is("return"));
            let length = match &*first.text {
                "{}" => {
                    let is_namespace = result.iter().rev().nth(1).is_some_and(|word| word.is("namespace"));
                    let mut head = result.iter().rev().take_while(|token| !token.is_any(&[";", "{}", "()"]));
                    let is_struct = head.any(|word| word.is_any(&["struct", "class"]));
                    let outer =
                        is_struct.then(|| mem::replace(&mut self.methods, Declarations::read(&first.inner).functions));
                    result.push(first.with_inner(self.statements(&first.inner, is_namespace)?));
                    outer.into_iter().for_each(|outer| self.methods = outer);
                    1
                }
                ";" | "[]" | "return" | "else" | "do" => {
                    result.push(first.clone());
                    1
                }
                word if is_bare_product || rest.len() > 1 && matches!(word, "if" | "while" | "for" | "switch") => {
                    result.extend([first.clone(), rest[1].with_inner(self.statements(&rest[1].inner, false)?)]);
                    2
                }
                "case" | "default" => {
                    let length = rest.iter().position(|token| token.is(":")).map_or(1, |colon| colon + 1);
                    result.extend_from_slice(&rest[..length]);
                    length
                }
                _ => {
                    let mut has_value = false;
                    let is_end = |token: &Token| {
                        has_value |= token.is("=");
                        token.is(";") || token.is("{}") && !has_value
                    };
                    let length = rest.iter().position(is_end).unwrap_or(rest.len());
                    if result.last().is_some_and(|last| attribute(last, "vk::constant_id").is_some()) {
                        let name = rest[..length].windows(2).find(|pair| pair[1].is("="));
                        self.specialized.extend(name.map(|pair| pair[0].text.to_string()));
                    }
                    result.extend(self.product_overload(&rest[..length]).filter(|_| is_global).into_iter().flatten());
                    let statement = self.constant_declaration(&rest[..length], is_global);
                    for (index, item) in statement.split(|token| token.is(",")).enumerate() {
                        result.extend(fill(if index > 0 { ", $0" } else { "$0" }, &[&self.expression(item)?]));
                    }
                    length
                }
            };
            rest = &rest[length..];
        }
        Ok(result)
    }

    /// Every `mul` is marked, as it may be the intrinsic. So the mark must take what the shader's own `mul` returns.
    fn product_overload(&mut self, statement: &[Token]) -> Option<Vec<Token>> {
        let [.., result, name, parameters] = statement else { return None };
        let is_struct = self.declarations.types.get(&*result.text).is_some_and(|ty| !ty.members.is_empty());
        (name.is("mul") && parameters.is("()") && is_struct && self.products.insert(result.text.to_string()))
            .then(|| fill("$0 gpufs_product(const $0 x) { return x; }", &[slice::from_ref(result)]))
    }

    /// Notes the constants that a statement declares. Takes `const` from what glslang should not treat as one.
    fn constant_declaration(&mut self, statement: &[Token], is_global: bool) -> Vec<Token> {
        let head = statement.split(|token| token.is_any(&["=", ",", "()"])).next().unwrap_or_default();
        let has = |word| head.iter().any(|token| token.is(word));
        let has_value = statement.get(head.len()).is_some_and(|token| token.is("="));
        let without_const = |instead: Option<&str>| {
            let respell = |token: &Token| {
                if token.is("const") { instead.map(|word| token.with_text(word)) } else { Some(token.clone()) }
            };
            statement.iter().filter_map(respell).collect()
        };
        if !has("const") || has("typedef") {
            return statement.to_vec();
        } else if !has_value {
            // A global with no value is a uniform, which glslang would take for zero.
            return if is_global && !has("static") { without_const(None) } else { statement.to_vec() };
        } else if head.iter().any(|token| self.declarations.holds_matrix(&token.text))
            || mentions(&statement[head.len()..], |word| self.specialized.contains(word))
        {
            return without_const((is_global && !has("static")).then_some("static"));
        }
        let ty = head.iter().find_map(|token| self.declarations.numeric(&token.text));
        let kind = ty.map_or((false, Shape::Vector), |(scalar, shape)| (is_integer(scalar), shape));
        for declarator in statement.split(|token| token.is(",")) {
            let Some(equals) = declarator.iter().position(|token| token.is("=")) else { continue };
            let Some(name) = declarator[..equals].iter().rev().find_map(Token::word) else { continue };
            if self.is_constant(&declarator[equals + 1..], false) {
                self.constants.insert(name.into(), kind);
            } else {
                self.constants.remove(name);
            }
        }
        statement.to_vec()
    }

    /// Has no comma outside brackets, but may start with a declaration's type.
    fn expression(&mut self, tokens: &[Token]) -> Result<Vec<Token>> {
        // A chain of assignments and conditions nests to the right. Each link waits here for what follows it.
        let (mut links, mut rest) = (Vec::new(), tokens);
        while let Some(at) = rest.iter().position(|token| token.is("?") || token.is_any(&ASSIGNMENTS)) {
            let mut open = 0;
            let is_end = |token: &Token| {
                open += i32::from(token.is("?")) - i32::from(token.is(":"));
                open == 0
            };
            let Some(length) = rest[at..].iter().position(is_end) else { break };
            links.push((rest, at, at + length));
            rest = &rest[at + length + 1..];
        }
        let mut result = self.binary(rest, 0)?;
        for (tokens, at, end) in links.into_iter().rev() {
            result = match tokens[at].is("?") {
                true => self.conditional(tokens, at, end, &result)?,
                false => self.assignment(&tokens[..at], &tokens[at..=at], &result)?,
            };
        }
        Ok(result)
    }

    /// glslang evaluates both sides. `branches` turns the marks into a branch if the condition is a scalar.
    fn conditional(&mut self, tokens: &[Token], question: usize, colon: usize, no: &[Token]) -> Result<Vec<Token>> {
        let (condition, yes) = (self.binary(&tokens[..question], 0)?, self.expression(&tokens[question + 1..colon])?);
        let is_lazy = self.needs_guard(&tokens[question..]) && !self.is_constant(tokens, false);
        Ok(match is_lazy {
            true => fill("$0 ? $1 : (gpufs_else(), $2)", &[&self.mark_condition(&condition), &yes, no]),
            false => fill("$0 ? $1 : $2", &[&condition, &yes, no]),
        })
    }

    /// glslang makes no boolean of a 64-bit argument.
    fn mark_condition(&self, condition: &[Token]) -> Vec<Token> {
        fill(if self.is_wide(condition) { "gpufs_if(($0) != 0)" } else { "gpufs_if($0)" }, &[condition])
    }

    /// In `count *= 0.5`, glslang makes an integer of 0.5 first.
    fn assignment(&mut self, target: &[Token], operator: &[Token], value: &[Token]) -> Result<Vec<Token>> {
        let swizzled = target.last().and_then(matrix_elements).filter(|_| self.is_of_floats(target));
        let pattern = match &*operator[0].text {
            // It takes a scalar for a vector of the swizzle's length, and crashes.
            "=" if swizzled.is_some() => {
                let pattern = format!("$0 = (float{})($1)", swizzled.map_or(0, |elements| elements.len()));
                return Ok(fill(&pattern, &[&self.operand(target, true)?, value]));
            }
            "+=" => "$0 = ($2) + $1",
            "*=" => "$0 = ($2) * $1",
            // The value may change the target, so `order` has it evaluated first.
            "-=" | "/=" | "%=" if self.has_effects(value) => "$0 = (gpufs_late(), $1) $3 (gpufs_early(), ($2))",
            "-=" | "/=" | "%=" => "$0 = $1 $3 ($2)",
            _ => return Ok([&self.operand(target, true)?, operator, value].concat()),
        };
        let is_image = target.first().is_some_and(|name| self.images.contains(&*name.text));
        let (mut before, mut target) = (Vec::new(), target.to_vec());
        for index in &mut target {
            if index.is("[]") && !is_image && self.has_effects(&index.inner) {
                let variable = fill(&format!("{PREFIX}index{}", self.indices), &[]);
                self.indices += 1;
                before.extend(fill("$0 = ($1),", &[&variable, &self.statements(&index.inner, false)?]));
                index.inner = variable;
            }
        }
        let written = self.operand(&target, true)?;
        before.extend(match self.has_effects(&target) {
            true => [&written, operator, value].concat(),
            false => {
                let operation = [operator[0].with_text(&operator[0].text[..1])];
                fill(pattern, &[&written, &self.operand(&target, false)?, value, &operation])
            }
        });
        Ok(fill("($0)", &[&before]))
    }

    fn binary(&mut self, tokens: &[Token], level: usize) -> Result<Vec<Token>> {
        let Some(operators) = LEVELS.get(level) else { return self.operand(tokens, false) };
        let mut splits = Vec::new();
        let mut follows_operand = false;
        for (at, token) in tokens.iter().enumerate() {
            if follows_operand && token.is_any(operators) {
                splits.push(at);
            }
            follows_operand = match token.kind {
                Kind::Mark => follows_operand && token.is_any(&["++", "--"]),
                _ => !self.is_cast(token),
            };
        }
        splits.push(tokens.len());
        let mut result = self.binary(&tokens[..splits[0]], level + 1)?;
        for pair in splits.windows(2) {
            let (operator, right, so_far) = (&tokens[pair[0]], &tokens[pair[0] + 1..pair[1]], &tokens[..pair[1]]);
            let mut operand = self.binary(right, level + 1)?;
            match &*operator.text {
                // glslang evaluates both sides.
                "&&" | "||" if self.needs_guard(right) && !self.is_constant(so_far, false) => {
                    result = self.mark_condition(&result);
                }
                // It folds a remainder of floats, and a comparison of a vector with a scalar, wrongly.
                "%" if !self.is_constant(so_far, true) => operand = fill("(0, $0)", &[&operand]),
                "==" | "!=" | "<" | ">" | "<=" | ">=" if self.is_constant(so_far, false) && self.has_vector(so_far) => {
                    operand = fill("(0, $0)", &[&operand]);
                }
                _ => {}
            }
            result.push(operator.clone());
            result.extend(operand);
        }
        Ok(result)
    }

    /// Whether every matrix in it is one of floats.
    pub fn is_of_floats(&self, tokens: &[Token]) -> bool {
        !mentions(tokens, |word| self.other_matrices.contains(word))
    }

    pub fn is_wide(&self, tokens: &[Token]) -> bool {
        let is_literal = |token: &Token| token.kind == Kind::Number && token.text.ends_with(['l', 'L']);
        find(tokens, &mut |rest| self.wide.contains(&*rest[0].text) || is_literal(&rest[0])).is_some()
    }

    pub fn is_cast(&self, token: &Token) -> bool {
        let is_type = |word| self.declarations.numeric(word).is_some() || self.declarations.types.contains_key(word);
        let Some((first, rest)) = token.inner.split_first().filter(|_| token.is("()")) else { return false };
        first.word().is_some_and(is_type) && rest.iter().all(|token| token.is_any(&["<>", "[]"]))
    }

    /// Whether glslang might fold it. With `only_integers`, whether it would then do so without floats.
    pub fn is_constant(&self, tokens: &[Token], only_integers: bool) -> bool {
        let is_constant = |(at, token): (usize, &Token)| match token.word() {
            None if token.kind == Kind::Number => !only_integers || token.integer().is_some(),
            None => self.is_constant(&token.inner, only_integers),
            Some(word) => match (self.declarations.numeric(word), tokens.get(at + 1)) {
                (Some((scalar, _)), _) => !only_integers || is_integer(scalar),
                (_, Some(next)) if next.is("()") && only_integers => matches!(word, "min" | "max" | "clamp" | "abs"),
                (_, Some(next)) if next.is("()") => !self.may_have_effects(word),
                (_, Some(next)) if next.is("::") => true,
                _ if matches!(word, "true" | "false") || at > 0 && tokens[at - 1].is(".") => true,
                _ => self.constants.get(word).is_some_and(|&(is_integer, _)| is_integer || !only_integers),
            },
        };
        tokens.iter().enumerate().all(is_constant)
    }

    /// Whether a constant expression has a vector in it, other than to take one component.
    fn has_vector(&self, tokens: &[Token]) -> bool {
        let mut is_vector = |rest: &[Token]| match rest {
            [_, dot, component, ..] if dot.is(".") => component.text.len() > 1,
            _ => {
                let constant = self.constants.get(&*rest[0].text).map(|&(_, shape)| shape);
                constant.or(self.declarations.numeric(&rest[0].text).map(|(_, shape)| shape)) == Some(Shape::Vector)
            }
        };
        find(tokens, &mut is_vector).is_some()
    }

    /// Whether it matters if it is evaluated in vain: it has effects, or it can go wrong.
    fn needs_guard(&self, tokens: &[Token]) -> bool {
        let mut can_fail = |rest: &[Token]| {
            rest[0].is_any(&["[]", "/", "%"])
                || rest[0].kind == Kind::Word && rest.get(1).is_some_and(|next| next.is("()"))
        };
        self.has_effects(tokens) || find(tokens, &mut can_fail).is_some()
    }

    pub fn has_effects(&self, tokens: &[Token]) -> bool {
        let mut has_effect = |rest: &[Token]| match rest {
            [name, arguments, ..] if arguments.is("()") && name.kind == Kind::Word => self.may_have_effects(&name.text),
            _ => rest[0].is_any(&["++", "--"]) || rest[0].is_any(&ASSIGNMENTS),
        };
        find(tokens, &mut has_effect).is_some()
    }

    fn may_have_effects(&self, function: &str) -> bool {
        let impure =
            ["Wave", "Quad", "Interlocked", "Store", "IncrementCounter", "DecrementCounter", "Append", "Consume"];
        self.declarations.functions.contains(function)
            || matches!(function, "sincos" | "modf" | "frexp")
            || impure.iter().any(|start| function.starts_with(start))
    }
}
