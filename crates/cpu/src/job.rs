//! One dispatch, as the pool's threads share it.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use gpufs_compiler::launch::{LARGE_BUFFER_BYTES, Launch, Mapping, Span};
use gpufs_device::{Cancel, Dispatch, Error, Groups, Kernel, Range, Resident, Result};
use parking_lot::Mutex;

use crate::grid::{Apart, Chunk, Grid};
use crate::kernel::{CpuKernel, Program};
use crate::memory;
use crate::pool::{Helpers, Pool, Task, spin_then_park};
use crate::workspace::Workspace;

/// A worker is woken at once for each so much of the work that is expected.
const WORTH_A_WORKER: Duration = Duration::from_micros(20);
/// A job that would need more scratch than this, over all its threads, gets fewer threads.
const SCRATCH_BUDGET_BYTES: u64 = 2 << 30;

/// Runs a dispatch to its end, and gives the time that took.
pub fn run(pool: &Pool, dispatch: &Dispatch, cancel: &Cancel) -> Result<Duration> {
    let kernel: &CpuKernel = (&*dispatch.kernel as &dyn Any)
        .downcast_ref()
        .ok_or_else(|| Error::Failed("the kernel belongs to another device".into()))?;
    let mut spans = dispatch.bindings.iter().map(span).collect::<Result<Vec<_>>>()?;
    if spans.len() != kernel.buffers() {
        return Err(Error::Failed(format!("the kernel takes {} buffers, not {}", kernel.buffers(), spans.len())));
    }
    let size = kernel.workgroup_size();
    let groups = groups(&dispatch.groups, size)?;
    match dispatch.groups {
        _ if groups.contains(&0) => Ok(Duration::ZERO),
        Groups::Items([x, y, z]) if x % size[0] != 0 || y % size[1] != 0 || z % size[2] != 0 => {
            let items = Apart([x, y, z]);
            spans.push(Span { base: items.0.as_ptr().cast_mut().cast(), len: size_of_val(&items.0) as u64 });
            launch(pool, &*kernel.guarded()?, spans, dispatch, groups, cancel)
        }
        _ => launch(pool, kernel, spans, dispatch, groups, cancel),
    }
}

fn launch(
    pool: &Pool,
    kernel: &CpuKernel,
    spans: Vec<Span>,
    dispatch: &Dispatch,
    groups: [u32; 3],
    cancel: &Cancel,
) -> Result<Duration> {
    let program = kernel.program(spans.iter().any(|span| span.len >= LARGE_BUFFER_BYTES))?;
    let mappings = if kernel.uses_bus() { mappings(&dispatch.bus)? } else { Vec::new() };
    let (arguments, steps) =
        (Arguments { spans, mappings, push: push_words(&dispatch.push), groups }, program.steps(groups));
    if steps == [1; 3] {
        return run_one_step(pool, &program, &arguments.launch(cancel), cancel);
    }

    let start = Instant::now();
    let threads = pool.threads().min((SCRATCH_BUDGET_BYTES / program.footprint().max(1)) as usize).max(1);
    let job = Arc::new(Job {
        grid: Grid::new(steps, threads),
        program,
        arguments,
        cancel: cancel.clone(),
        owner: thread::current(),
        progress: Apart::default(),
    });
    let steps = job.grid.steps();
    let at_most = steps.min(threads as u64) as usize - 1;
    let expected = kernel.expected_time(steps).unwrap_or(Duration::MAX);
    let at_once = (expected.as_nanos() / WORTH_A_WORKER.as_nanos()).min(at_most as u128) as usize;
    // `run` keeps the spans' memory alive until this returns, and by then no thread is inside the kernel.
    pool.run(job.clone(), Helpers { at_once, at_most });
    let elapsed = start.elapsed();

    kernel.record_time(steps, job.outcome()?);
    Ok(elapsed)
}

/// One step cannot be shared, so it is spared all that sharing costs, which is most of a small dispatch.
fn run_one_step(pool: &Pool, program: &Program, launch: &Launch, cancel: &Cancel) -> Result<Duration> {
    // SAFETY: `launch` checked the spans and chose the program for them, and the grid is this one step.
    let run = |scratch| unsafe { program.run(launch, scratch, std::iter::once(Chunk { first: [0; 3], count: 1 })) };
    let start = Instant::now();
    pool.run_alone(|workspace| workspace.enter(program.scratch_bytes(), run))?;
    if cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(start.elapsed()) }
}

