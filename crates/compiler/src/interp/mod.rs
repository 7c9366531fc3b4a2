//! Runs the IR as it stands: the oracle for compiled code, and the fallback where there is no libLLVM.
//!
//! Subgroups take turns, each from one barrier to the next. Those furthest back in the code go first, so a barrier
//! that only some reach lets them go once the others wait at a later one, or have ended.

mod code;
mod lanes;
mod memory;
mod subgroup;

use std::sync::atomic::{AtomicU32, Ordering};

use self::code::{Code, Instruction};
use self::memory::{Memories, Storage};
use self::subgroup::{Cancelled, Subgroup};
use crate::ir::{Builtin, Kernel};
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
        let waits = code.instructions.iter().any(|instruction| matches!(instruction, Instruction::Barrier));
        let together = if waits { kernel.invocations() } else { kernel.invocations().min(kernel.subgroup_size) };
        let (together, width) = (together as usize, kernel.subgroup_size as usize);
        Self {
            subgroups: (0..together).step_by(width).map(|first| Subgroup::new(&code, width, first)).collect(),
            storage: Storage::new(kernel, together),
            workgroup_size: kernel.workgroup_size,
            subgroup_size: kernel.subgroup_size,
            code,
        }
    }

    /// Runs a workgroup to its end, or until the launch is cancelled.
    ///
    /// # Safety
    ///
    /// The kernel passes [`verify`](crate::ir::verify). `launch` keeps the promises of [`Launch`] for it, and the
    /// buffers that it writes are writable.
    pub unsafe fn run(&mut self, launch: &Launch, group: [u32; 3]) {
        // SAFETY: the caller vouches for the launch.
        let (memories, cancel) = unsafe { (self.storage.start(launch), &*launch.cancel) };
        let mut workgroup = Workgroup { id: group, size: self.workgroup_size, groups: launch.groups, memories, cancel };
        let (invocations, width) = (self.workgroup_size.iter().product::<u32>(), self.subgroup_size);
        for first in (0..invocations).step_by(self.subgroups.len() * width as usize) {
            for (subgroup, first) in self.subgroups.iter_mut().zip((first..).step_by(width as usize)) {
                subgroup.start(first, width.min(invocations - first));
            }
            if workgroup.is_cancelled() || finish(&mut self.subgroups, &self.code, &mut workgroup).is_err() {
                return;
            }
        }
    }
}

fn finish(subgroups: &mut [Subgroup], code: &Code, workgroup: &mut Workgroup) -> Result<(), Cancelled> {
    let end = code.instructions.len();
    while let Some(earliest) = subgroups.iter().map(|subgroup| subgroup.position).min().filter(|&at| at < end) {
        for subgroup in subgroups.iter_mut().filter(|subgroup| subgroup.position == earliest) {
            subgroup.advance(code, workgroup)?;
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
