//! The steps of a dispatch, and their sharing out in chunks.

use std::sync::atomic::{AtomicU64, Ordering};

/// A chunk is this fraction of a thread's fair share of what is left, so chunks shrink and all threads end together.
const CHUNKS_PER_SHARE: u64 = 4;
/// They stop shrinking at this fraction of a thread's share of the whole, where taking one would cost more than it saves.
const SMALLEST_PER_SHARE: u64 = 64;
/// Long enough to stream through memory, and short enough that a grid whose work is all at its start still spreads.
const LARGEST_CHUNK: u64 = 1024;

/// Consecutive steps; x counts fastest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Chunk {
    pub first: [u32; 3],
    pub count: u64,
}

/// Keeps a value that threads write off the cache lines, fetched in pairs, of what they only read.
#[derive(Default)]
#[repr(align(128))]
pub struct Apart<T>(pub T);

pub struct Grid {
    size: [u32; 3],
    steps: u64,
    threads: u64,
    largest_chunk: u64,
    next: Apart<AtomicU64>,
}

impl Grid {
    /// No axis is 0. A grid of over 2^64 steps counts as that many, since neither can end but by being cancelled.
    pub fn new(size: [u32; 3], threads: usize) -> Grid {
        let steps = size.iter().fold(1, |steps: u64, &axis| steps.saturating_mul(axis.into()));
        Grid { size, steps, threads: threads as u64, largest_chunk: LARGEST_CHUNK, next: Apart::default() }
    }

    /// For steps that may wait for each other. None then lies in a chunk behind one that waits for it.
    pub fn one_by_one(self) -> Grid {
        Grid { largest_chunk: 1, ..self }
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Each step is given out once.
    pub fn take(&self) -> Option<Chunk> {
        let smallest = (self.steps / self.threads / SMALLEST_PER_SHARE).max(1);
        let count = |next: u64| {
            let left = self.steps - next;
            (left / self.threads / CHUNKS_PER_SHARE).max(smallest).min(self.largest_chunk).min(left)
        };
        let advance = |next| (next < self.steps).then(|| next + count(next));
        let first = self.next.0.fetch_update(Ordering::SeqCst, Ordering::SeqCst, advance).ok()?;
        let [width, height, _] = self.size.map(u64::from);
        let position = [first % width, first / width % height, first / width / height];
        Some(Chunk { first: position.map(|axis| axis as u32), count: count(first) })
    }

    /// Gives out no more.
    pub fn close(&self) {
        self.next.0.store(self.steps, Ordering::SeqCst);
    }

    /// Closes it if it has given out nothing, and says whether it did.
    pub fn close_if_untouched(&self) -> bool {
        self.next.0.compare_exchange(0, self.steps, Ordering::SeqCst, Ordering::SeqCst).is_ok()
    }

    pub fn is_closed(&self) -> bool {
        self.next.0.load(Ordering::SeqCst) == self.steps
    }
}

impl Chunk {
    /// Its steps, in a grid of that size.
    pub fn positions(self, size: [u32; 3]) -> impl Iterator<Item = [u32; 3]> {
        let following = move |&[x, y, z]: &[u32; 3]| {
            Some(match (x + 1 < size[0], y + 1 < size[1]) {
                (true, _) => [x + 1, y, z],
                (false, true) => [0, y + 1, z],
                (false, false) => [0, 0, z + 1],
            })
        };
        std::iter::successors(Some(self.first), following).take(self.count as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_shrink_and_cover_the_grid_once() {
        for (size, threads) in [([1, 1, 1], 8), ([7, 5, 3], 1), ([1, 1, 100], 3), ([300, 41, 2], 4)] {
            let grid = Grid::new(size, threads);
            let chunks: Vec<_> = std::iter::from_fn(|| grid.take()).collect();
            assert!(chunks.is_sorted_by(|earlier, later| earlier.count >= later.count));
            let all = (0..size[2]).flat_map(|z| (0..size[1]).flat_map(move |y| (0..size[0]).map(move |x| [x, y, z])));
            assert!(chunks.iter().flat_map(|chunk| chunk.positions(size)).eq(all));
            assert!(grid.is_closed());
        }
    }

    #[test]
    fn the_largest_grids_do_not_overflow() {
        const MAX: u32 = u32::MAX;
        for size in [[MAX, MAX, 1], [1, MAX, MAX], [MAX, 1, MAX]] {
            let grid = Grid::new(size, usize::MAX);
            grid.next.0.store(grid.steps - 1, Ordering::SeqCst);
            assert!(grid.take().unwrap().positions(size).eq([size.map(|axis| axis - 1)]));
            assert_eq!(grid.take(), None);
        }
        assert_eq!(Grid::new([MAX; 3], 2).take(), Some(Chunk { first: [0; 3], count: LARGEST_CHUNK }));
    }
}
