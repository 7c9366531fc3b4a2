//! The last resort for memory that a device cannot reach: copying it there and back.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{
    Cancel, Command, Compiled, Context, Error, Groups, Memory, Order, Range, Region, Result, Submission,
};
use gpufs_quota::{Account, Charge};

/// A copy starts at a multiple of this, so that offsets keep their alignment.
const ALIGNMENT: u64 = 256;
/// Whole lines of this many bytes are compared at once.
const LINE: usize = 64;
/// What counts as changed or not. Were it a byte, the high bytes of small numbers would cut every write short.
const WORD: usize = 4;

/// Memory that the processor can read and write, and the device cannot.
pub(crate) struct Staged(pub Arc<dyn Memory>);

impl Staged {
    pub fn of(memory: &Arc<dyn Memory>) -> Option<&Staged> {
        (&**memory as &dyn Any).downcast_ref()
    }
}

impl Memory for Staged {
    fn len(&self) -> u64 {
        self.0.len()
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.0.read(offset, into)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.0.write(offset, data)
    }

    fn zero(&self, offset: u64, len: u64) -> Result<()> {
        self.0.zero(offset, len)
    }

    fn resize(&mut self, _len: u64) -> Result<()> {
        Err(Error::Failed("staged memory cannot be resized".into()))
    }
}

/// A context whose commands also take `Staged` memory.
pub(crate) struct Staging(pub Arc<dyn Context>, pub Arc<Account>);

impl Context for Staging {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        self.0.allocate(len)
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        self.0.import(region, len)
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        self.0.reach(foreign)
    }

    fn build(&self, order: &Order) -> Result<Compiled> {
        self.0.build(order)
    }

    fn batch_limit(&self) -> usize {
        self.0.batch_limit()
    }

    fn submit(&self, mut batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        let mut staged: Vec<_> =
            batch.iter_mut().flat_map(ranges).filter(|range| Staged::of(&range.memory).is_some()).collect();
        if staged.is_empty() {
            return self.0.submit(batch, cancel);
        }
        // Ranges of one memory share one copy, since they may overlap.
        staged.sort_by_key(|range| Arc::as_ptr(&range.memory).addr());
        let groups = staged.chunk_by_mut(|a, b| Arc::ptr_eq(&a.memory, &b.memory));
        let copies = groups.map(|ranges| Replica::substitute(self, ranges)).collect::<Result<_>>()?;
        Ok(Box::new(StagedBatch { submission: self.0.submit(batch, cancel)?, copies }))
    }
}

fn ranges(command: &mut Command) -> impl Iterator<Item = &mut Range> {
    let (most, bus, last) = match command {
        Command::Dispatch(dispatch) => {
            let counts = if let Groups::Indirect(counts) = &mut dispatch.groups { Some(counts) } else { None };
            (&mut dispatch.bindings[..], &mut dispatch.bus[..], counts)
        }
        Command::Copy { from, to } => (std::slice::from_mut(from), &mut [][..], Some(to)),
        Command::Fill { to, .. } => (std::slice::from_mut(to), &mut [][..], None),
    };
    most.iter_mut().chain(bus.iter_mut().map(|resident| &mut resident.range)).chain(last)
}

/// A part of staged memory, on the device.
struct Replica {
    original: Arc<dyn Memory>,
    offset: u64,
    local: Arc<dyn Memory>,
    before: Vec<u8>,
    _charge: Charge,
}

impl Replica {
    /// Copies what the ranges cover, and points them at the copy.
    fn substitute(Staging(context, account): &Staging, ranges: &mut [&mut Range]) -> Result<Self> {
        let original = ranges[0].memory.clone();
        let offset = ranges.iter().map(|range| range.offset).min().unwrap_or(0) / ALIGNMENT * ALIGNMENT;
        let len = ranges.iter().map(|range| range.offset + range.len - offset).max().unwrap_or(0);
        // On the device, as it was, and as it is afterwards.
        let _charge = account.overhead(3 * len as usize)?;
        let (local, before) = (context.allocate(len)?, contents(&*original, offset, len)?);
        local.write(0, &before)?;
        for range in ranges {
            (range.memory, range.offset) = (local.clone(), range.offset - offset);
        }
        Ok(Self { original, offset, local, before, _charge })
    }

    /// Writes back no word that the batch left alone: somebody else may have written it meanwhile.
    fn write_back(&self) -> Result<()> {
        let after = contents(&*self.local, 0, self.local.len())?;
        let mut end = 0;
        while let Some(start) = first_difference(&self.before, &after, end) {
            let changed =
                self.before[start..].chunks(WORD).zip(after[start..].chunks(WORD)).take_while(|(a, b)| a != b);
            end = after.len().min(start + changed.count() * WORD);
            self.original.write(self.offset + start as u64, &after[start..end])?;
        }
        Ok(())
    }
}

/// The start of the first word that differs.
fn first_difference(a: &[u8], b: &[u8], from: usize) -> Option<usize> {
    let line = a[from..].chunks(LINE).zip(b[from..].chunks(LINE)).position(|(a, b)| a != b)?;
    (from + line * LINE..a.len()).find(|&at| a[at] != b[at]).map(|at| at / WORD * WORD)
}

fn contents(memory: &dyn Memory, offset: u64, len: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len as usize).map_err(|_| Error::OutOfMemory(len))?;
    bytes.resize(len as usize, 0);
    memory.read(offset, &mut bytes).map(|()| bytes)
}

struct StagedBatch {
    submission: Box<dyn Submission>,
    copies: Vec<Replica>,
}

impl Submission for StagedBatch {
    fn wait(self: Box<Self>) -> Result<Vec<Duration>> {
        let times = self.submission.wait()?;
        self.copies.iter().try_for_each(Replica::write_back)?;
        Ok(times)
    }
}
