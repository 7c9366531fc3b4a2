//! What the threads of a stream share: why one stops, the time left after Ctrl-C, and the figures.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use gpufs_library::Frame;
use nix::time::{ClockId, clock_gettime};
use parking_lot::Mutex;

use crate::run::failure::{Failure, counted};

/// How long a wait goes on before it looks around.
pub const TICK: Duration = Duration::from_millis(50);
/// Ctrl-C reaches a whole pipeline at once. For this long, input is still taken from those who are ending too.
const GRACE: Duration = Duration::from_millis(500);
/// More than the two rings of a process hold.
const MAX_FRAMES_UNDER_WAY: usize = 256;

/// Why a thread stops before its input has ended.
pub enum Halt {
    Failed(Failure),
    /// Another process has had enough, which is no failure.
    Left(String),
    /// Ctrl-C, or the stop of another thread. Either is reported elsewhere.
    Silent,
}

pub type Flow<T = ()> = Result<T, Halt>;

impl<E: Into<Failure>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

#[derive(Default)]
pub struct Control {
    /// When frames began to flow.
    pub started: OnceLock<Instant>,
    pub interrupted: OnceLock<Instant>,
    /// The tags of Y4M frames that a ring has no room for, by the frame's number.
    frame_tags: Mutex<BTreeMap<u64, Vec<u8>>>,
    /// Since the start, and since the last report.
    tallies: Mutex<[Tally; 2]>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    frames: u64,
    dropped: u64,
    /// Of those, before they came to this process.
    upstream: u64,
    /// How many frames had a time of capture, and their latencies.
    timed: u64,
    total: Duration,
    worst: Duration,
}

impl Control {
    pub fn is_out_of_time(&self) -> bool {
        self.interrupted.get().is_some_and(|at| at.elapsed() >= GRACE)
    }

    pub fn keep_frame_tags(&self, frame: &Frame, tags: Vec<u8>) {
        let mut kept = self.frame_tags.lock();
        kept.insert(frame.number, tags);
        if kept.len() > MAX_FRAMES_UNDER_WAY {
            kept.pop_first();
        }
    }

    pub fn take_frame_tags(&self, frame: &Frame) -> Vec<u8> {
        self.frame_tags.lock().remove(&frame.number).unwrap_or_default()
    }

    pub fn delivered(&self, frame: &Frame) {
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(Duration::ZERO, Duration::from);
        let latency = now.checked_sub(Duration::from_nanos(frame.captured_ns)).filter(|_| frame.captured_ns > 0);
        for tally in &mut *self.tallies.lock() {
            tally.frames += 1;
            if let Some(latency) = latency {
                (tally.timed, tally.total) = (tally.timed + 1, tally.total.saturating_add(latency));
                tally.worst = tally.worst.max(latency);
            }
        }
    }

    pub fn dropped(&self) {
        let total = &mut self.tallies.lock()[0];
        total.dropped = total.dropped.saturating_add(1);
    }

    pub fn dropped_upstream(&self, frames: u64) {
        let total = &mut self.tallies.lock()[0];
        (total.dropped, total.upstream) = (total.dropped.saturating_add(frames), total.upstream.saturating_add(frames));
    }

    pub fn frames(&self) -> u64 {
        self.tallies.lock()[0].frames
    }

    /// The counts so far, with the rate and the latency of the last `period`, or else of the whole stream.
    pub fn report(&self, period: Option<Duration>) -> String {
        let [total, recent] = &mut *self.tallies.lock();
        let (span, tally) = match period {
            Some(period) => (period, std::mem::take(recent)),
            None => (self.started.get().map_or(Duration::ZERO, Instant::elapsed), *total),
        };
        let mut line = format!("{}, {} dropped", counted(total.frames, "frame"), total.dropped);
        if total.upstream > 0 {
            line += &format!(" ({} upstream)", total.upstream);
        }
        line += &format!(", {:.1} a second", tally.frames as f64 / span.as_secs_f64().max(1e-9));
        if tally.timed > 0 {
            let [mean, worst] =
                [tally.total.div_f64(tally.timed as f64), tally.worst].map(|time| time.as_secs_f64() * 1e3);
            line += &format!(", latency {mean:.1} ms, at most {worst:.1}");
        }
        line
    }
}
