//! Ends the commands behind a failed wait, by failing the user event that holds them up.
//!
//! OpenCL leaves much of that to the driver. PoCL frees a terminated event that others still point to, never starts or
//! ends a command whose wait list has failed already, and calls no callbacks. So while a wait is under way the layer
//! keeps each command's event, and nothing is enqueued during a cancellation. NVIDIA's driver terminates commands later,
//! on a thread of its own, so the layer works out which those will be.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use parking_lot::{Mutex, ReentrantMutex};

use crate::abi::*;
use crate::driver::{self, Owned, Queue};

/// Held to enqueue and to cancel. A callback may enqueue during either.
static ORDER: ReentrantMutex<()> = ReentrantMutex::new(());
static OPEN_GATES: AtomicUsize = AtomicUsize::new(0);
static HAS_HAPPENED: AtomicBool = AtomicBool::new(false);
/// The commands that may be behind a gate.
static PENDING: Mutex<VecDeque<Kept>> = Mutex::new(VecDeque::new());
static CANCELLED: Mutex<Vec<Kept>> = Mutex::new(Vec::new());

struct Kept {
    /// Its place among all commands.
    number: usize,
    queue: Queue,
    event: Owned,
    waits: Vec<Owned>,
}

/// A user event, which completes when dropped: so a queue goes on even if no thread could be started.
pub struct Gate(pub Owned);

impl Gate {
    pub fn new(context: Handle) -> Result<Self> {
        Owned::user_event(context).map(Self).inspect(|_| _ = OPEN_GATES.fetch_add(1, SeqCst))
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        if status(self.0.handle) > CL_COMPLETE {
            driver::clSetUserEventStatus(self.0.handle, CL_COMPLETE);
        }
        let mut pending = PENDING.lock();
        let _unneeded = (OPEN_GATES.fetch_sub(1, SeqCst) == 1).then(|| std::mem::take(&mut *pending));
        drop(pending);
    }
}

/// The driver's. What is no event is left for the driver to refuse.
pub fn status(event: Handle) -> Code {
    ask(driver::clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS).unwrap_or(CL_COMPLETE)
}

pub fn has_happened() -> bool {
    HAS_HAPPENED.load(SeqCst)
}

/// Whether a command that is enqueued now could be behind a failure.
pub fn is_possible() -> bool {
    OPEN_GATES.load(SeqCst) > 0 || has_happened()
}

/// Returns once no cancellation is under way.
pub fn settle() {
    drop(has_happened().then(|| ORDER.lock()));
}

/// Hands a command to the driver, unless an event in its wait list has failed or will. `enqueue` must not block.
pub fn enqueue(queue: Handle, waits: &[Handle], enqueue: impl FnOnce(Out<Handle>) -> Code) -> Result<Owned> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let _order = ORDER.lock();
    let is_cancelled = |event| CANCELLED.lock().iter().any(|kept| kept.event.handle == event);
    if has_happened() && waits.iter().any(|&event| status(event) < CL_COMPLETE || is_cancelled(event)) {
        return Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
    }
    let event = Owned::event(enqueue)?;
    if OPEN_GATES.load(SeqCst) > 0 {
        let waits = waits.iter().map(|&event| Owned::retained_event(event)).collect::<Result<_>>()?;
        let (number, queue) = (COUNT.fetch_add(1, SeqCst), Queue::of(queue)?);
        let kept = Kept { number, queue, event: Owned::retained_event(event.handle)?, waits };
        let mut pending = PENDING.lock();
        // Looking at two for each that is added gets round them all, however long the oldest takes.
        let mut over = Vec::new();
        for _ in 0..pending.len().min(2) {
            match pending.pop_front() {
                Some(older) if status(older.event.handle) > CL_COMPLETE => pending.push_back(older),
                older => over.extend(older),
            }
        }
        pending.push_back(kept);
        drop(pending);
    }
    Ok(event)
}

/// Fails a gate of this queue. `mark` is told each queue that has lost a command. Returns the events of those commands.
pub fn cancel(queue: Handle, gate: Option<&Gate>, code: Code, mark: impl Fn(Handle)) -> Vec<Owned> {
    let _order = ORDER.lock();
    HAS_HAPPENED.store(true, SeqCst);
    mark(queue);
    gate.map(|gate| driver::clSetUserEventStatus(gate.0.handle, code));
    let pending = std::mem::take(&mut *PENDING.lock());
    let (cancelled, rest) = split_at_failure(pending.into(), gate);
    PENDING.lock().extend(rest);
    cancelled.iter().for_each(|kept| mark(kept.queue.handle));
    let events = cancelled.iter().flat_map(|kept| Owned::retained_event(kept.event.handle)).collect();
    CANCELLED.lock().extend(cancelled);
    events
}

/// The commands that have failed or are behind the gate, and the rest.
fn split_at_failure(mut commands: Vec<Kept>, gate: Option<&Gate>) -> (Vec<Kept>, Vec<Kept>) {
    let (mut events, mut queues) = (BTreeSet::from_iter(gate.map(|gate| gate.0.handle)), BTreeSet::new());
    commands.sort_by_key(|kept| kept.number);
    commands.into_iter().partition(|Kept { queue, event, waits, .. }| {
        let is_behind = queues.contains(&queue.handle) || waits.iter().any(|event| events.contains(&event.handle));
        if is_behind {
            events.insert(event.handle);
            queues.extend(queue.in_order.then_some(queue.handle));
        }
        is_behind || status(event.handle) < CL_COMPLETE
    })
}

/// Lets go of a finished queue's cancelled commands, where nothing that they waited for is still to come.
pub fn release(queue: Handle) {
    if has_happened() {
        let is_over = |event: &Owned| status(event.handle) <= CL_COMPLETE;
        let is_free = |kept: &mut Kept| kept.queue.handle == queue && kept.waits.iter().all(is_over);
        let _released: Vec<_> = CANCELLED.lock().extract_if(.., is_free).collect();
    }
}
