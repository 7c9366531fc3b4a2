//! A queue that is reached by its file. Submitting does not wait for the server, so a chain of work and the wait for
//! its end are one round trip.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::time::Duration;

use crate::client::{Cancel, File, Step};
use parking_lot::Mutex;

use super::Packet;
use crate::error::Outcome;
use crate::{Condition, Error, ErrorKind, Marker, Result};

pub struct Remote {
    file: Box<dyn File>,
    ring_packets: u64,
    progress: Mutex<Progress>,
    /// Once it is known to have stopped, the server is asked each time, and gives the reason.
    has_stopped: OnceLock<()>,
}

/// A write that is sent ahead must not block, so it has to be known that the ring has room.
#[derive(Default)]
struct Progress {
    packets_sent: u64,
    packets_done: u64,
    chunks_done: u64,
    /// For each later chunk, what `packets_sent` was after it.
    ends: VecDeque<u64>,
}

impl Remote {
    pub fn new(file: Box<dyn File>, ring_packets: u32) -> Self {
        Self { file, ring_packets: ring_packets.into(), progress: Mutex::default(), has_stopped: OnceLock::new() }
    }

    /// How many chunks are known to have completed.
    pub fn completed(&self) -> u64 {
        self.progress.lock().chunks_done
    }

    pub fn note_stop(&self) {
        self.has_stopped.get_or_init(|| ());
    }

    /// One thread at a time calls this.
    pub fn send_chunk(&self, kernargs: Step, packets: &[Packet]) -> Result<()> {
        let steps = [kernargs, self.step(packets)];
        let steps = &steps[usize::from(kernargs.data.is_empty())..];
        let mut progress = self.progress.lock();
        progress.packets_sent += packets.len() as u64;
        let end = progress.packets_sent;
        if end - progress.packets_done <= self.ring_packets && self.has_stopped.get().is_none() {
            // Under the lock, so that raw packets cannot take the room first.
            self.noted(self.file.post(steps).lift())?;
        } else {
            parking_lot::MutexGuard::unlocked(&mut progress, || self.send_and_wait(steps))?;
        }
        progress.ends.push_back(end);
        Ok(())
    }

    pub fn send_packets(&self, packets: &[Packet]) -> Result<()> {
        self.progress.lock().packets_sent += packets.len() as u64;
        // A 9P message must hold whole packets, and 64 KiB of them fit in any that our server agrees to.
        packets.chunks(1024).try_for_each(|part| self.send_and_wait(&[self.step(part)]))
    }

    /// `condition` says that so many chunks have completed.
    pub fn await_chunks(
        &self,
        chunks: u64,
        countdown: &Marker,
        condition: Condition,
        timeout: Option<Duration>,
    ) -> Result<()> {
        if self.completed() >= chunks {
            return Ok(());
        }
        // The empty write fails if one that was sent ahead did, and then those chunks will never complete.
        let (probe, gone) = ([self.step(&[])], &countdown.object().session.gone);
        match countdown.wait_by_file(&probe, condition, timeout, gone) {
            Err(error) if error.kind() != ErrorKind::TimedOut => {
                self.note_stop();
                // Earlier chunks still count.
                countdown.wait(condition, Some(Duration::ZERO)).or(Err(error))?;
            }
            outcome => outcome?,
        }
        let mut progress = self.progress.lock();
        while progress.chunks_done < chunks
            && let Some(end) = progress.ends.pop_front()
        {
            (progress.chunks_done, progress.packets_done) = (progress.chunks_done + 1, end);
        }
        Ok(())
    }

    fn send_and_wait(&self, steps: &[Step]) -> Result<()> {
        self.noted(self.file.converse(steps, &Cancel::new()).map(drop).lift())
    }

    fn noted(&self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(Error::of_queue).inspect_err(|_| self.note_stop())
    }

    fn step<'a>(&'a self, packets: &'a [Packet]) -> Step<'a> {
        Step { file: &*self.file, offset: 0, data: packets.as_flattened() }
    }
}
