//! Fences, semaphores and events, each of which is a marker; and the host's waits for them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock, Weak};
use std::time::{Duration, Instant};

use ash::vk;
use gpufs_library::Marker;
use gpufs_shm::aql::Operation;
use gpufs_shm::{Condition, Unmet};

use crate::abi::{Handle, Out, Unused, create, extension, items};
use crate::device::Device;
use crate::error::Result;

/// A wait looks this often whether the device is lost, in case nothing that it waits for was submitted before that.
const SLICE: Duration = Duration::from_millis(100);
/// The most markers that one thread can sleep on. A wait for any of more looks at the rest this often.
const MAX_WATCHED: usize = 126;
const UNWATCHED_SLICE: Duration = Duration::from_millis(1);
/// A program that asks so often in a row, each time so soon after the last and with no submit between, is spinning.
/// llama.cpp pauses for tens of microseconds in each turn.
const SPINNING: (u32, Duration) = (16, Duration::from_micros(100));
/// How long its next question may sleep, which leaves its core to the shaders. A GPU's have no use for it.
const NAP: Duration = Duration::from_millis(1);

/// An unsigned number that only rises, but for a fence's or an event's reset.
pub struct Signal {
    marker: Marker,
    /// The greatest value that the host or a queue has been told to give it.
    promised: AtomicU64,
    is_binary: bool,
    /// For a binary semaphore: how many signals have been submitted. A wait is for the latest.
    signals: AtomicU64,
    polls: Polls,
    device: Weak<Device>,
}

#[derive(Default)]
struct Polls {
    in_a_row: AtomicU32,
    last_nanos: AtomicU64,
    /// The device's count of them, at the last poll.
    submits: AtomicU64,
}

/// Markers compare as signed numbers.
fn signed(value: u64) -> i64 {
    (value ^ (1 << 63)) as i64
}

impl Signal {
    pub fn new(marker: Marker, value: u64, device: Weak<Device>) -> Self {
        let (promised, signals, polls) = Default::default();
        let signal = Self { marker, promised, is_binary: false, signals, polls, device };
        signal.store(value);
        signal
    }

    fn create(device: Handle<Device>, value: u64) -> Result<Self> {
        Ok(Self::new(device.take_marker()?, value, Arc::downgrade(&device.share())))
    }

    fn shared(&self) -> &gpufs_shm::Marker {
        self.marker.mapped().expect("the device was opened only as it maps markers")
    }

    pub fn load(&self) -> u64 {
        self.shared().load() as u64 ^ (1 << 63)
    }

    pub fn store(&self, value: u64) {
        self.promise(value);
        self.shared().store(signed(value));
    }

    pub fn promise(&self, value: u64) {
        self.promised.fetch_max(value, SeqCst);
    }

    pub fn is_promised(&self, value: u64) -> bool {
        self.promised.load(SeqCst) >= value
    }

    /// What a submission's wait is for, where `given` is the program's value for a timeline.
    pub fn value_to_await(&self, given: u64) -> u64 {
        if self.is_binary { self.signals.load(SeqCst) } else { given }
    }

    pub fn value_to_signal(&self, given: u64) -> u64 {
        if self.is_binary { self.signals.fetch_add(1, SeqCst) + 1 } else { given }
    }

    pub fn set_packet(&self, value: u64) -> Operation {
        Operation::WriteMarker { marker: self.marker.address(), value: signed(value) }
    }

    pub fn wait_packet(&self, value: u64) -> Operation {
        Operation::WaitMarker {
            marker: self.marker.address(),
            condition: Condition::Ge,
            value: signed(value),
            mask: -1,
        }
    }

    /// For a program that polls: waits a moment for `value`, if that is on its way and the program seems to do nothing else.
    fn poll(&self, device: &Device, value: u64) -> Result {
        static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
        let (Polls { in_a_row, last_nanos, submits }, now) = (&self.polls, || EPOCH.elapsed().as_nanos() as u64);
        let is_soon = now().saturating_sub(last_nanos.load(Relaxed)) < SPINNING.1.as_nanos() as u64;
        let submitted = device.submits.load(Relaxed);
        let is_idle = submits.swap(submitted, Relaxed) == submitted && self.is_promised(value);
        let count = if is_soon && is_idle { in_a_row.load(Relaxed).saturating_add(1) } else { 0 };
        let naps = count > SPINNING.0 && !device.physical.capabilities().is_gpu();
        let outcome = wait(device, &[(self, value)], false, if naps { NAP } else { Duration::ZERO });
        in_a_row.store(if outcome.is_ok() { 0 } else { count }, Relaxed);
        last_nanos.store(now(), Relaxed);
        outcome
    }
}

impl Drop for Signal {
    fn drop(&mut self) {
        self.device.upgrade().inspect(|device| device.give_back_marker(self.marker.clone()));
    }
}

/// Waits until each has reached its value, or `any` one has.
pub fn wait(device: &Device, wanted: &[(&Signal, u64)], any: bool, timeout: Duration) -> Result {
    let is_met = |&(signal, value): &(&Signal, u64)| signal.load() >= value;
    let is_over = || if any { wanted.is_empty() || wanted.iter().any(is_met) } else { wanted.iter().all(is_met) };
    if is_over() {
        return Ok(());
    }
    let deadline = Instant::now().checked_add(timeout);
    if any && wanted.len() > 1 {
        let signals = Vec::from_iter(wanted.iter().take(MAX_WATCHED).map(|&(signal, _)| signal));
        let slice = if wanted.len() > MAX_WATCHED { UNWATCHED_SLICE } else { SLICE };
        return wait_until(device, &signals, deadline, slice, is_over);
    }
    wanted.iter().try_for_each(|each| wait_until(device, &[each.0], deadline, SLICE, || is_met(each)))
}

