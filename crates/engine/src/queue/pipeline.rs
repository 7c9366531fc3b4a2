//! Packets between launch and completion: gathered into batches, run by the device, and completed in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use gpufs_device::{Command, Submission};
use gpufs_shm::Marker;

use super::Control;
use super::translate::Footprint;
use crate::Port;
use crate::clock::Timer;
use crate::error::{Error, Result};
use crate::kernel::Kernel;
use crate::staging::{Notice, StagedBatch};

/// Enough that the device has the next batch at hand when it ends one.
const MAX_IN_FLIGHT: usize = 3;
/// Bounds the packets in a batch, which need not have commands.
const MAX_BATCH_PACKETS: u64 = 1024;

/// What a packet does to a marker when it completes.
pub struct Signal {
    pub marker: Arc<Marker>,
    /// With none, it subtracts 1.
    pub value: Option<i64>,
}

/// A dispatch, listed among its shader's runs so that stopping or deleting the shader ends it.
pub struct Run {
    kernel: Arc<Kernel>,
    id: u64,
}

/// The device failed at one of these packets.
pub struct Failure {
    pub packets: Range<u64>,
    pub cause: Error,
}

#[derive(Default)]
struct Batch {
    packets: Range<u64>,
    /// One for each command.
    runs: Vec<Option<Run>>,
    signals: Vec<Signal>,
    footprint: Footprint,
    notice: Notice,
    submission: Option<Box<dyn Submission>>,
}

pub struct Pipeline<'a> {
    port: Arc<Port>,
    pub timer: Timer,
    control: &'a Control,
    batch_limit: usize,
    open: Batch,
    /// Those of `open`.
    commands: Vec<Command>,
    /// Oldest first. A batch that failed stays, for `abandon`.
    in_flight: VecDeque<Batch>,
    /// Completed, and kept for their allocations.
    spare: Vec<Batch>,
}

impl Run {
    pub fn begin(kernel: Arc<Kernel>, control: &Control) -> Result<Run> {
        let run = Run { id: kernel.shader.header.activity.enter(control.cancel.clone()), kernel };
        if run.kernel.shader.is_deleted() { Err(Error::NoKernel(run.kernel.handle)) } else { Ok(run) }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.kernel.shader.header.activity.leave(self.id);
    }
}

impl<'a> Pipeline<'a> {
    pub fn new(port: &Arc<Port>, control: &'a Control) -> Self {
        let (port, timer) = (port.clone(), port.clock.timer(&control.cancel));
        let (batch_limit, open, commands, in_flight, spare) =
            (port.context.batch_limit(), Batch::default(), Vec::new(), VecDeque::new(), Vec::new());
        Self { port, timer, control, batch_limit, open, commands, in_flight, spare }
    }

    /// Whether a packet that has not completed may write any of these bus addresses.
    pub fn may_write(&self, addresses: Range<u64>) -> bool {
        let overlaps = |written: &Range<u64>| written.start < addresses.end && addresses.start < written.end;
        self.batches().any(|batch| batch.footprint.written.iter().any(overlaps))
    }

    /// Whether a packet that has not completed will change the marker.
    pub fn will_change(&self, marker: &Arc<Marker>) -> bool {
        self.batches().any(|batch| batch.signals.iter().any(|signal| Arc::ptr_eq(&signal.marker, marker)))
    }

    /// Takes the next packet, and empties `signals` unless it fails first.
    pub fn add(
        &mut self,
        work: Option<(Command, Option<Run>)>,
        footprint: &Footprint,
        signals: &mut Vec<Signal>,
    ) -> Result<(), Failure> {
        // A batch completes as a whole, so it ends where a signal would have to wait for unrelated work.
        let counts_down = |signal: &Signal| matches!(&signals[..], [next] if next.value.is_none() && Arc::ptr_eq(&next.marker, &signal.marker));
        if work.is_some() && self.open.signals.last().is_some_and(|last| !counts_down(last)) {
            self.submit()?;
        }
        let open = &mut self.open;
        open.packets.end += 1;
        open.signals.append(signals);
        for written in &footprint.written {
            // Packets in a row mostly write the same few buffers.
            if !open.footprint.written.iter().rev().take(8).any(|known| known == written) {
                open.footprint.written.push(written.clone());
            }
        }
        if let Some((command, run)) = work {
            self.commands.push(command);
            open.runs.push(run);
        }
        if self.batch_limit == 1 {
            self.drain()
        } else if self.commands.len() >= self.batch_limit || open.packets.end - open.packets.start >= MAX_BATCH_PACKETS
        {
            self.submit()
        } else {
            Ok(())
        }
    }

