//! From a SPIR-V program to the IR. What this refuses, no device runs.
//!
//! The entry point is walked as it would run, with calls inlined. Where a variable should live, and what a loop
//! writes, show only after the code that needs to know, so each walk takes notes, and the walk is repeated until the
//! notes hold. That is two walks for most shaders with a loop, and three if they also index a local array.

mod float_controls;
mod flow;
mod hazards;
mod image;
mod lowerer;
mod memory;
mod notes;
mod ops;
mod remarks;
mod scope;
mod shape;

use gpufs_spirv::Program;
use gpufs_texture::Descriptor;

use crate::ir;
use float_controls::FloatControls;
use lowerer::Lowerer;
use notes::Notes;

/// In one workgroup.
pub const MAX_INVOCATIONS: u32 = 1024;
pub const MAX_WORKGROUP_BYTES: u32 = 1 << 20;
/// For each invocation, in the variables that cannot be kept as values.
pub const MAX_PRIVATE_BYTES: u32 = 256 << 10;
/// Scalar operations, once all calls are inlined.
pub const MAX_OPERATIONS: usize = 1 << 20;
/// Of branches, loops and calls together. It bounds the stack that every pass over the IR needs.
pub const MAX_NESTING: u32 = 200;

/// Only a chain of arrays, each indexed by what was read from the one before, takes more than a few.
const MAX_WALKS: u32 = 64;

type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The module is not valid, or uses what is not supported.
    #[error(transparent)]
    Module(#[from] gpufs_spirv::Error),
    #[error("the module has no entry point number {0}")]
    NoEntry(usize),
    #[error("the workgroup size is {}x{}x{}, but a workgroup has from 1 to {MAX_INVOCATIONS} invocations", .0[0], .0[1], .0[2])]
    WorkgroupSize([u32; 3]),
    #[error("the shader needs {0} bytes of workgroup memory, and the limit is {MAX_WORKGROUP_BYTES}")]
    WorkgroupMemory(u64),
    #[error("each invocation needs {0} bytes for its variables, and the limit is {MAX_PRIVATE_BYTES}")]
    PrivateMemory(u64),
    #[error("the function {0} calls itself, and shaders may not recurse")]
    Recursion(String),
    #[error("the shader is too large once its calls are inlined: the limit is {MAX_OPERATIONS} operations")]
    TooLarge,
    #[error("the shader's branches, loops and calls nest more than {MAX_NESTING} deep, which is the limit max_nesting")]
    TooDeep,
}

fn unsupported(feature: impl Into<String>) -> Error {
    gpufs_spirv::Error::Unsupported(feature.into()).into()
}

fn invalid(cause: impl Into<String>) -> Error {
    gpufs_spirv::Error::invalid(cause).into()
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub subgroup_size: u32,
    /// Whether `debugPrintfEXT` does anything: see [`ir::Prints`].
    pub prints: bool,
    /// Whether to say what a checker needs: [`ir::Remark`]s, and values with an [`ir::Cause`] for undefined results.
    pub remarks: bool,
}

/// [`lower_with`] no prints and no remarks.
pub fn lower(program: &Program, entry: usize, subgroup_size: u32) -> Result<ir::Verified> {
    lower_with(program, entry, Options { subgroup_size, prints: false, remarks: false })
}

/// [`lower_for`] the images and the samplers that the entry point most likely gets.
pub fn lower_with(program: &Program, entry: usize, options: Options) -> Result<ir::Verified> {
    let point = program.interface().entries.get(entry).ok_or(Error::NoEntry(entry))?;
    lower_for(program, entry, options, &point.likely_descriptors())
}

/// `entry` is an index into the interface's entry points, and buffer `i` of the kernel is its `bindings[i]`.
///
/// If any is an image or a sampler, each has a descriptor. The kernel serves all that have the same keys.
pub fn lower_for(
    program: &Program,
    entry: usize,
    options: Options,
    descriptors: &[Descriptor],
) -> Result<ir::Verified> {
    let (function, entry) =
        program.entry_function(entry).zip(program.interface().entries.get(entry)).ok_or(Error::NoEntry(entry))?;
    let invocations = entry.workgroup_size.iter().fold(1u32, |product, &side| product.saturating_mul(side));
    if !(1..=MAX_INVOCATIONS).contains(&invocations) {
        return Err(Error::WorkgroupSize(entry.workgroup_size));
    }
    let float_controls = FloatControls::of(program, function)?;
    let mut notes = Notes::default();
    let walk =
        |_| Lowerer::new(program, entry, descriptors, options, &float_controls, &mut notes).walk(function).transpose();
    let mut kernel = (0..MAX_WALKS).find_map(walk).ok_or(Error::TooLarge)??;
    scope::export_values(&mut kernel)?;
    // The walk checks the type of each result, and leaves the operands to the verifier.
    let wrong_type = |fault: ir::Invalid| invalid(format!("an operand has the wrong type ({})", fault.reason));
    let mut kernel = ir::Verified::new(kernel).map_err(wrong_type)?;
    kernel.pass("float_controls", |kernel| float_controls.finish(kernel)).map(|()| kernel)
}
