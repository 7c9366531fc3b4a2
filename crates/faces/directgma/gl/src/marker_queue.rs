//! Waits that hold up a context's GPU and not its thread, and the marker writes behind them.
//!
//! Each is one step of a timeline semaphore. For a wait, the GPU waits for the step, and a thread of ours takes it when
//! the marker has come. For a write, the GPU takes the step, and that thread then writes the marker.

use std::os::fd::{AsRawFd, IntoRawFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Once};
use std::thread::JoinHandle;
use std::time::Duration;

use ash::vk;
use parking_lot::{Condvar, Mutex};

use crate::buffer::Buffer;
use crate::context::{self, Context, Errors, Result, failure};
use crate::driver::{self, Enum, HANDLE_OPAQUE_FD, INVALID_OPERATION, Pointer};
use crate::queries;
use crate::semaphore::{self, Semaphore};

const SEMAPHORE_TYPE: Enum = 0x95b3;
const TIMELINE: Enum = 0x95b5;
const TIMELINE_VALUE: Enum = 0x9595;
const COMMANDS_COMPLETE: Enum = 0x9117;
const ALREADY_SIGNALED: Enum = 0x911a;
const TIMEOUT_EXPIRED: Enum = 0x911b;
const CONDITION_SATISFIED: Enum = 0x911c;

/// How long a driver or a thread gets for what should take no time.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long a context that is ending waits for a marker, if it has a write to make after that.
const LINGER: Duration = Duration::from_secs(5);
/// The step of the trial.
const FIRST_STEP: u64 = 1;

pub struct MarkerQueue {
    /// GL's name for the semaphore.
    name: u32,
    /// Taken only by `drop`.
    worker: Option<(Sender<Job>, JoinHandle<()>)>,
    shared: Arc<Shared>,
    process: u32,
}

/// A write if the buffer is external, and else a wait.
struct Job {
    step: u64,
    buffer: Arc<Buffer>,
    value: u32,
}

struct Shared {
    semaphore: Semaphore,
    errors: Arc<Errors>,
    steps: Mutex<Steps>,
    advanced: Condvar,
    is_closed: AtomicBool,
}

struct Steps {
    issued: u64,
    done: u64,
    last_write: u64,
    /// The writes up to this one were issued behind a wait that has failed.
    stale: u64,
}

/// Has the GPU wait for a step, or take it, with the buffer's contents passing to or from others.
fn issue(command: fn(u32, u32, &u32, u32, Pointer, Pointer), name: u32, step: u64, buffer: Option<u32>) {
    driver::glSemaphoreParameterui64vEXT(name, TIMELINE_VALUE, &step);
    command(name, buffer.is_some().into(), &buffer.unwrap_or(0), 0, Pointer::NULL, Pointer::NULL);
    driver::glFlush();
}

/// Whether a wait that comes before its signal holds up the GPU, lets this thread go on, and ends when another signals.
fn holds_only_the_gpu(semaphore: &Semaphore, name: u32) -> bool {
    const MOMENT: Duration = Duration::from_millis(2);
    let (tell, told) = channel();
    let signal = move || {
        let has_gone_on = told.recv_timeout(PATIENCE).is_ok();
        // By now the other thread is inside the driver, with whatever locks it takes.
        std::thread::sleep(MOMENT);
        semaphore.signal(FIRST_STEP).is_ok() && has_gone_on
    };
    driver::glFinish();
    std::thread::scope(|scope| {
        let Ok(signaller) = std::thread::Builder::new().spawn_scoped(scope, signal) else { return false };
        issue(driver::glWaitSemaphoreEXT, name, FIRST_STEP, None);
        let fence = driver::glFenceSync(COMMANDS_COMPLETE, 0);
        driver::glFlush();
        let wait = |timeout: Duration| driver::glClientWaitSync(fence, 0, timeout.as_nanos() as u64);
        let is_held = wait(MOMENT) == TIMEOUT_EXPIRED;
        let _ = tell.send(());
        let is_released = matches!(wait(PATIENCE), ALREADY_SIGNALED | CONDITION_SATISFIED);
        driver::glDeleteSync(fence);
        signaller.join().unwrap_or(false) && is_held && is_released
    })
}

impl MarkerQueue {
    /// There is none unless the driver has `GL_NV_timeline_semaphore`: no wait may come before a binary one's signal.
    pub fn open(context: &Context) -> Option<Self> {
        let opened = (!gpufs_directgma::waits_block()).then(|| Self::try_open(context))?;
        opened.inspect_err(|cause| gpufs_directgma::explain(format_args!("waits block the thread: {cause}"))).ok()
    }

    fn try_open(context: &Context) -> std::result::Result<Self, String> {
        let has_timelines = queries::driver_has(context, c"GL_NV_timeline_semaphore");
        let gpu = queries::gpu_uuid(context, c"GL_EXT_semaphore_fd").filter(|_| has_timelines);
        let gpu = gpu.ok_or("the driver imports no timeline semaphores")?;
        let (semaphore, descriptor) = Semaphore::on(gpu).ok_or("Vulkan makes no semaphore on this GPU")?;
        let mut name = 0;
        let import = || {
            driver::glCreateSemaphoresNV(1, &mut name);
            driver::glSemaphoreParameterivNV(name, SEMAPHORE_TYPE, &TIMELINE);
            driver::glImportSemaphoreFdEXT(name, HANDLE_OPAQUE_FD, descriptor.as_raw_fd());
        };
        let imported = context.checked(import).map(|()| _ = descriptor.into_raw_fd());
        let tried = imported.and_then(|()| context.checked(|| holds_only_the_gpu(&semaphore, name)));
        if !matches!(tried, Ok(true)) {
            driver::glDeleteSemaphoresEXT(1, &name);
            return Err(tried.map_or_else(|failure| failure.to_string(), |_| "a trial of a semaphore failed".into()));
        }
        let steps = Mutex::new(Steps { issued: FIRST_STEP, done: FIRST_STEP, last_write: 0, stale: 0 });
        let (advanced, is_closed) = Default::default();
        let shared = Arc::new(Shared { semaphore, errors: context.errors.clone(), steps, advanced, is_closed });
        let ((jobs, taken), worker) = (channel(), shared.clone());
        let thread = std::thread::Builder::new().name("gpufs-gl".into());
        let thread = gpufs_shm::without_signals(|| thread.spawn(move || worker.work(taken)));
        let worker = Some((jobs, thread.map_err(|error| error.to_string())?));

        static AT_EXIT: Once = Once::new();
        // SAFETY: this library is never unloaded. The drivers have registered their handlers, so this one runs first.
        AT_EXIT.call_once(|| _ = unsafe { libc::atexit(close_all) });
        Ok(Self { name, worker, shared, process: std::process::id() })
    }

