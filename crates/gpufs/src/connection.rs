//! How a command reaches a tree: through a server, or by serving itself.

use std::num::NonZeroUsize;

use anyhow::Result;
use gpufs_client::{Address, Client};

use crate::devices;

/// Which server, and which of its devices.
#[derive(clap::Args)]
pub struct Remote {
    /// The server: unix!PATH, tcp!HOST!PORT, a path or HOST:PORT
    #[arg(long, env = "GPUFS", value_name = "ADDR")]
    connect: Option<String>,

    /// The device to use, as `gpufs devices` names it
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
}

/// For commands that serve themselves unless they are given a server.
#[derive(clap::Args)]
pub struct Connection {
    #[command(flatten)]
    remote: Remote,

    /// Threads for each run on the CPU, when no server is used [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

impl Remote {
    /// An empty `GPUFS` counts as unset.
    pub fn address(&self) -> Result<Option<Address>> {
        let given = self.connect.as_deref().filter(|text| !text.is_empty());
        given.map(|text| text.parse().map_err(|error| anyhow::anyhow!("bad address {text:?}: {error}"))).transpose()
    }

    /// Connects to the server that was given, or else to the default socket.
    pub fn client(&self) -> Result<Client> {
        let address = self.address()?.map_or_else(Address::default_socket, Ok)?;
        Ok(Client::connect(&address, self.device.as_deref().unwrap_or_default())?)
    }
}

impl Connection {
    pub fn client(&self) -> Result<Client> {
        if self.remote.address()?.is_some() {
            return self.remote.client();
        }
        Ok(Client::embedded(devices::own_tree(self.remote.device.as_slice(), self.threads)?))
    }
}
