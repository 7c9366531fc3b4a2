//! From a test's text to SPIR-V, with Khronos's tools.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn translate(source: &Path, target: &str, folder: &Path) -> Result<Vec<u8>> {
    let (program, package, flag) = match source.extension() {
        Some(extension) if extension == "spvasm" => ("spirv-as", "spirv-tools", "--preserve-numeric-ids"),
        _ => ("glslangValidator", "glslang-tools", "-V"),
    };
    run(Command::new(program).args([flag, "--target-env", target]).arg(source), package, folder)
}

pub fn optimise(spirv: &[u8], folder: &Path) -> Result<Vec<u8>> {
    let input = folder.join("in.spv");
    fs::write(&input, spirv)?;
    run(Command::new("spirv-opt").args(["-O", "--scalar-block-layout"]).arg(input), "spirv-tools", folder)
}

fn run(command: &mut Command, package: &str, folder: &Path) -> Result<Vec<u8>> {
    let (program, result) = (command.get_program().display().to_string(), folder.join("out.spv"));
    let output = command.arg("-o").arg(&result).output();
    let output = output.with_context(|| format!("cannot run {program}: install the package {package}"))?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed ({}): {said}", output.status);
    Ok(fs::read(result)?)
}
