//! The kernel function's parameters, and where everything lies in its scratch memory.

use std::mem::{offset_of, size_of};

use rustc_hash::FxHashMap;

use super::text::{Reg, Ty, Writer};
use crate::analysis::Gang;
use crate::ir::{Address, Kernel, MemoryId, Op, Space, Stmt, Value, walk};
use crate::launch::{Launch, Mapping, Span};

/// Enough for an 8-byte value in each lane of the widest gang.
const GANG_BYTES: usize = 8 * 64;

/// Pointers beyond this many share their copies of a mapping.
const MAX_LAST_MAPPINGS: usize = 64;

pub struct Frame {
    launch: Reg,
    scratch: Reg,
    first: Reg,
    count: Reg,
    scratch_bytes: u64,
    /// Where each memory starts, and its length. A private one has that of the first gang, and of one invocation.
    memories: Vec<Option<(Reg, Reg)>>,
    /// For each pointer into the bus, a copy of the `Mapping` that it last led to.
    last_mappings: FxHashMap<Option<Value>, Reg>,
    /// What a stray load reads.
    pub zeroes: Reg,
    /// What a stray store writes.
    pub sink: Reg,
    /// Room on the stack for vectors that are then taken a lane at a time.
    pub spare: [Reg; 4],
}

impl Frame {
    pub fn new(w: &mut Writer, kernel: &Kernel, gang: Gang, has_barriers: bool) -> Frame {
        let mut stack = || w.at_start(|w| w.effect(Ty::PTR, &format!("alloca [{GANG_BYTES} x i8], align 64")));
        let (sink, spare) = (stack(), [(); 4].map(|()| stack()));
        let mut frame = Frame {
            launch: w.name(Ty::PTR),
            scratch: w.name(Ty::PTR),
            first: w.name(Ty::PTR),
            count: w.name(Ty::I64),
            scratch_bytes: 0,
            memories: vec![None; kernel.memories.len()],
            last_mappings: FxHashMap::default(),
            zeroes: w.global(&[0; GANG_BYTES]),
            sink,
            spare,
        };
        // With no barrier, gangs run one after the other and can share their private memory.
        let copies = gang.width() * if has_barriers { gang.count() } else { 1 };
        let mut mappings = Vec::new();
        walk(&kernel.body, &mut |stmt| {
            if let Some(address) = stmt.address().filter(|address| kernel.is_bus(address.memory)) {
                let turn = frame.last_mappings.len() % MAX_LAST_MAPPINGS;
                if turn == mappings.len() {
                    mappings.push(w.at_start(|w| frame.empty_mapping(w)));
                }
                frame.last_mappings.entry(pointer_of(address)).or_insert(mappings[turn]);
            }
            let size_of = if let Stmt::Let(_, Op::Size(memory)) = stmt { Some(*memory) } else { None };
            if let Some(id) = stmt.address().map(|address| address.memory).or(size_of)
                && frame.memories[id.0 as usize].is_none()
            {
                let placed = w.at_start(|w| frame.place(w, &kernel.memory(id).space, copies));
                frame.memories[id.0 as usize] = Some(placed);
            }
        });
        frame
    }

    fn place(&mut self, w: &mut Writer, space: &Space, private_copies: u32) -> (Reg, Reg) {
        let fixed_bytes = space.fixed_bytes().unwrap_or(0);
        let base = match space {
            Space::Buffer { index, .. } => {
                let spans = field(w, Ty::PTR, self.launch, offset_of!(Launch, buffers));
                return span(w, spans, *index as usize * size_of::<Span>());
            }
            Space::Push => return span(w, self.launch, offset_of!(Launch, push)),
            // Its accesses find their own memory.
            Space::Bus => self.zeroes,
            // Like a `Span`, every memory is readable for 8 bytes.
            Space::Constant(bytes) => w.global(&[bytes.as_slice(), &[0; 8]].concat()),
            Space::Workgroup { .. } | Space::Private { .. } => {
                let copies = if matches!(space, Space::Private { .. }) { private_copies.into() } else { 1 };
                let offset = self.reserve(fixed_bytes * copies);
                self.scratch_at(w, offset)
            }
        };
        (base, Ty::I64.constant(fixed_bytes))
    }

