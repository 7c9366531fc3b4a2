//! The time that a user's runs take on a device: counted, and cut short at their limit.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use gpufs_device::Cancel;
use gpufs_limits::{Account, Limit, Meter};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::kernel::Kernel;

/// A device takes commands in batches, and does not say how far it has got. So a batch gets the limit for each command
/// in it, up to this many.
const MAX_ALLOWANCES: u64 = 10;
/// The longest that Linux's tick can be.
const TICK_NANOS: u64 = 10_000_000;

/// How long a device has to end what was cancelled for its time or was killed.
const STUCK_GRACE: Duration = Duration::from_secs(2);

thread_local!(static CLIENT: Cell<Option<u32>> = const { Cell::new(None) });

/// Says which process this thread's calls are for.
pub fn serve_client(pid: Option<u32>) {
    CLIENT.set(pid);
}

/// Whose work a timer is for.
#[derive(Clone, Copy)]
pub(crate) struct Subject {
    /// The shader or the queue.
    pub id: u32,
    client: Option<u32>,
}

impl Subject {
    pub fn new(id: u32) -> Self {
        Self { id, client: CLIENT.get() }
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct RunStatus {
    /// The shader that was told `r`, or the queue.
    pub id: u32,
    /// A copy and a fill have none.
    pub entry: Option<String>,
    pub age: Duration,
    pub client: Option<u32>,
}

#[derive(Default)]
struct Stuck {
    since: Option<Instant>,
    /// When work was last ended by force, and why.
    forced: Option<(Instant, String)>,
}

pub(crate) struct Clock {
    account: Arc<Account>,
    limit: Arc<Meter>,
    /// By address.
    slots: Mutex<HashMap<usize, Arc<Slot>>>,
    runs: AtomicU64,
    busy_nanos: AtomicU64,
    /// The most that `totals` has said. Work under way counts by the wall clock, and in the end by the device's.
    reported_nanos: AtomicU64,
    stuck: Mutex<Stuck>,
}

struct Slot {
    /// When its work began, as `now` gives it, or 0 if it has none.
    began: AtomicU64,
    commands: AtomicU64,
    expired: AtomicBool,
    cancel: Cancel,
    subject: Subject,
    /// That of its first dispatch, and that one's address.
    kernel: Mutex<Weak<Kernel>>,
    kernel_address: AtomicUsize,
}

impl Slot {
    fn age(&self) -> Option<u64> {
        Some(self.began.load(SeqCst)).filter(|&began| began != 0).map(|began| now().saturating_sub(began))
    }
}

/// Times one thread's work. That costs no lock, since a queue does it for every packet.
pub(crate) struct Timer {
    clock: Arc<Clock>,
    slot: Arc<Slot>,
}

/// In nanoseconds, and never 0. It is up to `TICK_NANOS` behind, and several times cheaper than the exact time.
fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64 + 1
}

impl Clock {
    pub fn new(account: Arc<Account>, is_gpu: bool) -> Arc<Self> {
        let limit = account.meter(if is_gpu { Limit::GpuRunTime } else { Limit::RunTime }).clone();
        let (slots, runs, busy_nanos, reported_nanos, stuck) = Default::default();
        Arc::new(Self { account, limit, slots, runs, busy_nanos, reported_nanos, stuck })
    }

    /// The commands that have completed, and the time of all, completed or not.
    pub fn totals(&self) -> (u64, Duration) {
        let nanos =
            self.busy_nanos.load(Relaxed) + self.slots.lock().values().filter_map(|slot| slot.age()).sum::<u64>();
        (self.runs.load(Relaxed), Duration::from_nanos(self.reported_nanos.fetch_max(nanos, Relaxed).max(nanos)))
    }

    /// The oldest first.
    pub fn runs(&self) -> Vec<RunStatus> {
        let slots: Vec<_> = self.slots.lock().values().cloned().collect();
        let status = |slot: &Arc<Slot>| {
            let (age, Subject { id, client }) = (Duration::from_nanos(slot.age()?), slot.subject);
            let kernel = slot.kernel.lock().upgrade();
            Some(RunStatus { id, entry: kernel.map(|kernel| kernel.entry.point().name.clone()), age, client })
        };
        let mut runs: Vec<_> = slots.iter().filter_map(status).collect();
        runs.sort_by_key(|run| (std::cmp::Reverse(run.age), run.id));
        runs
    }

