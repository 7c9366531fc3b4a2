//! A batch, as one submit or several. Some drivers reset the GPU when a submit has run for a few seconds.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use gpufs_device::{Cancel, Command, Error, Meter, Result, Submission};
use parking_lot::Mutex;

use super::plan::{Cursor, Plan};
use super::{Step, Submit, WORTH_THE_COPY_ENGINE};
use crate::gpu::Gpu;

/// Of one batch. Enough that the device has the next at hand, and few enough that a cancelled batch soon ends.
const MAX_UNDER_WAY: usize = 2;

struct Batch {
    gpu: Arc<Gpu>,
    /// Pays for the copies of images.
    meter: Arc<Meter>,
    /// The one that submitted it.
    thread: ThreadId,
    cancel: Cancel,
    /// Held to the end, so that the engine sees their buffers as in use.
    commands: Vec<Command>,
    next: Cursor,
    under_way: VecDeque<(Plan, Submit, Instant)>,
    times: Vec<Duration>,
    /// Nothing more is started after it.
    failure: Option<Error>,
}

/// The batches that have submits still to make, oldest first. A thread's later batches wait for its earlier ones.
#[derive(Default)]
pub struct Backlog(Mutex<Vec<(ThreadId, Weak<Mutex<Batch>>)>>);

struct Submitted(Arc<Mutex<Batch>>);

/// It does not wait for the device: what cannot start yet is started by the waits for this batch and the earlier ones.
pub fn submit(
    gpu: Arc<Gpu>,
    meter: Arc<Meter>,
    commands: Vec<Command>,
    cancel: &Cancel,
) -> Result<Box<dyn Submission>> {
    let (thread, times) = (thread::current().id(), vec![Duration::ZERO; commands.len()]);
    let (cancel, next, under_way) = (cancel.clone(), Cursor::default(), VecDeque::new());
    let batch = Batch { gpu: gpu.clone(), meter, thread, cancel, commands, next, under_way, times, failure: None };
    let submitted = Box::new(Submitted(Arc::new(Mutex::new(batch))));
    gpu.backlog.0.lock().push((thread, Arc::downgrade(&submitted.0)));
    gpu.backlog.advance(thread);
    let has_failed = submitted.0.lock().failure.is_some();
    if has_failed {
        return Err(submitted.wait().expect_err("it has failed"));
    }
    Ok(submitted)
}

impl Backlog {
    /// Starts all of a thread's work that can start.
    fn advance(&self, thread: ThreadId) {
        let oldest = || self.0.lock().iter().find(|(owner, _)| *owner == thread)?.1.upgrade();
        while let Some(batch) = oldest().filter(|batch| batch.lock().advance()) {
            self.remove(&batch);
        }
    }

    fn remove(&self, batch: &Arc<Mutex<Batch>>) {
        self.0.lock().retain(|(_, known)| known.as_ptr() != Arc::as_ptr(batch));
    }
}

impl Batch {
    /// Starts what it can. Says whether all has been started, and none of it has failed.
    fn advance(&mut self) -> bool {
        loop {
            let is_started = self.next.command == self.commands.len();
            let is_held =
                self.under_way.len() == MAX_UNDER_WAY || self.under_way.iter().any(|(plan, ..)| plan.is_trial);
            if self.cancel.is_cancelled() && (!is_started || self.commands.is_empty()) {
                self.failure.get_or_insert(Error::Cancelled);
            }
            if is_started || is_held || self.failure.is_some() {
                return is_started && self.failure.is_none();
            }
            self.failure = self.start().err();
        }
    }

    /// The commands before one that is refused still start.
    fn start(&mut self) -> Result<()> {
        let (plan, mut steps, refusal) = Plan::new(&self.gpu, &self.meter, &self.commands, &mut self.next);
        let start = Instant::now();
        if self.suits_copy_engine(&steps) {
            // Nothing orders the two engines, so this ends before the thread can submit more.
            steps.retain(|step| !matches!(step, Step::Tick));
            self.gpu.transfer.start(steps)?.wait(&self.cancel)?;
            plan.finish(&self.commands, vec![start.elapsed()], &mut self.times)?;
        } else if !steps.is_empty() {
            self.under_way.push_back((plan, self.gpu.compute.start_for(self.thread, steps)?, start));
        }
        refusal.map_or(Ok(()), Err)
    }

    /// Whether the steps only move many bytes over the bus, and follow nothing that is still under way.
    fn suits_copy_engine(&self, steps: &[Step]) -> bool {
        let bytes = steps.iter().map(|step| match step {
            Step::Copy { from, to } if from.storage.on_host != to.storage.on_host => Some(to.len),
            Step::Tick => Some(0),
            _ => None,
        });
        !Arc::ptr_eq(&self.gpu.transfer, &self.gpu.compute)
            && bytes.sum::<Option<u64>>().is_some_and(|bytes| bytes >= WORTH_THE_COPY_ENGINE)
            && !self.gpu.compute.serves(self.thread)
    }

    /// Waits for the oldest submit, and says whether there was one.
    fn finish_oldest(&mut self) -> Result<bool> {
        let Some((plan, mut submit, start)) = self.under_way.pop_front() else { return Ok(false) };
        submit.wait(&self.cancel)?;
        let intervals = submit.intervals()?.unwrap_or_else(|| vec![start.elapsed()]);
        if let Err(failure) = plan.finish(&self.commands, intervals, &mut self.times) {
            self.failure.get_or_insert(failure);
        }
        Ok(true)
    }
}

impl Submission for Submitted {
    fn wait(self: Box<Self>) -> Result<Vec<Duration>> {
        let mut batch = self.0.lock();
        let (gpu, thread) = (batch.gpu.clone(), batch.thread);
        loop {
            if batch.advance() {
                gpu.backlog.remove(&self.0);
                parking_lot::MutexGuard::unlocked(&mut batch, || gpu.backlog.advance(thread));
            }
            if !batch.finish_oldest()? {
                return batch.failure.take().map_or_else(|| Ok(std::mem::take(&mut batch.times)), Err);
            }
        }
    }

    fn poll_unless(&mut self, has_more: &dyn Fn() -> bool) -> bool {
        let batch = self.0.lock();
        let last = batch.under_way.back().filter(|_| batch.next.command == batch.commands.len());
        last.is_none_or(|(_, submit, _)| submit.poll_unless(has_more))
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        self.0.lock().gpu.backlog.remove(&self.0);
    }
}
