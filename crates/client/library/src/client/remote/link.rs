//! One 9P connection, shared by any number of threads, each with any number of requests in flight.
//!
//! It has no thread of its own, until someone asks to hear of its end. One of the callers that wait reads the socket,
//! and files the replies of the others. So a lone caller pays for no hand-off, and its reads land straight in its own
//! buffer.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;
use std::{io, thread};

use gpufs_wire::ninep::{Dialect, Dir, Header, IO_HEADER, MAX_MSIZE, NO_TAG, Reply, Request, SHARINGS};
use gpufs_wire::{Cancel, Error, Result, Shared, Sharing, Stat, Watch};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Target;
use super::calls::{FLUSH, Flush, Numbers, Received, State, interrupted, unexpected};
use super::wire::{PING, Wire};
use crate::client::stats::{self, RECEIVED_BYTES, Round, SENT_BYTES};

/// Replies that nobody waits for lie in the socket until somebody reads it, and it must not fill.
const MAX_ORPHANS: usize = 64;
/// No tree has so many files that their ids reach this bit.
const EPOCH_SHIFT: u32 = 48;

pub struct Link {
    wire: Arc<Wire>,
    msize: u32,
    /// Whether the server understands our private messages.
    pub is_private: bool,
    epoch: u16,
    chains: AtomicU32,
    explanation: OnceLock<Option<String>>,
    lost: Mutex<Option<Cancel>>,
    /// Once it has attached: whom to ask why it has ended, and when it began.
    pub origin: OnceLock<(Target, Instant)>,
    state: Mutex<State>,
    changed: Condvar,
    fids: Mutex<Numbers>,
}

/// A request that has been sent. If this is dropped, so is its reply.
pub struct Call<'a> {
    link: &'a Arc<Link>,
    pub tag: u16,
    /// `None` once the server has said all that it will about the tag.
    under_way: Option<(Arc<()>, Watch)>,
    /// `None` if nobody is held up by the wait for it.
    pub round: Option<Round>,
}

/// Where the data of the reads with these tags belongs.
type Places<'a, 'b> = &'a mut [(u16, &'b mut [u8])];

fn lost(error: &io::Error) -> Error {
    Error::new(libc::ECONNRESET, format!("the connection to the server failed: {error}"))
}

fn receive_body(wire: &Wire, (header, descriptors): (Header, Vec<OwnedFd>)) -> io::Result<Received> {
    let mut body = vec![0; header.body_len()];
    wire.receive(&mut body)?;
    Ok(Received::Message { kind: header.kind, body, descriptors })
}

impl Link {
    pub fn negotiate(wire: Wire, epoch: u16) -> Result<Arc<Self>> {
        stats::arrange_report();
        Round::now().note_wait();
        let offer = Request::Version { msize: MAX_MSIZE, version: Dialect::Private.version() };
        let start = wire.send(&offer.encode(NO_TAG)).and_then(|()| wire.receive_header(MAX_MSIZE, false));
        let answer = start.and_then(|start| receive_body(&wire, start)).map_err(|error| lost(&error))?;
        let (msize, dialect) = answer.interpret(|reply| {
            let Reply::Version { msize, version } = reply else { return None };
            let dialect = Dialect::from_version(version).filter(|dialect| *dialect != Dialect::Linux)?;
            (IO_HEADER + 1..=MAX_MSIZE).contains(&msize).then_some((msize, dialect))
        })?;
        let (wire, is_private) = (Arc::new(wire), dialect == Dialect::Private);
        let (chains, explanation, lost, origin, state, changed, fids) = Default::default();
        Ok(Arc::new(Self { wire, msize, is_private, epoch, chains, explanation, lost, origin, state, changed, fids }))
    }

    /// Never 0.
    pub fn new_chain(&self) -> u32 {
        self.chains.fetch_add(2, Relaxed) + 1
    }

    /// The most data that one message carries.
    pub fn iounit(&self) -> usize {
        (self.msize - IO_HEADER) as usize
    }

    pub fn stat_of(&self, dir: &Dir) -> Stat {
        let stat = dir.to_stat();
        Stat { id: stat.id ^ u64::from(self.epoch) << EPOCH_SHIFT, ..stat }
    }

