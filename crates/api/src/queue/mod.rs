//! Queues.
//!
//! A batch goes out in one or more *flights*. The last packet of each has the barrier bit, and counts the queue's own
//! marker down. So that marker is minus the number of flights that have landed, which tells both when a wait is over
//! and which kernarg memory and objects are free again.

mod distant;
mod ledger;
mod raw;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gpufs_aql::{Operation, Producer};
use gpufs_client::Step;
use gpufs_shm::{Event, WaitError, wait_until};
use parking_lot::{Mutex, MutexGuard};

use self::distant::Distant;
use self::ledger::Ledger;
pub use self::raw::{Packet, Ring};
use crate::batch::Command;
use crate::error::Outcome;
use crate::kernel::MAX_KERNARG_BYTES;
use crate::marker::deadline;
use crate::session::{Object, Session, map};
use crate::{Batch, Buffer, Condition, Device, Error, Marker, Result};

/// A stream of work for a device. Any number of threads may submit to one, and queues run side by side.
///
/// Unless the server is across a network, a queue is shared memory: while it is kept busy, submitting and waiting make
/// no system call and no allocation. A command that fails stops its queue for good, and every call then says why.
/// Dropping a queue abandons the work that is left.
pub struct Queue {
    // The queue goes first, so that it stops before what its packets name is deleted.
    port: Port,
    object: Arc<Object>,
    ledger: Mutex<Ledger>,
    /// Producers take turns by this, which spins for longer than the mutex would before it enters the kernel.
    unlocked: Event,
    kernargs: Buffer<u8>,
    countdown: Marker,
    flight_packets: usize,
}

enum Port {
    Mapped(Producer),
    File(Distant),
}

/// Stands for a submitted batch, and all that came before it on its queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    queue: u64,
    flights: u64,
}

impl Ticket {
    /// For bindings to other languages. The numbers have no meaning of their own.
    pub fn to_raw(self) -> [u64; 2] {
        [self.queue, self.flights]
    }

    /// Undoes [`Ticket::to_raw`].
    pub fn from_raw([queue, flights]: [u64; 2]) -> Self {
        Self { queue, flights }
    }
}

