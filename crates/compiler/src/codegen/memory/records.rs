//! Windows whose lanes lie far apart, as when each invocation fetches a struct by its own index.
//!
//! Each lane's *record* is one short vector access, and a transposition sorts the fields. That is several times
//! quicker than a gather or a scatter for each field.

use super::super::Generator;
use super::super::text::{Odds, Reg, Ty};
use super::super::values::scalar_ty;
use super::shuffles;
use super::windows::Access;

impl Generator<'_> {
    /// The elements in a record, if the window is worth making so.
    pub(super) fn record_len(&self, window: &[Access]) -> Option<u32> {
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
        (members > 1 && self.gang.lanes > 1 && is_dense && is_simple && is_short).then_some(len)
    }

    /// Whether the offsets stay within one element of the only term, so that places and indices have one order.
    fn ends_span(&self, window: &[Access]) -> bool {
        let element = |access: &Access| match access.address.terms[..] {
            [term] => Some(access.address.offset / u64::from(term.stride)),
            _ => None,
        };
        element(&window[0]).is_some() && window.iter().all(|access| element(access) == element(&window[0]))
    }

    pub(super) fn access_records(&mut self, window: &[Access], len: u32) {
        let (first, last) = (window[0], window[window.len() - 1]);
        let ty = scalar_ty(self.ty(first.value));
        let (mut offsets, mut strays) = (Vec::new(), Vec::new());
        for part in 0..self.mask.len() {
            let (starts_inside, starts) = self.lane_offsets(first.address, ty, part);
            let (ends_inside, _) = self.lane_offsets(last.address, ty, part);
            let inside = self.w.and(starts_inside, ends_inside);
            strays.push(self.w.binary("xor", inside, self.mask[part]));
            offsets.push(starts);
        }
        let any_stray = self.any(&strays);
        let all_inside = self.w.not(any_stray);
        let loaded = self.fork(all_inside, Odds::Likely, |this, all_inside| {
            match (all_inside, first.is_store) {
                (true, true) => this.store_records(window, &offsets),
                (true, false) => this.load_records(window, ty.with_lanes(len), &offsets),
                (false, _) => this.access_lanes(window),
            }
            window.iter().filter(|access| !access.is_store).flat_map(|access| this.vector(access.value)).collect()
        });
        window.iter().zip(loaded.chunks(offsets.len())).for_each(|(access, parts)| self.bind(access.value, parts));
    }

    /// Inactive lanes read the start of the memory, which holds a record, since an active lane's fits.
    fn load_records(&mut self, window: &[Access], record: Ty, offsets: &[Reg]) {
        let (base, padded) = (self.span(window[0].address.memory).0, record.lanes.next_power_of_two());
        let fields = self.each_part(|this, part| {
            let offsets = this.blend(this.mask[part], offsets[part], offsets[part].ty.zero());
            let records = (0..this.gang.lanes).map(|lane| {
                let pointer = this.lane_pointer(base, offsets, lane);
                let loaded = this.w.load(record, pointer);
                this.w.shuffle(loaded, loaded, padded, |element| element.min(record.lanes - 1))
            });
            let records: Vec<_> = records.collect();
            let pieces = this.w.regroup(&records, this.gang.lanes);
            window.iter().map(|access| this.field(&pieces, access.position)).collect::<Vec<_>>()
        });
        for (i, access) in window.iter().enumerate() {
            self.bind(access.value, &fields.iter().map(|part| part[i]).collect::<Vec<_>>());
        }
    }

    fn store_records(&mut self, window: &[Access], offsets: &[Reg]) {
        let (base, len) = (self.span(window[0].address.memory).0, window.len() as u32);
        let values: Vec<_> = window.iter().map(|access| self.vector(access.value)).collect();
        self.each_part(|this, part| {
            let padded = (0..len.next_power_of_two()).map(|field| values[field.min(len - 1) as usize][part]);
            let pieces = shuffles::interleave(&mut this.w, &padded.collect::<Vec<_>>());
            let active = this.lane_bits(&[this.mask[part]]);
            for (lane, record) in (0..).zip(this.w.regroup(&pieces, len.next_power_of_two())) {
                let bit = this.w.and(active, active.ty.constant(1 << lane));
                let is_active = this.w.icmp("ne", bit, bit.ty.zero());
                let pointer = this.lane_pointer(base, offsets[part], lane);
                let pointer = this.w.select(is_active, pointer, this.frame.sink);
                let record = this.w.shuffle(record, record, len, |element| element);
                this.w.store(record, pointer);
            }
        });
    }

    fn lane_pointer(&mut self, base: Reg, offsets: Reg, lane: u32) -> Reg {
        let offset = self.w.extract(offsets, Ty::I32.constant(lane.into()));
        let offset = self.w.resize(offset, 64);
        self.w.offset(base, offset)
    }
}
