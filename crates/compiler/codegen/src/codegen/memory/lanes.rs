//! Accesses that check each lane by itself.

use super::super::Generator;
use super::super::frame::Extent;
use super::windows::Access;
use crate::ir::{Address, Binary, MemoryId};
use crate::runtime::{Lanes, Term};
use crate::vector::{Effect, Reg, Ty};

impl Generator<'_> {
    pub(super) fn access_lanes(&mut self, window: &[Access]) {
        for access @ &Access { address, value, is_store, .. } in window {
            let (base, ty) = (self.region(address.memory).base, self.vector_ty(access.ty));
            let stored = if is_store { self.vector(value) } else { Vec::new() };
            let loaded = (0..self.gang.parts as usize).filter_map(|part| {
                let (mask, offsets) = self.lane_offsets(address, ty, part);
                if !is_store && let Some(loaded) = self.gather_narrow(address.memory, ty, offsets, mask) {
                    return Some(loaded);
                }
                let (mask, offsets) = self.consecutive(address, ty, part, mask).unwrap_or((mask, offsets));
                self.access_part(ty, base, offsets, mask, stored.get(part))
            });
            let loaded: Vec<_> = loaded.collect();
            if !is_store {
                self.bind_loaded(access, &loaded);
            }
        }
    }

    /// The mask, and lane 0's offset alone, if the places of a part are certainly side by side.
    ///
    /// 32-bit offsets then step by the element's size, and those inside the memory are below 2^31. So lane 0's offset,
    /// taken as signed, leads to them even if it lies before the memory.
    fn consecutive(&mut self, address: &Address, ty: Ty, part: usize, mask: Reg) -> Option<(Reg, Reg)> {
        let layout =
            self.layout(address).filter(|_| self.shape_of(address).is_exact() && self.has_short_offsets(address))?;
        layout.steps_by(ty.bytes().into(), ty.lanes as usize).then_some(())?;
        let indices =
            Vec::from_iter(address.terms.iter().map(|term| self.scalar_at(term.index, part * ty.lanes as usize)));
        let first = Some(self.unchecked_offset(address, &indices, Ty::I32)).filter(|first| !first.is_constant())?;
        let (firsts, steps) = (self.w.broadcast(first, ty.lanes), self.w.ramp(ty.with_int(32), 0, ty.bytes().into()));
        let (offsets, limit) = (self.w.add(firsts, steps), self.places_in(address.memory, ty.bytes().into(), 1));
        let is_inside = self.also_below(ty.all_lanes(), offsets, limit);
        let is_inside = self.mask_of(is_inside);
        Some((self.w.and(mask, is_inside), first))
    }

    /// A store, or else a load and what it gives. One offset stands for lanes that are side by side.
    pub(super) fn access_part(&mut self, ty: Ty, base: Reg, at: Reg, mask: Reg, stored: Option<&Reg>) -> Option<Reg> {
        match (stored, at.ty.is_vector()) {
            _ if mask.is_zero() => return stored.is_none().then(|| ty.zero()),
            (None, true) => return Some(self.gather(ty, base, at, mask)),
            (Some(value), true) => self.scatter(*value, base, at, mask),
            (_, false) => {
                let (pointer, flags) = (self.w.offset(base, at), self.flags(mask));
                match stored {
                    None => return Some(self.w.load_lanes(ty, pointer, flags)),
                    Some(value) => self.w.store_lanes(*value, pointer, flags),
                }
            }
        }
        None
    }

    /// Where LLVM has no instruction for a masked gather or scatter, it branches for each lane. It is far quicker to
    /// send the lanes that are left out to a harmless place.
    pub(super) fn has_masked_gathers(&self, ty: Ty) -> bool {
        self.has_mask_registers() && ty.bits() >= 32
    }

    fn gather(&mut self, ty: Ty, base: Reg, offsets: Reg, mask: Reg) -> Reg {
        if self.has_masked_gathers(ty) {
            let pointers = self.w.offset(base, offsets);
            return self.w.load_lanes(ty, pointers, mask);
        }
        let offsets = self.blend(mask, offsets, offsets.ty.zero());
        let pointers = self.w.offset(base, offsets);
        let loaded = self.w.load(ty, pointers);
        self.blend(mask, loaded, ty.zero())
    }

    /// No processor gathers less than 32 bits, so it takes the word at each place, or else the memory's last word.
    fn gather_narrow(&mut self, memory: MemoryId, ty: Ty, offsets: Reg, mask: Reg) -> Option<Reg> {
        let (words, region, places) = (ty.with_int(32), self.region(memory), self.places_in(memory, 4, 1));
        (ty.bits() < 32 && offsets.ty == words && !places.is_zero()).then_some(())?;
        let last = self.w.at_start(|w| {
            let places = w.with(Binary::UMax, places, 1);
            let last = w.with(Binary::Sub, places, 1);
            w.resize(last, 32)
        });
        let (last, offsets) = (self.w.broadcast(last, ty.lanes), self.blend(mask, offsets, words.zero()));
        let mut starts = self.w.binary(Binary::UMin, offsets, last);
        if let Extent::Span(_) = region.extent {
            let fits = self.also_below(words.all_lanes(), starts, places);
            starts = self.w.select(fits, starts, words.zero());
        }
        let (pointers, skipped) = (self.w.offset(region.base, starts), self.w.sub(offsets, starts));
        let (loaded, skipped) = (self.w.load(words, pointers), self.w.scale(skipped, 8));
        let loaded = self.w.binary(Binary::LShr, loaded, skipped);
        let loaded = self.blend(mask, loaded, words.zero());
        Some(self.w.resize(loaded, ty.bits()))
    }

    fn scatter(&mut self, value: Reg, base: Reg, offsets: Reg, mask: Reg) {
        let pointers = self.w.offset(base, offsets);
        if self.has_masked_gathers(value.ty) {
            return self.w.store_lanes(value, pointers, mask);
        }
        let sink = self.w.broadcast(self.frame.sink, value.ty.lanes);
        let pointers = self.blend(mask, pointers, sink);
        self.w.store(value, pointers);
    }

    /// Leaves the whole window to the runtime, which is slow to run, and quick to compile.
    pub(super) fn access_by_call(&mut self, window: &[Access]) {
        let (first, width) = (window[0], self.gang.width());
        let term = |term: &crate::ir::Term| {
            let last = term.count.map_or(Some(u64::MAX), |count| u64::from(count).checked_sub(1))?;
            Some(Term { stride: term.stride.into(), last, mask: self.ty(term.index).mask() })
        };
        let Some(terms) = first.address.terms.iter().map(term).collect() else { return self.access_lanes(window) };
        let field = |access: &Access| {
            let pairs = access.address.terms.iter().zip(&first.address.terms);
            let addends =
                pairs.map(|(own, first)| (self.without_addend(*own).1 - self.without_addend(*first).1) as u64);
            [access.address.offset].into_iter().chain(addends).collect()
        };
        let fields = window.iter().map(field).collect();
        let plan =
            Lanes { is_store: first.is_store, bytes: first.ty.bytes().into(), lanes: width.into(), terms, fields };
        let area = self.frame.area(&mut self.w, plan.area_bytes());
        for (number, term) in first.address.terms.iter().enumerate() {
            let parts = Vec::from_iter(self.vector(term.index).into_iter().map(|part| self.w.resize(part, 64)));
            let at = self.w.advance(area, plan.index_offset(number));
            self.set_out(&parts, at);
        }
        let fields = Vec::from_iter((0..window.len()).map(|field| self.w.advance(area, plan.field_offset(field))));
        for (access, at) in window.iter().zip(&fields).filter(|_| first.is_store) {
            let parts = self.vector(access.value);
            self.set_out(&parts, *at);
        }
        // A load of an exact value must be right in every lane.
        let active =
            if self.is_scalar(&first) { Ty::I64.constant(u64::MAX) } else { self.lane_bits(&self.mask.clone()) };
        let (active, region) = (self.w.resize(active, 64), self.region(first.address.memory));
        let memory = if let Extent::Span(span) = region.extent { span } else { region.base };
        self.w.effect(Effect::Lanes { plan, memory, active, area });
        let ty = self.vector_ty(first.ty);
        for (access, at) in window.iter().zip(fields).filter(|_| !first.is_store) {
            let parts = self.each_part(|this, part| {
                let from = this.w.advance(at, part as u64 * ty.size());
                this.w.load(ty, from)
            });
            self.bind_loaded(access, &parts);
        }
    }

    /// Stores vectors one after the other.
    pub(super) fn set_out(&mut self, vectors: &[Reg], at: Reg) {
        for (i, vector) in (0..).zip(vectors) {
            let to = self.w.advance(at, i * vector.ty.size());
            self.w.store(*vector, to);
        }
    }
}
