//! Checks loads, stores and atomics.

use std::sync::atomic::Ordering;

use gpufs_ir::interp::{Mask, Place, View, lanes};
use gpufs_ir::ir::{Address, Atomic, Binary, Type, Value};

use super::Checker;
use super::shadow::Spot;
use crate::claims::Intent;
use crate::doubt::{Doubt, undefined_bits};
use crate::finding::{Access, Event, Finding, Site, Stray, Use};
use crate::history::Record;

/// The values are registers.
#[derive(Clone, Copy)]
pub enum Operation {
    Load { to: Value },
    Store { value: Value },
    Atomic { to: Value, op: Atomic },
}

impl Operation {
    /// The result, if all that it does is read.
    fn read_into(self) -> Option<Value> {
        match self {
            Operation::Load { to } | Operation::Atomic { to, op: Atomic::Load } => Some(to),
            _ => None,
        }
    }

    fn access(self) -> Access {
        match self {
            Operation::Load { .. } => Access::Read,
            Operation::Store { .. } => Access::Write,
            Operation::Atomic { op: Atomic::Load, .. } => Access::AtomicRead,
            Operation::Atomic { .. } => Access::AtomicWrite,
        }
    }
}

fn operands(op: Atomic) -> impl Iterator<Item = Value> {
    let operands = match op {
        Atomic::Load => [None, None],
        Atomic::Exchange(value) | Atomic::Update(_, value) => [Some(value), None],
        Atomic::CompareExchange { expected, new } => [Some(expected), Some(new)],
    };
    operands.into_iter().flatten()
}

impl Checker<'_, '_> {
    pub(super) fn access(&mut self, operation: Operation, address: &Address, ty: Type, view: &mut View) {
        let (memory, active) = (address.memory, view.active);
        let is_variable = self.shadows[memory.0 as usize].written.is_some();
        self.skips = false;
        if !is_variable && !self.claim(operation, address, ty, view) {
            self.skips = true;
            return self.stop.cancel();
        }
        if let (Operation::Atomic { op, .. }, false) = (operation, is_variable) {
            operands(op).for_each(|operand| self.require(operand, active, Use::Output(memory), view));
        }
        if let Operation::Load { to } | Operation::Atomic { to, .. } = operation {
            self.doubts().clear(to, active);
        }
        if let (Operation::Store { value }, false) = (operation, is_variable) {
            // A large copy has no `Remark::Output`, since any piece of it may be unwritten.
            let computed = self.doubts().lanes_where(value, |doubt| !doubt.source.is_unwritten());
            self.require(value, computed & active, Use::Output(memory), view);
        }
        let harmless_read = operation.read_into().filter(|_| self.strays.is_some());
        let placed = match harmless_read {
            Some(to) => active & !self.pass_on_doubtful_indices(address, to, ty, active),
            None => active,
        };
        address.terms.iter().for_each(|term| self.require(term.index, placed, Use::Index(memory), view));
        for lane in lanes(placed) {
            let (shadow, place) = (&self.shadows[memory.0 as usize], view.place(address, ty, lane));
            let Some((place, spot)) = place.and_then(|place| Some((place, shadow.locate(place)?))) else {
                let on_bus = place.filter(|_| shadow.is_bus()).map(|place| Stray::Offset(place.offset as i64));
                let event = self.event(operation, view.first + lane as u32);
                let (stray, offset) = stray(address, view, lane);
                let texel =
                    self.texel.filter(|_| self.is_image[memory.0 as usize] && is_marked_stray(address, view, lane));
                let texel = texel.map(|at| Stray::Texel(at.map(|part| view.registers.get(part, lane) as i32)));
                let stray = texel.or(on_bus).unwrap_or(stray);
                let is_defined = self.is_robust
                    && self.may_be_robust
                    && (texel.is_some() || shadow.is_past_binding(offset, ty.bytes()));
                if let Some((to, strays)) = harmless_read.zip(self.strays.as_mut()) {
                    let source = strays.add(event, stray, is_defined, lane);
                    self.doubts().set(to, lane, Doubt { bits: ty.mask(), source, is_padding: false });
                } else {
                    self.findings.add(Finding::OutOfBounds { event, stray, is_defined });
                }
                continue;
            };
            if let Some(spot) = spot {
                self.look_for_races(operation, spot, (address, place), view, lane);
            }
            if is_variable {
                self.follow_doubts(operation, place, view, lane);
            }
        }
    }

    /// Says whether the access may be made while other workgroups run.
    fn claim(&mut self, operation: Operation, address: &Address, ty: Type, view: &View) -> bool {
        let shadow = &self.shadows[address.memory.0 as usize];
        let Some(claimant) = self.claimant.as_mut().filter(|_| shadow.may_race()) else { return true };
        self.skips = self.blind_updates.contains(&self.position);
        let group = self.order.moment(view.first).by.group;
        lanes(view.active).all(|lane| {
            let Some((_, at)) = view.place(address, ty, lane).and_then(|place| shadow.locate(place)?) else {
                return true;
            };
            let intent = match operation {
                Operation::Load { .. } | Operation::Atomic { op: Atomic::Load, .. } => Intent::Read,
                Operation::Store { .. } => Intent::Write,
                Operation::Atomic { op: Atomic::Update(op, operand), .. } if self.skips => {
                    Intent::Update(op, view.registers.get(operand, lane))
                }
                Operation::Atomic { .. } => return false,
            };
            // SAFETY: what is no variable and has a spot is in a buffer. The interpreter would make this very access.
            unsafe { claimant.claim(group, at as usize, ty, intent, &mut self.room) }
        })
    }

