//! The end of the ring that packets go into.

use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use crate::{Cancel, Condition, Marker, WaitError, wait_watching};

use crate::aql::lease::{Debt, Ticket};
use crate::aql::packet::{INVALID, PUBLISHED_INVALID};
use crate::aql::{Operation, Packet, RawPacket, Ring, cores};

/// Any number of threads may share one. While the processor is awake and keeps up, no call enters the kernel.
///
/// Once the queue has stopped, calls fail with [`WaitError::Failed`] and the reason.
pub struct Producer {
    ring: Arc<Ring>,
    known_read: AtomicU64,
    /// None in the processor's own process, which cannot die alone.
    ticket: Option<Ticket>,
}

/// Slots that a producer must fill. The processor waits for them for as long as that producer lives.
///
/// Dropping it publishes packets that do nothing in the slots that are left.
pub struct Reservation<'a> {
    producer: &'a Producer,
    unfilled: Range<u64>,
    _debt: Option<Debt<'a>>,
}

impl Producer {
    pub fn from_fd(fd: OwnedFd) -> io::Result<Producer> {
        let (ring, ticket) = (Arc::new(Ring::from_fd(fd)?), Ticket::default());
        ticket.lease(&ring);
        Ok(Producer { known_read: ring.read_index().into(), ring, ticket: Some(ticket) })
    }

    /// For the process that runs the processor.
    pub fn local(ring: Arc<Ring>) -> Producer {
        Producer { known_read: ring.read_index().into(), ring, ticket: None }
    }

    pub fn ring(&self) -> &Ring {
        &self.ring
    }

    /// Publishes packets in order, waiting for room as need be.
    ///
    /// Up to a ring's worth go in together or not at all. More go in parts, and other producers' may come between.
    #[inline]
    pub fn publish(&self, packets: &[RawPacket], deadline: Option<Instant>, cancel: &Cancel) -> Result<(), WaitError> {
        packets.chunks(self.ring.size() as usize).try_for_each(|part| {
            let mut reservation = self.claim(part.len() as u64, deadline, cancel)?;
            part.iter().for_each(|packet| reservation.push(packet));
            reservation.finish()
        })
    }

    /// Reserves the next `count` slots, once they are free.
    ///
    /// # Panics
    /// If the ring has fewer slots than that.
    pub fn reserve(
        &self,
        count: u32,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Result<Reservation<'_>, WaitError> {
        assert!(count <= self.ring.size(), "the ring has fewer than {count} slots");
        let reservation = self.claim(count.into(), deadline, cancel)?;
        if let Some(ticket) = &self.ticket {
            ticket.promise(&self.ring, reservation.indices());
        }
        // The processor keeps an eye on this producer from now on.
        self.ring.shared().ring_doorbell();
        Ok(reservation)
    }

    /// Tells the processor that the packet with that index has been published.
    #[inline]
    pub fn ring_doorbell(&self, index: u64) -> Result<(), WaitError> {
        let doorbell = &self.ring.control().doorbell.0;
        doorbell.value.store(index, Relaxed);
        if self.ticket.is_some() {
            doorbell.core.store(cores::current(), Relaxed);
        }
        if self.ring.shared().ring_doorbell() { Ok(()) } else { Err(self.ring.read_reason()) }
    }

    /// As [`Marker::wait`], but it spins for as long as this queue is quickly taking packets, and ends if it stops.
    #[inline]
    pub fn wait(
        &self,
        marker: &Marker,
        condition: Condition,
        value: i64,
        deadline: Option<Instant>,
        cancel: &Cancel,
    ) -> Result<i64, WaitError> {
        let shared = self.ring.shared();
        let (events, progress) = ([marker.event(), &shared.signals.stopped], || self.ring.read_index());
        wait_watching(&events, deadline, cancel, progress, || {
            let running = shared.is_running();
            marker.poll(condition, value).or_else(|| (!running).then(|| Err(self.ring.read_reason())))
        })?
    }

    #[inline]
    fn claim(&self, count: u64, deadline: Option<Instant>, cancel: &Cancel) -> Result<Reservation<'_>, WaitError> {
        let shared = self.ring.shared();
        while shared.is_running() {
            let debt = self.ticket.as_ref().and_then(|ticket| ticket.borrow(&self.ring));
            if let Some(first) = shared.try_reserve(count, &self.known_read) {
                return Ok(Reservation { producer: self, unfilled: first..first.saturating_add(count), _debt: debt });
            }
            drop(debt);
            shared.wait_for_room(count, deadline, cancel)?;
        }
        Err(self.ring.read_reason())
    }
}

impl Reservation<'_> {
    /// The indices that `push` has not filled yet.
    pub fn indices(&self) -> Range<u64> {
        self.unfilled.clone()
    }

    /// Publishes a packet in the next slot. The processor may start on it at once.
    ///
    /// # Panics
    /// If no slot is left.
    #[inline]
    pub fn push(&mut self, packet: &RawPacket) {
        let mut packet = *packet;
        if packet[0] == INVALID {
            packet[0] = PUBLISHED_INVALID;
        }
        let index = self.unfilled.next().expect("more packets than reserved slots");
        self.producer.ring.shared().fill(index, bytemuck::cast(packet));
    }

    /// Rings the doorbell. Any slots that are left are the caller's to fill, through [`Ring::base_address`].
    ///
    /// Packets that the processor has taken were published, even if one of them has stopped the queue by now.
    #[inline]
    pub fn finish(mut self) -> Result<(), WaitError> {
        self.unfilled.start = self.unfilled.end;
        let (producer, end) = (self.producer, self.unfilled.end);
        match producer.ring_doorbell(end.wrapping_sub(1)) {
            Err(_) if producer.ring.read_index() >= end => Ok(()),
            outcome => outcome,
        }
    }
}

impl Drop for Reservation<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.unfilled.is_empty() {
            let nothing = Packet { barrier: false, ..Packet::new(Operation::BarrierAnd([0; 5])) }.encode();
            self.indices().for_each(|_| self.push(&nothing));
            self.producer.ring.shared().ring_doorbell();
        }
    }
}
