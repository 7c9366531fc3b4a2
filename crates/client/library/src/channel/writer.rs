//! Writes a channel's requests, in order. A long upload goes by way of a thread, so that one piece is encrypted and sent while the
//! next is compared and copied. All else is written at once.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use gpufs_wire::channel::PIECE_BYTES;
use gpufs_wire::{File, Step};

use super::progress::Progress;
use crate::Result;
use crate::error::{Cause, Outcome};

/// Writes that may wait for the thread.
const BACKLOG: usize = 2;

pub struct Writer {
    link: Arc<Link>,
    full: SyncSender<Vec<u8>>,
    emptied: Receiver<Vec<u8>>,
}

struct Link {
    file: Arc<dyn File>,
    progress: Arc<Progress>,
    /// The writes that the thread has been given, and has not finished.
    unfinished: AtomicUsize,
}

impl Link {
    fn write(&self, requests: &mut Vec<u8>) -> Result<()> {
        let sent = self.file.post(&[Step { file: &*self.file, offset: 0, data: requests }]);
        requests.clear();
        sent.map_err(|cause| self.progress.fail(cause.into_error()))
    }
}

impl Writer {
    pub fn start(file: Arc<dyn File>, progress: Arc<Progress>) -> Result<Self> {
        let link = Arc::new(Link { file, progress, unfinished: AtomicUsize::new(0) });
        let ((full, writes), (give_back, emptied), theirs) =
            (mpsc::sync_channel(BACKLOG), mpsc::channel(), link.clone());
        let work = move || {
            for mut requests in writes {
                let _progress_has_any_failure = theirs.write(&mut requests);
                theirs.unfinished.fetch_sub(1, Release);
                let _ = give_back.send(requests);
            }
        };
        gpufs_shm::without_signals(|| thread::Builder::new().name("gpufs-upload".into()).spawn(work)).lift()?;
        Ok(Self { link, full, emptied })
    }

    /// Leaves `requests` empty. A failure fails the channel, perhaps only after this has returned.
    pub fn write(&mut self, requests: &mut Vec<u8>) -> Result<()> {
        if requests.len() < PIECE_BYTES && self.link.unfinished.load(Acquire) == 0 {
            return self.link.write(requests);
        }
        self.link.unfinished.fetch_add(1, Relaxed);
        let spare = self.emptied.try_recv().unwrap_or_default();
        self.full.send(std::mem::replace(requests, spare)).expect("the thread lives as long");
        self.link.progress.check_alive()
    }
}
