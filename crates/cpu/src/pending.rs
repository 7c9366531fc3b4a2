//! The signatures of the compiler's stages that do not exist yet. Each refuses every shader.

pub mod front {
    use gpufs_compiler::ir::Kernel;

    pub fn lower(_: &gpufs_spirv::Program, _: usize, _: u32) -> Result<Kernel, &'static str> {
        Err("this build has no front end")
    }
}

#[allow(dead_code)]
pub mod codegen {
    use gpufs_compiler::ir::Kernel;
    use gpufs_compiler::target::Isa;

    pub const EXISTS: bool = false;
    pub const PIPELINE: &str = "";

    pub struct Options {
        pub isa: Isa,
        pub large_buffers: bool,
    }

    impl Options {
        pub fn new(isa: Isa) -> Self {
            Self { isa, large_buffers: false }
        }
    }

    pub struct Generated {
        pub text: String,
        pub symbol: String,
        pub scratch_bytes: u64,
        pub groups_per_step: [u32; 3],
    }

    pub fn generate(_: &Kernel, _: &Options) -> Result<Generated, &'static str> {
        Err("this build has no code generator")
    }
}
