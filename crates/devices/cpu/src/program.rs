//! The one way to run a kernel, whether it is machine code or interpreted.

use std::sync::atomic::Ordering;

use crate::host::turns::{checkpoint, interruptible, uninterrupted};
use gpufs_codegen::analysis::has_waits;
use gpufs_codegen::llvm::{Code, SYMBOL};
use gpufs_device::unwind::bug;
use gpufs_device::{Account, Charge, Error, Limit, Result};
use gpufs_ir::interp::{Instruction, Interpreter, Mask, Observer, View};
use gpufs_ir::ir;
use gpufs_ir::launch::{Entry, Launch, Pause};

use crate::grid::Chunk;
use crate::native::Object;
use crate::perf;

/// Room for a signal's handler, for the routines that machine code calls, and for the interpreter, which recurses over
/// the kernel's nesting.
const NATIVE_STACK_BYTES: u64 = 256 << 10;
const INTERPRETER_STACK_BYTES: u64 = 2 << 20;
/// Machine code does not recurse, and each place in its frames is written and read by instructions of its own. For the
/// widest, of 64 bytes, those take at least 12.
const STACK_PER_CODE_BYTE: u64 = 32;
/// A few dozen turns of a small loop, as in machine code.
const INSTRUCTIONS_BETWEEN_PAUSES: u32 = 256;

pub struct Program {
    body: Body,
    /// The memory that each thread needs.
    pub footprint: u64,
    /// How much of that it must be given. The interpreter allocates its own.
    pub scratch_bytes: u64,
    pub stack_bytes: u64,
    /// Whether a workgroup may wait for another.
    pub waits: bool,
    groups_per_step: [u32; 3],
    _charges: Vec<Charge>,
}

enum Body {
    Interpreted(Box<ir::Verified>),
    /// `entry` points into the code, unless that stays for good.
    Native {
        entry: Entry,
        _code: Option<Code>,
    },
}

impl Program {
    pub fn interpreted(kernel: ir::Verified, account: &Account) -> Result<Program> {
        crate::host::check_footprint(&kernel)?;
        Ok(Program {
            footprint: Interpreter::footprint(&kernel),
            scratch_bytes: 0,
            stack_bytes: INTERPRETER_STACK_BYTES,
            waits: has_waits(&kernel),
            groups_per_step: [1; 3],
            _charges: vec![crate::host::charge_for(&kernel, account)?],
            body: Body::Interpreted(Box::new(kernel)),
        })
    }

    pub fn load(object: &Object, for_perf: bool, account: &Account) -> Result<Program> {
        // The code and its constants are a mapping each, of a page at least.
        let bytes = object.elf.len() + 2 * gpufs_shm::page_bytes();
        let _charges = vec![account.overhead(bytes)?, account.charge(Limit::Mappings, 2)?];
        let code = Code::load(&object.elf).map_err(|error| Error::Failed(error.to_string()))?;
        let entry = code.entry(SYMBOL).map_err(bug)?;
        let _code = if for_perf {
            // perf knows one name for an address, so no later kernel may get this one's.
            perf::announce(Box::leak(Box::new(code)).image(), &object.name)?;
            None
        } else {
            Some(code)
        };
        let &Object { scratch_bytes, groups_per_step, waits, .. } = object;
        let stack_bytes = NATIVE_STACK_BYTES + STACK_PER_CODE_BYTE * object.elf.len() as u64;
        let body = Body::Native { entry, _code };
        Ok(Program { body, footprint: scratch_bytes, scratch_bytes, stack_bytes, waits, groups_per_step, _charges })
    }

    /// The steps along each axis.
    pub fn steps(&self, groups: [u32; 3]) -> [u32; 3] {
        std::array::from_fn(|axis| groups[axis].div_ceil(self.groups_per_step[axis]))
    }

    /// `pause` is called now and then while a workgroup may be waiting.
    ///
    /// # Safety
    /// The launch, the scratch and each chunk are as `launch::Entry` asks, for this program. The stack has
    /// `stack_bytes` left.
    pub unsafe fn run(&self, launch: Launch, scratch: *mut u8, chunks: impl Iterator<Item = Chunk>, pause: Pause) {
        match &self.body {
            Body::Interpreted(kernel) => {
                // SAFETY: the caller's promise.
                let cancel = unsafe { &*launch.cancel };
                let mut interpreter = Interpreter::new(kernel);
                let groups = chunks.flat_map(|chunk| chunk.positions(launch.groups));
                for group in groups.take_while(|_| cancel.load(Ordering::Relaxed) == 0) {
                    let mut observer = TakingTurns { pause: self.waits.then_some(pause), instructions: 0 };
                    // SAFETY: the caller's promise.
                    unsafe { interpreter.run_observed(&launch, group, &mut observer) };
                }
            }
            Body::Native { entry, .. } => {
                // SAFETY: only the machine code below calls it.
                let pause: Pause = &|| unsafe { uninterrupted(pause) };
                let launch = Launch { pause: (&raw const pause).cast(), ..launch };
                Code::synchronize();
                for chunk in chunks {
                    // SAFETY: the caller's promise, and `self` keeps its code loaded. That code calls only
                    // arithmetic and copying routines, and `pause`.
                    unsafe { interruptible(|| entry(&launch, scratch, &chunk.first, chunk.count)) };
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
