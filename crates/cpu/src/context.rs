//! One user's share of the device.

use std::any::Any;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use gpufs_device::{Cancel, Command, Compiled, Context, Error, HostMemory, Memory, Region, Result, Submission};
use gpufs_spirv::Specialization;

use crate::compile::Compiler;
use crate::memory::Buffer;
use crate::pool::Pool;
use crate::{job, transfer};

pub struct CpuContext {
    compiler: Arc<Compiler>,
    pool: Arc<Pool>,
}

impl CpuContext {
    pub fn new(compiler: Arc<Compiler>, threads: NonZeroUsize) -> Self {
        Self { compiler, pool: Arc::new(Pool::new(threads.get())) }
    }
}

impl Context for CpuContext {
    fn allocate(&self, len: u64) -> Result<Arc<dyn Memory>> {
        Ok(Arc::new(Buffer::new(len)?))
    }

    fn import(&self, region: Arc<Region>, len: u64) -> Result<Option<Arc<dyn Memory>>> {
        Ok(Some(Arc::new(HostMemory::new(region, len))))
    }

    fn reach(&self, foreign: &Arc<dyn Memory>) -> Result<Option<Arc<dyn Memory>>> {
        Ok((&**foreign as &dyn Any).is::<Buffer>().then(|| foreign.clone()))
    }

    fn compile(&self, spirv: &[u8], specialization: &Specialization) -> Result<Compiled> {
        self.compiler.compile(spirv, specialization)
    }

    fn submit(&self, commands: Vec<Command>, cancel: &Cancel) -> Result<Box<dyn Submission>> {
        Ok(Box::new(Batch { pool: self.pool.clone(), commands, cancel: cancel.clone() }))
    }

    fn batch_limit(&self) -> usize {
        1
    }
}

/// Runs when it is waited for, so that the waiting thread can do the work.
struct Batch {
    pool: Arc<Pool>,
    commands: Vec<Command>,
    cancel: Cancel,
}

impl Submission for Batch {
    fn wait(self: Box<Self>) -> Result<Vec<Duration>> {
        let run = |command: &Command| match command {
            _ if self.cancel.is_cancelled() => Err(Error::Cancelled),
            Command::Dispatch(dispatch) => job::run(&self.pool, dispatch, &self.cancel),
            Command::Copy { from, to } => transfer::copy(from, to, &self.cancel),
            Command::Fill { to, word } => transfer::fill(to, *word, &self.cancel),
        };
        self.commands.iter().map(run).collect()
    }
}
