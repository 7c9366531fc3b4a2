//! What a queue's unfinished flights hold: kernarg memory, which is a ring of its own, and objects.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Packet;
use crate::session::Object;

/// Room for this many held objects to a flight is set aside at first. More cost an allocation, once.
const OBJECTS_PER_FLIGHT: usize = 8;

/// Flights are numbered from 1. Positions in kernarg memory only rise, and wrap when they become offsets.
pub struct Ledger {
    /// Room to encode a flight in.
    pub packets: Vec<Packet>,
    sent: u64,
    /// The position at which each unfinished flight's kernargs start, the oldest first.
    starts: VecDeque<u64>,
    max_flights: usize,
    /// The position after the newest flight's kernargs.
    end: u64,
    kernarg_bytes: u64,
    /// Each with the last flight that needs it, in order.
    held: VecDeque<(u64, Arc<Object>)>,
}

pub struct Place {
    pub offset: usize,
    start: u64,
    end: u64,
}

impl Ledger {
    pub fn new(kernarg_bytes: usize, ring_packets: usize, flight_packets: usize) -> Self {
        // More than the ring holds, because the server takes packets out before it runs them.
        let max_flights = 2 * ring_packets;
        Self {
            packets: Vec::with_capacity(flight_packets + 1),
            sent: 0,
            starts: VecDeque::with_capacity(max_flights),
            max_flights,
            end: 0,
            kernarg_bytes: kernarg_bytes as u64,
            held: VecDeque::with_capacity(OBJECTS_PER_FLIGHT * max_flights),
        }
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// A place for the next flight's kernargs, in one piece, or else the number of a flight that must land first.
    pub fn find_room(&self, bytes: usize) -> Result<Place, u64> {
        let (bytes, size) = (bytes as u64, self.kernarg_bytes);
        let start = if self.end % size + bytes > size { self.end.next_multiple_of(size) } else { self.end };
        match self.starts.front() {
            Some(&oldest) if start + bytes - oldest > size || self.starts.len() == self.max_flights => {
                Err(self.oldest())
            }
            _ => Ok(Place { offset: (start % size) as usize, start, end: start + bytes }),
        }
    }

    pub fn record(&mut self, place: Place) {
        self.sent += 1;
        self.starts.push_back(place.start);
        self.end = place.end;
    }

    /// Keeps objects until all flights so far have landed.
    pub fn hold(&mut self, objects: &[Arc<Object>]) {
        self.held.extend(objects.iter().map(|object| (self.sent, object.clone())));
    }

    /// Frees what the flights up to that number held.
    pub fn settle(&mut self, landed: u64) {
        while self.oldest() <= landed && self.starts.pop_front().is_some() {}
        while self.held.front().is_some_and(|&(flight, _)| flight <= landed) {
            self.held.pop_front();
        }
        if self.starts.is_empty() {
            // The start of the memory is the likeliest to be in a cache.
            self.end = 0;
        }
    }

    fn oldest(&self) -> u64 {
        self.sent + 1 - self.starts.len() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unfinished_flights_never_share_kernarg_memory() {
        let (mut ledger, mut random) = (Ledger::new(1000, 4, 1), fastrand::Rng::with_seed(1));
        let mut live = VecDeque::new();
        for _ in 0..20_000 {
            let bytes = random.usize(0..=500) * random.usize(0..=1);
            let landed = match ledger.find_room(bytes) {
                Ok(place) => {
                    let range = place.offset..place.offset + bytes;
                    assert!(range.end <= 1000 && live.len() < 8);
                    let apart =
                        |other: &std::ops::Range<usize>| range.start.max(other.start) >= range.end.min(other.end);
                    assert!(live.iter().all(|(_, other)| apart(other)), "{range:?} meets one of {live:?}");
                    ledger.record(place);
                    live.push_back((ledger.sent(), range));
                    ledger.sent().saturating_sub(random.u64(0..40))
                }
                Err(flight) => {
                    assert_eq!(flight, live[0].0);
                    flight
                }
            };
            ledger.settle(landed);
            live.retain(|&(flight, _)| flight > landed);
        }
    }
}