    /// Work has been cancelled that must not go on, even at the cost of all else on the device.
    pub fn force(&self, why: String) {
        let Stuck { since, forced } = &mut *self.stuck.lock();
        // Earlier work that has stopped leaves this its whole time.
        if since.is_none() || forced.is_none() {
            *forced = Some((Instant::now(), why));
        }
    }

    /// Why the device must be given up, if it has now been stuck for too long.
    pub fn verdict(&self, is_stuck: bool) -> Option<String> {
        let Stuck { since, forced } = &mut *self.stuck.lock();
        *since = is_stuck.then(|| since.unwrap_or_else(Instant::now));
        let forced = forced.take_if(|(when, _)| when.elapsed() > STUCK_GRACE).map(|(_, why)| why);
        let is_overdue =
            since.as_ref()?.elapsed() > Duration::from_millis(self.limit.limit()).saturating_add(STUCK_GRACE);
        forced.or_else(|| is_overdue.then(|| self.overdue().to_string()))
    }

    /// `cancel` is what ends the work.
    pub fn timer(self: &Arc<Self>, subject: Subject, cancel: &Cancel) -> Timer {
        let (began, commands, expired, kernel, kernel_address) = Default::default();
        let slot = Arc::new(Slot { began, commands, expired, cancel: cancel.clone(), subject, kernel, kernel_address });
        self.slots.lock().insert(Arc::as_ptr(&slot).addr(), slot.clone());
        Timer { clock: self.clone(), slot }
    }

    /// Cancels what is overdue. Nothing else can be, until the time that it returns has passed.
    pub fn watchdog(&self) -> Duration {
        let limit = self.limit.limit().saturating_mul(1_000_000);
        let slots: Vec<_> = self.slots.lock().values().cloned().collect();
        let left = |slot: &Arc<Slot>| {
            let (time, began) = (now(), slot.began.load(SeqCst));
            let allowed = limit.saturating_mul(slot.commands.load(SeqCst).clamp(1, MAX_ALLOWANCES));
            let left = began.saturating_add(allowed).saturating_add(TICK_NANOS).checked_sub(time);
            if began != 0 && left.is_none() && slot.began.load(SeqCst) == began && !slot.expired.swap(true, SeqCst) {
                self.limit.refuse();
                self.account.report("timeout", &self.overdue().to_string());
                self.force(self.overdue().to_string());
                slot.cancel.cancel();
            }
            left.filter(|_| began != 0)
        };
        Duration::from_nanos(slots.iter().filter_map(left).fold(limit, u64::min).max(TICK_NANOS / 10))
    }

    fn overdue(&self) -> Error {
        Error::Overdue { limit: self.limit.kind, ms: self.limit.limit() }
    }
}

impl Timer {
    /// Says what the next calls of `time` are for.
    #[inline]
    pub fn name(&self, kernel: Option<&Arc<Kernel>>) {
        let address = kernel.map_or(0, |kernel| Arc::as_ptr(kernel).addr());
        if self.slot.kernel_address.load(Relaxed) != address {
            self.slot.kernel_address.store(address, Relaxed);
            *self.slot.kernel.lock() = kernel.map_or_else(Weak::new, Arc::downgrade);
        }
    }

    /// For a call that may wait for the device.
    #[inline]
    pub fn time<T>(&self, commands: usize, work: impl FnOnce(&Cancel) -> gpufs_device::Result<T>) -> Result<T> {
        let began = now();
        // A watchdog that sees this count also sees that the last call has ended, and so does not judge that one by it.
        self.slot.commands.store(commands as u64, Release);
        self.slot.began.store(began, Release);
        let outcome = work(&self.slot.cancel);
        self.slot.began.store(0, Relaxed);
        outcome.map_err(|cause| {
            self.clock.busy_nanos.fetch_add(now() - began, Relaxed);
            match cause {
                gpufs_device::Error::Cancelled => self.stopped(),
                cause => cause.into(),
            }
        })
    }

    /// The device's own times of commands that completed.
    #[inline]
    pub fn count(&self, times: &[Duration]) {
        self.clock.runs.fetch_add(times.len() as u64, Relaxed);
        self.clock.busy_nanos.fetch_add(times.iter().map(|time| time.as_nanos() as u64).sum(), Relaxed);
    }

    /// Why its work was cancelled.
    pub fn stopped(&self) -> Error {
        if self.slot.expired.load(SeqCst) { self.clock.overdue() } else { Error::Stopped }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.clock.slots.lock().remove(&Arc::as_ptr(&self.slot).addr());
    }
}
