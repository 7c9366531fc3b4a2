//! A compiled entry point, and the one way to run it, whether it is machine code or interpreted.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use gpufs_compiler::codegen::MAX_SCRATCH_BYTES;
use gpufs_compiler::interp::Interpreter;
use gpufs_compiler::ir::{self, Space, Stmt};
use gpufs_compiler::launch::Launch;
use gpufs_device::{Kernel, Result};
use parking_lot::Mutex;

use crate::compile::{Stopwatch, refused};
use crate::dump::Dump;
use crate::grid::Chunk;
use crate::native::{Native, Recipe};
use crate::{Backend, partial, unwind};

pub struct CpuKernel {
    buffers: usize,
    workgroup_size: [u32; 3],
    has_barriers: bool,
    uses_bus: bool,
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
        self.has_barriers
    }

    fn uses_bus(&self) -> bool {
        self.uses_bus
    }
}

fn has_barriers(kernel: &ir::Kernel) -> bool {
    ir::contains(&kernel.body, &|stmt| matches!(stmt, Stmt::Barrier))
}

impl CpuKernel {
    pub fn new(kernel: ir::Kernel, backend: &Backend, dump: Option<Dump>, watch: &mut Stopwatch) -> Result<CpuKernel> {
        let (buffers, workgroup_size, has_barriers) =
            (kernel.buffers as usize, kernel.workgroup_size, has_barriers(&kernel));
        let uses_bus = kernel.uses_bus();
        let (program, large) = match backend.clone() {
            Backend::Interpreter => (Program::Interpreted(Arc::new(kernel)).within_limit()?, None),
            Backend::Llvm { llvm, target, parts } => {
                let recipe = Recipe { kernel, llvm, target, parts, dump };
                (Program::build(&recipe, false, watch)?, Some(LargeVariant { recipe, program: Mutex::default() }))
            }
        };
        Ok(CpuKernel {
            buffers,
            workgroup_size,
            has_barriers,
            uses_bus,
            guarded: Mutex::default(),
            program,
            large,
            step_nanos: AtomicU64::new(0),
        })
    }

    pub fn buffers(&self) -> usize {
        self.buffers
    }

    pub fn workgroup_size(&self) -> [u32; 3] {
        self.workgroup_size
    }

    /// This kernel as `partial::guarded` leaves it.
    pub fn guarded(&self) -> Result<Arc<CpuKernel>> {
        let (kernel, backend) = match (&self.program, &self.large) {
            _ if self.has_barriers => return Err(refused("a shader with barriers cannot run a partial workgroup")),
            (Program::Interpreted(kernel), _) => (&**kernel, Backend::Interpreter),
            (_, Some(LargeVariant { recipe, .. })) => (
                &recipe.kernel,
                Backend::Llvm { llvm: recipe.llvm.clone(), target: recipe.target.clone(), parts: recipe.parts },
            ),
            (Program::Native(_), None) => unreachable!("machine code keeps its recipe"),
        };
        let build = || CpuKernel::new(partial::guarded(kernel.clone()), &backend, None, &mut Stopwatch::start());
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

    fn within_limit(self) -> Result<Program> {
        match self.footprint() {
            ..=MAX_SCRATCH_BYTES => Ok(self),
            bytes => Err(refused(format!(
                "a workgroup's shared and private variables take {bytes} bytes; the limit is {MAX_SCRATCH_BYTES}"
            ))),
        }
    }

    /// The memory that each thread needs. The interpreter allocates its own.
    pub fn footprint(&self) -> u64 {
        let Program::Interpreted(kernel) = self else { return self.scratch_bytes() };
        let at_once =
            if has_barriers(kernel) { kernel.invocations() } else { kernel.invocations().min(kernel.subgroup_size) };
        let sizes = kernel.memories.iter().map(|memory| match memory.space {
            Space::Workgroup { bytes, .. } => u64::from(bytes),
            Space::Private { bytes } => u64::from(bytes) * u64::from(at_once),
            _ => 0,
        });
        sizes.fold(0, u64::saturating_add)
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
