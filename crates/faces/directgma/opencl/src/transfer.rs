//! OpenCL's own commands, where they meet a buffer on the bus.
//!
//! An external buffer cannot be read. Where the driver has a copy of a surface, a command that says which bytes it
//! writes is followed by one that sends just those, so the rest of the surface stays as others left it.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::*;
use crate::command::{Command, Work};
use crate::driver::{self, Owned, Queue, hooks};
use crate::event::Record;
use crate::{buffer, worker};

/// An origin or a region.
type Triple<'a> = Option<&'a [usize; 3]>;

fn readable(function: &str, mem: Handle) -> Result {
    if buffer::find(mem).is_some_and(|buffer| buffer.surface.is_imported()) {
        return Err(refusal(function, CL_INVALID_OPERATION, "an external buffer can only be written"));
    }
    Ok(())
}

/// What a blocking command brought is not to be trusted if a wait before it failed.
fn trusted(queue: Handle, blocking: u32) -> Result {
    if blocking != 0 && worker::report(queue) { Err(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST) } else { Ok(()) }
}

/// `ranges` is called only once the driver has accepted the command's arguments.
fn writing(
    (queue, mem, blocking, event): (Handle, Handle, u32, Out<Handle>),
    enqueue: impl FnOnce(Out<Handle>) -> Code,
    ranges: impl FnOnce() -> Result<Vec<Range<usize>>>,
) -> Result {
    let Some(buffer) = buffer::find(mem).filter(|buffer| buffer.is_copy) else { return check(enqueue(event)) };
    let original = Owned::event(enqueue)?;
    let waits = [original.handle];
    let record = Record::new(ask(driver::clGetEventInfo, original.handle, CL_EVENT_COMMAND_TYPE)?, Some(original));
    let (function, work) = ("a write to a buffer on the bus", Work::Send(ranges()?, None));
    let end = Command { function, queue: Queue::of(queue)?, buffer, record: record.clone(), work }.enqueue(&waits)?;
    if blocking != 0 {
        end.wait()?;
        trusted(queue, blocking)?;
    }
    record.publish(end, event);
    Ok(())
}

fn span(offset: usize, size: usize) -> Result<Vec<Range<usize>>> {
    Ok(Vec::from_iter(Some(offset..offset.saturating_add(size))))
}

/// The rows of a rectangle, with those that touch joined.
fn rows(origin: Triple, region: Triple, row: usize, slice: usize) -> Result<Vec<Range<usize>>> {
    let (&[x, y, z], &[width, height, depth]) = origin.zip(region).ok_or(CL_INVALID_VALUE)?;
    let row = if row == 0 { width } else { row };
    let slice = if slice == 0 { row * height } else { slice };
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for start in (z..z + depth).flat_map(|z| (y..y + height).map(move |y| z * slice + y * row + x)) {
        match ranges.last_mut() {
            Some(last) if last.end == start => last.end += width,
            _ => ranges.push(start..start + width),
        }
    }
    Ok(ranges)
}

fn expose(mems: impl IntoIterator<Item = Handle>) {
    mems.into_iter().filter_map(buffer::find).for_each(|buffer| buffer.is_exposed.store(true, Relaxed));
}

/// Commands that end in a wait list and an event. In the body, `$enqueue` hands the command to the driver.
macro_rules! commands {
    ($(fn $name:ident($($argument:ident: $type:ty),*) |$enqueue:ident, $event:ident| $body:block)*) => {
        hooks! { install_commands, below; $(
            fn $name($($argument: $type,)* count: u32, waits: Pointer, $event: Out<Handle>) -> Code {
                let $enqueue = |event: Out<Handle>| below($($argument,)* count, waits, event);
                code(|| $body)
            }
        )* }
    };
}

