//! `mount`: a tree on a directory, until a signal.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use gpufs_library::client::{Cancel, Node};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::connection::Connection;
use crate::{say, signals};

/// Mount the tree on a directory, until SIGINT or SIGTERM
#[derive(clap::Args)]
#[command(after_help = "\
With no --connect, this process is the server, and its buffers and shaders end with it. With one, it connects again
whenever the link has failed.

Examples:
  mkdir gpu; gpufs mount gpu &
  echo n b 4K > gpu/ctl; cat gpu/ctl       make a buffer, and print its id
  gpufs mount gpu --connect gpubox:5640    another machine's tree; GPUFS_TOKEN says whose")]
pub struct Mount {
    /// A directory that exists
    #[arg(value_name = "DIR")]
    directory: PathBuf,

    #[command(flatten)]
    connection: Connection,
}

impl Mount {
    pub fn run(self) -> Result<()> {
        raise_file_limit();
        let root = self.connection.client_for_long()?.root();
        let stop = signals::cancel_on_signal()?;
        let unmounted = stop.clone();
        until(root, &self.directory, &stop, |message| say(message), move || unmounted.cancel())
    }
}

/// Each `host` buffer, marker and queue takes a descriptor, and the usual soft limit is 1024.
pub fn raise_file_limit() {
    // If this fails, the command that meets the limit says so.
    let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
}

pub fn until(
    root: Arc<dyn Node>,
    directory: &Path,
    stop: &Cancel,
    announce: impl FnOnce(&str),
    on_unmount: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let name = directory.display();
    let mut mount = gpufs_server::fuse::Mount::new(root, directory, on_unmount)
        .with_context(|| format!("cannot mount on {name}"))?;
    announce(&format!("mounted on {name}"));
    signals::wait_for(stop, None);
    mount.unmount().with_context(|| format!("cannot unmount {name}"))
}
