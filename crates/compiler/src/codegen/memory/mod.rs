//! Loads and stores, each in the cheapest way that the shape of its address allows.
//!
//! | address | way |
//! |---|---|
//! | the same along a row | one scalar access, whose pointer is swapped for a harmless one if it is stray |
//! | a small constant step | whole vectors behind one scalar check; if that fails, as below |
//! | anything else | a gather or a scatter, with a check in each lane |

mod atomic;
mod bounds;
mod lanes;
mod private;
mod rows;
mod shuffles;
mod windows;

use self::windows::Access;
use super::Generator;
use super::text::{Odds, Reg, Ty};
use super::values::scalar_ty;
use crate::ir::{Address, MemoryId, Value};

impl Generator<'_> {
    /// The base and the length.
    pub(super) fn span(&self, memory: MemoryId) -> (Reg, Reg) {
        self.frame.memory(memory).expect("the frame has every memory that the kernel uses")
    }

    /// The bytes from one lane's place to the next one's in a row, if that is a constant or probably one.
    fn lane_stride(&self, address: &Address) -> Option<i64> {
        address.terms.iter().try_fold(0i64, |sum, term| {
            sum.checked_add(self.shapes.get(term.index).stride()?.checked_mul(term.stride.into())?)
        })
    }

    /// Whether each row certainly has one place.
    fn is_one_place_a_row(&self, address: &Address) -> bool {
        address.terms.iter().map(|term| self.shapes.get(term.index)).all(|of| of.is_exact() && of.stride() == Some(0))
    }

    fn is_one_place(&self, address: &Address) -> bool {
        address.terms.iter().all(|term| self.shapes.get(term.index).is_uniform())
    }

    /// Makes all the accesses of a window.
    pub(super) fn access(&mut self, window: &[Access]) {
        let Some(&Access { address, value, is_store, .. }) = window.first() else { return };
        match is_store {
            true if self.kernel.is_private(address.memory) => self.store_private(address, value),
            false if self.kernel.is_private(address.memory) => self.load_private(address, value),
            true if self.is_one_place(address) => self.store_one(address, value),
            false if self.is_one_place_a_row(address) => self.load_for_rows(address, value, false),
            true => self.store_window(window),
            false => self.load_window(window),
        }
    }

    /// The place of one row, or `instead` if it is stray.
    fn scalar_pointer(&mut self, address: &Address, ty: Ty, row: usize, instead: Reg) -> Reg {
        let (is_inside, offset) = self.row_offset(address, ty, row);
        let pointer = self.w.offset(self.span(address.memory).0, offset);
        self.w.select(is_inside, pointer, instead)
    }

    fn load_for_rows(&mut self, address: &Address, result: Value, is_atomic: bool) {
        let ty = scalar_ty(self.ty(result));
        let count = if self.is_one_place(address) { 1 } else { self.gang.rows() as usize };
        let rows = (0..count).map(|row| {
            let pointer = self.scalar_pointer(address, ty, row, self.frame.zeroes);
            if is_atomic { self.load_atomically(ty, pointer) } else { self.w.load(ty, pointer) }
        });
        let mut carriers: Vec<_> = rows.collect();
        if !self.shapes.get(result).is_exact() {
            let rows: Vec<_> = carriers.iter().map(|row| self.w.broadcast(*row, self.gang.row)).collect();
            carriers = self.w.regroup(&rows, self.gang.lanes);
        }
        self.bind(result, &carriers);
    }

    /// Of lanes that store to one place, the last wins.
    fn store_one(&mut self, address: &Address, value: Value) {
        let stored = if self.shapes.get(value).is_uniform() {
            self.scalar(value)
        } else {
            let (parts, active) = (self.vector(value), self.lane_bits(&self.mask.clone()));
            let last = active.ty.constant(u64::from(self.gang.width()) - 1);
            let after = self.w.intrinsic("ctlz", &[active, Ty::I1.zero()]);
            let lane = self.w.sub(last, after);
            let (lane, all) = (self.w.and(lane, last), self.w.concat(&parts));
            self.w.extract(all, lane)
        };
        let pointer = self.scalar_pointer(address, stored.ty, 0, self.frame.sink);
        self.w.store(stored, pointer);
    }

    fn load_window(&mut self, window: &[Access]) {
        let step = self.vector_step(window);
        let (is_inside, pointers) = step.map_or((Ty::I1.zero(), Vec::new()), |_| self.row_pointers(window));
        let loaded = self.fork(is_inside, Odds::Likely, |this, is_inside| match step {
            Some(step) if is_inside => this.load_rows(window, step, &pointers),
            _ => window.iter().flat_map(|access| this.load_lanes(access.address, access.value)).collect(),
        });
        for (access, parts) in window.iter().zip(loaded.chunks(self.gang.parts as usize)) {
            self.bind(access.value, parts);
        }
    }

    fn store_window(&mut self, window: &[Access]) {
        let step = self.vector_step(window);
        let (mut is_easy, pointers) = step.map_or((Ty::I1.zero(), Vec::new()), |_| self.row_pointers(window));
        // Masks are free only for a plain AVX-512 store.
        let takes_mask = self.has_mask_registers() && step == Some(1);
        if step.is_some() && !takes_mask {
            let is_full = self.all(&self.mask.clone());
            is_easy = self.w.and(is_easy, is_full);
        }
        self.fork(is_easy, Odds::Likely, |this, is_easy| {
            match step {
                Some(step) if is_easy => this.store_rows(window, step, &pointers, takes_mask),
                _ => window.iter().for_each(|access| this.store_lanes(access.address, access.value)),
            }
            Vec::new()
        });
    }
}
