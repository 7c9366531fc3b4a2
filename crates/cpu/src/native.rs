//! A kernel as machine code.

use gpufs_compiler::launch::Entry;
use gpufs_compiler::llvm::{Code, Llvm};
use gpufs_compiler::target::Target;
use gpufs_compiler::{codegen, ir};
use gpufs_device::{Error, Result};
use gpufs_host::refused;

use crate::compile::Stopwatch;
use crate::dump::Dump;
use crate::unwind::bug;

pub struct Native {
    pub entry: Entry,
    pub scratch_bytes: u64,
    pub groups_per_step: [u32; 3],
    /// What `entry` points into.
    _code: Code,
}

/// All that it takes to compile one kernel, again if need be.
pub struct Recipe {
    pub kernel: ir::Kernel,
    pub llvm: Llvm,
    pub target: Target,
    pub parts: Option<u32>,
    pub dump: Option<Dump>,
}

impl Recipe {
    pub fn build(&self, large_buffers: bool, watch: &mut Stopwatch) -> Result<Native> {
        let options = codegen::Options { isa: self.target.isa, large_buffers, parts: self.parts };
        let generated = codegen::generate(&self.kernel, &options).map_err(refused)?;
        watch.lap("generate");
        if let Some(dump) = &self.dump {
            let variant = if large_buffers { "large." } else { "" };
            dump.write("opt.ir", &generated.optimised)?;
            dump.write(&format!("{variant}ll"), &generated.text)?;
            let assembly = self.llvm.assembly(&generated.text, codegen::PIPELINE, &self.target).map_err(bug)?;
            dump.write(&format!("{variant}s"), assembly)?;
            watch.lap("dump");
        }
        let object = self.llvm.compile(&generated.text, codegen::PIPELINE, &self.target).map_err(bug)?;
        watch.lap("llvm");
        let code = Code::load(&object).map_err(|error| Error::Failed(error.to_string()))?;
        let entry = code.entry(&generated.symbol).map_err(bug)?;
        watch.lap("load");
        let codegen::Generated { scratch_bytes, groups_per_step, .. } = generated;
        Ok(Native { entry, scratch_bytes, groups_per_step, _code: code })
    }
}
