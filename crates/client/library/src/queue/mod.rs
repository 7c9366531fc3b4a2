//! Queues.
//!
//! A batch goes out in one or more *chunks*. The last packet of each has the barrier bit, and counts the queue's own
//! marker down. So that marker is minus the number of chunks that have completed, which tells both when a wait is over
//! and which kernarg memory and objects are free again.

mod pending;
mod raw;
mod remote;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::client::Step;
use gpufs_shm::aql::{Operation, Producer};
use gpufs_shm::{Event, WaitError, wait_until};
use parking_lot::{Mutex, MutexGuard};

use self::pending::Pending;
pub use self::raw::{Packet, Ring};
use self::remote::Remote;
use crate::batch::Command;
use crate::error::Outcome;
use crate::kernel::MAX_KERNARG_BYTES;
use crate::marker::deadline;
use crate::session::{Object, map};
use crate::{Batch, Buffer, Condition, Device, Error, ErrorKind, Marker, Result};

/// A stream of work for a device. Any number of threads may submit to one, and queues run side by side.
///
/// Unless the server is across a network, a queue is shared memory: while it is kept busy, submitting and waiting make
/// no system call and no allocation. A command that fails stops its queue for good, and every call then says why.
/// Dropping a queue abandons the work that is left.
pub struct Queue {
    // The queue goes first, so that it stops before what its packets name is deleted.
    transport: Transport,
    object: Arc<Object>,
    pending: Mutex<Pending>,
    /// Producers take turns by this, which spins for longer than the mutex would before it enters the kernel.
    unlocked: Event,
    kernargs: Buffer<u8>,
    countdown: Marker,
    chunk_packets: usize,
}

enum Transport {
    Mapped(Producer),
    File(Remote),
}

/// Stands for a submitted batch, and all that came before it on its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    queue: u64,
    chunks: u64,
}

impl Ticket {
    /// For bindings to other languages. The numbers have no meaning of their own.
    pub fn to_raw(self) -> [u64; 2] {
        [self.queue, self.chunks]
    }

    /// Undoes [`Ticket::to_raw`].
    pub fn from_raw([queue, chunks]: [u64; 2]) -> Self {
        Self { queue, chunks }
    }
}

impl Queue {
    /// `mode` ends the command.
    pub(crate) fn create(device: &Device, packets: u32, mode: &str) -> Result<Self> {
        let object = device.session.create(format_args!("q {packets}{mode}"))?;
        let file = object.directory.open("queue")?;
        let producer = map(&*file, Producer::from_fd)?.map(|(producer, _)| producer);
        let kernargs = device.host_buffer(2 * MAX_KERNARG_BYTES)?;
        // Several chunks fit in the ring, so that it need not run dry while the next one waits for room.
        let chunk_packets = (packets as usize / 4).clamp(1, 4096);
        Ok(Self {
            transport: producer.map_or_else(|| Transport::File(Remote::new(file, packets)), Transport::Mapped),
            object,
            pending: Mutex::new(Pending::new(kernargs.len(), packets as usize, chunk_packets)),
            unlocked: Event::default(),
            countdown: kernargs.marker()?,
            kernargs,
            chunk_packets,
        })
    }

    /// The name of its directory in the file tree.
    pub fn id(&self) -> u32 {
        self.object.id
    }

    /// Adds a batch's commands, with no other batch's between them. It blocks only while the queue is full.
    ///
    /// The queue keeps what they name alive, until a later `submit` or `wait` finds that they have completed.
    pub fn submit(&self, batch: &Batch) -> Result<Ticket> {
        let session = &self.object.session;
        session.check_alive()?;
        if batch.objects.iter().any(|object| !Arc::ptr_eq(&object.session, session)) {
            return Err(Error::invalid("the batch names something of another connection; reach it through a window"));
        }
        let locked = wait_until(&[&self.unlocked], None, &session.gone, || self.pending.try_lock());
        let chunks = self.with_pending(
            locked.map_err(WaitError::from).lift().map_err(|error| session.explain(error))?,
            |pending| self.send(pending, batch),
        )?;
        Ok(Ticket { queue: self.countdown.address(), chunks })
    }

