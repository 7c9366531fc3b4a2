//! One dispatch, as the pool's threads share it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::host::Arguments;
use crate::host::turns::Turns;
use gpufs_device::{Account, Cancel, Dispatch, Error, Result};
use gpufs_ir::launch::Launch;
use parking_lot::Mutex;

use crate::grid::{Apart, Chunk, Grid, steps_in};
use crate::kernel::CpuKernel;
use crate::pool::{Helpers, Pool, Task, spin_then_park};
use crate::program::Program;
use crate::resident::{MAX_RESIDENTS, Residents};
use crate::workspace::Workspace;

/// A worker is woken at once for each so much of the work that is expected.
const WORTH_A_WORKER: Duration = Duration::from_micros(20);
/// A job that would need more scratch than this, over all its threads, gets fewer threads.
const SCRATCH_BUDGET_BYTES: u64 = 2 << 30;

/// Less is about what a thread costs anyway, and not worth a small dispatch's time to count.
const CHARGED_SCRATCH_BYTES: u64 = 64 << 10;

/// What each of a user's threads needs before it enters a kernel.
pub struct Limits {
    pub account: Arc<Account>,
    pub turns: Turns,
}

impl Limits {
    fn enter(
        &self,
        workspace: &mut Workspace,
        program: &Program,
        cancel: &Cancel,
        work: impl FnOnce(*mut u8),
    ) -> Result<()> {
        let bytes = program.footprint;
        let _charge = (bytes >= CHARGED_SCRATCH_BYTES).then(|| self.account.overhead(bytes as usize)).transpose()?;
        self.turns.take(cancel, || workspace.enter(program.stack_bytes, program.scratch_bytes, work))
    }
}

/// Runs a dispatch to its end, and gives the time that took.
pub fn run(pool: &Pool, limits: &Arc<Limits>, dispatch: &Dispatch, cancel: &Cancel) -> Result<Duration> {
    let kernel: &CpuKernel = crate::host::kernel_of(dispatch)?;
    let Some(arguments) = Arguments::new(dispatch, &kernel.signature)? else { return Ok(Duration::ZERO) };
    let program = &*kernel.program(&arguments, &dispatch.descriptors, cancel)?;
    let steps = program.steps(arguments.groups());
    if steps == [1; 3] {
        let outcome = run_one_step(pool, limits, program, arguments.launch(cancel), cancel);
        kernel.log_prints(&arguments);
        return outcome;
    }

    let start = Instant::now();
    let affordable = SCRATCH_BUDGET_BYTES / program.footprint.max(1);
    let threads = pool.threads.min(affordable as usize).max(1);
    let (size, steps) = (steps, steps_in(steps));
    let at_most = steps.min(threads as u64) as usize - 1;
    let expected = kernel.expected_time(steps).unwrap_or(Duration::MAX);
    let at_once = (expected.as_nanos() / WORTH_A_WORKER.as_nanos()).min(at_most as u128) as usize;
    let job = Arc::new(Job {
        grid: if program.waits { Grid::one_by_one(size) } else { Grid::new(size, at_once + 1) },
        may_start: AtomicU64::new(affordable.clamp(1, MAX_RESIDENTS) - 1),
        program: program.clone(),
        limits: limits.clone(),
        arguments,
        cancel: cancel.clone(),
        owner: thread::current(),
        progress: Apart::default(),
    });
    // `dispatch` keeps the spans' memory alive until this returns, and by then no thread is inside the kernel.
    pool.run(job.clone(), Helpers { at_once, at_most });
    let elapsed = start.elapsed();
    kernel.log_prints(&job.arguments);

    kernel.record_time(steps, job.outcome()?);
    Ok(elapsed)
}

/// One step cannot be shared, so it is spared all that sharing costs, which is most of a small dispatch.
fn run_one_step(pool: &Pool, limits: &Limits, program: &Program, launch: Launch, cancel: &Cancel) -> Result<Duration> {
    // SAFETY: `Arguments` checked the spans, `run` chose the program for them, and the grid is this one step.
    let run =
        |scratch| unsafe { program.run(launch, scratch, std::iter::once(Chunk { first: [0; 3], count: 1 }), &|| ()) };
    let start = Instant::now();
    pool.run_alone(|workspace| limits.enter(workspace, program, cancel, run))?;
    if cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(start.elapsed()) }
}

struct Job {
    program: Arc<Program>,
    limits: Arc<Limits>,
    arguments: Arguments,
    grid: Grid,
    /// As in `Residents`.
    may_start: AtomicU64,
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
    fn take(&self, home: &mut usize) -> Option<Chunk> {
        self.grid.take(home).filter(|_| !self.cancel.is_cancelled())
    }

    fn enter(&self, workspace: &mut Workspace, work: impl FnOnce(*mut u8)) -> Result<()> {
        self.limits.enter(workspace, &self.program, &self.cancel, |scratch| {
            let start = Instant::now();
            work(scratch);
            self.progress.0.busy_nanos.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
        })
    }

    fn run_chunks(&self, workspace: &mut Workspace, mut home: usize) -> Result<()> {
        let mut chunks = std::iter::from_fn(|| self.take(&mut home)).peekable();
        let launch = self.arguments.launch(&self.cancel);
        let result = match chunks.peek() {
            // SAFETY: `run` checked the spans and chose the program for them, and does not return while we hold a
            // chunk. The chunks come from the program's own grid, and the stack and scratch are as long as it asked.
            Some(_) => self.enter(workspace, |scratch| unsafe { self.program.run(launch, scratch, chunks, &|| ()) }),
            None => Ok(()),
        };
        // After an error or a cancellation steps are left, and a thread that comes late must not get them.
        self.grid.close();
        result
    }

    /// A workgroup that never ran could be waited for in vain. So a thread takes none until it has its memory, and if it
    /// gets none, it leaves them all to the threads that have begun.
    fn run_residents(&self, workspace: &mut Workspace) -> Result<()> {
        if self.grid.is_closed() {
            return Ok(());
        }
        let residents = Residents { program: &self.program, account: &self.limits.account, may_start: &self.may_start };
        let (launch, mut has_entered) = (|| self.arguments.launch(&self.cancel), false);
        let result = self.enter(workspace, |scratch| {
            has_entered = true;
            // SAFETY: as in `run_chunks`.
            unsafe { residents.run(&launch, scratch, &|| self.take(&mut 0)) }
        });
        if has_entered {
            self.grid.close();
        }
        let is_hopeless = || thread::current().id() == self.owner.id() && self.grid.close_if_untouched();
        result.or_else(|error| if has_entered || is_hopeless() { Err(error) } else { Ok(()) })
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
    fn work(&self, workspace: &mut Workspace, rank: usize) {
        let progress = &self.progress.0;
        progress.working.fetch_add(1, Ordering::SeqCst);
        let result = if self.program.waits { self.run_residents(workspace) } else { self.run_chunks(workspace, rank) };
        if let Err(error) = result {
            progress.error.lock().get_or_insert(error);
        }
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
