//! Removes temporary files when a signal ends the process, which runs no destructor.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};
use std::{fs, io, thread};

use parking_lot::{Mutex, MutexGuard};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::signals::is_ignored;

/// All that were ever made. Their names are random, so one that is gone is nobody else's.
static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// The signal that came, or 0.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

static LEFT: AtomicBool = AtomicBool::new(false);

/// For a command that has no temporary file left, and from here on handles the signals itself.
pub fn leave_signals() {
    obey_signal();
    LEFT.store(true, SeqCst);
}

/// Makes a file or a folder with `create`, to be removed if a signal comes before its destructor does.
pub fn make<T: AsRef<Path>>(create: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut paths = watched_paths()?;
    create().inspect(|made| paths.push(made.as_ref().into()))
}

/// A signal that comes during `work` ends the process only after it. It must not call [`make`].
pub fn uninterrupted<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let _paths = watched_paths()?;
    work()
}

fn watched_paths() -> io::Result<MutexGuard<'static, Vec<PathBuf>>> {
    static WATCHING: LazyLock<io::Result<()>> = LazyLock::new(watch);
    WATCHING.as_ref().map_err(|error| io::Error::other(format!("cannot watch for signals: {error}")))?;
    Ok(PATHS.lock())
}

/// If a signal has come, ends the process by it. What fails after one, such as a compiler that got it too, is no news.
pub fn obey_signal() {
    let signal = SIGNAL.load(SeqCst);
    if signal != 0 && !LEFT.load(SeqCst) {
        let paths = PATHS.lock();
        paths.iter().for_each(|path| _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)));
        _ = emulate_default_handler(signal as i32);
    }
}

fn watch() -> io::Result<()> {
    // Caught, this makes a write past `ulimit -f` fail as on a full disk. Ignored, it would be so in children too.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let wanted = Vec::from_iter([SIGINT, SIGTERM, SIGHUP].into_iter().filter(|&signal| !is_ignored(signal)));
    // A signal's actions run in the order in which they were registered, so the thread finds its number.
    for &signal in &wanted {
        signal_hook::flag::register_usize(signal, SIGNAL.clone(), signal as usize)?;
    }
    let mut signals = Signals::new(wanted)?;
    thread::Builder::new().name("signals".into()).spawn(move || {
        loop {
            obey_signal();
            signals.wait().for_each(drop);
        }
    })?;
    Ok(())
}
