//! Scalar checks that every place of some windows lies inside its memory, in active lanes or not.
//!
//! Classes of lanes whose indices differ only by constants make a *family*, which has one check and one pointer.

use rustc_hash::FxHashMap;

use super::super::Generator;
use super::super::values::{Sum, scalar_ty};
use super::windows::Access;
use crate::ir::{MemoryId, Type};
use crate::launch::LARGE_BUFFER_BYTES;
use crate::vector::{Builder, Predicate, Reg, Ty};

/// Indices further apart than this do not share a check.
const MAX_SPREAD: u64 = 1 << 24;

/// Bytes that may be accessed.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Stretch {
    pub start: Reg,
    pub bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Place {
    pub stretch: Stretch,
    pub offset: u64,
}

impl Place {
    pub fn pointer(self, w: &mut Builder) -> Reg {
        w.advance(self.stretch.start, self.offset)
    }
}

/// Where a window goes, if its check passes.
pub struct Placed {
    /// For each access and each lane. A lane that is certainly not active has none.
    pub places: Vec<Vec<Option<Place>>>,
    /// As in `Leaders`.
    pub twist: Reg,
}

impl Placed {
    /// For a scalar access, all of whose lanes have places.
    pub fn pointer(&self, w: &mut Builder, access: usize, lane: usize) -> Reg {
        self.places[access][lane].expect("the lane has a place").pointer(w)
    }
}

/// One class of the lanes of one access.
struct Member<'a> {
    /// Its window's number, and its own there.
    at: (usize, usize),
    access: &'a Access<'a>,
    /// The lanes, each with what it adds to the root of each term's index.
    lanes: Vec<(usize, Vec<i64>)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Family {
    memory: MemoryId,
    /// The root, the stride, the count, and the addend in units of `MAX_SPREAD`.
    terms: Vec<(Reg, u32, Option<u32>, u64)>,
}

