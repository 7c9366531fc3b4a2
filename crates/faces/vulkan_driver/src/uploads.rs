//! Small uploads to a GPU whose queues are mapped.
//!
//! With no mapped memory of the GPU's own, a program such as llama.cpp sends each of a token's inputs through a staging
//! buffer, and waits for each. Those waits would take a fifth of the token's time. So while the device is idle, a submission
//! that only makes such copies is not sent. The bytes are taken as they are, its signals are given at once, and the copies go
//! ahead of the next submission, on whichever queue. The program cannot tell, as it cannot map their destinations.

use std::sync::Weak;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gpufs_library::raw::Context;
use gpufs_library::{Batch, Queue, Result};
use gpufs_shm::aql::Operation;
use parking_lot::Mutex;

use crate::memory::Memory;
use crate::sync::Signal;

/// In all, that wait for the next submission. Copying more would take as long as the wait that it saves.
const MAX_BYTES: usize = 256 << 10;
const MAX_COPIES: usize = 64;

/// A copy from host-visible memory to the device's own.
#[derive(Clone)]
pub struct Upload {
    pub from: Weak<Memory>,
    pub source: u64,
    pub to: Weak<Memory>,
    pub destination: u64,
    pub size: u64,
}

pub struct Uploads {
    state: Mutex<State>,
    /// It counts the times that copies were sent, as they complete.
    done: Signal,
    /// The submissions that are on their way into a queue.
    sending: AtomicUsize,
}

#[derive(Default)]
struct State {
    held: Vec<Upload>,
    /// Their bytes, one after the other.
    bytes: Vec<u8>,
    /// How often copies have been sent, and the id of the queue that had the last.
    sent: (u64, u32),
    batch: Batch,
}

impl Uploads {
    pub fn new(context: &Context) -> Result<Self> {
        let done = Signal::new(context.marker()?, 0, Weak::new());
        Ok(Self { state: Mutex::default(), done, sending: AtomicUsize::new(0) })
    }

    /// Takes the bytes of a submission's copies, if they are few and the device `is_idle`. Says whether it did.
    pub fn hold(&self, uploads: &[Upload], is_idle: impl FnOnce() -> bool) -> bool {
        let State { held, bytes, .. } = &mut *self.state.lock();
        let size = uploads.iter().fold(bytes.len() as u64, |sum, upload| sum.saturating_add(upload.size));
        if size > MAX_BYTES as u64
            || held.len() + uploads.len() > MAX_COPIES
            || self.sending.load(SeqCst) > 0
            || !is_idle()
        {
            return false;
        }
        let Some(sources) = uploads.iter().map(|upload| upload.from.upgrade()).collect::<Option<Vec<_>>>() else {
            return false;
        };
        for (upload, from) in uploads.iter().zip(sources) {
            let start = bytes.len();
            bytes.resize(start + upload.size as usize, 0);
            from.bytes.read((upload.source - from.bytes.address()) as usize, &mut bytes[start..]);
        }
        held.extend_from_slice(uploads);
        true
    }

    /// Submits a batch, to run after all the copies that were held.
    pub fn submit(&self, queue: &Queue, batch: &Batch) -> Result<()> {
        self.sending.fetch_add(1, SeqCst);
        let outcome = self.send_held(queue).and_then(|()| queue.submit(batch).map(drop));
        self.sending.fetch_sub(1, SeqCst);
        outcome
    }

    fn send_held(&self, queue: &Queue) -> Result<()> {
        let mut state = self.state.lock();
        let State { held, bytes, sent, batch } = &mut *state;
        if held.is_empty() {
            let (count, carrier) = *sent;
            drop(state);
            if carrier != queue.id() && self.done.load() < count {
                queue.submit(Batch::new().raw(self.done.wait_packet(count), &[]))?;
            }
            return Ok(());
        }
        let mut rest = &bytes[..];
        for Upload { to, destination, size, .. } in held.drain(..) {
            let data = rest.split_off(..size as usize).unwrap_or_default();
            // The program may have freed it, since it was told that the copy had ended.
            if let Some(memory) = to.upgrade() {
                batch.raw(Operation::Copy { destination, source: 0, size }, data).keep(&memory.bytes);
            }
        }
        *sent = (sent.0 + 1, queue.id());
        // Nothing has been sent since the device was idle, so this does not block.
        let outcome = queue.submit(batch.raw(self.done.set_packet(sent.0), &[]));
        batch.clear();
        bytes.clear();
        outcome.map(drop)
    }
}
