//! `devices`: what can run shaders, here or on a server.

use std::io::{self, Write};

use anyhow::Result;
use gpufs_device::Capabilities;
use gpufs_library::client::{Address, Client, token_from_env};

use crate::connection::Remote;
use crate::{devices, missing};

/// List the devices that can run shaders, the default first
#[derive(clap::Args)]
#[command(after_help = "\
Each line has a device's name, its backend and any GPU's name. With no --connect, these are this machine's devices,
and standard error then says what it lacks.

Examples:
  gpufs devices
  gpufs devices --connect gpubox:5640")]
pub struct Devices {
    #[command(flatten)]
    remote: Remote,
}

impl Devices {
    pub fn run(self) -> Result<()> {
        let chosen = self.remote.device.as_slice();
        let address = self.remote.address()?;
        let devices = match &address {
            Some(address) => of_server(address, chosen)?,
            None => devices::open(chosen, None)?.iter().map(|device| device.info().clone()).collect(),
        };
        let width = devices.iter().map(|device| device.name.len()).max().unwrap_or(0);
        for Capabilities { name, backend, gpu, .. } in &devices {
            let gpu = gpu.as_ref().map_or(String::new(), |gpu| format!(" on {gpu}"));
            writeln!(io::stdout(), "{name:width$}  {backend}{gpu}")?;
        }
        if address.is_none() && chosen.is_empty() {
            missing::report(&devices);
        }
        Ok(())
    }
}

fn of_server(address: &Address, chosen: &[String]) -> Result<Vec<Capabilities>> {
    let info = |device: &str| Client::connect(address, device, token_from_env())?.root_info();
    let names = if chosen.is_empty() { info("")?.devices } else { chosen.to_vec() };
    names.iter().map(|name| Ok(info(name).inspect(|info| devices::warn(&info.device))?.device)).collect()
}
