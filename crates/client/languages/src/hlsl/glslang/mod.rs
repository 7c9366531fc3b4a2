//! HLSL, by glslang, which mistranslates much of it.
//!
//! Some faults can no longer be seen in SPIR-V, and some need types, which the source's tokens do not show. So the
//! source is rewritten first, and the module is corrected after. glslang's optimiser stays off, since it would fold the
//! faults into constants; what it does to make a module valid is done here too.

mod branches;
mod buffers;
mod calls;
mod faults;
mod globals;
mod handles;
mod operators;
mod order;
mod spelling;
mod structs;

use std::collections::HashSet;

use gpufs_spirv::Id;
use gpufs_spirv::edit::{Editor, Inst, is_subgroup_arithmetic};
use spirv::{GroupOperation, Op};

use super::declarations::Declarations;
use super::tokens::{self, Token, tails};
use super::{Translation, arithmetic, choose_entry, has_sixteen_bits, is_plain, layout, slots};
use crate::Options;
use crate::error::{Error, Result};
use crate::external::Compiler;
use crate::language::Source;
use crate::text::{line_directive, without_comments};

const PRELUDE: &str = include_str!("prelude.hlsl");
/// Starts every name that the prelude and the rewriting add.
const PREFIX: &str = "gpufs_";

pub fn compile(source: &Source, options: &Options) -> Result<Translation> {
    let (text, mut warnings) = preprocess(source, options)?;
    let read = tokens::read(&text, source.name, source.folder());
    let declarations = Declarations::read(&read.tokens);
    faults::in_source(&read.tokens, &declarations)?;
    let entry = choose_entry(&declarations, read.is_whole, source, options)?;
    let has_halves = has_sixteen_bits(source, &read.tokens);
    let tokens = operators::rewrite(&spelling::rewrite(&read.tokens), &declarations, has_halves)?;
    let tokens = globals::keep_callees(&tokens, &entry);

    let text = line_directive(1, "prelude") + &prelude(&tokens) + &tokens::write(&tokens);
    let mut compiler = Compiler::glslang(source, &text, &Options { defines: &[], ..*options })?;
    compiler.command.args(["-D", "-Od", "--hlsl-offsets", "-e", &entry]);
    if has_halves {
        compiler.command.args(["--hlsl-enable-16bit-types", "-DGPUFS_16_BITS"]);
    }
    let (spirv, said) = compiler.run(source).map_err(|error| match error {
        Error::Refused(message) => Error::Refused(message.replace(PREFIX, "")),
        other => faults::of_crash(&tokens, &declarations).unwrap_or(other),
    })?;
    warnings.extend(
        said.lines().filter(|line| !line.contains("need to transform to legalize")).map(|line| format!("{line}\n")),
    );
    let refused = |cause: &str| Error::refused(format!("{}: {cause}", source.name));
    if !read.is_whole {
        return Err(refused("its brackets nest too deeply"));
    } else if let Some(what) = said.lines().find_map(|line| line.strip_prefix("Missing functionality: ")) {
        // Only its message tells that it has left something out.
        return Err(refused(&format!("glslang cannot translate all of it ({what})")));
    }

    let mut module = Editor::parse(&spirv).map_err(Error::refused)?;
    branches::drop_dead(&mut module);
    buffers::legalize(&mut module);
    handles::legalize(&mut module);
    structs::copy_objects(&mut module);
    structs::convert_choices(&mut module);
    order::read_targets_late(&mut module);
    buffers::unwrap_blocks(&mut module);
    faults::in_module(&module)?;
    branches::evaluate_lazily(&mut module);
    replace_operations(&mut module);
    let products = componentwise_products(&module);
    arithmetic::correct(&mut module, &products);
    slots::name_variables(&mut module, &declarations);
    layout::correct(&mut module, &declarations).map_err(|cause| refused(&cause))?;
    buffers::correct_dimensions(&mut module);
    buffers::correct_bounds(&mut module);
    integer_matrices_to_arrays(&mut module);
    drop_prelude_lines(&mut module);
    Ok(Translation { module, declarations, warnings })
}

