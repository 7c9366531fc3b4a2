//! Accesses that check each lane by itself.

use super::super::Generator;
use super::super::text::{Reg, Ty};
use super::windows::Access;
use crate::ir::{Address, Value};

impl Generator<'_> {
    pub(super) fn access_lanes(&mut self, window: &[Access]) {
        for &Access { address, value, is_store, .. } in window {
            if is_store { self.store_lanes(address, value) } else { self.load_lanes(address, value) }
        }
    }

    fn load_lanes(&mut self, address: &Address, result: Value) {
        let (base, ty) = (self.span(address.memory).0, self.vector_ty(self.ty(result)));
        let parts = self.each_part(|this, part| {
            let (mask, offsets) = this.lane_offsets(address, ty, part);
            match this.consecutive_from(address, ty, offsets) {
                Some(pointer) => {
                    let flags = this.flags(mask);
                    this.w.load_lanes(ty, pointer, flags)
                }
                None => this.gather(ty, base, offsets, mask),
            }
        });
        self.bind(result, &parts);
    }

    fn store_lanes(&mut self, address: &Address, value: Value) {
        let (base, parts) = (self.span(address.memory).0, self.vector(value));
        self.each_part(|this, part| {
            let (mask, offsets) = this.lane_offsets(address, parts[part].ty, part);
            match this.consecutive_from(address, parts[part].ty, offsets) {
                Some(pointer) => {
                    let flags = this.flags(mask);
                    this.w.store_lanes(parts[part], pointer, flags);
                }
                None => this.scatter(parts[part], base, offsets, mask),
            }
        });
    }

    /// Where lane 0 points, if the places of a part are certainly side by side.
    ///
    /// 32-bit offsets then step by the element's size, and those inside the memory are below 2^31. So lane 0's offset,
    /// taken as signed, leads to them even if it lies before the memory.
    fn consecutive_from(&mut self, address: &Address, ty: Ty, offsets: Reg) -> Option<Reg> {
        let is_consecutive = self.lane_stride(address) == Some(ty.bytes().into())
            && address.terms.iter().all(|term| self.shapes.get(term.index).is_exact())
            && self.gang.row == self.gang.lanes
            && offsets.ty.bits() == 32;
        is_consecutive.then(|| {
            let first = self.w.extract(offsets, Ty::I32.zero());
            self.w.offset(self.span(address.memory).0, first)
        })
    }

    /// Where LLVM has no instruction for a masked gather or scatter, it branches for each lane. It is far quicker to
    /// send the lanes that are left out to a harmless place.
    fn has_masked_gathers(&self, ty: Ty) -> bool {
        self.has_mask_registers() && ty.bits() >= 32
    }

    pub(super) fn gather(&mut self, ty: Ty, base: Reg, offsets: Reg, mask: Reg) -> Reg {
        if self.has_masked_gathers(ty) {
            let pointers = self.w.offset(base, offsets);
            return self.w.load_lanes(ty, pointers, mask);
        }
        let offsets = self.blend(mask, offsets, offsets.ty.zero());
        let pointers = self.w.offset(base, offsets);
        let loaded = self.w.load_lanes(ty, pointers, ty.flags(|_| true));
        self.blend(mask, loaded, ty.zero())
    }

    pub(super) fn scatter(&mut self, value: Reg, base: Reg, offsets: Reg, mask: Reg) {
        let pointers = self.w.offset(base, offsets);
        if self.has_masked_gathers(value.ty) {
            return self.w.store_lanes(value, pointers, mask);
        }
        let sink = self.w.broadcast(self.frame.sink, value.ty.lanes);
        let pointers = self.blend(mask, pointers, sink);
        self.w.store_lanes(value, pointers, value.ty.flags(|_| true));
    }
}
