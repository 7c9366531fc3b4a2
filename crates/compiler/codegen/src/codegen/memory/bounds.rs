//! Offsets and bounds checks that are exact for each lane, as `ir::Address` defines them.
//!
//! On the bus they check only the indices' counts, and give bus addresses.

use super::super::Generator;
use super::super::frame::Extent;
use crate::ir::{Address, Binary, MemoryId, Space, Term, Type};
use crate::launch::LARGE_BUFFER_BYTES;
use crate::vector::{Predicate, Reg, Ty};

impl Generator<'_> {
    /// How many places, `stride` apart, fit in a memory if the first one ends at `end`.
    pub(in crate::codegen) fn places_in(&mut self, memory: MemoryId, end: u64, stride: u32) -> Reg {
        let region = self.region(memory);
        self.w.at_start(|w| region.places(w, end, stride))
    }

    /// What an index must be below for its term alone to stay in the memory.
    fn index_limit(&mut self, memory: MemoryId, term: &Term, end: u64) -> Reg {
        let places = self.places_in(memory, end, term.stride);
        term.count.map_or(places, |count| self.w.at_start(|w| w.with(Binary::UMin, places, count.into())))
    }

    pub(super) fn may_be_large(&self, memory: MemoryId) -> bool {
        match self.kernel.memory(memory).space {
            Space::Buffer { .. } => self.options.large_buffers,
            ref other => *other == Space::Bus,
        }
    }

    /// The memory's length, if the access stays inside once each index is below its count.
    pub(super) fn counts_suffice(&self, address: &Address, ty: Ty) -> Option<u64> {
        let end = address.terms.iter().try_fold(address.offset.saturating_add(ty.bytes().into()), |end, term| {
            let last = term.count.map_or(u64::MAX, |count| count.saturating_sub(1).into());
            end.checked_add(last.min(self.ranges.max(term.index)).checked_mul(term.stride.into())?)
        });
        self.kernel.memory(address.memory).space.fixed_bytes().filter(|len| end.is_some_and(|end| end <= *len))
    }

    /// Whether 32 bits hold the offset of every access whose indices pass their own checks.
    pub(super) fn has_short_offsets(&self, address: &Address) -> bool {
        let reach =
            |term: &Term| term.count.map_or(LARGE_BUFFER_BYTES, |count| u64::from(count) * u64::from(term.stride));
        !self.may_be_large(address.memory)
            && address.terms.iter().all(|term| self.ty(term.index) == Type::I32)
            && address.terms.iter().map(reach).fold(address.offset, u64::saturating_add) < 1 << 32
    }

    /// Whether the place of one lane of an exact address is inside the memory, and its offset.
    pub(super) fn lane_offset(&mut self, address: &Address, ty: Ty, lane: usize) -> (Reg, Reg) {
        let indices: Vec<_> = address.terms.iter().map(|term| self.scalar_at(term.index, lane)).collect();
        self.checked_offset(address, ty, &indices, Ty::I64)
    }

    /// The mask of the active lanes whose place is inside the memory, and the offsets, for one part.
    pub(super) fn lane_offsets(&mut self, address: &Address, ty: Ty, part: usize) -> (Reg, Reg) {
        let indices: Vec<_> = address.terms.iter().map(|term| self.vector(term.index)[part]).collect();
        let int = if self.has_short_offsets(address) { Ty::I32 } else { Ty::I64 };
        let (is_inside, offsets) = self.checked_offset(address, ty, &indices, int.with_lanes(self.gang.lanes));
        let is_inside = self.mask_of(is_inside);
        (self.w.and(self.mask[part], is_inside), offsets)
    }

    /// The offset alone, in the type `int`, whether it is inside or not.
    pub(super) fn unchecked_offset(&mut self, address: &Address, indices: &[Reg], int: Ty) -> Reg {
        let mut offset = int.zero();
        for (term, index) in address.terms.iter().zip(indices) {
            let index = self.w.resize(*index, int.bits());
            let scaled = self.w.scale(index, term.stride.into());
            offset = self.w.add(offset, scaled);
        }
        self.w.with(Binary::Add, offset, address.offset)
    }

    fn checked_offset(&mut self, address: &Address, ty: Ty, indices: &[Reg], int: Ty) -> (Reg, Reg) {
        let (end, has_end) = (address.offset.saturating_add(ty.bytes().into()), !self.kernel.is_bus(address.memory));
        let len = self.counts_suffice(address, ty);
        // With one 32-bit index the sum cannot wrap, and one comparison decides.
        let is_simple = matches!(indices, [index] if index.ty.bits() == 32 && !index.is_constant());
        let is_simple = is_simple && address.offset < LARGE_BUFFER_BYTES && has_end && len.is_none();
        let mut is_inside = int.all_lanes();
        for (term, index) in address.terms.iter().zip(indices) {
            let limit = match term.count {
                Some(count) if !is_simple => Some(Ty::I64.constant(count.into())),
                None if !is_simple && int.bits() == 64 => None,
                _ => Some(self.index_limit(address.memory, term, end)),
            };
            let is_needed =
                |limit: &Reg| is_simple || limit.splat().is_none_or(|limit| self.ranges.max(term.index) >= limit);
            if let Some(limit) = limit.filter(is_needed) {
                let index = self.w.resize(*index, int.bits());
                is_inside = self.also_below(is_inside, index, limit);
            }
        }
        let mut offset = self.unchecked_offset(address, indices, int);
        if let Some(len) = len {
            offset = self.w.confine(offset, len - u64::from(ty.bytes()));
        } else if !is_simple && has_end {
            let limit = self.places_in(address.memory, ty.bytes().into(), 1);
            if matches!(self.region(address.memory).extent, Extent::Bytes(_)) && offset.is_constant() {
                // The comparison folds, so no guard would be left to show.
                let fits = self.also_below(int.all_lanes(), offset, limit);
                let harmless = self.w.select(fits, offset, int.zero());
                return (self.w.and(is_inside, fits), harmless);
            }
            is_inside = self.also_below(is_inside, offset, limit);
        }
        (is_inside, offset)
    }

    /// `so_far && value < limit`, for a limit that the prologue has and that fits the value's type.
    pub(super) fn also_below(&mut self, so_far: Reg, value: Reg, limit: Reg) -> Reg {
        if limit.is_zero() {
            return so_far.ty.zero();
        }
        let limit = self.w.at_start(|w| w.resize(limit, value.ty.bits()));
        let limit = self.w.broadcast(limit, value.ty.lanes);
        let is_below = self.w.compare(Predicate::Ult, value, limit);
        self.w.and(so_far, is_below)
    }
}
