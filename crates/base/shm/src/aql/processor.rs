//! The end of the ring that packets come out of. It believes nothing that the shared memory says.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

use crate::{Cancel, Unmet, sleep_until, spin_until};

use crate::aql::cores::Mover;
use crate::aql::lease::{Debtor, debtor};
use crate::aql::{RawPacket, Ring};

/// How often the processor asks who owes it a slot, while one is reserved and empty.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// How long a slot may stay empty when no living producer answers for it.
const GRACE: Duration = Duration::from_secs(5);
/// HSA's producers may reserve past the ring's end and then wait, but not this far.
const MAX_BACKLOG: u64 = 1 << 24;
/// Small packets are released more often than a producer that watches for progress gives up spinning.
const MAX_BUNCH: u32 = 32;
const PACKETS_PER_CORE_CHECK: u64 = 256;

/// Why there will be no next packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the wait for a packet was cancelled")]
    Cancelled,
    #[error("the ring's indices or control words were overwritten")]
    Overwritten,
    #[error("packet {0} was reserved by a client that died before it filled the slot")]
    ProducerDied(u64),
    #[error("packet {0} was reserved, and its slot was not filled within {GRACE:?}")]
    NeverFilled(u64),
}

/// A ring has one.
pub struct Processor {
    ring: Arc<Ring>,
    next: u64,
    released: u64,
    mover: Mover,
    has_slept: bool,
}

impl Processor {
    /// For a new ring.
    pub fn new(ring: Arc<Ring>) -> Processor {
        Processor { ring, next: 0, released: 0, mover: Mover::default(), has_slept: false }
    }

    /// The next packet's index and a private copy of it, if it has been published.
    ///
    /// Slots are released in bunches, since producers may be watching the read index, and whenever the ring runs dry.
    #[inline]
    pub fn take(&mut self) -> Option<(u64, RawPacket)> {
        let words = self.ring.shared().take(self.next)?;
        self.next += 1;
        if self.next.is_multiple_of(PACKETS_PER_CORE_CHECK) {
            self.avoid_producer();
        }
        if self.next - self.released > u64::from((self.ring.size() / 8).min(MAX_BUNCH))
            || !self.ring.shared().is_published(self.next)
        {
            self.release();
        }
        Some((self.next - 1, bytemuck::cast(words)))
    }

    /// Lets producers have the slots of the packets taken so far.
    #[inline]
    pub fn release(&mut self) {
        if self.released != self.next {
            self.released = self.next;
            self.ring.shared().release(self.next);
        }
    }

    /// Whether the next packet has been published.
    #[inline]
    pub fn has_packet(&self) -> bool {
        self.ring.shared().is_published(self.next)
    }

    /// Whether the next packet is published within a fraction of a millisecond.
    #[inline]
    pub fn spin(&mut self) -> bool {
        if std::mem::take(&mut self.has_slept) {
            self.avoid_producer();
        }
        let shared = self.ring.shared();
        spin_until(None, || shared.is_published(self.next).then_some(())).is_some()
    }

    /// Returns when the next packet has been published. With nothing reserved it uses no CPU.
    pub fn sleep(&mut self, cancel: &Cancel) -> Result<(), Fault> {
        self.has_slept = true;
        let shared = self.ring.shared();
        shared.sleep_for_packet(self.next, cancel, || self.backlog() != Ok(0)).or(Err(Fault::Cancelled))?;
        if shared.is_published(self.next) { Ok(()) } else { self.wait_for_reserved(cancel) }
    }

    /// Stops the queue for good, shows `left` the packets in the ring, and then wakes its producers with the reason.
    pub fn stop(self, reason: &crate::WaitError, left: impl FnOnce(&[RawPacket])) {
        self.ring.control().reason.write_failure(reason);
        self.ring.shared().stop(|packets| left(bytemuck::cast_slice(&packets)));
    }

    fn avoid_producer(&mut self) {
        self.mover.avoid(self.ring.control().doorbell.0.core.load(Relaxed));
    }

    #[cold]
    fn wait_for_reserved(&self, cancel: &Cancel) -> Result<(), Fault> {
        let shared = self.ring.shared();
        let published = || shared.is_published(self.next).then_some(());
        let mut last_answered = Instant::now();
        loop {
            self.backlog()?;
            match sleep_until(&[&shared.signals.doorbell], Some(Instant::now() + CHECK_INTERVAL), cancel, published) {
                Ok(()) => return Ok(()),
                Err(Unmet::Interrupted) => return Err(Fault::Cancelled),
                Err(Unmet::TimedOut) => {}
            }
            // A producer fills its slots before it clears its debt, so the slot is looked at after the leases.
            match debtor(&self.ring, self.next) {
                _ if published().is_some() => return Ok(()),
                Debtor::Living => last_answered = Instant::now(),
                Debtor::Dead => return Err(Fault::ProducerDied(self.next)),
                Debtor::Unknown if last_answered.elapsed() >= GRACE => return Err(Fault::NeverFilled(self.next)),
                Debtor::Unknown => {}
            }
        }
    }

    /// How many slots are reserved and not yet taken, if the control words make sense.
    fn backlog(&self) -> Result<u64, Fault> {
        let ring = &self.ring;
        let backlog = ring.write_index().load(SeqCst).wrapping_sub(self.next);
        let intact = ring.control().has_magic() && ring.shared().is_running() && ring.read_index() == self.released;
        if intact && backlog <= MAX_BACKLOG { Ok(backlog) } else { Err(Fault::Overwritten) }
    }
}