    pub fn is_open(&self) -> bool {
        !self.shared.is_closed.load(Relaxed) && self.process == std::process::id()
    }

    pub fn is_busy(&self) -> bool {
        let steps = self.shared.steps.lock();
        steps.done < steps.issued
    }

    /// A write of an external buffer's marker, or a wait for a bus-addressable one's.
    pub fn push(&self, context: &Context, buffer: Arc<Buffer>, value: u32) -> Result {
        let (is_write, name, mut steps) = (buffer.surface.is_imported(), buffer.name, self.shared.steps.lock());
        let step = steps.issued + 1;
        if is_write {
            context.errors.check_fresh()?;
            steps.last_write = step;
        }
        steps.issued = step;
        drop(steps);
        // The job goes first, since a driver with a full queue may wait here for the GPU after all.
        self.worker.as_ref().map(|(jobs, _)| jobs.send(Job { step, buffer, value }));
        let command = if is_write { driver::glSignalSemaphoreEXT } else { driver::glWaitSemaphoreEXT };
        context.checked(|| issue(command, self.name, step, Some(name))).inspect_err(|_| self.close())
    }

    /// Returns once every job is done.
    pub fn drain(&self) {
        if self.process == std::process::id() {
            self.shared.advanced.wait_while(&mut self.shared.steps.lock(), |steps| steps.done < steps.issued);
        }
    }

    /// Fails the waits whose markers have not come, so that the GPU goes on. Later ones block the thread. Marker writes
    /// are still made for as long as the waits before them keep ending.
    pub fn close(&self) {
        if self.is_open() {
            let mut steps = self.shared.steps.lock();
            while steps.done < steps.last_write && !self.shared.advanced.wait_for(&mut steps, LINGER).timed_out() {}
        }
        self.shared.is_closed.store(true, Relaxed);
        self.drain();
    }
}

impl Drop for MarkerQueue {
    /// The thread ends first, so it does not destroy the semaphore while the driver is being unloaded.
    fn drop(&mut self) {
        self.close();
        match self.worker.take() {
            Some((jobs, thread)) if self.process == std::process::id() => {
                drop(jobs);
                let _ = thread.join();
            }
            inherited => std::mem::forget(inherited),
        }
    }
}

/// So that no driver waits, as it is torn down, for a marker that never comes.
extern "C" fn close_all() {
    context::all().iter().filter_map(|context| context.marker_queue()).for_each(MarkerQueue::close);
    semaphore::keep_all();
}

impl Shared {
    fn work(&self, jobs: Receiver<Job>) {
        for Job { step, buffer, value } in jobs {
            if !buffer.surface.is_imported() {
                self.wait(step, &buffer, value);
            } else {
                let written = self.write(step, &buffer, value);
                let is_written = written.map_err(|failure| self.errors.raise("glWriteMarkerAMD", failure)) == Ok(true);
                // The program will not hear of it, so the receiver must.
                if !is_written && self.is_closed.load(Relaxed) {
                    buffer.surface.abandon();
                }
            }
            drop(buffer);
            self.steps.lock().done = step;
            self.advanced.notify_all();
        }
    }

    /// The GPU goes on even if the wait fails, but not before `glGetError` would tell of that.
    fn wait(&self, step: u64, buffer: &Buffer, value: u32) {
        let waited = buffer.surface.wait_unless(value, &self.is_closed);
        let mut steps = self.steps.lock();
        self.errors.is_stale.store(waited.is_err(), Relaxed);
        if let Err(error) = waited {
            self.errors.raise("glWaitMarkerAMD", failure(INVALID_OPERATION, error));
            steps.stale = steps.issued;
        }
        drop(steps);
        if let Err(error) = self.semaphore.signal(step) {
            self.errors.raise("glWaitMarkerAMD", failure(INVALID_OPERATION, error));
        }
    }

    /// Returns whether the marker was written.
    fn write(&self, step: u64, buffer: &Buffer, value: u32) -> Result<bool> {
        let reached = loop {
            match self.semaphore.wait(step, PATIENCE) {
                Err(vk::Result::TIMEOUT) if !self.is_closed.load(Relaxed) => {}
                reached => break reached,
            }
        };
        reached.map_err(|error| failure(INVALID_OPERATION, format_args!("the GPU did not get that far: {error}")))?;
        if step <= self.steps.lock().stale {
            // The wait has raised its error, and the program may have fetched that already.
            gpufs_directgma::complain("glWriteMarkerAMD", "the wait before it has failed");
            return Ok(false);
        }
        buffer.surface.signal(value).map(|()| true).map_err(|error| failure(INVALID_OPERATION, error))
    }
}
