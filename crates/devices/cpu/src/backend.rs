//! The choice of what runs the kernels.

use std::{env, fmt};

use gpufs_codegen::llvm::{Llvm, OpenError};
use gpufs_codegen::target::{Isa, Target};
use gpufs_device::{Error, Result, address_space};

/// About the most that a libLLVM maps, with the libraries that it needs.
const LIBLLVM_BYTES: u64 = 256 << 20;

#[derive(Clone, Debug)]
pub enum Backend {
    Interpreter,
    /// The host must be able to run the target's code, as it can for any of `Target::all_on_host`.
    Llvm {
        llvm: Llvm,
        target: Target,
        /// See `codegen::Options::parts`.
        parts: Option<u32>,
    },
}

impl Backend {
    /// The fastest that the machine and the environment allow, and a warning if that is the interpreter.
    pub(crate) fn detect() -> Result<(Backend, Option<String>)> {
        chosen_target()?;
        let (cause, cure) = match Llvm::find() {
            Ok(llvm) => return Ok((Backend::with_llvm(llvm)?, None)),
            Err(cause @ OpenError::Declined) => (cause, "unset it"),
            // The dynamic linker fails alike whether it lacks the file or the room.
            Err(cause @ OpenError::NotFound) if address_space::room() < LIBLLVM_BYTES => {
                (cause, "one takes more room than ulimit -v and -d leave, so raise them")
            }
            Err(cause @ OpenError::NotFound) => (cause, "install your system's LLVM, or set GPUFS_LLVM to a libLLVM,"),
            Err(error) => return Err(Error::Failed(error.to_string())),
        };
        let warning = format!("{cause}, so shaders are interpreted, hundreds of times slower; {cure} to compile them");
        Ok((Backend::Interpreter, Some(warning)))
    }

    pub fn with_llvm(llvm: Llvm) -> Result<Backend> {
        Ok(Backend::Llvm { llvm, target: chosen_target()?, parts: parts()? })
    }
}

fn chosen_target() -> Result<Target> {
    let isa = env::var_os("GPUFS_ISA").unwrap_or_default();
    target(&isa.to_string_lossy()).map_err(|cause| Error::Failed(format!("GPUFS_ISA: {cause}")))
}

fn parts() -> Result<Option<u32>> {
    let text = env::var_os("GPUFS_GANG").unwrap_or_default();
    match text.to_string_lossy().parse() {
        _ if text.is_empty() => Ok(None),
        Ok(parts @ (0 | 1 | 2 | 4)) => Ok(Some(parts)),
        _ => Err(Error::Failed(format!("GPUFS_GANG: {text:?} is not one of 0, 1, 2 and 4"))),
    }
}

/// The host's target for the `Isa` with that name, or its widest for no name.
fn target(name: &str) -> std::result::Result<Target, String> {
    if name.is_empty() {
        return Ok(Target::host());
    }
    let isa = Isa::ALL.into_iter().find(|isa| isa.to_string().eq_ignore_ascii_case(name.trim()));
    let isa = isa.ok_or_else(|| format!("{name:?} is not one of sse, avx2, avx512 and neon"))?;
    let targets = Target::all_on_host();
    let names = targets.iter().map(|target| target.isa.to_string()).collect::<Vec<_>>().join(", ");
    let found = targets.into_iter().find(|target| target.isa == isa);
    found.ok_or_else(|| format!("this processor has no {isa}; it has {names}"))
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Backend::Interpreter => f.write_str("interpreter"),
            Backend::Llvm { llvm, target, parts } => {
                write!(f, "llvm {} {}", llvm.version(), target.isa)?;
                parts.map_or(Ok(()), |parts| write!(f, " gang {parts}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_isa_is_one_that_the_host_has() {
        assert_eq!(target(""), Ok(Target::host()));
        for wanted in Target::all_on_host() {
            assert_eq!(target(&wanted.isa.to_string().to_uppercase()).as_ref(), Ok(&wanted));
            assert_eq!(target(&wanted.isa.to_string()), Ok(wanted));
        }
        let foreign = if Target::host().isa == Isa::Neon { "sse" } else { "neon" };
        assert!(target(foreign).unwrap_err().contains(&format!("has no {foreign}")));
        assert!(target("wide").unwrap_err().contains("\"wide\""));
    }
}