    pub fn take_fid(&self) -> u32 {
        self.fids.lock().take()
    }

    pub fn return_fid(&self, fid: u32) {
        self.fids.lock().free.push(fid);
    }

    /// Sends a request. `cancel` flushes it.
    pub fn start(self: &Arc<Self>, request: &Request, cancel: &Cancel) -> Result<Call<'_>> {
        if cancel.is_cancelled() {
            return Err(interrupted());
        }
        let (identity, round) = (Arc::new(()), Some(Round::now()));
        let tag = self.state.lock().begin(&identity)?;
        self.send(tag, request).inspect_err(|_| _ = self.state.lock().end(tag))?;
        let (link, known) = (self.clone(), Arc::downgrade(&identity));
        Ok(Call { link: self, tag, round, under_way: Some((identity, cancel.watch(move || link.flush(tag, &known)))) })
    }

    /// Sends a request, and gives its reply to `pick`, which returns `None` for one that it did not expect.
    pub fn call<T>(
        self: &Arc<Self>,
        request: &Request,
        cancel: &Cancel,
        pick: impl FnOnce(Reply) -> Option<T>,
    ) -> Result<T> {
        self.start(request, cancel)?.finish(pick)
    }

    pub fn share(self: &Arc<Self>, fid: u32, how: Sharing) -> Result<Option<Shared>> {
        let Some(purpose) = SHARINGS.iter().position(|known| *known == how).filter(|_| self.is_private) else {
            return Ok(None);
        };
        let received = self.start(&Request::Share { fid, purpose: purpose as u8 }, &Cancel::new())?.receive(&mut [])?;
        let (count, shared) = received.interpret(|reply| {
            let Reply::Share { count, offset, len, allocation_bytes } = reply else { return None };
            Some((usize::from(count), Shared { offset, len, allocation_bytes, ..Shared::default() }))
        })?;
        match received {
            Received::Message { descriptors, .. } if descriptors.len() == count => {
                Ok((count > 0).then_some(Shared { descriptors, ..shared }))
            }
            Received::Message { descriptors, .. } if descriptors.len() < count => {
                // A relay between two sockets drops them, and so does the kernel when this process has no room.
                let no_room = "this process has too many open files to take the server's descriptors";
                self.wire
                    .socket
                    .as_fd()
                    .try_clone_to_owned()
                    .map(|_| None)
                    .map_err(|_| Error::new(libc::EMFILE, no_room))
            }
            _ => Err(unexpected()),
        }
    }

    /// A token that is cancelled when the connection ends, or the server stops answering while somebody waits on it.
    pub fn lost(self: &Arc<Self>) -> Result<Cancel> {
        let mut known = self.lost.lock();
        if let Some(lost) = &*known {
            return Ok(lost.clone());
        }
        let (link, wire, lost) = (Arc::downgrade(self), self.wire.clone(), Cancel::new());
        let token = lost.clone();
        let watch = move || {
            while !wire.await_hang_up() {
                if let Some(link) = link.upgrade().filter(|_| token.is_watched()) {
                    // If this times out, it hangs up.
                    let _ = link.call(&PING, &Cancel::new(), |_| Some(()));
                }
            }
            match link.upgrade().and_then(|link| link.explanation()) {
                Some(why) => token.cancel_because(why),
                None => token.cancel(),
            }
        };
        let started = thread::Builder::new().name("gpufs-link".into()).spawn(watch);
        started.map_err(|error| Error::new(libc::EAGAIN, format!("cannot start a thread: {error}")))?;
        Ok(known.insert(lost).clone())
    }

    /// A request that has no reply goes with `NO_TAG`.
    pub fn send(&self, tag: u16, request: &Request) -> Result<()> {
        let frame = request.encode(tag);
        if frame.size() > self.msize as usize {
            return Err(Error::new(libc::ENAMETOOLONG, "the request is too long for the server"));
        }
        SENT_BYTES.add(frame.size());
        self.wire.send(&frame).map_err(|error| self.break_off(&mut self.state.lock(), &error))
    }

    /// Gives the first cause.
    fn break_off(&self, state: &mut State, cause: &io::Error) -> Error {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let why =
            matches!(cause.kind(), UnexpectedEof | ConnectionReset | BrokenPipe).then(|| self.explanation()).flatten();
        self.wire.socket.hang_up();
        state
            .broken
            .get_or_insert_with(|| why.map_or_else(|| lost(cause), |why| Error::new(libc::ECONNRESET, why)))
            .clone()
    }

    /// For a connection that has ended. If it was the server's doing, that is asked why.
    fn explanation(&self) -> Option<String> {
        let ask = || {
            let (target, start) = self.origin.get().filter(|_| self.wire.socket.check_open().is_ok())?;
            target.ending_since(*start)
        };
        self.explanation.get_or_init(ask).clone()
    }

    fn flush(&self, tag: u16, identity: &Weak<()>) {
        match self.state.lock().calls.get_mut(&tag) {
            Some(call) if call.identity.ptr_eq(identity) && !call.is_over() => call.flush = Flush::Sent,
            _ => return,
        }
        let _ = self.send(tag | FLUSH, &Request::Flush { old_tag: tag });
    }

    fn wait(&self, state: &mut MutexGuard<State>, tag: u16, places: Places) -> Result<()> {
        while !state.calls[&tag].is_over() {
            if let Some(error) = &state.broken {
                return Err(error.clone());
            }
            if state.receiving {
                self.changed.wait(state);
                continue;
            }
            state.receiving = true;
            let received = MutexGuard::unlocked(state, || self.receive(places));
            state.receiving = false;
            match received.map(|(tag, reply)| state.file(tag, reply)) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => {
                    self.wire.socket.hang_up();
                    state.broken.get_or_insert(error);
                }
                Err(cause) => _ = self.break_off(state, &cause),
            }
            self.changed.notify_all();
        }
        Ok(())
    }

    /// The next reply and its tag.
    fn receive(&self, places: Places) -> io::Result<(u16, Received)> {
        let (header, descriptors) = self.wire.receive_header(self.msize, true)?;
        RECEIVED_BYTES.add(Header::LEN + header.body_len());
        let mut count = [0; size_of::<u32>()];
        let place = places.iter_mut().find(|(tag, _)| *tag == header.tag && header.kind == Reply::READ);
        match place.zip(header.body_len().checked_sub(count.len())).and_then(|((_, into), len)| into.get_mut(..len)) {
            Some(data) => {
                self.wire.receive(&mut count)?;
                self.wire.receive(data)?;
                Ok((header.tag, Received::InPlace(data.len())))
            }
            None => Ok((header.tag, receive_body(&self.wire, (header, descriptors))?)),
        }
    }
}

