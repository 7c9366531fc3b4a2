//! An open `queue` file: a stream of packets, for which offsets and truncation mean nothing.

use std::sync::Arc;

use gpufs_engine::{Cancel, PACKET_BYTES, Queue, Shared, Sharing};
use parking_lot::Mutex;

use crate::tree::Tree;
use crate::{Error, File, Result};

/// A write of this length or more may be a piece of one that was too long for its transport.
const MAY_BE_A_PIECE: usize = 256;

pub struct Packets {
    tree: Arc<Tree>,
    queue: Arc<Queue>,
    /// The start of a packet whose rest is still to come. Not held while a write waits.
    partial: Mutex<Vec<u8>>,
}

impl Packets {
    pub fn new(tree: Arc<Tree>, queue: Arc<Queue>) -> Self {
        Self { tree, queue, partial: Mutex::default() }
    }
}

fn not_whole(len: usize) -> Error {
    Error::new(libc::EINVAL, format!("a queue takes whole packets of {PACKET_BYTES} bytes, not {len} bytes"))
}

impl File for Packets {
    fn read(&self, _offset: u64, _into: &mut [u8], _cancel: &Cancel) -> Result<usize> {
        Ok(0)
    }

    fn write(&self, _offset: u64, data: &[u8], cancel: &Cancel) -> Result<()> {
        let start = std::mem::take(&mut *self.partial.lock());
        let all = [&start, data].concat();
        let (packets, rest) = all.as_chunks();
        // Shells cut what `printf` prints after each newline byte.
        let is_a_piece = !start.is_empty() || data.len() >= MAY_BE_A_PIECE || data.ends_with(b"\n");
        if !rest.is_empty() && !is_a_piece {
            return Err(not_whole(data.len()));
        }
        let outcome = self.queue.publish(packets, cancel).map_err(Error::from);
        match &outcome {
            Ok(()) => self.partial.lock().extend(rest),
            // Nothing was published, and the same write may come again.
            Err(error) if error.errno == libc::EINTR => self.partial.lock().extend(start),
            Err(_) => {}
        }
        outcome
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        Ok((how == Sharing::Map).then(|| self.queue.share()).transpose()?)
    }
}

impl Drop for Packets {
    fn drop(&mut self) {
        if let len @ 1.. = self.partial.get_mut().len() {
            let _ = self.tree.noted::<()>(Err(not_whole(len)));
        }
    }
}
