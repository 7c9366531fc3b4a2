//! Loads from places that are known but for a few pointers: whole vectors, and constant shuffles.

use rustc_hash::FxHashMap;

use super::super::Generator;
use super::super::values::scalar_ty;
use super::chunks::{Chunk, Groups, cover};
use super::families::{Place, Placed};
use super::shuffles::{Lane, arrange};
use super::windows::Access;
use crate::ir::Type;
use crate::vector::{Reg, Ty};

/// The place of each lane of one part of one access.
type Field<'p> = &'p [Option<Place>];

/// The loads of one window.
struct Loads {
    /// Of what is in memory.
    ty: Type,
    /// Whether those are halves that are wanted as floats.
    widens: bool,
    made: FxHashMap<Chunk, Reg>,
}

impl Generator<'_> {
    pub(super) fn load_placed(&mut self, window: &[Access], placed: &Placed) {
        self.prefetch(window, placed);
        let ty = window[0].ty;
        let mut loads =
            Loads { ty, widens: window.iter().all(|access| self.ty(access.value) != ty), made: FxHashMap::default() };
        let (lanes, mut known) = (self.gang.lanes as usize, FxHashMap::<Vec<Field>, Vec<Reg>>::default());
        let parts = self.each_part(|this, part| {
            let fields = Vec::from_iter(placed.places.iter().map(|places| &places[part * lanes..][..lanes]));
            known.entry(fields).or_insert_with_key(|fields| this.load_part(&mut loads, fields)).clone()
        });
        for (index, access) in window.iter().enumerate() {
            let loaded = Vec::from_iter(parts.iter().map(|part| self.twist(part[index], placed.twist)));
            if loads.widens { self.bind(access.value, &loaded) } else { self.bind_loaded(access, &loaded) }
        }
    }

    fn load_part(&mut self, loads: &mut Loads, fields: &[Field]) -> Vec<Reg> {
        let (size, lanes) = (u64::from(loads.ty.bytes()), self.gang.lanes);
        let ty = self.vector_ty(if loads.widens { Type::F32 } else { loads.ty });
        if fields[0].iter().all(Option::is_none) {
            return vec![ty.zero(); fields.len()];
        }
        let widened = if loads.widens { loads.ty } else { Type::F32 };
        let is_shared = loads.widens && fields.len() > 1;
        let direct = Vec::from_iter(fields.iter().map(|field| {
            let chunk = whole_chunk(field, size).filter(|chunk| chunk.len > 1 || !is_shared)?;
            let loaded = self.load_chunk(loads, chunk, lanes);
            Some(self.widen(widened, loaded))
        }));
        let rest =
            Vec::from_iter(fields.iter().zip(&direct).filter(|(_, direct)| direct.is_none()).map(|(field, _)| *field));
        // Halves that lie close together are converted as they lie, and shuffled as floats.
        let (floats, natural) = (self.groups(4), self.groups(size));
        let converts_first =
            loads.widens && covers(&rest, floats, size).iter().all(|chunks| chunks.len() <= rest.len());
        let mut shuffled =
            self.shuffled(loads, &rest, if converts_first { floats } else { natural }, converts_first).into_iter();
        let widened = if converts_first { Type::F32 } else { widened };
        direct.into_iter().filter_map(|direct| direct.or_else(|| Some(self.widen(widened, shuffled.next()?)))).collect()
    }

    /// As a vector of `len` elements, in which it is repeated.
    fn load_chunk(&mut self, loads: &mut Loads, chunk: Chunk, len: u32) -> Reg {
        let ty = scalar_ty(loads.ty).with_lanes(if chunk.len == 1 { 0 } else { chunk.len });
        let loaded = *loads.made.entry(chunk).or_insert_with(|| {
            let pointer = chunk.first.pointer(&mut self.w);
            self.w.load(ty, pointer)
        });
        if chunk.len == 1 {
            self.w.broadcast(loaded, len)
        } else {
            self.w.shuffle(loaded, loaded, len, |lane| lane % chunk.len)
        }
    }

    fn shuffled(&mut self, loads: &mut Loads, fields: &[Field], groups: Groups, converts: bool) -> Vec<Reg> {
        let (size, lanes) = (u64::from(loads.ty.bytes()), self.gang.lanes);
        let covers = covers(fields, groups, size);
        let registers = (0..covers.iter().map(Vec::len).max().unwrap_or(0)).map(|at| {
            let chunks = Vec::from_iter(covers.iter().filter_map(|chunks| chunks.get(at).copied()));
            let register = match chunks[..] {
                [low, high] if low.len == groups.len && low.is_followed_by(high, size) => {
                    self.load_chunk(loads, Chunk { len: 2 * low.len, ..low }, 2 * groups.len)
                }
                [low, high] if low != high => {
                    let halves = [low, high].map(|chunk| self.load_chunk(loads, chunk, groups.len));
                    self.w.concat(&halves)
                }
                _ => self.load_chunk(loads, chunks[0], groups.count as u32 * groups.len),
            };
            self.widen(if converts { loads.ty } else { Type::F32 }, register)
        });
        let registers = Vec::from_iter(registers);
        // A narrow integer stays in the low end of a lane of 32 bits, where it is soon needed.
        let is_compact = converts || loads.ty.is_float() && groups.count == 1;
        let spread = if is_compact { 1 } else { groups.len as usize / groups.lanes };
        let source = |field: Field, lane: usize| -> Lane {
            let (place, group) = (field[lane]?, lane / groups.lanes);
            let mut found = covers[group]
                .iter()
                .zip(&registers)
                .filter_map(|(chunk, reg)| Some((*reg, chunk.index_of(place, size)?)));
            found.next().map(|(reg, index)| (reg, group as u32 * groups.len + index))
        };
        let wanted =
            fields.iter().map(|field| (0..lanes as usize * spread).map(|lane| source(field, lane / spread)).collect());
        let narrowed = arrange(&mut self.w, wanted.collect(), groups.len).into_iter().map(|vector| {
            if spread == 1 {
                return vector;
            }
            let wide = self.w.bitcast(vector, Ty::I32.with_lanes(lanes));
            self.w.resize(wide, loads.ty.bits())
        });
        narrowed.collect()
    }
}

/// The chunks that each group of lanes needs.
fn covers(fields: &[Field], groups: Groups, size: u64) -> Vec<Vec<Chunk>> {
    let places = |group: usize| {
        fields.iter().flat_map(move |field| &field[group * groups.lanes..][..groups.lanes]).flatten().copied()
    };
    (0..groups.count).map(|group| cover(places(group), size, groups.len, true)).collect()
}

/// The one place of all the lanes, or the vector that has them in order.
fn whole_chunk(field: Field, size: u64) -> Option<Chunk> {
    let mut lanes = field.iter().enumerate().filter_map(|(lane, place)| Some((lane as u32, (*place)?)));
    let (lane, place) = lanes.next()?;
    if lanes.clone().all(|(_, other)| other == place) {
        return Some(Chunk { first: place, len: 1 });
    }
    let first = Place { offset: place.offset.checked_sub(u64::from(lane) * size)?, ..place };
    let chunk = Chunk { first, len: field.len() as u32 };
    let fits = first.offset + field.len() as u64 * size <= place.stretch.bytes;
    (fits && lanes.all(|(lane, place)| chunk.index_of(place, size) == Some(lane))).then_some(chunk)
}
