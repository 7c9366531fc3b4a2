//! Slang and HLSL, by slangc.

mod wrappers;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use gpufs_spirv::edit::Editor;
use spirv::Op;

use super::declarations::{Declarations, numeric};
use super::tokens::{self, Kind, Token, find, mentions, tails};
use super::{Translation, arithmetic, choose_entry, has_sixteen_bits, is_plain, layout, slots};
use crate::error::{Error, Result};
use crate::external::Compiler;
use crate::language::Source;
use crate::text::{line_directive, without_comments};
use crate::{Language, Options};

const PRELUDE: &str = include_str!("prelude.slang");
/// Stands for the `#` of a pragma, which slangc's preprocessor would drop.
const HASH: &str = "gpufs_hash";
/// Of registers that have no binding, or the same one. `slots` sees to those.
const REGISTER_WARNINGS: &str = "39001,39029";
/// Of a global that is not marked `uniform`, of implicit conversions, and of a pragma: all proper in HLSL.
const HLSL_WARNINGS: &str = "39019,30081,30082,15601";

pub fn compile(program: &Path, language: Language, source: &Source, options: &Options) -> Result<Translation> {
    let is_hlsl = language == Language::Hlsl;
    let start = |prelude: &str, text: &str| {
        let text = format!("{prelude}{}{text}\n", line_directive(1, source.name));
        let mut compiler = Compiler::new(program, source, &text, options)?;
        let input = compiler.input();
        compiler.command.args(["-lang", if is_hlsl { "hlsl" } else { "slang" }]).arg(input);
        Ok(compiler)
    };
    let read = tokens::read(&preprocess(source, options, |text| start("", text))?, source.name, source.folder());
    let declarations = Declarations::read(&read.tokens);
    let refused = |cause| Error::refused(format!("{}: {cause}", source.name));
    let entry = choose_entry(&declarations, read.is_whole && is_hlsl, source, options)?;

    let mut compiler = start(if is_hlsl { PRELUDE } else { "" }, &source.text)?;
    let output = compiler.output();
    let command = &mut compiler.command;
    // Optimising needs a library that not every slangc has.
    command.args(["-entry", &entry, "-stage", "compute", "-target", "spirv", "-O0", "-g1", "-o"]).arg(output);
    command.args(["-fvk-use-entrypoint-name", "-matrix-layout-column-major"]);
    command.args(["-warnings-disable", REGISTER_WARNINGS]);
    if is_hlsl {
        let has_halves = has_sixteen_bits(source, &read.tokens);
        differs_from_hlsl(&read.tokens, &declarations, has_halves).map_or(Ok(()), |cause| Err(refused(cause)))?;
        // It can crash where registers meet. With these flags it crashes on Slang's `uniform` parameters instead.
        command.args(slots::shift_flags());
        command.args(["-warnings-disable", HLSL_WARNINGS]).args(type_macros(&read.tokens, has_halves));
    }
    let (spirv, warnings) = compiler.run(source)?;

    let mut module = Editor::parse(&spirv).map_err(Error::refused)?;
    slots::name_variables(&mut module, &declarations);
    wrappers::remove(&mut module);
    arithmetic::correct(&mut module, &HashSet::new());
    layout::correct(&mut module, &declarations).map_err(refused)?;
    correct_strides(&mut module);
    Ok(Translation { module, declarations, warnings })
}

/// The text with its macros and includes expanded, and its `#pragma pack_matrix` kept.
fn preprocess(source: &Source, options: &Options, start: impl Fn(&str) -> Result<Compiler>) -> Result<String> {
    let code = without_comments(&source.text);
    if is_plain(&code, options) {
        return Ok(code);
    }
    let keep = |line: &str| match line.trim_start().strip_prefix('#').map(str::trim_start) {
        Some(pragma) if pragma.starts_with("pragma") && pragma.contains("pack_matrix") => {
            format!("{HASH} {} {HASH}\n", pragma.trim_end())
        }
        _ => line.into(),
    };
    let mut compiler = start(&String::from_iter(code.split_inclusive('\n').map(keep)))?;
    compiler.command.arg("-E");
    let (text, warnings) = compiler.print(source)?;
    // A warning quotes the line that it is about.
    if warnings.contains("pack_matrix") {
        return Err(Error::refused(format!("{}: slangc ignores #pragma pack_matrix in an included file", source.name)));
    }
    Ok(text
        .split(HASH)
        .zip(["\n#", "\n"].iter().cycle())
        .flat_map(|(part, mark)| [part, mark])
        .collect::<String>()
        .trim_end_matches('#')
        .into())
}

