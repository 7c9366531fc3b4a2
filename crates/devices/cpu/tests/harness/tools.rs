//! From a test's text to SPIR-V, with Khronos's tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn translate(source: &Path, target: &str, folder: &Path) -> Result<Vec<u8>> {
    let (program, package, flag) = match source.extension() {
        Some(extension) if extension == "spvasm" => ("spirv-as", "spirv-tools", "--preserve-numeric-ids"),
        _ => ("glslangValidator", "glslang-tools", "-V"),
    };
    run(Command::new(program).args([flag, "--target-env", target]).arg(source), package, folder)
}

/// Leaves `NAME.spv` beside each file of GLSL in the folder. glslc, unlike glslangValidator, starts up once for all.
pub fn translate_all(folder: &Path, files: &[PathBuf]) -> Result<()> {
    finish(Command::new("glslc").args(["-c", "--target-env=vulkan1.2"]).args(files).current_dir(folder), "glslc")
}

pub fn optimise(spirv: &[u8], folder: &Path) -> Result<Vec<u8>> {
    let input = folder.join("in.spv");
    fs::write(&input, spirv)?;
    run(Command::new("spirv-opt").args(["-O", "--scalar-block-layout"]).arg(input), "spirv-tools", folder)
}

fn run(command: &mut Command, package: &str, folder: &Path) -> Result<Vec<u8>> {
    let result = folder.join("out.spv");
    finish(command.arg("-o").arg(&result), package)?;
    Ok(fs::read(result)?)
}

fn finish(command: &mut Command, package: &str) -> Result<()> {
    let (program, output) = (command.get_program().display().to_string(), command.output());
    let output = output.with_context(|| format!("cannot run {program}: install the package {package}"))?;
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(output.status.success(), "{program} failed ({}): {said}", output.status);
    Ok(())
}
