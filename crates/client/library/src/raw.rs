//! For our Vulkan driver, which lays out packets and kernargs by itself, and whose programs keep their objects alive.

use std::sync::{Arc, OnceLock};

use gpufs_shm::Cancel;
use gpufs_shm::aql::Operation;
use gpufs_spirv::Specialization;
use parking_lot::Mutex;

use crate::progress::with_progress;
use crate::session::Object;
use crate::shader::{handle_of, prepare};
use crate::{Batch, Buffer, CompileOptions, Device, Pod, Queue, Result};

/// The most `data` that one command of a batch may have.
pub const MAX_DATA_BYTES: usize = crate::kernel::MAX_KERNARG_BYTES;

/// An entry point, with no arguments of its own.
pub struct Code {
    shader: Arc<Object>,
    entry: String,
    handle: OnceLock<u64>,
    compiling: Mutex<()>,
}

impl Code {
    /// What packets call it, once it is compiled.
    pub fn handle(&self) -> Option<u64> {
        self.handle.get().copied()
    }

    /// Fails if the device would refuse to compile it, in a fraction of the time.
    pub fn dry_run(&self) -> Result<()> {
        self.shader.directory.command("c dry").map(drop)
    }

    /// Only the first success does any work.
    pub fn compile(&self) -> Result<u64> {
        let _alone = self.compiling.lock();
        if let Some(handle) = self.handle() {
            return Ok(handle);
        }
        with_progress(|| self.shader.directory.command("c"))?;
        let handle = handle_of(&self.shader, &self.entry)?;
        Ok(*self.handle.get_or_init(|| handle))
    }

    /// The lines of its log after the first `seen`, which becomes the count of all so far.
    pub fn log_since(&self, seen: &mut usize) -> Result<Vec<String>> {
        let log = self.shader.directory.read("log")?;
        // A log that has lost lines starts with their number.
        let dropped = log.split(' ').next().and_then(|word| word.parse().ok()).unwrap_or(0);
        let lines = log.lines().skip(usize::from(dropped > 0) + seen.saturating_sub(dropped));
        let lines = Vec::from_iter(lines.map(String::from));
        *seen = dropped.max(*seen) + lines.len();
        Ok(lines)
    }
}

#[doc(hidden)]
impl Device {
    pub fn code(
        &self,
        spirv: &[u8],
        specialization: &Specialization,
        entry: &str,
        options: &CompileOptions,
    ) -> Result<Code> {
        let shader = prepare(&self.session, spirv, specialization, options)?;
        Ok(Code { shader, entry: entry.into(), handle: OnceLock::new(), compiling: Mutex::default() })
    }

    /// A queue on which a dispatch that follows [`Batch::overlap`] does overlap, if the device is a GPU.
    pub fn overlapping_queue(&self, packets: u32) -> Result<Queue> {
        Queue::create(self, packets, " overlap")
    }

    /// It is cancelled when the server goes away.
    pub fn gone(&self) -> &Cancel {
        &self.session.gone
    }
}

#[doc(hidden)]
impl Batch {
    /// `data` is a dispatch's kernargs, or a copy's source. The queue puts in its address.
    pub fn raw(&mut self, operation: Operation, data: &[u8]) -> &mut Self {
        assert!(data.len() <= MAX_DATA_BYTES, "no chunk could hold the command");
        self.push_with(operation, data, [])
    }

    /// Keeps a buffer alive for as long as the batch's commands may need it.
    pub fn keep<T: Pod>(&mut self, buffer: &Buffer<T>) {
        self.hold(crate::Slice::from(buffer).object);
    }
}
