//! The one way to run a kernel, whether it is machine code or interpreted.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use gpufs_compiler::analysis::has_waits;
use gpufs_compiler::interp::{Instruction, Interpreter, Mask, Observer, View};
use gpufs_compiler::ir;
use gpufs_compiler::launch::{Launch, Pause};
use gpufs_device::{Account, Charge, Result};
use gpufs_host::turns::{checkpoint, interruptible, uninterrupted};

use crate::grid::Chunk;
use crate::native::Native;

/// Room for a signal's handler, for the routines that machine code calls, and for the interpreter, which recurses over
/// the kernel's nesting.
const NATIVE_STACK_BYTES: u64 = 256 << 10;
const INTERPRETER_STACK_BYTES: u64 = 2 << 20;
/// Machine code does not recurse, and each place in its frames is written and read by instructions of its own. For the
/// widest, of 64 bytes, those take at least 12.
const STACK_PER_CODE_BYTE: u64 = 32;
/// A few dozen turns of a small loop, as in machine code.
const INSTRUCTIONS_BETWEEN_PAUSES: u32 = 256;

pub struct Interpreted {
    kernel: ir::Kernel,
    waits: bool,
    _charge: Charge,
}

impl Interpreted {
    pub fn new(kernel: ir::Kernel, account: &Account) -> Result<Self> {
        gpufs_host::check_footprint(&kernel)?;
        Ok(Self { waits: has_waits(&kernel), _charge: gpufs_host::charge_for(&kernel, account)?, kernel })
    }
}

#[derive(Clone)]
pub enum Program {
    Interpreted(Arc<Interpreted>),
    Native(Arc<Native>),
}

impl Program {
    /// The memory that each thread needs. The interpreter allocates its own.
    pub fn footprint(&self) -> u64 {
        match self {
            Program::Interpreted(interpreted) => Interpreter::footprint(&interpreted.kernel),
            Program::Native(native) => native.scratch_bytes,
        }
    }

    pub fn scratch_bytes(&self) -> u64 {
        match self {
            Program::Interpreted(_) => 0,
            Program::Native(native) => native.scratch_bytes,
        }
    }

    pub fn stack_bytes(&self) -> u64 {
        match self {
            Program::Interpreted(_) => INTERPRETER_STACK_BYTES,
            Program::Native(native) => NATIVE_STACK_BYTES + STACK_PER_CODE_BYTE * native.code_bytes,
        }
    }

    /// Whether a workgroup may wait for another.
    pub fn waits(&self) -> bool {
        match self {
            Program::Interpreted(interpreted) => interpreted.waits,
            Program::Native(native) => native.waits,
        }
    }

    /// The steps along each axis.
    pub fn steps(&self, groups: [u32; 3]) -> [u32; 3] {
        match self {
            Program::Interpreted(_) => groups,
            Program::Native(native) => std::array::from_fn(|axis| groups[axis].div_ceil(native.groups_per_step[axis])),
        }
    }

    /// `pause` is called now and then while a workgroup may be waiting.
    ///
    /// # Safety
    /// The launch, the scratch and each chunk are as `launch::Entry` asks, for this program. The stack has
    /// `stack_bytes` left.
    pub unsafe fn run(&self, launch: Launch, scratch: *mut u8, chunks: impl Iterator<Item = Chunk>, pause: Pause) {
        match self {
            Program::Interpreted(interpreted) => {
                // SAFETY: the caller's promise.
                let cancel = unsafe { &*launch.cancel };
                let mut interpreter = Interpreter::new(&interpreted.kernel);
                let groups = chunks.flat_map(|chunk| chunk.positions(launch.groups));
                for group in groups.take_while(|_| cancel.load(Ordering::Relaxed) == 0) {
                    let mut observer = TakingTurns { pause: interpreted.waits.then_some(pause), instructions: 0 };
                    // SAFETY: the caller's promise.
                    unsafe { interpreter.run_observed(&launch, group, &mut observer) };
                }
            }
            Program::Native(native) => {
                // SAFETY: only the machine code below calls it.
                let pause: Pause = &|| unsafe { uninterrupted(pause) };
                let launch = Launch { pause: (&raw const pause).cast(), ..launch };
                for chunk in chunks {
                    // SAFETY: the caller's promise, and `native` keeps its code loaded. That code calls only
                    // arithmetic and copying routines, and `pause`.
                    unsafe { interruptible(|| (native.entry)(&launch, scratch, &chunk.first, chunk.count)) };
                }
            }
        }
    }
}

/// Lets the user's other runs, and the workgroups that this one may be waiting for, have their turn.
struct TakingTurns<'a> {
    pause: Option<Pause<'a>>,
    instructions: u32,
}

impl Observer for TakingTurns<'_> {
    fn instruction(&mut self, _: usize, _: &Instruction, _: View) {
        checkpoint();
        if let Some(pause) = self.pause {
            self.instructions = (self.instructions + 1) % INSTRUCTIONS_BETWEEN_PAUSES;
            if self.instructions == 0 {
                pause();
            }
        }
    }

    fn barrier(&mut self, _: usize, _: impl Iterator<Item = (u32, Mask)>) {}
}
