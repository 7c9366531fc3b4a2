//! A queue as HSA sees it.

use std::fmt;
use std::time::Duration;

use gpufs_shm::aql::Producer;

use crate::Result;
use crate::error::Outcome;
use crate::marker::deadline;
use crate::session::Session;

/// The 64 bytes of an AQL packet.
pub type Packet = [u8; 64];

/// A mapped queue's ring, for code that writes HSA's packets in place. Such packets may be mixed with batches.
///
/// [Reserve](Ring::reserve) some slots. Fill all of each but its first 4 bytes, store those with release ordering,
/// and ring the doorbell. The queue waits for the slots that a process reserved last for as long as that process lives.
/// Any other slot that stays empty for five seconds stops it.
#[derive(Clone, Copy)]
pub struct Ring<'a> {
    producer: &'a Producer,
    session: &'a Session,
}

impl<'a> Ring<'a> {
    pub(crate) fn new(producer: &'a Producer, session: &'a Session) -> Self {
        Self { producer, session }
    }

    /// The first slot. The packet with index `i` goes in slot `i % size`.
    pub fn base_address(&self) -> *mut Packet {
        self.producer.ring().base_address()
    }

    /// How many slots there are: a power of two.
    pub fn size(&self) -> u32 {
        self.producer.ring().size()
    }

    /// Takes the next `count` indices, at most `size`, once their slots are free, and returns the first.
    pub fn reserve(&self, count: u32, timeout: Option<Duration>) -> Result<u64> {
        if !(1..=self.size()).contains(&count) {
            return Err(crate::Error::invalid(format_args!("cannot reserve {count} of {} slots", self.size())));
        }
        self.session.check_alive()?;
        let reservation = self
            .producer
            .reserve(count, deadline(timeout), &self.session.gone)
            .lift()
            .map_err(|error| self.session.explain(error))?;
        let first = reservation.indices().start;
        reservation.finish().lift()?;
        Ok(first)
    }

    /// How many packets the server has taken out. They may not have completed.
    pub fn read_index(&self) -> u64 {
        self.producer.ring().read_index()
    }

    /// Tells the server that the packets up to that index are there. It fails if the queue has stopped.
    pub fn ring_doorbell(&self, index: u64) -> Result<()> {
        self.session.check_alive()?;
        self.producer.ring_doorbell(index).lift()
    }
}

impl fmt::Debug for Ring<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Ring").field("size", &self.size()).finish_non_exhaustive()
    }
}
