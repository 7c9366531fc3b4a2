//! An open `queue` file: a stream of packets, for which offsets and truncation mean nothing.

use std::sync::Arc;

use gpufs_engine::{Cancel, PACKET_BYTES, Queue, Shared, Sharing};
use parking_lot::Mutex;

use crate::lines::MIN_PIECE_BYTES;
use crate::{Error, File, Result};

pub struct Packets {
    queue: Arc<Queue>,
    /// The start of a packet whose rest is still to come. Or the failure that lost it: then the rest must not pass for
    /// the start of another. Not held while a write waits.
    partial: Mutex<Result<Vec<u8>>>,
}

impl Packets {
    pub fn new(queue: Arc<Queue>) -> Self {
        Self { queue, partial: Mutex::new(Ok(Vec::new())) }
    }

    fn hold(&self, start: &[u8]) {
        self.partial.lock().iter_mut().for_each(|partial| partial.extend(start));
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
        let start = self.partial.lock().as_mut().map(std::mem::take).map_err(|error| error.clone())?;
        let all = [&start, data].concat();
        let (packets, rest) = all.as_chunks();
        // Shells cut what `printf` prints after each newline byte.
        let is_a_piece = !start.is_empty() || data.len() >= MIN_PIECE_BYTES || data.ends_with(b"\n");
        if !rest.is_empty() && !is_a_piece {
            return Err(not_whole(data.len()));
        }
        let outcome = self.queue.publish(packets, cancel).map_err(Error::from);
        match &outcome {
            Ok(()) => self.hold(rest),
            // Nothing was published, and the same write may come again.
            Err(error) if error.errno == libc::EINTR => self.hold(&start),
            Err(error) if !rest.is_empty() => *self.partial.lock() = Err(error.clone()),
            Err(_) => {}
        }
        outcome
    }

    fn is_unfinished(&self) -> bool {
        self.partial.lock().as_ref().is_ok_and(|start| !start.is_empty())
    }

    fn finish(&self, _cancel: &Cancel) -> Result<()> {
        match &mut *self.partial.lock() {
            Ok(start) if !start.is_empty() => return Err(not_whole(start.len())),
            partial => *partial = Ok(Vec::new()),
        }
        Ok(())
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        Ok(if how == Sharing::Map { self.queue.share()? } else { None })
    }
}
