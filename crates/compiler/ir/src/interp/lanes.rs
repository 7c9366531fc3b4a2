//! A subgroup's registers, and the operations that work across its lanes.

use std::cell::Cell;

use super::code::Code;
use crate::ir::{self, Binary, Subgroup, Type, Value};

/// A bit for each lane.
pub type Mask = u64;

const MAX_LANES: usize = Mask::BITS as usize;

/// A value in every lane. Only the first `Registers::width` count.
type Row = [u64; MAX_LANES];

/// The lanes of a mask, lowest first.
#[inline]
pub fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub struct Registers {
    bits: Vec<u64>,
    width: usize,
}

impl Registers {
    pub(super) fn new(code: &Code, width: usize) -> Self {
        let mut bits = vec![0; code.registers * width];
        bits.chunks_mut(width).zip(&code.constants).for_each(|(row, &(_, constant))| row.fill(constant));
        Self { bits, width }
    }

    #[inline]
    pub fn get(&self, register: Value, lane: usize) -> u64 {
        self.bits[register.index() * self.width + lane]
    }

    pub(super) fn set(&mut self, register: Value, lane: usize, bits: u64) {
        self.bits[register.index() * self.width + lane] = bits;
    }

    /// Sets the active lanes of a register, lowest first.
    pub(super) fn fill(&mut self, register: Value, active: Mask, mut value: impl FnMut(&Self, usize) -> u64) {
        for lane in lanes(active) {
            let bits = value(self, lane);
            self.set(register, lane, bits);
        }
    }

    /// Sets the active lanes of a register to a pure function of some others.
    #[inline(always)]
    pub(super) fn map<const N: usize>(
        &mut self,
        to: Value,
        from: [Value; N],
        active: Mask,
        f: impl Fn([u64; N]) -> u64,
    ) {
        let (width, bits) = (self.width, Cell::from_mut(&mut self.bits[..]).as_slice_of_cells());
        let row = |register: Value| &bits[register.index() * width..][..width];
        let (to, from) = (row(to), from.map(row));
        let set = |lane: usize| to[lane].set(f(from.map(|row| row[lane].get())));
        if active.count_ones() as usize == width { (0..width).for_each(set) } else { lanes(active).for_each(set) }
    }

    /// The active lanes in which a `Bool` holds.
    pub fn ballot(&self, condition: Value, active: Mask) -> Mask {
        lanes(active).fold(0, |mask, lane| mask | self.get(condition, lane) << lane)
    }

    pub(super) fn across(&self, op: Subgroup, ty: Type, active: Mask) -> Row {
        let combined = |op: Binary, value| {
            let identity = op.identity(ty).expect("a valid kernel combines lanes only with operations that can");
            (self.row(value, active, identity), identity)
        };
        match op {
            Subgroup::Ballot(condition) => [self.ballot(condition, active); MAX_LANES],
            Subgroup::First(value) => [self.get(value, active.trailing_zeros() as usize); MAX_LANES],
            Subgroup::Shuffle { value, lane: source } => {
                let row = self.row(value, active, 0);
                self.row(source, active, 0).map(|source| row[source as usize % self.width])
            }
            Subgroup::Reduce { op, cluster, value } => {
                let (mut row, _) = combined(op, value);
                for d in doublings(cluster as usize).rev() {
                    row = self.each(|i| ir::binary(op, ty, row[i & !d], row[i | d]));
                }
                row
            }
            Subgroup::Scan { op, inclusive, value } => {
                let (mut row, identity) = combined(op, value);
                let below = |row: &Row, i: usize, d| i.checked_sub(d).map_or(identity, |lane| row[lane]);
                for d in doublings(self.width) {
                    row = self.each(|i| ir::binary(op, ty, below(&row, i, d), row[i]));
                }
                if inclusive { row } else { self.each(|i| below(&row, i, 1)) }
            }
        }
    }

    fn row(&self, register: Value, active: Mask, inactive: u64) -> Row {
        self.each(|lane| if active >> lane & 1 == 1 { self.get(register, lane) } else { inactive })
    }

    fn each(&self, value: impl Fn(usize) -> u64) -> Row {
        std::array::from_fn(|lane| if lane < self.width { value(lane) } else { 0 })
    }
}

/// 1, 2, 4... below a power of two.
fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.ilog2()).map(|power| 1 << power)
}
