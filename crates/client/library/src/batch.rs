//! Lists of commands for a queue.

use std::fmt;
use std::sync::Arc;

use crate::binder::Grid;
use gpufs_shm::aql::{Operation, Packet};

use crate::session::Object;
use crate::{Condition, Error, Kernel, Marker, Result, Slice};

pub(crate) const KERNARG_ALIGNMENT: usize = 16;
/// How far back to look for an object before listing it again. Twice does no harm.
const RECENT_OBJECTS: usize = 16;

/// Commands to [submit](crate::Queue::submit) together, any number of times.
///
/// Each command starts when all before it on the queue have completed, unless it follows [`Batch::overlap`]. A call that
/// fails adds nothing. A batch keeps what it names alive, and after [`Batch::clear`] it reuses its own memory.
#[derive(Clone, Default)]
pub struct Batch {
    pub(crate) commands: Vec<Command>,
    pub(crate) kernargs: Vec<u8>,
    pub(crate) objects: Vec<Arc<Object>>,
    overlap: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Command {
    /// Its kernarg address is yet to be filled in.
    pub packet: Packet,
    /// How many of the batch's kernarg bytes are this command's. They follow those of the command before.
    pub kernarg_len: usize,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Forgets all commands.
    pub fn clear(&mut self) -> &mut Self {
        self.commands.clear();
        self.kernargs.clear();
        self.objects.clear();
        self.overlap = false;
        self
    }

    /// Runs that many workgroups along x, y and z, with the kernel's present arguments. A count of 0 runs nothing.
    pub fn dispatch(&mut self, kernel: &Kernel, groups: [u32; 3]) -> Result<&mut Self> {
        self.dispatch_items(kernel, kernel.invocations_in(groups)?)
    }

    /// Runs exactly that many invocations. If the shader has barriers, they must fill whole workgroups.
    pub fn dispatch_items(&mut self, kernel: &Kernel, items: [u32; 3]) -> Result<&mut Self> {
        if items.contains(&0) {
            kernel.kernarg()?;
            return Ok(self.push(Operation::BarrierAnd([0; 5]), []));
        }
        self.launch(kernel, Operation::dispatch(kernel.handle(), 0, kernel.workgroup(), items))
    }

    /// For our own command and bindings, whose grids the binder chooses.
    #[doc(hidden)]
    pub fn dispatch_grid(&mut self, kernel: &Kernel, grid: Grid) -> Result<&mut Self> {
        match grid {
            Grid::Workgroups(groups) => self.dispatch(kernel, groups),
            Grid::Invocations(items) => self.dispatch_items(kernel, items),
        }
    }

    /// Runs as many workgroups as the first three `u32` of `counts` say when the command starts.
    pub fn dispatch_indirect<'a>(&mut self, kernel: &Kernel, counts: impl Into<Slice<'a>>) -> Result<&mut Self> {
        let counts = counts.into();
        if counts.size < 12 || !counts.address.is_multiple_of(4) {
            return Err(Error::invalid("the counts of an indirect dispatch are 12 bytes, at a multiple of 4"));
        }
        self.launch(
            kernel,
            Operation::DispatchIndirect { counts: counts.address, kernel: kernel.handle(), kernarg: 0 },
        )?;
        self.hold(counts.object);
        Ok(self)
    }

