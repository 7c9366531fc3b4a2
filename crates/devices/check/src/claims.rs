//! Lets workgroups run side by side for as long as the outcome is that of running them in order.
//!
//! A workgroup claims bytes of a buffer before it touches them. Any number may read the same bytes, or update them with
//! atomics whose results they ignore; those updates are put off, and made at the end. Every other meeting is
//! refused. So no workgroup ever sees what another wrote, and a claim holds the old bytes, so that all can be undone.

use std::collections::hash_map::Entry;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use gpufs_ir::ir::{self, Binary, Type};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

const PAGE_CELLS: usize = 512;
/// Of floats, on one thread. Their order counts, so each must be kept.
const MAX_ORDERED_UPDATES: usize = 1 << 19;

/// A cell's state has its workgroup's number in these bits, or 0 if it has several. An updated one has the
/// kind of its updates there.
pub const MAX_GROUP: u32 = (1 << 30) - 1;
const UNTOUCHED: u32 = 0;
const READ: u32 = 1 << 30;
const WRITTEN: u32 = 2 << 30;
const UPDATED: u32 = 3 << 30;

#[derive(Clone, Copy)]
pub enum Intent {
    Read,
    Write,
    /// With this operand.
    Update(Binary, u64),
}

/// An atomic that has been put off.
pub struct Update {
    group: u32,
    address: usize,
    ty: Type,
    op: Binary,
    operand: u64,
}

struct Page {
    /// At most 4.
    cell_bytes: usize,
    /// The low half of each is its state. Once that is `WRITTEN`, the high half has the bytes from before.
    cells: [AtomicU64; PAGE_CELLS],
}

/// Of one run. Its pages go by their first address in this process.
#[derive(Default)]
pub struct Claims(Mutex<FxHashMap<usize, Arc<Page>>>);

/// One thread's way to the claims.
pub struct Claimant<'a> {
    claims: &'a Claims,
    cell_shift: u32,
    known: FxHashMap<usize, Arc<Page>>,
    ordered: Vec<Update>,
    /// Those of integers, by address. A cell has one kind of update, which commutes, so one stands for all.
    folded: FxHashMap<usize, Update>,
}

impl<'a> Claimant<'a> {
    /// `smallest_access` is in bytes, and the same for every thread.
    pub fn new(claims: &'a Claims, smallest_access: u32) -> Self {
        let (known, ordered, folded) = Default::default();
        Self { claims, cell_shift: smallest_access.min(4).ilog2(), known, ordered, folded }
    }

    pub fn into_updates(mut self) -> Vec<Update> {
        self.ordered.extend(self.folded.into_values());
        self.ordered
    }

    /// Says whether the workgroup may go ahead. What it has to keep comes out of `room`, a number of bytes.
    ///
    /// # Safety
    /// The address is that of an aligned value in a buffer of the run, which is writable unless the intent is to read.
    #[inline]
    pub unsafe fn claim(&mut self, group: u32, address: usize, ty: Type, intent: Intent, room: &mut u64) -> bool {
        let intent = match intent {
            Intent::Update(Binary::Sub, operand) => Intent::Update(Binary::Add, operand.wrapping_neg() & ty.mask()),
            other => other,
        };
        let (cell_bytes, start) = (1 << self.cell_shift, address & !((PAGE_CELLS << self.cell_shift) - 1));
        let page = match self.known.entry(start) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if *room == 0 => return false,
            Entry::Vacant(new) => new.insert(self.claims.page(start, cell_bytes, room)),
        };
        let cells = &page.cells[(address - start) >> self.cell_shift..][..ty.bytes() as usize >> self.cell_shift];
        for (index, cell) in cells.iter().enumerate() {
            let mut seen = cell.load(Relaxed);
            loop {
                let Some(state) = after(seen as u32, intent, ty, group) else { return false };
                if state == seen as u32 {
                    break;
                }
                // SAFETY: the cell is an aligned part of the value, and this only reads.
                let old = || unsafe { change(address + index * cell_bytes, cell_bytes, |_| None) };
                let new = u64::from(state) | if matches!(intent, Intent::Write) { old() << 32 } else { 0 };
                match cell.compare_exchange(seen, new, Relaxed, Relaxed) {
                    Ok(_) => break,
                    Err(other) => seen = other,
                }
            }
        }
        if let Intent::Update(op, operand) = intent {
            let (update, before) = (Update { group, address, ty, op, operand }, self.ordered.len() + self.folded.len());
            if ty.is_float() {
                self.ordered.push(update);
            } else {
                let fold = |sum: &mut Update| sum.operand = ir::binary(op, ty, sum.operand, operand);
                self.folded.entry(address).and_modify(fold).or_insert(update);
            }
            // A list or a map may have twice the room that it uses.
            *room = room
                .saturating_sub((2 * size_of::<Update>() * (self.ordered.len() + self.folded.len() - before)) as u64);
        }
        *room > 0 && self.ordered.len() < MAX_ORDERED_UPDATES
    }
}

