//! One submit, from when the driver has it until it has ended.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{hint, mem, thread};

use ash::vk;
use gpufs_device::{Cancel, Error, Result};

use super::objects::SubmitObjects;
use super::queues::Assignment;
use super::{Queues, Step};
use crate::driver::exit;

/// Sleeping in the driver makes a wait about 25 µs longer, which after this long is under one percent.
const POLL: Duration = Duration::from_millis(4);
/// A driver that works on the CPU needs the core more than we do.
const POLL_ON_SOFTWARE: Duration = Duration::from_micros(20);
/// Until then the poll keeps its core. After, it lets other threads run.
const SPIN: Duration = Duration::from_micros(50);
/// Between looks at the cancel flag.
const CANCEL_INTERVAL: Duration = Duration::from_millis(10);
/// Vulkan cannot stop work. This long is given to cancelled work, so that most of it is over when its call returns.
const GRACE: Duration = Duration::from_millis(100);

/// Dropping it early leaves a thread to hold what the device may still be using.
pub struct Submit {
    /// `None` only while it is dropped.
    resources: Option<Resources>,
    ended: bool,
}

struct Resources {
    assignment: Assignment,
    objects: SubmitObjects,
    _steps: Vec<Step>,
    queues: Arc<Queues>,
}

impl Resources {
    /// Whether it ended in time.
    fn wait(&self, time: Duration) -> Result<bool> {
        let _held = exit::hold()?;
        let (device, fence) = (&self.objects.device, self.objects.fence);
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

    fn poll_time(&self) -> Duration {
        if self.objects.device.adapter.is_software() { POLL_ON_SOFTWARE } else { POLL }
    }

    fn release(self) {
        self.queues.unassign(self.assignment);
        self.queues.recycle(self.objects);
    }

    fn abandon(mut self) {
        self.assignment = self.queues.disown(self.assignment);
        // If the thread cannot start, or the wait fails, it is safer to keep the resources for ever.
        let resources = mem::ManuallyDrop::new(self);
        _ = thread::Builder::new().name("gpufs-abandoned".into()).spawn(move || {
            while let Ok(false) = resources.wait(GRACE) {}
            if resources.objects.device.is_lost() || matches!(resources.wait(Duration::ZERO), Ok(true)) {
                mem::ManuallyDrop::into_inner(resources).release();
            }
        });
    }
}

impl Submit {
    pub(super) fn new(queues: Arc<Queues>, assignment: Assignment, objects: SubmitObjects, steps: Vec<Step>) -> Submit {
        Submit { resources: Some(Resources { assignment, objects, _steps: steps, queues }), ended: false }
    }

    pub fn wait(&mut self, cancel: &Cancel) -> Result<()> {
        let (resources, start) = (self.resources(), Instant::now());
        let poll = resources.poll_time();
        let mut timeout = Duration::ZERO;
        while !resources.wait(timeout)? {
            match start.elapsed() {
                _ if cancel.is_cancelled() => {
                    self.ended = resources.wait(GRACE)?;
                    return Err(Error::Cancelled);
                }
                waited if waited > poll => timeout = CANCEL_INTERVAL,
                waited if waited > SPIN => thread::yield_now(),
                _ => hint::spin_loop(),
            }
        }
        self.ended = true;
        Ok(())
    }

    /// As `Submission::poll_unless`.
    pub fn poll_unless(&self, has_more: &dyn Fn() -> bool) -> bool {
        let (resources, start) = (self.resources(), Instant::now());
        while let Ok(false) = resources.wait(Duration::ZERO) {
            match start.elapsed() {
                _ if has_more() => return false,
                waited if waited > resources.poll_time() => break,
                waited if waited > SPIN => thread::yield_now(),
                _ => hint::spin_loop(),
            }
        }
        true
    }

    pub fn finish(mut self) -> Result<()> {
        self.wait(&Cancel::new())
    }

    /// The times between the ticks of a submit that has ended, if the device has a clock.
    pub fn intervals(&self) -> Result<Option<Vec<Duration>>> {
        let Resources { objects, queues, .. } = self.resources();
        if objects.ticks < 2 {
            return Ok(None);
        }
        let (device, mut ticks) = (&objects.device, vec![0u64; objects.ticks as usize]);
        let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
        device
            // SAFETY: each of these queries has been written.
            .check("read the clock", unsafe { device.get_query_pool_results(objects.clock, 0, &mut ticks, flags) })?;
        let (mask, period) = (u64::MAX >> (64 - queues.family.timestamp_bits), device.adapter.limits.timestamp_period);
        let nanos = |pair: &[u64]| ((pair[1].wrapping_sub(pair[0]) & mask) as f64 * f64::from(period)) as u64;
        Ok(Some(ticks.windows(2).map(nanos).map(Duration::from_nanos).collect()))
    }

    fn resources(&self) -> &Resources {
        self.resources.as_ref().expect("only dropping takes them")
    }
}

impl Drop for Submit {
    fn drop(&mut self) {
        match self.resources.take() {
            Some(resources) if self.ended => resources.release(),
            resources => resources.into_iter().for_each(Resources::abandon),
        }
    }
}
