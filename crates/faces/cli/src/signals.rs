//! Turns the signals that ask a process to end into a cancellation.

use std::sync::mpsc;
use std::time::Duration;
use std::{io, mem, ptr, thread};

use gpufs_library::client::Cancel;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// The first SIGINT, SIGTERM or SIGHUP cancels the result. A second one ends the process.
pub fn cancel_on_signal() -> io::Result<Cancel> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    if !is_ignored(SIGHUP) {
        signals.add_signal(SIGHUP)?;
    }
    let cancel = Cancel::new();
    let result = cancel.clone();
    thread::Builder::new().name("signals".into()).spawn(move || {
        for signal in &mut signals {
            if cancel.is_cancelled() {
                let _ = emulate_default_handler(signal);
            }
            cancel.cancel();
        }
    })?;
    Ok(result)
}

/// Whether it is cancelled within that time.
pub fn wait_for(stop: &Cancel, time: Option<Duration>) -> bool {
    let (sender, stopped) = mpsc::channel::<()>();
    let _watch = stop.watch(move || drop(sender));
    let _ = stopped.recv_timeout(time.unwrap_or(Duration::MAX));
    stop.is_cancelled()
}

/// Whether whoever started this process, such as `nohup`, wants it to ignore the signal.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
