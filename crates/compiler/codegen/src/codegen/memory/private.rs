//! Private memory. Each scalar lies beside its copies in the gang's other lanes, so a uniform index reaches a vector.

use super::super::Generator;
use super::windows::Access;
use crate::ir::Address;
use crate::vector::{Reg, Ty};

impl Generator<'_> {
    pub(super) fn access_private(&mut self, &Access { address, value, is_store, .. }: &Access) {
        let ty = self.vector_ty(self.ty(value));
        let (stored, instead) =
            if is_store { (self.vector(value), self.frame.sink) } else { (Vec::new(), self.frame.zeroes) };
        let pointers = self.is_one_place(address).then(|| self.private_vectors(address, ty, instead));
        let loaded = self.each_part(|this, part| {
            let Some(pointers) = &pointers else { return this.private_lanes(address, ty, part, stored.get(part)) };
            let old = this.w.load(ty, pointers[part]);
            // No other thread sees this memory, and a later load gets a plain store's data sooner than a masked one's.
            if is_store {
                let new = this.blend(this.mask[part], stored[part], old);
                this.w.store(new, pointers[part]);
            }
            Some(old)
        });
        if !is_store {
            self.bind(value, &Vec::from_iter(loaded.into_iter().flatten()));
        }
    }

    fn private_base(&mut self, address: &Address) -> Reg {
        let (base, len) = (self.region(address.memory).base, self.kernel.memory(address.memory).space.fixed_bytes());
        let bytes = len.unwrap_or(0) * u64::from(self.gang.width());
        if self.has_barriers { self.for_gang(base, bytes) } else { base }
    }

    fn private_vectors(&mut self, address: &Address, ty: Ty, instead: Reg) -> Vec<Reg> {
        let (base, (is_inside, offset)) = (self.private_base(address), self.lane_offset(address, ty, 0));
        let offset = self.w.scale(offset, self.gang.width().into());
        let pointer = self.w.offset(base, offset);
        let pointer = self.w.select(is_inside, pointer, instead);
        self.each_part(|this, part| this.w.advance(pointer, part as u64 * u64::from(ty.lanes * ty.bytes())))
    }

    /// A gather or a scatter, as in `access_part`.
    fn private_lanes(&mut self, address: &Address, ty: Ty, part: usize, stored: Option<&Reg>) -> Option<Reg> {
        let (mask, offsets) = self.lane_offsets(address, ty, part);
        let offsets = self.w.scale(offsets, self.gang.width().into());
        let own = self.w.ramp(offsets.ty, part as u64 * u64::from(ty.lanes * ty.bytes()), ty.bytes().into());
        let (base, offsets) = (self.private_base(address), self.w.add(offsets, own));
        self.access_part(ty, base, offsets, mask, stored)
    }
}
