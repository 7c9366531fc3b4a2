//! Plain pages, for a process that will share few of its buffers or none.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{HUGE_PAGE, Mapping, page_bytes};

/// Up to this size, blocks are cut from chunks. A larger one is a mapping, which costs little beside its pages.
const MAX_POOLED_BYTES: usize = 256 << 10;
const CHUNK_BYTES: usize = HUGE_PAGE / 2;

/// A pool of pages. It keeps the addresses of those that are freed, but not their memory.
#[derive(Debug, Default)]
pub struct Pages(Mutex<Pool>);

#[derive(Debug, Default)]
struct Pool {
    chunks: Vec<Mapping>,
    /// The addresses of zeroed blocks, by the logarithm of their size.
    free: [Vec<usize>; MAX_POOLED_BYTES.ilog2() as usize + 1],
}

/// Zeroed pages that nothing else lies in.
#[derive(Debug)]
pub(crate) enum Block {
    Pooled { pages: Arc<Pages>, address: usize, len: usize },
    Mapped(Mapping),
}

impl Block {
    pub fn new(pages: &Arc<Pages>, len: usize) -> io::Result<Self> {
        let map = |len| Mapping::new(len).ok_or(io::Error::from_raw_os_error(libc::ENOMEM));
        if len > MAX_POOLED_BYTES {
            return map(len).map(Self::Mapped);
        }
        let len = len.max(page_bytes()).next_power_of_two();
        let Pool { chunks, free } = &mut *pages.0.lock();
        let free = &mut free[len.ilog2() as usize];
        if free.is_empty() {
            let chunk = map(CHUNK_BYTES)?;
            keep_small(chunk.start(), CHUNK_BYTES);
            free.extend((0..CHUNK_BYTES).step_by(len).rev().map(|offset| chunk.start().expose_provenance() + offset));
            chunks.push(chunk);
        }
        Ok(Self::Pooled { pages: pages.clone(), address: free.pop().expect("it was just filled"), len })
    }

    pub fn start(&self) -> *mut u8 {
        match self {
            Self::Pooled { address, .. } => std::ptr::with_exposed_provenance_mut(*address),
            Self::Mapped(mapping) => mapping.start(),
        }
    }

    /// `was_replaced` says that a file is mapped in place of the pages, which other processes may go on using.
    pub fn free(self, was_replaced: bool) {
        let start = self.start();
        let (pages, address, len) = match self {
            Self::Pooled { pages, address, len } => (pages, address, len),
            Self::Mapped(_) if was_replaced => return,
            Self::Mapped(mut mapping) => return mapping.recycle(),
        };
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the range is this block's, and its owner is done with it.
        unsafe {
            if was_replaced {
                if libc::mmap(start.cast(), len, access, kind | libc::MAP_FIXED, -1, 0) == libc::MAP_FAILED {
                    return;
                }
                keep_small(start, len);
            } else if libc::madvise(start.cast(), len, libc::MADV_DONTNEED) != 0 {
                // The program has locked its memory.
                start.write_bytes(0, len);
            }
        }
        pages.0.lock().free[len.ilog2() as usize].push(address);
    }
}

/// Else one byte of a small buffer could cost a huge page.
fn keep_small(start: *mut u8, len: usize) {
    // SAFETY: the advice changes no contents.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_NOHUGEPAGE) };
}
