//! The time that a user's runs take on a device: counted, and cut short at their limit.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use gpufs_device::Cancel;
use gpufs_limits::{Account, Limit, Meter};
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// A device takes commands in batches, and does not say how far it has got. So a batch gets the limit for each command
/// in it, up to this many.
const MAX_ALLOWANCES: u64 = 10;
/// The longest that Linux's tick can be.
const TICK_NANOS: u64 = 10_000_000;

pub(crate) struct Clock {
    account: Arc<Account>,
    limit: Arc<Meter>,
    /// By address.
    slots: Mutex<HashMap<usize, Arc<Slot>>>,
    runs: AtomicU64,
    busy_nanos: AtomicU64,
}

struct Slot {
    /// When its work began, as `now` gives it, or 0 if it has none.
    began: AtomicU64,
    commands: AtomicU64,
    expired: AtomicBool,
    cancel: Cancel,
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
        Arc::new(Self { account, limit, slots: Mutex::default(), runs: 0.into(), busy_nanos: 0.into() })
    }

    /// The commands that have completed, and the time of all, completed or not.
    pub fn totals(&self) -> (u64, Duration) {
        (self.runs.load(Relaxed), Duration::from_nanos(self.busy_nanos.load(Relaxed)))
    }

    /// `cancel` is what ends the work.
    pub fn timer(self: &Arc<Self>, cancel: &Cancel) -> Timer {
        let slot =
            Arc::new(Slot { began: 0.into(), commands: 0.into(), expired: false.into(), cancel: cancel.clone() });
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
    /// For a call that may wait for the device.
    #[inline]
    pub fn time<T>(&self, commands: usize, work: impl FnOnce(&Cancel) -> gpufs_device::Result<T>) -> Result<T> {
        let began = now();
        self.slot.commands.store(commands as u64, Relaxed);
        self.slot.began.store(began, std::sync::atomic::Ordering::Release);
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
