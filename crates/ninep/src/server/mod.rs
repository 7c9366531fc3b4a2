//! Serves a tree to 9P clients.
//!
//! `connection` decides which thread does what, `replies` keeps replies and flushes in order, and `session` gives
//! each request its meaning in terms of `fid`s and `transfer`s. A connection is in the `lobby` until it has an `identity`.

mod connection;
mod fid;
mod identity;
mod lobby;
mod replies;
mod session;
mod transfer;

use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use gpufs_quota::Account;
use gpufs_tree::{Node, Result};

use self::identity::Identity;
use self::lobby::Lobby;
use crate::{Listener, Peer, Socket};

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

#[derive(Clone, Copy)]
pub enum TokenUse {
    None,
    Optional,
    Required,
}

/// What all listeners share.
#[derive(Clone)]
pub struct Server(Arc<Lobby>);

impl Server {
    /// It keeps that many connections that have not attached.
    pub fn new(strangers: usize) -> Self {
        Self(Lobby::new(strangers))
    }

    /// Serves every client of `listener`, each on threads of its own, until it is closed.
    pub fn serve(&self, listener: &Listener, export: &dyn Export) {
        while !listener.is_closed() {
            let started = listener.accept().and_then(|(socket, peer)| self.start(socket, peer, export));
            if started.is_err_and(|error| error.kind() != io::ErrorKind::ConnectionAborted) {
                // Descriptors or threads have run out, and will come back as other clients leave.
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    /// Serves one client, on threads of its own.
    pub fn start(&self, socket: Socket, peer: Peer, export: &dyn Export) -> io::Result<()> {
        let Some(caller) = export.greet(peer) else { return Ok(()) };
        let socket = Arc::new(socket);
        let place = self.0.enter(peer.origin, &socket);
        connection::start(socket.clone(), Identity::new(peer.origin, socket, caller, place))
    }
}
