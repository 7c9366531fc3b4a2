//! The threads of one connection.
//!
//! One thread at a time is the reader. It answers, in order, every request that cannot block. On a read or write of a
//! file it gives up being the reader and does that work itself. The other threads wait in a one-shot `epoll`, which
//! wakes one of them only when more bytes arrive. So a client with one request at a time never waits for a hand-off,
//! and yet a flush or a hang-up is seen while a write is blocked.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{io, thread};

use gpufs_limits::{Account, Charge, Limit};
use gpufs_wire::ninep::{NO_TAG, Reply, Socket};
use gpufs_wire::{Cancel, Error, Result};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use parking_lot::Mutex;

use super::Host;
use super::buffer::Buffer;
use super::identity::Identity;
use super::replies::Replies;
use super::session::{Handover, Session, Terms};

/// A connection keeps this many: one for a transfer, and one to read meanwhile. Its user pays extra for any more.
const BASIC_THREADS: usize = 2;
/// Such a further thread ends when it has had nothing to do for this long, and any other frees its large buffers.
const LINGER_MS: u8 = 200;
/// A thread's stack and its stack for signals, each with a guard, and the same for the kernels that it runs.
const THREAD_MAPPINGS: u64 = 6;
/// What a connection's user pays for it: its socket and its `epoll`, and the threads that it keeps.
pub const COST: [(Limit, u64); 2] =
    [(Limit::Descriptors, 2), (Limit::Mappings, BASIC_THREADS as u64 * THREAD_MAPPINGS)];

struct Connection {
    socket: Arc<Socket>,
    readable: Epoll,
    /// Held by the reader. `None` once the connection has ended.
    session: Mutex<Option<Session>>,
    replies: Arc<Replies>,
    /// Threads that are not in a transfer. Never 0 while the connection lasts.
    free_threads: AtomicUsize,
    basic_threads: AtomicUsize,
    /// The client's process, if it is on this machine.
    client: Option<u32>,
}

type Resumed = Option<(Handover, Arc<dyn Host>)>;

pub fn start(socket: Arc<Socket>, identity: Identity, resumed: Resumed) -> io::Result<()> {
    let readable = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    readable.add(&*socket, wake_one())?;
    let (replies, client) = (Arc::new(Replies::new(socket.clone())), identity.peer.pid());
    let session = Mutex::new(Some(Session::new(identity, replies.clone())));
    let (free_threads, basic_threads) = (1.into(), 1.into());
    Arc::new(Connection { socket, readable, session, replies, free_threads, basic_threads, client })
        .spawn(None, resumed)
}

fn wake_one() -> EpollEvent {
    EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, 0)
}

/// A panic fails one request, and leaves no client waiting.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::new(libc::EIO, "internal error in the server")))
}

impl Connection {
    fn spawn(self: &Arc<Self>, surcharge: Option<[Charge; 2]>, resumed: Resumed) -> io::Result<()> {
        let connection = self.clone();
        let work = move || {
            gpufs_engine::serve_client(connection.client);
            if let Some((handover, host)) = resumed
                && let Some(session) = &mut *connection.session.lock()
            {
                session.resume(handover, &*host);
            }
            connection.work(surcharge.is_some());
            drop(surcharge);
        };
        thread::Builder::new().name("9p".into()).spawn(work).map(drop)
    }

    fn work(self: Arc<Self>, is_extra: bool) {
        let (mut incoming, mut outgoing) = (Buffer::default(), Buffer::default());
        loop {
            let holds_much = incoming.is_large() || outgoing.is_large();
            let timeout = if is_extra || holds_much { LINGER_MS.into() } else { EpollTimeout::NONE };
            match self.readable.wait(&mut [EpollEvent::empty()], timeout) {
                Ok(0) if is_extra && self.take_spare_thread() => return,
                Ok(0) => (incoming, outgoing) = Default::default(),
                Err(Errno::EINTR) => {}
                _ if self.take_turn(&mut incoming, &mut outgoing).is_err() => return self.end(),
                _ => {}
            }
        }
    }

    /// Counts one thread as no longer free, unless it is the last.
    fn take_spare_thread(&self) -> bool {
        self.free_threads.fetch_update(SeqCst, SeqCst, |free| (free > 1).then(|| free - 1)).is_ok()
    }

