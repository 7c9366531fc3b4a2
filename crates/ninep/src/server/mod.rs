//! Serves a tree to 9P clients.
//!
//! `connection` decides which thread does what, `replies` keeps replies and flushes in order, and `session` gives
//! each request its meaning in terms of `fid`s and `transfer`s. A connection is in the `lobby` until it has an `identity`.

mod connection;
mod fid;
mod identity;
mod lobby;
mod lookout;
mod replies;
mod session;
mod transfer;

use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use gpufs_quota::Account;
use gpufs_tree::{Node, Result};

use self::identity::Identity;
use self::lobby::Lobby;
use self::lookout::Lookout;
use crate::{Listener, Origin, Peer, Socket};

/// What is behind a listener.
pub trait Export: Send + Sync {
    /// For a new connection, until it ends. With none, it is hung up on.
    fn greet(&self, peer: Peer) -> Option<Box<dyn Caller>>;
}

/// Decides who a client is, and which tree they get.
pub trait Caller: Send {
    fn token_use(&self) -> TokenUse;

    fn identify(&mut self, token: Option<&[u8]>) -> Result<Arc<Account>>;

    fn attach(&mut self, account: &Arc<Account>, device: &str) -> Result<Arc<dyn Node>>;

    /// The connection is about to end, and not because either side hung up.
    fn note_failure(&mut self, cause: &io::Error);
}

/// What a client needs to get in. A token that it gives without need goes to `Caller::identify` all the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TokenUse {
    None,
    Required,
}

/// What all listeners share.
pub struct Server {
    lobby: Arc<Lobby>,
    /// Only for TCP.
    lookout: OnceLock<Lookout>,
}

impl Server {
    /// It keeps that many connections that have not attached.
    pub fn new(strangers: usize) -> Self {
        Self { lobby: Lobby::new(strangers), lookout: OnceLock::new() }
    }

    /// Serves every client of `listener`, each on threads of its own, until it is closed.
    pub fn serve(&self, listener: &Listener, export: &dyn Export) {
        while !listener.is_closed() {
            let accepted = self.prepare(listener).and_then(|()| listener.accept());
            let started = accepted.and_then(|(socket, peer)| self.start(socket, peer, export));
            if started.is_err_and(|error| error.kind() != io::ErrorKind::ConnectionAborted) {
                // Descriptors or threads have run out, and will come back as other clients leave.
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    fn prepare(&self, listener: &Listener) -> io::Result<()> {
        if self.lookout.get().is_none() && listener.tcp_address().is_some() {
            let _ = self.lookout.set(Lookout::start()?);
        }
        Ok(())
    }

    /// Serves one client, on threads of its own.
    pub fn start(&self, socket: Socket, peer: Peer, export: &dyn Export) -> io::Result<()> {
        let Some(caller) = export.greet(peer) else { return Ok(()) };
        let socket = Arc::new(socket);
        if let (Some(lookout), Origin::Ip(_)) = (self.lookout.get(), peer.origin) {
            lookout.add(&socket);
        }
        let place = self.lobby.enter((std::ptr::from_ref(export).addr(), peer.origin), &socket);
        connection::start(socket.clone(), Identity::new(peer.origin, socket, caller, place))
    }
}
