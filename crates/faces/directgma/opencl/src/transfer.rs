//! OpenCL's own commands, and what each does to its buffers. An external buffer cannot be read.

use crate::abi::*;
use crate::copy::Effect::{self, Overwrites, Reads, Unmaps, Updates};
use crate::copy::{Access, Mapping, Rows};
use crate::driver::{self, hooks};
use crate::operands::{arguments, part, store_of, whole};
use crate::submit::Call;
use crate::{buffer, cancel};

const MAP_WRITE_INVALIDATE: u64 = 1 << 2;

/// An origin or a region.
type Triple<'a> = Option<&'a [usize; 3]>;

fn readable(function: &str, mem: Handle) -> Result<Handle> {
    if buffer::find(mem).is_some_and(|buffer| buffer.surface.is_imported()) {
        return Err(refusal(function, CL_INVALID_OPERATION, "an external buffer can only be written"));
    }
    Ok(mem)
}

fn rectangle(mem: Handle, effect: Effect, origin: Triple, region: Triple, row: usize, slice: usize) -> Option<Access> {
    let (buffer, &[x, y, z], &region) = (store_of(mem)?, origin?, region?);
    let row = if row == 0 { region[0] } else { row };
    let slice = if slice == 0 { row.saturating_mul(region[1]) } else { slice };
    let start = x.saturating_add(y.saturating_mul(row)).saturating_add(z.saturating_mul(slice));
    let rows = Rows { start, region, pitches: [row, slice] };
    Some(Access { rows: (effect == Overwrites).then_some(rows), ..Access::new(buffer, effect, rows.extent())? })
}

/// The part of a buffer that holds a region of an image's pixels.
fn pixels(mem: Handle, effect: Effect, offset: usize, image: Handle, region: Triple) -> Option<Access> {
    store_of(mem)?;
    let pixel = ask(driver::clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE).ok()?;
    part(mem, effect, offset, region?.iter().copied().fold(pixel, usize::saturating_mul))
}

/// `map` calls the driver as for [`Call::submit`], and with a place for its code.
fn mapping(
    call: Call,
    mem: Handle,
    flags: u64,
    access: Option<Access>,
    map: impl FnOnce(u32, u32, Pointer, Out<Handle>, Out<Code>) -> Pointer,
) -> Result<Pointer> {
    let (mut host, range) = (Pointer::NULL, access.as_ref().map(|access| access.range.clone()));
    call.submit([access], |blocking, count, waits, event| {
        stored(|code| host = map(blocking, count, waits, event, code)).0
    })?;
    if let Some(copy) = store_of(mem).as_ref().and_then(|buffer| buffer.copy.as_ref()) {
        let effect = match flags {
            CL_MAP_READ => Reads,
            // The range of an image's mapping is all of its buffer.
            MAP_WRITE_INVALIDATE if buffer::find(mem).is_some() => Overwrites,
            _ => Unmaps,
        };
        copy.mappings.lock().extend(range.map(|range| Mapping { address: host.raw::<u8>().addr(), range, effect }));
    }
    Ok(host)
}

fn unmapping(mem: Handle, host: Pointer) -> Option<Access> {
    let buffer = store_of(mem)?;
    let mappings = buffer.copy.as_ref()?.mappings.lock();
    let written = mappings.iter().filter(|it| it.address == host.raw::<u8>().addr() && it.effect != Reads);
    let Mapping { range, effect, .. } = written.max_by_key(|it| it.range.end)?;
    Access::new(buffer.clone(), *effect, range.clone())
}

/// Commands that start with a queue, and end in a wait list and an event. After each come the argument that makes it
/// block, if it has one, and its accesses.
macro_rules! commands {
    ($($name:ident($($argument:ident: $type:ty),*) $(blocks if $blocking:ident)? => $accesses:expr;)*) => {
        hooks! { install_commands, below; $(
            fn $name(queue: Handle, $($argument: $type,)* count: u32, waits: Pointer, event: Out<Handle>) -> Code {
                let call = Call { queue, blocking: CL_FALSE $(| $blocking)?, count, waits, event };
                code(|| call.submit($accesses, |_blocking, count, waits, event| {
                    $(let $blocking = _blocking;)?
                    below(queue, $($argument,)* count, waits, event)
                }))
            }
        )* }
    };
}

