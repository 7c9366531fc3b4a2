//! Waiting for a buffer's marker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use gpufs_device::Cancel;
use gpufs_shm::{Condition, Marker, WaitError};

use super::{Backing, Buffer, Window};
use crate::error::{Error, Result};
use crate::surface::Surface;

struct Awaited {
    marker: Arc<Marker>,
    /// On the bus: the wait ends when the user's grant does.
    granted: Option<(Arc<Surface>, Cancel)>,
}

impl Buffer {
    /// Returns when the marker compares so with `value`. `cancel` ends it early, as does stopping or deleting the buffer,
    /// or its leaving the bus.
    pub fn wait(&self, condition: Condition, value: i64, timeout: Option<Duration>, cancel: &Cancel) -> Result<()> {
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let Some(Awaited { marker, granted }) = self.awaited(|marker| condition.holds(marker, value))? else {
            return Ok(());
        };
        let call = self.header.activity.begin(cancel);
        // A deletion stops only the calls that had begun.
        if self.is_deleted() {
            call.cancel.cancel();
        }
        let ended = call.cancel.clone();
        let _watch = granted.as_ref().map(|(_, grant)| grant.watch(move || ended.cancel()));
        let Err(failure) = marker.wait(condition, value, deadline, &call.cancel) else { return Ok(()) };
        // The value may have come just before whatever ended the wait.
        let last = marker.load();
        Err(match (failure, granted) {
            _ if condition.holds(last, value) => return Ok(()),
            (WaitError::TimedOut, _) => Error::TimedOut { marker: last },
            _ if self.is_deleted() => self.header.deleted(),
            (_, Some((surface, grant))) if surface.has_ended() || grant.is_cancelled() => surface.gone(),
            (WaitError::Interrupted, _) if cancel.is_cancelled() => Error::WaitInterrupted,
            (WaitError::Interrupted, _) => Error::WaitStopped,
            (WaitError::Closed(reason), _) => Error::MarkerClosed(reason),
            (WaitError::Failed(reason), _) => Error::MarkerFailed(reason),
            (WaitError::Finding(reason), _) => gpufs_device::Error::Finding(reason).into(),
        })
    }

    /// `None` if the wait is over already, so that the marker need not be made.
    fn awaited(&self, is_met: impl Fn(i64) -> bool) -> Result<Option<Awaited>> {
        Ok(Some(match &*self.state()? {
            Backing::Own(own) if is_met(own.marker.load()) => return Ok(None),
            Backing::Own(own) => {
                let granted = own.surface.as_ref().and_then(|at| Some((at.clone(), at.grant(&self.port.user)?)));
                Awaited { marker: own.marker.make(&self.port)?.clone(), granted }
            }
            Backing::Window(Window { surface, grant, .. }) => {
                // The last value of a buffer that has left still counts, so it does not matter who was quicker.
                if grant.is_cancelled() && !surface.has_ended() {
                    return Err(surface.gone());
                } else if is_met(surface.marker.load()) {
                    return Ok(None);
                }
                Awaited { marker: surface.marker()?.clone(), granted: Some((surface.clone(), grant.clone())) }
            }
        }))
    }
}
