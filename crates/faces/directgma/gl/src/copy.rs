//! The driver's copy of a surface, where it cannot pin the surface itself.
//!
//! Nothing tells which GL commands touch a buffer. So a copy is compared with its baseline, and merged with the surface
//! in both directions, at the calls that wait for the context's commands anyway.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use gpufs_directgma::{Baseline, Surface};
use parking_lot::Mutex;

use crate::buffer::Buffer;
use crate::context::{Context, Result, failure};
use crate::driver::{self, Enum, INVALID_OPERATION, OUT_OF_MEMORY, Pointer};
use crate::imported::MAP_READ;
use crate::names::{SPARE, bound};

const BUFFER_MAPPED: Enum = 0x88bc;

pub struct BufferCopy {
    baseline: Mutex<Baseline>,
    /// The address of the context that last used it. Another thread's `glFinish` must not map it under that one.
    user: AtomicUsize,
}

fn id(context: &Context) -> usize {
    std::ptr::from_ref(context).addr()
}

impl BufferCopy {
    /// Gives the buffer of that name a store with the surface's contents.
    pub fn new(context: &Context, name: u32, surface: &Surface, size: usize, usage: Enum) -> Result<Self> {
        let baseline = Baseline::of(surface, size).map_err(|error| failure(INVALID_OPERATION, error))?;
        let allocate = || {
            // A driver may keep a store of the same size, which may be an earlier surface's.
            driver::glBufferData(SPARE.0, 0, Pointer::NULL, usage);
            // SAFETY: it has `size` bytes, which the driver copies during the call.
            driver::glBufferData(SPARE.0, size as isize, unsafe { Pointer::to(baseline.bytes().as_ptr()) }, usage);
        };
        context.checked(|| bound(SPARE, name, allocate))?;
        Ok(Self { baseline: Mutex::new(baseline), user: AtomicUsize::new(id(context)) })
    }

    /// Sends bytes that the program has just written to the copy.
    pub fn send_part(&self, surface: &Surface, offset: usize, bytes: &[u8]) -> Result {
        self.baseline.lock().send(surface, offset, bytes).map_err(|error| failure(INVALID_OPERATION, error))
    }
}

/// Sends what GL has changed in a copy, and then fetches what others have changed in its surface.
pub fn merge(context: &Context, buffer: &Buffer) -> Result {
    let Some(copy) = &buffer.copy else { return Ok(()) };
    copy.user.store(id(context), Relaxed);
    let mut baseline = copy.baseline.lock();
    read(context, buffer, |now| baseline.send_changes(&buffer.surface, 0, now))?;
    let parts = baseline.fetch(&buffer.surface, 0..buffer.size).map_err(|error| failure(INVALID_OPERATION, error))?;
    let Some((first, last)) = parts.first().zip(parts.last()) else { return Ok(()) };
    let bytes = &baseline.bytes()[first.start..last.end];
    // SAFETY: it has that many bytes, which the driver copies during the call.
    let source = unsafe { Pointer::to(bytes.as_ptr()) };
    let write = || driver::glBufferSubData(SPARE.0, first.start as isize, bytes.len() as isize, source);
    context.checked(|| bound(SPARE, buffer.name, write))
}

/// As `merge`, but it leaves a copy that the program has mapped for later.
pub fn merge_unless_mapped(context: &Context, buffer: &Buffer) -> Result {
    let is_mapped = || {
        let mut value = 0;
        // SAFETY: the answer is one integer.
        driver::glGetBufferParameteriv(SPARE.0, BUFFER_MAPPED, unsafe { Pointer::to(&raw mut value) });
        value != 0i32
    };
    if buffer.copy.is_none() || bound(SPARE, buffer.name, is_mapped) { Ok(()) } else { merge(context, buffer) }
}

/// Sends all of a copy. A frame may repeat bytes of the last one, which the receiver has overwritten since.
pub fn send_whole(context: &Context, buffer: &Buffer) -> Result {
    let Some(copy) = &buffer.copy else { return Ok(()) };
    copy.user.store(id(context), Relaxed);
    let mut baseline = copy.baseline.lock();
    read(context, buffer, |now| baseline.send(&buffer.surface, 0, now))
}

/// GLES has no other way to read a buffer than to map it, and this one needs no staging.
fn read(context: &Context, buffer: &Buffer, take: impl FnOnce(&[u8]) -> gpufs_directgma::Result) -> Result {
    let taken = context.checked(|| {
        bound(SPARE, buffer.name, || {
            let start = driver::glMapBufferRange(SPARE.0, 0, buffer.size as isize, MAP_READ);
            // SAFETY: the mapping is readable, and nothing writes it.
            let bytes = (!start.is_null()).then(|| unsafe { std::slice::from_raw_parts(start.raw(), buffer.size) });
            bytes.map(take).inspect(|_| _ = driver::glUnmapBuffer(SPARE.0))
        })
    });
    match taken {
        Ok(Some(result)) => result.map_err(|error| failure(INVALID_OPERATION, error)),
        Ok(None) => Err(failure(OUT_OF_MEMORY, "the driver cannot map the buffer, to copy it")),
        Err(_) => Err(failure(INVALID_OPERATION, "the buffer cannot be copied: is it mapped?")),
    }
}

/// The copies that `glFinish` merges. An external buffer's waits for its marker write.
pub fn due_at_finish(context: &Context) -> Vec<Arc<Buffer>> {
    let is_due = |buffer: &Buffer| {
        !buffer.surface.is_imported() && buffer.copy.as_ref().is_some_and(|copy| copy.user.load(Relaxed) == id(context))
    };
    context.buffers.lock().values().filter(|buffer| is_due(buffer)).cloned().collect()
}
