//! Telling a slow producer from a dead one.
//!
//! A producer takes a lease in the ring by locking one byte of its file, which the kernel undoes when the process dies.
//! The lease counts the producer's open reservations: up before the write index moves, down after the slots are filled.
//! Nothing tells when slots that are filled in place are done, so the lease also names the last run of those.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::Mutex;

use crate::aql::{MAX_PACKETS, Ring};

const LEASES: usize = 96;
const COUNT_BITS: u32 = MAX_PACKETS.ilog2() + 1;

#[repr(transparent)]
pub struct Leases([Lease; LEASES]);

#[repr(C, align(64))]
struct Lease {
    open: AtomicU32,
    /// The end of a run of indices, above their count.
    promised: AtomicU64,
}

fn unpack(promised: u64) -> Range<u64> {
    let (end, count) = (promised >> COUNT_BITS, promised % (1 << COUNT_BITS));
    end.saturating_sub(count)..end
}

impl Lease {
    fn is_in_debt(&self) -> bool {
        self.open.load(SeqCst) != 0
    }

    fn promised(&self) -> Range<u64> {
        unpack(self.promised.load(SeqCst))
    }
}

/// Who may yet fill a slot that is reserved.
#[derive(Clone, Copy, PartialEq)]
pub enum Debtor {
    Living,
    Dead,
    /// A producer with no lease, or one that moved the write index by hand.
    Unknown,
}

/// How many forks lie between the first producer's process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(1);

extern "C" fn count_fork() {
    GENERATION.fetch_add(1, Relaxed);
}

/// A producer's lease. A forked child takes one of its own, as it may die on its own.
#[derive(Default)]
pub struct Ticket {
    /// The generation that took the lease, and in the low half its number: `LEASES` if there was none to be had.
    lease: AtomicU64,
    lock: Mutex<Option<File>>,
}

/// An open reservation, counted until this is dropped.
pub struct Debt<'a>(&'a AtomicU32);

impl Ticket {
    #[inline]
    pub fn borrow<'a>(&self, ring: &'a Ring) -> Option<Debt<'a>> {
        let Lease { open, .. } = ring.control().leases.0.get(self.lease(ring))?;
        open.fetch_add(1, SeqCst);
        Some(Debt(open))
    }

    /// Answers for these indices, and for those promised before if the two runs meet.
    pub fn promise(&self, ring: &Ring, indices: Range<u64>) {
        let Some(Lease { promised, .. }) = ring.control().leases.0.get(self.lease(ring)) else { return };
        let _ = promised.fetch_update(SeqCst, SeqCst, |before| {
            let before = unpack(before);
            let start = if before.end == indices.start { before.start } else { indices.start };
            Some(indices.end << COUNT_BITS | (indices.end - start).min(MAX_PACKETS.into()))
        });
    }

    #[inline]
    pub fn lease(&self, ring: &Ring) -> usize {
        self.current().unwrap_or_else(|| self.renew(ring))
    }

    #[inline]
    fn current(&self) -> Option<usize> {
        let lease = self.lease.load(SeqCst);
        ((lease >> 32) as u32 == GENERATION.load(Relaxed)).then_some(lease as u32 as usize)
    }

    #[cold]
    fn renew(&self, ring: &Ring) -> usize {
        static COUNT_FORKS: Once = Once::new();
        COUNT_FORKS.call_once(|| {
            // SAFETY: the handler only changes an atomic.
            unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
        });
        let mut lock = self.lock.lock();
        self.current().unwrap_or_else(|| {
            let lease;
            (lease, *lock) = take_lease(ring).map_or((LEASES, None), |(lease, file)| (lease, Some(file)));
            self.lease.store(u64::from(GENERATION.load(Relaxed)) << 32 | lease as u64, SeqCst);
            lease
        })
    }
}

impl Drop for Debt<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

fn take_lease(ring: &Ring) -> Option<(usize, File)> {
    // A lock belongs to an open file, and the one behind a passed descriptor is everybody's.
    let file = File::options().read(true).write(true).open(format!("/proc/self/fd/{}", ring.fd().as_raw_fd())).ok()?;
    // A lease that its last holder left in debt is not taken again, as evidence.
    let leases = &ring.control().leases.0;
    let is_clear = |&lease: &usize| !leases[lease].is_in_debt() && leases[lease].promised().end <= ring.read_index();
    let lease = (0..LEASES).filter(is_clear).find(|&lease| lock(file.as_fd(), libc::F_OFD_SETLK, lease).is_some())?;
    Some((lease, file))
}

pub fn debtor(ring: &Ring, index: u64) -> Debtor {
    let is_taken = |lease| lock(ring.fd(), libc::F_OFD_GETLK, lease).is_some_and(|kind| kind != libc::F_UNLCK);
    let leases = &ring.control().leases.0;
    let owes = |&lease: &usize| leases[lease].is_in_debt() || leases[lease].promised().contains(&index);
    let mut in_debt = (0..LEASES).filter(owes).peekable();
    match in_debt.peek().copied() {
        None => Debtor::Unknown,
        Some(_) if in_debt.any(is_taken) => Debtor::Living,
        Some(_) => Debtor::Dead,
    }
}

/// Takes or asks about the lock on a lease, without blocking. Returns the kind of lock that the kernel answers with.
fn lock(fd: BorrowedFd, command: libc::c_int, lease: usize) -> Option<libc::c_int> {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    let mut lock = libc::flock { l_type, l_whence, l_start: lease as _, l_len: 1, l_pid: 0 };
    // SAFETY: both commands take a `flock`, and touch nothing else.
    (unsafe { libc::fcntl(fd.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock.l_type.into())
}
