//! Channels: queues that also make their own buffers and kernels, for a client that waits for no reply.
//!
//! `processor` is a channel's thread. It takes requests from `inbox`, and leaves events in `outbox`. `buffers` and
//! `kernels` hold what it has made, all of which is deleted when it stops.

mod buffers;
mod inbox;
mod kernels;
mod outbox;
mod processor;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread;

use gpufs_device::Cancel;

use self::inbox::Inbox;
use self::outbox::Outbox;
use super::{Control, MAPPINGS, OVERHEAD_BYTES, StopReason};
use crate::clock::Subject;
use crate::error::{Error, Result};
use crate::object::Header;
use crate::{Space, footprint};

/// The most that a channel holds of messages, besides its backlog: two writes, three reads, and what it owes its client.
const MESSAGE_BYTES: usize = 6 << 20;

pub struct Channel {
    pub(crate) header: Header,
    shared: Arc<Shared>,
}

/// What a channel and its thread share.
struct Shared {
    control: Control,
    addresses: Range<u64>,
    inbox: Inbox,
    outbox: Outbox,
    is_deleted: AtomicBool,
}

pub struct ChannelStatus {
    /// Where its client may put buffers.
    pub addresses: Range<u64>,
    pub completed: u64,
    /// Why it stopped, if it has.
    pub reason: Option<StopReason>,
}

impl Channel {
    pub(crate) fn start(header: Header, address_bytes: u64, space: &Arc<Space>) -> Result<Self> {
        let (port, subject) = (space.port().clone(), Subject::new(header.id));
        let charges = footprint::of_region(&port.account, OVERHEAD_BYTES + MESSAGE_BYTES, MAPPINGS)?;
        let reservation = port.bus.reserve(address_bytes)?;
        let shared = Arc::new(Shared {
            control: Control { overlaps: true, ..Control::default() },
            addresses: reservation.addresses.clone(),
            inbox: Inbox::new(&port.account),
            outbox: Outbox::default(),
            is_deleted: AtomicBool::new(false),
        });
        let (space, theirs) = (Arc::downgrade(space), shared.clone());
        let run = move || {
            let reason = processor::run(subject, space, port, &theirs);
            drop((reservation, charges));
            theirs.inbox.close();
            let ending = match theirs.is_deleted.load(SeqCst) {
                true => Error::Deleted { kind: "channel", id: subject.id },
                false => Error::ChannelStopped(reason.cause.clone()),
            };
            theirs.outbox.close(ending.into());
            *theirs.control.reason.lock() = Some(reason);
            theirs.control.stopped.notify_all();
        };
        gpufs_shm::without_signals(|| thread::Builder::new().name("gpufs-channel".into()).spawn(run))
            .map_err(|cause| Error::System { what: "start a channel's thread", cause })?;
        Ok(Self { header, shared })
    }

    pub fn status(&self) -> ChannelStatus {
        let Shared { control, addresses, .. } = &*self.shared;
        let reason = control.reason.lock().clone();
        ChannelStatus { addresses: addresses.clone(), completed: control.completed.load(Relaxed), reason }
    }

    /// Takes whole requests, and never waits. A failure stops the channel, since its client may not be listening for it.
    pub fn send(&self, requests: &[u8]) -> Result<()> {
        self.shared.inbox.push(requests).inspect_err(|cause| self.shared.control.stop(cause.to_string()))
    }

    /// Waits for events, and for the `turn` earlier calls to have had theirs.
    pub fn receive(&self, turn: u64, into: &mut [u8], cancel: &Cancel) -> gpufs_wire::Result<usize> {
        let shared = self.shared.clone();
        let _watch = cancel.watch(move || shared.outbox.wake());
        self.shared.outbox.take(turn, into, cancel)
    }

    pub(crate) fn control(&self) -> &Control {
        &self.shared.control
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.shared.is_deleted.load(SeqCst)
    }

    pub(crate) fn destroy(&self) {
        self.shared.is_deleted.store(true, SeqCst);
        self.shared.control.stop("it was deleted");
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.shared.control.stop("the server has ended");
    }
}