impl Queue {
    pub(crate) fn create(device: &Device, session: &Arc<Session>, packets: u32) -> Result<Self> {
        let object = session.create(format_args!("q {packets}"))?;
        let file = object.directory.open("queue")?;
        let producer = map(&*file, Producer::from_fd)?.map(|(producer, _)| producer);
        let kernargs = device.host_buffer(2 * MAX_KERNARG_BYTES)?;
        // Several flights fit in the ring, so that it need not run dry while the next one waits for room.
        let flight_packets = (packets as usize / 4).clamp(1, 4096);
        Ok(Self {
            port: producer.map_or_else(|| Port::File(Distant::new(file, packets)), Port::Mapped),
            object,
            ledger: Mutex::new(Ledger::new(kernargs.len(), packets as usize, flight_packets)),
            unlocked: Event::default(),
            countdown: kernargs.marker()?,
            kernargs,
            flight_packets,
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
        let locked = wait_until(&[&self.unlocked], None, &session.gone, || self.ledger.try_lock());
        let flights = self.with_ledger(locked.map_err(WaitError::from).lift()?, |ledger| self.send(ledger, batch))?;
        Ok(Ticket { queue: self.countdown.address(), flights })
    }

    /// Waits until the ticket's batch has completed: with no timeout for as long as that takes, with zero not at all.
    pub fn wait(&self, ticket: Ticket, timeout: Option<Duration>) -> Result<()> {
        if ticket.queue != self.countdown.address() || ticket.flights > i64::MAX as u64 {
            return Err(Error::invalid("the ticket is not one of this queue's"));
        }
        self.await_flights(ticket.flights, timeout)?;
        // Whoever holds the ledger now will settle it at a later call.
        if let Some(locked) = self.ledger.try_lock() {
            self.with_ledger(locked, |ledger| ledger.settle(ticket.flights));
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
        if let Port::File(distant) = &self.port {
            distant.note_stop();
        }
        self.object.session.root().command(&format!("stop {}", self.id())).map(drop)
    }

    /// For our own bindings: whether a wait for a marker holds it up now.
    #[doc(hidden)]
    pub fn is_held(&self) -> Result<bool> {
        Ok(self.object.directory.info("waiting_for")?.is_some())
    }

    /// Publishes packets of your own, as docs/queues.md describes them. Keep alive what they name.
    pub fn submit_packets(&self, packets: &[Packet]) -> Result<()> {
        let gone = &self.object.session.gone;
        self.object.session.check_alive()?;
        match &self.port {
            Port::Mapped(producer) => producer.publish(packets, None, gone).lift(),
            Port::File(distant) => distant.send_packets(packets),
        }
    }

    /// The ring itself, to write packets in place. There is none if the server is across a network.
    pub fn ring(&self) -> Option<Ring<'_>> {
        if let Port::Mapped(producer) = &self.port { Some(Ring::new(producer, &self.object.session)) } else { None }
    }

    #[inline]
    fn with_ledger<T>(&self, mut locked: MutexGuard<Ledger>, work: impl FnOnce(&mut Ledger) -> T) -> T {
        let result = work(&mut locked);
        drop(locked);
        self.unlocked.notify();
        result
    }

    /// Returns the number of the batch's last flight.
    fn send(&self, ledger: &mut Ledger, batch: &Batch) -> Result<u64> {
        ledger.settle(self.landed());
        let (mut commands, mut kernargs) = (&batch.commands[..], &batch.kernargs[..]);
        loop {
            let (count, bytes) = self.next_flight(commands);
            self.send_flight(ledger, &commands[..count], &kernargs[..bytes])?;
            (commands, kernargs) = (&commands[count..], &kernargs[bytes..]);
            if commands.is_empty() {
                ledger.hold(&batch.objects);
                return Ok(ledger.sent());
            }
        }
    }

    /// How many of these commands make a flight, and how many kernarg bytes they have.
    fn next_flight(&self, commands: &[Command]) -> (usize, usize) {
        let (mut count, mut bytes) = (0, 0);
        for command in commands.iter().take(self.flight_packets) {
            if bytes + command.kernarg_len > MAX_KERNARG_BYTES {
                break;
            }
            (count, bytes) = (count + 1, bytes + command.kernarg_len);
        }
        (count, bytes)
    }

    fn send_flight(&self, ledger: &mut Ledger, commands: &[Command], kernargs: &[u8]) -> Result<()> {
        let place = loop {
            match ledger.find_room(kernargs.len()) {
                Ok(place) => break place,
                Err(flights) => {
                    self.await_flights(flights, None)?;
                    ledger.settle(flights);
                }
            }
        };
        let address = self.kernargs.bus_address().surface + place.offset as u64;
        encode(commands, address, self.countdown.address(), &mut ledger.packets);
        if let Port::File(distant) = &self.port {
            let kernargs = Step { file: self.kernargs.file(), offset: place.offset as u64, data: kernargs };
            distant.send_flight(kernargs, &ledger.packets)?;
        } else {
            if !kernargs.is_empty() {
                self.kernargs.write(place.offset, kernargs)?;
            }
            self.submit_packets(&ledger.packets)?;
        }
        ledger.record(place);
        Ok(())
    }

    #[inline]
    fn landed(&self) -> u64 {
        match (&self.port, self.countdown.mapped()) {
            (Port::File(distant), _) => distant.landed(),
            (_, marker) => marker.map_or(0, |marker| marker.load().wrapping_neg() as u64),
        }
    }

    #[inline]
    fn await_flights(&self, flights: u64, timeout: Option<Duration>) -> Result<()> {
        let condition = Condition::Below(1 - flights as i64);
        match (&self.port, self.countdown.mapped()) {
            (Port::Mapped(producer), Some(marker)) => {
                let ((comparison, value), gone) = (condition.parts(), &self.object.session.gone);
                producer.wait(marker, comparison, value, deadline(timeout), gone).map(drop).lift()
            }
            (Port::Mapped(_), None) => self.countdown.wait(condition, timeout),
            (Port::File(distant), _) => distant.await_flights(flights, &self.countdown, condition, timeout),
        }
    }
}

/// The packets of a flight whose kernargs lie from `address` on.
fn encode(commands: &[Command], mut address: u64, countdown: u64, packets: &mut Vec<Packet>) {
    let mut placed = |&Command { mut packet, kernarg_len }: &Command| {
        if let Operation::Dispatch { kernarg, .. } | Operation::DispatchIndirect { kernarg, .. } = &mut packet.operation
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
    let last = last.map_or_else(|| gpufs_aql::Packet::new(Operation::BarrierAnd([0; 5])), placed);
    packets.push(last.with_completion(countdown).encode());
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Queue").field("id", &self.object).finish_non_exhaustive()
    }
}
