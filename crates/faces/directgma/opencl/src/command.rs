//! A command that the layer carries out, in its place in the driver's queue.
//!
//! It is a barrier, which says that its turn has come, and then another on a user event. A thread waits for the one,
//! does the work and opens the other. So neither `clFinish` nor a later command gets ahead of the work, as they can of
//! an event's callback.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::abi::*;
use crate::buffer::Buffer;
use crate::cancel::{self, Gate};
use crate::copy::{Access, Lock};
use crate::driver::{self, Owned, Queue};
use crate::event::{self, Record};
use crate::probe::is_threadless;
use crate::worker::{self, ALIVE, Failures, Job, Scratch, Worker};

pub struct Command {
    pub queue: Queue,
    pub record: Arc<Record>,
    pub work: Work,
}

pub enum Work {
    Wait(Arc<Buffer>, u32),
    Signal(Arc<Buffer>, u32),
    /// Goes before one of the driver's commands, and says whether a `Send` follows that.
    Fetch(Arc<Transfers>, bool),
    Send(Arc<Transfers>),
}

/// What one of the driver's commands does to copies, and its locks on them from its fetch to its send.
pub struct Transfers {
    accesses: Vec<Access>,
    locks: Mutex<Vec<Lock>>,
}

impl Transfers {
    pub fn new(mut accesses: Vec<Access>) -> Self {
        // All commands lock in one order.
        accesses.sort_by_key(|access| access.buffer.handle);
        Self { accesses, locks: Mutex::default() }
    }

    fn lock(&self) -> Vec<Lock> {
        self.accesses.chunk_by(|a, b| a.buffer.handle == b.buffer.handle).map(|same| same[0].lock()).collect()
    }
}

impl Command {
    /// Returns the event of its end.
    pub fn enqueue(self, waits: &[Handle]) -> Result<Owned> {
        let (queue, worker) = (self.queue, Worker::of(self.queue.handle));
        let _enqueuing = worker.enqueuing.lock();
        let hold = |buffer: &Buffer| Owned::retained_buffer(buffer.handle);
        let held = match &self.work {
            Work::Wait(buffer, _) | Work::Signal(buffer, _) => {
                if let mut failures = worker.failures.lock()
                    && failures.is_known
                    && (!failures.is_stale || matches!(self.work, Work::Wait(..)))
                {
                    *failures = Failures::default();
                }
                vec![hold(buffer)?]
            }
            Work::Fetch(..) if worker::refuses(queue.handle) => {
                return Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            }
            Work::Fetch(transfers, _) | Work::Send(transfers) => {
                transfers.accesses.iter().map(|access| hold(&access.buffer)).collect::<Result<_>>()?
            }
        };
        let earlier: Vec<_> = waits.iter().filter_map(|&event| event::find(event)).collect();
        let start = idle(&queue, waits)?;
        // A bare store to a marker, whose turn has come already, is not worth waking a thread.
        let is_quick = matches!(&self.work, Work::Signal(buffer, _) if buffer.with_copy().is_none());
        if is_threadless(queue.device) || is_quick && is_over(&queue, &start) {
            self.carry_out(&start, &earlier, None, &worker, &mut Scratch::default());
            return Ok(start);
        }
        let (gate, own_worker) = (Gate::new(queue.context)?, worker.clone());
        let end = idle(&queue, &[gate.0.handle, start.handle])?;
        let kept_end = Owned::retained_event(end.handle)?;
        driver::clFlush(queue.handle);
        let job: Job = Box::new(move |scratch| {
            self.carry_out(&start, &earlier, Some(&gate), &own_worker, scratch);
            let _alive = ALIVE.read();
            // In this order, the program's release after `clFinish` is the buffer's last.
            drop((self, held, earlier, start, gate, kept_end));
        });
        if queue.in_order { worker.push(job) } else { worker::spawn(job) }?;
        Ok(end)
    }

    /// `earlier` are the layer's own commands in its wait list.
    fn carry_out(
        &self,
        start: &Owned,
        earlier: &[Arc<Record>],
        gate: Option<&Gate>,
        worker: &Worker,
        scratch: &mut Scratch,
    ) {
        let has_started = start.wait().is_ok();
        if !has_started && cancel::has_happened() {
            // The driver has ended it with the rest, and the program may have heard of that already.
            self.record.failure.get_or_init(|| CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
            return cancel::settle();
        }
        let is_signal = matches!(self.work, Work::Signal(..));
        let is_stale = (self.queue.in_order || is_signal) && worker.failures.lock().is_stale;
        let is_due = has_started && !is_stale && earlier.iter().all(|record| record.failure.get().is_none());
        let result = if is_due { self.run(scratch) } else { Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) };
        let Err(code) = result else { return };
        self.record.failure.get_or_init(|| code);
        if is_signal {
            worker.failures.lock().has_failed = true;
        } else {
            let _alive = ALIVE.read();
            let cancelled = cancel::cancel(self.queue.handle, gate, code, worker::mark_stale);
            cancelled.iter().for_each(|event| event::call_back(event.handle));
        }
    }

    fn run(&self, scratch: &mut Scratch) -> Result {
        let queue = &self.queue;
        let mut exchange = |buffer| {
            let Some(access) = Access::at_marker(buffer) else { return Ok(()) };
            let _lock = access.lock();
            access.send(queue, scratch).and_then(|()| access.fetch(queue, scratch))
        };
        match &self.work {
            Work::Wait(buffer, value) => {
                let waited = buffer.surface.wait(*value);
                waited.map_err(|error| refusal("clEnqueueWaitSignalAMD", CL_OUT_OF_RESOURCES, error))?;
                exchange(buffer)
            }
            Work::Signal(buffer, value) => {
                exchange(buffer)?;
                let written = buffer.surface.signal(*value);
                written.map_err(|error| refusal("clEnqueueWriteSignalAMD", CL_OUT_OF_RESOURCES, error))
            }
            Work::Fetch(transfers, is_sent) => {
                let locks = transfers.lock();
                transfers.accesses.iter().try_for_each(|access| access.fetch(queue, scratch))?;
                if *is_sent {
                    *transfers.locks.lock() = locks;
                }
                Ok(())
            }
            Work::Send(transfers) => {
                let _locks = std::mem::take(&mut *transfers.locks.lock());
                transfers.accesses.iter().try_for_each(|access| access.send(queue, scratch))
            }
        }
    }
}

fn is_over(queue: &Queue, command: &Owned) -> bool {
    driver::clFlush(queue.handle);
    cancel::status(command.handle) == CL_COMPLETE
}

/// A command that does nothing. In an in-order queue, later ones wait for it.
pub fn idle(queue: &Queue, waits: &[Handle]) -> Result<Owned> {
    let (count, list) = (waits.len() as u32, list_of(waits));
    if queue.in_order {
        return cancel::enqueue(queue.handle, waits, |event| {
            driver::clEnqueueBarrierWithWaitList(queue.handle, count, list, event)
        });
    }
    // A marker would wait for all earlier commands: if it has no list, and on PoCL always.
    let scrap = Owned::buffer(queue.context, CL_MEM_READ_WRITE, 1, Pointer::NULL)?;
    // SAFETY: it is one byte, and lasts for ever.
    let zero = unsafe { Pointer::to(&0u8) };
    cancel::enqueue(queue.handle, waits, |event| {
        driver::clEnqueueFillBuffer(queue.handle, scrap.handle, zero, 1, 0, 1, count, list, event)
    })
}
