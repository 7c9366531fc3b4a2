//! The markers that a barrier or a wait packet holds its queue for.

use gpufs_device::Cancel;
use gpufs_shm::{Condition, sleep_until};

use super::Control;
use super::resolver::Granted;
use crate::error::{Error, Result};

pub struct Dependencies {
    /// Those that have not yet been seen as they should be.
    pub pending: Vec<Granted>,
    /// Whether one is enough.
    pub any: bool,
    pub test: Test,
}

#[derive(Clone, Copy)]
pub struct Test {
    pub condition: Condition,
    pub value: i64,
    pub mask: i64,
}

impl Test {
    pub const ZERO: Test = Test { condition: Condition::Eq, value: 0, mask: -1 };

    fn poll(self, granted @ Granted { surface, grant }: &Granted) -> Option<Result<()>> {
        // In this order, a last value that was stored before the end is never missed.
        let withdrawn = grant.is_cancelled();
        match granted.marker().poll_with(|marker| self.condition.holds(marker & self.mask, self.value)) {
            _ if withdrawn && !surface.has_ended() => Some(Err(surface.gone())),
            Some(Ok(_)) => Some(Ok(())),
            Some(Err(cause)) => Some(Err(Error::Dependency { marker: surface.addresses.marker, cause })),
            None => withdrawn.then(|| Err(surface.gone())),
        }
    }
}

impl Dependencies {
    /// An error once they can no longer be met.
    pub fn poll(&mut self) -> Option<Result<()>> {
        let mut index = 0;
        while let Some(granted) = self.pending.get(index) {
            match self.test.poll(granted) {
                None => index += 1,
                Some(outcome) if outcome.is_ok() == self.any || self.pending.len() == 1 => return Some(outcome),
                Some(_) => _ = self.pending.swap_remove(index),
            }
        }
        self.pending.is_empty().then_some(Ok(()))
    }

    pub fn sleep(&mut self, control: &Control) -> Result<()> {
        let outcome = loop {
            let (watched, woken) = (self.pending.clone(), Cancel::new());
            *control.awaited.lock() = watched.iter().map(|granted| granted.surface.addresses.marker).collect();
            let wake = |source: &Cancel| {
                let woken = woken.clone();
                source.watch(move || woken.cancel())
            };
            // Whoever has mapped a marker can keep its closing from being seen, but not the end of a grant.
            let _watches: Vec<_> =
                watched.iter().map(|granted| &granted.grant).chain([&control.cancel]).map(wake).collect();
            let events: Vec<_> = watched.iter().map(|granted| granted.marker().event()).collect();
            let progress = || self.poll().map(Some).or_else(|| (self.pending.len() < watched.len()).then_some(None));
            match sleep_until(&events, None, &woken, progress).unwrap_or_else(|_| self.poll()) {
                Some(outcome) => break outcome,
                None if control.cancel.is_cancelled() => break Err(Error::WaitStopped),
                None => {}
            }
        };
        control.awaited.lock().clear();
        outcome
    }
}
