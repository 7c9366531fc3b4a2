//! The signatures of the code generator, which does not exist yet.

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
