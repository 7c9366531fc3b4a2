//! Finds accesses that interleave, such as those to the fields of `vec4 data[]`, so that they share whole vectors.
//!
//! A *window* is a set of loads, or of stores, whose places lie within one lane's stride of each other; or, if
//! that is long or unknown, within a register's length. Loads happen
//! together at the first of them and stores at the last, if nothing in between could tell.

use super::super::Generator;
use super::chunks::cover;
use super::families::{Place, Stretch};
use crate::ir::{Address, Binary, Convert, Op, Stmt, Term, Type, Value, contains};

/// How many statements are searched for the rest of a window.
const SEARCH: usize = 500;
/// The most elements from one lane's place to the next that are worth loading.
const MAX_STEP: i64 = 32;
/// The most loads or stores for each register, where one gather or scatter would do.
const MAX_CHUNKS: usize = 8;

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub address: &'a Address,
    /// What is loaded or stored. For a half that is loaded only to be converted, the float.
    pub value: Value,
    /// Of what is in memory.
    pub ty: Type,
    pub is_store: bool,
    /// Elements from the window's lowest place.
    pub position: u32,
}

impl<'a> Generator<'a> {
    fn access_at(&self, body: &'a [Stmt], index: usize) -> Option<Access<'a>> {
        let (Stmt::Let(value, Op::Load(address)) | Stmt::Store(address, value)) = &body[index] else { return None };
        let access = Access {
            address,
            value: *value,
            ty: self.ty(*value),
            is_store: matches!(body[index], Stmt::Store(..)),
            position: 0,
        };
        let may_widen = access.ty == Type::F16 && !access.is_store && self.uses[value.index()] == 1;
        Some(match body.get(index + 1) {
            Some(&Stmt::Let(float, Op::Convert(Convert::Float, half)))
                if may_widen
                    && half == *value
                    && self.ty(float) == Type::F32
                    && !self.kernel.is_private(address.memory) =>
            {
                Access { value: float, ..access }
            }
            _ => access,
        })
    }

    /// For each load or store, the window to make there, lowest place first. It is empty if that is done elsewhere.
    pub(super) fn windows(&self, body: &'a [Stmt]) -> Vec<Option<Vec<Access<'a>>>> {
        let mut windows: Vec<_> = body.iter().map(|stmt| self.push_constant(stmt).map(|_| Vec::new())).collect();
        for i in 0..body.len() {
            let Some(first) = self.access_at(body, i).filter(|_| windows[i].is_none()) else { continue };
            let mut members = self.members(first, body, i, &windows);
            let at = if first.is_store { members[members.len() - 1].0 } else { i };
            for &(index, _) in &members {
                let is_widened = self.access_at(body, index).is_some_and(|access| access.ty != self.ty(access.value));
                windows[index..=index + usize::from(is_widened)].fill(Some(Vec::new()));
            }
            members.sort_by_key(|(_, distance)| *distance);
            let placed = |&(index, distance): &(usize, i64)| {
                self.access_at(body, index)
                    .map(|access| Access { position: (distance - members[0].1) as u32, ..access })
            };
            windows[at] = members.iter().map(placed).collect();
        }
        windows
    }

    /// The fewest elements between the places of neighbouring lanes, of those that differ by a constant.
    fn least_step(&self, access: &Access) -> Option<i64> {
        let layout = self.layout(access.address)?;
        let steps = (1..self.gang.width() as usize).filter_map(|lane| layout.between(lane - 1, lane));
        steps.map(|bytes| bytes.abs() / i64::from(access.ty.bytes())).filter(|step| *step > 0).min()
    }

    /// Whether a scalar check can clear the window, and whole vectors are then quicker than single lanes.
    pub(super) fn goes_by_pattern(&self, window: &[Access]) -> bool {
        let (first, lanes) = (window[0], self.gang.lanes as usize);
        let size = u64::from(first.ty.bytes());
        let layout =
            self.layout(first.address).filter(|_| window.iter().all(|access| self.layout(access.address).is_some()));
        let Some(layout) = layout.filter(|_| !self.kernel.is_private(first.address.memory)) else { return false };
        let is_odd = |lane| layout.between(lane - 1, lane).is_some_and(|bytes| bytes.unsigned_abs().count_ones() > 1);
        if self.options.avoids_odd_shuffles && (1..self.gang.width() as usize).any(is_odd) {
            return false;
        }
        let place = |lane, access: &Access| Place {
            stretch: Stretch { start: crate::vector::Ty::I64.constant(layout.class(lane) as u64), bytes: u64::MAX },
            offset: (layout.distance(lane) + (1 << 40)) as u64 / size * size + u64::from(access.position) * size,
        };
        let places = (0..lanes).flat_map(|lane| window.iter().map(move |access| place(lane, access)));
        let has_gathers = self.has_masked_gathers(self.vector_ty(first.ty)) && window.len() == 1;
        !has_gathers || cover(places, size, self.groups(size).len, true).len() <= MAX_CHUNKS
    }

    /// The statements of the window that starts at `start`, each with its distance in elements from the first.
    fn members(
        &self,
        first: Access,
        body: &'a [Stmt],
        start: usize,
        taken: &[Option<Vec<Access>>],
    ) -> Vec<(usize, i64)> {
        let mut members = vec![(start, 0)];
        let is_widened = first.ty != self.ty(first.value);
        let least_step = self.least_step(&first);
        let step = match least_step {
            _ if self.kernel.is_private(first.address.memory) || self.gang.width() == 1 => return members,
            // A scalar is loaded as it is broadcast, but halves are best converted together.
            _ if self.is_scalar(&first) && !is_widened => return members,
            Some(1) if first.is_store || self.shape_of(first.address).is_exact() => return members,
            // Where the guess of a row fails, two neighbours at one index are a record.
            Some(1) => 2,
            Some(step @ 2..=MAX_STEP) => step,
            _ => self.gang.lanes.max(if is_widened { 16 } else { 4 }).into(),
        };
        // A store that an earlier window has put off is still to come, so no load may move up past where it stood.
        let put_off = taken[start..].iter().flatten().flatten().filter(|access| access.is_store && !first.is_store);
        let mut stored: Vec<_> = put_off.filter_map(|store| self.distance(&first, store)).collect();
        for (i, stmt) in body.iter().enumerate().skip(start + 1).take(SEARCH) {
            let access = self.access_at(body, i);
            let Some((other, distance)) = access.and_then(|other| Some((other, self.distance(&first, &other)?))) else {
                if self.is_in_the_way(stmt, &first) {
                    break;
                }
                continue;
            };
            if first.is_store && members.iter().any(|(_, at)| *at == distance) {
                break;
            }
            let fits = members.iter().all(|(_, at)| (1..step).contains(&(at - distance).abs()));
            if fits
                && (least_step != Some(1) || other.address.terms == first.address.terms)
                && other.is_store == first.is_store
                && self.ty(other.value) == self.ty(first.value)
                && taken[i].is_none()
                && !stored.contains(&distance)
            {
                members.push((i, distance));
            } else if other.is_store {
                stored.push(distance);
            }
        }
        members
    }

    fn is_in_the_way(&self, stmt: &Stmt, moving: &Access) -> bool {
        let memory = moving.address.memory;
        let conflicts = |stmt: &Stmt| {
            self.kernel.clobbers(stmt, memory)
                || moving.is_store && stmt.address().is_some_and(|at| self.kernel.may_overlap(at.memory, memory))
        };
        matches!(stmt, Stmt::Exit { .. }) || contains(std::slice::from_ref(stmt), &conflicts)
    }

    /// The elements from one access to the other, if that is a small constant.
    fn distance(&self, from: &Access, to: &Access) -> Option<i64> {
        let (a, b, ty) = (from.address, to.address, from.ty);
        if a.memory != b.memory || ty != to.ty || a.terms.len() != b.terms.len() {
            return None;
        }
        let mut bytes = i128::from(b.offset) - i128::from(a.offset);
        for (a, b) in a.terms.iter().zip(&b.terms) {
            let ((a, start), (b, end)) = (self.without_addend(*a), self.without_addend(*b));
            if a != b {
                return None;
            }
            bytes += i128::from(end - start) * i128::from(a.stride);
        }
        let size = i128::from(ty.bytes());
        i32::try_from(bytes / size).ok().filter(|_| bytes % size == 0).map(i64::from)
    }

    pub(super) fn without_addend(&self, term: Term) -> (Term, i64) {
        if let Some(&Op::Binary(Binary::Add, index, addend)) = self.definitions[term.index.index()]
            && let Some(bits) = self.kernel.values.as_constant(addend)
            && let Ok(addend) = i16::try_from(self.ty(addend).signed(bits))
        {
            return (Term { index, ..term }, addend.into());
        }
        (term, 0)
    }
}
