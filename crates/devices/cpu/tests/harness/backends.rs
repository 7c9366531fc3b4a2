//! Everything that can run a shader on this machine.

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result};
use gpufs_codegen::llvm::{Llvm, OLDEST_VERSION};
use gpufs_codegen::target::{Isa, Target};
use gpufs_cpu::{Backend, Cpu, Options};
use gpufs_vulkan::Vulkan;

/// More than one on any machine, so that workgroups really run at once.
const THREADS: usize = 3;
/// Two libLLVMs to use in place of version 15 and the toolchain's.
const LIBRARIES_VARIABLE: &str = "GPUFS_TEST_LLVM";

/// The interpreter comes first. The oldest libLLVM gets fixed gangs, so that vector and scalar code are both tested
/// whichever the compiler would choose, and writes around the caches to buffers of any length.
pub fn all() -> Result<Vec<Backend>> {
    let (oldest, toolchain) = libraries()?;
    let with = |llvm: &Llvm, target, parts| Backend::Llvm { llvm: llvm.clone(), target, parts };
    let mut backends = vec![Backend::Interpreter, with(&oldest, Target::host(), Some(0))];
    for (target, parts) in Target::all_on_host().into_iter().zip([2, 1, 4]) {
        let cacheless = Target { cache_bytes: 0, ..target.clone() };
        backends.extend([with(&toolchain, target, None), with(&oldest, cacheless, Some(parts))]);
    }
    // Arm has one width, so its least processor takes the other sizes.
    if Target::host().isa == Isa::Neon {
        let least = || Target::baseline(Isa::Neon);
        backends.extend([with(&oldest, least(), Some(1)), with(&toolchain, least(), Some(4))]);
    }
    Ok(backends)
}

fn libraries() -> Result<(Llvm, Llvm)> {
    if let Ok(paths) = std::env::var(LIBRARIES_VARIABLE) {
        let (old, new) = paths.split_once(':').with_context(|| format!("{LIBRARIES_VARIABLE} is not PATH:PATH"))?;
        return Ok((Llvm::open(Path::new(old))?, Llvm::open(Path::new(new))?));
    }
    let oldest = Llvm::from_system(OLDEST_VERSION).with_context(|| {
        format!(
            "there is no libLLVM {OLDEST_VERSION}: install the package libllvm{OLDEST_VERSION}, as scripts/test.sh does"
        )
    })?;
    let toolchain = Llvm::from_toolchain().context("no Rust toolchain here has a libLLVM: install one with rustup")?;
    Ok((oldest, toolchain))
}

/// The optimised module is there to vary the front end's input, so it needs no run at each width.
pub fn runs_optimised(backend: &Backend) -> bool {
    !matches!(backend, Backend::Llvm { target, parts, .. } if parts.is_some() || *target != Target::host())
}

/// The machine's first Vulkan driver, for an opinion that is not ours.
pub fn vulkan() -> Result<Vulkan> {
    let all = Vulkan::all(&gpufs_vulkan::Options::from_env()?);
    Ok(all.context("portable shaders need a Vulkan driver, such as lavapipe")?.swap_remove(0))
}

pub fn device(backend: &Backend) -> Result<Cpu> {
    // The narrowest gangs also stand in for a large kernel, which is cut into functions.
    let piece_size = matches!(backend, Backend::Llvm { parts: Some(0 | 1), .. }).then_some(24);
    Ok(Cpu::new(Options {
        piece_size,
        threads: NonZeroUsize::new(THREADS),
        backend: Some(backend.clone()),
        ..Options::default()
    })?)
}
