//! Reading and writing storage. What is not mapped goes through small host buffers, a few at a time, so that the
//! processor fills or empties one while the copy engine works on another.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use gpufs_device::{Error, Result};
use parking_lot::Mutex;

use super::{Span, Storage};
use crate::work::{Flight, Lane, Step, WORTH_THE_COPY_ENGINE};

/// Long enough to make a submit cheap, and short enough to stay in the processor's cache.
const STAGE_BYTES: usize = 2 << 20;
/// For each thread.
const STAGES_IN_FLIGHT: usize = 2;
/// One thread copies at a third of the speed of the bus.
const MAX_THREADS: usize = 4;
const MIN_BYTES_A_THREAD: usize = 8 << 20;

pub struct Staging {
    compute: Arc<Lane>,
    transfer: Arc<Lane>,
    threads: usize,
    idle: Mutex<Vec<Arc<Storage>>>,
}

impl Staging {
    pub fn new(compute: &Arc<Lane>, transfer: &Arc<Lane>) -> Staging {
        let threads = thread::available_parallelism().map_or(1, |count| count.get().min(MAX_THREADS));
        Staging { compute: compute.clone(), transfer: transfer.clone(), threads, idle: Mutex::default() }
    }

    pub fn read(&self, from: &Arc<Storage>, offset: u64, into: &mut [u8]) -> Result<()> {
        if from.pointer().is_some() {
            from.load(offset, into);
            return Ok(());
        }
        let share = self.share(into.len());
        side_by_side((offset..).step_by(share).zip(into.chunks_mut(share)), |(at, part)| self.download(from, at, part))
    }

    pub fn write(&self, to: &Arc<Storage>, offset: u64, data: &[u8]) -> Result<()> {
        if to.pointer().is_some() {
            to.store(offset, data);
            return Ok(());
        }
        let share = self.share(data.len());
        side_by_side((offset..).step_by(share).zip(data.chunks(share)), |(at, part)| self.upload(to, at, part))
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
            self.lane(words).start(vec![fill])?.finish()?;
        }
        self.write(storage, offset + head + words, &[0; 3][..tail as usize])
    }

    /// Copies the first `len` bytes.
    pub fn copy(&self, from: &Arc<Storage>, to: &Arc<Storage>, len: u64) -> Result<()> {
        match from.pointer() {
            _ if len == 0 => Ok(()),
            // SAFETY: the bytes are mapped, and callers hold the only reference to them.
            Some(start) => self.write(to, 0, unsafe { std::slice::from_raw_parts(start, len as usize) }),
            None => start_copy(self.lane(len), Span::new(from, 0, len), Span::new(to, 0, len))?.finish(),
        }
    }

    /// A few bytes cost the same on either, and mostly come just before a run. On the run's queue, they also make a GPU
    /// that last served another process switch to this one. But shaders that are running would hold them up there.
    pub fn lane(&self, len: u64) -> &Arc<Lane> {
        let is_idle = self.compute.device.adapter.computing.load(Relaxed) == 0;
        if len < WORTH_THE_COPY_ENGINE && is_idle { &self.compute } else { &self.transfer }
    }

    /// The bytes for each thread.
    fn share(&self, len: usize) -> usize {
        len.div_ceil((len / MIN_BYTES_A_THREAD).clamp(1, self.threads)).max(1).next_multiple_of(STAGE_BYTES)
    }

    fn upload(&self, to: &Arc<Storage>, offset: u64, data: &[u8]) -> Result<()> {
        let (lane, mut under_way) = (self.lane(data.len() as u64), VecDeque::new());
        let land = |(flight, stage): (Flight, _)| flight.finish().map(|()| self.give_back(stage));
        for (at, part) in (offset..).step_by(STAGE_BYTES).zip(data.chunks(STAGE_BYTES)) {
            if under_way.len() == STAGES_IN_FLIGHT {
                under_way.pop_front().map_or(Ok(()), land)?;
            }
            let (stage, len) = (self.stage()?, part.len() as u64);
            stage.store(0, part);
            under_way.push_back((start_copy(lane, Span::new(&stage, 0, len), Span::new(to, at, len))?, stage));
        }
        under_way.into_iter().try_for_each(land)
    }

    fn download(&self, from: &Arc<Storage>, offset: u64, into: &mut [u8]) -> Result<()> {
        let (lane, mut under_way) = (self.lane(into.len() as u64), VecDeque::new());
        let land = |(flight, stage, part): (Flight, Arc<Storage>, &mut [u8])| {
            flight.finish()?;
            stage.load(0, part);
            self.give_back(stage);
            Ok(())
        };
        for (at, part) in (offset..).step_by(STAGE_BYTES).zip(into.chunks_mut(STAGE_BYTES)) {
            if under_way.len() == STAGES_IN_FLIGHT {
                under_way.pop_front().map_or(Ok(()), land)?;
            }
            let (stage, len) = (self.stage()?, part.len() as u64);
            under_way.push_back((start_copy(lane, Span::new(from, at, len), Span::new(&stage, 0, len))?, stage, part));
        }
        under_way.into_iter().try_for_each(land)
    }

    fn stage(&self) -> Result<Arc<Storage>> {
        let idle = self.idle.lock().pop();
        idle.map_or_else(|| Storage::on_host(&self.transfer.device, STAGE_BYTES as u64).map(Arc::new), Ok)
    }

    fn give_back(&self, stage: Arc<Storage>) {
        let mut idle = self.idle.lock();
        if idle.len() < 2 * MAX_THREADS * STAGES_IN_FLIGHT {
            idle.push(stage);
        }
    }
}

fn start_copy(lane: &Arc<Lane>, from: Span, to: Span) -> Result<Flight> {
    lane.start(vec![Step::Copy { from, to }])
}

/// Works on the first part on this thread, and on each other on a thread of its own.
fn side_by_side<T: Send>(mut parts: impl Iterator<Item = T>, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    let Some(first) = parts.next() else { return Ok(()) };
    thread::scope(|scope| {
        let start = |part| thread::Builder::new().name("gpufs-staging".into()).spawn_scoped(scope, || work(part));
        let helpers = parts.map(start).collect::<std::io::Result<Vec<_>>>();
        let helpers = helpers.map_err(|error| Error::Failed(format!("cannot start a thread to copy on: {error}")))?;
        work(first)?;
        helpers
            .into_iter()
            .try_for_each(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
