//! `serve` and `mount`: the commands that stay in the foreground until a signal.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use anyhow::{Context, Result, bail};
use gpufs_client::{Address, Cancel, Error, Node};
use gpufs_ninep::{Export, Listener, Peer};
use gpufs_tree::{Server, User};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::connection::Connection;
use crate::{devices, say, signals};

/// Serve the tree over 9P, until SIGINT or SIGTERM
#[derive(clap::Args)]
#[command(after_help = "\
The protocols are 9P2000 and 9P2000.L, and the attach name picks a device. On a unix socket each uid has its own tree.

Examples:
  gpufs serve                                      on the default socket
  gpufs serve --listen ./gpu.sock --mount ./gpu    one tree, two ways in
  gpufs serve --listen 127.0.0.1:5640 --no-auth    over TCP, for anyone who can reach it")]
pub struct Serve {
    /// Listen at unix!PATH, tcp!HOST!PORT, a path or HOST:PORT; may be repeated [default: $XDG_RUNTIME_DIR/gpufs.sock]
    #[arg(long, value_name = "ADDR")]
    listen: Vec<Address>,

    /// Also mount your tree on this directory
    #[arg(long, value_name = "DIR")]
    mount: Option<PathBuf>,

    /// Offer only this device; may be repeated, and the first is the default [default: all]
    #[arg(long, value_name = "NAME")]
    device: Vec<String>,

    /// Allow TCP, where everyone who connects is the user `none` and shares one tree
    #[arg(long)]
    no_auth: bool,

    /// Threads for each run on the CPU [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// How the libraries start a server: it goes to the background, and ends when it is unused
    #[arg(long, hide = true)]
    on_demand: bool,
}

/// Mount the tree on a directory, until SIGINT or SIGTERM
#[derive(clap::Args)]
#[command(after_help = "\
With no --connect, this process is the server, and its buffers and shaders end with it.

Examples:
  mkdir gpu; gpufs mount gpu &
  echo n b 4K > gpu/ctl; cat gpu/ctl       make a buffer, and print its id
  gpufs mount gpu --connect gpubox:5640    another machine's tree")]
pub struct Mount {
    /// A directory that exists
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    #[command(flatten)]
    connection: Connection,
}

/// Gives each client the tree of whoever the transport says they are.
struct Trees(Server);

impl Export for Trees {
    fn attach(&self, peer: Peer, name: &str) -> gpufs_client::Result<Arc<dyn Node>> {
        if name.contains(':') {
            return Err(Error::new(libc::EACCES, "this server takes no tokens; attach with a device's name alone"));
        }
        let user = match peer {
            Peer::Uid(uid) => devices::local_user(uid),
            Peer::Unknown => User::new("none"),
        };
        self.0.attach(&user, name.trim_start_matches('/'))
    }
}

/// A listener whose socket file goes when this does.
struct Listening {
    listener: Arc<Listener>,
    address: Address,
}

impl Listening {
    fn bind(address: &Address) -> Result<Self> {
        let listener = match address {
            Address::Unix(path) => Listener::unix(path),
            Address::Tcp { host, port } => Listener::tcp(host, *port),
        };
        let listener = Arc::new(listener.with_context(|| format!("cannot listen on {address}"))?);
        let bound =
            listener.tcp_address().map(|bound| Address::Tcp { host: bound.ip().to_string(), port: bound.port() });
        Ok(Self { listener, address: bound.unwrap_or_else(|| address.clone()) })
    }

    fn start(&self, export: Arc<dyn Export>) -> Result<()> {
        let listener = self.listener.clone();
        thread::Builder::new().name("listen".into()).spawn(move || gpufs_ninep::serve(&listener, &export))?;
        say(format_args!("listening on {}", self.address));
        Ok(())
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        self.listener.unlink();
    }
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let addresses = if self.listen.is_empty() { vec![Address::default_socket()?] } else { self.listen };
        if let Some(open) = addresses.iter().find(|address| !self.no_auth && !matches!(address, Address::Unix(_))) {
            bail!("anyone who can reach {open} could run shaders here; give --no-auth to allow that");
        }
        if self.on_demand {
            detach()?;
        }
        raise_file_limit();
        let stop = signals::cancel_on_signal()?;
        let trees = Arc::new(Trees(devices::server(&self.device, self.threads)?));
        let listeners = addresses.iter().map(Listening::bind).collect::<Result<Vec<_>>>()?;
        listeners.iter().try_for_each(|listening| listening.start(trees.clone()))?;
        match &self.mount {
            // The sockets still have their clients after an `umount`.
            Some(directory) => mount_until(devices::own_tree(&trees.0)?, directory, &stop, || ())?,
            None if self.on_demand => {
                let (idle, mut since) = (Arc::strong_count(&trees), std::time::Instant::now());
                while !stop.is_cancelled() && since.elapsed().as_secs() < 5 {
                    thread::sleep(std::time::Duration::from_millis(100));
                    if Arc::strong_count(&trees) > 1 + listeners.len().min(idle) {
                        since = std::time::Instant::now();
                    }
                }
            }
            None => wait_for(&stop),
        }
        Ok(())
    }
}

impl Mount {
    pub fn run(self) -> Result<()> {
        raise_file_limit();
        let root = self.connection.client()?.root();
        let stop = signals::cancel_on_signal()?;
        let unmounted = stop.clone();
        mount_until(root, &self.directory, &stop, move || unmounted.cancel())
    }
}

/// Goes on in a child that has no terminal, and none of the files of whoever started it but the standard three.
fn detach() -> Result<()> {
    // SAFETY: no thread has been started yet, and nothing here owns a descriptor yet.
    unsafe {
        match libc::fork() {
            -1 => return Err(std::io::Error::last_os_error()).context("cannot go to the background"),
            0 => _ = (libc::setsid(), libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0)),
            _ => libc::_exit(0),
        }
    }
    Ok(())
}

/// Each `host` buffer, marker and queue takes a descriptor, and the usual soft limit is 1024.
fn raise_file_limit() {
    // If this fails, the command that meets the limit says so.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

fn mount_until(
    root: Arc<dyn Node>,
    directory: &Path,
    stop: &Cancel,
    on_unmount: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let name = directory.display();
    let mount =
        gpufs_fuse::Mount::new(root, directory, on_unmount).with_context(|| format!("cannot mount on {name}"))?;
    say(format_args!("mounted on {name}"));
    wait_for(stop);
    mount.unmount().with_context(|| format!("cannot unmount {name}"))
}

fn wait_for(stop: &Cancel) {
    let (sender, stopped) = mpsc::channel::<()>();
    let _watch = stop.watch(move || drop(sender));
    let _ = stopped.recv();
}
