//! How a receiver learns that its writer has died.
//!
//! The bus tells a writer that a buffer's owner has gone, but not the other way round. So the owner keeps a
//! [`Register`] beside each surface, in which an importer enters the number of its [`Presence`], a buffer that dies
//! with it. A writer that leaves in good order strikes its number out. A number with no buffer is that of a dead one.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Once};

use gpufs_library::{Buffer, BusAddress, Device, ErrorKind};

use crate::Result;
use crate::link::process;

/// The latest writer's number, and the address at which its import starts.
type Entry = [u64; 2];

const NOBODY: Entry = [0; 2];
/// No buffer has this address.
const DEAD: Entry = [u64::MAX, 0];

pub struct Register {
    device: Device,
    entry: Buffer<Entry>,
}

pub struct Presence {
    register: Register,
    token: Buffer<u64>,
}

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

fn lookup(device: &Device, name: &str) -> Result<Option<BusAddress>> {
    match device.lookup(name) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        address => Ok(Some(address?)),
    }
}

fn register_name(marker: u64) -> String {
    format!("directgma.marker.{marker:x}")
}

fn presence_name(number: u64) -> String {
    format!("directgma.writer.{number:x}")
}

impl Register {
    pub fn create(device: &Device, marker: u64) -> Result<Self> {
        let entry = device.buffer(1)?;
        entry.set_name(&register_name(marker))?;
        Ok(Self { device: device.clone(), entry })
    }

    /// There is none if the owner is no DirectGMA program, but a shell script for example.
    pub fn find(device: &Device, marker: u64) -> Result<Option<Self>> {
        let Some(address) = lookup(device, &register_name(marker))? else { return Ok(None) };
        Ok(Some(Self { device: device.clone(), entry: device.window(address)? }))
    }

    pub fn writer_has_died(&self) -> Result<bool> {
        let entry = self.read()?;
        // It may have left since the first look.
        Ok(entry != NOBODY && !self.lives(entry[0])? && self.read()? == entry)
    }

    /// Whether another process lives that has imported this address.
    pub fn has_foreign_writer(&self, surface: u64) -> Result<bool> {
        let [number, imported] = self.read()?;
        let is_own = process().presences.lock().iter().any(|(own, _)| *own == number);
        Ok(imported == surface && !is_own && self.lives(number)?)
    }

    fn lives(&self, number: u64) -> Result<bool> {
        Ok(lookup(&self.device, &presence_name(number))?.is_some())
    }

    fn read(&self) -> Result<Entry> {
        let mut entry = [NOBODY];
        self.entry.read(0, &mut entry)?;
        Ok(entry[0])
    }
}

impl Presence {
    pub fn enter(register: Register, surface: u64) -> Result<Arc<Self>> {
        let presence = Arc::new(Self { token: register.device.buffer(1)?, register });
        presence.token.set_name(&presence_name(presence.number()))?;
        presence.register.entry.write(0, &[[presence.number(), surface]])?;

        static AT_EXIT: Once = Once::new();
        // SAFETY: the handler ignores its argument, and the libraries that hold it are never unloaded.
        AT_EXIT.call_once(|| _ = unsafe { on_exit(leave_all, std::ptr::null_mut()) });
        let mut presences = process().presences.lock();
        presences.retain(|(_, presence)| presence.strong_count() > 0);
        presences.push((presence.number(), Arc::downgrade(&presence)));
        Ok(presence)
    }

    /// It may have left already, since exit handlers run in any order.
    pub fn abandon(&self) {
        if self.register.read().is_ok_and(|entry| entry == NOBODY || entry[0] == self.number()) {
            let _ = self.register.entry.write(0, &[DEAD]);
        }
    }

    fn number(&self) -> u64 {
        self.token.bus_address().surface
    }

    /// If this fails, the owner or the server has gone, and nobody is left to tell.
    fn leave(&self) {
        if self.register.read().is_ok_and(|[number, _]| number == self.number()) {
            let _ = self.register.entry.write(0, &[NOBODY]);
        }
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Many programs release nothing before they exit. Only a failure counts as death.
extern "C" fn leave_all(status: c_int, _: *mut c_void) {
    let presences = std::mem::take(&mut *process().presences.lock());
    for presence in presences.iter().filter_map(|(_, presence)| presence.upgrade()) {
        // A driver's teardown may yet release the import, which must not pass for leaving in good order.
        if status == 0 { presence.leave() } else { std::mem::forget(presence) }
    }
}
