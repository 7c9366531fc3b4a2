//! Lets only so many do something at once. The others wait.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use gpufs_shm::{Cancel, Event, sleep_until};

pub struct Semaphore {
    free: AtomicUsize,
    released: Event,
}

#[must_use]
pub struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    pub fn new(permits: usize) -> Self {
        Self { free: permits.into(), released: Event::default() }
    }

    /// `None` if it is cancelled first.
    pub fn acquire(&self, cancel: &Cancel) -> Option<Permit<'_>> {
        let attempt = || self.free.fetch_update(SeqCst, SeqCst, |free| free.checked_sub(1)).ok().map(|_| Permit(self));
        attempt().or_else(|| sleep_until(&[&self.released], None, cancel, attempt).ok())
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.0.free.fetch_add(1, SeqCst);
        self.0.released.notify();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_gets_the_permit_that_is_dropped() {
        let (semaphore, cancelled) = (Semaphore::new(1), Cancel::new());
        cancelled.cancel();
        let first = semaphore.acquire(&cancelled).unwrap();
        assert!(semaphore.acquire(&cancelled).is_none());
        std::thread::scope(|scope| {
            let second = scope.spawn(|| semaphore.acquire(&Cancel::new()).is_some());
            drop(first);
            assert!(second.join().unwrap());
        });
    }
}
