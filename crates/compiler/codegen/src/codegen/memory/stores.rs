//! Stores to places that are known but for a few pointers: constant shuffles, and whole vectors.

use rustc_hash::{FxHashMap, FxHashSet};

use super::super::Generator;
use super::chunks::{Chunk, cover};
use super::families::{Place, Placed};
use super::shuffles::{Lane, arrange};
use super::windows::Access;
use crate::target::Isa;
use crate::vector::{Odds, Reg, Ty};

/// A vector that is ready for its chunk.
pub struct Write {
    pub vector: Reg,
    pub to: Place,
    part: usize,
    /// The lane of the part that each element comes from. One that has none is not stored.
    lanes: Vec<Option<u32>>,
}

impl Write {
    pub fn has_gaps(&self) -> bool {
        self.lanes.contains(&None)
    }
}

impl Generator<'_> {
    /// Whether some lanes that have places may not be active.
    fn is_masked(&self, placed: &Placed) -> bool {
        !self.mask.iter().all(|mask| mask.is_ones() || mask.is_constant() && placed.twist.is_zero())
    }

    /// Whether the window can go by its places only if no mask leaves any out.
    pub(super) fn needs_all_lanes(&self, window: &[Access], placed: &Placed) -> bool {
        if !window[0].is_store || self.is_scalar(&window[0]) || !self.is_masked(placed) {
            return false;
        }
        let Access { address, ty, .. } = window[0];
        let is_plain = window.len() == 1 && self.lane_stride(address) == Some(ty.bytes().into());
        let has_instruction = self.has_mask_registers() || self.options.isa == Isa::Avx2 && ty.bits() >= 32 && is_plain;
        // Which of two lanes gets a place would depend on the mask.
        let mut seen = FxHashSet::default();
        let lanes = placed.places.iter().flat_map(|places| (0..).zip(places));
        let are_apart =
            lanes.filter_map(|(lane, place)| place.zip(Some(lane / self.gang.lanes))).all(|key| seen.insert(key));
        !are_apart || !has_instruction && self.kernel.is_global(address.memory)
    }

    pub(super) fn store_placed(&mut self, window: &[Access], placed: &Placed) {
        let writes = self.writes(window, placed);
        let is_global = self.kernel.is_global(window[0].address.memory);
        let streams =
            self.may_stream(window) && writes.iter().all(|write| !write.has_gaps() && write.vector.ty.size() >= 16);
        let is_whole = match !self.is_masked(placed) || self.needs_all_lanes(window, placed) {
            false if is_global && (streams || !self.has_mask_registers()) => self.all(&self.mask.clone()),
            is_whole => Ty::I1.constant(is_whole.into()),
        };
        self.fork(is_whole, Odds::Likely, |this, is_whole| {
            if is_whole && streams {
                this.stream(window, &writes);
                return Vec::new();
            }
            this.prefetch(window, placed);
            let masks = (!is_whole).then(|| this.each_part(|this, part| this.twist(this.mask[part], placed.twist)));
            writes.iter().for_each(|write| this.write(write, masks.as_deref(), is_global));
            Vec::new()
        });
    }

    pub(super) fn write(&mut self, write: &Write, masks: Option<&[Reg]>, is_global: bool) {
        let (pointer, ty, lanes) = (write.to.pointer(&mut self.w), write.vector.ty, self.gang.lanes);
        let mask = masks.map_or(self.mask_ty().constant(u64::MAX), |masks| masks[write.part]);
        let mask =
            self.w.shuffle(mask, mask.ty.zero(), ty.lanes, |element| write.lanes[element as usize].unwrap_or(lanes));
        let flags = self.flags(mask);
        if ty.lanes == 1 && !flags.is_ones() {
            let is_active = self.w.lane(flags, 0);
            let pointer = self.w.select(is_active, pointer, self.frame.sink);
            self.w.store(write.vector, pointer);
        } else if flags.is_ones() || is_global || self.has_mask_registers() {
            self.w.store_lanes(write.vector, pointer, flags);
        } else {
            // No other thread sees workgroup memory, and this is far quicker than AVX2's masked store.
            let old = self.w.load(ty, pointer);
            let new = self.w.select(flags, write.vector, old);
            self.w.store(new, pointer);
        }
    }

    /// In the order in which they are to be made.
    pub(super) fn writes(&mut self, window: &[Access], placed: &Placed) -> Vec<Write> {
        let values = Vec::from_iter(window.iter().map(|access| self.vector(access.value)));
        let parts = self.each_part(|this, part| {
            let lanes = this.gang.lanes as usize;
            let fields = values
                .iter()
                .zip(&placed.places)
                .map(|(parts, places)| (this.twist(parts[part], placed.twist), &places[part * lanes..][..lanes]));
            let fields = Vec::from_iter(fields);
            this.writes_of_part(part, &fields)
        });
        parts.into_iter().flatten().collect()
    }

    fn writes_of_part(&mut self, part: usize, fields: &[(Reg, &[Option<Place>])]) -> Vec<Write> {
        let (ty, size) = (fields[0].0.ty, u64::from(fields[0].0.ty.bytes()));
        if let [(vector, places @ [Some(first), ..])] = *fields {
            let whole = Chunk { first: *first, len: ty.lanes };
            if (0..).zip(places).all(|(lane, place)| place.and_then(|place| whole.index_of(place, size)) == Some(lane))
            {
                return vec![Write { vector, to: *first, part, lanes: (0..ty.lanes).map(Some).collect() }];
            }
        }
        let groups = self.groups(size);
        // Narrow elements go to the low ends of lanes of 32 bits, so that each stays in its group.
        let spread = groups.len / groups.lanes as u32;
        let sources = Vec::from_iter(fields.iter().map(|(vector, _)| {
            let wide = if spread > 1 { self.w.resize(*vector, 32) } else { *vector };
            self.w.bitcast(wide, ty.with_lanes(ty.lanes * spread))
        }));
        // For each group, its chunks, each with the source and the lane of every element.
        let mut chunks = Vec::new();
        for group in 0..groups.count {
            let lanes = group * groups.lanes..(group + 1) * groups.lanes;
            let all = fields.iter().zip(&sources).flat_map(|((_, places), source)| {
                lanes.clone().filter_map(move |lane| Some((places[lane]?, (*source, lane as u32))))
            });
            let mut all = FxHashMap::from_iter(all);
            let covering =
                cover(all.keys().copied(), size, groups.len, self.has_mask_registers()).into_iter().map(|chunk| {
                    let at = |index| Place { offset: chunk.first.offset + u64::from(index) * size, ..chunk.first };
                    (chunk, Vec::from_iter((0..chunk.len).map(|index| all.remove(&at(index)))))
                });
            chunks.push(Vec::from_iter(covering));
        }
        let wanted = (0..chunks.iter().map(Vec::len).max().unwrap_or(0)).map(|at| {
            let element = |group: &Vec<(Chunk, Vec<Lane>)>, index: usize| {
                (*group.get(at)?.1.get(index)?).map(|(source, lane)| (source, lane * spread))
            };
            chunks.iter().flat_map(|group| (0..groups.len as usize).map(move |index| element(group, index))).collect()
        });
        let (registers, mut writes) = (arrange(&mut self.w, wanted.collect(), groups.len), Vec::new());
        for (group, chunks) in (0..).zip(chunks) {
            for ((chunk, elements), register) in chunks.into_iter().zip(&registers) {
                let vector = self.w.shuffle(*register, *register, chunk.len, |index| group * groups.len + index);
                writes.push(Write {
                    vector,
                    to: chunk.first,
                    part,
                    lanes: elements.iter().map(|element| Some(element.as_ref()?.1)).collect(),
                });
            }
        }
        writes
    }
}
