//! Offsets and bounds checks that are exact for each lane, as `ir::Address` defines them.
//!
//! On the bus they check only the indices' counts, and give bus addresses.

use super::super::Generator;
use super::super::text::{Reg, Ty};
use crate::ir::{Address, MemoryId, Space, Term, Type};
use crate::launch::LARGE_BUFFER_BYTES;

impl Generator<'_> {
    /// How many places, `stride` apart, fit in a memory if the first one ends at `end`.
    pub(super) fn places_in(&mut self, memory: MemoryId, end: u64, stride: u32) -> Reg {
        let (len, stride) = (self.span(memory).1, Ty::I64.constant(stride.into()));
        self.w.at_start(|w| {
            let padded = w.add(len, stride);
            let room = w.saturating_sub(padded, end);
            match (room.splat(), stride.splat()) {
                (Some(room), Some(stride)) => Ty::I64.constant(room / stride),
                _ => w.binary("udiv", room, stride),
            }
        })
    }

    /// What an index must be below for its term alone to stay in the memory.
    pub(super) fn index_limit(&mut self, memory: MemoryId, term: &Term, end: u64) -> Reg {
        let places = self.places_in(memory, end, term.stride);
        let wraps_at = (self.ty(term.index) == Type::I32 && self.may_be_large(memory)).then_some(1 << 32);
        match term.count.map(u64::from).or(wraps_at) {
            Some(count) => self.w.at_start(|w| w.at_most(places, count)),
            None => places,
        }
    }

    fn may_be_large(&self, memory: MemoryId) -> bool {
        self.options.large_buffers && matches!(self.kernel.memory(memory).space, Space::Buffer { .. })
    }

    /// Whether the access stays in its memory once each index is below its count.
    pub(super) fn counts_suffice(&self, address: &Address, ty: Ty) -> bool {
        let end = address.terms.iter().try_fold(address.offset.saturating_add(ty.bytes().into()), |end, term| {
            let last = term.count.map_or(u64::MAX, |count| count.saturating_sub(1).into());
            end.checked_add(last.min(self.ranges.max(term.index)).checked_mul(term.stride.into())?)
        });
        end.zip(self.span(address.memory).1.splat()).is_some_and(|(end, len)| end <= len)
    }

    /// Whether 32 bits hold the offset of every access whose indices pass their own checks.
    pub(super) fn has_short_offsets(&self, address: &Address) -> bool {
        let reach =
            |term: &Term| term.count.map_or(LARGE_BUFFER_BYTES, |count| u64::from(count) * u64::from(term.stride));
        !self.may_be_large(address.memory)
            && !self.kernel.is_bus(address.memory)
            && address.terms.iter().all(|term| self.ty(term.index) == Type::I32)
            && address.terms.iter().map(reach).fold(address.offset, u64::saturating_add) < 1 << 32
    }

    /// Whether one row's place is inside the memory, and its offset.
    pub(super) fn row_offset(&mut self, address: &Address, ty: Ty, row: usize) -> (Reg, Reg) {
        let starts: Vec<_> = address.terms.iter().map(|term| self.starts(term.index).rows[row]).collect();
        let indices: Vec<_> = starts.into_iter().map(|start| self.total(start)).collect();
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

    fn checked_offset(&mut self, address: &Address, ty: Ty, indices: &[Reg], int: Ty) -> (Reg, Reg) {
        let end = address.offset.saturating_add(ty.bytes().into());
        // With one 32-bit index the sum cannot wrap, and one comparison decides.
        let is_simple = matches!(indices, [index] if index.ty.bits() == 32) && address.offset < LARGE_BUFFER_BYTES;
        let has_end = !self.kernel.is_bus(address.memory);
        let is_simple = is_simple && has_end;
        let (mut is_inside, mut offset) = (int.flags(|_| true), int.zero());
        for (term, index) in address.terms.iter().zip(indices) {
            let index = self.w.resize(*index, int.bits());
            let limit = match term.count {
                Some(count) if !is_simple => Some(Ty::I64.constant(count.into())),
                None if !is_simple && int.bits() == 64 => None,
                _ => Some(self.index_limit(address.memory, term, end)),
            };
            if let Some(limit) =
                limit.filter(|limit| limit.splat().is_none_or(|limit| self.ranges.max(term.index) >= limit))
            {
                is_inside = self.also_below(is_inside, index, limit);
            }
            let scaled = self.w.scale(index, term.stride.into());
            offset = self.w.add(offset, scaled);
        }
        offset = self.w.add(offset, int.constant(address.offset));
        if !is_simple && has_end && !self.counts_suffice(address, ty) {
            let limit = self.places_in(address.memory, ty.bytes().into(), 1);
            is_inside = self.also_below(is_inside, offset, limit);
        }
        (is_inside, offset)
    }

    /// `so_far && value < limit`, for a limit that the prologue has and that fits the value's type.
    pub(super) fn also_below(&mut self, so_far: Reg, value: Reg, limit: Reg) -> Reg {
        let limit = self.w.at_start(|w| w.resize(limit, value.ty.bits()));
        let limit = self.w.broadcast(limit, value.ty.lanes);
        let is_below = self.w.icmp("ult", value, limit);
        self.w.and(so_far, is_below)
    }
}
