//! HLSL, by dxc or glslang.
//!
//! HLSL numbers its `b`, `t` and `u` registers apart, and Vulkan has one row of bindings for all. The compiler is told
//! to shift each class far from the others, and then the shifts are taken out wherever no two registers would meet.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use spirv::{Decoration, Op};

use crate::error::{Error, Result};
use crate::external::{Compiler, find_program};
use crate::language::{Compiled, Source, choose_entry};
use crate::text::{line_directive, without_comments};
use crate::{Options, Register};

/// Each class's letter, and glslang's flag for it. The class at index `n` is shifted by `(n + 1) * CLASS_SPAN`.
const CLASSES: [(char, &str); 3] =
    [('b', "--shift-UBO-binding"), ('t', "--shift-texture-binding"), ('u', "--shift-uav-binding")];
/// glslang keeps a binding in 16 bits.
const CLASS_SPAN: u32 = 1 << 13;
const HEADER_WORDS: usize = 5;

pub fn compile(source: &Source, options: &Options) -> Result<Compiled> {
    let code = without_comments(&source.text);
    let found = entry_points(&code);
    // An include or a macro may hide an entry point from that search, so the compiler has the last word.
    let entry = match options.entry {
        Some(entry) => entry,
        None if found.is_empty() => "main",
        None => found[choose_entry(&found, None)?],
    };
    let missing = || match choose_entry(&found, Some(entry)) {
        Err(error) if !found.is_empty() => error,
        _ => Error::refused(format!("{}: it has no entry point {entry:?} with [numthreads]", source.name)),
    };
    if entry.is_empty() || entry.starts_with('-') {
        return Err(missing());
    }
    let text = line_directive(1, source.name) + &source.text + "\n";
    // With 16-bit types on, `half` changes from 32 bits to 16, so they are on only for a shader that names them.
    let sixteen_bits = code.contains("float16_t") || code.contains("int16_t");
    let (mut compiler, entry_flag) = match find_program(&["dxc"]) {
        Some(program) => (dxc(&program, source, &text, options, sixteen_bits)?, "-E"),
        None => (glslang(source, &text, options, sixteen_bits)?, "-e"),
    };
    compiler.command.args([entry_flag, entry]);
    let compiled = compiler.run(source);
    // glslang may only warn of this, and make a shader that does nothing.
    let said = compiled.as_ref().map_or_else(Error::to_string, |(_, warnings)| warnings.clone());
    if said.contains("Entry point not found") && !said.contains("ERROR") {
        return Err(missing());
    }
    let (spirv, warnings) = compiled?;
    warnings.lines().for_each(options.warn);
    Ok(place_registers(&spirv))
}

fn shifts() -> impl Iterator<Item = ((char, &'static str), String)> {
    CLASSES.into_iter().zip((1..).map(|count| (count * CLASS_SPAN).to_string()))
}

fn dxc(program: &Path, source: &Source, text: &str, options: &Options, sixteen_bits: bool) -> Result<Compiler> {
    let mut compiler = Compiler::new(program, source, text, options)?;
    let (input, output) = (compiler.input(), compiler.output());
    let command = &mut compiler.command;
    command.args(["-spirv", "-T", "cs_6_6", "-fspv-target-env=vulkan1.2", "-Fo"]).arg(output).arg(input);
    command.args(sixteen_bits.then_some("-enable-16bit-types"));
    for ((class, _), shift) in shifts() {
        command.args([&format!("-fvk-{class}-shift"), &shift, "all"]);
    }
    Ok(compiler)
}

fn glslang(source: &Source, text: &str, options: &Options, sixteen_bits: bool) -> Result<Compiler> {
    let mut compiler = Compiler::glslang(source, text, options)?;
    let command = &mut compiler.command;
    command.args(["-D", "--hlsl-iomap", "--hlsl-offsets"]).args(sixteen_bits.then_some("--hlsl-enable-16bit-types"));
    for ((_, flag), shift) in shifts() {
        command.args([flag, &shift]);
    }
    Ok(compiler)
}

/// The functions that follow a `[numthreads(...)]`.
fn entry_points(code: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for (at, _) in code.to_ascii_lowercase().match_indices("numthreads") {
        let words = code[at..].split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
        let name = words.skip_while(|&word| word != "void").nth(1);
        names.extend(name.filter(|name| code[..at].trim_end().ends_with('[') && !names.contains(name)));
    }
    names
}

fn place_registers(spirv: &[u8]) -> Compiled {
    let mut words: Vec<u32> = spirv.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let sets: BTreeMap<u32, u32> =
        decorations(&words, Decoration::DescriptorSet).map(|(id, at)| (id, words[at])).collect();
    let bindings: Vec<(usize, u32)> =
        decorations(&words, Decoration::Binding).map(|(id, at)| (at, sets.get(&id).copied().unwrap_or(0))).collect();
    let places = places(&bindings.iter().map(|&(at, set)| (set, words[at])).collect());
    let mut registers = BTreeMap::new();
    for (at, set) in bindings {
        let shifted = words[at];
        words[at] = places[&(set, shifted)];
        if let Some(&(class, _)) = (shifted / CLASS_SPAN).checked_sub(1).and_then(|index| CLASSES.get(index as usize)) {
            registers.insert((set, words[at]), Register { class, number: shifted % CLASS_SPAN });
        }
    }
    Compiled { spirv: words.iter().flat_map(|word| word.to_le_bytes()).collect(), registers, ..Compiled::default() }
}

/// The binding for each set and shifted register: its own number, or one above all others if that is not its alone.
fn places(shifted: &BTreeSet<(u32, u32)>) -> BTreeMap<(u32, u32), u32> {
    let mut last = shifted.iter().map(|(_, shifted)| shifted % CLASS_SPAN).max().unwrap_or(0);
    let mut place = |set, number| {
        let sharers = shifted.iter().filter(|other| (other.0, other.1 % CLASS_SPAN) == (set, number)).count();
        if sharers == 1 {
            return number;
        }
        last += 1;
        last
    };
    shifted.iter().map(|&(set, shifted)| ((set, shifted), place(set, shifted % CLASS_SPAN))).collect()
}

/// The target of each such decoration, and the index of its operand.
fn decorations(words: &[u32], decoration: Decoration) -> impl Iterator<Item = (u32, usize)> {
    let starts = std::iter::successors(Some(HEADER_WORDS), |&at| Some(at + (words.get(at)? >> 16).max(1) as usize));
    starts.filter_map(move |at| match *words.get(at..at + 4)? {
        [first, id, kind, _] if first == (4 << 16 | Op::Decorate as u32) && kind == decoration as u32 => {
            Some((id, at + 3))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entry_points_are_found_among_attributes() {
        let code = "void f(); [ NumThreads(N, 1, 1)][WaveSize(32)]\nvoid A(); int numthreads; void g(); \
                    [numthreads(1,1,1)] void B(); [numthreads(2,1,1)] void B();";
        assert_eq!(entry_points(code), ["A", "B"]);
    }

    #[test]
    fn only_registers_that_meet_are_moved() {
        let [b, t, u] = [1, 2, 3].map(|class| class * CLASS_SPAN);
        let places = places(&[(0, b), (0, t + 1), (0, u), (1, u)].into());
        assert_eq!(Vec::from_iter(places.into_values()), [2, 1, 3, 0]);
    }
}
