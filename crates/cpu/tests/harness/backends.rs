//! Everything that can run a shader on this machine.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use gpufs_compiler::llvm::{Llvm, OLDEST_VERSION};
use gpufs_compiler::target::Target;
use gpufs_cpu::{Backend, Cpu, Options};

/// More than one on any machine, so that workgroups really run at once.
const THREADS: usize = 3;

/// The interpreter comes first.
pub fn all() -> Result<Vec<Backend>> {
    let oldest = Llvm::from_system(OLDEST_VERSION).with_context(|| {
        format!(
            "there is no libLLVM {OLDEST_VERSION}: install the package libllvm{OLDEST_VERSION}, as scripts/test.sh does"
        )
    })?;
    let toolchain = Llvm::from_toolchain().context("no Rust toolchain here has a libLLVM: install one with rustup")?;
    let compilers = [toolchain, oldest].into_iter().flat_map(|llvm| {
        Target::all_on_host().into_iter().map(move |target| Backend::Llvm { llvm: llvm.clone(), target })
    });
    Ok([Backend::Interpreter].into_iter().chain(compilers).collect())
}

pub fn device(backend: &Backend) -> Result<Cpu> {
    Ok(Cpu::new(Options { threads: NonZeroUsize::new(THREADS), backend: Some(backend.clone()), ..Options::default() })?)
}
