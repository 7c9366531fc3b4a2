//! Handles that a child of `fork` inherits, and must leave alone.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::process;

/// Dropped only by the process that made it. A child shares its sockets and its memory, and has none of its threads.
pub struct Owned<T> {
    value: ManuallyDrop<T>,
    process: u32,
}

impl<T> From<T> for Owned<T> {
    fn from(value: T) -> Self {
        Self { value: ManuallyDrop::new(value), process: process::id() }
    }
}

impl<T> Deref for Owned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if self.process == process::id() {
            // SAFETY: nothing uses it after this.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
