//! The extension's three functions.

use std::sync::Arc;

use crate::abi::*;
use crate::buffer::{self, Buffer};
use crate::command::{Command, Work, idle};
use crate::driver::Queue;
use crate::event::Record;

const COMMAND_WAIT_SIGNAL: u32 = 0x4080;
const COMMAND_WRITE_SIGNAL: u32 = 0x4081;
const COMMAND_MAKE_BUFFERS_RESIDENT: u32 = 0x4082;

fn operand(function: &str, queue: &Queue, mem: Handle, imported: bool) -> Result<Arc<Buffer>> {
    let flag = if imported { "CL_MEM_EXTERNAL_PHYSICAL_AMD" } else { "CL_MEM_BUS_ADDRESSABLE_AMD" };
    match buffer::find(mem).filter(|buffer| buffer.surface.is_imported() == imported) {
        Some(buffer) if buffer.context == queue.context => Ok(buffer),
        Some(_) => Err(refusal(function, CL_INVALID_CONTEXT, "the queue and the buffer have different contexts")),
        None => Err(refusal(function, CL_INVALID_MEM_OBJECT, format_args!("the buffer was not created with {flag}"))),
    }
}

pub extern "C" fn wait(queue: Handle, mem: Handle, value: u32, count: u32, waits: Pointer, event: Out<Handle>) -> Code {
    let function = "clEnqueueWaitSignalAMD";
    code(|| {
        let queue = Queue::of(queue)?;
        let (buffer, record) = (operand(function, &queue, mem, false)?, Record::new(COMMAND_WAIT_SIGNAL, None));
        let command = Command { queue, record: record.clone(), work: Work::Wait(buffer, value) };
        // SAFETY: they go together.
        record.publish(command.enqueue(&unsafe { wait_list(count, waits) }?)?, event);
        Ok(())
    })
}

pub extern "C" fn write(
    queue: Handle,
    mem: Handle,
    value: u32,
    offset: u64,
    count: u32,
    waits: Pointer,
    event: Out<Handle>,
) -> Code {
    let function = "clEnqueueWriteSignalAMD";
    code(|| {
        let queue = Queue::of(queue)?;
        let (buffer, record) = (operand(function, &queue, mem, true)?, Record::new(COMMAND_WRITE_SIGNAL, None));
        let is_past_the_end = offset.saturating_add(4) > buffer.size as u64;
        let misplaced = if is_past_the_end { CL_INVALID_BUFFER_SIZE } else { CL_INVALID_VALUE };
        buffer.surface.check_marker_offset(offset).map_err(|error| refusal(function, misplaced, error))?;
        let command = Command { queue, record: record.clone(), work: Work::Signal(buffer, value) };
        // SAFETY: they go together.
        record.publish(command.enqueue(&unsafe { wait_list(count, waits) }?)?, event);
        Ok(())
    })
}

/// A surface is resident from its creation, so this only tells its addresses.
pub extern "C" fn make_resident(
    queue: Handle,
    mem_count: u32,
    mems: Pointer,
    blocking: u32,
    addresses: Pointer,
    count: u32,
    waits: Pointer,
    event: Out<Handle>,
) -> Code {
    let function = "clEnqueueMakeBuffersResidentAMD";
    code(|| {
        let queue = Queue::of(queue)?;
        if mems.is_null() {
            return Err(refusal(function, CL_INVALID_MEM_OBJECT, "the list of buffers is null"));
        }
        if addresses.is_null() || mem_count == 0 {
            return Err(refusal(function, CL_INVALID_VALUE, "there are no buffers, or no place for their addresses"));
        }
        // SAFETY: each count goes with its list.
        let (mems, waits) = unsafe { (mems.items(mem_count as usize), wait_list(count, waits)) };
        // SAFETY: the caller promises a `cl_bus_address_amd` for each buffer.
        let tell = |index, pair| unsafe { addresses.raw::<[u64; 2]>().add(index).write_unaligned(pair) };
        (0..mems.len()).for_each(|index| tell(index, [0; 2]));
        let buffers = mems.iter().map(|&mem| operand(function, &queue, mem, false)).collect::<Result<Vec<_>>>()?;
        let done = idle(&queue, &waits?)?;
        buffers.iter().enumerate().for_each(|(index, buffer)| tell(index, buffer.surface.addresses()));
        if blocking != 0 {
            done.wait()?;
        }
        Record::new(COMMAND_MAKE_BUFFERS_RESIDENT, None).publish(done, event);
        Ok(())
    })
}
