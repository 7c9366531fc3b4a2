//! Covers scattered places with a few short vectors.

use super::super::Generator;
use super::families::Place;
use crate::target::Isa;

/// Elements that lie side by side. Their number is a power of two.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Chunk {
    pub first: Place,
    pub len: u32,
}

impl Chunk {
    /// Which of its elements, of `size` bytes each, is at a place.
    pub fn index_of(self, place: Place, size: u64) -> Option<u32> {
        let index = place.offset.checked_sub(self.first.offset).filter(|_| place.stretch == self.first.stretch)? / size;
        (index < self.len.into()).then_some(index as u32)
    }

    pub fn is_followed_by(self, next: Chunk, size: u64) -> bool {
        next == Chunk { first: Place { offset: self.first.offset + u64::from(self.len) * size, ..self.first }, ..self }
    }
}

/// A register, as *groups* of lanes within which shuffles are quick.
#[derive(Clone, Copy)]
pub struct Groups {
    pub count: usize,
    /// The gang's lanes in each.
    pub lanes: usize,
    /// The elements that each holds.
    pub len: u32,
}

impl Generator<'_> {
    /// For elements of `size` bytes. AVX2 shuffles each half of a register by itself.
    pub(super) fn groups(&self, size: u64) -> Groups {
        let count = if self.options.isa == Isa::Avx2 && self.gang.lanes > 1 { 2 } else { 1 };
        let lanes = self.gang.lanes as usize / count;
        Groups { count, lanes, len: lanes as u32 * (4 / size as u32).max(1) }
    }
}

/// Chunks of up to `max_len` elements, which stay inside the places' stretches. Only with `gaps` do they hold others.
pub fn cover(places: impl IntoIterator<Item = Place>, size: u64, max_len: u32, gaps: bool) -> Vec<Chunk> {
    let mut places = Vec::from_iter(places);
    places.sort_unstable();
    places.dedup();
    let (mut chunks, mut rest) = (Vec::new(), &places[..]);
    while let Some(&first) = rest.first() {
        let count = |chunk: Chunk| rest.iter().take_while(|place| chunk.index_of(**place, size).is_some()).count();
        let fitted = |len: u32| {
            let excess =
                (first.offset + u64::from(len) * size).saturating_sub(first.stretch.bytes).next_multiple_of(size);
            let chunk = Chunk { first: Place { offset: first.offset.checked_sub(excess)?, ..first }, len };
            (gaps || excess == 0 && count(chunk) == len as usize).then_some(chunk)
        };
        // The shortest of those that hold the most.
        let all = (0..=max_len.ilog2()).rev().filter_map(|bits| fitted(1 << bits));
        let best = all.max_by_key(|chunk| count(*chunk)).expect("one element fits");
        rest = &rest[count(best)..];
        chunks.push(best);
    }
    chunks
}
