//! A sentence in shared memory, which says why something ended.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

const CAPACITY: usize = 512;

/// Text that ends at a zero byte. It orders nothing: write it before the flag that announces it.
#[repr(transparent)]
pub struct Notice([AtomicU8; CAPACITY]);

impl Notice {
    /// Keeps as much as fits.
    pub fn write(&self, text: &str) {
        let bytes = text.bytes().chain(std::iter::repeat(0));
        self.0.iter().zip(bytes).for_each(|(cell, byte)| cell.store(byte, Relaxed));
    }

    /// One line with no control characters, whatever the memory holds.
    pub fn read(&self) -> String {
        let bytes: Vec<u8> = self.0.iter().map(|cell| cell.load(Relaxed)).take_while(|&byte| byte != 0).collect();
        String::from_utf8_lossy(&bytes).replace(char::is_control, " ")
    }
}
