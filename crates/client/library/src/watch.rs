//! A wait as a descriptor.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::{fmt, io};

use gpufs_shm::without_signals;
use gpufs_wire::Cancel;
use nix::sys::eventfd::{EfdFlags, EventFd};

use crate::error::Outcome;
use crate::{Condition, Marker, Result};

/// A wait that goes on in the background. Its descriptor becomes readable when the wait ends, and stays so.
///
/// Only poll the descriptor; do not read it. Dropping this gives the wait up.
pub struct Watch {
    done: Arc<EventFd>,
    result: Arc<OnceLock<Result<()>>>,
    cancel: Cancel,
    /// A futex cannot be polled, and a reply from the server may be taken by any thread of the connection. A thread
    /// serves for both, and asks nothing of whoever sets the marker.
    thread: Option<JoinHandle<()>>,
}

/// Signals when dropped, so that a panic ends the poll too.
struct Signal(Arc<EventFd>);

impl Drop for Signal {
    fn drop(&mut self) {
        // It fails only if the count would overflow, and then the descriptor is readable already.
        let _ = self.0.write(1);
    }
}

impl Watch {
    pub(crate) fn start(marker: Marker, condition: Condition) -> Result<Self> {
        let done = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK).map_err(io::Error::from);
        let (done, result, cancel) = (Arc::new(done.lift()?), Arc::new(OnceLock::new()), Cancel::new());
        let (signal, place, token) = (Signal(done.clone()), result.clone(), cancel.clone());
        let wait = move || {
            let (_signal, forward) = (signal, token.clone());
            let _watch = marker.object().session.gone.watch(move || forward.cancel());
            place.get_or_init(|| marker.wait_until(condition, None, &token));
        };
        let thread = without_signals(|| thread::Builder::new().name("gpufs-wait".into()).spawn(wait)).lift()?;
        Ok(Self { done, result, cancel, thread: Some(thread) })
    }

    /// What [`Marker::wait`] would have returned, or `None` while the wait goes on.
    pub fn result(&self) -> Option<Result<()>> {
        self.result.get().cloned()
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.done.as_fd()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.cancel.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Watch").field("result", &self.result()).finish_non_exhaustive()
    }
}
