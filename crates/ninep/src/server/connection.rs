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

use gpufs_tree::{Cancel, Error, Result};
use nix::errno::Errno;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags, EpollTimeout};
use parking_lot::Mutex;

use super::Export;
use super::replies::Replies;
use super::session::{Session, Terms, Transfer};
use crate::{Payload, Peer, Reply, Socket};

/// More threads than this end when they have nothing to do.
const MAX_FREE_THREADS: usize = 4;

struct Connection {
    socket: Arc<Socket>,
    readable: Epoll,
    /// Held by the reader. `None` once the connection has ended.
    session: Mutex<Option<Session>>,
    replies: Arc<Replies>,
    /// Threads that are not in a transfer. Never 0 while the connection lasts.
    free_threads: AtomicUsize,
}

/// A thread's room for messages. It only grows, so that no request pays for zeroing it.
#[derive(Default)]
struct Buffer(Vec<u8>);

impl Buffer {
    fn first(&mut self, len: usize) -> &mut [u8] {
        if self.0.len() < len {
            self.0 = vec![0; len];
        }
        &mut self.0[..len]
    }
}

/// What a thread does after its turn as the reader.
enum Next {
    Wait,
    Retire,
}

pub fn start(socket: Socket, peer: Peer, export: Arc<dyn Export>) -> io::Result<()> {
    let socket = Arc::new(socket);
    let readable = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
    readable.add(&*socket, wake_one())?;
    let replies = Arc::new(Replies::new(socket.clone()));
    let session = Mutex::new(Some(Session::new(export, peer, replies.clone())));
    Arc::new(Connection { socket, readable, session, replies, free_threads: AtomicUsize::new(1) }).spawn()
}

fn wake_one() -> EpollEvent {
    EpollEvent::new(EpollFlags::EPOLLIN | EpollFlags::EPOLLONESHOT, 0)
}

/// A panic fails one request, and leaves no client waiting.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::new(libc::EIO, "internal error in the server")))
}

fn perform<'a>(transfer: Transfer, cancel: &Cancel, outgoing: &'a mut Buffer) -> Result<Reply<'a>> {
    match transfer {
        Transfer::Read { file, offset, count } => {
            let into = outgoing.first(count);
            let count = file.read(offset, into, cancel)?;
            Ok(Reply::Read { data: Payload(&into[..count]) })
        }
        Transfer::Write { file, offset, data } => {
            file.write(offset, data, cancel).map(|()| Reply::Write { count: data.len() as u32 })
        }
    }
}

impl Connection {
    fn spawn(self: &Arc<Self>) -> io::Result<()> {
        let connection = self.clone();
        thread::Builder::new().name("9p".into()).spawn(move || connection.work()).map(drop)
    }

    fn work(self: Arc<Self>) {
        let (mut incoming, mut outgoing) = (Buffer::default(), Buffer::default());
        loop {
            if self.readable.wait(&mut [EpollEvent::empty()], EpollTimeout::NONE) == Err(Errno::EINTR) {
                continue;
            }
            match self.take_turn(&mut incoming, &mut outgoing) {
                Ok(Next::Wait) => {}
                Ok(Next::Retire) => return,
                Err(_) => return self.end(),
            }
        }
    }

    /// Reads and answers requests until one of them is a transfer, and then does that.
    fn take_turn(self: &Arc<Self>, incoming: &mut Buffer, outgoing: &mut Buffer) -> io::Result<Next> {
        let mut reader = self.session.lock();
        loop {
            let session = reader.as_mut().ok_or(io::ErrorKind::NotConnected)?;
            let header = self.socket.receive_header(session.terms().msize)?;
            let body = incoming.first(header.body_len());
            self.socket.receive(body)?;
            let terms = session.terms();
            match guarded(|| session.handle(header, body)?.map(|job| Ok((job, self.admit(header.tag)?))).transpose()) {
                Ok(None) => {}
                Ok(Some((transfer, cancel))) => {
                    drop(reader);
                    self.wake_next_reader()?;
                    let outcome = guarded(|| perform(transfer, &cancel, outgoing));
                    return Ok(self.conclude(header.tag, terms, &outcome));
                }
                Err(error) => self.replies.send(&terms.error(header.tag, &error)),
            }
        }
    }

    /// Records a transfer, and makes sure that another thread can read during it.
    fn admit(self: &Arc<Self>, tag: u16) -> Result<Cancel> {
        let cancel = self.replies.begin(tag)?;
        if self.free_threads.fetch_update(SeqCst, SeqCst, |free| (free > 1).then(|| free - 1)).is_err()
            && let Err(error) = self.spawn()
        {
            self.replies.abandon(tag);
            return Err(Error::new(libc::EAGAIN, format!("the server cannot start a thread: {error}")));
        }
        Ok(cancel)
    }

    fn conclude(&self, tag: u16, terms: Terms, outcome: &Result<Reply>) -> Next {
        // Counted before the reply, or a quick client's next request would start a thread for nothing.
        let stays =
            self.free_threads.fetch_update(SeqCst, SeqCst, |free| (free < MAX_FREE_THREADS).then_some(free + 1));
        match outcome {
            Ok(reply) => self.replies.finish(tag, &reply.encode(tag)),
            Err(error) => self.replies.finish(tag, &terms.error(tag, error)),
        }
        if stays.is_ok() { Next::Wait } else { Next::Retire }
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
