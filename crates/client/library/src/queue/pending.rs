//! What a queue's unfinished chunks hold: kernarg memory, which is a ring of its own, and objects.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Packet;
use crate::session::Object;

/// Room for this many held objects to a chunk is set aside at first. More cost an allocation, once.
const OBJECTS_PER_CHUNK: usize = 8;

/// Chunks are numbered from 1. Positions in kernarg memory only rise, and wrap when they become offsets.
pub struct Pending {
    /// Room to encode a chunk in.
    pub packets: Vec<Packet>,
    sent: u64,
    /// The position at which each unfinished chunk's kernargs start, the oldest first.
    starts: VecDeque<u64>,
    max_chunks: usize,
    /// The position after the newest chunk's kernargs.
    end: u64,
    kernarg_bytes: u64,
    /// Each with the last chunk that needs it, in order.
    held: VecDeque<(u64, Arc<Object>)>,
}

pub struct Place {
    pub offset: usize,
    start: u64,
    end: u64,
}

impl Pending {
    pub fn new(kernarg_bytes: usize, ring_packets: usize, chunk_packets: usize) -> Self {
        // More than the ring holds, because the server takes packets out before it runs them.
        let max_chunks = 2 * ring_packets;
        Self {
            packets: Vec::with_capacity(chunk_packets + 1),
            sent: 0,
            starts: VecDeque::with_capacity(max_chunks),
            max_chunks,
            end: 0,
            kernarg_bytes: kernarg_bytes as u64,
            held: VecDeque::with_capacity(OBJECTS_PER_CHUNK * max_chunks),
        }
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    /// A place for the next chunk's kernargs, in one piece, or else the number of a chunk that must complete first.
    pub fn find_room(&self, bytes: usize) -> Result<Place, u64> {
        let (bytes, size) = (bytes as u64, self.kernarg_bytes);
        let start = if self.end % size + bytes > size { self.end.next_multiple_of(size) } else { self.end };
        match self.starts.front() {
            Some(&oldest) if start + bytes - oldest > size || self.starts.len() == self.max_chunks => {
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

    /// Keeps objects until all chunks so far have completed.
    pub fn hold(&mut self, objects: &[Arc<Object>]) {
        self.held.extend(objects.iter().map(|object| (self.sent, object.clone())));
    }

    /// Frees what the chunks up to that number held.
    pub fn retire(&mut self, completed: u64) {
        while self.oldest() <= completed && self.starts.pop_front().is_some() {}
        while self.held.front().is_some_and(|&(chunk, _)| chunk <= completed) {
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
    fn unfinished_chunks_never_share_kernarg_memory() {
        let (mut pending, mut random) = (Pending::new(1000, 4, 1), fastrand::Rng::with_seed(1));
        let mut live = VecDeque::new();
        for _ in 0..20_000 {
            let bytes = random.usize(0..=500) * random.usize(0..=1);
            let completed = match pending.find_room(bytes) {
                Ok(place) => {
                    let range = place.offset..place.offset + bytes;
                    assert!(range.end <= 1000 && live.len() < 8);
                    let apart =
                        |other: &std::ops::Range<usize>| range.start.max(other.start) >= range.end.min(other.end);
                    assert!(live.iter().all(|(_, other)| apart(other)), "{range:?} meets one of {live:?}");
                    pending.record(place);
                    live.push_back((pending.sent(), range));
                    pending.sent().saturating_sub(random.u64(0..40))
                }
                Err(chunk) => {
                    assert_eq!(chunk, live[0].0);
                    chunk
                }
            };
            pending.retire(completed);
            live.retain(|&(chunk, _)| chunk > completed);
        }
    }
}
