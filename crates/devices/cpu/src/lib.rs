//! The device that runs shaders on the host's processors.
//!
//! | variable | meaning |
//! |---|---|
//! | `GPUFS_LLVM` | the libLLVM to load, or `none` to interpret |
//! | `GPUFS_ISA` | `sse`, `avx2`, `avx512` or `neon`: use nothing wider |
//! | `GPUFS_GANG` | 1, 2 or 4 registers for every gang, or 0 for scalar code |
//! | `GPUFS_DUMP` | a folder that gets each kernel's IR after each pass, its LLVM text and its assembly |
//! | `GPUFS_CACHE` | the folder for compiled kernels, or `none` |
//! | `GPUFS_PERF` | 1 to give `perf` the kernels' names |

mod backend;
mod cache;
pub mod child;
mod dump;
mod grid;
pub mod host;
mod job;
mod kernel;
mod native;
mod perf;
mod pool;
mod program;
mod recipe;
mod resident;
mod stopwatch;
mod workspace;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, thread};

use crate::host::turns::Turns;
use crate::host::{HostContext, Processor, refused};
pub use backend::Backend;
use cache::Cache;
pub use cache::default_folder as default_cache;
pub use cache::make_folder as make_cache_folder;
use gpufs_codegen::codegen::MAX_SCRATCH_BYTES;
pub use gpufs_codegen::llvm::Llvm;
use gpufs_device::{Account, BuildRequest, Cancel, Compiled, Context, Device, Dispatch, Result};
use gpufs_ir::ir::SUBGROUP_SIZE;
use gpufs_spirv::with_default_float_mode;
use gpufs_wire::{BackendType, Capabilities};
use job::Limits;
use pool::Pool;
use recipe::Settings;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How many threads work on one dispatch. By default, one for each processor that the process may use.
    pub threads: Option<NonZeroUsize>,
    /// By default, what the machine has, as narrowed by `GPUFS_LLVM` and `GPUFS_ISA`.
    pub backend: Option<Backend>,
    /// Where to write what the compiler makes. By default `GPUFS_DUMP`, else nowhere.
    pub dump: Option<PathBuf>,
    /// Where to keep compiled kernels; by default nowhere.
    pub cache: Option<PathBuf>,
    /// See `codegen::Options::piece_size`.
    pub piece_size: Option<usize>,
}

pub struct Cpu {
    info: Capabilities,
    settings: Arc<Settings>,
    threads: NonZeroUsize,
}

impl Cpu {
    pub fn new(options: Options) -> Result<Cpu> {
        let threads = options.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let (backend, warning) = match options.backend {
            Some(backend) => (backend, None),
            // Loading libLLVM runs its constructors.
            None => with_default_float_mode(Backend::detect)?,
        };
        let llvm = if let Backend::Llvm { llvm, .. } = &backend { Some(llvm) } else { None };
        let backend_type = if llvm.is_some() { BackendType::Llvm } else { BackendType::Interpreter };
        let cache = options.cache.as_deref().map(|folder| Cache::open(folder).map_err(|cause| (folder, cause)));
        let described = match &cache {
            Some(Ok(cache)) => cache.folder.display().to_string(),
            Some(Err((folder, cause))) => format!("none ({}: {cause})", folder.display()),
            None => "none".to_owned(),
        };
        let info = Capabilities {
            warning,
            threads: Some(threads.get() as u64),
            max_scratch_bytes: Some(MAX_SCRATCH_BYTES),
            max_resident_workgroups: Some(resident::MAX_RESIDENTS),
            libllvm: llvm.map(|llvm| llvm.path().display().to_string()),
            cache: Some(described.escape_debug().to_string()),
            ..host::capabilities("cpu", backend.to_string(), backend_type)
        };
        let dump = options.dump.or_else(|| env::var_os("GPUFS_DUMP").filter(|path| !path.is_empty()).map(Into::into));
        let perf = env::var_os("GPUFS_PERF").is_some_and(|value| !value.is_empty() && value != "0");
        let llvm_stamp = llvm.and_then(|llvm| llvm.stamp());
        let cache = cache.and_then(|cache| cache.ok());
        let settings = Settings { backend, cache, dump, perf, llvm_stamp, piece_size: options.piece_size };
        Ok(Cpu { info, settings: Arc::new(settings), threads })
    }

    pub fn backend(&self) -> &Backend {
        &self.settings.backend
    }
}

impl Device for Cpu {
    fn info(&self) -> &Capabilities {
        &self.info
    }

    fn open(&self, account: &Arc<Account>) -> Result<Arc<dyn Context>> {
        let threads = self.threads.get();
        let limits = Arc::new(Limits { account: account.clone(), turns: Turns::new(account, threads) });
        Ok(Arc::new(HostContext::new(Share { settings: self.settings.clone(), pool: Pool::new(threads), limits })))
    }
}

/// One user's share of the device.
struct Share {
    settings: Arc<Settings>,
    pool: Pool,
    limits: Arc<Limits>,
}

impl Processor for Share {
    fn build(&self, request: &BuildRequest) -> Result<Compiled> {
        if request.subgroup_size.is_some_and(|lanes| lanes != SUBGROUP_SIZE) {
            return Err(refused(format!(
                "a subgroup on cpu has {SUBGROUP_SIZE} lanes; the check device can try others"
            )));
        }
        kernel::compile(&self.settings, &self.limits.account, request)
    }

    fn turns(&self) -> &Turns {
        &self.limits.turns
    }

    fn run(&self, dispatch: &Dispatch, cancel: &Cancel) -> Result<Duration> {
        job::run(&self.pool, &self.limits, dispatch, cancel)
    }
}
