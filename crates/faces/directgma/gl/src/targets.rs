//! GL's own functions that bind, make, write and delete buffers, where they meet the two new targets or a buffer on the bus.
//!
//! The driver knows nothing of those targets. For each call, the buffer is bound to one of its own.

use std::sync::atomic::Ordering::Relaxed;

use crate::buffer::Buffer;
use crate::context::{self, BUS_ADDRESSABLE_MEMORY, Context, EXTERNAL_PHYSICAL_MEMORY, Result, call, is_ours};
use crate::copy;
use crate::driver::{self, Enum, Pointer};
use crate::extension::{self, bound_name};
use crate::names::{SPARE, TARGETS, bound};

const DYNAMIC_DRAW: Enum = 0x88e8;

/// The buffer that a function is to work on.
#[derive(Clone, Copy)]
pub enum Which {
    BoundTo(Enum),
    Named(u32),
}

/// Its name and itself, if it is on the bus.
#[inline]
pub fn on_the_bus(which: Which) -> Option<(u32, std::sync::Arc<Buffer>)> {
    let context = context::current_if_used()?;
    let name = match which {
        Which::Named(name) => name,
        Which::BoundTo(target) if is_ours(target) => context.binding(target).load(Relaxed),
        Which::BoundTo(target) => driver::integer(TARGETS.iter().find(|(known, _)| *known == target)?.1),
    };
    Some((name, context.buffer(name)?))
}

/// Makes calls on a target that the driver knows: this one, or else the first that is not `taken`.
pub fn redirect<T>(context: &Context, target: Enum, taken: Enum, calls: impl FnOnce(Enum) -> T) -> Result<T> {
    if !is_ours(target) {
        return Ok(calls(target));
    }
    let spare = TARGETS[usize::from(taken == SPARE.0)];
    Ok(bound(spare, bound_name(context, target)?, || calls(spare.0)))
}

/// A new store takes a buffer off the bus, if the driver makes it.
fn respecify(function: &str, which: Which, make: impl FnOnce()) {
    let Some((name, _)) = on_the_bus(which) else { return make() };
    call(function, |context| {
        context.make_mutable(name)?;
        context.checked(make).map(|()| context.detach(name))
    });
}

/// Programs "orphan" a buffer that they stream through by asking for the same size again. That keeps its surface.
fn set_data(function: &str, which: Which, size: isize, data: Pointer, make: impl FnOnce()) {
    match on_the_bus(which) {
        Some((_, buffer)) if buffer.size as isize == size && data == Pointer::NULL => {}
        Some((name, buffer)) if buffer.size as isize == size => {
            let write = || bound(SPARE, name, || driver::glBufferSubData(SPARE.0, 0, size, data));
            set_part(function, which, 0, size, data, write);
        }
        Some(_) => respecify(function, which, make),
        None => make(),
    }
}

/// It, if it is a bus-addressable buffer of which the driver has a copy.
fn receivers_copy(which: Which) -> Option<std::sync::Arc<Buffer>> {
    on_the_bus(which).map(|(_, buffer)| buffer).filter(|buffer| buffer.copy.is_some() && !buffer.surface.is_imported())
}

/// Goes before a call that reads a buffer.
pub fn refresh(function: &str, which: Which) {
    if let Some(buffer) = receivers_copy(which) {
        call(function, |context| copy::merge_unless_mapped(context, &buffer));
    }
}

