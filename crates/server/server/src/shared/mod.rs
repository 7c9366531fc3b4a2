//! The *supervisor*: the listening process of a server for users who need not trust each other.
//!
//! The `registry` knows who the users are, and each `endpoint` lets them in. An `entry` is what is said of one, in the
//! tokens file or in the `users` file. A connection that has attached goes to its user's worker: `workers` starts and ends
//! those, and `requests` answers them. Nothing here reads a shader or opens a device.

mod endpoint;
mod entry;
mod log;
mod mapped;
mod paths;
mod process;
mod registry;
mod reports;
mod requests;
mod workers;

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use gpufs_limits::{Machine, Policy, Settings, Sharing};
use gpufs_wire::{Address, Capabilities};

pub use self::endpoint::Endpoint;
pub use self::entry::{Entry, Verb, parse_mode, parse_tokens, read_tokens};
pub use self::log::{Log, LogFormat};
use self::mapped::MappedMemory;
use self::registry::Registry;
use self::workers::{End, Workers, ask_all};
use crate::heap::HeapTrimmer;
use crate::link::{Setup, Status, ToWorker};
use crate::worker::OWN_PROGRAM;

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
    #[error("a server needs /proc, to start its workers")]
    NoProc,
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error(transparent)]
    Devices(#[from] gpufs_wire::Error),
}

pub struct Options<'a> {
    /// Their names. With none, it offers all.
    pub devices: &'a [String],
    /// Those of each run on `cpu` and `check`.
    pub threads: Option<NonZeroUsize>,
    /// Each user's default.
    pub limits: Settings,
    /// Whether a caller with no token and no uid is the user `none`.
    pub admits_anyone: bool,
    /// Whether TCP and vsock take only encrypted links.
    pub requires_encryption: bool,
    /// No worker may read it.
    pub tokens_file: Option<&'a Path>,
}

/// The users' own sockets are removed when it is dropped, and their workers ended.
pub struct SharedServer(Arc<Registry>);

impl SharedServer {
    /// This program must answer to `link::COMMAND` and to `gpufs_device::child::COMMAND`, as it is also the workers and
    /// their compilers.
    pub fn new(options: Options, log: &Arc<Log>) -> Result<Self, Error> {
        let Options { devices, threads, limits, admits_anyone, requires_encryption, tokens_file } = options;
        if !Path::new(OWN_PROGRAM).exists() {
            return Err(Error::NoProc);
        }
        let (survey, machine, mapped) = (process::survey(devices, threads)?, Machine::measure(), MappedMemory::start());
        let uncounted =
            mapped.as_ref().err().map(|cause| format!("deleted memory that stays mapped is not counted: {cause}"));
        for message in survey.unconfined.iter().chain(&uncounted) {
            log.warn("confinement", &[("message", message)]);
        }
        let cache = gpufs_cpu::default_cache();
        let cache_root = cache.as_ref().and_then(|folder| {
            let warn =
                |cause: &_| log.warn("cache", &[("message", &format!("{} is not used: {cause}", folder.display()))]);
            paths::cache_root(folder).inspect_err(warn).ok()
        });
        let readable = paths::readable(
            &survey.libraries,
            &Vec::from_iter(tokens_file.map(PathBuf::from).into_iter().chain(cache)),
        );
        let (owner, counts_mapped_memory) = (crate::own_user().to_string(), mapped.is_ok());
        let sharing =
            Sharing { owner: owner.clone(), settings: limits.clone(), compiler: None, report: Box::new(|_| ()) };
        let setup = Setup { survey, threads, owner, defaults: limits, machine, readable, counts_mapped_memory };
        // Each takes two descriptors, of the eighth that users cannot have.
        let max_unattached = (machine.descriptors / 24).clamp(4, 512) as usize;
        let (policy, trimmer) = (Policy::shared(sharing, machine), HeapTrimmer::start().map_err(Error::Thread)?);
        Ok(Self(Arc::new_cyclic(|me| Registry {
            workers: Workers::new(setup, policy, cache_root, mapped.ok(), log.clone(), Weak::<Registry>::clone(me)),
            ninep: crate::ninep::Server::new(max_unattached),
            log: log.clone(),
            trimmer,
            admits_anyone,
            requires_encryption,
            addresses: Default::default(),
            connections: Some(0).into(),
            members: Default::default(),
            me: me.clone(),
        })))
    }

    pub fn devices(&self) -> impl Iterator<Item = Capabilities> {
        self.0.workers.setup.survey.devices.iter().map(|text| Capabilities::parse(text))
    }

    /// Adds the user if need be, and gives them the entry's token besides any others.
    pub fn enrol(&self, entry: Entry) -> gpufs_wire::Result<()> {
        self.0.change(entry, |_| Ok(()))
    }

    /// Takes any user's connections there, until the endpoint is dropped.
    pub fn listen(&self, endpoint: &Endpoint) -> Result<(), Error> {
        self.0.addresses.lock().extend(endpoint.public_address());
        endpoint.open(self.0.clone(), None)
    }

    /// Returns when all that the workers have said so far is in the log.
    pub fn flush(&self) {
        ask_all::<Status>(&self.0.workers.running(), &ToWorker::Status);
    }

    /// Whether it has no clients, with none arriving meanwhile, and no objects unless those `are_unreachable`. If so and
    /// `then_close`, it takes no more.
    pub fn is_unused(&self, are_unreachable: bool, then_close: bool) -> bool {
        let mut connections = self.0.connections.lock();
        let is_idle = |status: &Status| status.connections == 0 && (are_unreachable || !status.has_objects);
        let is_unused = *connections == Some(0)
            && ask_all(&self.0.workers.running(), &ToWorker::Status)
                .iter()
                .all(|status| status.as_ref().is_ok_and(is_idle));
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
        let workers = &self.0.workers;
        workers.running().iter().for_each(|worker| workers.end(worker, &End::Idle, || true));
    }
}
