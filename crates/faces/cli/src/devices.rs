//! The devices that this process can open.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::Result;
use gpufs_device::{Capabilities, Device};
use gpufs_server::devices::Devices;

/// Opens the named devices, or all of them if none is named, and prints their warnings. The empty name is the default.
pub fn open(names: &[String], threads: Option<NonZeroUsize>) -> Result<Vec<Arc<dyn Device>>> {
    let devices = Devices::new(threads).open_all(names)?;
    devices.iter().for_each(|device| warn(device.info()));
    Ok(devices)
}

/// Prints the device's warning, if it has one.
pub fn warn(device: &Capabilities) {
    device.warning.iter().for_each(|warning| crate::say(format_args!("WARNING: device {}: {warning}", device.name)));
}
