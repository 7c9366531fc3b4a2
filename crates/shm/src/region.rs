//! Sealed memfds, mapped.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;

/// Shared memory of a fixed size. The seals keep anyone from shrinking it, which would turn accesses into SIGBUS.
#[derive(Debug)]
pub struct Region {
    file: File,
    start: *mut u8,
    len: usize,
}

// SAFETY: it owns its mapping, and hands out only raw pointers and atomics.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

/// A type that can be laid over shared memory.
///
/// # Safety
/// It is `repr(C)`, aligned to at most a page, and made of atomic integers and padding alone.
pub unsafe trait Layout: Sync {}

// SAFETY: it is an atomic integer.
unsafe impl Layout for AtomicU64 {}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

impl Region {
    /// Zeroes, which cost no memory until they are touched. `len` may be 0.
    pub fn create(len: usize) -> io::Result<Region> {
        // SAFETY: the name is a C string.
        let fd =
            checked(unsafe { libc::memfd_create(c"gpufs".as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        let file = unsafe { File::from_raw_fd(fd) };
        file.set_len(len as u64)?;
        // The last seal keeps a client from adding one against writes.
        let seals = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW | libc::F_SEAL_SEAL;
        // SAFETY: it takes no pointer.
        checked(unsafe { libc::fcntl(fd, libc::F_ADD_SEALS, seals) })?;
        Self::map(file, len)
    }

    /// Maps all of a region that another process made.
    pub fn from_fd(fd: OwnedFd) -> io::Result<Region> {
        // SAFETY: it takes no pointer.
        let seals = checked(unsafe { libc::fcntl(fd.as_raw_fd(), libc::F_GET_SEALS) });
        if !seals.is_ok_and(|seals| seals & libc::F_SEAL_SHRINK != 0) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "the descriptor is not sealed shared memory"));
        }
        let file = File::from(fd);
        let len = usize::try_from(file.metadata()?.len()).map_err(|_| io::ErrorKind::OutOfMemory)?;
        Self::map(file, len)
    }

    fn map(file: File, len: usize) -> io::Result<Region> {
        crate::spin::prepare();
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks an unused place.
        let start = unsafe { libc::mmap(null_mut(), len.max(1), access, libc::MAP_SHARED, file.as_raw_fd(), 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Region { file, start: start.cast(), len })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// Page-aligned. Unless the region is empty, the rest of its last page can be touched too.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The `count` values from `offset` on, if they are aligned and lie within the region.
    #[inline]
    pub fn slice<T: Layout>(&self, offset: usize, count: usize) -> Option<&[T]> {
        let end = size_of::<T>().checked_mul(count)?.checked_add(offset)?;
        let fits = end <= self.len && offset.is_multiple_of(align_of::<T>());
        // SAFETY: they are mapped for as long as `self` lives, and `Layout` allows any bits and any concurrent writes.
        fits.then(|| unsafe { std::slice::from_raw_parts(self.start.add(offset).cast(), count) })
    }

    /// The value that the region starts with, if it is large enough.
    #[inline]
    pub fn first<T: Layout>(&self) -> Option<&T> {
        self.slice(0, 1)?.first()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.start.cast(), self.len.max(1)) };
    }
}