    /// Hands the open batch to the device.
    pub fn submit(&mut self) -> Result<(), Failure> {
        if self.open.packets.is_empty() {
            return Ok(());
        }
        // A staged batch is copied in now and back when it is waited for, so nothing may overlap it.
        let entry = |index: usize| Some(self.open.runs[index].as_ref()?.kernel.entry());
        let staged = StagedBatch::of(&mut self.commands, entry, &self.open.notice);
        let is_staged = staged.is_some();
        self.complete_down_to(if is_staged { 0 } else { MAX_IN_FLIGHT - 1 })?;
        if !self.commands.is_empty() {
            let commands = std::mem::take(&mut self.commands);
            let submitted = self.timer.time(commands.len(), || match staged {
                Some(staged) => staged.submit(&self.port, commands, &self.control.cancel),
                None => self.port.context.submit(commands, &self.control.cancel),
            });
            match submitted {
                Ok(submission) => self.open.submission = Some(submission),
                Err(cause) => return self.complete_down_to(0).and(Err(self.open.failure(cause))),
            }
        }
        let next =
            Batch { packets: self.open.packets.end..self.open.packets.end, ..self.spare.pop().unwrap_or_default() };
        self.in_flight.push_back(std::mem::replace(&mut self.open, next));
        if is_staged { self.complete_down_to(0) } else { Ok(()) }
    }

    /// Returns when every packet so far has completed.
    pub fn drain(&mut self) -> Result<(), Failure> {
        self.submit()?;
        self.complete_down_to(0)
    }

    /// Waits for the oldest batch and completes its packets. Returns false if none is in flight.
    pub fn complete_oldest(&mut self) -> Result<bool, Failure> {
        let Some(batch) = self.in_flight.front_mut() else { return Ok(false) };
        if let Some(submission) = batch.submission.take() {
            let times = self.timer.time(batch.runs.len(), || submission.wait());
            batch.runs.iter().flatten().for_each(|run| run.kernel.shader.collect_log(&*run.kernel.code));
            let times = times.map_err(|cause| batch.failure(cause))?;
            self.timer.count(&times);
            for (run, time) in batch.runs.drain(..).zip(times) {
                run.inspect(|run| run.kernel.shader.record_run(time));
            }
        }
        // Whoever sees a signal must find the counts up to date, and the buffers and shaders free.
        self.control.completed.store(batch.packets.end, Relaxed);
        for Signal { marker, value } in batch.signals.drain(..) {
            match value {
                Some(value) => marker.store(value),
                None => marker.subtract(1),
            }
        }
        batch.footprint.written.clear();
        batch.notice.withdraw();
        self.spare.extend(self.in_flight.pop_front());
        Ok(true)
    }

    /// Waits until the device has let go of the cancelled batches, and returns the markers that they were to change.
    pub fn abandon(self) -> Vec<Arc<Marker>> {
        let mut markers = Vec::new();
        for batch in self.in_flight.into_iter().chain([self.open]) {
            let _outcome = batch.submission.map(Submission::wait);
            markers.extend(batch.signals.into_iter().map(|signal| signal.marker));
        }
        markers
    }

    fn complete_down_to(&mut self, count: usize) -> Result<(), Failure> {
        while self.in_flight.len() > count {
            self.complete_oldest()?;
        }
        Ok(())
    }

    fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.in_flight.iter().chain([&self.open])
    }
}

impl Batch {
    fn failure(&self, cause: Error) -> Failure {
        Failure { packets: self.packets.clone(), cause }
    }
}
