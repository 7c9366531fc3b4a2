//! Line numbers, in linear time.
//!
//! naga finds each statement's line by counting from the start of the source. So it is given a short blank source, and
//! spans whose columns are the two digits of the true line: an empty statement carries the high one.

use naga::{Block, Expression, Module, Range, Span, Statement};
use spirv::Op;

use super::rewrite::{blocks_mut, functions_mut};
use super::words::{self, HEADER_WORDS};

/// Columns below it are low digits, and the rest are high ones.
const BASE: u32 = 256;

/// Replaces the spans of all statements, and gives the source that the new ones refer to.
pub fn encode(module: &mut Module, text: &str) -> String {
    let ends = Vec::from_iter(text.match_indices('\n').map(|(at, _)| at));
    for function in functions_mut(module) {
        encode_block(&mut function.body, &ends, &function.expressions.range_from(function.expressions.len()));
    }
    " ".repeat(BASE as usize + (ends.len() + 1) / BASE as usize)
}

fn encode_block(block: &mut Block, ends: &[usize], nothing: &Range<Expression>) {
    let column = |at| Span::new(at, at);
    for (mut statement, span) in std::mem::take(block).span_into_iter() {
        blocks_mut(&mut statement).into_iter().for_each(|inner| encode_block(inner, ends, nothing));
        let start = span.to_range().unwrap_or_default().start;
        let line = ends.partition_point(|&end| end < start) as u32 + 1;
        block.push(Statement::Emit(nothing.clone()), column(BASE + line / BASE));
        block.push(statement, column(line % BASE));
    }
}

/// Gives each `OpLine` its true line, and drops the blank source.
pub fn decode(module: &[u32]) -> Vec<u32> {
    let (mut decoded, mut high) = (module[..HEADER_WORDS].to_vec(), 0);
    for (op, operands) in words::instructions(module) {
        match (op, operands) {
            // naga counts columns from 1.
            (Op::Line, &[_, _, column]) if column > BASE => high = column - 1 - BASE,
            (Op::Line, &[file, _, column]) => words::push(&mut decoded, op, &[file, high * BASE + column - 1, 0]),
            (Op::Source, &[language, version, file, ..]) => words::push(&mut decoded, op, &[language, version, file]),
            (Op::SourceContinued, _) => {}
            _ => words::push(&mut decoded, op, operands),
        }
    }
    decoded
}
