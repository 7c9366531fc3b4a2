//! The way of each of OpenCL's own commands to the driver.

use std::sync::Arc;

use crate::abi::*;
use crate::cancel;
use crate::command::{Command, Transfers, Work};
use crate::copy::{Access, Effect};
use crate::driver::{self, Queue};
use crate::event::Record;
use crate::worker::{self, Worker};

/// The arguments that all commands have.
pub struct Call<'a> {
    pub queue: Handle,
    pub blocking: u32,
    pub count: u32,
    pub waits: Pointer,
    pub event: Out<'a, Handle>,
}

impl Call<'_> {
    /// `enqueue` calls the driver, with a `blocking`, a wait list and an event.
    pub fn submit(
        self,
        accesses: impl IntoIterator<Item = Option<Access>>,
        enqueue: impl FnOnce(u32, u32, Pointer, Out<Handle>) -> Code,
    ) -> Result {
        let Self { queue, blocking, count, waits: list, event } = self;
        let accesses: Vec<_> = accesses.into_iter().flatten().collect();
        if accesses.is_empty() && !cancel::is_possible() {
            check(enqueue(blocking, count, list, event))?;
            return trusted(queue, blocking);
        }
        // SAFETY: they go together.
        let waits = unsafe { wait_list(count, list) }?;
        let hand_over = |waits: &[Handle]| {
            cancel::enqueue(queue, waits, |event| match worker::refuses(queue) {
                true => CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST,
                false => enqueue(CL_FALSE, waits.len() as u32, list_of(waits), event),
            })
        };
        let (end, record) = if accesses.is_empty() {
            (hand_over(&waits)?, None)
        } else {
            let (queue, worker) = (Queue::of(queue)?, Worker::of(queue));
            if accesses.iter().any(|access| access.buffer.context != queue.context) {
                return Err(CL_INVALID_CONTEXT);
            }
            let writes = accesses.iter().any(|access| access.effect != Effect::Reads);
            let transfers = Arc::new(Transfers::new(accesses));
            // No other thread's fetch may come between these, since it would wait for this one's locks.
            let _enqueuing = worker.enqueuing.lock();
            let fetch = Command { queue, record: Record::new(0, None), work: Work::Fetch(transfers.clone(), writes) };
            let fetched = fetch.enqueue(&waits)?;
            let original = hand_over(&[fetched.handle])?;
            if writes {
                let waits = [original.handle];
                let record = Record::new(ask(driver::clGetEventInfo, waits[0], CL_EVENT_COMMAND_TYPE)?, Some(original));
                (Command { queue, record: record.clone(), work: Work::Send(transfers) }.enqueue(&waits)?, Some(record))
            } else {
                (original, None)
            }
        };
        if blocking != 0 {
            let waited = end.wait();
            trusted(queue, blocking).and(waited)?;
        }
        match (record, event) {
            (Some(record), event) => record.publish(end, event),
            (None, Some(event)) => _ = event.write(end.hand_over()),
            (None, None) => {}
        }
        Ok(())
    }
}

/// A blocking command tells of a failure before it.
fn trusted(queue: Handle, blocking: u32) -> Result {
    if blocking != 0 && worker::report(queue) { Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) } else { Ok(()) }
}
