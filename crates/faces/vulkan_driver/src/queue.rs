//! Queues.
//!
//! The library's submit blocks while its queue is full. That must not last until the program signals something, so a
//! submission stays here until each signal that it waits for has been submitted too.
//!
//! Across a network, all of a device's queues are one channel. What it has been sent runs in that order, so a wait needs
//! no packet. The rest of a submission stays here while it waits for an event that nothing has set.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use ash::vk;
use gpufs_library::raw::{Channel, Context, Memory, Signalling};
use parking_lot::Mutex;

use crate::abi::{Handle, LoaderData, extension, items};
use crate::command::{CommandBuffer, Submission};
use crate::device::Device;
use crate::error::Result;
use crate::findings::{CheckedQueue, send_dispatches};
use crate::physical::PhysicalDevice;
use crate::sync::{self, Signal};

const RING_PACKETS: u32 = 8192;

#[repr(C)]
pub struct Queue {
    loader: LoaderData,
    device: Weak<Device>,
    sink: Sink,
    state: Mutex<State>,
    /// Room for the first workgroup of a dispatch.
    base: Memory,
    /// It counts the waits for the queue to be idle, as they end.
    idle: Arc<Signal>,
    idle_waits: AtomicU64,
}

enum Sink {
    Direct(Box<gpufs_library::Queue>),
    Checked(CheckedQueue),
    Remote(Arc<Channel>),
}

#[derive(Default)]
struct State {
    deferred: VecDeque<Entry>,
    /// The last that was sent, for its memory.
    spare: Entry,
}

/// One `VkSubmitInfo`.
#[derive(Default)]
struct Entry {
    submission: Submission,
    waits: Vec<(Arc<Signal>, u64)>,
    signals: Vec<(Arc<Signal>, u64)>,
    /// Whether the program is to wait for the queue to be idle, which it is never told early.
    is_for_idle: bool,
}

impl Entry {
    fn is_ready(&self) -> bool {
        self.waits.iter().all(|(semaphore, value)| semaphore.is_promised(*value))
    }

    /// Whether its commands are uploads and then signals, and nothing else.
    fn only_uploads(&self) -> bool {
        let Submission { batch, uploads, .. } = &self.submission;
        !self.is_for_idle && batch.commands() == uploads.len() + self.signals.len()
    }

    fn wait(&mut self, queue: &Queue, semaphore: Handle<Signal>, given: u64) {
        let value = semaphore.value_to_await(given);
        if semaphore.load() < value {
            if !matches!(queue.sink, Sink::Remote(_)) {
                self.submission.batch.raw(semaphore.wait_packet(value), &[]);
            }
            self.submission.is_deferred |= !semaphore.is_promised(value);
            self.waits.push((semaphore.share(), value));
        }
    }

    fn signal(&mut self, signal: Arc<Signal>, value: u64) {
        self.submission.batch.raw(signal.set_packet(value), &[]);
        self.signals.push((signal, value));
    }
}

impl Queue {
    pub fn new(physical: &Arc<PhysicalDevice>, context: &Context) -> gpufs_library::Result<Self> {
        let sink = match context {
            Context::Remote(channel) => Sink::Remote(channel.clone()),
            Context::Mapped(_) if physical.is_checker() => Sink::Checked(CheckedQueue::start(physical.clone())?),
            Context::Mapped(library) => Sink::Direct(library.overlapping_queue(RING_PACKETS)?.into()),
        };
        let base = context.allocate(size_of::<[u32; 4]>(), false, false)?;
        let idle = Arc::new(Signal::new(context.marker()?, 0, Weak::new()));
        let (loader, device, state, idle_waits) = Default::default();
        Ok(Self { loader, device, sink, state, base, idle, idle_waits })
    }

    pub fn of(self, device: Weak<Device>) -> Self {
        Self { device, ..self }
    }

    /// Why it has stopped, if it has. It makes no system call.
    pub fn failure(&self) -> Option<gpufs_library::Error> {
        match &self.sink {
            Sink::Direct(queue) => queue.failure(),
            Sink::Checked(queue) => queue.failure(),
            Sink::Remote(channel) => channel.failure(),
        }
    }

    /// Whether it is mapped, and all that it was sent has completed.
    pub fn is_idle(&self) -> bool {
        matches!(&self.sink, Sink::Direct(queue) if queue.is_idle())
    }

    /// Lets go of memory that only completed commands keep alive.
    pub fn retire(&self) {
        if let Sink::Direct(queue) = &self.sink {
            queue.retire();
        }
    }

    fn device(&self) -> Arc<Device> {
        self.device.upgrade().expect("a queue is used only while its device lives")
    }

    /// `fill` adds the waits, the commands and the signals, in that order.
    fn submit(&self, device: &Device, fill: impl FnOnce(&mut Entry) -> Result) -> Result {
        device.check_alive()?;
        let mut state = self.state.lock();
        let mut entry = std::mem::take(&mut state.spare);
        device.submits.fetch_add(1, Relaxed);
        entry.submission.is_deferred = !state.deferred.is_empty();
        fill(&mut entry)?;
        if state.deferred.is_empty() && entry.is_ready() && self.send(device, &mut entry)? {
            state.spare = entry;
        } else {
            state.deferred.push_back(entry);
            device.deferred.fetch_add(1, SeqCst);
        }
        drop(state);
        device.submit_deferred()
    }

    /// Says whether it sent any.
    pub fn submit_deferred(&self, device: &Device) -> Result<bool> {
        let (mut state, mut any) = (self.state.lock(), false);
        while let Some(entry) = state.deferred.front_mut().filter(|entry| entry.is_ready()) {
            let left = entry.submission.len();
            if !self.send(device, entry)? {
                return Ok(any || entry.submission.len() < left);
            }
            state.deferred.pop_front();
            device.deferred.fetch_sub(1, SeqCst);
            any = true;
        }
        Ok(any)
    }

