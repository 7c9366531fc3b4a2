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

pub use backend::Backend;
use cache::Cache;
pub use cache::default_folder as default_cache;
use gpufs_compiler::codegen::MAX_SCRATCH_BYTES;
use gpufs_compiler::front::MAX_NESTING;
use gpufs_compiler::ir::SUBGROUP_SIZE;
use gpufs_device::{Account, Cancel, Compiled, Context, Device, Dispatch, Info, Order, Result};
use gpufs_host::turns::Turns;
use gpufs_host::{HostContext, Processor, refused};
use gpufs_spirv::with_default_float_mode;
use job::Lodging;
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
    info: Info,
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
        let mut properties = vec![
            ("threads".to_owned(), threads.to_string()),
            ("subgroup_size".to_owned(), SUBGROUP_SIZE.to_string()),
            ("max_scratch_bytes".to_owned(), MAX_SCRATCH_BYTES.to_string()),
            ("max_resident_workgroups".to_owned(), resident::MAX_RESIDENTS.to_string()),
            ("max_nesting".to_owned(), MAX_NESTING.to_string()),
        ];
        if let Backend::Llvm { llvm, .. } = &backend {
            properties.push(("libllvm".to_owned(), llvm.path().display().to_string()));
        }
        let cache = options.cache.as_deref().map(|folder| Cache::open(folder).map_err(|cause| (folder, cause)));
        let described = match &cache {
            Some(Ok(cache)) => cache.folder().display().to_string(),
            Some(Err((folder, cause))) => format!("none ({}: {cause})", folder.display()),
            None => "none".to_owned(),
        };
        properties.push(("cache".to_owned(), described.escape_debug().to_string()));
        let info = Info {
            name: "cpu".to_owned(),
            backend: backend.to_string(),
            warning,
            max_buffer_bytes: gpufs_host::max_bytes(),
            max_push_bytes: gpufs_host::MAX_PUSH_BYTES,
            is_gpu: false,
            own_memory_bytes: None,
            properties,
        };
        let dump = options.dump.or_else(|| env::var_os("GPUFS_DUMP").filter(|path| !path.is_empty()).map(Into::into));
        let perf = env::var_os("GPUFS_PERF").is_some_and(|value| !value.is_empty() && value != "0");
        let llvm_stamp = if let Backend::Llvm { llvm, .. } = &backend { llvm.stamp() } else { None };
        let settings = Settings {
            backend,
            cache: cache.and_then(|cache| cache.ok()),
            dump,
            perf,
            llvm_stamp,
            piece_size: options.piece_size,
        };
        Ok(Cpu { info, settings: Arc::new(settings), threads })
    }
}

impl Device for Cpu {
    fn info(&self) -> &Info {
        &self.info
    }

    fn open(&self, account: &Arc<Account>) -> Result<Arc<dyn Context>> {
        let threads = self.threads.get();
        let lodging = Arc::new(Lodging { account: account.clone(), turns: Turns::new(account, threads) });
        Ok(Arc::new(HostContext::new(Share { settings: self.settings.clone(), pool: Pool::new(threads), lodging })))
    }
}

/// One user's share of the device.
struct Share {
    settings: Arc<Settings>,
    pool: Pool,
    lodging: Arc<Lodging>,
}

impl Processor for Share {
    fn build(&self, order: &Order) -> Result<Compiled> {
        if order.subgroup_size.is_some_and(|lanes| lanes != SUBGROUP_SIZE) {
            return Err(refused(format!(
                "a subgroup on cpu has {SUBGROUP_SIZE} lanes; the check device can try others"
            )));
        }
        kernel::compile(&self.settings, &self.lodging.account, order)
    }

    fn turns(&self) -> &Turns {
        &self.lodging.turns
    }

    fn run(&self, dispatch: &Dispatch, cancel: &Cancel) -> Result<Duration> {
        job::run(&self.pool, &self.lodging, dispatch, cancel)
    }
}
