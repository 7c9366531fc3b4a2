//! Finds accesses that interleave, such as those to the fields of `vec4 data[]`, so that they share whole vectors.
//!
//! A *window* is a set of loads, or of stores, whose places lie within one lane's stride of each other; or, if
//! that is long or unknown, within a register's length. Loads happen
//! together at the first of them and stores at the last, if nothing in between could tell.

use super::super::Generator;
use crate::ir::{Address, Binary, Op, Stmt, Term, Value, contains};

/// How many statements are searched for the rest of a window.
const SEARCH: usize = 500;
/// The most elements from one lane's place to the next that are worth loading.
const MAX_STEP: i64 = 32;

#[derive(Clone, Copy)]
pub struct Access<'a> {
    pub address: &'a Address,
    /// What is loaded or stored.
    pub value: Value,
    pub is_store: bool,
    /// Elements from the window's lowest place.
    pub position: u32,
}

impl<'a> Access<'a> {
    fn of(stmt: &'a Stmt) -> Option<Self> {
        let (Stmt::Let(value, Op::Load(address)) | Stmt::Store(address, value)) = stmt else { return None };
        Some(Access { address, value: *value, is_store: matches!(stmt, Stmt::Store(..)), position: 0 })
    }
}

impl<'a> Generator<'a> {
    /// For each load or store, the window to make there, lowest place first. It is empty if that is done elsewhere.
    pub(super) fn windows(&self, body: &'a [Stmt]) -> Vec<Option<Vec<Access<'a>>>> {
        let mut windows: Vec<_> = body.iter().map(|stmt| self.push_constant(stmt).map(|_| Vec::new())).collect();
        for (i, stmt) in body.iter().enumerate() {
            let Some(first) = Access::of(stmt).filter(|_| windows[i].is_none()) else { continue };
            let mut members = self.members(first, body, i, &windows);
            let at = if first.is_store { members[members.len() - 1].0 } else { i };
            members.iter().for_each(|(index, _)| windows[*index] = Some(Vec::new()));
            members.sort_by_key(|(_, distance)| *distance);
            let placed = |&(index, distance): &(usize, i64)| {
                Access::of(&body[index]).map(|access| Access { position: (distance - members[0].1) as u32, ..access })
            };
            windows[at] = members.iter().map(placed).collect();
        }
        windows
    }

    /// The elements from one lane's place to the next.
    pub(super) fn element_step(&self, access: &Access) -> Option<i64> {
        Some(self.lane_stride(access.address)? / i64::from(self.ty(access.value).bytes()))
    }

    /// That step, if whole vectors are quicker than single lanes.
    pub(super) fn vector_step(&self, window: &[Access]) -> Option<i64> {
        let members = window.len() as i64;
        let worthwhile = match window[0].is_store {
            false => -1..=(4 * members + 4).min(MAX_STEP),
            true if self.has_mask_registers() => -1..=(4 * members).min(MAX_STEP),
            // Gaps would need masks.
            true => -1..=members,
        };
        let is_safe = |step: i64| !self.options.avoids_odd_shuffles || step.unsigned_abs().count_ones() <= 1;
        self.element_step(&window[0]).filter(|step| worthwhile.contains(step) && is_safe(*step))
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
        let step = match self.element_step(&first) {
            _ if self.kernel.is_private(first.address.memory) || self.gang.width() == 1 => return members,
            _ if self.kernel.is_bus(first.address.memory) => return members,
            Some(-1..=1) => return members,
            Some(step @ 2..=MAX_STEP) => step,
            _ => self.gang.lanes.into(),
        };
        // A store that an earlier window has put off is still to come, so no load may move up past where it stood.
        let put_off = taken[start..].iter().flatten().flatten().filter(|access| access.is_store && !first.is_store);
        let mut stored: Vec<_> = put_off.filter_map(|store| self.distance(&first, store)).collect();
        for (i, stmt) in body.iter().enumerate().skip(start + 1).take(SEARCH) {
            let access = Access::of(stmt);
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
            if fits && other.is_store == first.is_store && taken[i].is_none() && !stored.contains(&distance) {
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
        let (a, b, ty) = (from.address, to.address, self.ty(from.value));
        if a.memory != b.memory || ty != self.ty(to.value) || a.terms.len() != b.terms.len() {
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
        i32::try_from(bytes / i128::from(ty.bytes())).ok().map(i64::from)
    }

    fn without_addend(&self, term: Term) -> (Term, i64) {
        if let Some(&Op::Binary(Binary::Add, index, addend)) = self.definitions[term.index.index()]
            && let Some(bits) = self.kernel.values.as_constant(addend)
            && let Ok(addend) = i16::try_from(self.ty(addend).signed(bits))
        {
            return (Term { index, ..term }, addend.into());
        }
        (term, 0)
    }
}
