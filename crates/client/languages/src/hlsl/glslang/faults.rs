//! Refuses, by name, what glslang mistranslates and we cannot correct.

use std::collections::BTreeSet;
use std::fs;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst};
use rustc_hash::FxHashMap;
use spirv::Op;

use super::{PREFIX, branches, spelling};
use crate::error::{Error, Result};
use crate::external::NOT_ASCII;
use crate::hlsl::declarations::{Declarations, Shape, function_head, is_integer, statements};
use crate::hlsl::tokens::{Token, find, tails};
use crate::language::Source;
use crate::text::without_comments;

/// `text` is preprocessed, and so names the files that were included.
pub fn in_includes(text: &str, source: &Source) -> Result<()> {
    let files = text.lines().filter_map(|line| line.strip_prefix("#line 1 \"")?.strip_suffix('"'));
    for file in files.skip(1).filter(|file| source.parts.iter().all(|part| part.name != *file)).collect::<BTreeSet<_>>()
    {
        let code =
            without_comments(&String::from_utf8_lossy(&fs::read(source.folder().join(file)).unwrap_or_default()));
        if spelling::without_characters(&code) != code {
            return Err(refusal(file, "a character literal in an included file"));
        }
    }
    Ok(())
}

pub fn in_source(tokens: &[Token], declarations: &Declarations) -> Result<()> {
    // So its preprocessor prints a byte that it cannot read.
    let mut is_unread = |rest: &[Token]| rest.iter().map(|token| &*token.text).take(3).eq(["<", "bad", "token"]);
    if let Some(token) = find(tokens, &mut is_unread) {
        return Err(Error::refused(format!("{}: glslang cannot read this line. {NOT_ASCII}", token.location())));
    }
    let fault = |rest: &[Token]| {
        let word = rest[0].word()?;
        if matches!(word, "struct" | "class" | "cbuffer" | "tbuffer") && has_static_member(rest) {
            return Some(format!("a static variable in a {word}"));
        }
        let (scalar, shape) = declarations.numeric(word).unzip();
        let sides = match rest.get(1) {
            Some(template) if word == "matrix" => {
                String::from_iter(template.inner.iter().skip(2).map(|side| &*side.text))
            }
            _ => scalar.and_then(|scalar| word.strip_prefix(scalar)).unwrap_or_default().into(),
        };
        if shape == Some(Shape::Matrix) && sides.contains('1') {
            Some(format!("a matrix of one row or column ({word})"))
        } else {
            (scalar == Some("int64_t") && !declarations.types.contains_key(word)).then(|| word.into())
        }
    };
    let found = tails(tokens).find_map(|rest| fault(rest).map(|cause| refusal(&rest[0].location(), &cause)));
    found.map_or(Ok(()), Err)
}

/// Of the declaration that `tokens` start with. glslang would give it room like any member, and ignore its value.
fn has_static_member(tokens: &[Token]) -> bool {
    let body = tokens.iter().find(|token| token.is_any(&["{}", ";"]));
    let is_static = |member: &[Token]| member.iter().any(|token| token.is("static")) && function_head(member).is_none();
    body.is_some_and(|body| statements(&body.inner).any(is_static))
}

/// What is to blame if glslang has crashed on these tokens.
pub fn of_crash(tokens: &[Token], declarations: &Declarations) -> Option<Error> {
    let is_integral = |word| matches!(declarations.numeric(word), Some((scalar, Shape::Matrix)) if is_integer(scalar));
    let matrix = find(tokens, &mut |rest| is_integral(&rest[0].text))?;
    Some(refusal(&matrix.location(), &format!("arithmetic on a matrix of integers ({})", matrix.text)))
}

pub fn in_module(module: &Editor) -> Result<()> {
    let types = module.types();
    for function in module.bodies().filter(|function| !module.name(function[0].words[1]).starts_with(PREFIX)) {
        let operators = branches::operators(module, function);
        let mut line: &[u32] = &[0, 0];
        for inst in function {
            let is_untaken = module.callee(inst) == Some("gpufs_if") && !operators.contains_key(&inst.words[1]);
            if inst.op == Op::Line {
                line = &inst.words;
            } else if let Some(cause) = fault(module, &types, inst).or(is_untaken.then_some("?: with no value")) {
                return Err(refusal(&format!("{}:{}", module.string(line[0]), line[1]), cause));
            }
        }
    }
    Ok(())
}

fn fault(module: &Editor, types: &FxHashMap<Id, Id>, inst: &Inst) -> Option<&'static str> {
    let kind = |id: &Id| types.get(id).map_or(Op::Nop, |&ty| module.global(ty).0);
    let is_comparison = (Op::IEqual as u32..=Op::FUnordGreaterThanEqual as u32).contains(&(inst.op as u32));
    match (inst.op, &inst.words[..]) {
        (Op::Store, [pointer, ..]) if kind(pointer) != Op::TypePointer => {
            Some("an inout argument whose type is not its parameter's")
        }
        // The shader's own `any` and `all` are in the prelude, so this one reduces `==` to a scalar.
        (Op::Any | Op::All, _) => Some("a comparison of matrices or structs"),
        (_, [_, _, a, b]) if is_comparison && [a, b].map(kind).contains(&Op::TypeMatrix) => {
            Some("a comparison of matrices")
        }
        _ => None,
    }
}

fn refusal(location: &str, what: &str) -> Error {
    Error::refused(format!("{location}: glslang cannot translate {what}"))
}