impl Generator<'_> {
    /// Whether every lane of the windows is inside its memory, and then where they all go.
    pub(super) fn place_windows(&mut self, windows: &[&[Access]]) -> (Reg, Vec<Placed>) {
        let (mut is_inside, mut all) = (Ty::I1.constant(1), Vec::new());
        let (mut families, mut numbers) = (Vec::<(Vec<Reg>, Vec<Member>)>::new(), FxHashMap::default());
        for (number, window) in windows.iter().enumerate() {
            let twist = self.require_patterns(&mut is_inside, window);
            let drops_lanes = twist.is_zero() && !self.is_scalar(&window[0]);
            let active =
                self.possibly_active().into_iter().map(|is_active| is_active || !drops_lanes).collect::<Vec<_>>();
            for (index, access) in window.iter().enumerate() {
                let (terms, layout) =
                    (&access.address.terms, self.layout(access.address).expect("it goes by a pattern"));
                for (class, &leader) in layout.leaders().iter().enumerate() {
                    let sums: Vec<Sum> = terms.iter().map(|term| self.sum_at(term.index, leader)).collect();
                    let addends = |lane| {
                        let between = terms.iter().map(|term| self.shapes.pattern(term.index).between(leader, lane));
                        Vec::from_iter(
                            sums.iter()
                                .zip(between)
                                .map(|(sum, by)| sum.root.ty.signed(sum.plus(by.unwrap_or(0)).addend)),
                        )
                    };
                    let lanes = Vec::from_iter(
                        layout.members(class).filter(|lane| active[*lane]).map(|lane| (lane, addends(lane))),
                    );
                    let region =
                        |sum: &Sum| (sum.addend.wrapping_add(MAX_SPREAD / 2) & sum.root.ty.ones()) / MAX_SPREAD;
                    let alike =
                        terms.iter().zip(&sums).map(|(term, sum)| (sum.root, term.stride, term.count, region(sum)));
                    if !lanes.is_empty() {
                        let family = Family { memory: access.address.memory, terms: alike.collect() };
                        let family = *numbers.entry(family).or_insert_with(|| {
                            families.push((sums.iter().map(|sum| sum.root).collect(), Vec::new()));
                            families.len() - 1
                        });
                        families[family].1.push(Member { at: (number, index), access, lanes });
                    }
                }
            }
            all.push(Placed { places: vec![vec![None; active.len()]; window.len()], twist });
        }
        for (roots, members) in families {
            let fits = self.check_family(&roots, &members, &mut all).unwrap_or(Ty::I1.zero());
            is_inside = self.w.and(is_inside, fits);
        }
        (is_inside, all)
    }

    /// Adds to `hold` that the indices have their patterns, and gives the order in which lanes are to be moved.
    fn require_patterns(&mut self, hold: &mut Reg, window: &[Access]) -> Reg {
        let mut first_twist = None;
        for access in window {
            let indices = Vec::from_iter(access.address.terms.iter().map(|term| term.index));
            let (holds, twist) = self.hold_together(&indices, access.ty.bits() == 32);
            *hold = self.w.and(*hold, holds);
            let first = *first_twist.get_or_insert(twist);
            if twist != first {
                self.require(hold, Predicate::Eq, twist, first);
            }
        }
        first_twist.unwrap_or(Ty::I32.zero())
    }

    /// The checks cover each index from its least to its greatest, and a span that wraps around fails them. `None` if
    /// they could never pass.
    fn check_family(&mut self, roots: &[Reg], members: &[Member], all: &mut [Placed]) -> Option<Reg> {
        let (address, lanes) = (members[0].access.address, || members.iter().flat_map(|member| &member.lanes));
        let is_exact = members.iter().all(|member| self.shape_of(member.access.address).is_exact());
        // Where memories are short, an index that wraps around leads outside them.
        let strides = address.terms.iter().map(|term| u64::from(term.stride)).sum::<u64>();
        let may_wrap = self.may_be_large(address.memory)
            || strides >= LARGE_BUFFER_BYTES
            || roots.iter().any(|root| root.ty != Ty::I32);
        let (mut is_inside, mut indices, mut leasts) = (Ty::I1.constant(1), Vec::new(), Vec::new());
        for (t, term) in address.terms.iter().enumerate() {
            let least = lanes().map(|(_, addends)| addends[t]).min()?;
            let spread = lanes().map(|(_, addends)| addends[t]).max()?.abs_diff(least);
            let index = self.total(Sum { root: roots[t], addend: least as u64 });
            let index = self.w.resize(index, 64);
            let greatest = members.iter().map(|member| self.ranges.max(member.access.address.terms[t].index)).max()?;
            let count = term.count.map(u64::from).or((may_wrap && self.ty(term.index) == Type::I32).then_some(1 << 32));
            if let Some(count) = count.filter(|count| !is_exact || greatest >= (*count).min(MAX_SPREAD)) {
                is_inside = self.also_below(is_inside, index, Ty::I64.constant(count.checked_sub(spread)?));
            }
            indices.push(index);
            leasts.push((spread < 4 * MAX_SPREAD).then_some(least)?);
        }
        let first = members.iter().map(|member| member.access.address.offset).min()?;
        let distance = |member: &Member, addends: &[i64]| {
            let steps = addends
                .iter()
                .zip(&leasts)
                .zip(&address.terms)
                .map(|((addend, least), term)| addend.abs_diff(*least) * u64::from(term.stride));
            steps.fold(member.access.address.offset - first, u64::saturating_add)
        };
        let ends = members.iter().flat_map(|member| {
            member
                .lanes
                .iter()
                .map(move |(_, addends)| distance(member, addends).saturating_add(member.access.ty.bytes().into()))
        });
        let bytes = ends.max().filter(|bytes| bytes.saturating_add(first) < LARGE_BUFFER_BYTES)?;
        let offset = self.unchecked_offset(&crate::ir::Address { offset: first, ..address.clone() }, &indices, Ty::I64);

        let suffice = |member: &Member| self.counts_suffice(member.access.address, scalar_ty(member.access.ty));
        let start = if self.kernel.is_bus(address.memory) {
            let alignment = members.iter().map(|member| member.access.ty.bytes()).max()?;
            let is_aligned = |member: &Member| {
                member
                    .lanes
                    .iter()
                    .all(|(_, addends)| distance(member, addends).is_multiple_of(member.access.ty.bytes().into()))
            };
            members.iter().all(is_aligned).then_some(())?;
            let mapping = self.last_mapping(address);
            let (fits, offset) = self.offset_in(mapping, offset, bytes, alignment);
            is_inside = self.w.and(is_inside, fits);
            self.w.offset(mapping.base, offset)
        } else if let Some(len) =
            suffice(&members[0]).filter(|_| is_exact && members.iter().all(|member| suffice(member).is_some()))
        {
            let offset = self.w.confine(offset, len.checked_sub(bytes)?);
            self.w.offset(self.region(address.memory).base, offset)
        } else {
            let (checked, limit) = match (&indices[..], &address.terms[..]) {
                ([index], [term]) => (*index, self.places_in(address.memory, first + bytes, term.stride)),
                _ => (offset, self.places_in(address.memory, bytes, 1)),
            };
            is_inside = self.also_below(is_inside, checked, limit);
            self.w.offset(self.region(address.memory).base, offset)
        };
        for member in members {
            for (lane, addends) in &member.lanes {
                let place = Place { stretch: Stretch { start, bytes }, offset: distance(member, addends) };
                all[member.at.0].places[member.at.1][*lane] = Some(place);
            }
        }
        Some(is_inside)
    }
}
