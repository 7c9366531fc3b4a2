//! One 9P connection, shared by any number of threads.
//!
//! It has no thread of its own, until someone asks to hear of its end. One of the callers that wait reads the socket, and files the replies of the others. So
//! a lone caller pays for no hand-off, and its reads land straight in its own buffer.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::{io, thread};

use gpufs_ninep::{Dialect, Header, IO_HEADER, MAX_MSIZE, NO_TAG, Reply, Request, SHARINGS, Socket};
use gpufs_tree::{Cancel, Error, Result, Shared, Sharing};
use parking_lot::{Condvar, Mutex, MutexGuard};

/// A request's flush has the request's tag with this bit set.
const FLUSH: u16 = 0x8000;

pub struct Link {
    socket: Arc<Socket>,
    msize: u32,
    /// Whether the server understands our private messages.
    private: bool,
    lost: Mutex<Option<Cancel>>,
    sending: Mutex<()>,
    state: Mutex<State>,
    changed: Condvar,
    fids: Mutex<Numbers>,
}

#[derive(Default)]
struct State {
    calls: HashMap<u16, Call>,
    tags: Numbers,
    /// Whether a caller is reading the socket.
    receiving: bool,
    broken: Option<Error>,
}

struct Call {
    /// Tells this call from a later one with its tag.
    identity: Arc<()>,
    reply: Option<Received>,
    flush: Flush,
}

#[derive(PartialEq)]
enum Flush {
    NotSent,
    Sent,
    Answered,
}

enum Received {
    Message {
        kind: u8,
        body: Vec<u8>,
        /// Closed with the message, unless they were asked for.
        descriptors: Vec<OwnedFd>,
    },
    /// This many bytes of a read, which are already in the caller's buffer.
    InPlace(usize),
}

/// Hands out small numbers, and takes them back.
#[derive(Default)]
struct Numbers {
    next: u32,
    free: Vec<u32>,
}

impl Numbers {
    fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }
}

impl Call {
    /// After this the server will say no more about its tag.
    fn is_over(&self) -> bool {
        self.flush == Flush::Answered || self.flush == Flush::NotSent && self.reply.is_some()
    }
}

pub fn unexpected() -> Error {
    Error::new(libc::EPROTO, "the server sent an unexpected reply")
}

fn interrupted() -> Error {
    Error::new(libc::EINTR, "interrupted")
}

fn no_room() -> Error {
    Error::new(libc::EMFILE, "this process has too many open files to take the server's descriptors")
}

fn lost(error: io::Error) -> Error {
    Error::new(libc::ECONNRESET, format!("the connection to the server failed: {error}"))
}

fn receive_body(socket: &Socket, header: Header, descriptors: Vec<OwnedFd>) -> io::Result<Received> {
    let mut body = vec![0; header.body_len()];
    socket.receive(&mut body)?;
    Ok(Received::Message { kind: header.kind, body, descriptors })
}

impl Received {
    /// `pick` takes what it needs from the reply that it expects.
    fn interpret<T>(&self, pick: impl FnOnce(Reply) -> Option<T>) -> Result<T> {
        let Self::Message { kind, body, .. } = self else { return Err(unexpected()) };
        match Reply::decode(*kind, body)? {
            Reply::Error { message, errno } => Err(Error::new(errno.map_or(libc::EIO, |errno| errno as i32), message)),
            reply => pick(reply).ok_or_else(unexpected),
        }
    }
}

impl Link {
    pub fn negotiate(socket: Socket) -> Result<Arc<Self>> {
        let offer = Request::Version { msize: MAX_MSIZE, version: Dialect::Private.version() };
        let answer = socket.send(&offer.encode(NO_TAG)).and_then(|()| socket.receive_header(MAX_MSIZE));
        let answer = answer.and_then(|header| receive_body(&socket, header, Vec::new()));
        let (msize, dialect) = answer.map_err(lost)?.interpret(|reply| {
            let Reply::Version { msize, version } = reply else { return None };
            let dialect = Dialect::from_version(version).filter(|dialect| *dialect != Dialect::Linux)?;
            (IO_HEADER + 1..=MAX_MSIZE).contains(&msize).then_some((msize, dialect))
        })?;
        let (socket, private) = (Arc::new(socket), dialect == Dialect::Private);
        let (lost, sending, state, changed, fids) = Default::default();
        Ok(Arc::new(Self { socket, msize, private, lost, sending, state, changed, fids }))
    }

    /// The most data that one message carries.
    pub fn iounit(&self) -> usize {
        (self.msize - IO_HEADER) as usize
    }

    pub fn take_fid(&self) -> u32 {
        self.fids.lock().take()
    }

    pub fn return_fid(&self, fid: u32) {
        self.fids.lock().free.push(fid);
    }

    /// Sends a request, and gives its reply to `pick`, which returns `None` for one that it did not expect.
    pub fn call<T>(
        self: &Arc<Self>,
        request: &Request,
        cancel: &Cancel,
        pick: impl FnOnce(Reply) -> Option<T>,
    ) -> Result<T> {
        self.exchange(request, &mut [], cancel)?.interpret(pick)
    }

    /// `into` is at most `iounit` long.
    pub fn read(self: &Arc<Self>, fid: u32, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        match self.exchange(&Request::Read { fid, offset, count: into.len() as u32 }, into, cancel)? {
            Received::InPlace(count) => Ok(count),
            received => received.interpret(|reply| {
                let Reply::Read { data } = reply else { return None };
                into.get_mut(..data.0.len())?.copy_from_slice(data.0);
                Some(data.0.len())
            }),
        }
    }

