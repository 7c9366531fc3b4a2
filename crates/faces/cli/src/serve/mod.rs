//! `serve`: the tree over 9P, for users who need not trust each other.

mod service;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use gpufs_library::client::{Address, Cancel, Client, on_demand};
use gpufs_limits::Settings;
use gpufs_server::shared::{Endpoint, Log, LogFormat, Options, SharedServer, parse_mode, read_tokens};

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

    /// Refuse TCP and vsock clients that do not encrypt, such as Linux's and other plain 9P clients
    #[arg(long, conflicts_with = "no_auth")]
    require_encryption: bool,

    /// The permissions of unix sockets, in octal
    #[arg(long, value_name = "MODE", default_value = "600", value_parser = parse_mode)]
    socket_mode: u32,

    /// A limit for each user, such as memory=8G or run_ms=5000; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = limit)]
    limit: Vec<Settings>,

    /// Threads for each run on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// How events are written to standard error
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log: LogFormat,

    /// How the libraries start a server: it goes to the background, and ends when it is unused
    #[arg(long, hide = true)]
    on_demand: bool,

    /// Write an empty line to standard output when clients can connect
    #[arg(long, hide = true)]
    notify_stdout: bool,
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
        let entries = self.tokens.as_deref().map(|path| read_tokens(path, &log)).transpose()?;
        let mut limits = Settings::default();
        self.limit.iter().for_each(|limit| limits.merge(limit));
        let (threads, tokens_file) = (self.threads, self.tokens.as_deref());
        let options = Options {
            devices: &self.device,
            threads,
            limits,
            admits_anyone: self.no_auth,
            requires_encryption: self.require_encryption,
            tokens_file,
        };
        let server = SharedServer::new(options, &log)?;
        server.devices().for_each(|device| devices::warn(&device));
        entries.into_iter().flatten().try_for_each(|entry| server.enrol(entry))?;
        let endpoints =
            addresses.iter().map(|address| Endpoint::bind(address, self.socket_mode)).collect::<Result<Vec<_>, _>>()?;
        for endpoint in &endpoints {
            server.listen(endpoint)?;
            log.announce("listen", &format!("listening on {}", endpoint.address));
        }
        if self.notify_stdout {
            std::io::Write::write_all(&mut std::io::stdout(), b"\n")?;
        }
        match (&self.mount, &addresses[0]) {
            (Some(directory), _) => {
                let ready = |message: &str| {
                    log.announce("mount", message);
                    service::notify("READY=1");
                };
                let own = Endpoint::private()?;
                server.listen(&own)?;
                // The sockets still have their clients after an `umount`.
                mount::until(Client::connect_for_long(&own.address, "", None)?.root(), directory, &stop, ready, || ())?;
            }
            (None, Address::Unix(socket)) if self.on_demand => {
                let _until_the_socket_has_gone = await_disuse(&server, socket, &stop);
                drop(endpoints);
            }
            (None, _) => {
                service::notify("READY=1");
                signals::wait_for(&stop, None);
            }
        }
        service::notify("STOPPING=1");
        server.flush();
        log.finish();
        Ok(())
    }
}

/// Returns once the server has no clients and takes no more, and would lose nothing that anybody could still reach.
/// Nobody starts another while the result is held.
fn await_disuse(server: &SharedServer, socket: &Path, stop: &Cancel) -> impl Sized + use<> {
    let mut used = Instant::now();
    while !signals::wait_for(stop, Some(DISUSE / 10)) {
        let lock = (used.elapsed() >= DISUSE).then(|| on_demand::lock(socket));
        if !server.is_unused(!socket.exists(), lock.is_some()) {
            used = Instant::now();
        } else if lock.is_some() {
            return lock;
        }
    }
    None
}
