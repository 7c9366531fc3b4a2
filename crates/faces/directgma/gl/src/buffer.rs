//! A buffer object whose store is a surface: the very memory if the driver can pin it, or else a copy.

use std::ffi::c_void;

use gpufs_directgma::Surface;

use crate::context::{Context, Result};
use crate::copy::BufferCopy;
use crate::driver::{self, Enum, Pointer};
use crate::queries;

/// A target that every version has, and that is no part of a vertex array's state, with the name of its binding.
pub const SPARE: (Enum, Enum) = (0x8892, 0x8894);
/// That of `GL_AMD_pinned_memory`.
const PINNED: Enum = 0x9160;

pub struct Buffer {
    pub surface: Surface,
    pub size: usize,
    pub name: u32,
    /// If the driver has memory of its own for it, and not the surface's.
    pub copy: Option<BufferCopy>,
    _pinned: Option<Alias>,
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
        let copy = pinned.is_none().then(|| BufferCopy::new(context, name, &surface, size, usage)).transpose()?;
        Ok(Self { surface, size, name, copy, _pinned: pinned })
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
