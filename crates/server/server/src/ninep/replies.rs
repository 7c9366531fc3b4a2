//! Sends replies, and keeps the rule of flushes: a request's reply never follows the reply to its flush.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use gpufs_wire::ninep::{Frame, Reply, Socket};
use gpufs_wire::{Cancel, Error, Result};
use parking_lot::{Condvar, Mutex};

/// Reads and writes under way on one connection. Each holds a thread.
const MAX_IN_FLIGHT: usize = 256;

/// Clients flush a request once, or again after another signal.
const MAX_FLUSHES: usize = 64;

pub struct Replies {
    /// Locked before `in_flight`, when both are.
    socket: Mutex<Arc<Socket>>,
    in_flight: Mutex<HashMap<u16, Unanswered>>,
    answered: Condvar,
}

#[derive(Default)]
struct Unanswered {
    cancel: Cancel,
    /// Tags of the flushes that wait for it.
    flushes: Vec<u16>,
}

/// The reader finds out about a failure when it sees the hang-up.
fn send(socket: &Socket, frame: &Frame) {
    if let Err(cause) = socket.send(frame) {
        socket.fail(cause.kind());
    }
}

impl Replies {
    pub fn new(socket: Arc<Socket>) -> Self {
        Self { socket: Mutex::new(socket), in_flight: Mutex::default(), answered: Condvar::new() }
    }

    /// Answers a request that was never in flight.
    pub fn send(&self, frame: &Frame) {
        send(&self.socket.lock(), frame);
    }

    /// As `send`, with `without` if the kernel takes no more descriptors. Clients that leave theirs unread can bring
    /// that about, and the others then get by with reads and writes.
    pub fn send_with(&self, frame: &Frame, descriptors: &[OwnedFd], without: &Frame) {
        let socket = self.socket.lock();
        match socket.send_with(frame, descriptors, &mut |_| Ok(())).map_err(|error| error.raw_os_error()) {
            Ok(()) => {}
            Err(Some(libc::ETOOMANYREFS)) => send(&socket, without),
            Err(_) => socket.hang_up(),
        }
    }

    /// Puts a request in flight, until `finish` or `abandon`.
    pub fn begin(&self, tag: u16) -> Result<Cancel> {
        let mut in_flight = self.in_flight.lock();
        if in_flight.contains_key(&tag) {
            return Err(Error::new(libc::EPROTO, format!("tag {tag} is in use")));
        }
        if in_flight.len() >= MAX_IN_FLIGHT {
            return Err(Error::new(libc::EAGAIN, format!("a connection may have {MAX_IN_FLIGHT} requests under way")));
        }
        Ok(in_flight.entry(tag).or_default().cancel.clone())
    }

    /// Undoes `begin`, before any other request has been read.
    pub fn abandon(&self, tag: u16) {
        self.in_flight.lock().remove(&tag);
    }

    pub fn finish(&self, tag: u16, frame: &Frame) {
        let socket = self.socket.lock();
        let request = self.in_flight.lock().remove(&tag).unwrap_or_default();
        send(&socket, frame);
        for flush in request.flushes {
            send(&socket, &Reply::Flush.encode(flush));
        }
        self.answered.notify_all();
    }

    pub fn flush(&self, tag: u16, old_tag: u16) -> Result<()> {
        let mut in_flight = self.in_flight.lock();
        let target = in_flight.iter_mut().find(|(tag, request)| **tag == old_tag || request.flushes.contains(&old_tag));
        let Some((_, request)) = target else {
            drop(in_flight);
            self.send(&Reply::Flush.encode(tag));
            return Ok(());
        };
        if request.flushes.len() >= MAX_FLUSHES {
            return Err(Error::new(libc::EPROTO, "too many flushes of one request"));
        }
        request.flushes.push(tag);
        let cancel = request.cancel.clone();
        drop(in_flight);
        cancel.cancel();
        Ok(())
    }

    pub fn cancel_all(&self) {
        let cancels: Vec<_> = self.in_flight.lock().values().map(|request| request.cancel.clone()).collect();
        cancels.iter().for_each(Cancel::cancel);
    }

    /// Returns when nothing is in flight.
    pub fn drain(&self) {
        self.answered.wait_while(&mut self.in_flight.lock(), |in_flight| !in_flight.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn requests_in_flight_are_capped() {
        let (server, _client) = UnixStream::pair().unwrap();
        let replies = Replies::new(Arc::new(server.into()));
        let refusal = |tag| replies.begin(tag).err().map(|error| error.errno);
        assert!((0..MAX_IN_FLIGHT as u16).all(|tag| refusal(tag).is_none()));
        assert_eq!(refusal(1000), Some(libc::EAGAIN));
        replies.finish(0, &Reply::Clunk.encode(0));
        assert_eq!(refusal(1000), None);
    }
}
