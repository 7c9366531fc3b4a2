//! Any blocking call as a descriptor for `poll`.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use gpufs_tree::Cancel;
use nix::sys::eventfd::{EfdFlags, EventFd};

/// A call under way on a thread of its own. Its descriptor becomes readable when the call has returned, and stays so.
///
/// A futex cannot be polled, and a reply from the server may be taken by any thread of the connection. A thread serves
/// for both, and asks nothing of whoever sets the marker. Dropping this cancels the call, and waits for it to end.
pub struct Pending<T> {
    done: Arc<EventFd>,
    cancel: Cancel,
    thread: Option<JoinHandle<T>>,
}

/// Signals when dropped, so that a panic ends the poll too.
struct Signal(Arc<EventFd>);

impl Drop for Signal {
    fn drop(&mut self) {
        // It fails only if the count would overflow, and then the descriptor is readable already.
        let _ = self.0.write(1);
    }
}

impl<T: Send + 'static> Pending<T> {
    /// `call` must return soon after its token is cancelled.
    pub fn start(call: impl FnOnce(&Cancel) -> T + Send + 'static) -> io::Result<Self> {
        let done = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        let (signal, cancel) = (Signal(done.clone()), Cancel::new());
        let token = cancel.clone();
        let thread = thread::Builder::new().name("gpufs-wait".into()).spawn(move || {
            let _signal = signal;
            call(&token)
        })?;
        Ok(Self { done, cancel, thread: Some(thread) })
    }

    /// Asks the call to end early.
    pub fn cancel(&self) {
        self.cancel.cancel();
    }

    /// What the call returned. This blocks unless the descriptor is readable.
    pub fn finish(mut self) -> T {
        let thread = self.thread.take().expect("only `finish` and `drop` take the thread");
        thread.join().unwrap_or_else(|panic| resume_unwind(panic))
    }
}

impl<T> AsFd for Pending<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.done.as_fd()
    }
}

impl<T> Drop for Pending<T> {
    fn drop(&mut self) {
        self.cancel.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
