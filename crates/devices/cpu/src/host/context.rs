//! One user's share of the device.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{BuildRequest, Error, Result};
use gpufs_device::{Cancel, Command, Compiled, Context, Dispatch, HostMemory, Memory, Region, Submission};

use crate::host::borrowed::Borrowed;
use crate::host::memory::Buffer;
use crate::host::transfer;
use crate::host::turns::Turns;

/// What is left for a device to do, for one user.
pub trait Processor: Send + Sync + 'static {
    fn build(&self, request: &BuildRequest) -> Result<Compiled>;

    fn turns(&self) -> &Turns;

    /// Runs a dispatch to its end, and gives the time that took.
    fn run(&self, dispatch: &Dispatch, cancel: &Cancel) -> Result<Duration>;
}

pub struct HostContext<P>(Arc<P>);

impl<P: Processor> HostContext<P> {
    pub fn new(processor: P) -> Self {
        Self(Arc::new(processor))
    }
}

impl<P: Processor> Context for HostContext<P> {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        Ok(Arc::new(Buffer::new(len)?))
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        Ok(Some(Arc::new(HostMemory::new(region, len))))
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        Ok((&**foreign as &dyn Any).is::<Buffer>().then(|| foreign.clone()))
    }

    unsafe fn borrow(&self, bytes: *mut [u8]) -> Option<Arc<dyn Memory>> {
        Some(Arc::new(Borrowed::new(bytes)?))
    }

    fn build(&self, request: &BuildRequest) -> Result<Compiled> {
        self.0.build(request)
    }

    fn submit(&self, commands: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        Ok(Box::new(Batch { processor: self.0.clone(), commands, cancel: cancel.clone() }))
    }

    fn batch_limit(&self) -> usize {
        1
    }
}

/// Runs when it is waited for, so that the waiting thread can do the work.
struct Batch<P> {
    processor: Arc<P>,
    commands: Vec<Command>,
    cancel: Cancel,
}

impl<P: Processor> Submission for Batch<P> {
    fn wait(self: Box<Self>) -> Result<Vec<Duration>> {
        let (turns, cancel) = (self.processor.turns(), &self.cancel);
        let run = |command: &Command| match command {
            _ if cancel.is_cancelled() => Err(Error::Cancelled),
            Command::Dispatch(dispatch) => self.processor.run(dispatch, cancel),
            Command::Copy { from, to } => turns.take(cancel, || transfer::copy(from, to, cancel)),
            Command::Fill { to, word } => turns.take(cancel, || transfer::fill(to, *word, cancel)),
        };
        self.commands.iter().map(run).collect()
    }
}
