//! Times the stages of a compile, for its line in the log.

use std::time::{Duration, Instant};

pub struct Stopwatch {
    last: Instant,
    stages: Vec<(&'static str, Duration)>,
}

impl Stopwatch {
    pub fn start() -> Stopwatch {
        Stopwatch { last: Instant::now(), stages: Vec::new() }
    }

    /// Ends a stage, and starts the next.
    pub fn lap(&mut self, stage: &'static str) {
        let started = std::mem::replace(&mut self.last, Instant::now());
        self.stages.push((stage, self.last - started));
    }

    pub fn report(&self) -> String {
        let milliseconds = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1e3);
        let total = milliseconds(self.stages.iter().map(|(_, time)| time).sum());
        let stages: Vec<_> =
            self.stages.iter().map(|(stage, time)| format!("{stage} {}", milliseconds(*time))).collect();
        format!("{total} ms ({})", stages.join(", "))
    }
}
