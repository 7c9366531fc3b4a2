//! Runs a held line when its writer turns to another file, as it then takes its commands to be done.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use gpufs_wire::{Cancel, Result};
use parking_lot::Mutex;

use crate::fuse::open::OpenFile;

/// By thread, the file in which it has left a line.
#[derive(Default)]
pub struct HeldLines(Mutex<HashMap<u32, Weak<OpenFile>>>);

impl HeldLines {
    pub fn note_write(&self, thread: u32, file: &Arc<OpenFile>) {
        if file.holds_last_line_of(thread) {
            let mut files = self.0.lock();
            files.retain(|_, file| file.strong_count() > 0);
            files.insert(thread, Arc::downgrade(file));
        }
    }

    /// Comes before the thread's read or write of `next`, which is to fail if the line does.
    pub fn finish_before(&self, thread: u32, next: &Arc<OpenFile>, cancel: &Cancel) -> Result<()> {
        let held = self.0.lock().remove(&thread).and_then(|file| file.upgrade());
        match held.filter(|file| file.holds_last_line_of(thread)) {
            Some(file) if !Arc::ptr_eq(&file, next) => file.finish(thread, cancel),
            _ => Ok(()),
        }
    }
}
