//! The numbers by which the kernel names open files and directories.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fuser::{Errno, FileHandle};
use parking_lot::Mutex;

pub struct Handles<T> {
    next: AtomicU64,
    open: Mutex<HashMap<FileHandle, Arc<T>>>,
}

impl<T> Handles<T> {
    pub fn new() -> Self {
        Self { next: AtomicU64::new(0), open: Mutex::default() }
    }

    pub fn insert(&self, item: T) -> FileHandle {
        let handle = FileHandle(self.next.fetch_add(1, Ordering::Relaxed));
        self.open.lock().insert(handle, Arc::new(item));
        handle
    }

    pub fn get(&self, handle: FileHandle) -> Result<Arc<T>, Errno> {
        self.open.lock().get(&handle).cloned().ok_or(Errno::EBADF)
    }

    pub fn remove(&self, handle: FileHandle) -> Option<Arc<T>> {
        self.open.lock().remove(&handle)
    }
}
