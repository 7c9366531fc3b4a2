//! Queues: a ring of packets, and a thread of its own that runs them in order.
//!
//! `processor` takes each packet through `translate`, which makes it a device's command, and `pipeline`, which runs
//! commands and then changes markers. `dependency` holds the queue at a packet that waits. A `channel` runs packets
//! the same way, but gets them from across a network.

mod channel;
mod dependency;
mod pipeline;
mod processor;
mod resolver;
mod translate;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::{fmt, thread};

use gpufs_device::Cancel;
use gpufs_limits::Limit;
use gpufs_shm::WaitError;
use gpufs_shm::aql::{MAX_PACKETS, PACKET_BYTES, Producer, RawPacket, Ring};
use parking_lot::{Condvar, Mutex};

pub use self::channel::{Channel, ChannelStatus};
use crate::activity::SETTLE_TIMEOUT;
use crate::bus::Bus;
use crate::clock::Subject;
use crate::error::{Error, Result, check_limit};
use crate::kernel::Kernels;
use crate::object::Header;
use crate::{Port, Shared, footprint};

pub const DEFAULT_QUEUE_PACKETS: u32 = 1024;
/// The ring, the thread's stacks, and those that it runs kernels on.
const MAPPINGS: u64 = 8;
/// What a queue takes besides its packets.
const OVERHEAD_BYTES: usize = 64 << 10;

pub struct Queue {
    pub(crate) header: Header,
    control: Arc<Control>,
    bus: Arc<Bus>,
    /// `None` once deleted.
    producer: Mutex<Option<Arc<Producer>>>,
}

/// What a queue and its thread share. None of it is in shared memory.
#[derive(Default)]
pub(crate) struct Control {
    /// Whether a dispatch with no barrier bit may start before earlier ones have ended.
    overlaps: bool,
    cancel: Cancel,
    /// What was done to the queue, if it was the queue itself that was cancelled and not a shader that it ran.
    cancelled_as: OnceLock<String>,
    completed: AtomicU64,
    /// The markers that it sleeps on.
    awaited: Mutex<Vec<u64>>,
    /// Why it stopped. Locked while its waiters are told, so that whoever reads it finds that done.
    reason: Mutex<Option<StopReason>>,
    stopped: Condvar,
}

impl Control {
    /// Stops the queue for good. The first `how` is the one that its waiters are told.
    pub fn stop(&self, how: impl Into<String>) {
        self.cancelled_as.get_or_init(|| how.into());
        self.cancel.cancel();
    }

    /// Waits, for a bounded time, until a queue that is stopping has told its waiters. Returns what they were told.
    pub fn settle(&self) -> Option<StopReason> {
        let mut reason = self.reason.lock();
        self.stopped.wait_while_for(&mut reason, |reason| reason.is_none(), SETTLE_TIMEOUT);
        reason.clone()
    }
}

pub struct QueueStatus {
    pub packets: u32,
    pub write_index: u64,
    pub read_index: u64,
    pub completed: u64,
    /// The bus addresses of the markers that hold it up.
    pub awaited: Vec<u64>,
    /// Why it stopped, if it has.
    pub reason: Option<StopReason>,
}

#[derive(Clone, Debug)]
pub struct StopReason {
    /// One of these failed. It is empty if no packet is at fault.
    packets: Range<u64>,
    pub cause: String,
    /// Whether a bug was found in a shader: one of its own, or one that it waited for.
    pub is_finding: bool,
}

impl StopReason {
    fn new(cause: impl ToString) -> Self {
        Self { packets: 0..0, cause: cause.to_string(), is_finding: false }
    }

    fn at(packets: Range<u64>, cause: &Error) -> Self {
        let is_finding = matches!(
            cause,
            Error::Device(gpufs_device::Error::Finding(_)) | Error::Dependency { cause: WaitError::Finding(_), .. }
        );
        Self { packets, cause: cause.to_string(), is_finding }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { packets: Range { start, end }, cause, .. } = self;
        match end - start {
            0 => f.write_str(cause),
            1 => write!(f, "packet {start}: {cause}"),
            _ => write!(f, "packets {start} to {}: {cause}", end - 1),
        }
    }
}

