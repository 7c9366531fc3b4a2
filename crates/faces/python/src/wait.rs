//! Waits that Ctrl-C can end.

use std::time::{Duration, Instant};

use gpufs_library::ErrorKind;
use nix::unistd::{getpid, gettid};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::{ArgumentError, exception};

/// Python's handler only notes a signal, so a wait must come back to look.
const SLICE: Duration = Duration::from_millis(50);

/// When `timeout` seconds will have passed, if ever.
pub fn deadline(timeout: Option<f64>) -> PyResult<Option<Instant>> {
    match timeout {
        Some(seconds) if seconds.is_nan() || seconds < 0.0 => {
            Err(ArgumentError::new_err(format!("a timeout is seconds, or None; not {seconds}")))
        }
        _ => Ok(timeout.and_then(|seconds| Instant::now().checked_add(Duration::try_from_secs_f64(seconds).ok()?))),
    }
}

/// Whether Python may run signals' handlers on this thread, which it does only on its main one.
pub fn may_handle_signals(py: Python) -> PyResult<bool> {
    static MAIN_THREAD: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    // `threading` may be wrong, as after a fork. But a program that embeds Python may start it on any thread.
    let thread = gettid();
    if thread == getpid() {
        return Ok(true);
    }
    let main = MAIN_THREAD.import(py, "threading", "main_thread")?.call0()?;
    main.getattr(intern!(py, "native_id"))?.eq(thread.as_raw())
}

/// Repeats `wait` without the GIL until it ends otherwise than by its timeout. If a signal's handler raises an
/// exception meanwhile, `cancel` is called.
pub fn interruptibly(
    py: Python,
    deadline: Option<Instant>,
    wait: impl Fn(Option<Duration>) -> gpufs_library::Result<()> + Sync,
    cancel: impl FnOnce() + Send,
) -> PyResult<()> {
    loop {
        let left = deadline.map_or(Duration::MAX, |deadline| deadline.saturating_duration_since(Instant::now()));
        match py.detach(|| wait(Some(left.min(SLICE)))) {
            Err(error) if error.kind() == ErrorKind::TimedOut && left > SLICE => {}
            outcome => return outcome.map_err(exception),
        }
        if let Err(raised) = py.check_signals() {
            py.detach(cancel);
            return Err(raised);
        }
    }
}
