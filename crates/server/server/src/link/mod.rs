//! The socket between the supervisor and one worker, on which each calls the other.
//!
//! A message has 9P's header, and then postcard. A call whose tag is `NO_TAG` is a *notice*, and gets no reply.

mod messages;

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use gpufs_wire::ninep::{Frame, Header, NO_TAG, Socket};
use gpufs_wire::{Error, Result, text};
pub use messages::*;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

const CALL: u8 = 0;
const REPLY: u8 = 1;

/// What a call fails with once the other side has gone.
pub const CLOSED: i32 = libc::EPIPE;

/// The longest wait for a side that has missed a deadline, and has not replied since.
const LAST_PATIENCE: Duration = Duration::from_millis(100);

type Answer = (Vec<u8>, Vec<OwnedFd>);

pub struct Link {
    socket: Socket,
    /// The most that the other side may send at once.
    max_bytes: u32,
    sending: Mutex<()>,
    is_overdue: Arc<AtomicBool>,
    /// By tag, until the reply comes, even if nobody waits for it any more. `None` once the link is closed.
    calls: Mutex<Option<HashMap<u16, mpsc::Sender<Answer>>>>,
}

/// A call from the other side.
pub struct Request<M> {
    pub tag: u16,
    pub message: M,
    pub descriptors: Vec<OwnedFd>,
}

/// A call that has been sent.
pub struct Pending {
    answer: mpsc::Receiver<Answer>,
    is_overdue: Arc<AtomicBool>,
}

fn closed() -> Error {
    Error::new(CLOSED, "the worker has ended")
}

