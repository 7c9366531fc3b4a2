//! The stack and the scratch memory that one thread runs kernels with, kept from job to job.

use crate::host::Buffer;
use corosensei::stack::DefaultStack;
use gpufs_device::{Error, Memory, Result, unwind};

/// More scratch than this is freed after its job.
const KEPT_SCRATCH_BYTES: u64 = 4 << 20;
/// So that few kernels need a new stack.
const MIN_STACK_BYTES: u64 = 4 << 20;

/// Empty until its first use.
#[derive(Default)]
pub struct Workspace {
    /// With its length. A large kernel spills many wide vectors, and the thread that waits for it may have any stack.
    stack: Option<(DefaultStack, u64)>,
    scratch: Option<Buffer>,
}

impl Workspace {
    /// Calls `work` on a stack of that length, with that much zeroed scratch, aligned to 64.
    pub fn enter(&mut self, stack_bytes: u64, scratch_bytes: u64, work: impl FnOnce(*mut u8)) -> Result<()> {
        let (stack, _) = match self.stack.take().filter(|(_, len)| *len >= stack_bytes) {
            Some(kept) => self.stack.insert(kept),
            None => {
                let len = stack_bytes.max(MIN_STACK_BYTES);
                self.stack.insert((DefaultStack::new(len as usize).or(Err(Error::OutOfMemory(len)))?, len))
            }
        };
        let scratch = match self.scratch.take().filter(|scratch| scratch.len() >= scratch_bytes) {
            Some(scratch) => scratch.zero(0, scratch_bytes).map(|()| scratch)?,
            None => Buffer::new(scratch_bytes)?,
        };
        let start = scratch.span(0, scratch_bytes)?.base;
        let result = corosensei::on_stack(stack, || {
            unwind::catch(|| {
                work(start);
                Ok(())
            })
        });
        self.scratch = Some(scratch).filter(|scratch| scratch.len() <= KEPT_SCRATCH_BYTES);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scratch_shows_nothing_of_the_last_job() {
        let mut workspace = Workspace::default();
        for len in [100, 100, 10, 100, 300_000, 50, 300_000, 5 << 20, 5 << 20] {
            let work = |start: *mut u8| {
                // SAFETY: the scratch is that long, and ours alone.
                let scratch = unsafe { std::slice::from_raw_parts_mut(start, len) };
                assert!(start.addr().is_multiple_of(64) && scratch == vec![0; len]);
                scratch.fill(0xff);
            };
            workspace.enter(0, len as u64, work).unwrap();
        }
    }

    #[test]
    fn the_stack_is_deeper_than_the_thread_s() {
        let work = |_| assert_eq!(std::hint::black_box(&[7u8; 1 << 20].map(u32::from))[1000], 7);
        let thread = std::thread::Builder::new().stack_size(64 << 10);
        thread.spawn(move || Workspace::default().enter(64 << 20, 0, work)).unwrap().join().unwrap().unwrap();
    }
}