    /// Waits until the ticket's batch has completed: with no timeout for as long as that takes, with zero not at all.
    pub fn wait(&self, ticket: Ticket, timeout: Option<Duration>) -> Result<()> {
        if ticket.queue != self.countdown.address() || ticket.chunks > i64::MAX as u64 {
            return Err(Error::invalid("the ticket is not one of this queue's"));
        }
        self.await_chunks(ticket.chunks, timeout)?;
        // Whoever holds `pending` now will retire it at a later call.
        if let Some(locked) = self.pending.try_lock() {
            self.with_pending(locked, |pending| pending.retire(ticket.chunks));
        }
        Ok(())
    }

    /// Submits a batch, and waits for it.
    pub fn run(&self, batch: &Batch) -> Result<()> {
        self.wait(self.submit(batch)?, None)
    }

    /// Waits for all that has been submitted so far, raw packets included.
    pub fn finish(&self) -> Result<()> {
        self.run(&Batch::new())
    }

    /// Stops the queue for good: it cancels what runs, drops what has not begun, and ends all waits for them.
    pub fn stop(&self) -> Result<()> {
        if let Transport::File(remote) = &self.transport {
            remote.note_stop();
        }
        self.object.session.root().command(&format!("stop {}", self.id())).map(drop)
    }

    /// For our own bindings: whether a wait for a marker holds it up now.
    #[doc(hidden)]
    pub fn is_held(&self) -> Result<bool> {
        Ok(self.object.directory.info("waiting_for")?.is_some())
    }

    /// For our own bindings, whose users may know of no queue: a failure's sentence without the queue and the packet.
    #[doc(hidden)]
    pub fn cause_of(&self, error: Error) -> Error {
        let has_stopped = matches!(error.kind(), ErrorKind::Stopped | ErrorKind::Finding);
        match has_stopped.then(|| self.object.directory.info("cause")) {
            Some(Ok(Some(cause))) => error.reworded(cause),
            _ => error,
        }
    }

    /// For our Vulkan driver: why a mapped queue has stopped, if it has. It makes no system call.
    #[doc(hidden)]
    pub fn failure(&self) -> Option<Error> {
        let Transport::Mapped(producer) = &self.transport else { return None };
        producer.ring().stop_reason().map(crate::error::Cause::into_error)
    }

    /// For our Vulkan driver: whether all its batches are known to have completed. It never waits.
    #[doc(hidden)]
    pub fn is_idle(&self) -> bool {
        let all_done = |locked| self.with_pending(locked, |pending| pending.sent() == self.completed());
        self.pending.try_lock().is_some_and(all_done)
    }

    /// For our Vulkan driver: lets go of what the commands that have completed named.
    #[doc(hidden)]
    pub fn retire(&self) {
        if let Some(locked) = self.pending.try_lock() {
            self.with_pending(locked, |pending| pending.retire(self.completed()));
        }
    }

    /// Publishes packets of your own, as docs/queues.md describes them. Keep alive what they name.
    pub fn submit_packets(&self, packets: &[Packet]) -> Result<()> {
        let gone = &self.object.session.gone;
        self.object.session.check_alive()?;
        match &self.transport {
            Transport::Mapped(producer) => {
                producer.publish(packets, None, gone).lift().map_err(|error| self.object.session.explain(error))
            }
            Transport::File(remote) => remote.send_packets(packets),
        }
    }

