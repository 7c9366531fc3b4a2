//! Medians of repeated work.

use std::time::{Duration, Instant};

use anyhow::Result;

/// A sample lasts at least about this long, so that reading the clock is no part of it.
const SAMPLE: Duration = Duration::from_micros(20);
/// The first repetitions touch new pages and wake threads.
const WARM_UP: usize = 2;

/// Seconds that one repetition took, in each sample.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    /// Adds samples for about that long.
    pub fn take(&mut self, time: Duration, mut work: impl FnMut() -> Result<()>) -> Result<()> {
        (0..WARM_UP).try_for_each(|_| work())?;
        let (end, mut repetitions) = (Instant::now() + time, 1);
        loop {
            let start = Instant::now();
            (0..repetitions).try_for_each(|_| work())?;
            let elapsed = start.elapsed();
            self.0.push(elapsed.as_secs_f64() / f64::from(repetitions));
            if start + elapsed >= end {
                return Ok(());
            }
            if elapsed < SAMPLE {
                repetitions *= 2;
            }
        }
    }

    pub fn median(&mut self) -> f64 {
        self.0.sort_by(f64::total_cmp);
        self.0[self.0.len() / 2]
    }
}

/// The median seconds of one repetition.
pub fn seconds(time: Duration, work: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut samples = Samples::default();
    samples.take(time, work)?;
    Ok(samples.median())
}