    /// Makes a read through an undefined index give an undefined value, and says in which lanes it did.
    fn pass_on_doubtful_indices(&mut self, address: &Address, to: Value, ty: Type, active: Mask) -> Mask {
        let doubts = self.doubts();
        let doubtful = address.terms.iter().fold(0, |mask, term| mask | doubts.lanes(term.index)) & active;
        for lane in lanes(doubtful) {
            let doubt = address.terms.iter().find_map(|term| doubts.get(term.index, lane)?.with_bits(ty.mask()));
            doubt.into_iter().for_each(|doubt| doubts.set(to, lane, doubt));
        }
        doubtful
    }

    fn site(&self) -> Site {
        self.sites[self.site_numbers[self.position] as usize]
    }

    fn event(&self, operation: Operation, local: u32) -> Event {
        Event { by: self.order.moment(local).by, access: operation.access(), site: self.site() }
    }

    #[inline]
    fn look_for_races(
        &mut self,
        operation: Operation,
        (number, offset): Spot,
        (address, place): (&Address, Place),
        view: &mut View,
        lane: usize,
    ) {
        let (access, local) = (operation.access(), view.first + lane as u32);
        let (later, history) = (self.event(operation, local), &mut self.histories[number as usize]);
        if let Operation::Atomic { .. } = operation {
            self.order.atomic(local, history.class, (number, offset), access == Access::AtomicWrite);
        }
        let record = Record::new(self.order.moment(local), self.site_numbers[self.position]);
        for cell in history.cells(offset, place.ty.bytes()) {
            let Some(cell) = history.cell(cell, &mut self.room) else { return };
            let mut repeats = false;
            cell.races(access, local, &self.order, |other, earlier| {
                if let (Operation::Store { value }, Access::Write) = (operation, other)
                    && held_before(value, address, place, view, lane) == view.registers.get(value, lane)
                {
                    repeats = true;
                    return;
                }
                let waited = self.order.has_waited(earlier.moment(), local);
                let earlier =
                    Event { by: earlier.moment().by, access: other, site: self.sites[earlier.site() as usize] };
                self.findings.add(Finding::Race { earlier, later, offset: place.offset, waited });
            });
            // Writes of one value may come in any order. The first stays, for later accesses to be held against.
            if !repeats {
                cell.add(access, record, &self.order, &mut self.room);
            }
        }
    }

    #[inline]
    fn follow_doubts(&mut self, operation: Operation, place: Place, view: &View, lane: usize) {
        let (site, doubts) = (self.site(), &mut self.doubts[self.subgroup]);
        let Some(written) = &mut self.shadows[place.memory.0 as usize].written else { return };
        let to = match operation {
            Operation::Store { value } => return written.store(place, doubts.get(value, lane)),
            Operation::Load { to } | Operation::Atomic { to, .. } => to,
        };
        let old = written.load(place, site);
        old.into_iter().for_each(|old| doubts.set(to, lane, old));
        if let Operation::Atomic { op, .. } = operation {
            let given = operands(op).find_map(|operand| doubts.get(operand, lane));
            written.store(place, after_atomic(op, place.ty, old, given, |operand| view.registers.get(operand, lane)));
        }
    }
}

/// `old` is the doubt about the memory, and `given` that about the operands.
fn after_atomic(
    op: Atomic,
    ty: Type,
    old: Option<Doubt>,
    given: Option<Doubt>,
    get: impl Fn(Value) -> u64,
) -> Option<Doubt> {
    match (op, old, given) {
        (Atomic::Load, ..) => old,
        (Atomic::Exchange(_), ..) => given,
        (Atomic::Update(op @ (Binary::And | Binary::Or), value), Some(old), None) => {
            old.with_bits(undefined_bits(op, ty, (0, old.bits), (get(value), 0)))
        }
        _ => old.or(given)?.with_bits(ty.mask()),
    }
}

/// What a place holds when a lane's store of `value` reaches it. The lower lanes' stores are not in memory yet.
fn held_before(value: Value, address: &Address, place: Place, view: &mut View, lane: usize) -> u64 {
    let is_here = |&other: &usize| view.place(address, place.ty, other).is_some_and(|it| it.offset == place.offset);
    match (0..lane).rev().filter(|other| view.active >> other & 1 == 1).find(is_here) {
        Some(other) => view.registers.get(value, other),
        None => view.memories.load(place, Ordering::Relaxed),
    }
}

/// Whether the front end has found a texel out of bounds. Any other stray access to an image is to one with no bytes.
fn is_marked_stray(address: &Address, view: &View, lane: usize) -> bool {
    address.terms.iter().all(|term| view.registers.get(term.index, lane) == u32::MAX.into())
}

/// What is wrong with a stray access, and an offset that is in its memory only if the access would be, but for the
/// bounds of arrays.
#[cold]
fn stray(address: &Address, view: &View, lane: usize) -> (Stray, u64) {
    let (mut offset, mut past_array) = (address.offset as i64, None);
    for term in &address.terms {
        let bits = view.registers.get(term.index, lane);
        let index = u32::try_from(bits).map_or(bits as i64, |narrow| (narrow as i32).into());
        let count = term.count.filter(|&count| bits >= count.into());
        past_array = past_array.or(count.map(|count| Stray::Index { index, count }));
        offset = offset.wrapping_add(index.wrapping_mul(term.stride.into()));
    }
    match past_array {
        Some(stray) => (stray, offset as u64),
        None => (Stray::Offset(offset), u64::MAX),
    }
}
