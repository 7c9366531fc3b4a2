//! A buffer object whose store is a surface: the very memory if the driver can import or pin it, or else a copy.

use std::ffi::c_void;

use gpufs_directgma::{Store, Surface};

use crate::context::{Context, Result};
use crate::copy::BufferCopy;
use crate::driver::{self, Enum, Pointer};
use crate::imported::{Imported, Memory};
use crate::queries;

/// That of `GL_AMD_pinned_memory`.
const PINNED: Enum = 0x9160;

pub struct Buffer {
    pub surface: Surface,
    pub size: usize,
    pub name: u32,
    /// If the driver has memory of its own for it, and not the surface's.
    pub copy: Option<BufferCopy>,
    pub imported: Option<Imported>,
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

impl Buffer {
    /// Makes the surface the store of the buffer with that name. It has a `memory` if it is in the GPU's.
    pub fn attach(
        context: &Context,
        name: u32,
        (surface, memory): (Surface, Option<Memory>),
        size: usize,
        usage: Enum,
    ) -> Result<Self> {
        let imported = memory.map(|memory| Imported::new(context, name, memory)).transpose()?;
        let can_pin = !gpufs_directgma::copies_are_forced() && queries::driver_has(context, c"GL_AMD_pinned_memory");
        let pinned = Alias::of(&surface, size, can_pin).filter(|alias| {
            let pin = || {
                driver::glBindBuffer(PINNED, name);
                // SAFETY: it has that many bytes, for ever.
                driver::glBufferData(PINNED, size as isize, unsafe { Pointer::to(alias.start as *const u8) }, usage);
                driver::glBindBuffer(PINNED, 0);
            };
            context.checked(pin).is_ok()
        });
        let (copy, store) = match (&imported, &pinned) {
            (Some(_), _) => (None, Store::GpuMemory),
            (None, Some(_)) => (None, Store::HostMemory),
            (None, None) => (Some(BufferCopy::new(context, name, &surface, size, usage)?), Store::Copy),
        };
        surface.report(store);
        Ok(Self { surface, size, name, copy, imported, pinned })
    }

    /// Whether commands that are under way would lose its bytes if it were dropped. Any other store is the driver's.
    pub fn is_pinned(&self) -> bool {
        self.pinned.is_some()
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
