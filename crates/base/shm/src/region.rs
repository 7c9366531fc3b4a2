//! Memory that is shared, or can be once another process asks for it.

use std::any::Any;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;

use crate::pages::Block;
use crate::remap::remap;
use crate::{Pages, page_bytes};

/// Memory of a fixed size and address: a mapped memfd, or plain pages until it is first shared.
///
/// The memfd's seals keep anyone from shrinking it, which would turn accesses into SIGBUS.
#[derive(Debug)]
pub struct Region {
    start: *mut u8,
    len: usize,
    /// Set once it is a memfd. `None` if the descriptor has been closed.
    file: OnceLock<Option<File>>,
    /// If it began as plain pages.
    block: Mutex<Option<Block>>,
    /// Dropped after the mapping and the descriptor.
    guard: Mutex<Option<Box<dyn Any + Send>>>,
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

/// The last seal keeps a client from adding one against writes.
fn sealed_memfd(len: usize) -> io::Result<File> {
    let file = File::from(memfd_create("gpufs", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
    file.set_len(len as u64)?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SEAL))?;
    Ok(file)
}

impl Region {
    /// Zeroes, which cost no memory until they are touched. `len` may be 0.
    pub fn create(len: usize) -> io::Result<Region> {
        Self::map(sealed_memfd(len)?, len)
    }

    /// As `create`, but plain pages if there is a pool of them.
    pub fn create_in(pages: Option<&Arc<Pages>>, len: usize) -> io::Result<Region> {
        let Some(block) = pages.map(|pages| Block::new(pages, len)).transpose()? else { return Self::create(len) };
        crate::spin::prepare();
        Ok(Region {
            start: block.start(),
            len,
            file: OnceLock::new(),
            block: Mutex::new(Some(block)),
            guard: Mutex::default(),
        })
    }

    /// Maps all of a region that another process made.
    pub fn from_fd(fd: OwnedFd) -> io::Result<Region> {
        if !fcntl(&fd, FcntlArg::F_GET_SEALS).is_ok_and(|seals| seals & libc::F_SEAL_SHRINK != 0) {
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
        Ok(Region {
            start: start.cast(),
            len,
            file: Some(file).into(),
            block: Mutex::default(),
            guard: Mutex::default(),
        })
    }

    /// For a process that will not pass it on.
    pub fn without_descriptor(mut self) -> Region {
        self.file.get_mut().map(Option::take);
        self
    }

    /// Keeps what `make` gives for as long as the region lives. Once that has succeeded, no other `make` is called.
    pub fn guard_once(&self, make: impl FnOnce() -> io::Result<Box<dyn Any + Send>>) -> io::Result<()> {
        let mut guard = self.guard.lock();
        if guard.is_none() {
            *guard = Some(make()?);
        }
        Ok(())
    }

    /// Whether `fd` would put other pages in place of these, which a device must not have pinned then.
    pub fn is_plain(&self) -> bool {
        self.file.get().is_none()
    }

    /// A descriptor that reaches this memory and no other. Plain pages become a memfd, at the same address.
    pub fn fd(&self) -> io::Result<BorrowedFd<'_>> {
        let closed = || io::Error::from_raw_os_error(libc::EMFILE);
        self.make_shared(|_| true)?.as_ref().map(File::as_fd).ok_or_else(closed)
    }

    /// Makes plain pages a memfd, so that a child of `fork` gets the memory itself.
    ///
    /// The child needs no descriptor, and half of those that a process may have are left to the program. Past that the
    /// memfd is closed, and `fd` fails.
    pub fn prepare_for_fork(&self) -> io::Result<()> {
        let (limit, _) = getrlimit(Resource::RLIMIT_NOFILE)?;
        self.make_shared(|file| (file.as_raw_fd() as u64) < limit / 2).map(drop)
    }

    fn make_shared(&self, keeps: impl FnOnce(&File) -> bool) -> io::Result<&Option<File>> {
        let _one_at_a_time = self.block.lock();
        if let Some(file) = self.file.get() {
            return Ok(file);
        }
        let len = self.len.next_multiple_of(page_bytes());
        let file = sealed_memfd(len)?;
        // SAFETY: the block is whole pages, and ours. A device that pins it asks `is_plain`.
        unsafe { remap(self.start, len, &file) }?;
        Ok(self.file.get_or_init(|| Some(file).filter(keeps)))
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
        match self.block.get_mut().take() {
            Some(block) => block.free(!self.is_plain()),
            // SAFETY: the mapping is ours.
            None => _ = unsafe { libc::munmap(self.start.cast(), self.len.max(1)) },
        }
    }
}
