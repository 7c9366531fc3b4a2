//! How a command reaches a tree: through a server, or by serving itself.

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Args, FromArgMatches};
use gpufs_library::client::{Address, Client, token_from_env};

use crate::devices;

/// Which server, and which of its devices.
#[derive(Args)]
pub struct Remote {
    /// The server: unix!PATH, tcp!HOST!PORT, vsock!CID!PORT, a path or HOST:PORT. GPUFS_TOKEN holds any token
    #[arg(long, env = "GPUFS", value_name = "ADDR")]
    connect: Option<String>,

    /// The device to use, as `gpufs devices` names it
    #[arg(long, value_name = "NAME")]
    pub device: Option<String>,
}

/// For commands that serve themselves unless they are given a server.
#[derive(Args)]
pub struct Connection {
    #[command(flatten)]
    pub remote: Remote,

    /// Threads for each run on the CPU, when no server is used [default: one for each core]
    #[arg(long, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

impl Remote {
    /// Parses further options, which take precedence. Exits on bad usage.
    pub fn add_options(&mut self, options: Vec<String>) -> Result<()> {
        let parser = Self::augment_args(clap::Command::new("gpufs")).no_binary_name(true);
        let matches = parser.mut_arg("connect", |connect| connect.env(None)).get_matches_from(options);
        Ok(self.update_from_arg_matches(&matches)?)
    }

    /// An empty `GPUFS` counts as unset.
    pub fn address(&self) -> Result<Option<Address>> {
        let given = self.connect.as_deref().filter(|text| !text.is_empty());
        given.map(|text| text.parse().map_err(|error| anyhow::anyhow!("bad address {text:?}: {error}"))).transpose()
    }

    /// For a program that may change its folder.
    pub fn absolute_address(&self) -> Result<Option<String>> {
        Ok(match self.address()? {
            Some(Address::Unix(path)) => Some(Address::Unix(std::path::absolute(path)?).to_string()),
            other => other.map(|address| address.to_string()),
        })
    }

    /// Connects to the server that was given, or else to the default socket.
    pub fn client(&self) -> Result<Client> {
        let address = self.address()?.map_or_else(Address::default_socket, Ok)?;
        Ok(Client::connect(&address, self.device.as_deref().unwrap_or_default(), token_from_env())?)
    }
}

impl Connection {
    /// The device that was chosen. The empty name is the default.
    pub fn device(&self) -> &str {
        self.remote.device.as_deref().unwrap_or_default()
    }

    /// For the library.
    pub fn options(&self) -> Result<gpufs_library::Options> {
        let options = gpufs_library::Options::new().threads(self.threads.map_or(0, Into::into));
        Ok(self.remote.address()?.into_iter().fold(options, |options, address| options.connect(&address.to_string())))
    }

    /// For a command that outlives a failed link.
    pub fn client_for_long(&self) -> Result<Client> {
        let client = match self.remote.address()? {
            Some(address) => Client::connect_for_long(&address, self.device(), token_from_env())?,
            None => Client::embedded(gpufs_server::embed(self.device(), self.threads)?.root("")?),
        };
        devices::warn(&client.root_info()?.device);
        Ok(client)
    }
}
