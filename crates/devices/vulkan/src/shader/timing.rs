//! How long a kernel has taken, and so how long it may be expected to.

use std::time::Duration;

use parking_lot::Mutex;

/// More invocations than any GPU holds at once. From here on, time grows in step with the grid.
const LARGE_INVOCATIONS: u32 = 1 << 20;

pub struct Timing {
    /// The workgroups in the least dispatch that is large.
    large: u64,
    /// The last small dispatch, and the last large one.
    last: Mutex<[Option<Sample>; 2]>,
}

#[derive(Clone, Copy)]
struct Sample {
    groups: f64,
    seconds: f64,
}

impl Timing {
    pub fn new(invocations: u32) -> Timing {
        Timing { large: LARGE_INVOCATIONS.div_ceil(invocations).into(), last: Mutex::default() }
    }

    pub fn record(&self, groups: f64, time: Duration) {
        self.last.lock()[self.class(groups)] = Some(Sample { groups, seconds: time.as_secs_f64() });
    }

    /// It errs on the long side: fewer workgroups than were timed may take just as long, if they all run at once.
    pub fn expect(&self, groups: f64) -> Option<Duration> {
        let Sample { groups: timed, seconds } = self.sample(groups)?;
        let share = groups.max(timed.min(self.large as f64)) / timed;
        Some(Duration::try_from_secs_f64(seconds * share).unwrap_or(Duration::MAX))
    }

    /// How many workgroups fit in the time. Never so few as to leave a GPU idle, or part workgroups that wait for each other.
    pub fn groups_within(&self, time: Duration) -> u64 {
        let fitting = self.sample(f64::MAX).map(|last| last.groups * time.as_secs_f64() / last.seconds);
        fitting.map_or(0, |groups| groups as u64).max(self.large)
    }

    fn sample(&self, groups: f64) -> Option<Sample> {
        let (last, class) = (self.last.lock(), self.class(groups));
        last[class].or(last[1 - class])
    }

    fn class(&self, groups: f64) -> usize {
        usize::from(groups >= self.large as f64)
    }
}
