//! What the layer keeps for each command queue: a thread that does its part of commands, and their failures.
//!
//! No driver tells `clFinish` that a command has failed, so the layer reports that itself.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard, ReentrantMutex, RwLock};

use crate::abi::*;
use crate::cancel;
use crate::driver::{Owned, Queue, hooks};

/// How long a thread with no work stays.
const LINGER: Duration = Duration::from_secs(1);

pub type Job = Box<dyn FnOnce(&mut Scratch) + Send>;

#[derive(Default)]
pub struct Worker {
    /// Held while a command is enqueued, so that jobs have their commands' order.
    pub enqueuing: ReentrantMutex<()>,
    pub failures: Mutex<Failures>,
    jobs: Mutex<Jobs>,
    more: Condvar,
}

#[derive(Default)]
struct Jobs {
    waiting: VecDeque<Job>,
    has_thread: bool,
}

/// It lasts until `clFinish`, or until the program has heard of it and enqueues another wait. If only marker writes
/// have failed, another of those ends it too.
#[derive(Default)]
pub struct Failures {
    pub has_failed: bool,
    /// A wait or a copy failed, so what follows it would work on old data.
    pub is_stale: bool,
    pub is_known: bool,
}

/// What a thread keeps from job to job.
#[derive(Default)]
pub struct Scratch {
    queue: Option<Owned>,
    pub staging: Vec<u8>,
}

static WORKERS: RwLock<BTreeMap<Handle, Arc<Worker>>> = RwLock::new(BTreeMap::new());
/// Threads share this while they call the driver, but for waits. `exit` lets them finish.
pub static ALIVE: RwLock<()> = RwLock::new(());
/// The process that has started threads, until it begins to exit.
static OWNER: AtomicU32 = AtomicU32::new(0);

impl Worker {
    pub fn of(queue: Handle) -> Arc<Self> {
        find(queue).unwrap_or_else(|| WORKERS.write().entry(queue).or_default().clone())
    }

    /// Jobs run one after another.
    pub fn push(self: &Arc<Self>, job: Job) -> Result {
        let mut jobs = self.jobs.lock();
        if !jobs.has_thread {
            let worker = self.clone();
            spawn(Box::new(move |scratch| worker.work(scratch)))?;
            jobs.has_thread = true;
        }
        jobs.waiting.push_back(job);
        drop(jobs);
        self.more.notify_one();
        Ok(())
    }

    fn work(&self, scratch: &mut Scratch) {
        let mut jobs = self.jobs.lock();
        loop {
            match jobs.waiting.pop_front() {
                Some(job) => MutexGuard::unlocked(&mut jobs, || job(scratch)),
                None if self.more.wait_for(&mut jobs, LINGER).timed_out() && jobs.waiting.is_empty() => break,
                None => {}
            }
        }
        jobs.has_thread = false;
    }
}

impl Scratch {
    /// A second queue on the device, for copies while the program's own is held up.
    pub fn queue(&mut self, beside: &Queue) -> Result<Handle> {
        let queue = self.queue.take().map_or_else(|| Owned::queue(beside.context, beside.device), Ok)?;
        Ok(self.queue.insert(queue).handle)
    }
}

fn find(queue: Handle) -> Option<Arc<Worker>> {
    WORKERS.read().get(&queue).cloned()
}

/// Runs a job on a thread of its own, which takes none of the signals that are sent to the program.
pub fn spawn(job: Job) -> Result {
    static AT_EXIT: Once = Once::new();
    // SAFETY: this library is never unloaded.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(halt) });
    OWNER.store(std::process::id(), Relaxed);
    let work = move || {
        let mut scratch = Scratch::default();
        job(&mut scratch);
        let _alive = ALIVE.read();
        if OWNER.load(Relaxed) == 0 { std::mem::forget(scratch) } else { drop(scratch) }
    };
    let builder = std::thread::Builder::new().name("gpufs-opencl".into()).stack_size(8 << 20);
    let thread = gpufs_shm::without_signals(|| builder.spawn(work));
    thread.map(drop).map_err(|_| CL_OUT_OF_HOST_MEMORY)
}

/// Keeps the threads out of a driver that is being torn down.
extern "C" fn halt() {
    if OWNER.swap(0, Relaxed) == std::process::id() {
        drop(ALIVE.try_write_for(LINGER));
    }
}

/// Whether a command of the layer has failed on this queue. The caller tells the program.
pub fn report(queue: Handle) -> bool {
    cancel::settle();
    find(queue).is_some_and(|worker| {
        let mut failures = worker.failures.lock();
        failures.is_known = failures.has_failed;
        failures.has_failed
    })
}

pub fn mark_stale(queue: Handle) {
    let worker = Worker::of(queue);
    let mut failures = worker.failures.lock();
    (failures.has_failed, failures.is_stale) = (true, true);
}

/// Whether a new command would follow a failed wait: out of order, it may do so behind a barrier. The caller tells the
/// program.
pub fn refuses(queue: Handle) -> bool {
    let is_stale = cancel::has_happened() && find(queue).is_some_and(|worker| worker.failures.lock().is_stale);
    is_stale && report(queue)
}

pub fn any_has_failed() -> bool {
    cancel::settle();
    WORKERS.read().values().any(|worker| worker.failures.lock().has_failed)
}

/// A new queue may have the address of an old one.
fn fresh(queue: Handle) -> Handle {
    WORKERS.write().remove(&queue);
    queue
}

hooks! { install, below;
    fn clFinish(queue: Handle) -> Code {
        code(|| {
            let finished = check(below(queue));
            cancel::settle();
            cancel::release(queue);
            let has_failed = find(queue).is_some_and(|worker| std::mem::take(&mut *worker.failures.lock()).has_failed);
            if has_failed { Err(CL_OUT_OF_RESOURCES) } else { finished }
        })
    }

    fn clCreateCommandQueue(context: Handle, device: Handle, properties: u64, code: Out<Code>) -> Handle {
        fresh(below(context, device, properties, code))
    }

    fn clCreateCommandQueueWithProperties(context: Handle, device: Handle, properties: Pointer,
        code: Out<Code>) -> Handle
    {
        fresh(below(context, device, properties, code))
    }
}
