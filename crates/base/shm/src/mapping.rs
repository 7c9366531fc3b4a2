//! Anonymous memory straight from the kernel, in huge pages where it has them.

use std::collections::VecDeque;
use std::ptr::{NonNull, null_mut};

use parking_lot::Mutex;

/// A huge page on x86-64, and a multiple of the page size everywhere.
pub const HUGE_PAGE: usize = 2 << 20;
/// The most that is kept for reuse, in all.
const MAX_RECYCLED_BYTES: usize = 96 << 20;

/// The oldest first. Nothing waits for the lock, as a child of `fork` may find it taken for good.
static RECYCLED: Mutex<VecDeque<Mapping>> = Mutex::new(VecDeque::new());

/// Starts as zeroes. Unless its pages were recycled, they cost no memory until they are written.
#[derive(Debug)]
pub struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its pages, and hands out only a raw pointer to them.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

pub fn page_bytes() -> usize {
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
        Self::reuse(len).or_else(|| Self::map(len)).or_else(|| {
            Self::release_recycled();
            Self::map(len)
        })
    }

    /// Leaves its pages to a later `new` of about the same length. Many programs free and allocate the same buffers for
    /// every frame or inference, and new pages cost ten times as much as clearing old ones; in a virtual machine, far more.
    ///
    /// It is empty then. No file may have been mapped in their place.
    pub fn recycle(&mut self) {
        let Some(mut kept) = RECYCLED.try_lock().filter(|_| self.len <= MAX_RECYCLED_BYTES / 2) else { return };
        // SAFETY: the mapping is ours. The kernel may take its pages back until they are written again.
        unsafe { libc::madvise(self.start().cast(), self.len, libc::MADV_FREE) };
        kept.push_back(Mapping { start: self.start, len: std::mem::take(&mut self.len) });
        while kept.iter().map(Mapping::len).sum::<usize>() > MAX_RECYCLED_BYTES {
            kept.pop_front();
        }
    }

    /// Gives the system back all that `recycle` has kept.
    pub fn release_recycled() {
        let _unmapped_after_unlocking = RECYCLED.try_lock().map(|mut kept| std::mem::take(&mut *kept));
    }

    fn reuse(len: usize) -> Option<Mapping> {
        let mapping = RECYCLED.try_lock().and_then(|mut kept| {
            let at = kept.iter().rposition(|old| (len..=len.saturating_add(len / 16)).contains(&old.len))?;
            kept.remove(at)
        })?;
        // SAFETY: the mapping is ours alone.
        unsafe { mapping.start().write_bytes(0, mapping.len) };
        Some(mapping)
    }

    fn map(len: usize) -> Option<Mapping> {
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

    #[expect(clippy::len_without_is_empty, reason = "none that is in use is")]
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
        if self.len > 0 {
            // SAFETY: the mapping is ours.
            unsafe { libc::munmap(self.start().cast(), self.len) };
        }
    }
}
