//! A server for users who need not trust each other.
//!
//! The `registry` knows who the users are, and each `endpoint` lets them in. An `entry` is what is said of one, in the
//! tokens file or in the `users` file.

mod endpoint;
mod entry;
mod heap;
mod log;
mod registry;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpufs_device::Device;
use gpufs_engine::Engine;
use gpufs_limits::{Machine, Policy, Settings, Sharing};
use gpufs_tree::Server;
use gpufs_wire::{Address, Node, text};

pub use self::endpoint::Endpoint;
pub use self::entry::{Entry, parse_mode, read_tokens};
use self::heap::HeapTrimmer;
pub use self::log::{Log, LogFormat};
use self::registry::Registry;

/// This very program, even if its file is replaced by another version.
const OWN_PROGRAM: &str = "/proc/self/exe";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: Address, cause: io::Error },
    #[error("cannot read the tokens in {path}: {cause}")]
    UnreadableTokens { path: PathBuf, cause: io::Error },
    #[error("{0} is not UTF-8 text; save it as that, and not as UTF-16")]
    TokensNotText(PathBuf),
    #[error("{path}:{line}: {problem}")]
    Tokens { path: PathBuf, line: usize, problem: String },
    #[error("a server needs /proc, to start its compiler")]
    NoProc,
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error(transparent)]
    Limits(#[from] gpufs_engine::Error),
}

/// The users' own sockets are removed when it is dropped.
pub struct SharedServer(Arc<Registry>);

impl SharedServer {
    /// The `limits` are each user's default. If it `admits_anyone`, a caller with no token and no uid is the user `none`.
    ///
    /// This program must answer to `gpufs_device::child::COMMAND`, as it is also the compiler.
    pub fn new(
        devices: Vec<Arc<dyn Device>>,
        limits: Settings,
        admits_anyone: bool,
        log: &Arc<Log>,
    ) -> Result<Self, Error> {
        if !Path::new(OWN_PROGRAM).exists() {
            return Err(Error::NoProc);
        }
        let reporter = log.clone();
        let sharing = Sharing {
            owner: crate::own_user().to_string(),
            settings: limits,
            compiler: Some(OWN_PROGRAM.into()),
            report: Box::new(move |event| {
                reporter.warn(event.kind, &[("user", event.user), ("message", &text::line(event.message))])
            }),
        };
        let machine = Machine::measure();
        let server = Server::new(Engine::shared(devices, Policy::shared(sharing, machine))?);
        // Each takes two descriptors, of the eighth that users cannot have.
        let max_unattached = (machine.descriptors / 24).clamp(4, 512) as usize;
        let trimmer = HeapTrimmer::start().map_err(Error::Thread)?;
        Ok(Self(Arc::new_cyclic(|me| Registry {
            server: server.with_users(std::sync::Weak::<Registry>::clone(me)),
            ninep: crate::ninep::Server::new(max_unattached),
            log: log.clone(),
            trimmer,
            admits_anyone,
            connections: Some(0).into(),
            members: Default::default(),
            me: me.clone(),
        })))
    }

    /// Adds the user if need be, and gives them the entry's token besides any others.
    pub fn enrol(&self, entry: Entry) -> gpufs_wire::Result<()> {
        self.0.change(entry, |_| Ok(()))
    }

    /// Takes any user's connections there, until the endpoint is dropped.
    pub fn listen(&self, endpoint: &Endpoint) -> Result<(), Error> {
        endpoint.open(self.0.clone(), None)
    }

    /// The tree of the user who runs the server, on the default device.
    pub fn own_tree(&self) -> gpufs_wire::Result<Arc<dyn Node>> {
        self.0.server.attach(&crate::own_user(), "")
    }

    /// Whether no user has any object.
    pub fn is_empty(&self) -> bool {
        self.0.server.engine.users().iter().flat_map(|(_, spaces)| spaces).all(|space| space.is_empty())
    }

    /// Whether it has no clients and `also` holds, with none arriving in between. If so and `then_close`, it takes no more.
    pub fn is_unused(&self, also: impl FnOnce() -> bool, then_close: bool) -> bool {
        let mut connections = self.0.connections.lock();
        let is_unused = *connections == Some(0) && also();
        if is_unused && then_close {
            *connections = None;
        }
        is_unused
    }
}

impl Drop for SharedServer {
    fn drop(&mut self) {
        // Connections keep the registry itself alive.
        self.0.members.lock().clear();
    }
}
