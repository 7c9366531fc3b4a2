//! Telling a slow producer from a dead one.
//!
//! A producer takes a seat in the ring by locking one byte of its file, which the kernel undoes when the process dies.
//! The seat counts the producer's open reservations: up before the write index moves, down after the slots are filled.
//! Nothing tells when slots that are filled in place are done, so the seat also names the last run of those.

use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::Mutex;

use crate::{MAX_PACKETS, Ring};

const SEATS: usize = 96;
const COUNT_BITS: u32 = MAX_PACKETS.ilog2() + 1;

#[repr(transparent)]
pub struct Seats([Seat; SEATS]);

#[repr(C, align(64))]
struct Seat {
    open: AtomicU32,
    /// The end of a run of indices, above their count.
    promised: AtomicU64,
}

fn unpack(promised: u64) -> Range<u64> {
    let (end, count) = (promised >> COUNT_BITS, promised % (1 << COUNT_BITS));
    end.saturating_sub(count)..end
}

impl Seat {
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
    /// A producer with no seat, or one that moved the write index by hand.
    Unknown,
}

/// How many forks lie between the first producer's process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(1);

extern "C" fn count_fork() {
    GENERATION.fetch_add(1, Relaxed);
}

/// A producer's hold on a seat. A forked child takes one of its own, as it may die on its own.
#[derive(Default)]
pub struct Ticket {
    /// The generation that took the seat, and in the low half its number: `SEATS` if there was none to be had.
    seat: AtomicU64,
    lock: Mutex<Option<File>>,
}

/// An open reservation, counted until this is dropped.
pub struct Debt<'a>(&'a AtomicU32);

impl Ticket {
    #[inline]
    pub fn borrow<'a>(&self, ring: &'a Ring) -> Option<Debt<'a>> {
        let Seat { open, .. } = ring.seats().0.get(self.seat(ring))?;
        open.fetch_add(1, SeqCst);
        Some(Debt(open))
    }

    /// Answers for these indices, and for those promised before if the two runs meet.
    pub fn promise(&self, ring: &Ring, indices: Range<u64>) {
        let Some(Seat { promised, .. }) = ring.seats().0.get(self.seat(ring)) else { return };
        let _ = promised.fetch_update(SeqCst, SeqCst, |before| {
            let before = unpack(before);
            let start = if before.end == indices.start { before.start } else { indices.start };
            Some(indices.end << COUNT_BITS | (indices.end - start).min(MAX_PACKETS.into()))
        });
    }

    #[inline]
    pub fn seat(&self, ring: &Ring) -> usize {
        self.current().unwrap_or_else(|| self.renew(ring))
    }

    #[inline]
    fn current(&self) -> Option<usize> {
        let seat = self.seat.load(SeqCst);
        ((seat >> 32) as u32 == GENERATION.load(Relaxed)).then_some(seat as u32 as usize)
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
            let seat;
            (seat, *lock) = take_seat(ring).map_or((SEATS, None), |(seat, file)| (seat, Some(file)));
            self.seat.store(u64::from(GENERATION.load(Relaxed)) << 32 | seat as u64, SeqCst);
            seat
        })
    }
}

impl Drop for Debt<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

fn take_seat(ring: &Ring) -> Option<(usize, File)> {
    // A lock belongs to an open file, and the one behind a passed descriptor is everybody's.
    let file = File::options().read(true).write(true).open(format!("/proc/self/fd/{}", ring.fd().as_raw_fd())).ok()?;
    // A seat that its last holder left in debt stays empty, as evidence.
    let seats = &ring.seats().0;
    let is_clear = |&seat: &usize| !seats[seat].is_in_debt() && seats[seat].promised().end <= ring.read_index();
    let seat = (0..SEATS).filter(is_clear).find(|&seat| lock(file.as_fd(), libc::F_OFD_SETLK, seat).is_some())?;
    Some((seat, file))
}

pub fn debtor(ring: &Ring, index: u64) -> Debtor {
    let is_taken = |seat| lock(ring.fd(), libc::F_OFD_GETLK, seat).is_some_and(|kind| kind != libc::F_UNLCK);
    let seats = &ring.seats().0;
    let owes = |&seat: &usize| seats[seat].is_in_debt() || seats[seat].promised().contains(&index);
    let mut in_debt = (0..SEATS).filter(owes).peekable();
    match in_debt.peek() {
        None => Debtor::Unknown,
        Some(_) => {
            if in_debt.any(is_taken) {
                Debtor::Living
            } else {
                Debtor::Dead
            }
        }
    }
}

/// Takes or asks about the lock on a seat, without blocking. Returns the kind of lock that the kernel answers with.
fn lock(fd: BorrowedFd, command: libc::c_int, seat: usize) -> Option<libc::c_int> {
    let (l_type, l_whence) = (libc::F_WRLCK as _, libc::SEEK_SET as _);
    let mut lock = libc::flock { l_type, l_whence, l_start: seat as _, l_len: 1, l_pid: 0 };
    // SAFETY: both commands take a `flock`, and touch nothing else.
    (unsafe { libc::fcntl(fd.as_raw_fd(), command, &raw mut lock) } == 0).then_some(lock.l_type.into())
}
