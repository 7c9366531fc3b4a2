//! Accesses by bus address.
//!
//! Each pointer has a copy of the launch's `Mapping` that it last led to. A gang whose places all lie in that one uses
//! vectors. Any other goes lane by lane, and searches the launch's table where the copy does not serve.

use super::super::Generator;
use super::super::frame::{Extent, Region};
use super::super::values::scalar_ty;
use super::windows::Access;
use crate::ir::{Address, Binary};
use crate::vector::{Effect, Odds, Op, Predicate, Reg, Source, Ty};

impl Generator<'_> {
    pub(super) fn last_mapping(&mut self, address: &Address) -> Region {
        Region::open(&mut self.w, Source::Mapping(self.frame.copy_for(address)))
    }

    /// A load or a store that has more than one place.
    pub(super) fn access_bus(&mut self, access: &Access) {
        let &Access { address, value, is_store, .. } = access;
        let (ty, mapping) = (self.vector_ty(access.ty), self.last_mapping(address));
        let (mut misses, mut parts) = (Vec::new(), Vec::new());
        for part in 0..self.mask.len() {
            let (mask, places) = self.lane_offsets(address, ty, part);
            let (is_inside, offsets) = self.offset_in(mapping, places, ty.bytes().into(), ty.bytes());
            let is_inside = self.mask_of(is_inside);
            let inside = self.w.and(mask, is_inside);
            misses.push(self.w.binary(Binary::Xor, mask, inside));
            parts.push((offsets, inside));
        }
        let is_missed = self.any(&misses);
        // A gather may read at the base for the lanes that it leaves out, and the first copy has no base.
        let (mut is_easy, places) = (self.w.not(is_missed), mapping.places(&mut self.w, ty.bytes().into(), 1));
        self.require(&mut is_easy, Predicate::Ult, Ty::I64.zero(), places);
        let stored = if is_store { self.vector(value) } else { Vec::new() };
        let loaded = self.fork(is_easy, Odds::Likely, |this, is_easy| {
            if !is_easy {
                return this.bus_lane_by_lane(access);
            }
            let parts = parts.iter().enumerate();
            parts
                .filter_map(|(i, &(offsets, mask))| this.access_part(ty, mapping.base, offsets, mask, stored.get(i)))
                .collect()
        });
        if !is_store {
            self.bind_loaded(access, &loaded);
        }
    }

    fn bus_lane_by_lane(&mut self, &Access { address, value, ty, is_store, .. }: &Access) -> Vec<Reg> {
        let operands = if is_store { vec![value] } else { Vec::new() };
        self.each_place(address, scalar_ty(ty), &operands, !is_store, |this, pointer, operands| match operands {
            &[stored] => {
                this.w.store(stored, pointer);
                stored
            }
            _ => this.w.load(scalar_ty(ty), pointer),
        })
    }

    /// Whether so many bytes at a bus address are aligned and lie in the mapping, and their offset there.
    pub(super) fn offset_in(&mut self, mapping: Region, place: Reg, bytes: u64, alignment: u32) -> (Reg, Reg) {
        let Extent::Span(span) = mapping.extent else { unreachable!("a mapping has a span") };
        let scalars = [self.w.op(Ty::I64, Op::Start(span)), mapping.places(&mut self.w, bytes, 1)];
        let [start, limit] = scalars.map(|scalar| self.w.broadcast(scalar, place.ty.lanes));
        let offset = self.w.sub(place, start);
        let (mut is_inside, odd) =
            (self.w.compare(Predicate::Ult, offset, limit), self.w.with(Binary::And, place, (alignment - 1).into()));
        self.require(&mut is_inside, Predicate::Eq, odd, odd.ty.zero());
        (is_inside, offset)
    }

    /// Whether one place on the bus can be reached, and if so, where it is.
    pub(super) fn locate_on_bus(&mut self, address: &Address, ty: Ty, place: Reg) -> (Reg, Reg) {
        let (last, copy) = (self.last_mapping(address), self.frame.copy_for(address));
        let (serves, _) = self.offset_in(last, place, ty.bytes().into(), 1);
        self.fork(serves, Odds::Likely, |this, serves| {
            if !serves {
                this.w.effect(Effect::FindMapping { copy, address: place });
            }
            Vec::new()
        });
        let found = self.last_mapping(address);
        let (is_inside, offset) = self.offset_in(found, place, ty.bytes().into(), ty.bytes());
        (is_inside, self.w.offset(found.base, offset))
    }
}
