//! The extension's four functions, `glBufferData` on its target, and `glFinish`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpufs_directgma::{ErrorKind, Surface};

use crate::buffer::Buffer;
use crate::context::{self, BUS_ADDRESSABLE_MEMORY, Context, EXTERNAL_PHYSICAL_MEMORY, Result, call, failure};
use crate::copy;
use crate::driver::{self, Enum, INVALID_ENUM, INVALID_OPERATION, INVALID_VALUE, OUT_OF_MEMORY, Pointer};
use crate::imported::{self, Imported, Memory};
use crate::marker_queue::MarkerQueue;

const STREAM_READ: Enum = 0x88e1;

/// What is bound to one of our targets.
pub fn bound_name(context: &Context, target: Enum) -> Result<u32> {
    let name = context.binding(target).load(Relaxed);
    if name == 0 { Err(failure(INVALID_OPERATION, "no buffer is bound to the target")) } else { Ok(name) }
}

fn positive(size: isize) -> Result<usize> {
    if size > 0 { Ok(size as usize) } else { Err(failure(INVALID_VALUE, format_args!("the size is {size}"))) }
}

fn attach(context: &Context, name: u32, surface: (Surface, Option<Memory>), size: usize, usage: Enum) -> Result {
    context.make_mutable(name)?;
    let buffer = Arc::new(Buffer::attach(context, name, surface, size, usage)?);
    let _replaced = context.buffers.lock().insert(name, buffer);
    Ok(())
}

/// `data` is null, or has `size` bytes.
pub fn create(context: &Context, target: Enum, size: isize, data: Pointer, usage: Enum) -> Result {
    if target != BUS_ADDRESSABLE_MEMORY {
        return Err(failure(INVALID_OPERATION, "an external buffer gets its store from glBufferBusAddressAMD"));
    }
    let (name, size) = (bound_name(context, target)?, positive(size)?);
    let (surface, memory) = match imported::gpu(context).and_then(|gpu| gpu.create(context, size)) {
        Some((surface, memory)) => (surface, Some(memory)),
        None => (Surface::create(size).map_err(|error| failure(OUT_OF_MEMORY, error))?, None),
    };
    if data != Pointer::NULL {
        // SAFETY: the caller promises that many.
        let contents = unsafe { std::slice::from_raw_parts(data.raw(), size) };
        surface.write(0, contents).map_err(|error| failure(OUT_OF_MEMORY, error))?;
    }
    // Here its cost does not fall on a frame.
    memory.as_ref().map(|_| context.open_marker_queue());
    attach(context, name, (surface, memory), size, usage)
}

fn operand(context: &Context, name: u32, imported: bool) -> Result<Arc<Buffer>> {
    let target = if imported { "GL_EXTERNAL_PHYSICAL_MEMORY_AMD" } else { "GL_BUS_ADDRESSABLE_MEMORY_AMD" };
    let buffer = context.buffer(name).filter(|buffer| buffer.surface.is_imported() == imported);
    buffer.ok_or_else(|| failure(INVALID_OPERATION, format_args!("buffer {name} did not get its store as {target}")))
}

/// A surface is resident from its creation, so this only tells its addresses.
#[unsafe(no_mangle)]
pub extern "C" fn glMakeBuffersResidentAMD(count: i32, names: Pointer, surfaces: Pointer, markers: Pointer) {
    call("glMakeBuffersResidentAMD", |context| {
        if count < 0 || count > 0 && [names, surfaces, markers].contains(&Pointer::NULL) {
            return Err(failure(INVALID_VALUE, "the count is negative, or an array is null"));
        }
        // SAFETY: the caller promises `count` names.
        let names = unsafe { names.items(count as usize) }.into_iter();
        let buffers = names.map(|name| operand(context, name, false)).collect::<Result<Vec<_>>>()?;
        for (index, buffer) in buffers.iter().enumerate() {
            for (array, address) in [surfaces, markers].into_iter().zip(buffer.surface.addresses()) {
                // SAFETY: the caller promises room for `count` in each.
                unsafe { array.raw::<u64>().add(index).write_unaligned(address) };
            }
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn glBufferBusAddressAMD(target: Enum, size: isize, surface: u64, marker: u64) {
    call("glBufferBusAddressAMD", |context| {
        if target != EXTERNAL_PHYSICAL_MEMORY {
            return Err(failure(INVALID_ENUM, "the target is not GL_EXTERNAL_PHYSICAL_MEMORY_AMD"));
        }
        let (name, size) = (bound_name(context, target)?, positive(size)?);
        let surface = Surface::import(size, surface, marker).map_err(|error| match error.kind() {
            ErrorKind::InvalidInput | ErrorKind::NotFound => failure(INVALID_VALUE, error),
            _ => failure(OUT_OF_MEMORY, error),
        })?;
        let memory = imported::gpu(context).and_then(|gpu| gpu.import(context, &surface, size));
        attach(context, name, (surface, memory), size, STREAM_READ)
    })
}

/// Returns once the context's earlier waits and marker writes are over.
fn drain(context: &Context) {
    context.marker_queue().map(MarkerQueue::drain);
}

fn is_held_up(context: &Context) -> bool {
    context.marker_queue().is_some_and(MarkerQueue::is_busy)
}

#[unsafe(no_mangle)]
pub extern "C" fn glWaitMarkerAMD(name: u32, value: u32) {
    call("glWaitMarkerAMD", |context| {
        let buffer = operand(context, name, false)?;
        buffer.imported.iter().try_for_each(Imported::check_unmapped)?;
        let may_take_long = || is_held_up(context) || !buffer.surface.has_reached(value);
        if buffer.copy.is_none()
            && let Some(queue) = context.open_marker_queue().filter(|queue| queue.is_open() && may_take_long())
        {
            return queue.push(context, buffer, value);
        }
        // The driver can work while this thread waits.
        driver::glFlush();
        drain(context);
        let waited = buffer.surface.wait(value).map_err(|error| failure(INVALID_OPERATION, error));
        let merged = waited.and_then(|()| copy::merge(context, &buffer));
        buffer.imported.iter().for_each(|imported| imported.see_writes_of_others());
        context.errors.is_stale.store(merged.is_err(), Relaxed);
        merged
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn glWriteMarkerAMD(name: u32, value: u32, offset: u64) {
    call("glWriteMarkerAMD", |context| {
        let buffer = operand(context, name, true)?;
        buffer.surface.check_marker_offset(offset).map_err(|error| failure(INVALID_VALUE, error))?;
        buffer.imported.iter().try_for_each(Imported::check_unmapped)?;
        if let Some(queue) = context.marker_queue().filter(|queue| queue.is_open() && queue.is_busy())
            && buffer.copy.is_none()
        {
            return queue.push(context, buffer, value);
        }
        driver::glFinish();
        drain(context);
        context.errors.check_fresh()?;
        copy::send_whole(context, &buffer)?;
        buffer.surface.signal(value).map_err(|error| failure(INVALID_OPERATION, error))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn glFinish() {
    driver::glFinish();
    let Some(context) = context::current_if_used() else { return };
    drain(&context);
    for buffer in copy::due_at_finish(&context) {
        call("glFinish", |context| copy::merge_unless_mapped(context, &buffer));
    }
}
