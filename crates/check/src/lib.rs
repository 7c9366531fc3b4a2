//! The device that interprets shaders and finds their bugs.
//!
//! `checker` watches the interpreter run one workgroup after another. For races, `history` keeps the accesses to each
//! place and `order` says which of them come before the present. For undefined values, `doubt` follows them through
//! registers and `written` through memory. `finding` and `report` collect and word what is wrong.

mod checker;
mod doubt;
mod finding;
mod history;
mod kernel;
mod order;
mod report;
mod written;

use std::sync::Arc;
use std::time::Duration;

use gpufs_compiler::front;
use gpufs_compiler::ir::SUBGROUP_SIZE;
use gpufs_device::{Account, Cancel, Compiled, Context, Device, Dispatch, Info, Order, Result, child, unwind};
use gpufs_host::turns::Turns;
use gpufs_host::{HostContext, Processor, refused};
use gpufs_spirv::Module;
use kernel::CheckKernel;

const SUBGROUP_SIZES: [u32; 5] = [4, 8, 16, 32, 64];

pub struct Check {
    info: Info,
}

impl Default for Check {
    fn default() -> Self {
        let properties = [
            ("subgroup_size", SUBGROUP_SIZE.to_string()),
            ("subgroup_sizes", SUBGROUP_SIZES.map(|size| size.to_string()).join(" ")),
            ("max_nesting", front::MAX_NESTING.to_string()),
        ];
        let info = Info {
            name: "check".into(),
            backend: "interpreter".into(),
            warning: None,
            max_buffer_bytes: gpufs_host::max_bytes(),
            max_push_bytes: gpufs_host::MAX_PUSH_BYTES,
            is_gpu: false,
            own_memory_bytes: None,
            properties: properties.map(|(key, value)| (key.into(), value)).into(),
        };
        Self { info }
    }
}

impl Device for Check {
    fn info(&self) -> &Info {
        &self.info
    }

    fn open(&self, account: &Arc<Account>) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(HostContext::new(Checking { account: account.clone(), turns: Turns::new(account, 1) })))
    }
}

struct Checking {
    account: Arc<Account>,
    turns: Turns,
}

impl Processor for Checking {
    fn build(&self, order: &Order) -> Result<Compiled> {
        let (Order { spirv, specialization, .. }, subgroup_size) =
            (order, order.subgroup_size.unwrap_or(SUBGROUP_SIZE));
        if !SUBGROUP_SIZES.contains(&subgroup_size) {
            return Err(refused(format!("a subgroup on check cannot have {subgroup_size} lanes")));
        }
        child::rehearse(&self.account, "check", order)?;
        unwind::on_deep_stack(|| {
            let program = Module::parse(spirv).and_then(|module| module.specialize(specialization)).map_err(refused)?;
            let options = front::Options { subgroup_size, prints: true, remarks: true };
            let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
            for (index, entry) in program.interface().entries.iter().enumerate() {
                let kernel = gpufs_host::lower(&program, index, options)?;
                compiled.kernels.push(Arc::new(CheckKernel::new(
                    kernel,
                    entry.clone(),
                    program.language(),
                    &self.account,
                )?));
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
        let kernel: &CheckKernel = gpufs_host::kernel_of(dispatch)?;
        unwind::on_deep_stack(|| self.turns.take(cancel, || kernel.run(dispatch, &self.account, cancel)))
    }
}
