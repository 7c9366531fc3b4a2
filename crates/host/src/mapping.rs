//! Anonymous memory straight from the kernel, in huge pages where it has them.

use std::ptr::{NonNull, null_mut};

/// A huge page on x86-64, and a multiple of the page size everywhere.
pub const HUGE_PAGE: usize = 2 << 20;

/// Starts as zeroes, which cost no memory until they are written.
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

fn page_bytes() -> usize {
    // SAFETY: it only reads a setting.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn mapped(address: *mut libc::c_void) -> Option<NonNull<u8>> {
    NonNull::new(address.cast()).filter(|_| address != libc::MAP_FAILED)
}

impl Mapping {
    /// At least `len` bytes.
    pub fn new(len: usize) -> Option<Mapping> {
        let len = len.checked_next_multiple_of(page_bytes())?;
        // Only aligned runs of pages can be huge, so map more than enough and give the ends back.
        let spare = if len >= HUGE_PAGE { HUGE_PAGE } else { 0 };
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel picks an unused place, and the later calls stay within it. Empty ranges are refused
        // harmlessly, as is the advice on a kernel with no huge pages.
        unsafe {
            let mut start = mapped(libc::mmap(null_mut(), len.checked_add(spare)?, access, kind, -1, 0))?;
            if spare > 0 {
                let before = start.align_offset(HUGE_PAGE);
                libc::munmap(start.as_ptr().cast(), before);
                start = start.add(before);
                libc::munmap(start.add(len).as_ptr().cast(), spare - before);
            }
            libc::madvise(start.as_ptr().cast(), len, libc::MADV_HUGEPAGE);
            Some(Mapping { start, len })
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Makes it at least `len` bytes without copying, though it may move. On failure nothing changes.
    pub fn resize(&mut self, len: usize) -> Option<()> {
        // The kernel aligns a mapping for huge pages only if its length is a multiple of one.
        let len = len.checked_next_multiple_of(if len >= HUGE_PAGE { HUGE_PAGE } else { page_bytes() })?;
        // SAFETY: the mapping is ours, and `&mut self` says that nobody is using its old address.
        self.start = mapped(unsafe { libc::mremap(self.start().cast(), self.len, len, libc::MREMAP_MAYMOVE) })?;
        self.len = len;
        Some(())
    }

    /// Zeroes a range, giving its whole huge pages back to the kernel rather than touching them.
    ///
    /// # Safety
    /// The range lies in a `Mapping`.
    pub unsafe fn zero(start: *mut u8, len: usize) {
        let head = start.align_offset(HUGE_PAGE).min(len);
        let middle = (len - head) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the three parts make up the range. Private anonymous pages that are discarded read as zeroes.
        unsafe {
            let discarded = middle > 0 && libc::madvise(start.add(head).cast(), middle, libc::MADV_DONTNEED) == 0;
            let done = head + if discarded { middle } else { 0 };
            start.write_bytes(0, head);
            start.add(done).write_bytes(0, len - done);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours.
        unsafe { libc::munmap(self.start().cast(), self.len) };
    }
}