commands! {
    fn clEnqueueReadBuffer(queue: Handle, mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer)
    |enqueue, event| {
        readable("clEnqueueReadBuffer", mem)?;
        check(enqueue(event))?;
        trusted(queue, blocking)
    }

    fn clEnqueueReadBufferRect(queue: Handle, mem: Handle, blocking: u32, origin: Triple, host_origin: Triple,
        region: Triple, row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer)
    |enqueue, event| {
        readable("clEnqueueReadBufferRect", mem)?;
        check(enqueue(event))?;
        trusted(queue, blocking)
    }

    fn clEnqueueReadImage(queue: Handle, image: Handle, blocking: u32, origin: Triple, region: Triple, row: usize,
        slice: usize, host: Pointer)
    |enqueue, event| {
        check(enqueue(event))?;
        trusted(queue, blocking)
    }

    fn clEnqueueWriteBuffer(queue: Handle, mem: Handle, blocking: u32, offset: usize, size: usize, host: Pointer)
    |enqueue, event| {
        writing((queue, mem, blocking, event), enqueue, || span(offset, size))
    }

    fn clEnqueueWriteBufferRect(queue: Handle, mem: Handle, blocking: u32, origin: Triple, host_origin: Triple,
        region: Triple, row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer)
    |enqueue, event| {
        writing((queue, mem, blocking, event), enqueue, || rows(origin, region, row, slice))
    }

    fn clEnqueueFillBuffer(queue: Handle, mem: Handle, pattern: Pointer, pattern_size: usize, offset: usize,
        size: usize)
    |enqueue, event| {
        writing((queue, mem, 0, event), enqueue, || span(offset, size))
    }

    fn clEnqueueCopyBuffer(queue: Handle, from: Handle, to: Handle, from_offset: usize, offset: usize, size: usize)
    |enqueue, event| {
        readable("clEnqueueCopyBuffer", from)?;
        writing((queue, to, 0, event), enqueue, || span(offset, size))
    }

    fn clEnqueueCopyBufferRect(queue: Handle, from: Handle, to: Handle, from_origin: Triple, origin: Triple,
        region: Triple, from_row: usize, from_slice: usize, row: usize, slice: usize)
    |enqueue, event| {
        readable("clEnqueueCopyBufferRect", from)?;
        writing((queue, to, 0, event), enqueue, || rows(origin, region, row, slice))
    }

    fn clEnqueueCopyImageToBuffer(queue: Handle, from: Handle, to: Handle, origin: Triple, region: Triple,
        offset: usize)
    |enqueue, event| {
        writing((queue, to, 0, event), enqueue, || {
            let pixels: usize = region.ok_or(CL_INVALID_VALUE)?.iter().product();
            span(offset, pixels * ask::<usize>(driver::clGetImageInfo, from, CL_IMAGE_ELEMENT_SIZE)?)
        })
    }

    fn clEnqueueCopyBufferToImage(queue: Handle, from: Handle, to: Handle, offset: usize, origin: Triple,
        region: Triple)
    |enqueue, event| {
        readable("clEnqueueCopyBufferToImage", from)?;
        check(enqueue(event))
    }

    fn clEnqueueUnmapMemObject(queue: Handle, mem: Handle, host: Pointer)
    |enqueue, event| {
        let written = buffer::find(mem).and_then(|buffer| {
            let mut mappings = buffer.mappings.lock();
            let index = mappings.iter().position(|(address, _)| *address == host.raw::<u8>().addr())?;
            Some(mappings.remove(index).1)
        });
        match written {
            Some(range) => writing((queue, mem, 0, event), enqueue, || span(range.start, range.len())),
            None => check(enqueue(event)),
        }
    }

    fn clEnqueueNativeKernel(queue: Handle, function: Pointer, arguments: Pointer, size: usize, mem_count: u32,
        mems: Pointer, places: Pointer)
    |enqueue, event| {
        // SAFETY: `mem_count` goes with `mems`.
        expose(unsafe { mems.items(mem_count as usize) });
        check(enqueue(event))
    }
}

hooks! { install, below;
    fn clEnqueueMapBuffer(queue: Handle, mem: Handle, blocking: u32, flags: u64, offset: usize, size: usize,
        count: u32, waits: Pointer, event: Out<Handle>, code: Out<Code>) -> Pointer
    {
        let result = readable("clEnqueueMapBuffer", mem).and_then(|()| {
            let map = |code: Out<Code>| below(queue, mem, blocking, flags, offset, size, count, waits, event, code);
            let (mapped, host) = stored(map);
            check(mapped)?;
            trusted(queue, blocking)
                .inspect_err(|_| _ = driver::clEnqueueUnmapMemObject(queue, mem, host, 0, Pointer::NULL, None))?;
            if let Some(buffer) = buffer::find(mem).filter(|buffer| buffer.is_copy && flags != CL_MAP_READ) {
                buffer.mappings.lock().push((host.raw::<u8>().addr(), offset..offset + size));
            }
            Ok(host)
        });
        created(result, code)
    }

    fn clSetKernelArg(kernel: Handle, index: u32, size: usize, value: Pointer) -> Code {
        if size == size_of::<Handle>() {
            // SAFETY: `size` goes with `value`.
            expose(unsafe { value.items(1) });
        }
        below(kernel, index, size, value)
    }

    fn clCreateImage(context: Handle, flags: u64, format: Pointer, description: Option<&cl_image_desc>,
        host: Pointer, code: Out<Code>) -> Handle
    {
        expose(description.map(|description| Handle(description.buffer.addr())));
        below(context, flags, format, description, host, code)
    }

    fn clCreateImageWithProperties(context: Handle, properties: Pointer, flags: u64, format: Pointer,
        description: Option<&cl_image_desc>, host: Pointer, code: Out<Code>) -> Handle
    {
        expose(description.map(|description| Handle(description.buffer.addr())));
        below(context, properties, flags, format, description, host, code)
    }
}
