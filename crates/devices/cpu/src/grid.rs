//! The steps of a dispatch, and their sharing out in chunks.
//!
//! Each thread starts on a *share* of its own, the same in every dispatch, so that it finds in its cache what it last
//! wrote. Then it helps with the others' shares.

use std::sync::atomic::{AtomicU64, Ordering};

/// A chunk is this fraction of what is left of a share, so chunks shrink and all threads end together.
const CHUNKS_PER_SHARE: u64 = 4;
/// They stop shrinking at this fraction of the whole share, where taking one would cost more than it saves.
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
    pub steps: u64,
    smallest_chunk: u64,
    largest_chunk: u64,
    shares: Vec<Apart<Share>>,
}

struct Share {
    next: AtomicU64,
    end: u64,
}

impl Grid {
    /// No axis is 0. A grid of over 2^64 steps counts as that many, since neither can end but by being cancelled.
    pub fn new(size: [u32; 3], threads: usize) -> Grid {
        let (steps, count) = (steps_in(size), threads as u128);
        let start = |share: u128| (u128::from(steps) * share / count) as u64;
        let shares =
            (0..count).map(|share| Apart(Share { next: start(share).into(), end: start(share + 1) })).collect();
        let smallest_chunk = (start(1) / SMALLEST_PER_SHARE).max(1);
        Grid { size, steps, smallest_chunk, largest_chunk: LARGEST_CHUNK, shares }
    }

    /// For steps that may wait for each other. They start in order, and none lies in a chunk behind one that waits for it.
    pub fn one_by_one(size: [u32; 3]) -> Grid {
        Grid { largest_chunk: 1, ..Grid::new(size, 1) }
    }

    /// Each step is given out once. `home` is the thread's share, and moves on when that is used up.
    pub fn take(&self, home: &mut usize) -> Option<Chunk> {
        (0..self.shares.len()).find_map(|_| {
            let chunk = self.take_from(&self.shares[*home % self.shares.len()].0);
            *home += usize::from(chunk.is_none());
            chunk
        })
    }

    fn take_from(&self, share: &Share) -> Option<Chunk> {
        let count = |next: u64| {
            let left = share.end - next;
            (left / CHUNKS_PER_SHARE).max(self.smallest_chunk).min(self.largest_chunk).min(left)
        };
        let advance = |next| (next < share.end).then(|| next + count(next));
        let first = share.next.fetch_update(Ordering::SeqCst, Ordering::SeqCst, advance).ok()?;
        let [width, height, _] = self.size.map(u64::from);
        let position = [first % width, first / width % height, first / width / height];
        Some(Chunk { first: position.map(|axis| axis as u32), count: count(first) })
    }

    fn open_shares(&self) -> impl Iterator<Item = &Share> {
        self.shares.iter().map(|share| &share.0).filter(|share| share.next.load(Ordering::SeqCst) != share.end)
    }

    /// Gives out no more.
    pub fn close(&self) {
        self.open_shares().for_each(|share| share.next.store(share.end, Ordering::SeqCst));
    }

    /// Closes a grid from `one_by_one` if it has given out nothing, and says whether it did.
    pub fn close_if_untouched(&self) -> bool {
        self.shares[0].0.next.compare_exchange(0, self.steps, Ordering::SeqCst, Ordering::SeqCst).is_ok()
    }

    pub fn is_closed(&self) -> bool {
        self.open_shares().next().is_none()
    }
}

pub fn steps_in(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |steps: u64, &axis| steps.saturating_mul(axis.into()))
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
    fn chunks_cover_the_grid_once() {
        for (size, threads) in [([1, 1, 1], 8), ([7, 5, 3], 1), ([1, 1, 100], 3), ([300, 41, 2], 4)] {
            let (grid, mut home) = (Grid::new(size, threads), 0);
            let chunks: Vec<_> = std::iter::from_fn(|| grid.take(&mut home)).collect();
            let all = (0..size[2]).flat_map(|z| (0..size[1]).flat_map(move |y| (0..size[0]).map(move |x| [x, y, z])));
            assert!(chunks.iter().flat_map(|chunk| chunk.positions(size)).eq(all));
            assert!(grid.is_closed());
        }
    }

    #[test]
    fn a_thread_starts_on_its_share_in_shrinking_chunks_and_then_helps() {
        let (grid, mut home) = (Grid::new([32, 1, 1], 2), 1);
        let chunks = std::iter::from_fn(|| grid.take(&mut home)).map(|chunk| (chunk.first[0], chunk.count));
        let chunks = Vec::from_iter(chunks);
        assert_eq!(chunks[..4], [(16, 4), (20, 3), (23, 2), (25, 1)]);
        assert_eq!(chunks[9..11], [(31, 1), (0, 4)]);
    }

    #[test]
    fn the_largest_grids_do_not_overflow() {
        const MAX: u32 = u32::MAX;
        for size in [[MAX, MAX, 1], [1, MAX, MAX], [MAX, 1, MAX]] {
            let grid = Grid::new(size, 1);
            grid.shares[0].0.next.store(grid.steps - 1, Ordering::SeqCst);
            assert!(grid.take(&mut 0).unwrap().positions(size).eq([size.map(|axis| axis - 1)]));
            assert_eq!(grid.take(&mut 0), None);
        }
        assert_eq!(Grid::new([MAX; 3], 2).take(&mut 0), Some(Chunk { first: [0; 3], count: LARGEST_CHUNK }));
    }
}
