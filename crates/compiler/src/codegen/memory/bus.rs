//! Accesses by bus address.
//!
//! Each pointer has a copy of the launch's `Mapping` that it last led to. A gang whose places all lie in that one uses
//! vectors. Any other goes lane by lane, and searches the launch's table where the copy does not serve.

use std::mem::{offset_of, size_of};

use super::super::Generator;
use super::super::text::{Odds, Reg, Ty};
use super::super::values::scalar_ty;
use super::windows::Access;
use crate::ir::{Address, Type};
use crate::launch::Mapping;

/// The fields of a `Mapping`.
#[derive(Clone, Copy)]
struct Found {
    address: Reg,
    base: Reg,
    len: Reg,
}

const FIELDS: [(Ty, usize); 3] = [
    (Ty::I64, offset_of!(Mapping, address)),
    (Ty::PTR, offset_of!(Mapping, span.base)),
    (Ty::I64, offset_of!(Mapping, span.len)),
];

impl Generator<'_> {
    /// A load or a store that has more than one place.
    pub(super) fn access_bus(&mut self, access: &Access) {
        let &Access { address, value, is_store, .. } = access;
        let (ty, found) = (self.vector_ty(self.ty(value)), self.mapping_at(self.frame.last_mapping(address)));
        let is_consecutive = self.lane_stride(address) == Some(ty.bytes().into()) && self.gang.row == self.gang.lanes;
        let (is_easy, offsets, masks) =
            if is_consecutive { self.rows_in(found, address, ty) } else { self.lanes_in(found, address, ty) };
        let stored = if is_store { self.vector(value) } else { Vec::new() };
        let loaded = self.fork(is_easy, Odds::Likely, |this, is_easy| {
            if !is_easy {
                return this.bus_lane_by_lane(access);
            }
            let parts = (0..masks.len()).map(|i| this.access_part(ty, found.base, offsets[i], masks[i], stored.get(i)));
            parts.flatten().collect()
        });
        if !is_store {
            self.bind(value, &loaded);
        }
    }

    /// One offset stands for lanes that are side by side.
    fn access_part(&mut self, ty: Ty, base: Reg, offsets: Reg, mask: Reg, stored: Option<&Reg>) -> Option<Reg> {
        match (stored, offsets.ty.is_vector()) {
            (None, true) => return Some(self.gather(ty, base, offsets, mask)),
            (Some(value), true) => self.scatter(*value, base, offsets, mask),
            (_, false) => {
                let (pointer, flags) = (self.w.offset(base, offsets), self.flags(mask));
                match stored {
                    None => return Some(self.w.load_lanes(ty, pointer, flags)),
                    Some(value) => self.w.store_lanes(*value, pointer, flags),
                }
            }
        }
        None
    }

    fn bus_lane_by_lane(&mut self, &Access { address, value, is_store, .. }: &Access) -> Vec<Reg> {
        let ty = scalar_ty(self.ty(value));
        let operands = if is_store { vec![value] } else { Vec::new() };
        self.each_place(address, ty, &operands, !is_store, |this, pointer, operands| match operands {
            &[stored] => {
                this.w.store(stored, pointer);
                stored
            }
            _ => this.w.load(ty, pointer),
        })
    }

    /// For lanes that are side by side: whether all, active or not, lie in the mapping; each part's offset; the masks.
    fn rows_in(&mut self, found: Found, address: &Address, ty: Ty) -> (Reg, Vec<Reg>, Vec<Reg>) {
        let mut is_easy = Ty::I1.constant(1);
        let offsets = self.each_part(|this, row| {
            for term in &address.terms {
                let starts = this.starts(term.index);
                let holds = this.holds_in_order(&starts);
                is_easy = this.w.and(is_easy, holds);
                let limit = term.count.map(u64::from).or((this.ty(term.index) == Type::I32).then_some(1 << 32));
                let stride = this.shapes.get(term.index).stride().unwrap_or(0);
                if let Some(limit) = limit.filter(|_| stride != 0) {
                    let first = this.total(starts.rows[row]);
                    let first = this.w.resize(first, 64);
                    let last = this.w.add(first, Ty::I64.constant(stride.wrapping_mul((ty.lanes - 1).into()) as u64));
                    is_easy = this.also_below(is_easy, last, Ty::I64.constant(limit));
                }
            }
            let (is_counted, place) = this.row_offset(address, ty, row);
            let (is_inside, offset) = this.offset_in(found, place, ty, ty.lanes);
            let serves = this.w.and(is_counted, is_inside);
            is_easy = this.w.and(is_easy, serves);
            offset
        });
        (is_easy, offsets, self.mask.clone())
    }

    /// Whether every lane that makes the access lies in the mapping; their offsets; the masks of those lanes.
    fn lanes_in(&mut self, found: Found, address: &Address, ty: Ty) -> (Reg, Vec<Reg>, Vec<Reg>) {
        let (masks, places): (Vec<_>, Vec<_>) =
            self.each_part(|this, part| this.lane_offsets(address, ty, part)).into_iter().unzip();
        let parts = self.each_part(|this, part| {
            let (is_inside, offsets) = this.offset_in(found, places[part], ty, 1);
            let is_outside = this.w.not(is_inside);
            let is_outside = this.mask_of(is_outside);
            (this.w.and(masks[part], is_outside), offsets)
        });
        let (misses, offsets): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let is_missed = self.any(&misses);
        // A gather may read at the base for the lanes that it leaves out, and the first copy has no base.
        let is_hit = self.w.not(is_missed);
        let has_base = self.w.icmp("ne", found.len, Ty::I64.zero());
        (self.w.and(is_hit, has_base), offsets, masks)
    }

    /// Whether `count` aligned elements at a bus address lie in the mapping, and their offset there.
    fn offset_in(&mut self, found: Found, place: Reg, ty: Ty, count: u32) -> (Reg, Reg) {
        let limit = self.w.saturating_sub(found.len, u64::from(ty.bytes() * count) - 1);
        let [start, limit] = [found.address, limit].map(|scalar| self.w.broadcast(scalar, place.ty.lanes));
        let offset = self.w.sub(place, start);
        let is_inside = self.w.icmp("ult", offset, limit);
        let odd = self.w.and(place, place.ty.constant((ty.bytes() - 1).into()));
        let is_aligned = self.w.icmp("eq", odd, odd.ty.zero());
        (self.w.and(is_inside, is_aligned), offset)
    }

    /// Whether one place on the bus can be reached, and if so, where it is.
    pub(super) fn locate_on_bus(&mut self, address: &Address, ty: Ty, place: Reg) -> (Reg, Reg) {
        let last = self.frame.last_mapping(address);
        let found = self.mapping_at(last);
        let (is_inside, offset) = self.offset_in(found, place, ty, 1);
        let located = self.fork(is_inside, Odds::Likely, |this, is_inside| {
            if is_inside {
                return vec![Ty::I1.constant(1), this.w.offset(found.base, offset)];
            }
            let found = this.search(place);
            for (field, (_, at)) in [found.address, found.base, found.len].into_iter().zip(FIELDS) {
                let to = this.w.advance(last, at as u64);
                this.w.store(field, to);
            }
            let (is_inside, offset) = this.offset_in(found, place, ty, 1);
            vec![is_inside, this.w.offset(found.base, offset)]
        });
        (located[0], located[1])
    }

    /// The last mapping that does not start above the place, else the first.
    fn search(&mut self, place: Reg) -> Found {
        let (table, count) = self.frame.mappings(&mut self.w);
        let header = self.w.open_loop(vec![table, count]);
        let (low, count) = (header.phis[0], header.phis[1]);
        let half = self.w.binary("lshr", count, Ty::I64.constant(1));
        let distance = self.w.scale(half, size_of::<Mapping>() as u64);
        let middle = self.w.offset(low, distance);
        let start = self.mapping_at(middle).address;
        let is_reached = self.w.icmp("ule", start, place);
        let (low, count) = (self.w.select(is_reached, middle, low), self.w.sub(count, half));
        let again = self.w.icmp("ult", Ty::I64.constant(1), count);
        self.w.repeat_while(&header, vec![low, count], again);
        self.mapping_at(low)
    }

    fn mapping_at(&mut self, mapping: Reg) -> Found {
        let [address, base, len] = FIELDS.map(|(ty, at)| {
            let field = self.w.advance(mapping, at as u64);
            self.w.load(ty, field)
        });
        Found { address, base, len }
    }
}
