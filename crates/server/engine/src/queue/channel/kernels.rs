//! A channel's kernels. They compile side by side while its requests go on, and the one that a packet needs goes first.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock, Weak};
use std::thread;

use gpufs_device::{Cancel, Purpose};
use gpufs_limits::Charge;
use gpufs_wire::channel::Recipe;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::{Constant, Object, Shader, Space};

/// A user may have as many compiles under way, but for one that the channel's own thread does.
const MAX_THREADS: usize = 3;

/// What a compile holds besides its names, with the sentence of a refusal.
const JOB_BYTES: usize = 4096;

pub struct Kernels {
    space: Weak<Space>,
    by_handle: HashMap<u64, Entry>,
    backlog: Arc<Mutex<Backlog>>,
    cancel: Cancel,
}

/// Its shader is deleted when this is dropped.
struct Entry {
    shader: Arc<Shader>,
    space: Weak<Space>,
    job: Option<Arc<Job>>,
    /// Of its log.
    lines_sent: u64,
}

struct Job {
    shader: Arc<Shader>,
    name: String,
    entry: String,
    outcome: OnceLock<gpufs_wire::Result<Arc<Kernel>>>,
    _charge: Charge,
}

#[derive(Default)]
struct Backlog {
    jobs: VecDeque<Weak<Job>>,
    threads: usize,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.space.upgrade().inspect(|space| space.delete(&Object::Shader(self.shader.clone())));
    }
}

impl Job {
    /// Compiles it, or waits for the thread that does.
    fn finish(&self, cancel: &Cancel) -> &gpufs_wire::Result<Arc<Kernel>> {
        self.outcome.get_or_init(|| {
            self.shader.compile(Purpose::Run, cancel)?;
            Ok(Arc::new(Kernel { shader: self.shader.clone(), entry: self.shader.compiled_entry(&self.entry)? }))
        })
    }
}

impl Backlog {
    fn work(this: &Mutex<Self>, cancel: &Cancel) {
        let next = || {
            let mut backlog = this.lock();
            let job = backlog.jobs.pop_front();
            backlog.threads -= usize::from(job.is_none());
            job
        };
        std::iter::from_fn(next).filter_map(|job| job.upgrade()).for_each(|job| _ = job.finish(cancel));
    }
}

impl Kernels {
    pub fn new(space: Weak<Space>, cancel: &Cancel) -> Self {
        Self { space, by_handle: HashMap::new(), backlog: Arc::default(), cancel: cancel.clone() }
    }

    pub fn append(&mut self, handle: u64, bytes: &[u8]) -> Result<()> {
        if !self.by_handle.contains_key(&handle) {
            let Object::Shader(shader) = self.space.upgrade().ok_or(Error::Stopped)?.new_shader()? else {
                unreachable!("it makes a shader")
            };
            self.by_handle.insert(handle, Entry { shader, space: self.space.clone(), job: None, lines_sent: 0 });
        }
        let module = self.entry(handle)?.shader.module();
        module.write(module.size()?, bytes)
    }

    pub fn compile(&mut self, handle: u64, recipe: Recipe) -> Result<()> {
        let entry = self.entry(handle)?;
        let (shader, name, outcome) = (entry.shader.clone(), recipe.name.into(), OnceLock::new());
        let _charge = shader.port.account.overhead(JOB_BYTES + recipe.name.len() + recipe.entry.len())?;
        let job = Arc::new(Job { shader, name, entry: recipe.entry.into(), outcome, _charge });
        if let Err(cause) = prepare(&job.shader, recipe) {
            job.outcome.get_or_init(|| Err(cause.into()));
        }
        let job = Arc::downgrade(entry.job.insert(job));
        let mut backlog = self.backlog.lock();
        if backlog.jobs.len() == backlog.jobs.capacity() {
            backlog.jobs.retain(|job| job.strong_count() > 0);
        }
        backlog.jobs.push_back(job);
        if backlog.threads < MAX_THREADS {
            let (theirs, cancel) = (self.backlog.clone(), self.cancel.clone());
            let thread = thread::Builder::new().name("gpufs-compile".into());
            // With no thread, the first packet that needs the kernel compiles it.
            backlog.threads += usize::from(thread.spawn(move || Backlog::work(&theirs, &cancel)).is_ok());
        }
        Ok(())
    }

    /// Whether `get` has nothing to wait for.
    pub fn is_ready(&self, handle: u64) -> bool {
        self.job(handle).is_ok_and(|job| job.outcome.get().is_some())
    }

    /// What came of its compile.
    pub fn outcome(&self, handle: u64) -> Result<&gpufs_wire::Result<Arc<Kernel>>> {
        Ok(self.job(handle)?.finish(&self.cancel))
    }

    pub fn get(&self, handle: u64) -> Result<Arc<Kernel>> {
        let job = self.job(handle)?;
        job.finish(&self.cancel).clone().map_err(|cause| Error::NoPipeline { name: job.name.clone(), cause })
    }

    /// The lines that its log has gained since the last call.
    pub fn take_log(&mut self, handle: u64) -> Result<Vec<String>> {
        let Entry { shader, lines_sent, .. } = self.entry(handle)?;
        shader.log_since(lines_sent)
    }

    /// It must have no run under way.
    pub fn release(&mut self, handle: u64) -> Result<()> {
        self.by_handle.remove(&handle).map(drop).ok_or(Error::NoKernel(handle))
    }

    fn entry(&mut self, handle: u64) -> Result<&mut Entry> {
        self.by_handle.get_mut(&handle).ok_or(Error::NoKernel(handle))
    }

    fn job(&self, handle: u64) -> Result<&Job> {
        self.by_handle.get(&handle).and_then(|entry| entry.job.as_deref()).ok_or(Error::NoKernel(handle))
    }
}

fn prepare(shader: &Shader, recipe: Recipe) -> Result<()> {
    for (id, bits) in recipe.constants {
        shader.specialize(&Constant::Id(id), &format!("{bits:#x}"))?;
    }
    recipe.subgroup_size.map_or(Ok(()), |lanes| shader.set_subgroup_size(lanes))?;
    recipe.allowed.iter().try_for_each(|rule| shader.allow(rule.parse()?))?;
    recipe.limits.map_or(Ok(()), |limits| shader.set_limits(limits.parse()?))?;
    if recipe.is_robust { shader.set_robust() } else { Ok(()) }
}
