//! From GLSL to the vector IR.

use gpufs_codegen::codegen::{self, Generated, Options};
use gpufs_codegen::target::Isa;
use gpufs_ir::{front, ir};
use gpufs_spirv::{Module, Specialization};

fn lower(source: &str) -> ir::Verified {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shader.comp"), format!("#version 460\n{source}")).unwrap();
    let mut glslang = std::process::Command::new("glslangValidator");
    assert!(
        glslang
            .args(["-V", "--target-env", "vulkan1.3", "shader.comp"])
            .current_dir(&folder)
            .output()
            .unwrap()
            .status
            .success()
    );
    let module = Module::parse(&std::fs::read(folder.path().join("comp.spv")).unwrap()).unwrap();
    front::lower(&module.specialize(&Specialization::new()).unwrap(), 0, ir::SUBGROUP_SIZE).unwrap()
}

pub fn generate(source: &str, isa: Isa, parts: Option<u32>) -> Generated {
    let options = Options {
        isa,
        has_dot_products: isa == Isa::Avx512,
        large_buffers: false,
        parts,
        piece_size: None,
        avoids_odd_shuffles: false,
        cache_bytes: u64::MAX,
    };
    codegen::generate(lower(source), &options, &mut |_, _| {}).unwrap()
}
