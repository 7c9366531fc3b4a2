//! Reads, writes and closes, which may block and can be interrupted.
//!
//! A transfer runs on the session thread that received it, which costs no hand-off, unless that is the last free one.
//! Then it gets a thread of its own. So however many runs are blocked, the next request is heard.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::Duration;

use fuser::{Errno, FileHandle, INodeNo, Notifier, ReplyData, ReplyEmpty, ReplyWrite, Request, RequestId};
use gpufs_wire::Cancel;
use parking_lot::{Condvar, Mutex};

use crate::fuse::held::HeldLines;
use crate::fuse::open::OpenFile;
use crate::fuse::retries::{Attempt, Retries};
use crate::fuse::signal;
use crate::fuse::writer::Sender;

pub const SESSION_THREADS: usize = 4;

/// How often to look for a further signal. The kernel reports only the first.
const SIGNAL_POLL: Duration = Duration::from_millis(10);

const LATE_LINE_POLL: Duration = Duration::from_millis(1);

/// How long an unmount waits for cancelled runs.
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

thread_local! {
    /// It only grows, so that no read pays for zeroing it.
    static READ_BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub struct Transfers {
    under_way: Mutex<HashMap<RequestId, Requester>>,
    ended: Condvar,
    stopping: Cancel,
    busy_session_threads: AtomicUsize,
    /// Files with pages in the kernel's cache, which a private mapping may be showing.
    cached: Mutex<HashSet<INodeNo>>,
    pub notifier: OnceLock<Notifier>,
    pub retries: Retries,
    held: HeldLines,
    /// Last lines that are being run after their files were closed.
    late_lines: AtomicUsize,
}

#[derive(Clone)]
struct Requester {
    thread: u32,
    cancel: Cancel,
}

pub struct Read {
    pub file: Arc<OpenFile>,
    pub offset: u64,
    pub len: usize,
    /// The inode whose page cache this read fills, if it does.
    pub cache: Option<INodeNo>,
}

pub struct Write {
    pub handle: FileHandle,
    pub sender: Sender,
    pub file: Arc<OpenFile>,
    pub offset: u64,
    pub append: bool,
}

/// A transfer's entry in `under_way`, until it is dropped.
struct Transfer {
    transfers: Arc<Transfers>,
    id: RequestId,
    cancel: Cancel,
}

impl Drop for Transfer {
    fn drop(&mut self) {
        self.transfers.under_way.lock().remove(&self.id);
        self.transfers.ended.notify_all();
    }
}

impl Transfer {
    /// What a script does after a `close` comes after all that it wrote. It can still look, and `stop` an endless run.
    fn await_late_lines(&self, file: &OpenFile) {
        let is_affected = file.inode.kind.is_data() || file.inode.may_block;
        while is_affected && self.transfers.late_lines.load(SeqCst) > 0 && !self.cancel.is_cancelled() {
            thread::sleep(LATE_LINE_POLL);
        }
    }
}

impl Transfers {
    pub fn read(self: &Arc<Self>, request: &Request, read: Read, reply: ReplyData) {
        let thread = request.pid();
        self.start(request, &[], move |transfer, _| {
            transfer.await_late_lines(&read.file);
            READ_BUFFER.with_borrow_mut(|buffer| {
                buffer.resize(buffer.len().max(read.len), 0);
                let into = &mut buffer[..read.len];
                let finished = transfer.transfers.held.finish_before(thread, &read.file, &transfer.cancel);
                let outcome = finished.and_then(|()| match read.cache {
                    None => read.file.read(thread, read.offset, into, &transfer.cancel),
                    Some(inode) => {
                        transfer.transfers.cached.lock().insert(inode);
                        read.file.read_for_cache(thread, read.offset, into, &transfer.cancel)
                    }
                });
                // The file must close when it is released, which may be as soon as the reply is out.
                drop(read.file);
                match outcome {
                    Ok(count) => reply.data(&into[..count]),
                    Err(error) => reply.error(transfer.transfers.errno(error.errno)),
                }
            });
        });
    }

    pub fn write(self: &Arc<Self>, request: &Request, write: Write, data: &[u8], reply: ReplyWrite) {
        self.start(request, data, move |transfer, data| {
            let (Write { handle, sender, file, offset, append }, transfers) = (write, &transfer.transfers);
            transfer.await_late_lines(&file);
            let attempt = Attempt { file: handle, kind: file.inode.kind, thread: sender.thread, data };
            let refusal = transfers.retries.refusal(attempt, |error| file.note_failure(sender.thread, error));
            let failure = refusal.or_else(|| {
                let finished = transfers.held.finish_before(sender.thread, &file, &transfer.cancel);
                let error = finished.and_then(|()| file.write(sender, offset, append, data, &transfer.cancel)).err()?;
                Some(transfers.retries.note(attempt, error.errno, transfer.cancel.is_cancelled()))
            });
            transfers.held.note_write(sender.thread, &file);
            drop(file);
            transfers.drop_cached_pages();
            match failure {
                None => reply.written(data.len() as u32),
                Some(errno) => reply.error(transfers.errno(errno)),
            }
        });
    }

    pub fn finish(self: &Arc<Self>, request: &Request, file: Arc<OpenFile>, reply: ReplyEmpty) {
        let thread = request.pid();
        self.start(request, &[], move |transfer, _| {
            let outcome = file.finish(thread, &transfer.cancel);
            drop(file);
            transfer.transfers.drop_cached_pages();
            match outcome.map_err(|error| error.errno) {
                Ok(()) => reply.ok(),
                // Programs take a `close` that was interrupted for one that has worked.
                Err(libc::EINTR) => reply.error(Errno::ECANCELED),
                Err(errno) => reply.error(Errno::from_i32(errno)),
            }
        });
    }

    /// For a file that the kernel has released with no word of its `close`. Nobody waits for this.
    pub fn finish_late(self: &Arc<Self>, file: Arc<OpenFile>) {
        self.late_lines.fetch_add(1, SeqCst);
        let transfers = self.clone();
        let work = move || {
            let _ = catch_unwind(AssertUnwindSafe(|| file.finish_late(&transfers.stopping)));
            transfers.drop_cached_pages();
            transfers.late_lines.fetch_sub(1, SeqCst);
        };
        if thread::Builder::new().name("fuse-transfer".into()).spawn(work).is_err() {
            self.late_lines.fetch_sub(1, SeqCst);
        }
    }

    /// A reply that is dropped, by a panic or for want of a thread, tells the kernel `EIO`.
    fn start(self: &Arc<Self>, request: &Request, data: &[u8], work: impl FnOnce(&Transfer, &[u8]) + Send + 'static) {
        let transfer = Transfer { transfers: self.clone(), id: request.request_id(), cancel: Cancel::new() };
        self.under_way.lock().insert(transfer.id, Requester { thread: request.pid(), cancel: transfer.cancel.clone() });
        if self.stopping.is_cancelled() {
            transfer.cancel.cancel();
        }
        let spare = |busy| (busy + 1 < SESSION_THREADS).then_some(busy + 1);
        if self.busy_session_threads.fetch_update(SeqCst, SeqCst, spare).is_ok() {
            let _ = catch_unwind(AssertUnwindSafe(|| work(&transfer, data)));
            self.busy_session_threads.fetch_sub(1, SeqCst);
        } else {
            let data = data.to_vec();
            let _ = thread::Builder::new().name("fuse-transfer".into()).spawn(move || work(&transfer, &data));
        }
    }

    /// Programs retry after `EINTR`, which is of no use once the mount is going away.
    fn errno(&self, errno: i32) -> Errno {
        Errno::from_i32(if errno == libc::EINTR && self.stopping.is_cancelled() { libc::ECANCELED } else { errno })
    }

    /// Any write may be a run that changes any buffer. The kernel allows private mappings whatever we say, and this
    /// makes them read their pages again.
    fn drop_cached_pages(&self) {
        let cached = std::mem::take(&mut *self.cached.lock());
        for (inode, notifier) in cached.into_iter().filter_map(|inode| Some((inode, self.notifier.get()?))) {
            // This fails if the kernel has forgotten the inode, and its pages with it.
            let _ = notifier.inval_inode(inode, 0, 0);
        }
    }

    /// Returns false if no such transfer is under way.
    pub fn interrupt(self: &Arc<Self>, id: RequestId) -> bool {
        let Some(caller) = self.under_way.lock().get(&id).cloned() else { return false };
        let (transfers, cancel) = (self.clone(), caller.cancel.clone());
        let watch_signals = move || {
            while signal::only_passing(caller.thread) && transfers.under_way.lock().contains_key(&id) {
                thread::sleep(SIGNAL_POLL);
            }
            caller.cancel.cancel();
        };
        if thread::Builder::new().name("fuse-signal".into()).spawn(watch_signals).is_err() {
            cancel.cancel();
        }
        true
    }

    /// Cancels every transfer, now and from now on.
    pub fn stop(&self) {
        self.stopping.cancel();
        let callers: Vec<_> = self.under_way.lock().values().cloned().collect();
        callers.iter().for_each(|caller| caller.cancel.cancel());
        self.ended.wait_while_for(&mut self.under_way.lock(), |under_way| !under_way.is_empty(), STOP_TIMEOUT);
    }
}