commands! {
    clEnqueueReadBuffer(mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer) blocks if blocking
        => [part(readable("clEnqueueReadBuffer", mem)?, Reads, offset, size)];
    clEnqueueReadBufferRect(mem: Handle, blocking: u32, origin: Triple, host_origin: Triple, region: Triple,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer) blocks if blocking
        => [rectangle(readable("clEnqueueReadBufferRect", mem)?, Reads, origin, region, row, slice)];
    clEnqueueWriteBuffer(mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer) blocks if blocking
        => [part(mem, Overwrites, offset, size)];
    clEnqueueWriteBufferRect(mem: Handle, blocking: u32, origin: Triple, host_origin: Triple, region: Triple,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer) blocks if blocking
        => [rectangle(mem, Overwrites, origin, region, row, slice)];
    clEnqueueFillBuffer(mem: Handle, pattern: Pointer, pattern_size: usize, offset: usize, size: usize)
        => [part(mem, Overwrites, offset, size)];
    clEnqueueCopyBuffer(from: Handle, to: Handle, from_offset: usize, offset: usize, size: usize)
        => [part(readable("clEnqueueCopyBuffer", from)?, Reads, from_offset, size), part(to, Overwrites, offset, size)];
    clEnqueueCopyBufferRect(from: Handle, to: Handle, from_origin: Triple, origin: Triple, region: Triple,
        from_row: usize, from_slice: usize, row: usize, slice: usize)
        => [
            rectangle(readable("clEnqueueCopyBufferRect", from)?, Reads, from_origin, region, from_row, from_slice),
            rectangle(to, Overwrites, origin, region, row, slice),
        ];

    clEnqueueReadImage(image: Handle, blocking: u32, origin: Triple, region: Triple, row: usize, slice: usize,
        host: Pointer) blocks if blocking => [whole(image, Reads)];
    clEnqueueWriteImage(image: Handle, blocking: u32, origin: Triple, region: Triple, row: usize, slice: usize,
        host: Pointer) blocks if blocking => [whole(image, Updates)];
    clEnqueueFillImage(image: Handle, color: Pointer, origin: Triple, region: Triple) => [whole(image, Updates)];
    clEnqueueCopyImage(from: Handle, to: Handle, from_origin: Triple, origin: Triple, region: Triple)
        => [whole(from, Reads), whole(to, Updates)];
    clEnqueueCopyImageToBuffer(from: Handle, to: Handle, origin: Triple, region: Triple, offset: usize)
        => [whole(from, Reads), pixels(to, Overwrites, offset, from, region)];
    clEnqueueCopyBufferToImage(from: Handle, to: Handle, offset: usize, origin: Triple, region: Triple)
        => [pixels(readable("clEnqueueCopyBufferToImage", from)?, Reads, offset, to, region), whole(to, Updates)];

    clEnqueueNDRangeKernel(kernel: Handle, dimensions: u32, offset: Pointer, global: Pointer, local: Pointer)
        => arguments(kernel);
    clEnqueueTask(kernel: Handle) => arguments(kernel);
    clEnqueueNativeKernel(function: Pointer, block: Pointer, size: usize, mem_count: u32, mems: Pointer,
        places: Pointer)
        // SAFETY: `mem_count` goes with `mems`.
        => unsafe { mems.items(mem_count as usize) }.into_iter().map(|mem| whole(mem, Updates));

    // These reach no copy, but may be behind a wait.
    clEnqueueMarkerWithWaitList() => [];
    clEnqueueBarrierWithWaitList() => [];
    clEnqueueMigrateMemObjects(mem_count: u32, mems: Pointer, flags: u64) => [];
    clEnqueueAcquireGLObjects(mem_count: u32, mems: Pointer) => [];
    clEnqueueReleaseGLObjects(mem_count: u32, mems: Pointer) => [];
    clEnqueueAcquireEGLObjectsKHR(mem_count: u32, mems: Pointer) => [];
    clEnqueueReleaseEGLObjectsKHR(mem_count: u32, mems: Pointer) => [];
    clEnqueueSVMFree(pointer_count: u32, pointers: Pointer, free: Pointer, data: Pointer) => [];
    clEnqueueSVMMemcpy(blocking: u32, to: Pointer, from: Pointer, size: usize) blocks if blocking => [];
    clEnqueueSVMMemFill(to: Pointer, pattern: Pointer, pattern_size: usize, size: usize) => [];
    clEnqueueSVMMap(blocking: u32, flags: u64, start: Pointer, size: usize) blocks if blocking => [];
    clEnqueueSVMUnmap(start: Pointer) => [];
    clEnqueueSVMMigrateMem(pointer_count: u32, pointers: Pointer, sizes: Pointer, flags: u64) => [];
}

hooks! { install, below;
    fn clEnqueueMapBuffer(queue: Handle, mem: Handle, blocking: u32, flags: u64, offset: usize, size: usize,
        count: u32, waits: Pointer, event: Out<Handle>, code: Out<Code>) -> Pointer
    {
        let call = Call { queue, blocking, count, waits, event };
        let result = readable("clEnqueueMapBuffer", mem).and_then(|mem| {
            mapping(call, mem, flags, part(mem, Reads, offset, size), |blocking, count, waits, event, code| {
                below(queue, mem, blocking, flags, offset, size, count, waits, event, code)
            })
        });
        created(result, code)
    }

    fn clEnqueueMapImage(queue: Handle, image: Handle, blocking: u32, flags: u64, origin: Triple, region: Triple,
        row: Pointer, slice: Pointer, count: u32, waits: Pointer, event: Out<Handle>, code: Out<Code>) -> Pointer
    {
        let call = Call { queue, blocking, count, waits, event };
        let result = mapping(call, image, flags, whole(image, Reads), |blocking, count, waits, event, code| {
            below(queue, image, blocking, flags, origin, region, row, slice, count, waits, event, code)
        });
        created(result, code)
    }

    fn clEnqueueUnmapMemObject(queue: Handle, mem: Handle, host: Pointer, count: u32, waits: Pointer,
        event: Out<Handle>) -> Code
    {
        code(|| {
            let (call, buffer) = (Call { queue, blocking: CL_FALSE, count, waits, event }, store_of(mem));
            call.submit([unmapping(mem, host)], |_, count, waits, event| below(queue, mem, host, count, waits, event))?;
            if let Some(copy) = buffer.as_ref().and_then(|buffer| buffer.copy.as_ref()) {
                let mut mappings = copy.mappings.lock();
                let index = mappings.iter().position(|it| it.address == host.raw::<u8>().addr());
                index.map(|index| mappings.remove(index));
            }
            Ok(())
        })
    }

    fn clEnqueueMarker(queue: Handle, event: Out<Handle>) -> Code {
        if event.is_none() {
            return below(queue, event);
        }
        let call = Call { queue, blocking: CL_FALSE, count: 0, waits: Pointer::NULL, event };
        code(|| call.submit([], |_, _, _, event| below(queue, event)))
    }

    fn clEnqueueBarrier(queue: Handle) -> Code {
        if cancel::is_possible() { clEnqueueBarrierWithWaitList(queue, 0, Pointer::NULL, None) } else { below(queue) }
    }
}
