//! Loads and stores, each in the cheapest way that the shape of its address allows.
//!
//! | address | in a segment that passed its check | otherwise |
//! |---|---|---|
//! | the same along a row | a scalar access | the same, through a harmless pointer if it is stray |
//! | a small constant step | whole vectors, shuffled if need be | a masked vector, a gather or a scatter |
//! | anything else, several side by side | a short vector for each lane, behind one vector check | the same |
//! | anything else | a gather or a scatter, with a check in each lane | the same |

mod atomic;
mod bounds;
mod bus;
mod caches;
mod lanes;
mod loops;
mod private;
mod records;
mod rows;
mod segments;
mod shuffles;
mod windows;

use self::windows::Access;
use super::Generator;
use super::text::{Reg, Ty};
use super::values::scalar_ty;
use crate::ir::{Address, MemoryId, Op, Space, Stmt, Value, walk};
use crate::target::Isa;

impl Generator<'_> {
    /// The base and the length.
    pub(super) fn span(&self, memory: MemoryId) -> (Reg, Reg) {
        self.frame.memory(memory).expect("the frame has every memory that the kernel uses")
    }

    /// The bytes from one lane's place to the next one's in a row, if that is a constant or probably one.
    pub(super) fn lane_stride(&self, address: &Address) -> Option<i64> {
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

    /// Whether the access is to one place for each row, or to the gang's only place.
    fn is_scalar(&self, access: &Access) -> bool {
        if access.is_store { self.is_one_place(access.address) } else { self.is_one_place_a_row(access.address) }
    }

    fn goes_by_rows(&self, window: &[Access]) -> bool {
        !self.kernel.is_private(window[0].address.memory)
            && !self.kernel.is_bus(window[0].address.memory)
            && (self.is_scalar(&window[0]) || self.vector_step(window).is_some())
    }

    /// Of the stores by rows, only one to consecutive places can leave lanes out.
    fn needs_all_lanes(&self, window: &[Access]) -> bool {
        let has_instruction =
            self.has_mask_registers() || self.options.isa == Isa::Avx2 && self.ty(window[0].value).bits() >= 32;
        let takes_mask = self.vector_step(window) == Some(1)
            && (has_instruction || !self.kernel.is_global(window[0].address.memory));
        window[0].is_store && !self.is_scalar(&window[0]) && !takes_mask
    }

    /// Makes all the accesses of a window; unchecked, if `row_pointers` gave these `pointers` for it.
    fn access(&mut self, window: &[Access], pointers: Option<&[Reg]>) {
        let Some(first @ &Access { address, value, is_store, .. }) = window.first() else { return };
        match (is_store, pointers.zip(self.vector_step(window))) {
            (true, _) if self.kernel.is_private(address.memory) => self.store_private(address, value),
            (false, _) if self.kernel.is_private(address.memory) => self.load_private(address, value),
            (true, _) if self.is_scalar(first) => self.store_one(address, value, pointers),
            (false, _) if self.is_scalar(first) => self.load_for_rows(address, value, pointers, false),
            _ if self.kernel.is_bus(address.memory) => self.access_bus(first),
            (true, Some((pointers, step))) => self.store_rows(window, step, pointers),
            (false, Some((pointers, step))) => self.load_rows(window, step, pointers),
            (_, None) => match self.record_len(window).filter(|_| self.vector_step(window).is_none()) {
                Some(len) => self.access_records(window, len),
                None => self.access_lanes(window),
            },
        }
    }

    /// The value and the place of a load that gives the same all through a launch.
    fn push_constant<'s>(&self, stmt: &'s Stmt) -> Option<(Value, &'s Address)> {
        let Stmt::Let(value, Op::Load(from)) = stmt else { return None };
        (from.terms.is_empty() && self.kernel.memory(from.memory).space == Space::Push).then_some((*value, from))
    }

    pub(super) fn load_push_constants(&mut self) {
        walk(&self.kernel.body, &mut |stmt| {
            if let Some((value, from)) = self.push_constant(stmt) {
                self.load_for_rows(from, value, None, false);
            }
        });
    }

    /// The place of one row, or `instead` if it is stray.
    fn scalar_pointer(&mut self, address: &Address, ty: Ty, row: usize, instead: Reg) -> Reg {
        let (is_inside, pointer) = self.row_pointer(address, ty, row);
        self.w.select(is_inside, pointer, instead)
    }

    /// Whether one row's place is not stray, and if so, where it is.
    fn row_pointer(&mut self, address: &Address, ty: Ty, row: usize) -> (Reg, Reg) {
        let (is_inside, offset) = self.row_offset(address, ty, row);
        let (is_mapped, pointer) = self.locate(address, ty, offset);
        (self.w.and(is_inside, is_mapped), pointer)
    }

    /// Whether there is memory at an offset that `bounds` has passed, and where.
    fn locate(&mut self, address: &Address, ty: Ty, offset: Reg) -> (Reg, Reg) {
        if self.kernel.is_bus(address.memory) {
            return self.locate_on_bus(address, ty, offset);
        }
        (Ty::I1.constant(1), self.w.offset(self.span(address.memory).0, offset))
    }

    fn load_for_rows(&mut self, address: &Address, result: Value, pointers: Option<&[Reg]>, is_atomic: bool) {
        let ty = scalar_ty(self.ty(result));
        let count = if self.is_one_place(address) { 1 } else { self.gang.rows() as usize };
        let rows = (0..count).map(|row| {
            let pointer =
                pointers.map_or_else(|| self.scalar_pointer(address, ty, row, self.frame.zeroes), |at| at[row]);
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
    fn store_one(&mut self, address: &Address, value: Value, pointers: Option<&[Reg]>) {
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
        let pointer = pointers.map_or_else(|| self.scalar_pointer(address, stored.ty, 0, self.frame.sink), |at| at[0]);
        self.w.store(stored, pointer);
    }
}