impl Queue {
    pub(crate) fn start(
        header: Header,
        packets: u32,
        overlaps: bool,
        port: Arc<Port>,
        kernels: Arc<Kernels>,
    ) -> Result<Self> {
        if !packets.is_power_of_two() || packets > MAX_PACKETS {
            return Err(Error::BadQueueSize(packets));
        }
        check_limit("packets in a queue", packets.into(), port.account.meter(Limit::QueuePackets))?;
        let charges = footprint::of_region(&port.account, OVERHEAD_BYTES + packets as usize * PACKET_BYTES, MAPPINGS)?;
        let system = |what| move |cause| Error::System { what, cause };
        let ring = Arc::new(Ring::create(packets, header.serial).map_err(system("make a queue's ring"))?);
        let (control, producer) =
            (Arc::new(Control { overlaps, ..Control::default() }), Arc::new(Producer::local(ring.clone())));
        let (subject, theirs, bus) = (Subject::new(header.id), control.clone(), port.bus.clone());
        let run = move || {
            processor::run(subject, ring, port, kernels, &theirs);
            drop(charges);
        };
        gpufs_shm::without_signals(|| thread::Builder::new().name("gpufs-queue".into()).spawn(run))
            .map_err(system("start a queue's thread"))?;
        Ok(Self { header, control, bus, producer: Mutex::new(Some(producer)) })
    }

    pub fn status(&self) -> Result<QueueStatus> {
        let producer = self.producer()?;
        let ring = producer.ring();
        // Whoever asks may be wondering about a ring that was overwritten while its thread slept.
        ring.rouse();
        let reason = self.control.reason.lock().clone();
        Ok(QueueStatus {
            packets: ring.size(),
            completed: self.control.completed.load(Relaxed),
            read_index: ring.read_index(),
            write_index: ring.write_index().load(Relaxed),
            awaited: self.control.awaited.lock().clone(),
            reason,
        })
    }

    /// Returns when the packets are in the ring, which may have to wait for room.
    pub fn publish(&self, packets: &[RawPacket], cancel: &Cancel) -> Result<()> {
        let producer = self.producer()?;
        // The ring says so too, but it cannot be believed.
        let call = self.header.activity.begin(cancel);
        let ended = call.cancel.clone();
        let _watch = self.control.cancel.watch(move || ended.cancel());
        let size = producer.ring().size() as usize;
        for (index, part) in packets.chunks(size).enumerate() {
            let outcome = match self.control.cancel.is_cancelled() {
                true => Err(WaitError::Interrupted),
                false => producer.publish(part, None, &call.cancel),
            };
            match outcome {
                Ok(()) => {}
                Err(WaitError::Interrupted) if cancel.is_cancelled() && index == 0 => {
                    return Err(Error::WaitInterrupted);
                }
                Err(WaitError::Interrupted) if cancel.is_cancelled() => {
                    return Err(Error::PartlyPublished(index * size));
                }
                Err(error) => return Err(self.refusal(&error)),
            }
        }
        Ok(())
    }

    pub fn share(&self) -> Result<Option<Shared>> {
        crate::storage::mapping(&self.bus, self.producer()?.ring().region(), true)
    }

    pub(crate) fn control(&self) -> &Control {
        &self.control
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.producer.lock().is_none()
    }

    pub(crate) fn destroy(&self) {
        let _freed_after_unlocking = self.producer.lock().take();
        self.control.stop("it was deleted");
    }

    fn producer(&self) -> Result<Arc<Producer>> {
        self.producer.lock().clone().ok_or_else(|| self.header.deleted())
    }

    fn refusal(&self, error: &WaitError) -> Error {
        match self.control.settle() {
            _ if self.is_deleted() => self.header.deleted(),
            reason => {
                Error::QueueStopped { id: self.header.id, reason: reason.unwrap_or_else(|| StopReason::new(error)) }
            }
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.control.stop("the server has ended");
    }
}
