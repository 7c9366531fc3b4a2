//! Private memory. Each scalar lies beside its copies in the gang's other lanes, so a uniform index reaches a vector.

use super::super::Generator;
use super::super::text::{Reg, Ty};
use crate::ir::{Address, Value};

impl Generator<'_> {
    pub(super) fn load_private(&mut self, address: &Address, result: Value) {
        let ty = self.vector_ty(self.ty(result));
        let parts = if self.is_one_place(address) {
            let pointers = self.private_vectors(address, ty, self.frame.zeroes);
            self.each_part(|this, part| this.w.load(ty, pointers[part]))
        } else {
            self.each_part(|this, part| {
                let (base, offsets, mask) = this.private_lanes(address, ty, part);
                this.gather(ty, base, offsets, mask)
            })
        };
        self.bind(result, &parts);
    }

    pub(super) fn store_private(&mut self, address: &Address, value: Value) {
        let (parts, ty) = (self.vector(value), self.vector_ty(self.ty(value)));
        let pointers = self.is_one_place(address).then(|| self.private_vectors(address, ty, self.frame.sink));
        self.each_part(|this, part| match &pointers {
            // No other thread sees this memory, and a later load gets a plain store's data sooner than a masked one's.
            Some(pointers) => {
                let old = this.w.load(ty, pointers[part]);
                let new = this.blend(this.mask[part], parts[part], old);
                this.w.store(new, pointers[part]);
            }
            None => {
                let (base, offsets, mask) = this.private_lanes(address, ty, part);
                this.scatter(parts[part], base, offsets, mask);
            }
        });
    }

    fn private_base(&mut self, address: &Address) -> Reg {
        let (base, len) = self.span(address.memory);
        let bytes = len.splat().unwrap_or(0) * u64::from(self.gang.width());
        if self.has_barriers { self.for_gang(base, bytes) } else { base }
    }

    fn private_vectors(&mut self, address: &Address, ty: Ty, instead: Reg) -> Vec<Reg> {
        let (base, (is_inside, offset)) = (self.private_base(address), self.row_offset(address, ty, 0));
        let offset = self.w.scale(offset, self.gang.width().into());
        let pointer = self.w.offset(base, offset);
        let pointer = self.w.select(is_inside, pointer, instead);
        self.each_part(|this, part| this.w.advance(pointer, part as u64 * u64::from(ty.lanes * ty.bytes())))
    }

    /// The base, the offsets and the mask.
    fn private_lanes(&mut self, address: &Address, ty: Ty, part: usize) -> (Reg, Reg, Reg) {
        let (mask, offsets) = self.lane_offsets(address, ty, part);
        let offsets = self.w.scale(offsets, self.gang.width().into());
        let own = offsets.ty.ramp(part as u64 * u64::from(ty.lanes * ty.bytes()), ty.bytes().into());
        (self.private_base(address), self.w.add(offsets, own), mask)
    }
}
