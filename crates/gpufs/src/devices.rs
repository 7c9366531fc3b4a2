//! The devices that this process can open.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use gpufs_client::Node;
use gpufs_device::Device;
use gpufs_engine::{Engine, User};
use gpufs_tree::Server;

type Open = fn(threads: Option<NonZeroUsize>) -> gpufs_device::Result<Arc<dyn Device>>;

/// Every device by name, with the default first.
const DEVICES: &[(&str, Open)] = &[("cpu", open_cpu)];

fn open_cpu(threads: Option<NonZeroUsize>) -> gpufs_device::Result<Arc<dyn Device>> {
    Ok(Arc::new(gpufs_cpu::Cpu::new(gpufs_cpu::Options { threads, ..Default::default() })?))
}

/// Opens the named devices, or all of them if none is named, and prints their warnings.
pub fn open(names: &[String], threads: Option<NonZeroUsize>) -> Result<Vec<Arc<dyn Device>>> {
    let known: Vec<_> = DEVICES.iter().map(|&(name, _)| name).collect();
    let wanted = if names.is_empty() { known.clone() } else { names.iter().map(String::as_str).collect() };
    let mut devices: Vec<Arc<dyn Device>> = Vec::new();
    for name in wanted {
        if devices.iter().any(|device| device.info().name == name) {
            continue;
        }
        let found = DEVICES.iter().find(|(known, _)| *known == name);
        let (_, open) = found.ok_or_else(|| anyhow!("there is no device {name:?}; there is: {}", known.join(", ")))?;
        let device = open(threads).with_context(|| format!("cannot open the device {name}"))?;
        if let Some(warning) = &device.info().warning {
            warn(name, warning);
        }
        devices.push(device);
    }
    Ok(devices)
}

pub fn warn(device: &str, warning: &str) {
    crate::say(format_args!("WARNING: device {device}: {warning}"));
}

pub fn server(names: &[String], threads: Option<NonZeroUsize>) -> Result<Server> {
    Ok(Server::new(Engine::new(open(names, threads)?)))
}

/// A local user is their uid, whether they come through a socket or a mount.
pub fn local_user(uid: u32) -> User {
    User::new(&uid.to_string())
}

/// The tree of this process's user, on the server's default device.
pub fn own_tree(server: &Server) -> Result<Arc<dyn Node>> {
    Ok(server.attach(&local_user(nix::unistd::geteuid().as_raw()), "")?)
}
