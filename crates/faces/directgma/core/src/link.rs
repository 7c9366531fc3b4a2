//! The process's connections, one for each device, which are made when first needed.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Weak;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use gpufs_library::{Device, ErrorKind, Options};
use parking_lot::Mutex;

use crate::writer::Presence;
use crate::{Result, settings};

/// A child made by `fork` gets a new one, so it touches neither its parent's connection nor its parent's locks.
pub struct Process {
    id: u32,
    /// By the names that they were opened with.
    devices: Mutex<BTreeMap<String, Device>>,
    /// With their numbers.
    pub presences: Mutex<Vec<(u64, Weak<Presence>)>>,
}

pub fn process() -> &'static Process {
    static CURRENT: AtomicPtr<Process> = AtomicPtr::new(null_mut());
    let id = std::process::id();
    loop {
        let current = CURRENT.load(Acquire);
        // SAFETY: it is null, or was leaked below.
        if let Some(process) = unsafe { current.as_ref() }.filter(|process| process.id == id) {
            return process;
        }
        let new = Box::leak(Box::new(Process { id, devices: Mutex::default(), presences: Mutex::default() }));
        let _ = CURRENT.compare_exchange(current, new, AcqRel, Acquire);
    }
}

/// The shared server's device. If the server has gone since the last call, this finds or starts another.
pub fn device() -> Result<Device> {
    named_device(&settings::device())
}

pub fn named_device(name: &str) -> Result<Device> {
    let mut known = process().devices.lock();
    let is_alive = |device: &&Device| !device.ping().is_err_and(|e| e.kind() == ErrorKind::Disconnected);
    match known.get(name).filter(is_alive) {
        Some(device) => Ok(device.clone()),
        None => Options::shared().device(name).open().inspect(|device| _ = known.insert(name.into(), device.clone())),
    }
}
