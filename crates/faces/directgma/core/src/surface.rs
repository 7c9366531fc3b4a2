//! A buffer on the bus with its marker, from either end.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use gpufs_library::{Buffer, BusAddress, Condition, Device, Export, Marker, failure};

use crate::writer::{Presence, Register};
use crate::{ErrorKind, Result, device, explain, settings};

/// What AMD's drivers round sizes up to, and programs round a marker's address down to.
pub const PAGE: usize = 4096;
/// How often a wait looks whether its writer lives.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Surface {
    /// Taken only by `drop`.
    parts: Option<Parts>,
    address: BusAddress,
    process: u32,
}

struct Parts {
    buffer: Buffer<u8>,
    marker: Marker,
    role: Role,
    timeout: Option<Duration>,
}

enum Role {
    Receiver(Register),
    Writer(Option<Arc<Presence>>),
}

/// What a driver works on.
#[derive(Clone, Copy)]
pub enum Store {
    GpuMemory,
    HostMemory,
    Copy,
}

impl Surface {
    /// Zeroes, in whole pages of the host's memory.
    pub fn create(size: usize) -> Result<Self> {
        Self::allocate(&device()?, Device::host_buffer, size)
    }

    /// The same in a device's own memory.
    pub(crate) fn create_in(device: &Device, size: usize) -> Result<Self> {
        Self::allocate(device, Device::buffer, size)
    }

    fn allocate(device: &Device, make: fn(&Device, usize) -> Result<Buffer<u8>>, size: usize) -> Result<Self> {
        let timeout = settings::timeout()?;
        let buffer = make(device, size.checked_next_multiple_of(PAGE).unwrap_or(usize::MAX))?;
        let register = Register::create(device, buffer.bus_address().marker)?;
        Self::new(buffer, Role::Receiver(register), timeout)
    }

    /// `size` may pass the buffer's end, within its last page.
    pub fn import(size: usize, surface: u64, marker: u64) -> Result<Self> {
        if [surface, marker].iter().any(|&address| address == 0 || !address.is_multiple_of(PAGE as u64)) {
            let problem = format!("{surface:#x} and {marker:#x} are not both the address of a page");
            return Err(failure(libc::EINVAL, problem));
        }
        let device = device()?;
        let buffer = window(&device, BusAddress::new(size as u64, surface, marker))?;
        let presence = Register::find(&device, marker)?.map(|register| Presence::enter(register, surface));
        Self::new(buffer, Role::Writer(presence.transpose()?), None)
    }

    /// Whether another process holds an import of these addresses, as far as that can be known.
    pub fn is_imported_elsewhere(surface: u64, marker: u64) -> Result<bool> {
        let Some(register) = Register::find(&device()?, marker)? else { return Ok(false) };
        // The server may not have heard yet that a writer was killed just now.
        for _ in 0..5 {
            if !register.has_foreign_writer(surface)? {
                return Ok(false);
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        Ok(true)
    }

    fn new(buffer: Buffer<u8>, role: Role, timeout: Option<Duration>) -> Result<Self> {
        let (address, marker) = (buffer.bus_address(), buffer.marker()?);
        Ok(Self { parts: Some(Parts { buffer, marker, role, timeout }), address, process: std::process::id() })
    }

    /// Of the surface, and of the marker.
    pub fn addresses(&self) -> [u64; 2] {
        [self.address.surface, self.address.marker]
    }

    pub fn is_imported(&self) -> bool {
        matches!(self.parts, Some(Parts { role: Role::Writer(_), .. }))
    }

    /// The surface itself, if it is mapped. It starts on a page, and lasts for the size that was asked for.
    pub fn memory(&self) -> Option<NonNull<u8>> {
        NonNull::new(self.parts.as_ref()?.buffer.mapped()?.as_ptr().cast_mut().cast())
    }

    /// Its memory, if that is this device's own and has that many bytes.
    pub(crate) fn export(&self, device: &Device, size: usize) -> Option<Export> {
        let buffer = &self.parts().ok()?.buffer;
        let is_there = !self.is_imported() || buffer.info("owner_device").ok()?.as_deref() == Some(device.name());
        (is_there && size <= buffer.len()).then(|| buffer.export())?.ok()?
    }

    /// Tells a user who has asked for statistics whether the driver has a copy.
    pub fn report(&self, store: Store) {
        let store = match store {
            Store::GpuMemory => "in place, in the GPU's memory",
            Store::HostMemory => "in place, in the host's memory",
            Store::Copy => "through a copy",
        };
        explain(format_args!("the driver works on the buffer at {:#x} {store}", self.address.surface));
    }

    /// What lies past the buffer's end is left alone.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result {
        let (buffer, (offset, len)) = (&self.parts()?.buffer, self.clip(offset, bytes.len()));
        buffer.read(offset, &mut bytes[..len])
    }

    /// What lies past the buffer's end is dropped.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result {
        self.write_runs([(offset, bytes)])
    }