/// These bytes go to the surface even if the copy held the same before.
fn set_part(function: &str, which: Which, offset: isize, size: isize, data: Pointer, write: impl FnOnce()) {
    if let Some((_, buffer)) = on_the_bus(which).filter(|_| data != Pointer::NULL)
        && let Some(imported) = &buffer.imported
    {
        return call(function, |context| imported.write(context, (offset, size), data));
    }
    let Some(buffer) = receivers_copy(which).filter(|_| data != Pointer::NULL) else { return write() };
    call(function, |context| {
        context.checked(write)?;
        // SAFETY: the caller promises that many, and the driver has found the size not to be negative.
        let bytes = unsafe { std::slice::from_raw_parts(data.raw(), size.max(0) as usize) };
        buffer.copy.iter().try_for_each(|copy| copy.send_part(&buffer.surface, offset as usize, bytes))
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn glBindBuffer(target: Enum, name: u32) {
    if !is_ours(target) {
        return driver::glBindBuffer(target, name);
    }
    call("glBindBuffer", |context| {
        // The driver checks the name, and makes its object.
        context.checked(|| bound(SPARE, name, || ())).map(|()| context.binding(target).store(name, Relaxed))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn glDeleteBuffers(count: i32, names: Pointer) {
    if let Some(context) = context::current_if_used() {
        // SAFETY: the caller promises that many.
        for name in unsafe { names.items(count.max(0) as usize) } {
            for target in [BUS_ADDRESSABLE_MEMORY, EXTERNAL_PHYSICAL_MEMORY] {
                let _ = context.binding(target).compare_exchange(name, 0, Relaxed, Relaxed);
            }
            if context.buffer(name).is_some_and(|buffer| buffer.is_pinned()) {
                driver::glFinish();
            }
            context.detach(name);
        }
    }
    driver::glDeleteBuffers(count, names);
}

#[unsafe(no_mangle)]
pub extern "C" fn glBufferData(target: Enum, size: isize, data: Pointer, usage: Enum) {
    if is_ours(target) {
        return call("glBufferData", |context| extension::create(context, target, size, data, usage));
    }
    set_data("glBufferData", Which::BoundTo(target), size, data, || driver::glBufferData(target, size, data, usage));
}

#[unsafe(no_mangle)]
pub extern "C" fn glNamedBufferData(name: u32, size: isize, data: Pointer, usage: Enum) {
    set_data("glNamedBufferData", Which::Named(name), size, data, || {
        driver::glNamedBufferData(name, size, data, usage)
    });
}

#[unsafe(no_mangle)]
pub extern "C" fn glBufferStorage(target: Enum, size: isize, data: Pointer, flags: u32) {
    if is_ours(target) {
        return call("glBufferStorage", |context| extension::create(context, target, size, data, DYNAMIC_DRAW));
    }
    respecify("glBufferStorage", Which::BoundTo(target), || driver::glBufferStorage(target, size, data, flags));
}

#[unsafe(no_mangle)]
pub extern "C" fn glNamedBufferStorage(name: u32, size: isize, data: Pointer, flags: u32) {
    respecify("glNamedBufferStorage", Which::Named(name), || driver::glNamedBufferStorage(name, size, data, flags));
}

#[unsafe(no_mangle)]
pub extern "C" fn glBufferSubData(target: Enum, offset: isize, size: isize, data: Pointer) {
    let write = |known| {
        let write = || driver::glBufferSubData(known, offset, size, data);
        set_part("glBufferSubData", Which::BoundTo(known), offset, size, data, write);
    };
    if is_ours(target) { call("glBufferSubData", |context| redirect(context, target, 0, write)) } else { write(target) }
}

#[unsafe(no_mangle)]
pub extern "C" fn glNamedBufferSubData(name: u32, offset: isize, size: isize, data: Pointer) {
    let write = || driver::glNamedBufferSubData(name, offset, size, data);
    set_part("glNamedBufferSubData", Which::Named(name), offset, size, data, write);
}

#[unsafe(no_mangle)]
pub extern "C" fn glCopyBufferSubData(from: Enum, to: Enum, from_offset: isize, offset: isize, size: isize) {
    // The destination too: a write is known only by its difference from the baseline, which must be up to date.
    [from, to].into_iter().for_each(|target| refresh("glCopyBufferSubData", Which::BoundTo(target)));
    let copy = |from, to| driver::glCopyBufferSubData(from, to, from_offset, offset, size);
    if !is_ours(from) && !is_ours(to) {
        return copy(from, to);
    }
    call("glCopyBufferSubData", |context| {
        redirect(context, from, to, |from| redirect(context, to, from, |to| copy(from, to)))?
    })
}

macro_rules! aliases {
    ($($alias:ident = $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[unsafe(no_mangle)]
        pub extern "C" fn $alias($($argument: $type),*) $(-> $result)? {
            $name($($argument),*)
        }
    )*};
}
pub(crate) use aliases;

aliases! {
    glBindBufferARB = glBindBuffer(target: Enum, name: u32);
    glBufferDataARB = glBufferData(target: Enum, size: isize, data: Pointer, usage: Enum);
    glBufferSubDataARB = glBufferSubData(target: Enum, offset: isize, size: isize, data: Pointer);
    glDeleteBuffersARB = glDeleteBuffers(count: i32, names: Pointer);
}
