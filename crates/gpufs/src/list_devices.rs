//! `devices`: what can run shaders, here or on a server.

use std::io::{self, Write};

use anyhow::Result;
use gpufs_client::{Address, Client};
use gpufs_device::Info;

use crate::connection::{Remote, RootInfo};
use crate::{devices, missing, say};

/// List the devices that can run shaders, the default first
#[derive(clap::Args)]
#[command(after_help = "\
Each line has a device's name, its backend and any GPU's name. With no --connect, these are this machine's devices,
and standard error then says what it lacks, and how to get that.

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
        let mut lacks = Vec::new();
        let rows = match self.remote.address()? {
            Some(address) => of_server(&address, chosen)?,
            None => {
                let devices = devices::open(chosen, None)?;
                let infos = Vec::from_iter(devices.iter().map(|device| device.info()));
                if chosen.is_empty() {
                    lacks = missing::report(&infos);
                }
                infos.into_iter().map(local_row).collect()
            }
        };
        let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        rows.iter().try_for_each(|(name, backend)| writeln!(io::stdout(), "{name:width$}  {backend}"))?;
        lacks.iter().for_each(|lack| say(format_args!("missing: {lack}")));
        Ok(())
    }
}

fn describe(backend: &str, gpu: Option<&str>) -> String {
    gpu.map_or_else(|| backend.into(), |gpu| format!("{backend} on {gpu}"))
}

fn local_row(info: &Info) -> (String, String) {
    let gpu = info.properties.iter().find(|(key, _)| key == "gpu").map(|(_, gpu)| gpu.as_str());
    (info.name.clone(), describe(&info.backend, gpu))
}

fn of_server(address: &Address, chosen: &[String]) -> Result<Vec<(String, String)>> {
    let info = |device: &str| RootInfo::read(&Client::connect(address, device)?);
    let names = match chosen {
        [] => info("")?.get("devices").unwrap_or_default().split_whitespace().map(String::from).collect(),
        _ => chosen.to_vec(),
    };
    let row = |name: String| {
        let info = info(&name)?;
        info.warn();
        Ok((name, describe(info.get("backend").unwrap_or_default(), info.get("gpu"))))
    };
    names.into_iter().map(row).collect()
}
