//! Reading and writing storage. What is not mapped goes through small host buffers, a few at a time, so that the
//! processor fills or empties one while the copy engine works on another.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use gpufs_device::{Error, Result};
use gpufs_shm::CopyPipeline;
use parking_lot::Mutex;

use super::allocation::{Purpose, Source};
use super::{Span, Storage};
use crate::work::{Queues, Step, Submit, WORTH_THE_COPY_ENGINE};

/// Long enough to make a submit cheap, and short enough to stay in the processor's cache.
const STAGE_BYTES: usize = 2 << 20;
/// For each thread.
const STAGES_IN_FLIGHT: usize = 2;
const MAX_IDLE_STAGES: usize = 16;

pub struct Staging {
    compute: Arc<Queues>,
    transfer: Arc<Queues>,
    pipeline: CopyPipeline,
    idle: Mutex<Vec<Arc<Storage>>>,
}

impl Staging {
    pub fn new(compute: &Arc<Queues>, transfer: &Arc<Queues>) -> Staging {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let pipeline = CopyPipeline::new(STAGE_BYTES, STAGES_IN_FLIGHT, cores);
        Staging { compute: compute.clone(), transfer: transfer.clone(), pipeline, idle: Mutex::default() }
    }

    pub fn read<'a>(&self, from: &Arc<Storage>, offset: u64, into: &'a mut [u8]) -> Result<()> {
        if from.pointer().is_some() {
            from.load(offset, into);
            return Ok(());
        }
        let queues = self.queues(into.len() as u64);
        let start = |_, at, part: &'a mut [u8]| {
            let (stage, at, len) = (self.stage()?, offset + at as u64, part.len() as u64);
            Ok((start_copy(queues, Span::new(from, at, len), Span::new(&stage, 0, len))?, stage, part))
        };
        let finish = |(copy, stage, part): (Submit, Arc<Storage>, &mut [u8])| {
            copy.finish()?;
            stage.load(0, part);
            self.give_back(stage);
            Ok(())
        };
        self.pipeline.run(into.chunks_mut(STAGE_BYTES), start, finish).map_err(no_thread)?
    }

    pub fn write(&self, to: &Arc<Storage>, offset: u64, data: &[u8]) -> Result<()> {
        if to.pointer().is_some() {
            to.store(offset, data);
            return Ok(());
        }
        let queues = self.queues(data.len() as u64);
        let start = |_, at, part: &[u8]| {
            let (stage, at, len) = (self.stage()?, offset + at as u64, part.len() as u64);
            stage.store(0, part);
            Ok((start_copy(queues, Span::new(&stage, 0, len), Span::new(to, at, len))?, stage))
        };
        let finish = |(copy, stage): (Submit, _)| copy.finish().map(|()| self.give_back(stage));
        self.pipeline.run(data.chunks(STAGE_BYTES), start, finish).map_err(no_thread)?
    }

    pub fn zero(&self, storage: &Arc<Storage>, offset: u64, len: u64) -> Result<()> {
        if storage.pointer().is_some() {
            storage.clear(offset, len);
            return Ok(());
        }
        // The device fills only whole words.
        let head = (offset.next_multiple_of(4) - offset).min(len);
        let (words, tail) = ((len - head) / 4 * 4, (len - head) % 4);
        self.write(storage, offset, &[0; 3][..head as usize])?;
        if words > 0 {
            let fill = Step::Fill { to: Span::new(storage, offset + head, words), word: 0 };
            self.queues(words).start(vec![fill])?.finish()?;
        }
        self.write(storage, offset + head + words, &[0; 3][..tail as usize])
    }

    /// Copies the first `len` bytes.
    pub fn copy(&self, from: &Arc<Storage>, to: &Arc<Storage>, len: u64) -> Result<()> {
        match from.pointer() {
            _ if len == 0 => Ok(()),
            // SAFETY: the bytes are mapped, and callers hold the only reference to them.
            Some(start) => self.write(to, 0, unsafe { std::slice::from_raw_parts(start, len as usize) }),
            None => start_copy(self.queues(len), Span::new(from, 0, len), Span::new(to, 0, len))?.finish(),
        }
    }

    /// A few bytes cost the same on either, and mostly come just before a run. On the run's queue, they also make a GPU
    /// that last served another process switch to this one. But shaders that are running would hold them up there.
    pub fn queues(&self, len: u64) -> &Arc<Queues> {
        let is_idle = self.compute.device.adapter.computing.load(Relaxed) == 0;
        if len < WORTH_THE_COPY_ENGINE && is_idle { &self.compute } else { &self.transfer }
    }

    fn stage(&self) -> Result<Arc<Storage>> {
        let idle = self.idle.lock().pop();
        let allocate = || Storage::new(&self.transfer.device, STAGE_BYTES as u64, Purpose::Host, Source::Fresh);
        idle.map_or_else(|| allocate().map(Arc::new), Ok)
    }

    fn give_back(&self, stage: Arc<Storage>) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE_STAGES {
            idle.push(stage);
        }
    }
}

fn start_copy(queues: &Arc<Queues>, from: Span, to: Span) -> Result<Submit> {
    queues.start(vec![Step::Copy { from, to }])
}

fn no_thread(cause: std::io::Error) -> Error {
    Error::Failed(format!("cannot start a thread to copy on: {cause}"))
}