    /// Says whether it sent all, which leaves the entry empty.
    fn send(&self, device: &Device, entry: &mut Entry) -> Result<bool> {
        match &self.sink {
            Sink::Direct(queue) => match &device.uploads {
                Some(uploads)
                    if entry.only_uploads() && uploads.hold(&entry.submission.uploads, || device.is_idle()) =>
                {
                    entry.signals.iter().for_each(|(signal, value)| signal.store(*value));
                    Ok(())
                }
                Some(uploads) => uploads.submit(queue, &entry.submission.batch),
                None => queue.submit(&entry.submission.batch).map(drop),
            }
            .map_err(|cause| device.lose(cause))?,
            Sink::Checked(queue) => queue.submit(std::mem::take(&mut entry.submission)),
            Sink::Remote(channel) => {
                let Entry { submission, is_for_idle, .. } = entry;
                let signalling = if *is_for_idle { Signalling::AtCompletion } else { Signalling::Early };
                let send = || {
                    Ok(send_dispatches(&device.physical, channel, submission)?
                        && channel.submit(&mut submission.batch, signalling)?)
                };
                if !send().map_err(|cause: gpufs_library::Error| device.lose(cause))? {
                    return Ok(false);
                }
            }
        }
        entry.submission.batch.clear();
        entry.submission.kept.clear();
        entry.submission.uploads.clear();
        entry.waits.clear();
        entry.is_for_idle = false;
        entry.signals.drain(..).for_each(|(signal, value)| signal.promise(value));
        Ok(true)
    }

    fn add(&self, entry: &mut Entry, commands: &CommandBuffer) -> Result {
        let recording = commands.recording.lock();
        if recording.has_failed {
            return Err(self.device().lose("the program submits a command buffer that failed to record"));
        }
        recording.submit(&mut entry.submission, self.base.address());
        Ok(())
    }

    /// Gives a signal, and the value that it has once all that has been submitted so far has completed.
    pub fn signal_when_idle(&self, device: &Device) -> Result<(&Signal, u64)> {
        let mut value = 0;
        self.submit(device, |entry| {
            value = self.idle_waits.fetch_add(1, SeqCst) + 1;
            entry.signal(self.idle.clone(), value);
            entry.is_for_idle = true;
            Ok(())
        })?;
        Ok((&self.idle, value))
    }

    /// The fence goes with the last of them, or alone.
    fn submit_all<I>(
        &self,
        infos: &[I],
        fence: Option<Handle<Signal>>,
        fill: impl Fn(&I, &mut Entry) -> Result,
    ) -> Result {
        let device = self.device();
        let (last, others) = infos.split_last().map_or((None, infos), |(last, others)| (Some(last), others));
        others.iter().try_for_each(|info| self.submit(&device, |entry| fill(info, entry)))?;
        self.submit(&device, |entry| {
            last.map_or(Ok(()), |info| fill(info, entry))?;
            fence.into_iter().for_each(|fence| entry.signal(fence.share(), 1));
            Ok(())
        })
    }
}

pub fn queue_submit(queue: &Queue, count: u32, infos: *const vk::SubmitInfo, fence: Option<Handle<Signal>>) -> Result {
    // SAFETY: these are the program's counted arrays, of its handles.
    unsafe {
        queue.submit_all(items(infos, count), fence, |info, entry| {
            let values = extension::<vk::TimelineSemaphoreSubmitInfo>(info).copied().unwrap_or_default();
            let with_values = |semaphores: *const vk::Semaphore, count, values, value_count| {
                let values = items(values, value_count).iter().copied().chain(std::iter::repeat(0));
                items(semaphores.cast::<Handle<Signal>>(), count).iter().copied().zip(values)
            };
            with_values(
                info.p_wait_semaphores,
                info.wait_semaphore_count,
                values.p_wait_semaphore_values,
                values.wait_semaphore_value_count,
            )
            .for_each(|(semaphore, value)| entry.wait(queue, semaphore, value));
            let buffers = items(info.p_command_buffers.cast::<&CommandBuffer>(), info.command_buffer_count);
            buffers.iter().try_for_each(|commands| queue.add(entry, commands))?;
            with_values(
                info.p_signal_semaphores,
                info.signal_semaphore_count,
                values.p_signal_semaphore_values,
                values.signal_semaphore_value_count,
            )
            .for_each(|(semaphore, value)| entry.signal(semaphore.share(), semaphore.value_to_signal(value)));
            Ok(())
        })
    }
}

pub fn queue_submit2(
    queue: &Queue,
    count: u32,
    infos: *const vk::SubmitInfo2,
    fence: Option<Handle<Signal>>,
) -> Result {
    // SAFETY: these are the program's counted arrays, with its handles.
    unsafe {
        queue.submit_all(items(infos, count), fence, |info, entry| {
            for wait in items(info.p_wait_semaphore_infos, info.wait_semaphore_info_count) {
                entry.wait(queue, Handle::of(wait.semaphore), wait.value);
            }
            for commands in items(info.p_command_buffer_infos, info.command_buffer_info_count) {
                queue.add(entry, &Handle::of(commands.command_buffer))?;
            }
            for signal in items(info.p_signal_semaphore_infos, info.signal_semaphore_info_count) {
                let semaphore = Handle::<Signal>::of(signal.semaphore);
                entry.signal(semaphore.share(), semaphore.value_to_signal(signal.value));
            }
            Ok(())
        })
    }
}

pub fn queue_wait_idle(queue: &Queue) -> Result {
    let device = queue.device();
    sync::wait(&device, &[queue.signal_when_idle(&device)?], false, Duration::MAX)
}
