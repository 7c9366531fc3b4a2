//! From a packet's fields to a device's command, with every address and size checked.

use std::ops;
use std::sync::Arc;

use gpufs_device::{Command, Dispatch, Groups, Range, Resident};

use super::reach::Reach;
use crate::error::{Error, Result, Slot, check_alignment};
use crate::kernel::{KernargLayout, Kernel};

const WORD_BYTES: u64 = size_of::<u32>() as u64;
/// That of the widest scalar. A device may need more, and then says so.
const BINDING_ALIGNMENT: u64 = 8;

/// The memory that some commands touch, as far as their scheduling depends on it.
#[derive(Default)]
pub struct Footprint {
    /// The bus addresses that they may write.
    pub written: Vec<ops::Range<u64>>,
}

pub struct Translator {
    pub reach: Reach,
    /// Of the last command.
    pub footprint: Footprint,
    kernargs: Vec<u8>,
}

/// Says which field of the packet an error is about.
pub fn field<T>(name: &'static str, result: Result<T>) -> Result<T> {
    result.map_err(|cause| Error::BadField { name, cause: Box::new(cause) })
}

/// The workgroups of a kernel dispatch packet.
pub fn groups(kernel: &Kernel, workgroup: [u16; 3], grid: [u32; 3]) -> Result<Groups> {
    let (given, size) = (workgroup.map(u32::from), kernel.entry().workgroup_size);
    if given != size {
        return Err(Error::WrongWorkgroup { given, size });
    }
    if kernel.code.has_barriers() && (0..3).any(|axis| !grid[axis].is_multiple_of(size[axis])) {
        return Err(Error::PartialWorkgroup { grid, size });
    }
    Ok(Groups::Items(grid))
}

impl Translator {
    pub fn new(reach: Reach) -> Self {
        Self { reach, footprint: Footprint::default(), kernargs: Vec::new() }
    }

    pub fn begin_packet(&mut self) {
        self.footprint.written.clear();
    }

    pub fn indirect_groups(&mut self, counts: u64) -> Result<Groups> {
        field("counts", self.range(counts, 3 * WORD_BYTES, WORD_BYTES, false)).map(Groups::Indirect)
    }

    /// Reads the kernargs, once, so that what is checked is what runs.
    pub fn dispatch(&mut self, kernel: &Arc<Kernel>, kernarg: u64, groups: Groups) -> Result<Command> {
        let KernargLayout { push_offset, size } = kernel.kernargs;
        self.kernargs.resize(size as usize, 0);
        if size > 0 || kernarg != 0 {
            field("kernarg_address", self.reach.read_host(kernarg, &mut self.kernargs))?;
        }
        let mut bindings = Vec::with_capacity(kernel.entry().bindings.len());
        let (uses_bus, mut bus) = (kernel.code.uses_bus(), Vec::new());
        for (index, used) in kernel.entry().bindings.iter().enumerate() {
            let [address, len] = [0, 1].map(|half| u64::from_le_bytes(self.kernargs.as_chunks().0[2 * index + half]));
            let range = self.binding(address, len, used.writable || uses_bus);
            let range = range.map_err(|cause| Error::BadBinding { slot: Slot::from(used), cause: Box::new(cause) })?;
            bus.extend(uses_bus.then(|| Resident { address, range: range.clone() }));
            bindings.push(range);
        }
        let push = self.kernargs[push_offset as usize..].to_vec();
        Ok(Command::Dispatch(Dispatch { kernel: kernel.code.clone(), bindings, bus, push, groups }))
    }

    pub fn copy(&mut self, destination: u64, source: u64, size: u64) -> Result<Command> {
        let to = field("destination", self.range(destination, size, 1, true))?;
        let from = field("source", self.range(source, size, 1, false))?;
        if destination.abs_diff(source) < size { Err(Error::Overlap) } else { Ok(Command::Copy { from, to }) }
    }

    pub fn fill(&mut self, destination: u64, word: u32, size: u64) -> Result<Command> {
        if !size.is_multiple_of(WORD_BYTES) {
            return Err(Error::BadFillSize(size));
        }
        Ok(Command::Fill { to: field("destination", self.range(destination, size, WORD_BYTES, true))?, word })
    }

    fn binding(&mut self, address: u64, len: u64, writable: bool) -> Result<Range> {
        if (address, len) == (0, 0) {
            return Ok(Range { memory: self.reach.port.context.allocate(0)?, offset: 0, len: 0 });
        }
        self.range(address, len, BINDING_ALIGNMENT, writable)
    }

    fn range(&mut self, address: u64, len: u64, alignment: u64, written: bool) -> Result<Range> {
        let range = self.reach.range(address, len)?;
        check_alignment(range.offset, alignment)?;
        if written {
            self.footprint.written.push(address..address + len);
        }
        Ok(range)
    }
}
