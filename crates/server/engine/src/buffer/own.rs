//! A buffer that has memory of its own.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use std::time::{Duration, Instant};

use gpufs_device::{Memory, Region};
use gpufs_limits::{Account, Charge};

use super::{Buffer, BusStatus, Placement};
use crate::error::{Error, Result, check_count, check_size};
use crate::footprint::Footprint;
use crate::limits::{MAX_GUESTS, MAX_NAME_BYTES};
use crate::loans::Ending;
use crate::marker::{LazyMarker, MarkerCharges};
use crate::port::Port;
use crate::storage::Storage;
use crate::surface::Surface;
use crate::{Addresses, User};

/// How much is copied at a time when a `host` buffer changes its size.
const COPY_BYTES: usize = 1 << 20;
/// How long a move waits for the runs that use the buffer.
const MOVE_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) struct Own {
    /// Off the bus, only runs clone its memory, so that is in use exactly when it is shared.
    pub storage: Storage,
    pub fixed: bool,
    pub surface: Option<Arc<Surface>>,
    pub marker: Arc<LazyMarker>,
    marker_charges: MarkerCharges,
    account: Arc<Account>,
    /// `None` only while it is dropped.
    footprint: Option<Footprint>,
    guest_list: Charge,
}

impl Own {
    pub fn new(port: &Port, size: Option<u64>, placement: Placement) -> Result<Self> {
        let (storage, footprint) = port.allocate(size.unwrap_or(0), placement)?;
        let (marker, marker_charges) = LazyMarker::new(0);
        Ok(Self {
            storage,
            fixed: size.is_some(),
            surface: None,
            marker,
            marker_charges,
            account: port.account.clone(),
            footprint: Some(footprint),
            guest_list: port.account.no_overhead(),
        })
    }

    pub fn bus_status(&self) -> BusStatus {
        let resident =
            |surface: &Surface| BusStatus::Resident { addresses: surface.addresses, guests: surface.guests() };
        self.surface.as_deref().map_or(BusStatus::Absent, resident)
    }

    pub fn make_resident(&mut self, buffer: &Buffer, address: Option<u64>, guests: &[User]) -> Result<Addresses> {
        let port = &buffer.port;
        check_count("users of a buffer", guests.len() as u64, MAX_GUESTS as u64)?;
        for guest in guests {
            check_size("a user's name", guest.0.len() as u64, MAX_NAME_BYTES as u64)?;
        }
        let guest_list = self.account.overhead(guests.len() * 2 * MAX_NAME_BYTES)?;
        let is_lent = port.bus.loans.get().is_some() && guests.iter().any(|guest| *guest != port.user);
        if is_lent && self.storage.region.is_none() && self.storage.memory.export()?.is_none() {
            self.move_to_region(buffer)?;
        }
        let surface = match self.surface.clone() {
            Some(surface) => surface,
            None => {
                let (storage, marker) = (self.storage.clone(), self.marker.clone());
                port.bus.insert(address, storage.memory.len(), |at| Surface::new(at, port.clone(), storage, marker))?
            }
        };
        surface.set_guests(guests);
        (self.fixed, self.guest_list) = (true, guest_list);
        Ok(self.surface.insert(surface).addresses)
    }

    /// For memory that no other process could reach where it is.
    fn move_to_region(&mut self, buffer: &Buffer) -> Result<()> {
        let (port, len, start) = (&buffer.port, self.storage.memory.len(), Instant::now());
        // It is twice in memory only for a moment, which its limit need not have room for.
        self.footprint.iter_mut().for_each(|held| held.memory.lower_to(0));
        let moved = port.allocate(len, Placement::Host).and_then(|(storage, footprint)| {
            let storage = Storage { is_host: false, ..storage };
            while !self.try_move(port, &storage)? {
                if start.elapsed() > MOVE_TIMEOUT {
                    return Err(Error::Unmovable(buffer.header.id));
                }
                std::thread::sleep(Duration::from_micros(100));
            }
            Ok(footprint)
        });
        self.footprint =
            Some(moved.inspect_err(|_| self.footprint.iter_mut().for_each(|held| held.memory.force(len)))?);
        Ok(())
    }

    /// False if a run is using it.
    fn try_move(&mut self, port: &Port, to: &Storage) -> Result<bool> {
        port.bus.spaces(|_| true).iter().for_each(|space| space.port().addresses.invalidate());
        let own = &mut self.storage;
        let mut replace = |on_bus: Option<&mut Storage>| {
            if Arc::strong_count(&own.memory.inner) > 1 + usize::from(on_bus.is_some()) {
                return Ok(false);
            }
            copy(&**own.memory, to, to.memory.len())?;
            on_bus.into_iter().chain([&mut *own]).for_each(|storage| *storage = to.clone());
            Ok(true)
        };
        match &self.surface {
            Some(surface) => surface.with_storage(replace),
            None => replace(None),
        }
    }

    /// The marker keeps its value, but in a new page: the old one is closed, and others may still have it mapped.
    pub fn evict(&mut self) {
        if let Some(surface) = self.surface.take() {
            surface.end(Ending::Evicted);
            (self.marker, self.marker_charges) = LazyMarker::new(surface.marker.load());
            self.guest_list.lower_to(0);
        }
    }

    pub fn resize(&mut self, buffer: &Buffer, size: u64) -> Result<()> {
        let (id, port) = (buffer.header.id, &buffer.port);
        if size == self.storage.memory.len() {
            return Ok(());
        }
        check_size("a buffer", size, port.device.max_buffer_bytes)?;
        if self.surface.is_some() {
            return Err(Error::Pinned { id, reason: "while it is resident" });
        }
        if self.storage.was_shared.load(SeqCst) {
            return Err(Error::Pinned { id, reason: "once it may have been mapped" });
        }
        let memory = Arc::get_mut(&mut self.storage.memory.inner).ok_or(Error::InUse(id))?;
        if let (None, Some(footprint)) = (&self.storage.region, &mut self.footprint) {
            let outcome = footprint.set(port, size.max(memory.len())).and_then(|()| Ok(memory.resize(size)?));
            return footprint.set(port, memory.len()).and(outcome);
        }
        let (storage, footprint) =
            port.allocate(size, if self.storage.is_host { Placement::Host } else { Placement::Device })?;
        copy(memory, &storage, size.min(memory.len()))?;
        (self.storage, self.footprint) = (storage, Some(footprint));
        Ok(())
    }
}

/// Into zeroes, whose pages cost nothing until they are written.
fn copy(from: &dyn Memory, to: &Storage, len: u64) -> Result<()> {
    let mut bytes = vec![0; COPY_BYTES.min(len as usize)];
    for offset in (0..len).step_by(COPY_BYTES) {
        let piece = &mut bytes[..COPY_BYTES.min((len - offset) as usize)];
        from.read(offset, piece)?;
        if piece.iter().fold(0, |all, byte| all | byte) != 0 {
            to.memory.write(offset, piece)?;
        }
    }
    Ok(())
}

impl Drop for Own {
    fn drop(&mut self) {
        match &self.surface {
            Some(surface) => surface.end(Ending::Deleted),
            None => self.marker.close("the marker's buffer was deleted".into()),
        }
        // A run keeps the memory until it ends, and so does the charge.
        let charges =
            self.footprint.take().map_or(Vec::new(), |held| vec![held.memory, held.mappings, held.descriptors]);
        match &self.storage.region {
            Some(region) => self.account.linger(Arc::<Region>::downgrade(region), charges),
            None => self.account.linger(Arc::<dyn Memory>::downgrade(&self.storage.memory), charges),
        }
    }
}
