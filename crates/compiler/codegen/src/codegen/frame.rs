//! Where a kernel's memories are, and how its scratch memory is laid out.

use rustc_hash::FxHashMap;

use crate::analysis::Gang;
use crate::ir::{self, Address, Kernel, MemoryId, Space, Stmt, Value, walk};
use crate::launch::Mapping;
use crate::vector::{Builder, Fixed, Op, Reg, Source, Ty};

/// Enough for an 8-byte value in each lane of the widest gang.
const GANG_BYTES: u64 = 8 * 64;
/// Pointers beyond this many share their copies of a mapping.
const MAX_MAPPINGS: usize = 64;

#[derive(Clone, Copy)]
pub struct Region {
    pub base: Reg,
    pub extent: Extent,
}

#[derive(Clone, Copy)]
pub enum Extent {
    /// For a private memory, those of one invocation.
    Bytes(u64),
    Span(Reg),
}

impl Region {
    pub fn open(w: &mut Builder, source: Source) -> Region {
        let span = w.op(Ty::SPAN, Op::Open(source));
        Region { base: w.op(Ty::PTR, Op::Base(span)), extent: Extent::Span(span) }
    }

    /// As `Op::Places`.
    pub fn places(self, w: &mut Builder, end: u64, stride: u32) -> Reg {
        match self.extent {
            Extent::Bytes(len) => Ty::I64.constant((len + u64::from(stride)).saturating_sub(end) / u64::from(stride)),
            Extent::Span(span) => w.op(Ty::I64, Op::Places { span, end, stride }),
        }
    }
}

pub struct Frame {
    pub scratch_bytes: u64,
    memories: Vec<Option<Region>>,
    /// For each pointer into the bus, the copy of the `Mapping` that it last led to.
    copies: FxHashMap<Option<Value>, u32>,
    pub mappings: u32,
    /// The largest that a call has needed so far, and its length.
    area: Option<(Reg, u64)>,
    /// What a stray load reads.
    pub zeroes: Reg,
    /// What a stray store writes.
    pub sink: Reg,
    /// Room for vectors that are then taken a lane at a time.
    pub spare: [Reg; 4],
}

fn fixed(w: &mut Builder, memory: Fixed) -> Reg {
    w.at_start(|w| w.op(Ty::PTR, Op::Fixed(memory)))
}

impl Frame {
    pub fn new(w: &mut Builder, kernel: &Kernel, gang: Gang, has_barriers: bool) -> Frame {
        let (mut copies, mut used) = (FxHashMap::default(), Vec::new());
        walk(&kernel.body, &mut |stmt| {
            if let Some(address) = stmt.address().filter(|address| kernel.is_bus(address.memory)) {
                let turn = copies.len() % MAX_MAPPINGS;
                copies.entry(pointer_of(address)).or_insert(turn as u32);
            }
            let size_of = if let Stmt::Let(_, ir::Op::Size(memory)) = stmt { Some(*memory) } else { None };
            used.extend(stmt.address().map(|address| address.memory).or(size_of));
        });
        let mappings = copies.len().min(MAX_MAPPINGS);
        let mut frame = Frame {
            scratch_bytes: (mappings * size_of::<Mapping>()).next_multiple_of(64) as u64,
            memories: vec![None; kernel.memories.len()],
            copies,
            mappings: mappings as u32,
            area: None,
            zeroes: fixed(w, Fixed::Constant(vec![0; GANG_BYTES as usize])),
            sink: fixed(w, Fixed::Stack { bytes: GANG_BYTES }),
            spare: [(); 4].map(|()| fixed(w, Fixed::Stack { bytes: GANG_BYTES })),
        };
        // With no barrier, gangs run one after the other and can share their private memory.
        let private_copies = gang.width() * if has_barriers { gang.count() } else { 1 };
        for id in used {
            if frame.memories[id.0 as usize].is_none() {
                frame.memories[id.0 as usize] = frame.place(w, &kernel.memory(id).space, private_copies);
            }
        }
        frame
    }

    fn place(&mut self, w: &mut Builder, space: &Space, private_copies: u32) -> Option<Region> {
        let bytes = space.fixed_bytes().unwrap_or(0);
        let base = match *space {
            Space::Buffer { index, writable } => {
                return Some(w.at_start(|w| Region::open(w, Source::Buffer { index, writable })));
            }
            Space::Push => return Some(w.at_start(|w| Region::open(w, Source::Push))),
            // Its accesses find their own memory.
            Space::Bus => return None,
            Space::Constant(ref data) => fixed(w, Fixed::Constant(data.clone())),
            Space::Workgroup { .. } => self.reserve(w, bytes),
            Space::Private { .. } => self.reserve(w, bytes * u64::from(private_copies)),
        };
        Some(Region { base, extent: Extent::Bytes(bytes) })
    }

    /// Sets scratch memory aside.
    pub fn reserve(&mut self, w: &mut Builder, bytes: u64) -> Reg {
        let offset = self.scratch_bytes;
        // An odd number of lines, or the same place in each of many equal slots would fall in one set of the cache.
        self.scratch_bytes += (bytes.div_ceil(64) | 1) * 64;
        fixed(w, Fixed::Scratch { offset, bytes })
    }

    /// Room that lasts until it is next asked for.
    pub fn area(&mut self, w: &mut Builder, bytes: u64) -> Reg {
        let kept = self.area.filter(|(_, len)| *len >= bytes);
        let new = || (fixed(w, Fixed::Stack { bytes: bytes.next_power_of_two() }), bytes.next_power_of_two());
        self.area.insert(kept.unwrap_or_else(new)).0
    }

    /// Which of the function's copies of a mapping serves an address on the bus.
    pub fn copy_for(&self, address: &Address) -> u32 {
        self.copies[&pointer_of(address)]
    }

    /// `None` for the bus, and for one that the kernel never touches.
    pub fn memory(&self, id: MemoryId) -> Option<Region> {
        self.memories[id.0 as usize]
    }
}

/// The front end puts it first.
fn pointer_of(address: &Address) -> Option<Value> {
    address.terms.first().map(|term| term.index)
}
