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
use gpufs_device::{Cancel, Compiled, Context, Device, Dispatch, Info, Result, unwind};
use gpufs_host::{HostContext, Processor, refused};
use gpufs_spirv::{Module, Specialization};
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
        ];
        let info = Info {
            name: "check".into(),
            backend: "interpreter".into(),
            warning: None,
            max_buffer_bytes: gpufs_host::max_bytes(),
            max_push_bytes: gpufs_host::MAX_PUSH_BYTES,
            properties: properties.map(|(key, value)| (key.into(), value)).into(),
        };
        Self { info }
    }
}

impl Device for Check {
    fn info(&self) -> &Info {
        &self.info
    }

    fn open(&self) -> Result<Arc<dyn Context>> {
        Ok(Arc::new(HostContext::new(Checking)))
    }
}

struct Checking;

impl Processor for Checking {
    fn compile(&self, spirv: &[u8], specialization: &Specialization, subgroup_size: u32) -> Result<Compiled> {
        if !SUBGROUP_SIZES.contains(&subgroup_size) {
            return Err(refused(format!("a subgroup on check cannot have {subgroup_size} lanes")));
        }
        unwind::on_deep_stack(|| {
            let program = Module::parse(spirv).and_then(|module| module.specialize(specialization)).map_err(refused)?;
            let options = front::Options { subgroup_size, prints: true, remarks: true };
            let mut compiled = Compiled { kernels: Vec::new(), log: Vec::new() };
            for (index, entry) in program.interface().entries.iter().enumerate() {
                let kernel = gpufs_host::lower(&program, index, options)?;
                compiled.kernels.push(Arc::new(CheckKernel::new(kernel, entry.clone())?));
                let name = entry.name.escape_debug();
                compiled.log.push(format!("compiled {name} for checking, with subgroups of {subgroup_size}"));
            }
            Ok(compiled)
        })
    }

    fn run(&self, dispatch: &Dispatch, cancel: &Cancel) -> Result<Duration> {
        let kernel: &CheckKernel = gpufs_host::kernel_of(dispatch)?;
        unwind::on_deep_stack(|| kernel.run(dispatch, cancel))
    }
}
