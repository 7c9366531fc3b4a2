//! A run for a caller in this very process, on the caller's thread and on the caller's own memory.
//!
//! That memory gets no bus address, so no other run, file or process can reach it.

use std::sync::Arc;

use gpufs_device::{Cancel, Descriptor, Groups, Memory, Range};
use gpufs_spirv::Binding;

use crate::argument::Argument;
use crate::clock::Subject;
use crate::error::{Error, Result, check_alignment};
use crate::run::Batch;
use crate::{Port, Space};

/// A brief run executes at most so many statements. Even the interpreter does that within a fraction of a second.
const BRIEF_STATEMENTS: u64 = 1 << 23;

pub struct Call {
    /// A handle from [`Space::kernel`].
    pub kernel: u64,
    /// In the order of the entry point's bindings.
    pub bindings: Vec<(Operand, Descriptor)>,
    pub push: Vec<u8>,
    pub size: CallSize,
}

#[derive(Clone, Copy)]
pub enum Operand {
    /// For a slot that is only a sampler.
    Nothing,
    Bus {
        address: u64,
        len: u64,
    },
    /// The device works on it in place if it can. Otherwise it is copied, and copied back after a run that succeeds.
    Lent {
        bytes: *mut [u8],
        is_writable: bool,
    },
}

// SAFETY: only `Space::call` follows the pointer, and whoever calls that vouches for it.
unsafe impl Send for Operand {}

#[derive(Clone, Copy)]
pub enum CallSize {
    Invocations([u32; 3]),
    /// The bus address of three counts of workgroups.
    Indirect(u64),
}

impl Space {
    /// Whether the call is sure to end soon whatever its data, so that nobody needs a way to cancel it.
    pub fn is_brief(&self, call: &Call) -> bool {
        let (Ok(kernel), CallSize::Invocations(items)) = (self.kernels.get(call.kernel), call.size) else {
            return false;
        };
        let Some(each) = kernel.entry.code.max_statements() else { return false };
        items.into_iter().map(u64::from).fold(each.max(1), u64::saturating_mul) <= BRIEF_STATEMENTS
    }

    /// Runs it to its end. However that comes, the lent memory is not touched after this returns.
    ///
    /// # Safety
    /// Until then all lent memory can be read, and can be written if it says so.
    pub unsafe fn call(&self, call: Call, cancel: &Cancel) -> Result<()> {
        let (port, kernel) = (self.port(), self.kernels.get(call.kernel)?);
        let groups = match call.size {
            CallSize::Invocations(items) => Groups::Items(items),
            CallSize::Indirect(address) => {
                Groups::Indirect(on_bus(port, address, size_of::<[u32; 3]>() as u64, align_of::<u32>() as u64)?)
            }
        };
        let mut copies: Vec<(Arc<dyn Memory>, *mut [u8])> = Vec::new();
        let bind = |index: usize, used: &Binding, descriptor: &mut Descriptor| {
            let operand;
            (operand, *descriptor) = *call.bindings.get(index).ok_or_else(|| Error::Unbound(used.into()))?;
            Ok(match operand {
                Operand::Nothing => Argument { range: None, address: None },
                Operand::Bus { address, len } => {
                    let range = on_bus(port, address, len, gpufs_device::MIN_BINDING_ALIGNMENT)?;
                    Argument { range: Some(range), address: Some(address) }
                }
                // A kernel has no way to write a binding that is not `writable`, which both IRs' verifiers check.
                Operand::Lent { is_writable: false, .. } if used.writable => return Err(Error::LentReadOnly),
                Operand::Lent { bytes, .. } => {
                    // SAFETY: the caller's promise. The memory goes only into this run, which ends before we return.
                    let (memory, is_copy) = unsafe { reach(port, bytes, descriptor) }?;
                    copies.extend((is_copy && used.writable).then(|| (memory.clone(), bytes)));
                    Argument { range: Some(Range { memory, offset: 0, len: bytes.len() as u64 }), address: None }
                }
            })
        };
        let subject = Subject::new(kernel.shader.header.id);
        Batch::run(kernel.dispatch(bind, call.push, groups, cancel)?, subject, port, cancel)?;
        // SAFETY: they were lent for writing. They are only copied to, so a writer on another thread can but mix them.
        copies.into_iter().try_for_each(|(copy, bytes)| Ok(copy.read(0, unsafe { &mut *bytes })?))
    }
}

fn on_bus(port: &Arc<Port>, address: u64, len: u64, alignment: u64) -> Result<Range> {
    let (surface, offset) = port.surface(address, len)?;
    check_alignment(offset, alignment)?;
    Ok(Range { memory: surface.view(port)?.0, offset, len })
}

/// The bytes as the device's memory, and whether that is a copy.
///
/// # Safety
/// As for `Context::borrow`.
unsafe fn reach(port: &Port, bytes: *mut [u8], descriptor: &Descriptor) -> Result<(Arc<dyn Memory>, bool)> {
    // A stencil is bound from the middle of its texture, and borrowed memory only from its start.
    if descriptor.image.is_none_or(|image| image.texture.format.planes().is_none())
        // SAFETY: the caller's promise.
        && let Some(memory) = unsafe { port.context.borrow(bytes) }
    {
        return Ok((memory, false));
    }
    let copy = port.context.allocate(bytes.len() as u64)?;
    // SAFETY: they can be read. They are only copied, so a writer on another thread can but mix them.
    copy.write(0, unsafe { &*bytes })?;
    Ok((copy, true))
}
