//! From a packet's fields to a device's command, with every address and size checked.

use std::ops;
use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use gpufs_device::{Cancel, Command, Descriptor, Groups, Range};
use gpufs_spirv::Binding;

use super::resolver::Resolver;
use crate::argument::Argument;
use crate::error::{Error, Result, check_alignment};
use crate::kernel::{KernargLayout, Kernel};
use crate::run::Work;

const WORD_BYTES: u64 = size_of::<u32>() as u64;
/// That of the widest scalar. A device may need more, and then says so.
const BINDING_ALIGNMENT: u64 = 8;

pub struct Translator {
    pub resolver: Resolver,
    /// The bus addresses that its commands may write, until the pipeline takes them.
    pub written: Vec<ops::Range<u64>>,
    kernargs: Vec<u8>,
}

/// Says which field of the packet an error is about.
pub fn field<T>(name: &'static str, result: Result<T>) -> Result<T> {
    result.map_err(|cause| Error::BadField { name, cause: Box::new(cause) })
}

/// The workgroups of a kernel dispatch packet.
pub fn groups(kernel: &Kernel, workgroup: [u16; 3], grid: [u32; 3]) -> Result<Groups> {
    let (given, size) = (workgroup.map(u32::from), kernel.entry.point().workgroup_size);
    if given == size { Ok(Groups::Items(grid)) } else { Err(Error::WrongWorkgroup { given, size }) }
}

impl Translator {
    pub fn new(resolver: Resolver) -> Self {
        Self { resolver, written: Vec::new(), kernargs: Vec::new() }
    }

    pub fn indirect_groups(&mut self, counts: u64) -> Result<Groups> {
        field("counts", self.range(counts, 3 * WORD_BYTES, WORD_BYTES, false)).map(Groups::Indirect)
    }

    /// Reads the kernargs, once, so that what is checked is what runs.
    pub fn dispatch(&mut self, kernel: Arc<Kernel>, kernarg: u64, groups: Groups, cancel: &Cancel) -> Result<Work> {
        let size = kernel.entry.kernargs.size;
        self.kernargs.resize(size as usize, 0);
        if size > 0 || kernarg != 0 {
            field("kernarg_address", self.resolver.read_host(kernarg, &mut self.kernargs))?;
        }
        self.bind(kernel, groups, cancel)
    }

    /// As `dispatch`, with the kernargs at hand. Those that are missing are zeroes.
    pub fn dispatch_with(
        &mut self,
        kernel: Arc<Kernel>,
        kernargs: &[u8],
        groups: Groups,
        cancel: &Cancel,
    ) -> Result<Work> {
        kernargs.clone_into(&mut self.kernargs);
        self.kernargs.resize(kernel.entry.kernargs.size as usize, 0);
        self.bind(kernel, groups, cancel)
    }

    fn bind(&mut self, kernel: Arc<Kernel>, groups: Groups, cancel: &Cancel) -> Result<Work> {
        let KernargLayout { descriptors_offset, push_offset, .. } = kernel.entry.kernargs;
        self.written.extend(kernel.entry.code.uses_bus().then_some(0..u64::MAX));
        let push = self.kernargs[push_offset as usize..].to_vec();
        let mut next = descriptors_offset as usize;
        let bind = |index, used: &Binding, descriptor: &mut Descriptor| {
            let argument = self.binding(index, used.writable)?;
            if used.kind.is_opaque() {
                *descriptor = Descriptor::from_bytes(&self.kernargs[next..].as_chunks().0[0])?;
                next += Descriptor::BYTES;
                if let (None, Some(address), Some(range)) = (descriptor.image, argument.address, &argument.range) {
                    descriptor.image = self.resolver.texture(address, range.len)?.map(Into::into);
                }
            }
            Ok(argument)
        };
        kernel.dispatch(bind, push, groups, cancel)
    }

    pub fn copy(&mut self, destination: u64, source: u64, size: u64) -> Result<Work> {
        let to = field("destination", self.range(destination, size, 1, true))?;
        let from = field("source", self.range(source, size, 1, false))?;
        if destination.abs_diff(source) < size {
            Err(Error::Overlap)
        } else {
            Ok(Work(Command::Copy { from, to }, None))
        }
    }

    pub fn fill(&mut self, destination: u64, word: u32, size: u64) -> Result<Work> {
        if !size.is_multiple_of(WORD_BYTES) {
            return Err(Error::BadFillSize(size));
        }
        let to = field("destination", self.range(destination, size, WORD_BYTES, true))?;
        Ok(Work(Command::Fill { to, word }, None))
    }

    /// The processor writes it, so it needs no command.
    pub fn timestamp(&mut self, destination: u64) -> Result<()> {
        let nanos = gpufs_shm::monotonic_time().as_nanos() as u64;
        let to =
            field("destination", self.range(destination, size_of::<u64>() as u64, size_of::<u64>() as u64, false))?;
        to.memory.write(to.offset, &nanos.to_le_bytes())?;
        // As after any packet: the Vulkan driver's next one says that the time is there.
        fence(Ordering::Release);
        Ok(())
    }

    fn binding(&mut self, index: usize, writable: bool) -> Result<Argument> {
        match [0, 1].map(|half| u64::from_le_bytes(self.kernargs.as_chunks().0[2 * index + half])) {
            [0, 0] => Ok(Argument { range: None, address: None }),
            [address, len] => Ok(Argument {
                range: Some(self.range(address, len, BINDING_ALIGNMENT, writable)?),
                address: Some(address),
            }),
        }
    }

    fn range(&mut self, address: u64, len: u64, alignment: u64, written: bool) -> Result<Range> {
        let range = self.resolver.range(address, len)?;
        check_alignment(range.offset, alignment)?;
        if written {
            self.written.push(address..address + len);
        }
        Ok(range)
    }
}
