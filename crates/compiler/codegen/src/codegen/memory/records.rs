//! Windows whose lanes lie far apart, as when each invocation fetches a struct by its own index.
//!
//! Each lane's *record* is one short vector access, and a transposition sorts the fields. That is several times
//! quicker than a gather or a scatter for each field.

use super::super::Generator;
use super::super::frame::Extent;
use super::super::values::scalar_ty;
use super::families::{Place, Placed, Stretch};
use super::windows::Access;
use crate::ir::Binary;
use crate::vector::{Odds, Predicate, Reg, Ty};

impl Generator<'_> {
    /// The bytes of a record, if the window is worth making so.
    fn record_bytes(&self, window: &[Access]) -> Option<u64> {
        let (first, last) = (window.first()?, window.last()?);
        let (members, len) = (window.len() as u32, last.position + 1);
        let is_dense = if first.is_store { members == len } else { 2 * members >= len };
        // Only the ends are checked, so those between must differ from them in one index at most.
        let varies = |term: &usize| window.iter().any(|to| to.address.terms[*term] != first.address.terms[*term]);
        let is_simple = match (0..first.address.terms.len()).filter(varies).count() {
            0 => true,
            1 => window.iter().all(|access| access.address.offset == first.address.offset) || self.ends_span(window),
            _ => false,
        };
        let is_short = window.iter().all(|access| self.has_short_offsets(access.address));
        let bytes = u64::from(len * first.ty.bytes());
        let fits = self.kernel.memory(first.address.memory).space.fixed_bytes().is_none_or(|room| bytes <= room);
        (members > 1 && self.gang.lanes > 1 && is_dense && is_simple && is_short && fits).then_some(bytes)
    }

    /// Whether the offsets stay within one element of the only term, so that places and indices have one order.
    fn ends_span(&self, window: &[Access]) -> bool {
        let element = |access: &Access| match access.address.terms[..] {
            [term] => Some(access.address.offset / u64::from(term.stride)),
            _ => None,
        };
        element(&window[0]).is_some() && window.iter().all(|access| element(access) == element(&window[0]))
    }

    /// Goes lane by lane if the window is no record.
    pub(super) fn access_records(&mut self, window: &[Access]) {
        let Some(bytes) = self.record_bytes(window) else { return self.access_lanes(window) };
        let (first, last) = (window[0], window[window.len() - 1]);
        let (ty, limit) = (scalar_ty(first.ty), self.places_in(first.address.memory, bytes, 1));
        let (mut offsets, mut strays) = (Vec::new(), Vec::new());
        for part in 0..self.mask.len() {
            let (starts_inside, starts) = self.lane_offsets(first.address, ty, part);
            let (ends_inside, _) = self.lane_offsets(last.address, ty, part);
            let inside = self.w.and(starts_inside, ends_inside);
            strays.push(self.w.binary(Binary::Xor, inside, self.mask[part]));
            offsets.push(starts);
        }
        let any_stray = self.any(&strays);
        let mut all_inside = self.w.not(any_stray);
        self.require(&mut all_inside, Predicate::Ult, Ty::I64.zero(), limit);
        let loaded = self.fork(all_inside, Odds::Likely, |this, all_inside| {
            match all_inside.then(|| this.place_records(window, &offsets, bytes)) {
                Some(placed) if first.is_store => {
                    this.writes(window, &placed).iter().for_each(|write| this.write(write, None, true))
                }
                Some(placed) => this.load_placed(window, &placed),
                None => this.access_by_call(window),
            }
            window.iter().filter(|access| !access.is_store).flat_map(|access| this.vector(access.value)).collect()
        });
        window.iter().zip(loaded.chunks(offsets.len())).for_each(|(access, parts)| self.bind(access.value, parts));
    }

    /// An inactive lane reads some record that fits, and writes to the sink.
    fn place_records(&mut self, window: &[Access], offsets: &[Reg], bytes: u64) -> Placed {
        let (memory, mut starts) = (window[0].address.memory, Vec::new());
        let (region, limit) = (self.region(memory), self.places_in(memory, bytes, 1));
        for (part, &offsets) in offsets.iter().enumerate() {
            let offsets = match region.extent {
                Extent::Bytes(len) => self.w.confine(offsets, len - bytes),
                Extent::Span(_) => {
                    let fits = self.also_below(offsets.ty.all_lanes(), offsets, limit);
                    self.w.select(fits, offsets, offsets.ty.zero())
                }
            };
            let active = self.lane_bits(&[self.mask[part]]);
            for lane in 0..self.gang.lanes {
                let offset = self.w.lane(offsets, lane);
                let offset = self.w.resize(offset, 64);
                let pointer = self.w.offset(region.base, offset);
                let bit = self.w.with(Binary::And, active, 1 << lane);
                let is_active = self.w.compare(Predicate::Ne, bit, bit.ty.zero());
                starts.push(if window[0].is_store {
                    self.w.select(is_active, pointer, self.frame.sink)
                } else {
                    pointer
                });
            }
        }
        let place = |access: &Access, start| {
            Some(Place { stretch: Stretch { start, bytes }, offset: (access.position * access.ty.bytes()).into() })
        };
        let places = window.iter().map(|access| starts.iter().map(|start| place(access, *start)).collect());
        Placed { places: places.collect(), twist: Ty::I32.zero() }
    }
}
