//! The device that interprets shaders and finds their bugs.
//!
//! `run` shares the workgroups among threads, as far as `claims` let it, and `checker` watches the interpreter run each.
//! For races, `history` keeps the accesses to each place and `order` says which of them come before the present. For
//! undefined values, `doubt` follows them through registers and `written` through memory. `webgpu` has the limits.
//! `finding` and `report` collect and word what is wrong.

mod checker;
mod claims;
mod doubt;
mod finding;
mod history;
mod kernel;
mod order;
mod report;
mod run;
mod webgpu;
mod written;

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use gpufs_cpu::host::turns::Turns;
use gpufs_cpu::host::{HostContext, Processor, refused};
use gpufs_device::{Account, BuildRequest, Cancel, Compiled, Context, Device, Dispatch, Result, child, unwind};
use gpufs_ir::front;
use gpufs_ir::ir::SUBGROUP_SIZE;
use gpufs_wire::{BackendType, Capabilities};
use kernel::CheckKernel;
use run::Resources;

const SUBGROUP_SIZES: [u32; 5] = [4, 8, 16, 32, 64];

pub struct Check {
    info: Capabilities,
    threads: usize,
}

impl Check {
    /// `threads` are those of one run. By default there is one for each processor that the process may use.
    pub fn new(threads: Option<NonZeroUsize>) -> Self {
        let threads = threads.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
        let host = gpufs_cpu::host::capabilities("check", "interpreter".into(), BackendType::Checker);
        let info = Capabilities { subgroup_sizes: SUBGROUP_SIZES.into(), threads: Some(threads as u64), ..host };
        Self { info, threads }
    }
}

impl Default for Check {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Device for Check {
    fn info(&self) -> &Capabilities {
        &self.info
    }

    fn open(&self, account: &Arc<Account>) -> Result<Arc<dyn Context>> {
        let (threads, turns) = (self.threads, Turns::new(account, self.threads));
        Ok(Arc::new(HostContext::new(Resources { account: account.clone(), turns, threads })))
    }
}

impl Processor for Resources {
    fn build(&self, request: &BuildRequest) -> Result<Compiled> {
        let (program, subgroup_size) = (request.program, request.subgroup_size.unwrap_or(SUBGROUP_SIZE));
        if !SUBGROUP_SIZES.contains(&subgroup_size) {
            return Err(refused(format!("a subgroup on check cannot have {subgroup_size} lanes")));
        }
        child::trial_compile(&self.account, "check", request)?;
        unwind::on_deep_stack(|| {
            let options = front::Options { subgroup_size, prints: true, remarks: true };
            let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
            for (index, entry) in program.interface().entries.iter().enumerate() {
                let kernel = CheckKernel::new(request, index, options, &self.account)?;
                compiled.kernels.push(Arc::new(kernel));
                let name = entry.name.escape_debug();
                compiled.log.push(format!("compiled {name} for checking, with subgroups of {subgroup_size}"));
            }
            Ok(compiled)
        })
    }

    fn turns(&self) -> &Turns {
        &self.turns
    }

    fn run(&self, dispatch: &Dispatch, cancel: &Cancel) -> Result<Duration> {
        let kernel: &CheckKernel = gpufs_cpu::host::kernel_of(dispatch)?;
        unwind::on_deep_stack(|| self.turns.take(cancel, || kernel.run(dispatch, self, cancel)))
    }
}
