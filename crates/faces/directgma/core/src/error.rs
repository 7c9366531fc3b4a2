//! Telling the user of failures.

use std::fmt;
use std::io::Write;

use parking_lot::Mutex;

/// OpenCL and OpenGL carry only a code, so the cause goes to standard error: once, if it repeats at every frame.
pub fn complain(function: &str, cause: impl fmt::Display) {
    static LAST: Mutex<String> = Mutex::new(String::new());
    let line = format!("gpufs: {function}: {cause}\n");
    // After a `fork` the lock's holder may not exist.
    if LAST.try_lock().is_none_or(|mut last| std::mem::replace(&mut *last, line.clone()) != line) {
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
}

/// Tells a user who has asked for statistics which way the library takes, or why it cannot take a faster one.
pub fn explain(what: impl fmt::Display) {
    if crate::settings::switch("GPUFS_STATS") {
        let _ = std::io::stderr().write_all(format!("gpufs: {what}\n").as_bytes());
    }
}
