//! `bench`: what a launch, a hand-off and a transfer cost, through the public API.

mod hand_off;
mod launch;
mod link;
mod process;
mod timing;
mod transfer;

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::ValueEnum;
use gpufs_library::Options;

use self::process::Server;
use crate::connection::Connection;
use crate::devices;

/// Measure launches, hand-offs between processes and transfers
#[derive(clap::Args)]
#[command(after_help = "\
With no --connect it starts a server, so that the client is another process. Each line has a figure's name, its median
and its unit. Use a quiet machine with two cores or more.

Examples:
  gpufs bench
  gpufs bench launch --device vulkan
  gpufs bench --connect gpubox:5640")]
pub struct Bench {
    /// What to measure [default: all but link]
    #[arg(value_name = "PART")]
    parts: Vec<Part>,

    #[command(flatten)]
    connection: Connection,

    /// Milliseconds to spend on each figure
    #[arg(long, value_name = "MS", default_value_t = 400)]
    time: u32,

    /// The size of each transfer
    #[arg(long, value_name = "MIB", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..=4096))]
    size: u16,

    /// Be the other process of the hand-off, for the buffers at these bus addresses
    #[arg(long, hide = true)]
    echo: Vec<gpufs_library::BusAddress>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// An empty kernel's round trip, and packets a second
    Launch,
    /// A frame's way to another process, beside bare shared memory
    HandOff,
    /// Writes, reads and copies, beside memcpy
    Transfer,
    /// An encrypted link to a server of its own, beside bare loopback TCP
    Link,
}

impl Bench {
    pub fn run(self) -> Result<()> {
        let name = self.connection.device();
        let (address, _server) = match self.connection.remote.address()? {
            Some(_) if self.parts.contains(&Part::Link) => {
                bail!("`link` starts a server of its own; to measure the link to another, ask for `transfer`")
            }
            Some(address) => (address.to_string(), None),
            None => Server::start(name, self.connection.threads, &[])
                .map(|server| (server.address.clone(), Some(server)))?,
        };
        let device = Options::new().connect(&address).device(name).open()?;
        if !self.echo.is_empty() {
            return hand_off::echo(&device, &self.echo);
        }
        devices::warn(device.capabilities());
        let is_mapped = device.host_buffer::<u8>(1)?.mapped().is_some();
        line("device", device.name())?;
        line("backend", &device.capabilities().backend)?;
        line("mapped", if is_mapped { "yes" } else { "no" })?;

        let time = Duration::from_millis(self.time.into());
        let is_wanted =
            |part: &&Part| if self.parts.is_empty() { **part != Part::Link } else { self.parts.contains(part) };
        for part in Part::value_variants().iter().filter(is_wanted) {
            match part {
                Part::Launch => launch::measure(&device, time)?,
                Part::HandOff => hand_off::measure(&device, &address, time)?,
                Part::Transfer => transfer::measure(&device, time, u64::from(self.size) << 20)?,
                Part::Link => link::measure(name, self.connection.threads, time, usize::from(self.size) << 20)?,
            }
        }
        Ok(())
    }
}

fn line(name: &str, value: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{name:20} {value}")?)
}

fn figure(name: &str, value: f64, unit: &str) -> Result<()> {
    line(name, &format!("{value:9.3} {unit}"))
}