/// The first thing that slangc would compile to something other than HLSL means by it.
fn differs_from_hlsl(tokens: &[Token], declarations: &Declarations, has_halves: bool) -> Option<String> {
    let is_struct = |name: &Token| declarations.types.get(&*name.text).is_some_and(|ty| !ty.members.is_empty());
    let mut previous_is_word = false;
    let mut is_cast = |rest: &[Token]| {
        let is_call = std::mem::replace(&mut previous_is_word, rest[0].kind == Kind::Word && !rest[0].is("return"));
        let [group, operand, ..] = rest else { return false };
        let is_aggregate = match &group.inner[..] {
            [name] => is_struct(name),
            [name, length] => length.is("[]") && (is_struct(name) || declarations.numeric(&name.text).is_some()),
            _ => false,
        };
        group.is("()") && is_aggregate && !is_call && operand.integer() != Some(0)
    };
    if let Some(cast) = find(tokens, &mut is_cast) {
        return Some(format!("slangc fills only the first member in a cast to {}", cast.inner[0].text));
    }
    if mentions(tokens, |word| word == "msad4") && !declarations.functions.contains("msad4") {
        return Some("slangc mistranslates msad4".into());
    }
    if let Some(method) = signed_bound(tokens) {
        return Some(format!(
            "slangc's {} of a ByteAddressBuffer takes a signed value for an unsigned one",
            method.text
        ));
    }
    let has_doubles = mentions(tokens, is_double);
    let is_rounded = |text: &str| match text.strip_suffix(['h', 'H']) {
        // The low 13 bits of a float are what 16 bits cannot hold.
        Some(text) => !has_halves && text.parse().is_ok_and(|value: f32| value.to_bits() & 0x1fff != 0),
        // With no suffix, it is as precise as what it meets.
        None => {
            has_doubles
                && text.contains(['.', 'e', 'E'])
                && text.parse().is_ok_and(|value: f64| f64::from(value as f32) != value)
        }
    };
    let literal = find(tokens, &mut |rest| rest[0].kind == Kind::Number && is_rounded(&rest[0].text))?;
    Some(format!("slangc would round {} to fewer bits than HLSL does; end it in f or L", literal.text))
}

/// The first `.InterlockedMin` or `.InterlockedMax` whose value looks signed.
fn signed_bound(tokens: &[Token]) -> Option<&Token> {
    fn is_signed(value: &[Token], integers: &HashSet<&str>) -> bool {
        match value {
            [first, ..] if first.is_any(&["-", "asint"]) => true,
            [first, ..] if first.is("()") => is_signed(&first.inner, integers),
            _ => value.iter().any(|token| integers.contains(&*token.text)),
        }
    }
    let is_int = |word: &str| matches!(numeric(word), Some(("int" | "int32_t", _)));
    // The signed types, and the variables, buffers and functions that are declared with one.
    let mut integers = HashSet::new();
    for rest in tails(tokens).filter(|rest| is_int(&rest[0].text) || rest[0].is("<>") && mentions(&rest[..1], is_int)) {
        let statement = rest[1..].split(|token| token.is_any(&[";", "{}"])).next().unwrap_or_default();
        let names = statement.split(|token| token.is(",")).map_while(|declarator| declarator.first()?.word());
        integers.extend(names.filter(|name| numeric(name).is_none()).chain(rest[0].word()));
    }
    let mut is_method = false;
    find(tokens, &mut |rest| {
        let follows_dot = std::mem::replace(&mut is_method, rest[0].is("."));
        let [name, arguments, ..] = rest else { return false };
        follows_dot
            && name.is_any(&["InterlockedMin", "InterlockedMax"])
            && arguments.arguments().get(1).is_some_and(|value| is_signed(value, &integers))
    })
}

fn is_double(word: &str) -> bool {
    matches!(numeric(word), Some(("double" | "float64_t", _)))
}

/// Slang's `half` always has 16 bits, and it has no `min16float` or its kin.
fn type_macros(tokens: &[Token], is_narrow: bool) -> BTreeSet<String> {
    let mut macros = BTreeSet::new();
    for word in tails(tokens).map(|rest| &rest[0].text) {
        let Some((scalar, _)) = numeric(word) else { continue };
        let [wide, narrow] = match scalar {
            "half" if !is_narrow => ["float", ""],
            "min16float" | "min10float" => ["float", "half"],
            "min16int" | "min12int" => ["int", "int16_t"],
            "min16uint" => ["uint", "uint16_t"],
            "dword" => ["uint", "uint"],
            _ => continue,
        };
        macros.insert(format!("-D{word}={}{}", if is_narrow { narrow } else { wide }, &word[scalar.len()..]));
    }
    macros
}

/// `GetDimensions` pairs a buffer's length with a constant, which is the stride that slangc chose.
fn correct_strides(module: &mut Editor) {
    let types = module.types();
    let mut strides = HashMap::new();
    module.edit(|module, mut inst| {
        match (inst.op, &inst.words[..]) {
            (Op::ArrayLength, &[_, length, buffer, _]) => {
                strides.extend(types.get(&buffer).and_then(|&ty| layout::stride(module, ty)).map(|to| (length, to)));
            }
            (Op::CompositeConstruct, &[_, _, length, old]) if module.literal(old).is_some() => {
                inst.words[3] = strides.remove(&length).map_or(old, |stride| module.constant(stride));
            }
            _ => {}
        }
        module.push(inst);
    });
}
