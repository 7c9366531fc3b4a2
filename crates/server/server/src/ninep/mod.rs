//! Serves a tree to 9P clients.
//!
//! `connection` decides which thread does what, `replies` keeps replies and flushes in order, and `session` gives
//! each request its meaning in terms of `fid`s and `transfer`s. A connection is `unattached` until it has an `identity`.

mod buffer;
mod connection;
mod dead_peers;
mod fid;
mod identity;
mod listener;
mod replies;
mod session;
mod transfer;
mod unattached;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{io, thread};

use gpufs_limits::Account;
use gpufs_wire::ninep::Socket;
use gpufs_wire::ninep::handshake::{Key, KeyId};
use gpufs_wire::{Node, Result};

use self::dead_peers::DeadPeers;
use self::identity::Identity;
pub use self::identity::{PENALTY, UNKNOWN_TOKEN};
pub use self::listener::{Listener, Origin, Peer};
pub use self::session::Handover;
use self::unattached::Unattached;

/// Decides who a client is, and which tree they get.
pub trait Caller: Send {
    /// A token that a client gives without need goes to `identify` all the same.
    fn needs_token(&self) -> bool;

    fn identify(&mut self, token: Option<&[u8]>) -> Result<Identified>;

    /// The key that a client names in a handshake, and the token that it stands for.
    fn key(&self, _id: &KeyId) -> Option<(Key, Vec<u8>)> {
        None
    }

    /// Whether the connection may go on with no handshake.
    fn may_be_plain(&self) -> bool {
        true
    }

    /// The connection is turned away before any `identify`.
    fn note_refusal(&mut self, _reason: &str) {}

    /// The connection has a tree, perhaps not its first.
    fn note_attach(&mut self) {}

    /// The connection is about to end, and not because either side hung up.
    fn note_failure(&mut self, cause: &io::Error);
}

pub enum Identified {
    Here(Arc<dyn Host>),
    /// It gives the connection to the process that has the user's trees, where `Server::resume` takes it.
    Elsewhere(HandOver),
}

pub type HandOver = Box<dyn FnOnce(&Socket, Handover) -> Result<()>>;

/// One user's trees.
pub trait Host: Send + Sync {
    fn account(&self) -> &Arc<Account>;

    fn attach(&self, device: &str) -> Result<Arc<dyn Node>>;
}

/// What all listeners share.
pub struct Server {
    unattached: Arc<Unattached>,
    /// How many it has served, which numbers them.
    listeners: AtomicU64,
    /// Only for TCP.
    dead_peers: OnceLock<DeadPeers>,
}

impl Server {
    /// It keeps that many connections that have not attached.
    pub fn new(max_unattached: usize) -> Self {
        Self { unattached: Unattached::new(max_unattached), listeners: 0.into(), dead_peers: OnceLock::new() }
    }

    /// Serves every client of `listener`, each on threads of its own, until it is closed.
    ///
    /// `greet` gives what stands for a new connection until that ends. With none, it is hung up on.
    pub fn serve(&self, listener: &Listener, greet: impl Fn(Peer) -> Option<Box<dyn Caller>>) {
        let number = self.listeners.fetch_add(1, Relaxed) + 1;
        while !listener.closed.load(SeqCst) {
            let accepted = self.prepare(listener.tcp_address().is_some()).and_then(|()| listener.accept());
            let started = accepted.and_then(|(socket, peer)| {
                greet(peer).map_or(Ok(()), |caller| self.start(number, socket, peer, caller))
            });
            if started.is_err_and(|error| error.kind() != io::ErrorKind::ConnectionAborted) {
                // Descriptors or threads have run out, and will come back as other clients leave.
                thread::sleep(Duration::from_millis(20));
            }
        }
    }

    fn prepare(&self, is_tcp: bool) -> io::Result<()> {
        if self.dead_peers.get().is_none() && is_tcp {
            let _ = self.dead_peers.set(DeadPeers::start()?);
        }
        Ok(())
    }

    /// Serves one client, on threads of its own. `listener` is the number of the one that it came through, or 0.
    pub fn start(&self, listener: u64, socket: Socket, peer: Peer, caller: Box<dyn Caller>) -> io::Result<()> {
        let socket = self.watch(socket, peer);
        let waiting = self.unattached.enter((listener, peer.origin), &socket);
        connection::start(socket.clone(), Identity::new(peer, socket, caller, Some(waiting)), None)
    }

    /// Serves a client whom another process has identified, starting with the reply to their attach.
    pub fn resume(
        &self,
        socket: Socket,
        handover: Handover,
        host: Arc<dyn Host>,
        caller: Box<dyn Caller>,
    ) -> io::Result<()> {
        self.prepare(matches!(handover.peer.origin, Origin::Ip(_)))?;
        handover.encryption.iter().for_each(|(states, _)| socket.encrypt(*states, false));
        let socket = self.watch(socket, handover.peer);
        connection::start(socket.clone(), Identity::new(handover.peer, socket, caller, None), Some((handover, host)))
    }

    fn watch(&self, socket: Socket, peer: Peer) -> Arc<Socket> {
        let socket = Arc::new(socket);
        if let (Some(dead_peers), Origin::Ip(_)) = (self.dead_peers.get(), peer.origin) {
            dead_peers.add(&socket);
        }
        socket
    }
}