fn damaged(cause: postcard::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

impl Link {
    /// It is closed if the other side reads nothing for `patience` while there is something to send.
    pub fn new(stream: UnixStream, max_bytes: u32, patience: Option<Duration>) -> io::Result<Self> {
        stream.set_write_timeout(patience)?;
        Ok(Self {
            socket: stream.into(),
            max_bytes,
            sending: Mutex::default(),
            is_overdue: Arc::default(),
            calls: Mutex::new(Some(HashMap::new())),
        })
    }

    fn send(&self, kind: u8, tag: u16, message: &impl Serialize, descriptors: &[OwnedFd]) -> io::Result<()> {
        let tail = &postcard::to_stdvec(message).map_err(damaged)?;
        let head = [&((Header::LEN + tail.len()) as u32).to_le_bytes()[..], &[kind], &tag.to_le_bytes()].concat();
        let (_alone, frame) = (self.sending.lock(), Frame { head, tail });
        let send = || self.socket.send_with(&frame, descriptors, &mut |_| Err(io::ErrorKind::TimedOut.into()));
        // Then nothing has been sent.
        let takes_no_descriptors = |error: &io::Error| error.raw_os_error() == Some(libc::ETOOMANYREFS);
        let sent = send().or_else(|error| if takes_no_descriptors(&error) { with_reserve(send) } else { Err(error) });
        sent.inspect_err(|error| _ = (!takes_no_descriptors(error)).then(|| self.socket.fail(error.kind())))
    }

    pub fn is_open(&self) -> bool {
        self.socket.check_open().is_ok()
    }

    /// Whether it was closed because the other side read nothing.
    pub fn has_timed_out(&self) -> bool {
        self.socket.check_open().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
    }

    pub fn notify(&self, message: &impl Serialize, descriptors: &[OwnedFd]) -> io::Result<()> {
        self.send(CALL, NO_TAG, message, descriptors)
    }

    pub fn start(&self, message: &impl Serialize, descriptors: &[OwnedFd]) -> Result<Pending> {
        let (sender, receiver) = mpsc::channel();
        let mut all = self.calls.lock();
        let calls = all.as_mut().ok_or_else(closed)?;
        let tag = (0..NO_TAG).find(|tag| !calls.contains_key(tag)).ok_or_else(silent)?;
        calls.insert(tag, sender);
        drop(all);
        self.send(CALL, tag, message, descriptors)
            .map(|()| Pending { answer: receiver, is_overdue: self.is_overdue.clone() })
            .map_err(|cause| {
                self.calls.lock().as_mut().map_or_else(closed, |calls| {
                    calls.remove(&tag);
                    cannot_send(&cause)
                })
            })
    }

    pub fn call<T: DeserializeOwned>(&self, message: &impl Serialize, deadline: Option<Instant>) -> Result<T> {
        Ok(self.start(message, &[])?.wait(deadline)?.0)
    }

    pub fn reply<T: Serialize>(&self, tag: u16, outcome: Result<T>) {
        self.reply_with(tag, outcome, &[]);
    }

    pub fn reply_with<T: Serialize>(&self, tag: u16, outcome: Result<T>, descriptors: &[OwnedFd]) {
        let outcome = outcome.map_err(|error| (error.errno, error.message));
        if tag != NO_TAG
            && let Err(cause) = self.send(REPLY, tag, &outcome, descriptors)
            && !descriptors.is_empty()
        {
            self.reply::<()>(tag, Err(cannot_send(&cause)));
        }
    }

    /// The next call. On the way it hands replies to those who wait for them. One thread does this, until it fails.
    pub fn receive<M: DeserializeOwned>(&self) -> io::Result<Request<M>> {
        let next = || loop {
            let (header, descriptors) = self.socket.receive_header_with(self.max_bytes, &mut |_| Ok(()))?;
            let mut body = vec![0; header.body_len()];
            self.socket.receive(&mut body)?;
            if header.kind == CALL {
                return Ok(Request {
                    tag: header.tag,
                    message: postcard::from_bytes(&body).map_err(damaged)?,
                    descriptors,
                });
            }
            self.is_overdue.store(false, Relaxed);
            let caller = self.calls.lock().as_mut().and_then(|calls| calls.remove(&header.tag));
            _ = caller.ok_or(io::ErrorKind::InvalidData)?.send((body, descriptors));
        };
        next().inspect_err(|_: &io::Error| self.drain())
    }

    /// Closes it, and fails the calls under way. For when nothing more will be received.
    pub fn drain(&self) {
        self.close();
        self.calls.lock().take();
    }

    /// Calls under way fail once `receive` has seen what came before.
    pub fn close(&self) {
        self.socket.hang_up();
    }
}

/// A process can pass no descriptor while its uid has more on their way than its soft limit. Clients that leave theirs unread
/// can bring that about, so what lies between that and the hard limit is kept for the link.
fn with_reserve(send: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let (soft, hard) = getrlimit(RLIMIT_NOFILE)?;
    setrlimit(RLIMIT_NOFILE, hard, hard)?;
    let sent = send();
    setrlimit(RLIMIT_NOFILE, soft, hard)?;
    sent
}

fn silent() -> Error {
    Error::new(libc::ETIMEDOUT, "a worker does not answer")
}

fn cannot_send(cause: &io::Error) -> Error {
    match cause.raw_os_error() {
        Some(libc::ETOOMANYREFS) => Error::new(libc::EMFILE, "too many descriptors are on their way to clients"),
        _ => closed(),
    }
}

impl Pending {
    pub fn wait<T: DeserializeOwned>(self, deadline: Option<Instant>) -> Result<(T, Vec<OwnedFd>)> {
        let most = if self.is_overdue.load(Relaxed) { LAST_PATIENCE } else { Duration::MAX };
        let time = deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()).min(most));
        let (body, descriptors) = self.answer.recv_timeout(time).map_err(|cause| match cause {
            RecvTimeoutError::Timeout => {
                self.is_overdue.store(true, Relaxed);
                silent()
            }
            RecvTimeoutError::Disconnected => closed(),
        })?;
        match postcard::from_bytes::<std::result::Result<T, (i32, String)>>(&body) {
            Ok(Ok(answer)) => Ok((answer, descriptors)),
            Ok(Err((errno, message))) => Err(Error::new(errno.max(1), text::sentence(&message))),
            Err(_) => Err(Error::new(libc::EIO, "a worker gave a damaged answer")),
        }
    }
}
