//! The devices that this process can open.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use gpufs_client::Node;
use gpufs_device::Device;
use gpufs_devices::Devices;
use gpufs_engine::{Engine, User};
use gpufs_tree::Server;

/// Opens the named devices, or all of them if none is named, and prints their warnings. The empty name is the default.
pub fn open(names: &[String], threads: Option<NonZeroUsize>) -> Result<Vec<Arc<dyn Device>>> {
    let devices = Devices::new(threads).open_all(names)?;
    for info in devices.iter().map(|device| device.info()) {
        info.warning.iter().for_each(|warning| warn(&info.name, warning));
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

pub fn own_user() -> User {
    local_user(nix::unistd::geteuid().as_raw())
}

/// The tree of this process's user, on the server's default device.
pub fn own_tree(server: &Server) -> Result<Arc<dyn Node>> {
    Ok(server.attach(&own_user(), "")?)
}