/// The text with its macros and includes expanded, and the warnings.
fn preprocess(source: &Source, options: &Options) -> Result<(String, String)> {
    let code = without_comments(&source.text);
    if is_plain(&code, options) {
        return Ok((code, String::new()));
    }
    let text = line_directive(1, source.name) + &spelling::without_characters(&source.text) + "\n";
    let mut compiler = Compiler::new(&Compiler::find_glslang(source)?, source, &text, options)?;
    compiler.command.args(["--stdin", "-S", "comp", "-D", "-E"]);
    let (text, warnings) = compiler.print(source)?;
    faults::in_includes(&text, source)?;
    // It warns that it ignores this pragma, which `tokens` heeds.
    Ok((text, warnings.lines().filter(|line| !line.contains("#pragma once")).map(|line| format!("{line}\n")).collect()))
}

/// The prelude's macros, and those of its paragraphs whose first line names something that `tokens` use.
fn prelude(tokens: &[Token]) -> String {
    let used: HashSet<_> =
        tails(tokens).filter_map(|rest| rest[0].word().filter(|word| word.starts_with(PREFIX))).collect();
    let is_needed = |paragraph: &&str| match paragraph.split_once(':') {
        Some((heading, _)) if heading.contains(PREFIX) => heading.split([' ', ',']).any(|name| used.contains(name)),
        _ => true,
    };
    PRELUDE.split_inclusive("\n\n").filter(is_needed).collect()
}

/// HLSL has no way to ask for what is replaced here, so a glslang that gets it right loses nothing.
fn replace_operations(module: &mut Editor) {
    for inst in module.globals_mut().filter(|inst| inst.op == Op::SpecConstantOp && inst.words[2] == Op::SMod as u32) {
        inst.words[2] = Op::SRem as u32;
    }
    for inst in module.functions.iter_mut() {
        match inst.op {
            // A remainder has the sign of the dividend.
            Op::SMod => inst.op = Op::SRem,
            Op::FMod => inst.op = Op::FRem,
            // A prefix leaves the lane's own value out.
            op if is_subgroup_arithmetic(op) && inst.words[3] == GroupOperation::InclusiveScan as u32 => {
                inst.words[3] = GroupOperation::ExclusiveScan as u32;
            }
            _ => {}
        }
    }
}

/// glslang takes `*` for `mul`. The result of a true `mul` goes straight to a function of the prelude.
fn componentwise_products(module: &Editor) -> HashSet<Id> {
    let mut products = HashSet::new();
    for inst in module.functions.iter() {
        if inst.op == Op::MatrixTimesMatrix {
            products.insert(inst.words[1]);
        } else if module.callee(inst) == Some("gpufs_product") {
            products.remove(&inst.words[3]);
        }
    }
    products
}

/// SPIR-V has matrices only of floats.
fn integer_matrices_to_arrays(module: &mut Editor) {
    for matrix in module.all(Op::TypeMatrix) {
        if let (&[_, row, rows], false) = (module.global(matrix).1, module.scalar(matrix).0 == Op::TypeFloat) {
            let length = module.constant(rows);
            module.move_to_front(length);
            for inst in module.globals_mut().filter(|inst| inst.result() == Some(matrix)) {
                *inst = Inst::new(Op::TypeArray, &[matrix, row, length]);
            }
        }
    }
}

/// A finding in a function of the prelude is then placed at the line that calls it.
fn drop_prelude_lines(module: &mut Editor) {
    for mut function in module.take_functions() {
        let is_prelude = module.name(function[0].words[1]).starts_with(PREFIX);
        function.retain(|inst| !is_prelude || inst.op != Op::Line);
        module.functions.extend(function);
    }
}
