//! A sentence in shared memory, which says why something ended.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use crate::WaitError;

const CAPACITY: usize = 511;
const FINDING: u8 = 1;

/// It orders nothing: write it before the flag that announces it.
#[repr(C)]
pub struct Notice {
    /// It ends at a zero byte.
    text: [AtomicU8; CAPACITY],
    code: AtomicU8,
}

impl Notice {
    /// Keeps as much as fits.
    pub fn write(&self, text: &str) {
        let bytes = text.bytes().chain(std::iter::repeat(0));
        self.text.iter().zip(bytes).for_each(|(cell, byte)| cell.store(byte, Relaxed));
    }

    /// One line with no control characters, whatever the memory holds.
    pub fn read(&self) -> String {
        let bytes: Vec<u8> = self.text.iter().map(|cell| cell.load(Relaxed)).take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes).replace(char::is_control, " ")
    }

    pub fn write_failure(&self, failure: &WaitError) {
        self.write(&failure.to_string());
        self.code.store(if matches!(failure, WaitError::Finding(_)) { FINDING } else { 0 }, Relaxed);
    }

    pub fn read_failure(&self) -> WaitError {
        let failure = if self.code.load(Relaxed) == FINDING { WaitError::Finding } else { WaitError::Failed };
        failure(self.read())
    }
}