fn span(range: &Range) -> Result<Span> {
    if !range.offset.is_multiple_of(8) {
        return Err(Error::Failed(format!("a binding's offset, {}, is not a multiple of 8", range.offset)));
    }
    memory::span(range)
}

fn mappings(bus: &[Resident]) -> Result<Vec<Mapping>> {
    let mapping = |&Resident { address, ref range }| match address % 8 {
        0 => Ok(Mapping { address, span: span(range)? }),
        _ => Err(Error::Failed(format!("the bus address {address:#x} is not a multiple of 8"))),
    };
    bus.iter().map(mapping).collect::<Result<_>>().map(Mapping::table)
}

fn groups(groups: &Groups, size: [u32; 3]) -> Result<[u32; 3]> {
    match groups {
        Groups::Direct(counts) => Ok(*counts),
        Groups::Items(items) => Ok(std::array::from_fn(|axis| items[axis].div_ceil(size[axis]))),
        Groups::Indirect(range) => {
            let mut counts = [[0; 4]; 3];
            if range.len < size_of_val(&counts) as u64 {
                return Err(Error::Failed(format!("three workgroup counts do not fit in {} bytes", range.len)));
            }
            range.memory.read(range.offset, counts.as_flattened_mut())?;
            Ok(counts.map(u32::from_le_bytes))
        }
    }
}

/// The push constants, aligned and filled up with zeroes to whole words, of which there is at least one.
fn push_words(bytes: &[u8]) -> Vec<u64> {
    let (words, rest) = bytes.as_chunks();
    let last = std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0));
    words.iter().copied().chain([last]).map(u64::from_ne_bytes).collect()
}

struct Arguments {
    spans: Vec<Span>,
    mappings: Vec<Mapping>,
    push: Vec<u64>,
    groups: [u32; 3],
}

impl Arguments {
    fn launch(&self, cancel: &Cancel) -> Launch {
        Launch {
            buffers: self.spans.as_ptr(),
            push: Span { base: self.push.as_ptr().cast_mut().cast(), len: size_of_val(&*self.push) as u64 },
            cancel: cancel.flag(),
            groups: self.groups,
            mappings: self.mappings.as_ptr(),
            mapping_count: self.mappings.len() as u64,
        }
    }
}

struct Job {
    program: Program,
    arguments: Arguments,
    grid: Grid,
    cancel: Cancel,
    /// The thread that waits in `finish`.
    owner: Thread,
    progress: Apart<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Threads that hold a chunk, or are about to try for one.
    working: AtomicUsize,
    busy_nanos: AtomicU64,
    error: Mutex<Option<Error>>,
}

// SAFETY: the spans point into buffers, which threads may share, and are followed only while a chunk is held.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

impl Job {
    fn run_chunks(&self, workspace: &mut Workspace) -> Result<()> {
        let mut chunks = std::iter::from_fn(|| self.grid.take().filter(|_| !self.cancel.is_cancelled())).peekable();
        if chunks.peek().is_none() {
            return Ok(());
        }
        let launch = self.arguments.launch(&self.cancel);
        workspace.enter(self.program.scratch_bytes(), |scratch| {
            let start = Instant::now();
            // SAFETY: `run` checked the spans and chose the program for them, and does not return while we hold a
            // chunk. The chunks come from the program's own grid, and the scratch is as long as it asked.
            unsafe { self.program.run(&launch, scratch, chunks) };
            self.progress.0.busy_nanos.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        })
    }

    /// The time that all threads together worked, if the job ran to its end.
    fn outcome(&self) -> Result<Duration> {
        match self.progress.0.error.lock().take() {
            Some(error) => Err(error),
            None if self.cancel.is_cancelled() => Err(Error::Cancelled),
            None => Ok(Duration::from_nanos(self.progress.0.busy_nanos.load(Ordering::Relaxed))),
        }
    }
}

impl Task for Job {
    fn work(&self, workspace: &mut Workspace) {
        let progress = &self.progress.0;
        progress.working.fetch_add(1, Ordering::SeqCst);
        if let Err(error) = self.run_chunks(workspace) {
            progress.error.lock().get_or_insert(error);
        }
        // After an error or a cancellation steps are left, and a thread that comes late must not get them.
        self.grid.close();
        if progress.working.fetch_sub(1, Ordering::SeqCst) == 1 && thread::current().id() != self.owner.id() {
            self.owner.unpark();
        }
    }

    fn has_parts_left(&self) -> bool {
        !self.grid.is_closed()
    }

    fn finish(&self) {
        spin_then_park(|| self.progress.0.working.load(Ordering::SeqCst) == 0);
    }
}
