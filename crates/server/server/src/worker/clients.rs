//! The connections that a worker has been handed.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use gpufs_wire::{Error, Result};

use super::supervisor::Supervisor;
use crate::Embedded;
use crate::heap::HeapTrimmer;
use crate::link::{Event, NEEDS_TOKEN, OTHER_USER, Others, Own, WithoutToken};
use crate::ninep::{self, Caller, Handover, Identified, Peer};

pub struct Clients {
    host: Arc<Embedded>,
    ninep: ninep::Server,
    supervisor: Arc<Supervisor>,
    trimmer: HeapTrimmer,
    count: AtomicU64,
}

struct Client {
    all: Arc<Clients>,
    peer: Peer,
    without_token: WithoutToken,
    has_attached: bool,
    failure: Option<String>,
}

impl Clients {
    pub fn new(host: Embedded, supervisor: Arc<Supervisor>) -> io::Result<Arc<Self>> {
        let (host, ninep, trimmer) = (Arc::new(host), ninep::Server::new(0), HeapTrimmer::start()?);
        Ok(Arc::new(Self { host, ninep, supervisor, trimmer, count: 0.into() }))
    }

    pub fn count(&self) -> u64 {
        self.count.load(SeqCst)
    }

    /// `confirm` is called once the connection counts, and before anything is read from it. Unless it succeeds, the
    /// socket is left alone: another worker may get it, with the same nonces.
    pub fn adopt(
        self: &Arc<Self>,
        socket: OwnedFd,
        handover: Handover,
        without_token: WithoutToken,
        confirm: impl FnOnce() -> bool,
    ) {
        self.count.fetch_add(1, SeqCst);
        let client =
            Client { all: self.clone(), peer: handover.peer, without_token, has_attached: false, failure: None };
        if !confirm() {
            return;
        }
        if let Err(cause) = self.ninep.resume(socket.into(), handover, self.host.clone(), Box::new(client)) {
            let message = format!("cannot serve a connection: {cause}");
            self.supervisor.notify(Own::Event(Event::Report { kind: "failure".into(), message }));
        }
    }
}

impl Caller for Client {
    fn needs_token(&self) -> bool {
        self.without_token == WithoutToken::Nobody
    }

    fn identify(&mut self, token: Option<&[u8]>) -> Result<Identified> {
        match (token, self.without_token) {
            (Some(token), _) => self.all.supervisor.call(Others::Identify { token: token.into() })?,
            (None, WithoutToken::SameUser) => {}
            (None, WithoutToken::OtherUser) => return Err(Error::new(libc::EACCES, OTHER_USER)),
            (None, WithoutToken::Nobody) => return Err(Error::new(libc::EACCES, NEEDS_TOKEN)),
        }
        Ok(Identified::Here(self.all.host.clone()))
    }

    fn note_attach(&mut self) {
        if !std::mem::replace(&mut self.has_attached, true) {
            self.all.supervisor.notify(Own::Event(Event::Connect { peer: self.peer.to_string() }));
        }
    }

    fn note_failure(&mut self, cause: &io::Error) {
        self.failure = Some(cause.to_string());
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.has_attached || self.failure.is_some() {
            let (peer, error) = (self.peer.to_string(), self.failure.take());
            self.all.supervisor.notify(Own::Event(Event::Disconnect { peer, error }));
        }
        self.all.trimmer.request();
        self.all.count.fetch_sub(1, SeqCst);
    }
}
