//! GLSL, by glslang.

use crate::error::{Error, Result};
use crate::external::Compiler;
use crate::language::{Compiled, Source};
use crate::text::{line_directive, without_comments};
use crate::{Options, SourceNames};

pub fn compile(source: &Source, options: &Options) -> Result<Compiled> {
    let text = with_includes(source)?;
    let rename = rename_entry(source, options.entry)?;
    let attempt = |rules: &[&str]| {
        let mut compiler = Compiler::glslang(source, &text, options)?;
        compiler.command.args(&rename).args(rules);
        compiler.run(source)
    };
    let (spirv, warnings) = match attempt(&[]) {
        // A shader for OpenGL. Relaxed rules gather its loose uniforms into a block.
        Err(error) if error.to_string().contains("non-opaque uniforms outside a block") => attempt(&["-R"])?,
        compiled => compiled?,
    };
    warnings.lines().for_each(options.warn);
    Ok((spirv, SourceNames::default()))
}

/// GLSL starts at `main`. These flags give that role to the function asked for, if the file has no `main` of its own.
fn rename_entry(source: &Source, entry: Option<&str>) -> Result<Vec<String>> {
    let Some(entry) = entry.filter(|&entry| entry != "main") else { return Ok(Vec::new()) };
    let code = without_comments(&source.text);
    let words: Vec<&str> = code.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
    if entry.is_empty() || words.contains(&"main") || !words.contains(&entry) {
        return Err(Error::NoSuchEntry(format!("the shader has no entry point {entry:?}: GLSL starts at main")));
    }
    Ok([&format!("-D{entry}=main"), "--source-entrypoint", "main", "-e", entry].map(String::from).into())
}

/// Turns on `#include` and file names after the `#version` line, which has to come first.
fn with_includes(source: &Source) -> Result<String> {
    let is_version =
        |line: &str| line.trim_start().strip_prefix('#').is_some_and(|rest| rest.trim_start().starts_with("version"));
    let code = without_comments(&source.text);
    let Some((index, version)) = code.lines().enumerate().find(|(_, line)| is_version(line)) else {
        return Err(Error::refused(format!("{}:1: GLSL must start with a line such as #version 450", source.name)));
    };

    let before: usize = code.split_inclusive('\n').take(index).map(str::len).sum();
    let (head, rest) = (&code[..before], &source.text[before + version.trim_end().len()..]);
    let (version, directive) = (version.trim(), line_directive(index + 1, source.name));
    // ES allows nothing before `#version`, not even blank lines. What followed it on its line comes after `#line`.
    // Godot puts the stage's name there.
    let head = if matches!(head.trim(), "" | "#[compute]") { "" } else { head };
    Ok(format!("{head}{version}\n#extension GL_GOOGLE_include_directive : enable\n{directive}{rest}"))
}
