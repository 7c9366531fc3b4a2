//! A thread's room for messages.

use std::time::{Duration, Instant};

use gpufs_limits::{Account, Charge};
use gpufs_wire::{Error, Result};

/// So much is part of what a thread costs. It is all that a connection gets until it attaches.
const FREE_BYTES: usize = 16 << 10;
/// A user's other threads free theirs within a part of this.
const PATIENCE: Duration = Duration::from_secs(1);

/// It only grows, so that no request pays for zeroing it.
#[derive(Default)]
pub struct Buffer(Vec<u8>, Option<Charge>);

impl Buffer {
    pub fn first(&mut self, len: usize, account: Option<&Account>) -> Result<&mut [u8]> {
        if self.0.len() < len {
            *self = Self::default();
            self.1 = (len > FREE_BYTES).then(|| charge(len, account)).transpose()?;
            self.0 = vec![0; len];
        }
        Ok(&mut self.0[..len])
    }

    pub fn is_large(&self) -> bool {
        self.1.is_some()
    }
}

fn charge(len: usize, account: Option<&Account>) -> Result<Charge> {
    let too_long = || Error::new(libc::EMSGSIZE, format!("before an attach, a message has at most {FREE_BYTES} bytes"));
    let (account, start) = (account.ok_or_else(too_long)?, Instant::now());
    loop {
        match account.message(len) {
            Err(_) if start.elapsed() < PATIENCE => std::thread::sleep(PATIENCE / 10),
            outcome => return Ok(outcome?),
        }
    }
}
