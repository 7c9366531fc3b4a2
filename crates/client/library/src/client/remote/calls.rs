//! The requests that are in flight on a connection, and the replies that have come for them.

use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};

use gpufs_wire::ninep::Reply;
use gpufs_wire::{Error, Result};

use super::wire::PING_TAG;

/// A request's flush has the request's tag with this bit set.
pub const FLUSH: u16 = 0x8000;

#[derive(Default)]
pub struct State {
    pub calls: HashMap<u16, Entry>,
    pub orphans: usize,
    tags: Numbers,
    /// Whether a caller is reading the socket.
    pub receiving: bool,
    pub broken: Option<Error>,
}

pub struct Entry {
    /// Tells this call from a later one with its tag. Nobody waits for one whose `Call` has gone.
    pub identity: Weak<()>,
    reply: Option<Received>,
    pub flush: Flush,
}

#[derive(PartialEq)]
pub enum Flush {
    NotSent,
    Sent,
    Answered,
}

pub enum Received {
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
pub struct Numbers {
    next: u32,
    pub free: Vec<u32>,
}

impl Numbers {
    pub fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.next += 1;
            self.next - 1
        })
    }
}

impl Entry {
    /// After this the server will say no more about its tag.
    pub fn is_over(&self) -> bool {
        self.flush == Flush::Answered || self.flush == Flush::NotSent && self.reply.is_some()
    }
}

pub fn unexpected() -> Error {
    Error::new(libc::EPROTO, "the server sent an unexpected reply")
}

pub fn interrupted() -> Error {
    Error::new(libc::EINTR, "interrupted")
}

impl Received {
    /// `pick` takes what it needs from the reply that it expects.
    pub fn interpret<T>(&self, pick: impl FnOnce(Reply) -> Option<T>) -> Result<T> {
        let Self::Message { kind, body, .. } = self else { return Err(unexpected()) };
        match Reply::decode(*kind, body)? {
            Reply::Error { message, errno } => Err(Error::new(errno.map_or(libc::EIO, |errno| errno as i32), message)),
            reply => pick(reply).ok_or_else(unexpected),
        }
    }
}

impl State {
    pub fn begin(&mut self, identity: &Arc<()>) -> Result<u16> {
        if self.calls.len() >= usize::from(PING_TAG - FLUSH) {
            return Err(Error::new(libc::EAGAIN, "too many requests are under way"));
        }
        let tag = self.tags.take() as u16;
        self.calls.insert(tag, Entry { identity: Arc::downgrade(identity), reply: None, flush: Flush::NotSent });
        Ok(tag)
    }

    pub fn end(&mut self, tag: u16) -> Option<Received> {
        self.tags.free.push(tag.into());
        self.calls.remove(&tag)?.reply
    }

    pub fn file(&mut self, tag: u16, reply: Received) -> Result<()> {
        if tag == PING_TAG {
            return Ok(());
        }
        let call = self.calls.get_mut(&(tag & !FLUSH)).ok_or_else(unexpected)?;
        if tag & FLUSH == 0 {
            call.reply = Some(reply);
        } else {
            call.flush = Flush::Answered;
        }
        if call.is_over() && call.identity.strong_count() == 0 {
            self.orphans -= 1;
            self.end(tag & !FLUSH);
        }
        Ok(())
    }
}