    pub fn share(self: &Arc<Self>, fid: u32, how: Sharing) -> Result<Option<Shared>> {
        let Some(purpose) = SHARINGS.iter().position(|known| *known == how).filter(|_| self.private) else {
            return Ok(None);
        };
        let received = self.exchange(&Request::Share { fid, purpose: purpose as u8 }, &mut [], &Cancel::new())?;
        let (count, shared) = received.interpret(|reply| {
            let Reply::Share { count, offset, len, allocation_bytes } = reply else { return None };
            Some((usize::from(count), Shared { descriptors: Vec::new(), offset, len, allocation_bytes }))
        })?;
        match received {
            Received::Message { descriptors, .. } if descriptors.len() == count => {
                Ok((count > 0).then_some(Shared { descriptors, ..shared }))
            }
            Received::Message { descriptors, .. } if descriptors.len() < count => {
                // A relay between two sockets drops them, and so does the kernel when this process has no room.
                self.socket.as_fd().try_clone_to_owned().map(|_| None).map_err(|_| no_room())
            }
            _ => Err(unexpected()),
        }
    }

    /// A token that is cancelled when the connection ends.
    pub fn lost(&self) -> Result<Cancel> {
        let mut known = self.lost.lock();
        if let Some(lost) = &*known {
            return Ok(lost.clone());
        }
        let (socket, lost) = (self.socket.clone(), Cancel::new());
        let token = lost.clone();
        let watch = move || {
            socket.await_hang_up();
            token.cancel();
        };
        let started = thread::Builder::new().name("gpufs-link".into()).spawn(watch);
        started.map_err(|error| Error::new(libc::EAGAIN, format!("cannot start a thread: {error}")))?;
        Ok(known.insert(lost).clone())
    }

    fn exchange(self: &Arc<Self>, request: &Request, into: &mut [u8], cancel: &Cancel) -> Result<Received> {
        if cancel.is_cancelled() {
            return Err(interrupted());
        }
        let identity = Arc::new(());
        let tag = self.begin(identity.clone())?;
        let sent = self.send(tag, request);
        let link = self.clone();
        let _watch = sent.is_ok().then(|| cancel.watch(move || link.flush(tag, &identity)));

        let mut state = self.state.lock();
        let waited = sent.and_then(|()| self.wait(&mut state, tag, into));
        let reply = state.calls.remove(&tag).and_then(|call| call.reply);
        state.tags.free.push(tag.into());
        drop(state);
        waited.and(reply.ok_or_else(interrupted))
    }

    fn begin(&self, identity: Arc<()>) -> Result<u16> {
        let mut state = self.state.lock();
        if state.calls.len() >= usize::from(NO_TAG - FLUSH) {
            return Err(Error::new(libc::EAGAIN, "too many requests are under way"));
        }
        let tag = state.tags.take() as u16;
        state.calls.insert(tag, Call { identity, reply: None, flush: Flush::NotSent });
        Ok(tag)
    }

    /// Fails only for a request that is too long. A failure of the socket shows when it is next read.
    fn send(&self, tag: u16, request: &Request) -> Result<()> {
        let frame = request.encode(tag);
        if frame.size() > self.msize as usize {
            return Err(Error::new(libc::ENAMETOOLONG, "the request is too long for the server"));
        }
        let _sending = self.sending.lock();
        if self.socket.send(&frame).is_err() {
            self.socket.hang_up();
        }
        Ok(())
    }

    fn flush(&self, tag: u16, identity: &Arc<()>) {
        match self.state.lock().calls.get_mut(&tag) {
            Some(call) if Arc::ptr_eq(&call.identity, identity) && !call.is_over() => call.flush = Flush::Sent,
            _ => return,
        }
        let _ = self.send(tag | FLUSH, &Request::Flush { old_tag: tag });
    }

    fn wait(&self, state: &mut MutexGuard<State>, tag: u16, into: &mut [u8]) -> Result<()> {
        while !state.calls[&tag].is_over() {
            if let Some(error) = &state.broken {
                return Err(error.clone());
            }
            if state.receiving {
                self.changed.wait(state);
                continue;
            }
            state.receiving = true;
            let received = MutexGuard::unlocked(state, || self.receive(tag, into));
            state.receiving = false;
            if let Err(error) = received.map_err(lost).and_then(|(tag, reply)| state.file(tag, reply)) {
                state.broken = Some(error);
                self.socket.hang_up();
            }
            self.changed.notify_all();
        }
        Ok(())
    }

    /// The next reply and its tag. Data that answers the read with `own_tag` goes to `into`.
    fn receive(&self, own_tag: u16, into: &mut [u8]) -> io::Result<(u16, Received)> {
        let (header, descriptors) = self.socket.receive_header_with(self.msize)?;
        let mut count = [0; size_of::<u32>()];
        match header.body_len().checked_sub(count.len()).and_then(|len| into.get_mut(..len)) {
            Some(data) if header.tag == own_tag && header.kind == Reply::READ => {
                self.socket.receive(&mut count)?;
                self.socket.receive(data)?;
                Ok((header.tag, Received::InPlace(data.len())))
            }
            _ => Ok((header.tag, receive_body(&self.socket, header, descriptors)?)),
        }
    }
}

impl Drop for Link {
    /// The thread that watches the socket holds it open, until this wakes it.
    fn drop(&mut self) {
        if self.lost.get_mut().is_some() {
            self.socket.hang_up();
        }
    }
}

impl State {
    fn file(&mut self, tag: u16, reply: Received) -> Result<()> {
        let call = self.calls.get_mut(&(tag & !FLUSH)).ok_or_else(unexpected)?;
        if tag & FLUSH == 0 {
            call.reply = Some(reply);
        } else {
            call.flush = Flush::Answered;
        }
        Ok(())
    }
}
