//! Accesses to whole rows, behind a scalar check that all their lanes, active or not, are inside the memory.

use super::super::Generator;
use super::super::text::{Reg, Ty};
use super::super::values::{Sum, scalar_ty};
use super::shuffles;
use super::windows::Access;

/// Indices further apart than this are left to the lanes, so that nothing below overflows.
const MAX_SPREAD: i128 = 1 << 30;

/// The first lane of one row of one access.
struct Start<'a> {
    access: &'a Access<'a>,
    indices: Vec<Sum>,
}

impl Start<'_> {
    fn has_roots_of(&self, other: &Start) -> bool {
        self.indices.iter().zip(&other.indices).all(|(a, b)| a.root == b.root)
    }
}

impl Generator<'_> {
    /// Whether every lane of the window is inside its memory, and then where each row's lowest place is.
    ///
    /// Starts with the same roots share their checks, which cover the span from the least index to the greatest. A
    /// span that wraps around fails them.
    pub(super) fn row_pointers(&mut self, window: &[Access]) -> (Reg, Vec<Reg>) {
        let rows = self.gang.rows() as usize;
        let mut is_inside = Ty::I1.constant(1);
        let mut starts = Vec::new();
        for access in window {
            let terms: Vec<_> = access.address.terms.iter().map(|term| self.starts(term.index)).collect();
            is_inside = terms.iter().fold(is_inside, |all, term| self.w.and(all, term.hold));
            starts
                .extend((0..rows).map(|row| Start { access, indices: terms.iter().map(|of| of.rows[row]).collect() }));
        }
        let mut pointers = vec![self.frame.zeroes; starts.len()];
        for first in (0..starts.len()).filter(|i| !starts[..*i].iter().any(|other| other.has_roots_of(&starts[*i]))) {
            let family: Vec<_> = (first..starts.len()).filter(|i| starts[*i].has_roots_of(&starts[first])).collect();
            let members: Vec<_> = family.iter().map(|i| &starts[*i]).collect();
            let Some((all_inside, places)) = self.check_family(&members) else { return (Ty::I1.zero(), Vec::new()) };
            is_inside = self.w.and(is_inside, all_inside);
            family.into_iter().zip(places).for_each(|(i, place)| pointers[i] = place);
        }
        pointers.truncate(rows);
        (is_inside, pointers)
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
            let spread = (spread < MAX_SPREAD).then_some(spread as u64)?;
            for (distance, start) in distances.iter_mut().zip(family) {
                *distance = distance.checked_add((addend(start) - least) as u64 * u64::from(term.stride))?;
            }
            reach = reach.checked_add(spread * u64::from(term.stride))?;

            let index = self.total(Sum { addend: least as u64, ..family[0].indices[t] });
            let index = self.w.resize(index, 64);
            let limit = self.index_limit(address.memory, term, end);
            let greatest = family.iter().map(|start| self.ranges.max(start.access.address.terms[t].index)).max()?;
            if limit.splat().is_none_or(|limit| greatest >= limit) {
                let limit = self.w.at_start(|w| w.saturating_sub(limit, spread));
                is_inside = self.also_below(is_inside, index, limit);
            }
            let scaled = self.w.scale(index, term.stride.into());
            offset = self.w.add(offset, scaled);
        }
        if address.terms.len() > 1 && !family.iter().all(|start| self.counts_suffice(start.access.address, ty)) {
            let limit = self.places_in(address.memory, reach, 1);
            is_inside = self.also_below(is_inside, offset, limit);
        }
        let base = self.w.offset(self.span(address.memory).0, offset);
        Some((is_inside, distances.into_iter().map(|distance| self.w.advance(base, distance)).collect()))
    }

    /// The parts of each access in turn.
    pub(super) fn load_rows(&mut self, window: &[Access], step: i64, pointers: &[Reg]) -> Vec<Reg> {
        let ty = scalar_ty(self.ty(window[0].value)).with_lanes(self.gang.row);
        let rows: Vec<_> = pointers.iter().map(|pointer| self.load_row(window, step, ty, *pointer)).collect();
        let parts = |i: usize| self.w.regroup(&rows.iter().map(|row| row[i]).collect::<Vec<_>>(), self.gang.lanes);
        (0..window.len()).flat_map(parts).collect()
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
                window.iter().map(|access| shuffles::every_nth(&mut self.w, &pieces, access.position)).collect()
            }
        }
    }

    fn lowest_of_backward_row(&mut self, first: Reg, ty: Ty) -> Reg {
        self.w.advance(first, u64::from((ty.lanes - 1) * ty.bytes()).wrapping_neg())
    }

    /// All lanes must be active, unless `masked`, which is for a step of 1.
    pub(super) fn store_rows(&mut self, window: &[Access], step: i64, pointers: &[Reg], masked: bool) {
        let row = self.gang.row;
        let parts: Vec<_> = window.iter().map(|access| self.vector(access.value)).collect();
        let rows: Vec<_> = parts.iter().map(|parts| self.w.regroup(parts, row)).collect();
        let masks = self.w.regroup(&self.mask, row);
        for (r, pointer) in pointers.iter().enumerate() {
            let first = rows[0][r];
            match step {
                1 if masked => self.w.store_lanes(first, *pointer, masks[r]),
                0 => {
                    let last = self.w.extract(first, Ty::I32.constant(u64::from(row) - 1));
                    self.w.store(last, *pointer);
                }
                -1 => {
                    let lowest = self.lowest_of_backward_row(*pointer, first.ty);
                    let backward = shuffles::reverse(&mut self.w, first);
                    self.w.store(backward, lowest);
                }
                _ => {
                    let mut fields = vec![None; step as usize];
                    window.iter().zip(&rows).for_each(|(access, of)| fields[access.position as usize] = Some(of[r]));
                    self.store_fields(&fields, first.ty, *pointer);
                }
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
