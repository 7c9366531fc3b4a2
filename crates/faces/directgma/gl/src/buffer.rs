//! A buffer object whose store is a surface: the very memory if the driver can pin it, or else a copy.

use std::ffi::c_void;

use gpufs_directgma::Surface;

use crate::context::{Context, Result, failure};
use crate::driver::{self, Enum, INVALID_OPERATION, OUT_OF_MEMORY, Pointer};
use crate::queries;

/// A target that every version has, and that is no part of a vertex array's state, with the name of its binding.
pub const SPARE: (Enum, Enum) = (0x8892, 0x8894);
/// That of `GL_AMD_pinned_memory`.
const PINNED: Enum = 0x9160;
const MAP_READ: u32 = 1;
const MAP_WRITE_AND_INVALIDATE: u32 = 2 | 8;

pub struct Buffer {
    pub surface: Surface,
    pub size: usize,
    name: u32,
    pinned: Option<Alias>,
}

/// A second mapping of a surface, for the driver.
///
/// Nothing says when a driver has done with pinned memory: a deleted buffer lives on while it is attached anywhere. So
/// the addresses are never given back. They are pointed at zeroes, which cost no memory.
struct Alias {
    start: usize,
    len: usize,
}

/// Binds a buffer for some calls, and then what was bound before.
pub fn bound<T>((target, binding): (Enum, Enum), name: u32, calls: impl FnOnce() -> T) -> T {
    let before = driver::integer(binding);
    driver::glBindBuffer(target, name);
    let returned = calls();
    driver::glBindBuffer(target, before);
    returned
}

impl Buffer {
    /// Makes the surface the store of the buffer with that name.
    pub fn attach(context: &Context, name: u32, surface: Surface, size: usize, usage: Enum) -> Result<Self> {
        let can_pin = !gpufs_directgma::copies_are_forced() && queries::driver_pins_memory(context);
        let pinned = Alias::of(&surface, size, can_pin).filter(|alias| {
            let pin = || {
                driver::glBindBuffer(PINNED, name);
                // SAFETY: it has that many bytes, for ever.
                driver::glBufferData(PINNED, size as isize, unsafe { Pointer::to(alias.start as *const u8) }, usage);
                driver::glBindBuffer(PINNED, 0);
            };
            context.checked(pin).is_ok()
        });
        let buffer = Self { surface, size, name, pinned };
        if buffer.is_copy() {
            // A driver may keep a store of the same size, which may be an earlier surface's.
            let allocate = || [0, size as isize].map(|size| driver::glBufferData(SPARE.0, size, Pointer::NULL, usage));
            context.checked(|| bound(SPARE, name, allocate))?;
            buffer.fetch(context)?;
        }
        Ok(buffer)
    }

    pub fn is_copy(&self) -> bool {
        self.pinned.is_none()
    }

    /// Brings a copy up to date.
    pub fn fetch(&self, context: &Context) -> Result {
        // SAFETY: the mapping is writable, and ours alone.
        let read = |start| self.surface.read(0, unsafe { std::slice::from_raw_parts_mut(start, self.size) });
        if self.is_copy() { self.mapped(context, MAP_WRITE_AND_INVALIDATE, read) } else { Ok(()) }
    }

    /// Returns when all that the context has written to the buffer is in the surface.
    pub fn send(&self, context: &Context) -> Result {
        driver::glFinish();
        // SAFETY: the mapping is readable, and nothing writes it.
        let write = |start: *mut u8| self.surface.write(0, unsafe { std::slice::from_raw_parts(start, self.size) });
        if self.is_copy() { self.mapped(context, MAP_READ, write) } else { Ok(()) }
    }

    /// GLES has no other way to read a buffer, and this one needs no staging.
    fn mapped(&self, context: &Context, access: u32, copy: impl FnOnce(*mut u8) -> gpufs_directgma::Result) -> Result {
        let copied = context.checked(|| {
            bound(SPARE, self.name, || {
                let start = driver::glMapBufferRange(SPARE.0, 0, self.size as isize, access);
                (start != Pointer::NULL).then(|| (copy(start.raw()), driver::glUnmapBuffer(SPARE.0)).0)
            })
        });
        match copied {
            Ok(Some(result)) => result.map_err(|error| failure(INVALID_OPERATION, error)),
            Ok(None) => Err(failure(OUT_OF_MEMORY, "the driver cannot map the buffer, to copy it")),
            Err(_) => Err(failure(INVALID_OPERATION, "the buffer cannot be copied: is it mapped?")),
        }
    }
}

impl Alias {
    fn of(surface: &Surface, len: usize, is_wanted: bool) -> Option<Self> {
        let memory = surface.memory().filter(|_| is_wanted)?;
        // SAFETY: with an old size of 0 this maps shared pages once more, at an unused place, and changes nothing else.
        let start = unsafe { libc::mremap(memory.as_ptr().cast(), 0, len, libc::MREMAP_MAYMOVE) };
        (start != libc::MAP_FAILED).then(|| Self { start: start.expose_provenance(), len })
    }
}

impl Drop for Alias {
    fn drop(&mut self) {
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: these pages are ours, and no reference points into them.
        unsafe { libc::mmap(self.start as *mut c_void, self.len, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
    }
}
