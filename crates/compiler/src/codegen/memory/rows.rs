//! Accesses to whole rows, behind a scalar check that all their lanes, active or not, are inside the memory.

use rustc_hash::FxHashMap;

use super::super::Generator;
use super::super::text::{Odds, Reg, Ty};
use super::super::values::{Sum, scalar_ty};
use super::shuffles;
use super::windows::Access;
use crate::ir::{Address, MemoryId, Term, Type};

/// Indices further apart than this do not share a check.
const MAX_SPREAD: u64 = 1 << 24;

/// The first lane of one row of one access.
struct Start<'a> {
    access: &'a Access<'a>,
    indices: Vec<Sum>,
}

/// Starts that are alike in all this, which leaves small constants between them, share their checks.
#[derive(PartialEq, Eq, Hash)]
struct Family {
    memory: MemoryId,
    ty: Type,
    /// The offset, in elements of the first term.
    region: u64,
    terms: Vec<FamilyTerm>,
}

#[derive(PartialEq, Eq, Hash)]
struct FamilyTerm {
    root: Reg,
    stride: u32,
    count: Option<u32>,
    along_row: Option<i64>,
    /// The addend, in units of `MAX_SPREAD`.
    region: u64,
}

impl Generator<'_> {
    /// Whether every lane of the windows is inside its memory, and then each one's lowest place in each row.
    ///
    /// A family's checks cover the span from its least index to its greatest. A span that wraps around fails them.
    pub(super) fn row_pointers(&mut self, windows: &[&[Access]]) -> (Reg, Vec<Vec<Reg>>) {
        let rows = self.gang.rows() as usize;
        let mut is_inside = Ty::I1.constant(1);
        let (mut starts, mut firsts) = (Vec::new(), Vec::new());
        for window in windows {
            firsts.push(starts.len());
            let twist = self.twist_of(window);
            for access in *window {
                let terms: Vec<_> = access.address.terms.iter().map(|term| self.starts(term.index)).collect();
                let (hold, own_twist) = self.hold_of(access);
                is_inside = self.w.and(is_inside, hold);
                if own_twist != twist {
                    let is_alike = self.w.icmp("eq", own_twist, twist);
                    is_inside = self.w.and(is_inside, is_alike);
                }
                let start = |row| Start { access, indices: terms.iter().map(|of| of.rows[row]).collect() };
                starts.extend((0..rows).map(start));
            }
        }
        let (mut families, mut numbers) = (Vec::new(), FxHashMap::default());
        for (i, start) in starts.iter().enumerate() {
            let number = *numbers.entry(self.family(start)).or_insert(families.len());
            families.resize(families.len().max(number + 1), Vec::new());
            families[number].push(i);
        }
        let mut pointers = vec![self.frame.zeroes; starts.len()];
        for family in families {
            let members: Vec<_> = family.iter().map(|i| &starts[*i]).collect();
            let (all_inside, places) = self.check_family(&members).unwrap_or((Ty::I1.zero(), Vec::new()));
            is_inside = self.w.and(is_inside, all_inside);
            family.into_iter().zip(places).for_each(|(i, place)| pointers[i] = place);
        }
        (is_inside, firsts.into_iter().map(|first| pointers[first..][..rows].to_vec()).collect())
    }

    fn hold_of(&mut self, access: &Access) -> (Reg, Reg) {
        self.hold_together(&access.address.terms.iter().map(|term| term.index).collect::<Vec<_>>())
    }

    /// The order in which the window's lanes are to be moved.
    fn twist_of(&mut self, window: &[Access]) -> Reg {
        if self.ty(window[0].value).bits() == 32 { self.hold_of(&window[0]).1 } else { Ty::I32.zero() }
    }

    fn twist_parts(&mut self, window: &[Access], parts: Vec<Reg>) -> Vec<Reg> {
        let twist = self.twist_of(window);
        parts.into_iter().map(|part| self.twist(part, twist)).collect()
    }

    fn family(&self, Start { access, indices }: &Start) -> Family {
        let Address { memory, offset, terms } = access.address;
        let alike = |(term, index): (&Term, &Sum)| FamilyTerm {
            root: index.root,
            stride: term.stride,
            count: term.count,
            along_row: self.shapes.get(term.index).stride(),
            region: (index.addend.wrapping_add(MAX_SPREAD / 2) & index.root.ty.ones()) / MAX_SPREAD,
        };
        let region = terms.first().map_or(0, |term| offset / u64::from(term.stride));
        Family {
            memory: *memory,
            ty: self.ty(access.value),
            region,
            terms: terms.iter().zip(indices).map(alike).collect(),
        }
    }

    fn check_family(&mut self, family: &[&Start]) -> Option<(Reg, Vec<Reg>)> {
        let Access { address, value, .. } = *family[0].access;
        let ty = scalar_ty(self.ty(value));
        let mut distances: Vec<_> = family.iter().map(|start| start.access.address.offset).collect();
        let end = u64::from(u32::try_from(*distances.iter().max()?).ok()?) + u64::from(ty.bytes());
        let (mut is_inside, mut offset, mut reach) = (Ty::I1.constant(1), Ty::I64.zero(), end);
        for (t, term) in address.terms.iter().enumerate() {
            let addend = |start: &&Start| i128::from(self.kernel.values.ty(term.index).signed(start.indices[t].addend));
            let along_row = i128::from(self.shapes.get(term.index).stride()?) * i128::from(self.gang.row - 1);
            let least = family.iter().map(addend).min()? + along_row.min(0);
            let spread = family.iter().map(addend).max()? + along_row.max(0) - least;
            let spread = u64::try_from(spread).ok().filter(|spread| *spread < 2 * MAX_SPREAD)?;
            for (distance, start) in distances.iter_mut().zip(family) {
                *distance = distance.checked_add((addend(start) - least) as u64 * u64::from(term.stride))?;
            }
            reach = reach.checked_add(spread * u64::from(term.stride))?;

            let index = self.total(Sum { addend: least as u64, ..family[0].indices[t] });
            let index = self.w.resize(index, 64);
            let limit = self.index_limit(address.memory, term, end);
            let greatest = family.iter().map(|start| self.ranges.max(start.access.address.terms[t].index)).max()?;
            let is_certain = match term.count {
                // The check of the whole offset, below, does the rest.
                Some(count) if address.terms.len() > 1 => greatest < u64::from(count).min(MAX_SPREAD),
                _ => limit.splat().is_some_and(|limit| greatest < limit),
            };
            if !is_certain && !family.iter().all(|start| self.cleared.contains(&(start.access.address, self.ty(value))))
            {
                let limit = self.w.at_start(|w| w.saturating_sub(limit, spread));
                is_inside = self.also_below(is_inside, index, limit);
            }
            let scaled = self.w.scale(index, term.stride.into());
            offset = self.w.add(offset, scaled);
        }
        if address.terms.len() != 1 && !family.iter().all(|start| self.counts_suffice(start.access.address, ty)) {
            let limit = self.places_in(address.memory, reach, 1);
            is_inside = self.also_below(is_inside, offset, limit);
        }
        let base = self.w.offset(self.span(address.memory).0, offset);
        Some((is_inside, distances.into_iter().map(|distance| self.w.advance(base, distance)).collect()))
    }

    pub(super) fn load_rows(&mut self, window: &[Access], step: i64, pointers: &[Reg]) {
        let ty = scalar_ty(self.ty(window[0].value)).with_lanes(self.gang.row);
        self.prefetch(window, pointers);
        let rows: Vec<_> = pointers.iter().map(|pointer| self.load_row(window, step, ty, *pointer)).collect();
        for (i, access) in window.iter().enumerate() {
            let parts = self.w.regroup(&rows.iter().map(|row| row[i]).collect::<Vec<_>>(), self.gang.lanes);
            let parts = self.twist_parts(window, parts);
            self.bind(access.value, &parts);
        }
    }

    fn load_row(&mut self, window: &[Access], step: i64, ty: Ty, pointer: Reg) -> Vec<Reg> {
        match step {
            0 => {
                let scalar = self.w.load(ty.with_lanes(0), pointer);
                vec![self.w.broadcast(scalar, ty.lanes)]
            }
            -1 => {
                let lowest = self.lowest_of_backward_row(pointer, ty);
                let backward = self.w.load(ty, lowest);
                vec![shuffles::reverse(&mut self.w, backward)]
            }
            _ => {
                // The gaps between the places are read too, but nothing past the last place.
                let last = step as u32 * (ty.lanes - 1) + window[window.len() - 1].position;
                let pieces = (0..step as u32).map(|piece| {
                    let from = self.w.advance(pointer, (piece * ty.lanes * ty.bytes()).into());
                    self.w.load_lanes(ty, from, ty.flags(|lane| piece * ty.lanes + lane <= last))
                });
                let pieces: Vec<_> = pieces.collect();
                window.iter().map(|access| self.field(&pieces, access.position)).collect()
            }
        }
    }

    /// One field of the records that the pieces hold.
    pub(super) fn field(&mut self, pieces: &[Reg], position: u32) -> Reg {
        let ty = pieces[0].ty;
        let run = if self.has_mask_registers() { ty.lanes } else { 128 / ty.bits() };
        shuffles::every_nth(&mut self.w, pieces, position, run)
    }

    fn lowest_of_backward_row(&mut self, first: Reg, ty: Ty) -> Reg {
        self.w.advance(first, u64::from((ty.lanes - 1) * ty.bytes()).wrapping_neg())
    }

    /// All lanes must be active if `needs_all_lanes`.
    pub(super) fn store_rows(&mut self, window: &[Access], step: i64, pointers: &[Reg]) {
        let fields = window.iter().map(|access| {
            let parts = self.vector(access.value);
            let parts = self.twist_parts(window, parts);
            self.w.regroup(&parts, self.gang.row)
        });
        let fields: Vec<_> = fields.collect();
        let rows: Vec<Vec<_>> = (0..pointers.len()).map(|row| fields.iter().map(|of| of[row]).collect()).collect();
        let is_global = self.kernel.is_global(window[0].address.memory);
        let masks_are_cheap = !is_global || self.has_mask_registers() && !self.may_stream(window);
        let is_whole = match self.needs_all_lanes(window) || self.mask.iter().all(|mask| mask.is_ones()) {
            false if !masks_are_cheap => self.all(&self.mask.clone()),
            is_whole => Ty::I1.constant(is_whole.into()),
        };
        self.fork(is_whole, Odds::Likely, |this, is_whole| {
            if is_whole && this.may_stream(window) {
                this.stream(window, pointers, &rows);
                return Vec::new();
            }
            this.prefetch(window, pointers);
            if is_whole {
                rows.iter().zip(pointers).for_each(|(row, pointer)| this.store_row(window, step, row, *pointer));
            } else {
                this.store_active_lanes(window, &fields[0], pointers);
            }
            Vec::new()
        });
    }

    fn store_active_lanes(&mut self, window: &[Access], rows: &[Reg], pointers: &[Reg]) {
        let masks = self.twist_parts(window, self.mask.clone());
        for ((&row, &pointer), mask) in rows.iter().zip(pointers).zip(self.w.regroup(&masks, self.gang.row)) {
            if self.has_mask_registers() || self.kernel.is_global(window[0].address.memory) {
                let flags = self.flags(mask);
                self.w.store_lanes(row, pointer, flags);
            } else {
                // No other thread sees workgroup memory, and this is far quicker than AVX2's masked store.
                let old = self.w.load(row.ty, pointer);
                let new = self.blend(mask, row, old);
                self.w.store(new, pointer);
            }
        }
    }

    /// `row` has a vector for each of the window's accesses.
    fn store_row(&mut self, window: &[Access], step: i64, row: &[Reg], pointer: Reg) {
        match step {
            0 => {
                let last = self.w.extract(row[0], Ty::I32.constant(u64::from(self.gang.row) - 1));
                self.w.store(last, pointer);
            }
            -1 => {
                let lowest = self.lowest_of_backward_row(pointer, row[0].ty);
                let backward = shuffles::reverse(&mut self.w, row[0]);
                self.w.store(backward, lowest);
            }
            _ => {
                let mut fields = vec![None; step as usize];
                window.iter().zip(row).for_each(|(access, field)| fields[access.position as usize] = Some(*field));
                self.store_fields(&fields, row[0].ty, pointer);
            }
        }
    }

    fn store_fields(&mut self, fields: &[Option<Reg>], ty: Ty, pointer: Reg) {
        let filled: Vec<_> = fields.iter().map(|field| field.unwrap_or(ty.zero())).collect();
        for (piece, vector) in (0..).zip(shuffles::interleave(&mut self.w, &filled)) {
            let to = self.w.advance(pointer, (piece * ty.lanes * ty.bytes()).into());
            let is_field = ty.flags(|lane| fields[(piece * ty.lanes + lane) as usize % fields.len()].is_some());
            self.w.store_lanes(vector, to, is_field);
        }
    }
}
