//! An open `channel` file: requests go in, and events come out.

use std::sync::Arc;

use gpufs_engine::{Cancel, Channel};

use crate::{File, Result};

pub struct Messages(pub Arc<Channel>);

impl File for Messages {
    fn read(&self, turn: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        self.0.receive(turn, into, cancel)
    }

    fn write(&self, _offset: u64, requests: &[u8], _cancel: &Cancel) -> Result<()> {
        Ok(self.0.send(requests)?)
    }
}