    /// Reads and answers requests until one of them is a transfer, and then does that.
    fn take_turn(self: &Arc<Self>, incoming: &mut Buffer, outgoing: &mut Buffer) -> io::Result<()> {
        let mut reader = self.session.lock();
        loop {
            let session = reader.as_mut().ok_or(io::ErrorKind::NotConnected)?;
            let (terms, account) = (session.terms, session.identity.account().cloned());
            let header = self.socket.check_open().and_then(|()| self.socket.receive_header(terms.msize));
            let header = header.and_then(|header| session.check_header(header).map(|()| header));
            let mut failed = |cause: &io::Error| {
                use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
                let earlier = self.socket.check_open().err();
                let cause = earlier.as_ref().unwrap_or(cause);
                if !matches!(cause.kind(), UnexpectedEof | ConnectionReset | BrokenPipe) {
                    session.identity.caller.note_failure(cause);
                    self.socket.report_change();
                }
            };
            let header = header.inspect_err(&mut failed)?;
            let body = match incoming.first(header.body_len(), account.as_deref()) {
                Ok(body) => body,
                // No reply could tell of its loss.
                Err(refusal) if header.tag == NO_TAG => return Err(io::Error::other(refusal)).inspect_err(failed),
                Err(refusal) => {
                    self.skip(header.body_len()).inspect_err(failed)?;
                    self.replies.send(&terms.error(header.tag, &refusal));
                    continue;
                }
            };
            self.socket.receive(body).inspect_err(failed)?;
            let handle = || {
                let transfer = session.handle(header, body)?.zip(session.identity.account());
                transfer.map(|(transfer, account)| Ok((transfer, self.admit(header.tag, account)?))).transpose()
            };
            match guarded(handle) {
                Ok(None) => {}
                Ok(Some((transfer, cancel))) => {
                    drop(reader);
                    self.wake_next_reader()?;
                    let outcome = guarded(|| transfer.perform(&cancel, outgoing, account.as_deref()));
                    self.conclude(header.tag, terms, &outcome);
                    return Ok(());
                }
                Err(error) => self.replies.send(&terms.error(header.tag, &error)),
            }
        }
    }

    fn skip(&self, len: usize) -> io::Result<()> {
        let mut piece = [0; 4096];
        (0..len).step_by(piece.len()).try_for_each(|done| {
            let count = piece.len().min(len - done);
            self.socket.receive(&mut piece[..count])
        })
    }

    /// Records a transfer, and makes sure that another thread can read during it.
    fn admit(self: &Arc<Self>, tag: u16, account: &Account) -> Result<Cancel> {
        let cancel = self.replies.begin(tag)?;
        if !self.take_spare_thread() {
            self.add_thread(account).inspect_err(|_| self.replies.abandon(tag))?;
        }
        Ok(cancel)
    }

    /// Only the reader calls this.
    fn add_thread(self: &Arc<Self>, account: &Account) -> Result<()> {
        let is_basic = self.basic_threads.load(SeqCst) < BASIC_THREADS;
        let surcharge = match is_basic {
            true => None,
            false => Some([
                account.charge(Limit::Requests, 1)?,
                account.meter(Limit::Mappings).overhead().with(THREAD_MAPPINGS)?,
            ]),
        };
        let failed = |error| Error::new(libc::EAGAIN, format!("the server cannot start a thread: {error}"));
        self.spawn(surcharge, None).map_err(failed)?;
        self.basic_threads.fetch_add(is_basic.into(), SeqCst);
        Ok(())
    }

    fn conclude(&self, tag: u16, terms: Terms, outcome: &Result<Reply>) {
        // Counted before the reply, or a quick client's next request would start a thread for nothing.
        self.free_threads.fetch_add(1, SeqCst);
        match outcome {
            Ok(reply) => self.replies.finish(tag, &reply.encode(tag)),
            Err(error) => self.replies.finish(tag, &terms.error(tag, error)),
        }
    }

    fn wake_next_reader(&self) -> io::Result<()> {
        Ok(self.readable.modify(&*self.socket, &mut wake_one())?)
    }

    /// Every thread comes here in the end, and wakes the next: a socket that is shut down is always readable.
    fn end(&self) {
        self.socket.hang_up();
        self.replies.cancel_all();
        let session = self.session.lock().take();
        drop(session);
        let _ = self.wake_next_reader();
    }
}