impl Drop for Link {
    /// The thread that watches the socket holds it open, until this wakes it.
    fn drop(&mut self) {
        if self.lost.get_mut().is_some() {
            self.wire.socket.hang_up();
        }
    }
}

impl Call<'_> {
    /// Gives the reply to `pick`, which returns `None` for one that it did not expect.
    pub fn finish<T>(mut self, pick: impl FnOnce(Reply) -> Option<T>) -> Result<T> {
        self.receive(&mut [])?.interpret(pick)
    }

    /// Its place is the first. The others get their data too, if that comes sooner.
    pub fn finish_read(mut self, places: Places) -> Result<usize> {
        match self.receive(places)? {
            Received::InPlace(count) => Ok(count),
            received => received.interpret(|reply| {
                let Reply::Read { data } = reply else { return None };
                places[0].1.get_mut(..data.0.len())?.copy_from_slice(data.0);
                Some(data.0.len())
            }),
        }
    }

    fn receive(&mut self, places: Places) -> Result<Received> {
        self.round.inspect(|round| round.note_wait());
        let mut state = self.link.state.lock();
        let waited = self.link.wait(&mut state, self.tag, places);
        let reply = state.end(self.tag);
        drop(state);
        self.under_way = None;
        waited.and(reply.ok_or_else(interrupted))
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Some((identity, watch)) = self.under_way.take() else { return };
        drop(watch);
        let mut state = self.link.state.lock();
        if state.orphans >= MAX_ORPHANS || state.broken.is_some() || state.calls[&self.tag].is_over() {
            let _ = self.link.wait(&mut state, self.tag, &mut []);
            state.end(self.tag);
        } else {
            state.orphans += 1;
        }
        drop(identity);
    }
}
