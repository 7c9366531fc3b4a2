//! What the front end accepts, refuses and emits. What shaders compute is tested in `crates/devices/cpu/tests/shaders`.

mod damaged;
mod floats;
mod interface;
mod refusals;
mod shapes;

use std::fs;
use std::process::Command;

use gpufs_ir::front::{self, Error};
use gpufs_ir::ir::{Kernel, SUBGROUP_SIZE};
use gpufs_spirv::{Module, Specialization};

fn tool(program: &str, arguments: &[&str], name: &str, input: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), input).unwrap();
    let output = Command::new(program).args(arguments).args([name, "-o", "out"]).current_dir(&folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{program} failed: {}", String::from_utf8_lossy(&said));
    fs::read(folder.path().join("out")).unwrap()
}

/// `source` has no `#version` line.
fn glsl(source: &str) -> Vec<u8> {
    let source = format!("#version 460\n{source}");
    tool("glslangValidator", &["-V", "--target-env", "vulkan1.2"], "shader.comp", source.as_bytes())
}

/// A module with the entry point `%main`, and the commonest types.
fn assembly(decorations: &str, declarations: &str, main: &str, functions: &str) -> Vec<u8> {
    let text = format!(
        r#"OpCapability Shader
        OpMemoryModel Logical GLSL450
        OpEntryPoint GLCompute %main "main"
        OpExecutionMode %main LocalSize 1 1 1
        {decorations}
        %void = OpTypeVoid
        %procedure = OpTypeFunction %void
        %bool = OpTypeBool
        %uint = OpTypeInt 32 0
        %float = OpTypeFloat 32
        %true = OpConstantTrue %bool
        %one = OpConstant %uint 1
        {declarations}
        %main = OpFunction %void None %procedure
        %start = OpLabel
        {main}
        OpReturn
        OpFunctionEnd
        {functions}"#
    );
    tool("spirv-as", &[], "shader.spvasm", text.as_bytes())
}

fn lower(bytes: &[u8]) -> Result<Kernel, Error> {
    front::lower(&Module::parse(bytes)?.specialize(&Specialization::new())?, 0, SUBGROUP_SIZE)
        .map(|kernel| Kernel::clone(&kernel))
}

#[track_caller]
fn assert_refused(bytes: &[u8], cause: &str) {
    let message = lower(bytes).map(|_| ()).expect_err("the module was accepted").to_string();
    assert!(message.contains(cause), "{message:?} does not say {cause:?}");
}
