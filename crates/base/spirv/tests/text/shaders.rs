//! Modules as glslang makes them.

use std::path::Path;
use std::process::Command;

use crate::{assembles_alike, dis, disassembles_alike, output_of, survives, tool};

fn agree_on(module: &[u8]) {
    disassembles_alike(module);
    assembles_alike(&dis(module));
    survives(module);
}

fn compile(path: &str, flags: &[&str]) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..").join(path);
    output_of(Command::new("glslangValidator").args(["-V", "--target-env", "vulkan1.2"]).args(flags).arg(path))
}

#[test]
fn the_benchmarks_kernels() {
    for name in ["blackscholes", "histogram", "matvec_q4", "scan", "sha256"] {
        let module = compile(&format!("bench/kernels/{name}.comp"), &[]);
        agree_on(&module);
        agree_on(&tool("spirv-opt", &["-O"], &module));
    }
}

#[test]
fn debug_information() {
    for flag in ["-g", "-gVS"] {
        agree_on(&compile("examples/sum.comp", &[flag]));
    }
}

#[test]
fn the_header_is_that_of_spirv_dis() {
    let module = compile("examples/sum.comp", &[]);
    assert_eq!(dis(&module).as_bytes(), tool("spirv-dis", &[], &module));
}

#[test]
fn non_semantic_sets_need_not_be_known() {
    let source = "%a = OpExtInstImport \"NonSemantic.Ours\"\n%b = OpExtInstImport \"NonSemantic.DebugPrintf\"
        %void = OpTypeVoid\n%x = OpExtInst %void %a 77 %a %b\n%y = OpExtInst %void %b 1 %x";
    let module = assembles_alike(source);
    agree_on(&module);
    assert!(crate::asm(source.replace("%b 1", "%b DebugPrintf")) == module);
}
