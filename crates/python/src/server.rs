//! A server inside this process, which the user's other processes can reach, so that buffers can be handed to them.

use std::fs::File;
use std::num::NonZeroUsize;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::{io, process, thread};

use gpufs_devices::Devices;
use gpufs_ninep::{Caller, Export, Listener, Peer, TokenUse};
use gpufs_quota::Account;
use gpufs_tree::{Node, Server, User};
use nix::sys::signal::{SigSet, SigmaskHow};
use pyo3::prelude::*;

use crate::error::Error;

/// Gives everyone the owner's tree. The socket's mode keeps other users out.
#[derive(Clone)]
struct OwnTree(Arc<Server>);

impl Export for OwnTree {
    fn greet(&self, _: Peer) -> Option<Box<dyn Caller>> {
        Some(Box::new(self.clone()))
    }
}

impl Caller for OwnTree {
    fn token_use(&self) -> TokenUse {
        TokenUse::None
    }

    fn identify(&mut self, _: Option<&[u8]>) -> gpufs_tree::Result<Arc<Account>> {
        Ok(self.0.engine().account(&User::new(&nix::unistd::geteuid().to_string())))
    }

    fn attach(&mut self, account: &Arc<Account>, device: &str) -> gpufs_tree::Result<Arc<dyn Node>> {
        self.0.attach_as(account, device)
    }

    fn note_failure(&mut self, _: &io::Error) {}
}

/// Serves a device until the process ends, and returns the address. It raises `OSError` if it cannot listen.
#[pyfunction]
pub fn serve(py: Python, device: &str, threads: usize) -> PyResult<String> {
    py.detach(|| {
        // Threads inherit the mask, so none of ours takes a signal that is meant for Python's.
        let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).map_err(io::Error::from)?;
        let address = start(device, NonZeroUsize::new(threads));
        mask.thread_set_mask().map_err(io::Error::from)?;
        address
    })
}

fn start(device: &str, threads: Option<NonZeroUsize>) -> PyResult<String> {
    let (listener, socket) = listen()?;
    let device = Devices::new(threads).open(device).map_err(|error| Error::new_err(error.to_string()))?;
    let tree = OwnTree(Arc::new(Server::new(gpufs_engine::Engine::new(vec![device]))));
    thread::Builder::new()
        .name("listen".into())
        .spawn(move || gpufs_ninep::Server::new(usize::MAX).serve(&listener, &tree))?;
    Ok(format!("/proc/{}/fd/{}", process::id(), socket.into_raw_fd()))
}

/// The socket's name is removed at once, so a killed process leaves nothing behind. It is reached through the file.
fn listen() -> io::Result<(Listener, File)> {
    let folder = tempfile::tempdir()?;
    // The folder's own path may be too long for a socket's.
    let handle = File::open(folder.path())?;
    let path = PathBuf::from(format!("/proc/{}/fd/{}/socket", process::id(), handle.as_raw_fd()));
    let listener = Listener::unix(&path, 0o600)?;
    Ok((listener, File::options().read(true).custom_flags(libc::O_PATH).open(path)?))
}