/// A cell's next state, unless the order of the workgroups would show.
fn after(state: u32, intent: Intent, ty: Type, group: u32) -> Option<u32> {
    match intent {
        Intent::Update(op, _) => {
            let kind = if ty.is_float() { 0 } else { (op as u32) << 8 | ty.bits() };
            (state == UNTOUCHED || state == UPDATED | kind).then_some(UPDATED | kind)
        }
        _ if state == WRITTEN | group => Some(state),
        Intent::Read if state == UNTOUCHED || state == READ | group => Some(READ | group),
        Intent::Read => (state & !MAX_GROUP == READ).then_some(READ),
        Intent::Write => (state == UNTOUCHED || state == READ | group).then_some(WRITTEN | group),
    }
}

impl Claims {
    #[cold]
    fn page(&self, start: usize, cell_bytes: usize, room: &mut u64) -> Arc<Page> {
        let mut bytes = 2 * size_of::<(usize, Arc<Page>)>();
        let new = || {
            bytes += size_of::<Page>();
            Arc::new(Page { cell_bytes, cells: [const { AtomicU64::new(0) }; PAGE_CELLS] })
        };
        let page = self.0.lock().entry(start).or_insert_with(new).clone();
        *room = room.saturating_sub(bytes as u64);
        page
    }

    /// Puts back what was in the bytes that were claimed for writing.
    ///
    /// # Safety
    /// The run's buffers are still held.
    pub unsafe fn undo(self) {
        for (start, page) in self.0.into_inner() {
            for (index, cell) in page.cells.iter().map(|cell| cell.load(Relaxed)).enumerate() {
                if cell as u32 & !MAX_GROUP == WRITTEN {
                    // SAFETY: `claim` was promised that these bytes may be written.
                    unsafe { change(start + index * page.cell_bytes, page.cell_bytes, |_| Some(cell >> 32)) };
                }
            }
        }
    }
}

/// Makes the updates of all threads, in the order of their workgroups.
///
/// # Safety
/// The run's buffers are still held.
pub unsafe fn apply<'a>(lists: impl Iterator<Item = &'a [Update]>) {
    let mut groups = Vec::from_iter(lists.flat_map(|list| list.chunk_by(|a, b| a.group == b.group)));
    groups.sort_unstable_by_key(|updates| updates[0].group);
    for &Update { address, ty, op, operand, .. } in groups.into_iter().flatten() {
        // SAFETY: `claim` was promised that these bytes may be written.
        unsafe { change(address, ty.bytes() as usize, |old| Some(ir::binary(op, ty, old, operand))) };
    }
}

/// Atomically gives a value the new bits, if there are any, and returns the old ones.
///
/// # Safety
/// The value is aligned, and is writable if there are new bits. Its pointer's provenance is exposed.
unsafe fn change(address: usize, bytes: usize, new: impl Fn(u64) -> Option<u64>) -> u64 {
    macro_rules! with {
        ($atomic:ty) => {{
            // SAFETY: the caller's promise.
            let atom = unsafe { <$atomic>::from_ptr(ptr::with_exposed_provenance_mut(address)) };
            let (Ok(old) | Err(old)) = atom.fetch_update(SeqCst, SeqCst, |old| Some(new(old as _)? as _));
            old as _
        }};
    }
    match bytes {
        1 => with!(AtomicU8),
        2 => with!(AtomicU16),
        4 => with!(AtomicU32),
        _ => with!(AtomicU64),
    }
}
