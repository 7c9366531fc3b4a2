//! Keeps one user to as many busy threads as the machine has cores.
//!
//! The system shares the cores among threads, so a user with a thousand endless runs would get nearly all of them.
//! Here a thread needs a seat to work. When there is none, the first in the queue waits for a slice, and then unseats
//! whoever has sat longest. That one goes to the end of the queue: at its next [`checkpoint`], or, in machine code
//! that has none, in the handler of a signal.

use std::cell::Cell;
use std::collections::VecDeque;
use std::ptr::null;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst, compiler_fence};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use gpufs_device::{Account, Cancel};
use nix::sys::signal::{SigSet, Signal};
use parking_lot::{Condvar, Mutex, MutexGuard};

const SLICE: Duration = Duration::from_millis(2);
/// It is ignored by default, and nothing else in a server uses it.
const SIGNAL: Signal = Signal::SIGURG;

thread_local! {
    static CURRENT: Cell<*const Runner<'static>> = const { Cell::new(null()) };
    static IS_INTERRUPTIBLE: Cell<bool> = const { Cell::new(false) };
    static TAKES_SIGNAL: Cell<bool> = const { Cell::new(false) };
}

/// With none, as in a program that has its device to itself, every thread works at once.
#[derive(Clone, Default)]
pub struct Turns(Option<Arc<Scheduler>>);

struct Scheduler {
    seats: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The oldest first, each with the time at which somebody first waited for its seat.
    seated: VecDeque<(Listed, Option<Instant>)>,
    waiting: VecDeque<Listed>,
}

/// A thread that is inside `take`.
struct Runner<'a> {
    scheduler: &'a Arc<Scheduler>,
    cancel: &'a Cancel,
    thread: libc::pthread_t,
    may_work: AtomicBool,
    wake: Condvar,
}

/// A runner takes itself off both lists before it goes, so this is good while the lock is held.
#[derive(Clone, Copy, PartialEq)]
struct Listed(*const Runner<'static>);

// SAFETY: other threads use only a runner's thread id, its atomic and its condition variable.
unsafe impl Send for Listed {}

impl Turns {
    /// `threads` are those that one run wants.
    pub fn new(account: &Account, threads: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self(account.sharing().map(|_| {
            handle_signal();
            Arc::new(Scheduler { seats: cores.max(threads), state: Mutex::default() })
        }))
    }

    /// Calls `work` once this thread has a seat, or is cancelled.
    #[inline]
    pub fn take<T>(&self, cancel: &Cancel, work: impl FnOnce() -> T) -> T {
        let Some(scheduler) = &self.0 else { return work() };
        // The threads of queues and of the pool start with signals blocked.
        if !TAKES_SIGNAL.replace(true) {
            _ = SigSet::from(SIGNAL).thread_unblock();
        }
        // SAFETY: it takes nothing and cannot fail.
        let thread = unsafe { libc::pthread_self() };
        let runner = Runner { scheduler, cancel, thread, may_work: AtomicBool::new(false), wake: Condvar::new() };
        CURRENT.set(runner.listed().0);
        runner.sit();
        work()
    }
}

impl Runner<'_> {
    fn listed(&self) -> Listed {
        Listed(std::ptr::from_ref(self).cast())
    }

    fn sit(&self) {
        let mut state = self.scheduler.state.lock();
        if state.seated.len() >= self.scheduler.seats || !state.waiting.is_empty() {
            self.queue_up(&mut state);
        }
        // One that was cancelled needs no seat to return.
        if state.seated.len() < self.scheduler.seats {
            state.seated.push_back((self.listed(), None));
        }
        self.may_work.store(true, SeqCst);
    }

    #[cold]
    fn queue_up(&self, state: &mut MutexGuard<State>) {
        let (scheduler, me) = (self.scheduler.clone(), self.listed());
        let rouse = move || {
            let state = scheduler.state.lock();
            state.waiting.iter().filter(|listed| **listed == me).for_each(|listed| listed.wake(&state));
        };
        state.waiting.push_back(me);
        let _watch = MutexGuard::unlocked(state, || self.cancel.watch(rouse));
        while !self.cancel.is_cancelled() {
            if state.waiting.front() != Some(&me) {
                self.wake.wait(state);
                continue;
            }
            if state.seated.len() < self.scheduler.seats {
                break;
            }
            let now = Instant::now();
            state.seated.iter_mut().for_each(|(_, wanted)| _ = wanted.get_or_insert(now));
            let due = state.seated[0].1.unwrap_or(now) + SLICE;
            if now < due {
                self.wake.wait_until(state, due);
            } else if let Some((oldest, _)) = state.seated.pop_front() {
                oldest.unseat(state);
            }
        }
        if let Some(place) = state.waiting.iter().position(|listed| *listed == me) {
            state.waiting.remove(place);
        }
        state.wake_first();
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        CURRENT.set(null());
        let mut state = self.scheduler.state.lock();
        state.seated.retain(|(listed, _)| *listed != self.listed());
        state.wake_first();
    }
}

