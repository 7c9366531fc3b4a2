//! Serves a tree to 9P clients.
//!
//! `connection` decides which thread does what, `replies` keeps replies and flushes in order, and `session` gives
//! each request its meaning in terms of `fid`s.

mod connection;
mod fid;
mod replies;
mod session;

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use gpufs_tree::{Node, Result};

use crate::{Listener, Peer};

/// Decides who a client is, and which tree they get.
pub trait Export: Send + Sync {
    /// `name` is the attach name, as the client sent it.
    fn attach(&self, peer: Peer, name: &str) -> Result<Arc<dyn Node>>;
}

/// Serves every client of `listener`, each on threads of its own.
pub fn serve(listener: &Listener, export: &Arc<dyn Export>) -> ! {
    loop {
        let started = listener.accept().and_then(|(socket, peer)| connection::start(socket, peer, export.clone()));
        if started.is_err() {
            // Descriptors or threads have run out, and will come back as other clients leave.
            thread::sleep(Duration::from_millis(20));
        }
    }
}
