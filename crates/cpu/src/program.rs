//! The one way to run a kernel, whether it is machine code or interpreted.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpufs_compiler::interp::{Instruction, Interpreter, Mask, Observer, View};
use gpufs_compiler::ir;
use gpufs_compiler::launch::Launch;
use gpufs_device::Charge;
use gpufs_host::turns::{checkpoint, interruptible};

use crate::grid::Chunk;
use crate::native::Native;

#[derive(Clone)]
pub enum Program {
    Interpreted(Arc<(ir::Kernel, Charge)>),
    Native(Arc<Native>),
}

impl Program {
    /// The memory that each thread needs. The interpreter allocates its own.
    pub fn footprint(&self) -> u64 {
        match self {
            Program::Interpreted(kernel) => Interpreter::footprint(&kernel.0),
            Program::Native(native) => native.scratch_bytes,
        }
    }

    pub fn scratch_bytes(&self) -> u64 {
        match self {
            Program::Interpreted(_) => 0,
            Program::Native(native) => native.scratch_bytes,
        }
    }

    /// The steps along each axis.
    pub fn steps(&self, groups: [u32; 3]) -> [u32; 3] {
        match self {
            Program::Interpreted(_) => groups,
            Program::Native(native) => std::array::from_fn(|axis| groups[axis].div_ceil(native.groups_per_step[axis])),
        }
    }

    /// # Safety
    /// The launch, the scratch and each chunk are as `launch::Entry` asks, for this program.
    pub unsafe fn run(&self, launch: &Launch, scratch: *mut u8, chunks: impl Iterator<Item = Chunk>) {
        match self {
            Program::Interpreted(kernel) => {
                // SAFETY: the caller's promise.
                let cancel = unsafe { &*launch.cancel };
                let mut interpreter = Interpreter::new(&kernel.0);
                let groups = chunks.flat_map(|chunk| chunk.positions(launch.groups));
                for group in groups.take_while(|_| cancel.load(Ordering::Relaxed) == 0) {
                    // SAFETY: the caller's promise.
                    unsafe { interpreter.run_observed(launch, group, &mut TakingTurns) };
                }
            }
            Program::Native(native) => {
                for chunk in chunks {
                    // SAFETY: the caller's promise, and `native` keeps its code loaded. That code calls only
                    // arithmetic and copying routines.
                    unsafe { interruptible(|| (native.entry)(launch, scratch, &chunk.first, chunk.count)) };
                }
            }
        }
    }
}

/// Lets the user's other runs have their turn, in the middle of a workgroup too.
struct TakingTurns;

impl Observer for TakingTurns {
    fn instruction(&mut self, _: usize, _: &Instruction, _: View) {
        checkpoint();
    }

    fn barrier(&mut self, _: usize, _: impl Iterator<Item = (u32, Mask)>) {}
}