    /// As `write`, for many runs of bytes, each with its offset.
    pub fn write_runs<'a>(&self, runs: impl IntoIterator<Item = (usize, &'a [u8])>) -> Result {
        let buffer = &self.parts()?.buffer;
        runs.into_iter().try_for_each(|(offset, bytes)| {
            let (offset, len) = self.clip(offset, bytes.len());
            buffer.write(offset, &bytes[..len])
        })
    }

    /// Waits until the marker is at least `value`, or the writer or the server has died.
    pub fn wait(&self, value: u32) -> Result {
        self.wait_unless(value, &AtomicBool::new(false))
    }

    /// As `wait`, but it also ends soon after the flag is set.
    pub fn wait_unless(&self, value: u32, is_cancelled: &AtomicBool) -> Result {
        let Parts { marker, role, timeout, .. } = self.parts()?;
        let (began, mut ending) = (Instant::now(), None);
        loop {
            // A last look, since a value that was written just before the end counts.
            let interval = if ending.is_some() { Duration::ZERO } else { POLL_INTERVAL };
            match marker.wait(Condition::AtLeast(value.into()), Some(interval)) {
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                result => return result,
            }
            if let Some((errno, cause)) = ending {
                return Err(failure(errno, format!("{cause} before the marker reached {value}")));
            }
            if matches!(role, Role::Receiver(register) if register.writer_has_died()?) {
                ending = Some((libc::ESTALE, "the writer died"));
            } else if timeout.is_some_and(|timeout| began.elapsed() >= timeout) {
                ending = Some((libc::ETIMEDOUT, "GPUFS_DIRECTGMA_TIMEOUT passed"));
            } else if is_cancelled.load(Relaxed) {
                ending = Some((libc::ECANCELED, "the wait was given up"));
            }
        }
    }

    /// Whether a wait would be over at once.
    pub fn has_reached(&self, value: u32) -> bool {
        let look = |parts: &Parts| parts.marker.wait(Condition::AtLeast(value.into()), Some(Duration::ZERO));
        self.parts().and_then(look).is_ok()
    }

    /// Writes the marker, unless its owner or the server has gone.
    pub fn signal(&self, value: u32) -> Result {
        let marker = &self.parts()?.marker;
        // A store to shared memory cannot fail. A wait for what never holds says whether anybody is there.
        match marker.wait(Condition::Below(i64::MIN), Some(Duration::ZERO)) {
            Err(error) if matches!(error.kind(), ErrorKind::Gone | ErrorKind::Disconnected) => Err(error),
            _ => marker.set(value.into()),
        }
    }

    /// Makes the receiver's waits fail, as if this writer had died: a marker write that it owes will not come.
    pub fn abandon(&self) {
        if let Ok(Parts { role: Role::Writer(Some(presence)), .. }) = self.parts() {
            presence.abandon();
        }
    }

    /// A marker starts its page, so its offset is 0. AMD's own documentation passes the whole address instead.
    pub fn check_marker_offset(&self, offset: u64) -> Result {
        if offset == 0 || offset == self.address.marker {
            return Ok(());
        }
        Err(failure(libc::EINVAL, format!("there is no marker at offset {offset:#x}, only at 0")))
    }

    fn clip(&self, offset: usize, len: usize) -> (usize, usize) {
        let size = self.address.size as usize;
        (offset.min(size), len.min(size.saturating_sub(offset)))
    }

    fn parts(&self) -> Result<&Parts> {
        let inherited = || failure(libc::EIO, "the buffer belongs to the process that this one forked from");
        self.parts.as_ref().filter(|_| self.process == std::process::id()).ok_or_else(inherited)
    }
}

impl Drop for Surface {
    /// A child must not delete its parent's buffers, nor talk on its connection.
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.parts.take());
        }
    }
}

/// An importer may have rounded the size up to a page, though the owner did not. Nothing tells the true size, so this
/// then searches that page for it.
fn window(device: &Device, address: BusAddress) -> Result<Buffer<u8>> {
    let open = |size| device.window::<u8>(BusAddress::new(size, address.surface, address.marker));
    open(address.size).or_else(|error| {
        let mut best = open(address.size.saturating_sub(1) / PAGE as u64 * PAGE as u64 + 1).map_err(|_| error)?;
        let mut too_large = address.size;
        while best.len() as u64 + 1 < too_large {
            let size = too_large.midpoint(best.len() as u64);
            match open(size) {
                Ok(larger) => best = larger,
                Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound) => too_large = size,
                Err(error) => return Err(error),
            }
        }
        Ok(best)
    })
}
