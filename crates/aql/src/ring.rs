//! The ring's place in shared memory: a page of control words, and then the slots.

use std::io;
use std::mem::offset_of;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI64, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use gpufs_shm::{Cancel, Layout, Notice, Region, wait_until};

use crate::protocol::{EMPTY, RUNNING, STOPPED, Shared, Signals, Slot, Words};
use crate::seat::Seats;
use crate::{Fault, PACKET_BYTES, RawPacket};

pub const MAX_PACKETS: u32 = 1 << 17;

/// The last byte is the version of the layout and of the protocol.
const MAGIC: u64 = u64::from_le_bytes(*b"gpufsqu1");
const SLOTS_OFFSET: usize = 8192;
const KERNEL_DISPATCH_FEATURE: u32 = 1;
const DOORBELL_SIGNAL: i64 = -1;
const STOP_PATIENCE: Duration = Duration::from_secs(1);

/// On cache lines of its own.
#[repr(C, align(128))]
pub(crate) struct Apart<T>(pub T);

/// It starts as `hsa_queue_t`, with the indices where AMD's `amd_queue_t` has them. Each process maps it somewhere
/// else, so its two pointers are offsets from its start.
#[repr(C)]
struct Control {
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
    doorbell: Apart<Doorbell>,
    signals: Apart<Signals>,
    reason: Notice,
    seats: Seats,
}

/// The start of `amd_signal_t`. With many producers the value may fall, so the processor goes by the headers instead.
#[repr(C)]
struct Doorbell {
    kind: AtomicI64,
    value: AtomicU64,
    /// Where the last client to ring was running: a hint.
    core: AtomicU32,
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
        if !is_valid_size(size) || region.first::<Control>().is_none_or(|control| control.magic.load(Relaxed) != MAGIC)
        {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "not a queue of this version of gpufs"));
        }
        Ok(Ring { region, size: size as u32 })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.region.fd()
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
    pub fn stop_reason(&self) -> Option<String> {
        (!self.shared().is_running()).then(|| self.read_reason())
    }

    /// Makes the processor look at the ring, even if the word that it sleeps on has been overwritten.
    pub fn rouse(&self) {
        self.control().signals.0.doorbell.notify_surely();
    }

    #[cold]
    pub(crate) fn read_reason(&self) -> String {
        let Signals { stopped, state, .. } = &self.control().signals.0;
        let has_stopped = || (state.load(Acquire) == STOPPED).then_some(());
        if has_stopped().is_none() {
            // It is stopping, or was overwritten and is about to. Until it has, it may still fail a marker.
            self.rouse();
            let _ = wait_until(&[stopped], Some(Instant::now() + STOP_PATIENCE), &Cancel::new(), has_stopped);
        }
        has_stopped().map_or_else(|| Fault::Overwritten.to_string(), |()| self.control().reason.read())
    }

    pub(crate) fn write_reason(&self, reason: &str) {
        self.control().reason.write(reason);
    }

    pub(crate) fn has_magic(&self) -> bool {
        self.control().magic.load(Relaxed) == MAGIC
    }

    #[inline]
    pub(crate) fn doorbell_value(&self) -> &AtomicU64 {
        &self.control().doorbell.0.value
    }

    #[inline]
    pub(crate) fn producer_core(&self) -> &AtomicU32 {
        &self.control().doorbell.0.core
    }

    #[inline]
    pub(crate) fn seats(&self) -> &Seats {
        &self.control().seats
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
    fn control(&self) -> &Control {
        self.region.first().expect("both constructors check the size")
    }
}

#[inline]
pub(crate) fn to_words(raw: &RawPacket) -> Words {
    std::array::from_fn(|index| u64::from_ne_bytes(raw.as_chunks().0[index]))
}

#[inline]
pub(crate) fn to_bytes(words: Words) -> RawPacket {
    let mut raw = [0; PACKET_BYTES];
    raw.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
    raw
}
