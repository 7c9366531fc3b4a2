//! From an entry point to the IR, within the limits that these devices have in common.

use std::any::Any;

use gpufs_codegen::codegen::MAX_SCRATCH_BYTES;
use gpufs_device::{Account, Charge, Descriptor, Dispatch, Error, Kernel, Result};
use gpufs_ir::interp::Interpreter;
use gpufs_ir::{front, ir};
use gpufs_spirv::Program;

pub const MAX_PUSH_BYTES: u64 = 4096;

pub fn refused(cause: impl ToString) -> Error {
    Error::Refused(cause.to_string())
}

pub fn lower(
    program: &Program,
    entry: usize,
    options: front::Options,
    descriptors: &[Descriptor],
) -> Result<ir::Verified> {
    let push_bytes = program.interface().entries[entry].push.as_ref().map_or(0, |block| block.size());
    if push_bytes > MAX_PUSH_BYTES {
        return Err(refused(format!("the push constants take {push_bytes} bytes; the limit is {MAX_PUSH_BYTES}")));
    }
    front::lower_for(program, entry, options, descriptors).map_err(refused)
}

/// Refuses a kernel that is too large to interpret.
pub fn check_footprint(kernel: &ir::Kernel) -> Result<()> {
    match Interpreter::footprint(kernel) {
        ..=MAX_SCRATCH_BYTES => Ok(()),
        bytes => Err(refused(format!(
            "a workgroup's shared and private variables take {bytes} bytes; the limit is {MAX_SCRATCH_BYTES}"
        ))),
    }
}

/// For keeping a kernel's IR.
pub fn charge_for(kernel: &ir::Kernel, account: &Account) -> Result<Charge> {
    Ok(account.overhead(kernel.bytes())?)
}

/// What tells the variants of a kernel with images or samplers apart.
pub fn key_of(descriptors: &[Descriptor]) -> Vec<u8> {
    descriptors.iter().flat_map(|descriptor| descriptor.key().to_bytes()).collect()
}

pub fn kernel_of<K: Kernel>(dispatch: &Dispatch) -> Result<&K> {
    (&*dispatch.kernel as &dyn Any)
        .downcast_ref()
        .ok_or_else(|| Error::Failed("the kernel belongs to another device".into()))
}

/// What a dispatch has to know of its kernel.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Signature {
    pub has_barriers: bool,
    pub uses_bus: bool,
    pub bindings: usize,
    pub workgroup_size: [u32; 3],
    pub prints: Option<ir::Prints>,
    pub geometry_start: u64,
    /// How many it has, unless it has a loop.
    pub statements: Option<u64>,
}

impl Signature {
    pub fn of(kernel: &ir::Kernel) -> Self {
        let has_loop = ir::contains(&kernel.body, &|stmt| matches!(stmt, ir::Stmt::Loop(_)));
        Self {
            has_barriers: kernel.has_barriers(),
            uses_bus: kernel.uses_bus(),
            bindings: kernel.buffers as usize - usize::from(kernel.prints.is_some()),
            workgroup_size: kernel.workgroup_size,
            prints: kernel.prints.clone(),
            geometry_start: kernel.geometry_start,
            statements: (!has_loop).then(|| ir::size(&kernel.body) as u64),
        }
    }
}
