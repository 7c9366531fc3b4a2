//! Booleans in vector registers.
//!
//! Only AVX-512 has registers for `i1` lanes. Elsewhere LLVM packs and unpacks them between blocks, so there a mask
//! has all or none of 32 bits set in each lane, and becomes `i1` *flags* only where an instruction needs those.

use super::Generator;
use crate::target::Isa;
use crate::vector::{Cast, Predicate, Reg, Ty};

impl Generator<'_> {
    pub(super) fn has_mask_registers(&self) -> bool {
        self.options.isa == Isa::Avx512
    }

    pub(super) fn mask_ty(&self) -> Ty {
        Ty::int(if self.has_mask_registers() { 1 } else { 32 }).with_lanes(self.gang.lanes)
    }

    /// Scalars stay as they are, here and in `flags`.
    pub(super) fn mask_of(&mut self, flags: Reg) -> Reg {
        if flags.ty.is_vector() {
            self.w.cast(Cast::SExt, flags, flags.ty.with_int(self.mask_ty().bits()))
        } else {
            flags
        }
    }

    pub(super) fn flags(&mut self, mask: Reg) -> Reg {
        if mask.ty.bits() == 1 { mask } else { self.w.compare(Predicate::Slt, mask, mask.ty.zero()) }
    }

    pub(super) fn blend(&mut self, mask: Reg, a: Reg, b: Reg) -> Reg {
        let flags = self.flags(mask);
        self.w.select(flags, a, b)
    }

    pub(super) fn any(&mut self, masks: &[Reg]) -> Reg {
        let union = masks[1..].iter().fold(masks[0], |union, mask| self.w.or(union, *mask));
        let bits = self.lane_bits(&[union]);
        self.w.compare(Predicate::Ne, bits, bits.ty.zero())
    }

    pub(super) fn all(&mut self, masks: &[Reg]) -> Reg {
        let common = masks[1..].iter().fold(masks[0], |common, mask| self.w.and(common, *mask));
        let bits = self.lane_bits(&[common]);
        self.w.compare(Predicate::Eq, bits, bits.ty.constant(u64::MAX))
    }

    /// An integer with a bit for each lane.
    pub(super) fn lane_bits(&mut self, masks: &[Reg]) -> Reg {
        let flags: Vec<_> = masks.iter().map(|mask| self.flags(*mask)).collect();
        let flags = self.w.concat(&flags);
        self.w.pack(flags)
    }

    /// For each lane, false if it is known now not to be active.
    pub(super) fn possibly_active(&self) -> Vec<bool> {
        let lanes = |mask: &Reg| self.w.known(*mask).unwrap_or(vec![1; self.gang.lanes as usize]);
        self.mask.iter().flat_map(lanes).map(|bits| bits != 0).collect()
    }

    /// The active lanes in which `condition` is `holds`.
    pub(super) fn active_where(&mut self, condition: &[Reg], holds: bool) -> Vec<Reg> {
        self.each_part(|this, part| {
            let wanted = if holds { condition[part] } else { this.w.not(condition[part]) };
            this.w.and(this.mask[part], wanted)
        })
    }
}