impl State {
    fn wake_first(&self) {
        self.waiting.front().inspect(|first| first.wake(self));
    }
}

impl Listed {
    fn wake(self, _locked: &State) {
        // SAFETY: it is listed, and the lock is held.
        unsafe { &*self.0 }.wake.notify_one();
    }

    fn unseat(self, _locked: &State) {
        // SAFETY: it was listed, and cannot leave `take` until the lock is let go. So its thread is alive.
        unsafe {
            (*self.0).may_work.store(false, SeqCst);
            libc::pthread_kill((*self.0).thread, SIGNAL as i32);
        }
    }
}

fn unseated() -> Option<&'static Runner<'static>> {
    // SAFETY: it is null unless this thread is inside `take`, where the runner lives. No caller keeps the result.
    unsafe { CURRENT.get().as_ref() }.filter(|runner| !runner.may_work.load(SeqCst))
}

/// If this thread has lost its seat, waits for another.
#[inline]
pub fn checkpoint() {
    unseated().inspect(|runner| runner.sit());
}

/// Calls `work`, which may be held up at any instruction.
///
/// # Safety
/// `work` holds no lock and calls nothing that a signal handler could not: the handler locks and allocates.
#[inline]
pub unsafe fn interruptible(work: impl FnOnce()) {
    allow_interruptions();
    work();
    set_interruptible(false);
}

/// Calls `work`, which may do anything, from the middle of what [`interruptible`] was given.
///
/// # Safety
/// It is called only from there.
pub unsafe fn uninterrupted(work: impl FnOnce()) {
    set_interruptible(false);
    work();
    allow_interruptions();
}

/// A signal that came before this did nothing, so the seat is looked at here.
#[inline]
fn allow_interruptions() {
    set_interruptible(true);
    while let Some(runner) = unseated() {
        set_interruptible(false);
        runner.sit();
        set_interruptible(true);
    }
}

#[inline]
fn set_interruptible(value: bool) {
    compiler_fence(SeqCst);
    IS_INTERRUPTIBLE.set(value);
    compiler_fence(SeqCst);
}

fn handle_signal() {
    extern "C" fn handler(_: i32) {
        if IS_INTERRUPTIBLE.get() {
            checkpoint();
        }
    }
    static ONCE: Once = Once::new();
    // SAFETY: all zeroes is a valid `sigaction`. The handler reads a plain thread-local flag, and does more only where
    // the caller of `interruptible` has vouched for it.
    ONCE.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as *const () as usize, libc::SA_RESTART);
        libc::sigaction(SIGNAL as i32, &action, std::ptr::null_mut());
    });
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    /// Each waits for all the others to have begun, so it ends only if those who sit are unseated.
    #[test]
    fn more_threads_than_seats_all_get_on() {
        handle_signal();
        let scheduler = Arc::new(Scheduler { seats: 1, state: Mutex::default() });
        let (turns, begun, cancel) = (Turns(Some(scheduler.clone())), AtomicUsize::new(0), Cancel::new());
        let work = || {
            begun.fetch_add(1, SeqCst);
            // SAFETY: it only spins.
            unsafe {
                interruptible(|| {
                    while begun.load(SeqCst) < 6 {
                        std::hint::spin_loop()
                    }
                })
            };
            assert!(scheduler.state.lock().seated.len() <= 1);
        };
        gpufs_shm::without_signals(|| {
            std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(|| turns.take(&cancel, work))));
        });
        let state = scheduler.state.lock();
        assert!(state.seated.is_empty() && state.waiting.is_empty());
    }
}