    /// Copies between two slices of one size, which do not overlap.
    pub fn copy<'a>(&mut self, from: impl Into<Slice<'a>>, to: impl Into<Slice<'a>>) -> Result<&mut Self> {
        let (from, to) = (from.into(), to.into());
        if from.size != to.size {
            return Err(Error::invalid(format_args!("cannot copy {} bytes to {} bytes", from.size, to.size)));
        }
        if from.address.abs_diff(to.address) < to.size {
            return Err(Error::invalid("the two sides of a copy overlap"));
        }
        let copy = Operation::Copy { destination: to.address, source: from.address, size: to.size };
        Ok(self.push(copy, [from.object, to.object]))
    }

    /// Repeats a word over a slice, whose start and size are multiples of 4 bytes.
    pub fn fill<'a>(&mut self, to: impl Into<Slice<'a>>, pattern: u32) -> Result<&mut Self> {
        let Slice { object, address, size } = to.into();
        if !(address | size).is_multiple_of(4) {
            return Err(Error::invalid("the start and the size of a fill must be multiples of 4 bytes"));
        }
        Ok(self.push(Operation::Fill { destination: address, pattern, size }, [object]))
    }

    /// Holds the queue until the condition holds.
    pub fn wait(&mut self, marker: &Marker, condition: Condition) -> &mut Self {
        let (condition, value) = condition.parts();
        self.push(Operation::WaitMarker { marker: marker.address(), condition, value, mask: -1 }, [marker.object()])
    }

    /// Holds the queue until each of the markers has been seen at 0: HSA's barrier-AND.
    pub fn wait_all(&mut self, markers: &[&Marker]) -> &mut Self {
        markers.chunks(5).fold(self, |batch, markers| batch.barrier(Operation::BarrierAnd, markers))
    }

    /// Holds the queue until any of one to five markers has been seen at 0: HSA's barrier-OR.
    pub fn wait_any(&mut self, markers: &[&Marker]) -> Result<&mut Self> {
        if !(1..=5).contains(&markers.len()) {
            return Err(Error::invalid(format_args!("a wait for any marker takes 1 to 5, not {}", markers.len())));
        }
        Ok(self.barrier(Operation::BarrierOr, markers))
    }

    /// Stores a value in a marker.
    pub fn set(&mut self, marker: &Marker, value: i64) -> &mut Self {
        self.push(Operation::WriteMarker { marker: marker.address(), value }, [marker.object()])
    }

    /// Subtracts 1 from a marker, as HSA's completion does. Many queues may count one marker down.
    pub fn decrement(&mut self, marker: &Marker) -> &mut Self {
        self.push(Operation::BarrierAnd([0; 5]), [marker.object()]);
        self.last().packet.completion = marker.address();
        self
    }

    /// Lets the next command start while earlier ones still run: it clears HSA's barrier bit. Waits still hold it.
    pub fn overlap(&mut self) -> &mut Self {
        self.overlap = true;
        self
    }

    fn barrier(&mut self, operation: fn([u64; 5]) -> Operation, markers: &[&Marker]) -> &mut Self {
        let signals = std::array::from_fn(|index| markers.get(index).map_or(0, |marker| marker.address()));
        self.push(operation(signals), markers.iter().map(|marker| marker.object()))
    }

    fn launch(&mut self, kernel: &Kernel, operation: Operation) -> Result<&mut Self> {
        Ok(self.push_with(operation, kernel.kernarg()?, kernel.objects()))
    }

    pub(crate) fn push_with<'a>(
        &mut self,
        operation: Operation,
        kernarg: &[u8],
        objects: impl IntoIterator<Item = &'a Arc<Object>>,
    ) -> &mut Self {
        let (start, len) = (self.kernargs.len(), kernarg.len().next_multiple_of(KERNARG_ALIGNMENT));
        self.kernargs.extend_from_slice(kernarg);
        self.kernargs.resize(start + len, 0);
        self.push(operation, objects).last().kernarg_len = len;
        self
    }

    fn push<'a>(&mut self, operation: Operation, objects: impl IntoIterator<Item = &'a Arc<Object>>) -> &mut Self {
        let barrier = !std::mem::take(&mut self.overlap);
        self.commands.push(Command { packet: Packet { barrier, ..Packet::new(operation) }, kernarg_len: 0 });
        objects.into_iter().for_each(|object| self.hold(object));
        self
    }

    pub(crate) fn hold(&mut self, object: &Arc<Object>) {
        if !self.objects.iter().rev().take(RECENT_OBJECTS).any(|held| Arc::ptr_eq(held, object)) {
            self.objects.push(object.clone());
        }
    }

    fn last(&mut self) -> &mut Command {
        self.commands.last_mut().expect("a command was just added")
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Batch").field("commands", &self.commands.len()).finish_non_exhaustive()
    }
}
