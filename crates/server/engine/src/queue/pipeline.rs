//! Packets between launch and completion: gathered into batches, run by the device, and completed in order.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::fence;
use std::thread;
use std::time::{Duration, Instant};

use gpufs_shm::Marker;

use super::Control;
use crate::Port;
use crate::clock::{Subject, Timer};
use crate::error::{Error, Result};
use crate::run::{self, Work};

/// Enough that the device has the next batch at hand when it ends one.
const MAX_IN_FLIGHT: usize = 3;
/// The same where packets overlap, whose batches are smaller.
const MAX_OVERLAPPING: usize = 8;
/// The most commands in such a batch, so that the GPU starts on a long submit while the rest is prepared. It is a constant,
/// so that the same work is cut the same way each time, and the device can use its command buffers again.
const OVERLAPPING_BATCH: usize = 32;
/// Such a queue looks out for more work on a GPU for half as long as it has just been busy, within these bounds, and then
/// sleeps. Waking takes as long as many dispatches.
const LINGER: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(10)];
/// Bounds the packets in a batch, which need not have commands.
const MAX_BATCH_PACKETS: u64 = 1024;

/// What a packet does to a marker when it completes.
pub struct Signal {
    pub marker: Arc<Marker>,
    /// With none, it subtracts 1.
    pub value: Option<i64>,
}

/// The device failed at one of these packets.
pub struct Failure {
    pub packets: Range<u64>,
    pub cause: Error,
}

#[derive(Default)]
struct Batch {
    packets: Range<u64>,
    work: run::Batch,
    signals: Vec<Signal>,
    /// The bus addresses that it may write.
    written: Vec<Range<u64>>,
}

pub struct Pipeline<'a> {
    port: Arc<Port>,
    pub timer: Timer,
    control: &'a Control,
    batch_limit: usize,
    open: Batch,
    /// Oldest first. A batch that failed stays, for `abandon`.
    in_flight: VecDeque<Batch>,
    /// Completed, and kept for their allocations.
    spare: Vec<Batch>,
    /// Since when it has had work in flight. Only a queue that lingers keeps this.
    busy_since: Option<Instant>,
}

impl<'a> Pipeline<'a> {
    pub fn new(subject: Subject, port: &Arc<Port>, control: &'a Control) -> Self {
        let (port, timer) = (port.clone(), port.clock.timer(subject, &control.cancel));
        let (open, in_flight, spare, busy_since) = Default::default();
        let batch_limit = port.context.batch_limit().min(if control.overlaps { OVERLAPPING_BATCH } else { usize::MAX });
        Self { batch_limit, port, timer, control, open, in_flight, spare, busy_since }
    }

    /// Whether a packet that has not completed may write any of these bus addresses.
    pub fn may_write(&self, addresses: Range<u64>) -> bool {
        let overlaps = |written: &Range<u64>| written.start < addresses.end && addresses.start < written.end;
        self.batches().any(|batch| batch.written.iter().any(overlaps))
    }

    /// Whether a packet that has not completed will change the marker.
    pub fn will_change(&self, marker: &Arc<Marker>) -> bool {
        self.batches().any(|batch| batch.signals.iter().any(|signal| Arc::ptr_eq(&signal.marker, marker)))
    }

    /// Takes the next packet, and empties `written` and `signals` unless it fails first.
    pub fn add(
        &mut self,
        work: Option<Work>,
        written: &mut Vec<Range<u64>>,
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
        for written in written.drain(..) {
            // Packets in a row mostly write the same few buffers.
            if !open.written.iter().rev().take(8).any(|known| *known == written) {
                open.written.push(written);
            }
        }
        if let Some(work) = work {
            open.work.push(work);
        }

        if self.batch_limit == 1 {
            self.drain()
        } else if open.work.len() >= self.batch_limit || open.packets.end - open.packets.start >= MAX_BATCH_PACKETS {
            self.submit()
        } else {
            Ok(())
        }
    }

    /// How many commands the open batch has.
    pub fn gathered(&self) -> usize {
        self.open.work.len()
    }

    /// Hands the open batch to the device.
    pub fn submit(&mut self) -> Result<(), Failure> {
        if self.open.packets.is_empty() {
            return Ok(());
        }
        // A staged batch is copied in now and back when it is waited for, so nothing may overlap it.
        let is_staged = self.open.work.close();
        let most = if self.control.overlaps { MAX_OVERLAPPING } else { MAX_IN_FLIGHT };
        self.complete_down_to(if is_staged { 0 } else { most - 1 })?;
        if let Err(cause) = self.open.work.submit(&self.port, &self.timer) {
            return self.complete_down_to(0).and(Err(Failure { packets: self.open.packets.clone(), cause }));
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

    /// For a queue with no packet at hand. It completes the oldest batch, unless it finds that it `has_more` packets
    /// first. False says that there is nothing to do but sleep.
    pub fn idle(&mut self, has_more: &dyn Fn() -> bool) -> Result<bool, Failure> {
        self.submit()?;
        match self.in_flight.front_mut() {
            _ if !self.control.overlaps => self.complete_oldest(),
            Some(batch) => {
                self.busy_since.get_or_insert_with(Instant::now);
                Ok(!batch.work.poll_unless(has_more) || self.complete_oldest()?)
            }
            None => {
                let (start, [least, most]) = (Instant::now(), LINGER);
                let time = self.busy_since.take().map_or(least, |since| ((start - since) / 2).clamp(least, most));
                while self.port.device.is_gpu() && start.elapsed() < time && !has_more() {
                    thread::yield_now();
                }
                Ok(has_more())
            }
        }
    }

    /// Completes the oldest batch if it has any of the queue's first `packets`, and says whether it had.
    pub fn complete_towards(&mut self, packets: u64) -> Result<bool, Failure> {
        if packets > self.open.packets.start {
            self.submit()?;
        }
        Ok(self.in_flight.front().is_some_and(|oldest| oldest.packets.start < packets) && self.complete_oldest()?)
    }

    /// Goes on after a failure, as if all packets so far had completed. They have no signals, and none is under way.
    pub fn forgive(&mut self) {
        let end = self.open.packets.end;
        self.in_flight.clear();
        self.open = Batch { packets: end..end, ..Batch::default() };
        self.control.completed.store(end, Relaxed);
    }

    /// Waits for the oldest batch and completes its packets. Returns false if none is in flight.
    fn complete_oldest(&mut self) -> Result<bool, Failure> {
        let Some(batch) = self.in_flight.front_mut() else { return Ok(false) };
        batch.work.wait(&self.timer).map_err(|cause| Failure { packets: batch.packets.clone(), cause })?;
        // A client may poll what a later packet writes, such as a flag, and must then find what these wrote.
        fence(Release);
        // Whoever sees a signal must find the counts up to date, and the buffers and shaders free.
        self.control.completed.store(batch.packets.end, Relaxed);
        for Signal { marker, value } in batch.signals.drain(..) {
            match value {
                Some(value) => marker.store(value),
                None => marker.subtract(1),
            }
        }
        batch.written.clear();
        self.spare.extend(self.in_flight.pop_front());
        Ok(true)
    }

    /// Waits until the device has let go of the cancelled batches, and returns the markers that they were to change.
    pub fn abandon(self) -> Vec<Arc<Marker>> {
        let mut markers = Vec::new();
        for mut batch in self.in_flight.into_iter().chain([self.open]) {
            let _outcome = batch.work.wait(&self.timer);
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
