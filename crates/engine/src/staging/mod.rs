//! The last resort for memory that a device cannot reach: copying it there and back.

mod batch;
mod replica;
mod sharers;
mod turns;

use std::any::Any;
use std::sync::Arc;

pub(crate) use batch::StagedBatch;
use gpufs_device::{Cancel, Command, Compiled, Context, Error, Memory, Order, Region, Result, Submission};
use gpufs_quota::Account;
pub(crate) use sharers::{Sharers, is_any_staged};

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

/// A context that tells each buffer's `Sharers` how its device reaches the buffer. `Staged` memory gets to it only by
/// way of a `StagedBatch`.
pub(crate) struct Staging(
    pub Arc<dyn Context>,
    #[expect(dead_code, reason = "copies are charged through the port")] pub Arc<Account>,
);

impl Context for Staging {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        self.0.allocate(len)
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        let sharers = Sharers::of_region(&region);
        self.0.import(region, len).inspect(|view| sharers.iter().for_each(|sharers| sharers.add(view.as_ref())))
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        let sharers = Sharers::of(foreign);
        self.0.reach(foreign).inspect(|view| sharers.iter().for_each(|sharers| sharers.add(view.as_ref())))
    }

    fn build(&self, order: &Order) -> Result<Compiled> {
        self.0.build(order)
    }

    fn batch_limit(&self) -> usize {
        self.0.batch_limit()
    }

    fn submit(&self, batch: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        self.0.submit(batch, cancel)
    }
}
