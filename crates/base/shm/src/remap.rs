//! Puts a file in the place of plain pages, while other threads go on using them.
//!
//! The pages are read-only while they are copied. A thread that writes to them meanwhile faults, waits in the handler of
//! `SIGSEGV`, and then writes to the file. `userfaultfd` would need no handler, but containers mostly forbid it.

use std::cell::UnsafeCell;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{io, mem, process, ptr, thread};

use crate::{page_bytes, sys, without_signals};

/// So much is in memory twice, and writers wait for no more than that to be copied.
const PIECE_BYTES: usize = 16 << 20;
/// A thread may get to the handler long after its fault, so nothing tells our faults from others but that ours do not
/// come back. After a remap this many are tried again, which is more than there are threads.
const RETRIES: u32 = 4096;
const SEGV_ACCERR: i32 = 2;

/// A lock that a signal handler can take. It holds its owner's pid, so in a child of `fork` it is free.
struct Lock(AtomicU32, UnsafeCell<Handler>);

// SAFETY: the cell is reached only under the lock.
unsafe impl Sync for Lock {}

struct Handler {
    retries: u32,
    /// What the program had before ours was installed.
    previous: Option<libc::sigaction>,
}

static HANDLER: Lock = Lock(AtomicU32::new(0), UnsafeCell::new(Handler { retries: 0, previous: None }));

impl Lock {
    /// Signals must be blocked.
    fn with<T>(&self, work: impl FnOnce(&mut Handler) -> T) -> T {
        while self.0.swap(process::id(), SeqCst) == process::id() {
            thread::sleep(Duration::from_micros(50));
        }
        // SAFETY: we hold the lock.
        let result = work(unsafe { &mut *self.1.get() });
        self.0.store(0, SeqCst);
        result
    }
}

/// Copies the pages into `file`, and maps that in their place. After a failure they hold what they did, though some may
/// be the file's.
///
/// # Safety
/// The range is whole pages that are the caller's, readable and writable, and no device has pinned them.
pub unsafe fn remap(start: *mut u8, len: usize, file: &File) -> io::Result<()> {
    let outcome = (0..len).step_by(PIECE_BYTES).try_for_each(|offset| {
        let replace = |handler: &mut Handler| {
            handler.install();
            // SAFETY: the piece is part of the range.
            unsafe { replace(start.add(offset), PIECE_BYTES.min(len - offset), file, offset) }
        };
        without_signals(|| HANDLER.with(replace))
    });
    sys::note_remap();
    outcome
}

/// # Safety
/// As for `remap`, and the handler is installed and locked.
unsafe fn replace(start: *mut u8, len: usize, file: &File, offset: usize) -> io::Result<()> {
    let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
    // SAFETY: while the pages are read-only, they can be a slice. The new mapping has the same place, bytes and access.
    unsafe {
        if libc::mprotect(start.cast(), len, libc::PROT_READ) != 0 {
            return Err(io::Error::last_os_error());
        }
        let outcome = write_sparsely(std::slice::from_raw_parts(start, len), file, offset).and_then(|()| {
            let placed = libc::mmap(start.cast(), len, access, libc::MAP_SHARED | libc::MAP_FIXED, fd, offset as _);
            if placed == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
        });
        outcome.inspect_err(|_| _ = libc::mprotect(start.cast(), len, access))
    }
}

/// Pages of zeroes are left out, so they go on costing no memory.
fn write_sparsely(bytes: &[u8], file: &File, offset: usize) -> io::Result<()> {
    let page = page_bytes();
    let is_zero = |at: usize| bytes[at] == 0 && bytes[at..at + page - 1] == bytes[at + 1..at + page];
    let mut from = 0;
    while from < bytes.len() {
        let to = (from..bytes.len()).step_by(page).find(|&at| is_zero(at)).unwrap_or(bytes.len());
        file.write_all_at(&bytes[from..to], (offset + from) as u64)?;
        from = to + page;
    }
    Ok(())
}

impl Handler {
    /// It stays until a fault comes that is not ours, or the program installs another.
    fn install(&mut self) {
        // SAFETY: the structs are integers, and the function has the signature that `SA_SIGINFO` calls for.
        unsafe {
            let (mut ours, mut found): (libc::sigaction, libc::sigaction) = mem::zeroed();
            (ours.sa_sigaction, ours.sa_flags) = (on_fault as *const () as _, libc::SA_SIGINFO | libc::SA_ONSTACK);
            libc::sigfillset(&mut ours.sa_mask);
            libc::sigaction(libc::SIGSEGV, &ours, &mut found);
            if found.sa_sigaction != ours.sa_sigaction {
                self.previous = Some(found);
            }
        }
        self.retries = RETRIES;
    }
}

/// Returning runs the faulting instruction again.
extern "C" fn on_fault(signal: i32, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `info`, and each call is one that a handler may make. All zeroes are the default
    // action.
    HANDLER.with(|handler| unsafe {
        // Once the program has its handler back, threads that were on their way here try again, and get to that.
        let is_late = handler.previous.is_none() && (*info).si_code > 0;
        if ((*info).si_code == SEGV_ACCERR || is_late) && handler.retries > 0 {
            handler.retries -= 1;
            return;
        }
        handler.retries = RETRIES;
        libc::sigaction(signal, &handler.previous.take().unwrap_or(mem::zeroed()), ptr::null_mut());
        // One that a process sent does not come again by itself.
        if (*info).si_code <= 0 {
            libc::raise(signal);
        }
    });
}
