//! One submit, from when the driver has it until it has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use ash::vk;
use gpufs_device::{Cancel, Error, Result};

use super::lane::Place;
use super::slate::Slate;
use super::{Lane, Step};
use crate::driver::exit;

/// Sleeping in the driver makes a wait about 25 µs longer, which after this long is under one percent.
const POLL: Duration = Duration::from_millis(4);
/// A driver that works on the CPU needs the core more than we do.
const POLL_ON_SOFTWARE: Duration = Duration::from_micros(20);
/// Until then the poll keeps its core. After, it lets other threads run.
const SPIN: Duration = Duration::from_micros(50);
/// Between looks at the cancel flag.
const NAP: Duration = Duration::from_millis(10);
/// Vulkan cannot stop work. This long is given to cancelled work, so that most of it is over when its call returns.
const GRACE: Duration = Duration::from_millis(100);

/// Dropping it early leaves a thread to hold what the device may still be using.
pub struct Flight {
    /// `None` only while it is dropped.
    cargo: Option<Cargo>,
    ended: bool,
}

struct Cargo {
    place: Place,
    slate: Slate,
    _steps: Vec<Step>,
    lane: Arc<Lane>,
}

impl Cargo {
    /// Whether it ended in time.
    fn wait(&self, time: Duration) -> Result<bool> {
        let _held = exit::hold()?;
        let (device, fence) = (&self.slate.device, self.slate.fence);
        let status = if time.is_zero() {
            // SAFETY: the fence was submitted.
            unsafe { device.get_fence_status(fence) }
        } else {
            // SAFETY: as above.
            match unsafe { device.wait_for_fences(&[fence], true, time.as_nanos() as u64) } {
                Err(vk::Result::TIMEOUT) => Ok(false),
                status => status.map(|()| true),
            }
        };
        device.check("finish the work", status)
    }

    fn unload(self) {
        self.lane.leave(self.place);
        self.lane.recycle(self.slate);
    }

    fn abandon(mut self) {
        self.place = self.lane.disown(self.place);
        // If the thread cannot start, or the wait fails, it is safer to keep the cargo for ever.
        let cargo = mem::ManuallyDrop::new(self);
        _ = thread::Builder::new().name("gpufs-abandoned".into()).spawn(move || {
            while let Ok(false) = cargo.wait(GRACE) {}
            if cargo.slate.device.is_lost() || matches!(cargo.wait(Duration::ZERO), Ok(true)) {
                mem::ManuallyDrop::into_inner(cargo).unload();
            }
        });
    }
}

impl Flight {
    pub(super) fn new(lane: Arc<Lane>, place: Place, slate: Slate, steps: Vec<Step>) -> Flight {
        Flight { cargo: Some(Cargo { place, slate, _steps: steps, lane }), ended: false }
    }

    pub fn wait(&mut self, cancel: &Cancel) -> Result<()> {
        let (cargo, start) = (self.cargo(), Instant::now());
        let poll = if cargo.slate.device.adapter.is_software() { POLL_ON_SOFTWARE } else { POLL };
        let mut patience = Duration::ZERO;
        while !cargo.wait(patience)? {
            match start.elapsed() {
                _ if cancel.is_cancelled() => {
                    self.ended = cargo.wait(GRACE)?;
                    return Err(Error::Cancelled);
                }
                waited if waited > poll => patience = NAP,
                waited if waited > SPIN => thread::yield_now(),
                _ => hint::spin_loop(),
            }
        }
        self.ended = true;
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.wait(&Cancel::new())
    }

    /// The times between the ticks of a flight that has ended, if the device has a clock.
    pub fn laps(&self) -> Result<Option<Vec<Duration>>> {
        let Cargo { slate, lane, .. } = self.cargo();
        if slate.ticks < 2 {
            return Ok(None);
        }
        let (device, mut ticks) = (&slate.device, vec![0u64; slate.ticks as usize]);
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        // SAFETY: each of these queries has been written.
        device.check("read the clock", unsafe { device.get_query_pool_results(slate.clock, 0, &mut ticks, flags) })?;
        let (mask, period) = (u64::MAX >> (64 - lane.family.timestamp_bits), device.adapter.limits.timestamp_period);
        let nanos = |pair: &[u64]| ((pair[1].wrapping_sub(pair[0]) & mask) as f64 * f64::from(period)) as u64;
        Ok(Some(ticks.windows(2).map(nanos).map(Duration::from_nanos).collect()))
    }

    fn cargo(&self) -> &Cargo {
        self.cargo.as_ref().expect("only dropping takes it")
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        match self.cargo.take() {
            Some(cargo) if self.ended => cargo.unload(),
            cargo => cargo.into_iter().for_each(Cargo::abandon),
        }
    }
}
