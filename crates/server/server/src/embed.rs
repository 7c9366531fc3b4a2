//! A server inside the program that uses it.

use std::num::NonZeroUsize;

use std::sync::Arc;
use std::{io, thread};

use gpufs_engine::{Engine, Space};
use gpufs_limits::Account;
use gpufs_tree::{Server, User};
use gpufs_wire::{Error, Node, Result};

use crate::devices::Devices;
use crate::ninep::{self, Caller, Host, Identified, Listener};
use crate::own_user;

/// A server as one user has it. Whoever reaches it by 9P is that user too.
#[derive(Clone)]
pub struct Embedded {
    server: Arc<Server>,
    account: Arc<Account>,
}

/// Serves a device to this process. The empty name is the default device, and `threads` are those of a run on `cpu`.
pub fn embed(device: &str, threads: Option<NonZeroUsize>) -> Result<Embedded> {
    let device = Devices::new(threads).open(device).map_err(|error| Error::new(libc::ENODEV, error.to_string()))?;
    Ok(Embedded::new(Arc::new(Server::new(Engine::new(vec![device]))), &own_user()))
}

impl Embedded {
    pub fn new(server: Arc<Server>, user: &User) -> Self {
        Self { account: server.engine.account(user), server }
    }

    /// The user's tree for a device. The empty name is the default.
    pub fn root(&self, device: &str) -> Result<Arc<dyn Node>> {
        self.server.attach_as(&self.account, device)
    }

    /// What is behind the default device's tree, for calls that go around the files.
    pub fn space(&self) -> Result<Arc<Space>> {
        Ok(self.server.engine.space(&self.account, None)?)
    }

    /// Lets the user's other processes in, for as long as this one lives. Returns the path that they connect to.
    pub fn listen(&self) -> io::Result<String> {
        let ((listener, path), this) = (Listener::nameless()?, self.clone());
        let serve = move || ninep::Server::new(usize::MAX).serve(&listener, |_| Some(Box::new(this.clone())));
        gpufs_shm::without_signals(|| thread::Builder::new().name("gpufs-listen".into()).spawn(serve))?;
        Ok(path)
    }
}

impl Host for Embedded {
    fn account(&self) -> &Arc<Account> {
        &self.account
    }

    fn attach(&self, device: &str) -> Result<Arc<dyn Node>> {
        self.root(device)
    }
}

impl Caller for Embedded {
    fn needs_token(&self) -> bool {
        false
    }

    fn identify(&mut self, _: Option<&[u8]>) -> Result<Identified> {
        Ok(Identified::Here(Arc::new(self.clone())))
    }

    fn note_failure(&mut self, _: &io::Error) {}
}
