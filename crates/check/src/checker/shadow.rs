//! What is tracked for each of a kernel's memories.

use gpufs_compiler::interp::{Interpreter, Place};
use gpufs_compiler::ir::{self, Kernel, Space, Stmt};
use gpufs_compiler::launch::{Mapping, Span};
use gpufs_host::Arguments;

use crate::history::History;
use crate::order::Class;
use crate::written::Written;

/// A history's number, and an offset in it.
pub type Spot = (u32, u64);

pub struct Shadow {
    /// `u64::MAX` for the push constants, which are as long as the shader says.
    len: u64,
    /// Where it starts, if races are possible in it.
    history: Option<Spot>,
    /// For the bus, which has a history for each of these.
    mappings: Vec<Mapping>,
    mapped_histories: Vec<Option<Spot>>,
    pub written: Option<Written>,
}

impl Shadow {
    /// `None` if the place is stray, and else where its accesses are kept, if anywhere.
    #[inline]
    pub fn locate(&self, place: Place) -> Option<Option<Spot>> {
        let (start, offset) = if self.is_bus() {
            let (mapping, offset) = Mapping::find(&self.mappings, place.offset, place.ty.bytes())?;
            (self.mapped_histories[mapping], offset)
        } else {
            (self.history, place.within(self.len)?.start as u64)
        };
        Some(start.map(|(history, start)| (history, start + offset)))
    }

    /// A table of mappings is never empty.
    pub fn is_bus(&self) -> bool {
        !self.mappings.is_empty()
    }
}

/// A shadow for each memory, and the histories that they name.
pub fn shadows(kernel: &Kernel, arguments: &Arguments) -> (Vec<Shadow>, Vec<History>) {
    let (smallest, owners) = (smallest_accesses(kernel), Interpreter::invocations_at_once(kernel));
    let (mut shadows, mut histories, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
    for (memory, (declared, &smallest)) in kernel.memories.iter().zip(&smallest).enumerate() {
        let len = declared.space.fixed_bytes().unwrap_or(u64::MAX);
        let mut shadow =
            Shadow { len, history: None, mappings: Vec::new(), mapped_histories: Vec::new(), written: None };
        let buffer = |mapping, Span { base, len }, writable| Buffer {
            memory,
            mapping,
            start: base.addr() as u64,
            len,
            writable,
        };
        match declared.space {
            Space::Buffer { index, writable } => {
                shadow.len = arguments.spans()[index as usize].len;
                buffers.push(buffer(None, arguments.spans()[index as usize], writable));
            }
            Space::Bus => {
                shadow.mappings = arguments.mappings().into();
                shadow.mapped_histories = vec![None; shadow.mappings.len()];
                buffers.extend(shadow.mappings.iter().enumerate().map(|(at, it)| buffer(Some(at), it.span, true)));
            }
            Space::Workgroup { bytes, zeroed } => {
                shadow.written = Some(Written::new(bytes, None, smallest, zeroed));
                shadow.history = Some((histories.len() as u32, 0));
                histories.push(History::new(Class::Workgroup, smallest));
            }
            Space::Private { bytes } => shadow.written = Some(Written::new(bytes, Some(owners), smallest, false)),
            Space::Push | Space::Constant(_) => {}
        }
        shadows.push(shadow);
    }
    for set in overlapping(buffers).iter().filter(|set| set.iter().any(|buffer| buffer.writable)) {
        for buffer in set {
            let Shadow { history, mapped_histories, .. } = &mut shadows[buffer.memory];
            let spot = buffer.mapping.map_or(history, |mapping| &mut mapped_histories[mapping]);
            *spot = Some((histories.len() as u32, buffer.start - set[0].start));
        }
        let smallest = set.iter().map(|buffer| smallest[buffer.memory]).min().unwrap_or(1);
        histories.push(History::new(Class::Buffer, smallest));
    }
    (shadows, histories)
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
    /// Which part of the bus it is.
    mapping: Option<usize>,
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
