//! A command that the layer carries out, in its place in the driver's queue.
//!
//! It is a barrier, which says that its turn has come, and then another on a user event. A thread waits for the one,
//! does the work and opens the other. So neither `clFinish` nor a later command gets ahead of the work, as they can of
//! an event's callback.

use std::ops::Range;
use std::sync::Arc;

use crate::abi::*;
use crate::buffer::Buffer;
use crate::driver::{self, Owned, Queue};
use crate::event::{self, Record};
use crate::probe::is_threadless;
use crate::worker::{self, ALIVE, Failures, Job, Scratch, Worker};

pub struct Command {
    /// For messages.
    pub function: &'static str,
    pub queue: Queue,
    pub buffer: Arc<Buffer>,
    pub record: Arc<Record>,
    pub work: Work,
}

pub enum Work {
    /// Waits for the marker, and then brings a copy up to date.
    Wait(u32),
    /// Sends these parts of a copy to the surface, and then perhaps writes the marker.
    Send(Vec<Range<usize>>, Option<u32>),
}

impl Command {
    /// Returns the event of its end.
    pub fn enqueue(self, waits: &[Handle]) -> Result<Owned> {
        let (queue, worker) = (self.queue, Worker::of(self.queue.handle));
        let _enqueuing = worker.enqueuing.lock();
        if let mut failures = worker.failures.lock()
            && failures.is_known
        {
            *failures = Failures::default();
        }
        let earlier: Vec<_> = waits.iter().filter_map(|&event| event::find(event)).collect();
        let (held, start) = (Owned::retained_buffer(self.buffer.handle)?, idle(&queue, waits)?);
        if is_threadless(queue.device) {
            self.carry_out(&start, &earlier, &worker, &mut Scratch::default());
            return Ok(start);
        }
        let (gate, own_worker) = (Gate(Owned::user_event(queue.context)?), worker.clone());
        let end = idle(&queue, &[gate.0.handle, start.handle])?;
        driver::clFlush(queue.handle);
        let job: Job = Box::new(move |scratch| {
            self.carry_out(&start, &earlier, &own_worker, scratch);
            let _alive = ALIVE.read();
            // In this order, the program's release after `clFinish` is the buffer's last.
            drop((self, held, earlier, start, gate));
        });
        if queue.in_order { worker.push(job) } else { worker::spawn(job) }?;
        Ok(end)
    }

    /// `earlier` are the layer's own commands in its wait list.
    fn carry_out(&self, start: &Owned, earlier: &[Arc<Record>], worker: &Worker, scratch: &mut Scratch) {
        let is_due = start.wait().is_ok() && earlier.iter().all(|record| record.failure.get().is_none());
        let result = if is_due { self.run(worker, scratch) } else { Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) };
        if let Err(code) = result {
            self.record.failure.get_or_init(|| code);
            let mut failures = worker.failures.lock();
            failures.has_failed = true;
            failures.is_stale |= matches!(self.work, Work::Wait(_));
        }
    }

    fn run(&self, worker: &Worker, scratch: &mut Scratch) -> Result {
        let surface = &self.buffer.surface;
        match &self.work {
            Work::Wait(value) => {
                surface.wait(*value).map_err(|error| self.failure(error))?;
                if self.buffer.is_copy { self.fetch(scratch) } else { Ok(()) }
            }
            Work::Send(..) if self.queue.in_order && worker.failures.lock().is_stale => {
                Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)
            }
            Work::Send(ranges, value) => {
                ranges.iter().try_for_each(|range| self.send(range, scratch))?;
                value.map_or(Ok(()), |value| surface.signal(value).map_err(|error| self.failure(error)))
            }
        }
    }

    fn fetch(&self, scratch: &mut Scratch) -> Result {
        let Buffer { handle, size, ref surface, .. } = *self.buffer;
        let source = match surface.memory() {
            Some(memory) => memory.as_ptr(),
            None => {
                scratch.staging.resize(size, 0);
                surface.read(0, &mut scratch.staging).map_err(|error| self.failure(error))?;
                scratch.staging.as_mut_ptr()
            }
        };
        let _alive = ALIVE.read();
        // SAFETY: it has `size` bytes, and the call blocks.
        let (queue, source) = (scratch.queue(&self.queue)?, unsafe { Pointer::to(source) });
        check(driver::clEnqueueWriteBuffer(queue, handle, CL_TRUE, 0, size, source, 0, Pointer::NULL, None))?;
        // A blocking write is over once the source is free.
        check(driver::clFinish(queue))
    }

    fn send(&self, range: &Range<usize>, scratch: &mut Scratch) -> Result {
        let Buffer { handle, size, ref surface, .. } = *self.buffer;
        let (offset, len) = (range.start, range.end.min(size).saturating_sub(range.start));
        if len == 0 {
            return Ok(());
        }
        let target = surface.memory().map(|memory| memory.as_ptr().wrapping_add(offset)).unwrap_or_else(|| {
            scratch.staging.resize(len, 0);
            scratch.staging.as_mut_ptr()
        });
        let alive = ALIVE.read();
        // SAFETY: it has `len` bytes, and the call blocks.
        let (queue, target) = (scratch.queue(&self.queue)?, unsafe { Pointer::to(target) });
        check(driver::clEnqueueReadBuffer(queue, handle, CL_TRUE, offset, len, target, 0, Pointer::NULL, None))?;
        drop(alive);
        match surface.memory() {
            Some(_) => Ok(()),
            None => surface.write(offset, &scratch.staging).map_err(|error| self.failure(error)),
        }
    }

    fn failure(&self, error: gpufs_directgma::Error) -> Code {
        refusal(self.function, CL_OUT_OF_RESOURCES, error)
    }
}

/// A user event, which completes when dropped: so a queue goes on even if no thread could be started.
struct Gate(Owned);

impl Drop for Gate {
    fn drop(&mut self) {
        driver::clSetUserEventStatus(self.0.handle, CL_COMPLETE);
    }
}

/// A command that does nothing. In an in-order queue, later ones wait for it.
pub fn idle(queue: &Queue, waits: &[Handle]) -> Result<Owned> {
    // SAFETY: the driver reads that many during the call.
    let list = if waits.is_empty() { Pointer::NULL } else { unsafe { Pointer::to(waits.as_ptr()) } };
    let count = waits.len() as u32;
    if queue.in_order {
        return Owned::event(|event| driver::clEnqueueBarrierWithWaitList(queue.handle, count, list, event));
    }
    // A marker would wait for all earlier commands: if it has no list, and on PoCL always.
    let scrap = Owned::buffer(queue.context, CL_MEM_READ_WRITE, 1, Pointer::NULL)?;
    // SAFETY: it is one byte, and lasts for ever.
    let zero = unsafe { Pointer::to(&0u8) };
    Owned::event(|event| driver::clEnqueueFillBuffer(queue.handle, scrap.handle, zero, 1, 0, 1, count, list, event))
}