    /// The ring itself, to write packets in place. There is none if the server is across a network.
    pub fn ring(&self) -> Option<Ring<'_>> {
        if let Transport::Mapped(producer) = &self.transport {
            Some(Ring::new(producer, &self.object.session))
        } else {
            None
        }
    }

    #[inline]
    fn with_pending<T>(&self, mut locked: MutexGuard<Pending>, work: impl FnOnce(&mut Pending) -> T) -> T {
        let result = work(&mut locked);
        drop(locked);
        self.unlocked.notify();
        result
    }

    /// Returns the number of the batch's last chunk.
    fn send(&self, pending: &mut Pending, batch: &Batch) -> Result<u64> {
        pending.retire(self.completed());
        let (mut commands, mut kernargs) = (&batch.commands[..], &batch.kernargs[..]);
        loop {
            let (count, bytes) = self.next_chunk(commands);
            self.send_chunk(pending, &commands[..count], &kernargs[..bytes])?;
            (commands, kernargs) = (&commands[count..], &kernargs[bytes..]);
            if commands.is_empty() {
                pending.hold(&batch.objects);
                return Ok(pending.sent());
            }
        }
    }

    /// How many of these commands make a chunk, and how many kernarg bytes they have.
    fn next_chunk(&self, commands: &[Command]) -> (usize, usize) {
        let (mut count, mut bytes) = (0, 0);
        for command in commands.iter().take(self.chunk_packets) {
            if bytes + command.kernarg_len > MAX_KERNARG_BYTES {
                break;
            }
            (count, bytes) = (count + 1, bytes + command.kernarg_len);
        }
        (count, bytes)
    }

    fn send_chunk(&self, pending: &mut Pending, commands: &[Command], kernargs: &[u8]) -> Result<()> {
        let place = loop {
            match pending.find_room(kernargs.len()) {
                Ok(place) => break place,
                Err(chunks) => {
                    self.await_chunks(chunks, None)?;
                    pending.retire(chunks);
                }
            }
        };
        let address = self.kernargs.bus_address().surface + place.offset as u64;
        encode(commands, address, self.countdown.address(), &mut pending.packets);
        if let Transport::File(remote) = &self.transport {
            let kernargs = Step { file: self.kernargs.file(), offset: place.offset as u64, data: kernargs };
            remote.send_chunk(kernargs, &pending.packets)?;
        } else {
            if !kernargs.is_empty() {
                self.kernargs.write(place.offset, kernargs)?;
            }
            self.submit_packets(&pending.packets)?;
        }
        pending.record(place);
        Ok(())
    }

    #[inline]
    fn completed(&self) -> u64 {
        match (&self.transport, self.countdown.mapped()) {
            (Transport::File(remote), _) => remote.completed(),
            (_, marker) => marker.map_or(0, |marker| marker.load().wrapping_neg() as u64),
        }
    }

    #[inline]
    fn await_chunks(&self, chunks: u64, timeout: Option<Duration>) -> Result<()> {
        let condition = Condition::Below(1 - chunks as i64);
        match (&self.transport, self.countdown.mapped()) {
            (Transport::Mapped(producer), Some(marker)) => {
                let ((comparison, value), gone) = (condition.parts(), &self.object.session.gone);
                producer
                    .wait(marker, comparison, value, deadline(timeout), gone)
                    .map(drop)
                    .lift()
                    .map_err(|error| self.object.session.explain(error))
            }
            (Transport::Mapped(_), None) => self.countdown.wait(condition, timeout),
            (Transport::File(remote), _) => remote.await_chunks(chunks, &self.countdown, condition, timeout),
        }
    }
}

/// The packets of a chunk whose kernargs lie from `address` on.
fn encode(commands: &[Command], mut address: u64, countdown: u64, packets: &mut Vec<Packet>) {
    let mut placed = |&Command { mut packet, kernarg_len }: &Command| {
        if let Operation::Dispatch { kernarg, .. }
        | Operation::DispatchIndirect { kernarg, .. }
        | Operation::Copy { source: kernarg, .. } = &mut packet.operation
            && kernarg_len > 0
        {
            *kernarg = address;
            address += kernarg_len as u64;
        }
        packet
    };
    let (body, last) = match commands.split_last() {
        Some((last, body)) if last.packet.barrier && last.packet.completion == 0 => (body, Some(last)),
        _ => (commands, None),
    };
    packets.clear();
    packets.extend(body.iter().map(|command| placed(command).encode()));
    let last = last.map_or_else(|| gpufs_shm::aql::Packet::new(Operation::BarrierAnd([0; 5])), placed);
    packets.push(last.with_completion(countdown).encode());
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Queue").field("id", &self.object).finish_non_exhaustive()
    }
}
