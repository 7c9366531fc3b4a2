//! A compiled entry point, and the one way to run it, whether it is machine code or interpreted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gpufs_compiler::interp::Interpreter;
use gpufs_compiler::ir;
use gpufs_compiler::launch::Launch;
use gpufs_device::{Kernel, Result};
use gpufs_host::{Arguments, Signature};
use parking_lot::Mutex;

use crate::compile::Stopwatch;
use crate::dump::Dump;
use crate::grid::Chunk;
use crate::native::{Native, Recipe};
use crate::{Backend, unwind};

pub struct CpuKernel {
    signature: Signature,
    /// What its runs have printed.
    log: Mutex<Vec<String>>,
    /// The variant for partial workgroups, compiled when one first comes.
    guarded: Mutex<Option<Arc<CpuKernel>>>,
    program: Program,
    /// Absent where `program` takes buffers of any length.
    large: Option<LargeVariant>,
    /// What a step took in the last run, or 0 before the first.
    step_nanos: AtomicU64,
}

/// Few kernels ever meet a large buffer, so this is compiled when one does.
struct LargeVariant {
    recipe: Recipe,
    program: Mutex<Option<Program>>,
}

impl Kernel for CpuKernel {
    fn has_barriers(&self) -> bool {
        self.signature.has_barriers
    }

    fn uses_bus(&self) -> bool {
        self.signature.uses_bus
    }

    fn take_log(&self) -> Vec<String> {
        std::mem::take(&mut self.log.lock())
    }
}

impl CpuKernel {
    pub fn new(kernel: ir::Kernel, backend: &Backend, dump: Option<Dump>, watch: &mut Stopwatch) -> Result<CpuKernel> {
        let signature = Signature::of(&kernel);
        let (program, large) = match backend.clone() {
            Backend::Interpreter => {
                gpufs_host::check_footprint(&kernel)?;
                (Program::Interpreted(Arc::new(kernel)), None)
            }
            Backend::Llvm { llvm, target, parts } => {
                let recipe = Recipe { kernel, llvm, target, parts, dump };
                (Program::build(&recipe, false, watch)?, Some(LargeVariant { recipe, program: Mutex::default() }))
            }
        };
        Ok(CpuKernel {
            signature,
            log: Mutex::default(),
            guarded: Mutex::default(),
            program,
            large,
            step_nanos: AtomicU64::new(0),
        })
    }

    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    pub fn log_prints(&self, arguments: &Arguments) {
        self.log.lock().extend(arguments.printed(&self.signature));
    }

    /// This kernel as `gpufs_host::guarded` leaves it.
    pub fn guarded(&self) -> Result<Arc<CpuKernel>> {
        let (kernel, backend) = match (&self.program, &self.large) {
            (Program::Interpreted(kernel), _) => (&**kernel, Backend::Interpreter),
            (_, Some(LargeVariant { recipe, .. })) => (
                &recipe.kernel,
                Backend::Llvm { llvm: recipe.llvm.clone(), target: recipe.target.clone(), parts: recipe.parts },
            ),
            (Program::Native(_), None) => unreachable!("machine code keeps its recipe"),
        };
        let build = || CpuKernel::new(gpufs_host::guarded(kernel.clone()), &backend, None, &mut Stopwatch::start());
        match &mut *self.guarded.lock() {
            Some(guarded) => Ok(guarded.clone()),
            none => Ok(none.insert(Arc::new(unwind::on_deep_stack(build)?)).clone()),
        }
    }

    pub fn program(&self, large_buffers: bool) -> Result<Program> {
        let Some(LargeVariant { recipe, program }) = self.large.as_ref().filter(|_| large_buffers) else {
            return Ok(self.program.clone());
        };
        let build = || Program::build(recipe, true, &mut Stopwatch::start());
        match &mut *program.lock() {
            Some(program) => Ok(program.clone()),
            none => Ok(none.insert(unwind::on_deep_stack(build)?).clone()),
        }
    }

    /// How long one thread would take over that many steps, going by the last run.
    pub fn expected_time(&self, steps: u64) -> Option<Duration> {
        let nanos = self.step_nanos.load(Ordering::Relaxed);
        (nanos > 0).then(|| Duration::from_nanos(nanos.saturating_mul(steps)))
    }

    pub fn record_time(&self, steps: u64, time: Duration) {
        self.step_nanos.store((time.as_nanos() as u64 / steps).max(1), Ordering::Relaxed);
    }
}

#[derive(Clone)]
pub enum Program {
    Interpreted(Arc<ir::Kernel>),
    Native(Arc<Native>),
}

impl Program {
    fn build(recipe: &Recipe, large_buffers: bool, watch: &mut Stopwatch) -> Result<Program> {
        Ok(Program::Native(Arc::new(recipe.build(large_buffers, watch)?)))
    }

    /// The memory that each thread needs. The interpreter allocates its own.
    pub fn footprint(&self) -> u64 {
        match self {
            Program::Interpreted(kernel) => Interpreter::footprint(kernel),
            Program::Native(native) => native.scratch_bytes,
        }
    }

    pub fn scratch_bytes(&self) -> u64 {
        match self {
            Program::Interpreted(_) => 0,
            Program::Native(native) => native.scratch_bytes,
        }
    }

    /// The steps along each axis.
    pub fn steps(&self, groups: [u32; 3]) -> [u32; 3] {
        match self {
            Program::Interpreted(_) => groups,
            Program::Native(native) => std::array::from_fn(|axis| groups[axis].div_ceil(native.groups_per_step[axis])),
        }
    }

    /// # Safety
    /// The launch, the scratch and each chunk are as `launch::Entry` asks, for this program.
    pub unsafe fn run(&self, launch: &Launch, scratch: *mut u8, chunks: impl Iterator<Item = Chunk>) {
        match self {
            Program::Interpreted(kernel) => {
                // SAFETY: the caller's promise.
                let cancel = unsafe { &*launch.cancel };
                let mut interpreter = Interpreter::new(kernel);
                let groups = chunks.flat_map(|chunk| chunk.positions(launch.groups));
                for group in groups.take_while(|_| cancel.load(Ordering::Relaxed) == 0) {
                    // SAFETY: the caller's promise.
                    unsafe { interpreter.run(launch, group) };
                }
            }
            Program::Native(native) => {
                for chunk in chunks {
                    // SAFETY: the caller's promise, and `native` keeps its code loaded.
                    unsafe { (native.entry)(launch, scratch, &chunk.first, chunk.count) };
                }
            }
        }
    }
}
