//! Runs the IR as it stands: the oracle for compiled code, and the fallback where there is no libLLVM.
//!
//! Subgroups take turns, each from one barrier to the next. Those furthest back in the code go first, so a barrier
//! that only some reach lets them go once the others wait at a later one, or have ended.

mod code;
mod lanes;
mod memory;
mod observer;
mod subgroup;

use std::sync::atomic::{AtomicU32, Ordering};

pub use self::code::{Code, Instruction, Move};
pub use self::lanes::{Mask, Registers, lanes};
use self::memory::Storage;
pub use self::memory::{Memories, Place};
pub use self::observer::{Observer, View};
use self::subgroup::{Cancelled, Subgroup};
use crate::ir::{Builtin, Kernel, Space};
use crate::launch::Launch;

/// Runs one kernel's workgroups, one at a time. Each thread needs its own.
pub struct Interpreter {
    code: Code,
    workgroup_size: [u32; 3],
    subgroup_size: u32,
    /// Those under way at once: all of a workgroup's if the kernel has a barrier, else one.
    subgroups: Vec<Subgroup>,
    storage: Storage,
}

impl Interpreter {
    pub fn new(kernel: &Kernel) -> Self {
        let code = Code::new(kernel);
        let (together, width) = (Self::invocations_at_once(kernel), kernel.subgroup_size as usize);
        Self {
            subgroups: (0..together).step_by(width).map(|first| Subgroup::new(&code, width, first)).collect(),
            storage: Storage::new(kernel, together),
            workgroup_size: kernel.workgroup_size,
            subgroup_size: kernel.subgroup_size,
            code,
        }
    }

    /// How many invocations have registers and private memory at a time.
    pub fn invocations_at_once(kernel: &Kernel) -> usize {
        let all = kernel.invocations();
        (if kernel.has_barriers() { all } else { all.min(kernel.subgroup_size) }) as usize
    }

    /// The bytes of workgroup and private memory that an interpreter of the kernel holds.
    pub fn footprint(kernel: &Kernel) -> u64 {
        let at_once = Self::invocations_at_once(kernel) as u64;
        let sizes = kernel.memories.iter().map(|memory| match memory.space {
            Space::Workgroup { bytes, .. } => u64::from(bytes),
            Space::Private { bytes } => u64::from(bytes) * at_once,
            _ => 0,
        });
        sizes.fold(0, u64::saturating_add)
    }

    pub fn code(&self) -> &Code {
        &self.code
    }

    /// Runs a workgroup to its end, or until the launch is cancelled.
    ///
    /// # Safety
    ///
    /// The kernel passes [`verify`](crate::ir::verify). `launch` keeps the promises of [`Launch`] for it, and the
    /// buffers that it writes are writable.
    pub unsafe fn run(&mut self, launch: &Launch, group: [u32; 3]) {
        // SAFETY: the caller's promise.
        unsafe { self.run_observed(launch, group, &mut ()) }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run).
    pub unsafe fn run_observed(&mut self, launch: &Launch, group: [u32; 3], observer: &mut impl Observer) {
        // SAFETY: the caller vouches for the launch.
        let (memories, cancel) = unsafe { (self.storage.start(launch), &*launch.cancel) };
        let mut workgroup = Workgroup { id: group, size: self.workgroup_size, groups: launch.groups, memories, cancel };
        let (invocations, width) = (self.workgroup_size.iter().product::<u32>(), self.subgroup_size);
        for first in (0..invocations).step_by(self.subgroups.len() * width as usize) {
            for (subgroup, first) in self.subgroups.iter_mut().zip((first..).step_by(width as usize)) {
                subgroup.start(first, width.min(invocations - first));
            }
            if workgroup.is_cancelled() || finish(&mut self.subgroups, &self.code, &mut workgroup, observer).is_err() {
                return;
            }
        }
    }
}

fn finish(
    subgroups: &mut [Subgroup],
    code: &Code,
    workgroup: &mut Workgroup,
    observer: &mut impl Observer,
) -> Result<(), Cancelled> {
    while let Some(earliest) = subgroups.iter().map(|subgroup| subgroup.position).min() {
        if earliest > 0 && matches!(code.instructions[earliest - 1], Instruction::Barrier) {
            let waiting = subgroups.iter().filter(|subgroup| subgroup.position == earliest);
            observer.barrier(earliest - 1, waiting.map(|subgroup| (subgroup.first, subgroup.active)));
        }
        if earliest == code.instructions.len() {
            break;
        }
        for subgroup in subgroups.iter_mut().filter(|subgroup| subgroup.position == earliest) {
            subgroup.advance(code, workgroup, observer)?;
        }
    }
    Ok(())
}

/// What the subgroups of a workgroup share.
struct Workgroup<'a> {
    id: [u32; 3],
    size: [u32; 3],
    groups: [u32; 3],
    memories: Memories<'a>,
    cancel: &'a AtomicU32,
}

impl Workgroup<'_> {
    fn is_cancelled(&self) -> bool {
        self.cancel.load(Ordering::Relaxed) != 0
    }

    fn builtin(&self, builtin: Builtin, local_index: u32) -> u32 {
        let local = |axis: usize| local_index / self.size[..axis].iter().product::<u32>() % self.size[axis];
        let global = |axis: usize| self.id[axis].wrapping_mul(self.size[axis]).wrapping_add(local(axis));
        match builtin {
            Builtin::LocalIndex => local_index,
            Builtin::LocalId(axis) => local(axis.into()),
            Builtin::GlobalId(axis) => global(axis.into()),
            Builtin::WorkgroupId(axis) => self.id[usize::from(axis)],
            Builtin::WorkgroupCount(axis) => self.groups[usize::from(axis)],
        }
    }
}
