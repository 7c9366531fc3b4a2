//! Lets only so many do something at once. The others wait.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use gpufs_shm::{Cancel, Event, sleep_until};

pub struct Gate {
    free: AtomicUsize,
    left: Event,
}

#[must_use]
pub struct Pass<'a>(&'a Gate);

impl Gate {
    pub fn new(places: usize) -> Self {
        Self { free: places.into(), left: Event::default() }
    }

    /// `None` if it is cancelled first.
    pub fn enter(&self, cancel: &Cancel) -> Option<Pass<'_>> {
        let attempt = || self.free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)).ok().map(|_| Pass(self));
        attempt().or_else(|| sleep_until(&[&self.left], None, cancel, attempt).ok())
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.0.free.fetch_add(1, SeqCst);
        self.0.left.notify();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_gate_opens_when_a_pass_is_dropped() {
        let (gate, cancelled) = (Gate::new(1), Cancel::new());
        cancelled.cancel();
        let first = gate.enter(&cancelled).unwrap();
        assert!(gate.enter(&cancelled).is_none());
        std::thread::scope(|scope| {
            let second = scope.spawn(|| gate.enter(&Cancel::new()).is_some());
            drop(first);
            assert!(second.join().unwrap());
        });
    }
}