    fn empty_mapping(&mut self, w: &mut Writer) -> Reg {
        let offset = self.reserve(size_of::<Mapping>() as u64);
        let mapping = self.scratch_at(w, offset);
        let len = w.advance(mapping, offset_of!(Mapping, span.len) as u64);
        w.store(Ty::I64.zero(), len);
        mapping
    }

    pub fn last_mapping(&self, address: &Address) -> Reg {
        self.last_mappings[&pointer_of(address)]
    }

    /// The launch's table, and its length.
    pub fn mappings(&self, w: &mut Writer) -> (Reg, Reg) {
        let table = field(w, Ty::PTR, self.launch, offset_of!(Launch, mappings));
        (table, field(w, Ty::I64, self.launch, offset_of!(Launch, mapping_count)))
    }

    pub fn parameters(&self) -> String {
        let [launch, scratch, first, count] = [self.launch, self.scratch, self.first, self.count].map(Reg::bare);
        format!("ptr noalias {launch}, ptr noalias align 64 {scratch}, ptr noalias {first}, i64 {count}")
    }

    /// Sets scratch memory aside, and gives its offset.
    pub fn reserve(&mut self, bytes: u64) -> u64 {
        let offset = self.scratch_bytes;
        // An odd number of lines, or the same place in each of many equal slots would fall in one set of the cache.
        self.scratch_bytes += (bytes.div_ceil(64) | 1) * 64;
        offset
    }

    pub fn scratch_bytes(&self) -> u64 {
        self.scratch_bytes
    }

    pub fn scratch_at(&self, w: &mut Writer, offset: u64) -> Reg {
        w.advance(self.scratch, offset)
    }

    /// The base and the length, unless the kernel never touches it.
    pub fn memory(&self, id: MemoryId) -> Option<(Reg, Reg)> {
        self.memories[id.0 as usize]
    }

    /// The first step, and how many to run.
    pub fn steps(&self, w: &mut Writer) -> ([Reg; 3], Reg) {
        ([0, 1, 2].map(|axis| field(w, Ty::I32, self.first, 4 * axis)), self.count)
    }

    pub fn groups_along(&self, w: &mut Writer, axis: usize) -> Reg {
        field(w, Ty::I32, self.launch, offset_of!(Launch, groups) + 4 * axis)
    }

    pub fn steps_along(&self, w: &mut Writer, axis: usize, groups_per_step: u32) -> Reg {
        let (groups, one) = (self.groups_along(w, axis), Ty::I32.constant(1));
        w.at_start(|w| {
            let last_group = w.sub(groups, one);
            let last_step = w.binary("udiv", last_group, Ty::I32.constant(groups_per_step.into()));
            w.add(last_step, one)
        })
    }

    pub fn pause(&self, w: &mut Writer) {
        let pause = field(w, Ty::PTR, self.launch, offset_of!(Launch, pause));
        w.call_runtime("pause", &[pause]);
    }

    /// Whether the run is still wanted.
    pub fn poll(&self, w: &mut Writer) -> Reg {
        let flag = field(w, Ty::PTR, self.launch, offset_of!(Launch, cancel));
        let cancelled = w.effect(Ty::I32, &format!("load volatile i32, {flag}, align 4"));
        w.icmp("eq", cancelled, Ty::I32.zero())
    }
}

/// The front end puts it first.
fn pointer_of(address: &Address) -> Option<Value> {
    address.terms.first().map(|term| term.index)
}

fn field(w: &mut Writer, ty: Ty, base: Reg, offset: usize) -> Reg {
    w.at_start(|w| {
        let pointer = w.advance(base, offset as u64);
        w.load_settled(ty, pointer)
    })
}

fn span(w: &mut Writer, base: Reg, offset: usize) -> (Reg, Reg) {
    (field(w, Ty::PTR, base, offset + offset_of!(Span, base)), field(w, Ty::I64, base, offset + offset_of!(Span, len)))
}
