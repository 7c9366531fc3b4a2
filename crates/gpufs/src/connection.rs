//! How a command reaches a tree: through a server, or by serving itself.

use std::num::NonZeroUsize;

use anyhow::{Context, Result};
use clap::{Args, FromArgMatches};
use gpufs_client::{Address, Client};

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
    remote: Remote,

    /// Threads for each run on the CPU, when no server is used [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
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

    /// Connects to the server that was given, or else to the default socket.
    pub fn client(&self) -> Result<Client> {
        let address = self.address()?.map_or_else(Address::default_socket, Ok)?;
        Ok(Client::connect(&address, self.device.as_deref().unwrap_or_default())?)
    }
}

impl Connection {
    /// The device that was chosen. The empty name is the default.
    pub fn device(&self) -> &str {
        self.remote.device.as_deref().unwrap_or_default()
    }

    /// For the library.
    pub fn options(&self) -> Result<gpufs_api::Options> {
        let options = gpufs_api::Options::new().threads(self.threads.map_or(0, Into::into));
        Ok(self.remote.address()?.into_iter().fold(options, |options, address| options.connect(&address.to_string())))
    }

    /// For a command that outlives a failed link.
    pub fn client_for_long(&self) -> Result<Client> {
        self.open(self.device(), Client::connect_for_long)
    }

    fn open(&self, device: &str, connect: fn(&Address, &str) -> gpufs_client::Result<Client>) -> Result<Client> {
        let Some(address) = self.remote.address()? else {
            let server = devices::server(&[device.to_owned()], self.threads)?;
            return Ok(Client::embedded(devices::own_tree(&server)?));
        };
        let client = connect(&address, device)?;
        RootInfo::read(&client)?.warn();
        Ok(client)
    }
}

/// What a server says of a device: the `key value` lines of its root's `info`.
pub struct RootInfo(String);

impl RootInfo {
    pub fn read(client: &Client) -> Result<Self> {
        Ok(Self(String::from_utf8_lossy(&client.read("info").context("cannot read the server's info")?).into_owned()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '))
    }

    pub fn warn(&self) {
        if let Some(warning) = self.get("warning") {
            devices::warn(self.get("device").unwrap_or_default(), warning);
        }
    }
}