/// `is_over` may change when one of the signals does.
pub fn wait_until(
    device: &Device,
    signals: &[&Signal],
    deadline: Option<Instant>,
    slice: Duration,
    is_over: impl Fn() -> bool,
) -> Result {
    let (one, several);
    let events = if let [signal] = signals {
        one = [signal.shared().event()];
        &one[..]
    } else {
        several = Vec::from_iter(signals.iter().map(|signal| signal.shared().event()));
        &several
    };
    let has_failed = |signal: &&Signal| signal.shared().poll_with(|_| false).is_some();
    while !is_over() {
        device.check_alive()?;
        device.note_wait();
        let now = Instant::now();
        if deadline.is_some_and(|deadline| now >= deadline) {
            return Err(vk::Result::TIMEOUT);
        }
        let end = deadline.map_or(now + slice, |deadline| deadline.min(now + slice));
        let poll = || (is_over() || signals.iter().any(has_failed)).then_some(());
        let _: std::result::Result<(), Unmet> = gpufs_shm::wait_until(events, Some(end), device.library().gone(), poll);

        if let Some(Err(cause)) =
            signals.iter().find_map(|signal| signal.shared().poll_with(|_| false)).filter(|_| !is_over())
        {
            return Err(device.lose(cause));
        }
    }
    Ok(())
}

pub fn create_fence(device: Handle<Device>, info: &vk::FenceCreateInfo, _: Unused, out: Out<Handle<Signal>>) -> Result {
    create(out, Signal::create(device, info.flags.contains(vk::FenceCreateFlags::SIGNALED).into())?)
}

pub fn reset_fences(_: Unused, count: u32, fences: *const &Signal) -> Result {
    // SAFETY: it is the program's counted array.
    unsafe { items(fences, count) }.iter().for_each(|fence| {
        fence.promised.store(0, SeqCst);
        fence.store(0);
    });
    Ok(())
}

pub fn get_fence_status(device: &Device, fence: &Signal) -> Result {
    fence.poll(device, 1).map_err(|code| if code == vk::Result::TIMEOUT { vk::Result::NOT_READY } else { code })
}

pub fn wait_for_fences(device: &Device, count: u32, fences: *const &Signal, all: vk::Bool32, nanos: u64) -> Result {
    // SAFETY: it is the program's counted array.
    match unsafe { items(fences, count) } {
        [fence] => wait(device, &[(fence, 1)], false, Duration::from_nanos(nanos)),
        fences => wait(
            device,
            &Vec::from_iter(fences.iter().map(|&fence| (fence, 1))),
            all == vk::FALSE,
            Duration::from_nanos(nanos),
        ),
    }
}

pub fn create_semaphore(
    device: Handle<Device>,
    info: &vk::SemaphoreCreateInfo,
    _: Unused,
    out: Out<Handle<Signal>>,
) -> Result {
    let timeline =
        extension::<vk::SemaphoreTypeCreateInfo>(info).filter(|it| it.semaphore_type == vk::SemaphoreType::TIMELINE);
    let mut semaphore = Signal::create(device, timeline.map_or(0, |timeline| timeline.initial_value))?;
    semaphore.is_binary = timeline.is_none();
    create(out, semaphore)
}

pub fn get_semaphore_counter_value(device: &Device, semaphore: &Signal, out: Out<u64>) -> Result {
    let outcome = semaphore.poll(device, semaphore.load().saturating_add(1));
    out.write(semaphore.load());
    outcome.or_else(|code| if code == vk::Result::TIMEOUT { Ok(()) } else { Err(code) })
}

pub fn wait_semaphores(device: &Device, info: &vk::SemaphoreWaitInfo, nanos: u64) -> Result {
    // SAFETY: these are the program's counted arrays.
    let (semaphores, values) = unsafe {
        (items(info.p_semaphores.cast::<&Signal>(), info.semaphore_count), items(info.p_values, info.semaphore_count))
    };
    let wanted = Vec::from_iter(semaphores.iter().copied().zip(values.iter().copied()));
    wait(device, &wanted, info.flags.contains(vk::SemaphoreWaitFlags::ANY), Duration::from_nanos(nanos))
}

pub fn signal_semaphore(device: &Device, info: &vk::SemaphoreSignalInfo) -> Result {
    // SAFETY: it is the program's handle.
    unsafe { Handle::<Signal>::of(info.semaphore) }.store(info.value);
    // A failure has lost the device, which this command may not say.
    let _ = device.submit_deferred();
    Ok(())
}

pub fn create_event(device: Handle<Device>, _: Unused, _: Unused, out: Out<Handle<Signal>>) -> Result {
    create(out, Signal::create(device, 0)?)
}

pub fn get_event_status(device: &Device, event: &Signal) -> vk::Result {
    match event.load() {
        0 => device.check_alive().err().unwrap_or(vk::Result::EVENT_RESET),
        _ => vk::Result::EVENT_SET,
    }
}

pub fn set_event(device: &Device, event: &Signal) -> Result {
    event.store(1);
    // As for a semaphore.
    let _ = device.submit_deferred();
    Ok(())
}

pub fn reset_event(_: Unused, event: &Signal) -> Result {
    event.store(0);
    Ok(())
}
