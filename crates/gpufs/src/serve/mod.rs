//! `serve`: the tree over 9P, for users who need not trust each other.
//!
//! `roster` knows who the users are and `doors` lets them in. `entry` reads what is said of one, in the tokens file and
//! in the `users` file.

mod doors;
mod entry;
mod log;
mod roster;
mod service;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gpufs_client::{Address, Cancel, on_demand};
use gpufs_engine::Engine;
use gpufs_quota::{House, Machine, Settings, Sharing};
use gpufs_tree::Server;

use self::doors::Door;
use self::log::{Format, Log};
use self::roster::Roster;
use crate::{devices, mount, signals};

/// A server that was started on demand ends when it has been unused for this long.
const DISUSE: Duration = Duration::from_secs(5);

/// Serve the tree over 9P, until SIGINT or SIGTERM
#[derive(clap::Args)]
#[command(after_help = "\
The protocols are 9P2000 and 9P2000.L, and the attach name picks a device. Each user has a tree of their own: a user is
a token's name, or else the uid on a unix socket. The `users` file of your own tree adds and deletes users.

Examples:
  gpufs serve                                      on the default socket
  gpufs serve --listen ./gpu.sock --mount ./gpu    one tree, two ways in
  gpufs serve --listen 'tcp!*!5640' --tokens FILE  over TCP, for those who have a token
  gpufs serve --socket-mode 666 --limit memory=8G  for every user of this machine")]
pub struct Serve {
    /// Listen at unix!PATH, tcp!HOST!PORT, vsock!CID!PORT, a path or HOST:PORT; may be repeated [default:
    /// $XDG_RUNTIME_DIR/gpufs.sock]
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,

    /// Also mount your tree on this directory
    #[arg(long, value_name = "DIR")]
    mount: Option<PathBuf>,

    /// Offer only this device; may be repeated, and the first is the default [default: all]
    #[arg(long, value_name = "NAME")]
    device: Vec<String>,

    /// Allow TCP and vsock, for the users in this file of `USER TOKEN` lines
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,

    /// Allow TCP and vsock, where everyone who has no token is the user `none` and shares one tree
    #[arg(long)]
    no_auth: bool,

    /// The permissions of unix sockets, in octal
    #[arg(long, value_name = "MODE", default_value = "600", value_parser = entry::mode)]
    socket_mode: u32,

    /// A limit for each user, such as memory=8G or run_ms=5000; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = limit)]
    limit: Vec<Settings>,

    /// Threads for each run on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// How events are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log: Format,

    /// How the libraries start a server: it goes to the background, and ends when it is unused
    #[arg(long, hide = true)]
    on_demand: bool,
}

fn limit(word: &str) -> Result<Settings, String> {
    let mut settings = Settings::default();
    settings.parse(word).map(|()| settings)
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let addresses = if self.listen.is_empty() { vec![Address::default_socket()?] } else { self.listen.clone() };
        let is_guarded = self.no_auth || self.tokens.is_some();
        if let Some(open) = addresses.iter().find(|address| !is_guarded && !matches!(address, Address::Unix(_))) {
            bail!("anyone who can reach {open} could run shaders here; give --tokens FILE, or --no-auth to allow that");
        }
        if self.on_demand {
            service::detach()?;
        }
        mount::raise_file_limit();
        let stop = signals::cancel_on_signal()?;
        let log = Log::start(self.log)?;
        let entries = self.tokens.as_deref().map(|path| entry::read_tokens(path, &log)).transpose()?;
        let roster = self.roster(&log)?;
        let _closing = roster.close_on_drop();
        entries.into_iter().flatten().try_for_each(|entry| roster.enrol(entry))?;
        let doors =
            addresses.iter().map(|address| Door::bind(address, self.socket_mode)).collect::<Result<Vec<_>>>()?;
        for door in &doors {
            door.open(&roster, None)?;
            log.announce("listen", &format!("listening on {}", door.address));
        }
        match (&self.mount, &addresses[0]) {
            (Some(directory), _) => {
                let ready = |message: &str| {
                    log.announce("mount", message);
                    service::notify("READY=1");
                };
                // The sockets still have their clients after an `umount`.
                mount::until(devices::own_tree(&roster.server)?, directory, &stop, ready, || ())?;
            }
            (None, Address::Unix(socket)) if self.on_demand => {
                let _until_the_socket_has_gone = await_disuse(&roster, socket, &stop);
                drop(doors);
            }
            (None, _) => {
                service::notify("READY=1");
                signals::wait_for(&stop, None);
            }
        }
        service::notify("STOPPING=1");
        log.finish();
        Ok(())
    }

    fn roster(&self, log: &Arc<Log>) -> Result<Arc<Roster>> {
        let mut settings = Settings::default();
        self.limit.iter().for_each(|limit| settings.merge(limit));
        let reporter = log.clone();
        let sharing = Sharing {
            owner: devices::own_user().to_string(),
            settings,
            compiler: Some(service::own_program()?),
            report: Box::new(move |event| {
                reporter.warn(event.kind, &[("user", event.user), ("message", event.message)])
            }),
        };
        let machine = Machine::measure();
        let engine = Engine::shared(devices::open(&self.device, self.threads)?, House::shared(sharing, machine))?;
        // Each takes two descriptors, of the eighth that users cannot have.
        let strangers = (machine.descriptors / 24).clamp(4, 512) as usize;
        Ok(Roster::new(
            Server::new(engine),
            gpufs_ninep::Server::new(strangers),
            log.clone(),
            service::Janitor::start()?,
            self.no_auth,
        ))
    }
}

/// Returns once the server has no clients and takes no more, and would lose nothing that anybody could still reach.
/// Nobody starts another while the result is held.
fn await_disuse(roster: &Roster, socket: &Path, stop: &Cancel) -> impl Sized + use<> {
    let is_empty =
        || roster.server.engine().users().iter().flat_map(|(_, spaces)| spaces).all(|space| space.is_empty());
    let mut used = Instant::now();
    while !signals::wait_for(stop, Some(DISUSE / 10)) {
        let lock = (used.elapsed() >= DISUSE).then(|| on_demand::lock(socket));
        let mut connections = roster.connections.lock();
        if *connections != Some(0) || socket.exists() && !is_empty() {
            used = Instant::now();
        } else if lock.is_some() {
            *connections = None;
            return lock;
        }
    }
    None
}
