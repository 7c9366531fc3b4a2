//! The memories of a running workgroup. Every access is checked here.

use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering};

use super::lanes::Registers;
use crate::ir::{Address, Kernel, MemoryId, Space, Type};
use crate::launch::{Launch, Mapping, Span};

/// The bytes that the interpreter holds itself, for each of a kernel's memories.
pub struct Storage(Vec<(Space, Vec<u8>)>);

impl Storage {
    /// With private memory for this many invocations at a time.
    pub fn new(kernel: &Kernel, invocations: usize) -> Self {
        let bytes = |space: &Space| match *space {
            Space::Workgroup { bytes, .. } => bytes as usize,
            Space::Private { bytes } => bytes as usize * invocations,
            _ => 0,
        };
        Self(kernel.memories.iter().map(|memory| (memory.space.clone(), vec![0; bytes(&memory.space)])).collect())
    }

    /// The memories of a new workgroup, which show nothing of the last.
    ///
    /// # Safety
    ///
    /// `launch` keeps the promises of [`Launch`], for the kernel that this was made from.
    pub unsafe fn start<'a>(&'a mut self, launch: &'a Launch) -> Memories<'a> {
        self.0.iter_mut().for_each(|(_, bytes)| bytes.fill(0));
        Memories { storage: self, launch }
    }
}

/// Where an access goes. It may be stray.
#[derive(Clone, Copy)]
pub struct Place {
    pub memory: MemoryId,
    pub offset: u64,
    pub ty: Type,
    /// Whose private memory it is, if it is private.
    pub owner: usize,
}

impl Place {
    /// `None` if an index is not below its count.
    #[inline]
    pub(super) fn of(
        address: &Address,
        ty: Type,
        registers: &Registers,
        first_owner: usize,
        lane: usize,
    ) -> Option<Place> {
        let offset = address.terms.iter().try_fold(address.offset, |offset, term| {
            let index = registers.get(term.index, lane);
            let counted = term.count.is_none_or(|count| index < count.into());
            counted.then_some(offset.wrapping_add(index.wrapping_mul(term.stride.into())))
        })?;
        Some(Place { memory: address.memory, offset, ty, owner: first_owner + lane })
    }

    /// Its bytes, if they all lie in a memory of that length.
    #[inline]
    pub fn within(self, len: u64) -> Option<std::ops::Range<usize>> {
        let end = self.offset.checked_add(self.ty.bytes().into()).filter(|&end| end <= len)?;
        Some(self.offset as usize..end as usize)
    }
}

pub struct Memories<'a> {
    storage: &'a mut Storage,
    launch: &'a Launch,
}

enum Cell<'a> {
    /// In a buffer, where other threads may be at work. It is aligned to the size of the access.
    Shared(*mut u8),
    Own(&'a mut [u8]),
    Fixed(&'a [u8]),
}

/// Runs `$body` with `$atom` as the atomic integer of the type's size at `$pointer`.
macro_rules! with_atom {
    ($pointer:expr, $ty:expr, |$atom:ident| $body:expr) => {
        with_atom!($pointer, $ty, $atom, $body, 1 AtomicU8, 2 AtomicU16, 4 AtomicU32, 8 AtomicU64)
    };
    ($pointer:expr, $ty:expr, $atom:ident, $body:expr, $($size:literal $atomic:ty),*) => {
        match $ty.bytes() {
            $($size => {
                // SAFETY: a `Cell::Shared` is in bounds and aligned, and its buffer outlives the launch.
                let $atom = unsafe { <$atomic>::from_ptr($pointer.cast()) };
                $body
            })*
            _ => unreachable!("no type has that size"),
        }
    };
}

impl Memories<'_> {
    pub(super) fn buffer_size(&self, memory: MemoryId) -> u64 {
        match self.storage.0[memory.0 as usize].0 {
            Space::Buffer { index, .. } => buffer(self.launch, index).len,
            _ => unreachable!("only a buffer has a size"),
        }
    }

    pub fn load(&mut self, place: Place, order: Ordering) -> u64 {
        match self.cell(place) {
            Some(Cell::Shared(pointer)) => with_atom!(pointer, place.ty, |atom| widen(atom.load(order))),
            Some(Cell::Own(bytes)) => read(bytes),
            Some(Cell::Fixed(bytes)) => read(bytes),
            None => 0,
        }
    }

    pub(super) fn store(&mut self, place: Place, bits: u64) {
        match self.cell(place) {
            Some(Cell::Shared(pointer)) => {
                with_atom!(pointer, place.ty, |atom| atom.store(bits as _, Ordering::Relaxed))
            }
            Some(Cell::Own(bytes)) => write(bytes, bits),
            Some(Cell::Fixed(_)) | None => {}
        }
    }

    /// Atomically replaces what is there, and gives the old bits.
    pub(super) fn update(&mut self, place: Place, change: impl Fn(u64) -> u64) -> u64 {
        match self.cell(place) {
            Some(Cell::Shared(pointer)) => with_atom!(pointer, place.ty, |atom| {
                let swapped =
                    atom.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |old| Some(change(widen(old)) as _));
                widen(swapped.unwrap_or_else(|old| old))
            }),
            Some(Cell::Own(bytes)) => {
                let old = read(bytes);
                write(bytes, change(old));
                old
            }
            Some(Cell::Fixed(_)) | None => 0,
        }
    }

    fn cell(&mut self, place: Place) -> Option<Cell<'_>> {
        let (space, own) = &mut self.storage.0[place.memory.0 as usize];
        Some(match space {
            Space::Buffer { index, .. } => {
                let span = buffer(self.launch, *index);
                Cell::Shared(span.base.wrapping_add(place.within(span.len)?.start))
            }
            Space::Bus => {
                // SAFETY: `Storage::start` was promised that many mappings.
                let table =
                    unsafe { std::slice::from_raw_parts(self.launch.mappings, self.launch.mapping_count as usize) };
                let (index, offset) = Mapping::find(table, place.offset, place.ty.bytes())?;
                Cell::Shared(table[index].span.base.wrapping_add(offset as usize))
            }
            Space::Push => {
                let Span { base, len } = self.launch.push;
                // SAFETY: the span is readable, and nothing writes to push constants during a launch.
                let bytes = unsafe { std::slice::from_raw_parts(base, len as usize) };
                Cell::Fixed(&bytes[place.within(len)?])
            }
            Space::Workgroup { bytes, .. } => Cell::Own(&mut own[place.within((*bytes).into())?]),
            Space::Private { bytes } => {
                Cell::Own(&mut own[place.owner * *bytes as usize..][place.within((*bytes).into())?])
            }
            Space::Constant(bytes) => Cell::Fixed(&bytes[place.within(bytes.len() as u64)?]),
        })
    }
}

fn buffer(launch: &Launch, index: u32) -> Span {
    // SAFETY: a valid kernel's indices are below `Kernel::buffers`, and `Storage::start` was promised that many spans.
    unsafe { *launch.buffers.add(index as usize) }
}

fn widen(bits: impl Into<u64>) -> u64 {
    bits.into()
}

fn read(bytes: &[u8]) -> u64 {
    match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)),
    }
}

fn write(bytes: &mut [u8], bits: u64) {
    bytes.copy_from_slice(&bits.to_le_bytes()[..bytes.len()]);
}
