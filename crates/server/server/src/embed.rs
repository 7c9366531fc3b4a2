//! A server inside the program that uses it.

use std::fs::File;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, process, thread};

use gpufs_engine::Engine;
use gpufs_limits::Account;
use gpufs_tree::{Server, User};
use gpufs_wire::{Error, Node, Result};

use crate::devices::Devices;
use crate::ninep::{self, Caller, Listener};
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

    /// Lets the user's other processes in, for as long as this one lives. Returns the path that they connect to.
    ///
    /// The socket's name is removed at once, so a killed process leaves nothing behind. It is reached through `/proc`.
    pub fn listen(&self) -> io::Result<String> {
        let through_proc = |fd: i32| format!("/proc/{}/fd/{fd}", process::id());
        let folder = tempfile::tempdir()?;
        // The folder's own path may be too long for a socket's.
        let handle = File::open(folder.path())?;
        let path = PathBuf::from(through_proc(handle.as_raw_fd())).join("socket");
        let (listener, this) = (Listener::unix(&path, 0o600)?, self.clone());
        let socket = File::options().read(true).custom_flags(libc::O_PATH).open(path)?;
        let serve = move || ninep::Server::new(usize::MAX).serve(&listener, |_| Some(Box::new(this.clone())));
        gpufs_shm::without_signals(|| thread::Builder::new().name("gpufs-listen".into()).spawn(serve))?;
        Ok(through_proc(socket.into_raw_fd()))
    }
}

impl Caller for Embedded {
    fn needs_token(&self) -> bool {
        false
    }

    fn identify(&mut self, _: Option<&[u8]>) -> Result<Arc<Account>> {
        Ok(self.account.clone())
    }

    fn attach(&mut self, _: &Arc<Account>, device: &str) -> Result<Arc<dyn Node>> {
        self.root(device)
    }

    fn note_failure(&mut self, _: &io::Error) {}
}
