//! The extension's four functions, and `glBufferData` on its target.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpufs_directgma::{ErrorKind, Surface};

use crate::buffer::Buffer;
use crate::context::{BUS_ADDRESSABLE_MEMORY, Context, EXTERNAL_PHYSICAL_MEMORY, Result, call, failure};
use crate::copy;
use crate::driver::{self, Enum, INVALID_ENUM, INVALID_OPERATION, INVALID_VALUE, OUT_OF_MEMORY, Pointer};

const STREAM_READ: Enum = 0x88e1;

/// What is bound to one of our targets.
pub fn bound_name(context: &Context, target: Enum) -> Result<u32> {
    let name = context.binding(target).load(Relaxed);
    if name == 0 { Err(failure(INVALID_OPERATION, "no buffer is bound to the target")) } else { Ok(name) }
}

fn positive(size: isize) -> Result<usize> {
    if size > 0 { Ok(size as usize) } else { Err(failure(INVALID_VALUE, format_args!("the size is {size}"))) }
}

fn attach(context: &Context, name: u32, surface: Surface, size: usize, usage: Enum) -> Result {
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
    let surface = Surface::create(size).map_err(|error| failure(OUT_OF_MEMORY, error))?;
    if data != Pointer::NULL {
        // SAFETY: the caller promises that many.
        let contents = unsafe { std::slice::from_raw_parts(data.raw(), size) };
        surface.write(0, contents).map_err(|error| failure(OUT_OF_MEMORY, error))?;
    }
    attach(context, name, surface, size, usage)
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
        attach(context, name, surface, size, STREAM_READ)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn glWaitMarkerAMD(name: u32, value: u32) {
    call("glWaitMarkerAMD", |context| {
        let buffer = operand(context, name, false)?;
        // The driver can work while this thread waits.
        driver::glFlush();
        let waited = buffer.surface.wait(value).map_err(|error| failure(INVALID_OPERATION, error));
        let merged = waited.and_then(|()| copy::merge(context, &buffer));
        context.is_stale.store(merged.is_err(), Relaxed);
        merged
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn glWriteMarkerAMD(name: u32, value: u32, offset: u64) {
    call("glWriteMarkerAMD", |context| {
        let buffer = operand(context, name, true)?;
        buffer.surface.check_marker_offset(offset).map_err(|error| failure(INVALID_VALUE, error))?;
        if context.is_stale.load(Relaxed) && context.error.load(Relaxed) != driver::NO_ERROR {
            return Err(failure(INVALID_OPERATION, "a wait has failed, and glGetError has not been called since"));
        }
        context.is_stale.store(false, Relaxed);
        driver::glFinish();
        copy::send_whole(context, &buffer)?;
        buffer.surface.signal(value).map_err(|error| failure(INVALID_OPERATION, error))
    })
}
