//! Line numbers, in linear time.
//!
//! naga finds each statement's line by counting from the start of the source. So it is given a short blank source, and
//! spans whose columns are the two digits of the true line: an empty statement carries the high one.

use gpufs_spirv::edit::{Editor, Inst};
use gpufs_spirv::string_words;
use naga::{Block, Expression, Module, Range, Span, Statement};
use spirv::Op;

use super::rewrite::{blocks_mut, functions_mut};
use crate::language::Source;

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

/// Gives each `OpLine` its true file and line.
pub fn decode(module: &mut Editor, source: &Source) {
    let files = Vec::from_iter(source.parts.iter().map(|part| {
        let id = module.fresh();
        let words = [id].into_iter().chain(string_words(part.name.as_bytes())).collect();
        module.sources.insert(0, Inst { op: Op::String, words });
        id
    }));
    let mut high = 0;
    module.edit(|module, inst| match (inst.op, &inst.words[..]) {
        // naga counts columns from 1.
        (Op::Line, &[_, _, column]) if column > BASE => high = column - 1 - BASE,
        (Op::Line, &[file, _, column]) => {
            let line = high * BASE + column - 1;
            let own = source.part_of(line as usize).map(|(index, line)| [files[index], line as u32, 0]);
            module.push(Inst::new(Op::Line, &own.unwrap_or([file, line, 0])));
        }
        _ => module.push(inst),
    });
}
