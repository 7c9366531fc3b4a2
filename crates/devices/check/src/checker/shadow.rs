//! What is tracked for each of a kernel's memories.

use std::ops::Range;
use std::sync::Arc;

use gpufs_cpu::host::{Arguments, MappingTable};
use gpufs_ir::interp::{Interpreter, Place};
use gpufs_ir::ir::{self, Atomic, Kernel, Op, Space, Stmt};
use gpufs_ir::launch::{Mapping, Span};

use crate::history::History;
use crate::order::Class;
use crate::written::Written;

/// A history's number, and a place in it: an offset in a variable, or a buffer's address in this process.
pub type Spot = (u32, u64);

pub struct Shadow {
    /// `u64::MAX` for the push constants, which are as long as the shader says.
    len: u64,
    /// Where it starts, if races are possible in it.
    history: Option<Spot>,
    is_binding: bool,
    bus: Option<Bus>,
    pub written: Option<Written>,
}

struct Bus {
    table: Arc<MappingTable>,
    /// The addresses in this process that the kernel may write.
    writable: Vec<Range<u64>>,
    history: u32,
}

impl Bus {
    fn locate(&self, place: Place) -> Option<Option<Spot>> {
        let (index, offset) = Mapping::find(&self.table.0, place.offset, place.ty.bytes())?;
        let address = self.table.0[index].span.base.expose_provenance() as u64 + offset;
        Some(self.writable.iter().any(|bytes| bytes.contains(&address)).then_some((self.history, address)))
    }
}

impl Shadow {
    /// `None` if the place is stray, and else where its accesses are kept, if anywhere.
    #[inline]
    pub fn locate(&self, place: Place) -> Option<Option<Spot>> {
        if let Some(bus) = &self.bus {
            return bus.locate(place);
        }
        let offset = place.within(self.len)?.start as u64;
        Some(self.history.map(|(history, start)| (history, start + offset)))
    }

    /// Whether robust buffer access would define an access of so many bytes at this offset.
    pub fn is_past_binding(&self, offset: u64, bytes: u32) -> bool {
        self.is_binding && offset.saturating_add(bytes.into()) > self.len
    }

    pub fn may_race(&self) -> bool {
        self.history.is_some() || self.is_bus()
    }

    pub fn is_bus(&self) -> bool {
        self.bus.is_some()
    }
}

/// A shadow for each memory, and the histories that they name.
pub fn shadows(kernel: &Kernel, arguments: &Arguments) -> (Vec<Shadow>, Vec<History>) {
    let (smallest, owners) = (smallest_accesses(kernel), Interpreter::invocations_at_once(kernel));
    let (mut shadows, mut histories, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
    for (memory, (declared, &smallest)) in kernel.memories.iter().zip(&smallest).enumerate() {
        let len = declared.space.fixed_bytes().unwrap_or(u64::MAX);
        let mut shadow = Shadow { len, history: None, is_binding: false, bus: None, written: None };
        match declared.space {
            Space::Buffer { index, writable } => {
                let Span { base, len } = arguments.spans()[index as usize];
                (shadow.len, shadow.is_binding) = (len, true);
                buffers.push(Buffer { memory, start: base.expose_provenance() as u64, len, writable });
            }
            Space::Workgroup { bytes, zeroed } => {
                shadow.written = Some(Written::new(bytes, None, smallest, zeroed));
                shadow.history = Some((add(&mut histories, Class::Workgroup, smallest), 0));
            }
            Space::Private { bytes } => shadow.written = Some(Written::new(bytes, Some(owners), smallest, false)),
            Space::Bus | Space::Push | Space::Constant(_) => {}
        }
        shadows.push(shadow);
    }
    let bus = kernel.memories.iter().position(|memory| memory.space == Space::Bus);
    // An address may write any binding.
    let (is_bus_written, mut sets) = (writes_bus(kernel), overlapping(buffers));
    sets.retain(|set| is_bus_written || set.iter().any(|buffer| buffer.writable));
    if bus.is_some() {
        sets = vec![sets.into_iter().flatten().collect()];
    }
    for set in sets {
        let cell_bytes = set.iter().map(|buffer| buffer.memory).chain(bus).map(|memory| smallest[memory]).min();
        let history = add(&mut histories, Class::Buffer, cell_bytes.unwrap_or(1));
        set.iter().for_each(|buffer| shadows[buffer.memory].history = Some((history, buffer.start)));
        if let Some((memory, table)) = bus.zip(arguments.mappings()) {
            let bound = set.iter().map(|buffer| buffer.start..buffer.start + buffer.len);
            let writable = is_bus_written.then_some(0..u64::MAX).into_iter().chain(bound).collect();
            shadows[memory].bus = Some(Bus { table: table.clone(), writable, history });
        }
    }
    (shadows, histories)
}

fn writes_bus(kernel: &Kernel) -> bool {
    ir::contains(&kernel.body, &|stmt| {
        let only_reads = matches!(stmt, Stmt::Let(_, Op::Load(_) | Op::Atomic(Atomic::Load, _)));
        !only_reads && stmt.address().is_some_and(|address| kernel.is_bus(address.memory))
    })
}

/// Gives the new history's number.
fn add(histories: &mut Vec<History>, class: Class, cell_bytes: u32) -> u32 {
    histories.push(History::new(class, cell_bytes));
    histories.len() as u32 - 1
}

/// In bytes, for each memory.
fn smallest_accesses(kernel: &Kernel) -> Vec<u32> {
    let mut smallest = vec![8; kernel.memories.len()];
    ir::walk(&kernel.body, &mut |stmt| {
        if let (Stmt::Let(value, _) | Stmt::Store(_, value), Some(address)) = (stmt, stmt.address()) {
            let smallest = &mut smallest[address.memory.0 as usize];
            *smallest = kernel.values.ty(*value).bytes().min(*smallest);
        }
    });
    smallest
}

struct Buffer {
    memory: usize,
    /// An address in this process.
    start: u64,
    len: u64,
    writable: bool,
}

/// The sets that share bytes, each in the order of its addresses.
fn overlapping(mut buffers: Vec<Buffer>) -> Vec<Vec<Buffer>> {
    buffers.sort_by_key(|buffer| buffer.start);
    let (mut sets, mut end) = (Vec::<Vec<Buffer>>::new(), 0);
    for buffer in buffers {
        let overlaps = buffer.start < end;
        end = end.max(buffer.start + buffer.len);
        match sets.last_mut() {
            Some(set) if overlaps => set.push(buffer),
            _ => sets.push(vec![buffer]),
        }
    }
    sets
}
