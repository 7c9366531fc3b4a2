//! The ring's place in shared memory: a page of control words, and then the slots.

use std::io;
use std::mem::offset_of;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use crate::{Cancel, Layout, Notice, Region, WaitError, wait_until};

use crate::aql::lease::Leases;
use crate::aql::protocol::{EMPTY, RUNNING, STOPPED, Shared, Signals, Slot};
use crate::aql::{Fault, PACKET_BYTES, RawPacket};

pub const MAX_PACKETS: u32 = 1 << 17;

/// The last byte is the version of the layout and of the protocol.
const MAGIC: u64 = u64::from_le_bytes(*b"gpufsqu1");
const SLOTS_OFFSET: usize = 8192;
const KERNEL_DISPATCH_FEATURE: u32 = 1;
const DOORBELL_SIGNAL: i64 = -1;
const STOP_TIMEOUT: Duration = Duration::from_secs(1);

/// On cache lines of its own.
#[repr(C, align(128))]
pub(crate) struct Apart<T>(pub T);

/// It starts as `hsa_queue_t`, with the indices where AMD's `amd_queue_t` has them. Each process maps it somewhere
/// else, so its two pointers are offsets from its start.
#[repr(C)]
pub(super) struct Control {
    kind: AtomicU32,
    features: AtomicU32,
    base_address: AtomicU64,
    doorbell_signal: AtomicU64,
    size: AtomicU32,
    reserved: AtomicU32,
    id: AtomicU64,
    magic: AtomicU64,
    unused: AtomicU64,
    write_index: AtomicU64,
    read_index: Apart<AtomicU64>,
    pub doorbell: Apart<Doorbell>,
    signals: Apart<Signals>,
    pub reason: Notice,
    pub leases: Leases,
}

/// The start of `amd_signal_t`. With many producers the value may fall, so the processor goes by the headers instead.
#[repr(C)]
pub(super) struct Doorbell {
    kind: AtomicI64,
    pub value: AtomicU64,
    /// Where the last client to ring was running: a hint.
    pub core: AtomicU32,
}

impl Control {
    pub fn has_magic(&self) -> bool {
        self.magic.load(Relaxed) == MAGIC
    }
}

// SAFETY: it is `repr(C)`, and all atomics.
unsafe impl Layout for Control {}
// SAFETY: as above.
unsafe impl Layout for Slot {}

const _: () = {
    assert!(offset_of!(Control, size) == 24 && offset_of!(Control, id) == 32);
    assert!(offset_of!(Control, write_index) == 56 && offset_of!(Control, read_index) == 128);
    assert!(size_of::<Control>() <= SLOTS_OFFSET);
};

#[derive(Debug)]
pub struct Ring {
    region: Region,
    /// From the region's sealed length, never from its contents.
    size: u32,
}

fn is_valid_size(packets: usize) -> bool {
    packets.is_power_of_two() && packets <= MAX_PACKETS as usize
}

impl Ring {
    /// An empty ring of `size` slots: a power of two, up to [`MAX_PACKETS`].
    pub fn create(size: u32, id: u64) -> io::Result<Ring> {
        if !is_valid_size(size as usize) {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("a ring cannot have {size} slots")));
        }
        let ring = Ring { region: Region::create(SLOTS_OFFSET + size as usize * PACKET_BYTES)?, size };
        let control = ring.control();
        control.features.store(KERNEL_DISPATCH_FEATURE, Relaxed);
        control.base_address.store(SLOTS_OFFSET as u64, Relaxed);
        control.doorbell_signal.store(offset_of!(Control, doorbell) as u64, Relaxed);
        control.size.store(size, Relaxed);
        control.id.store(id, Relaxed);
        control.magic.store(MAGIC, Relaxed);
        control.doorbell.0.kind.store(DOORBELL_SIGNAL, Relaxed);
        control.signals.0.state.store(RUNNING, Relaxed);
        ring.shared().slots.iter().for_each(|slot| slot.0[0].store(EMPTY, Relaxed));
        Ok(ring)
    }

    pub fn from_fd(fd: OwnedFd) -> io::Result<Ring> {
        let region = Region::from_fd(fd)?;
        let size = region.len().saturating_sub(SLOTS_OFFSET) / PACKET_BYTES;
        if !is_valid_size(size) || !region.first().is_some_and(Control::has_magic) {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not a queue of this version of gpufs"));
        }
        Ok(Ring { region, size: size as u32 })
    }

    pub fn region(&self) -> &Region {
        &self.region
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.region.fd().expect("a ring keeps its memfd")
    }

    /// In packets.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The first of the slots, for producers that fill them by HSA's rules.
    pub fn base_address(&self) -> *mut RawPacket {
        self.shared().slots.as_ptr().cast_mut().cast()
    }

    /// How many slots have been reserved so far.
    pub fn write_index(&self) -> &AtomicU64 {
        &self.control().write_index
    }

    /// How many packets the processor has taken so far. They may not have completed.
    pub fn read_index(&self) -> u64 {
        self.control().read_index.0.load(Acquire)
    }

    /// Why the queue has stopped, if it has.
    #[inline]
    pub fn stop_reason(&self) -> Option<WaitError> {
        (!self.shared().is_running()).then(|| self.read_reason())
    }

    /// Makes the processor look at the ring, even if the word that it sleeps on has been overwritten.
    pub fn rouse(&self) {
        self.control().signals.0.doorbell.notify_surely();
    }

    #[cold]
    pub(crate) fn read_reason(&self) -> WaitError {
        let Signals { stopped, state, .. } = &self.control().signals.0;
        let has_stopped = || (state.load(Acquire) == STOPPED).then_some(());
        if has_stopped().is_none() {
            // It is stopping, or was overwritten and is about to. Until it has, it may still fail a marker.
            self.rouse();
            let _ = wait_until(&[stopped], Some(Instant::now() + STOP_TIMEOUT), &Cancel::new(), has_stopped);
        }
        let overwritten = || WaitError::Failed(Fault::Overwritten.to_string());
        has_stopped().map_or_else(overwritten, |()| self.control().reason.read_failure())
    }

    #[inline]
    pub(crate) fn shared(&self) -> Shared<'_> {
        let control = self.control();
        Shared {
            write_index: &control.write_index,
            read_index: &control.read_index.0,
            signals: &control.signals.0,
            slots: self.region.slice(SLOTS_OFFSET, self.size as usize).expect("both constructors check the size"),
        }
    }

    #[inline]
    pub(super) fn control(&self) -> &Control {
        self.region.first().expect("both constructors check the size")
    }
}
