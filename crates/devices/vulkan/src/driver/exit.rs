//! Keeping other threads out of the driver while the process exits. The driver takes itself apart then, and a thread
//! that is still freeing or polling would crash in it.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use gpufs_device::{Error, Result};
use parking_lot::{RwLock, RwLockReadGuard};

/// How long the exit waits for a call that is under way.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

static EXITING: AtomicBool = AtomicBool::new(false);
static INSIDE: RwLock<()> = RwLock::new(());

/// Holds up the exit until the guard is dropped.
pub fn hold() -> Result<RwLockReadGuard<'static, ()>> {
    let guard = INSIDE.read_recursive();
    if EXITING.load(SeqCst) { Err(Error::Failed("the process is exiting".into())) } else { Ok(guard) }
}

/// Handlers run last to first, so call this once the driver has had its chance to add its own.
pub fn watch() {
    extern "C" fn close() {
        EXITING.store(true, SeqCst);
        drop(INSIDE.try_write_for(EXIT_TIMEOUT));
    }
    static ONCE: Once = Once::new();
    // SAFETY: the handler touches only statics.
    ONCE.call_once(|| _ = unsafe { libc::atexit(close) });
}
