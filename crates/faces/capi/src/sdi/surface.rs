//! Surfaces: locking them, copying between them, and their markers.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use gpufs_directgma::{Baseline, Surface as BusSurface};
use gpufs_library::failure;
use parking_lot::Mutex;

use super::device::Device;
use super::format::Shape;
use super::packet::{self, Addresses, Packet};
use super::{Object, call, invalid, surface};
use crate::abi::{In, Out, Result, functions, given};

const LOCK_READ_ONLY: u32 = 0x10;
const LOCK_DISCARD: u32 = 0x2000;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// This process's memory.
    Plain,
    /// The program's own memory.
    Pinned,
    Local,
    Remote,
    Communication,
}

pub struct Surface {
    pub device: Arc<Device>,
    pub shape: Shape,
    pub kind: Kind,
    /// A remote surface gets it after its creation.
    bus: OnceLock<BusSurface>,
    pinned: Option<usize>,
    /// The bytes, or if the bus cannot be mapped, a copy of them. C writes them, so they are cells.
    own: OnceLock<Vec<AtomicU64>>,
    lock: Mutex<Option<Lock>>,
}

/// What `unlock` must send of a copy.
enum Lock {
    Nothing,
    All,
    /// Only what differs from this, since a peer may write the rest meanwhile.
    ChangesTo(Baseline),
}

/// `D3DLOCKED_RECT`.
#[repr(C)]
struct LockedRect {
    pitch: i32,
    bits: *mut u8,
}

impl Surface {
    pub fn new(device: &Arc<Device>, shape: Shape, kind: Kind, pinned: Option<usize>) -> Result<Arc<Self>> {
        let bus = match kind {
            Kind::Local => OnceLock::from(BusSurface::create(shape.size())?),
            Kind::Pinned if pinned.is_none() => return invalid("SetPinnedSysMemAddress comes before a pinned texture"),
            _ => OnceLock::new(),
        };
        let (own, lock) = Default::default();
        Ok(Arc::new(Self { device: device.clone(), shape, kind, bus, pinned, own, lock }))
    }

    /// The first half of attaching a remote surface, which changes nothing.
    pub fn import(&self, Addresses { surface, marker }: Addresses) -> Result<BusSurface> {
        if self.kind != Kind::Remote || self.bus.get().is_some() {
            return invalid("the surface was not created as a remote one, or has its addresses already");
        }
        BusSurface::import(self.shape.size(), surface, marker)
    }

    pub fn attach(&self, imported: BusSurface) -> Result {
        self.bus.set(imported).or_else(|_| invalid("the surface has its addresses already"))
    }

    /// `kind` is the one that the caller needs.
    pub fn on_the_bus(&self, kind: Kind) -> Result<&BusSurface> {
        match self.bus.get() {
            _ if self.kind != kind && kind == Kind::Local => invalid("the surface was not created as a local one"),
            _ if self.kind != kind => invalid("the surface was not created as a remote one"),
            bus => bus.map_or_else(|| invalid("the remote surface has no addresses yet"), Ok),
        }
    }

    pub fn wait_marker(&self, value: u32) -> Result {
        self.on_the_bus(Kind::Local)?.wait(value)
    }

    pub fn write_marker(&self, value: u32, offset: u64) -> Result {
        let bus = self.on_the_bus(Kind::Remote)?;
        bus.check_marker_offset(offset)?;
        self.check_unlocked()?;
        bus.signal(value)
    }

    pub fn check_unlocked(&self) -> Result {
        if self.lock.lock().is_some() { invalid("the surface is locked") } else { Ok(()) }
    }

    /// The first byte.
    pub fn lock(&self, flags: u32) -> Result<*mut u8> {
        let mut state = self.lock.lock();
        if state.is_some() {
            return invalid("the surface is locked");
        }
        let start = self.memory()?;
        *state = Some(match self.unmapped() {
            None => Lock::Nothing,
            Some(_) if flags & LOCK_DISCARD != 0 => Lock::All,
            Some(bus) => {
                // SAFETY: the memory is our own, and as the surface is not locked the program has no pointer to it.
                let copy = unsafe { std::slice::from_raw_parts_mut(start, self.shape.size()) };
                if flags & LOCK_READ_ONLY != 0 {
                    bus.read(0, copy)?;
                    Lock::Nothing
                } else {
                    let baseline = Baseline::of(bus, copy.len())?;
                    copy.copy_from_slice(baseline.bytes());
                    Lock::ChangesTo(baseline)
                }
            }
        });
        Ok(start)
    }

    pub fn unlock(&self) -> Result {
        let mut state = self.lock.lock();
        let Some(lock) = state.take() else { return invalid("the surface is not locked") };
        let start = self.memory()?;
        if self.kind == Kind::Communication {
            // SAFETY: the memory has a packet's size and alignment, and any bits are one. The next starts as zeroes.
            return packet::run(&self.device, unsafe { start.cast::<Packet>().replace(std::mem::zeroed()) });
        }
        let Some(bus) = self.unmapped() else { return Ok(()) };
        // SAFETY: the memory is our own, and the program has done with it.
        let copy = unsafe { std::slice::from_raw_parts(start, self.shape.size()) };
        match lock {
            Lock::Nothing => Ok(()),
            Lock::All => bus.write(0, copy),
            Lock::ChangesTo(mut baseline) => baseline.send_changes(bus, 0, copy),
        }
    }

    fn unmapped(&self) -> Option<&BusSurface> {
        self.bus.get().filter(|bus| bus.memory().is_none())
    }

    fn memory(&self) -> Result<*mut u8> {
        if self.kind == Kind::Remote {
            self.on_the_bus(Kind::Remote)?;
        }
        let shared = self.bus.get().and_then(BusSurface::memory).map(NonNull::as_ptr);
        if let Some(start) = shared.or(self.pinned.map(std::ptr::with_exposed_provenance_mut)) {
            return Ok(start);
        }
        if self.own.get().is_none() {
            let (mut words, count) = (Vec::new(), self.shape.size().div_ceil(8));
            words.try_reserve_exact(count).map_err(|error| failure(libc::ENOMEM, error.to_string()))?;
            words.resize_with(count, AtomicU64::default);
            let _ = self.own.set(words);
        }
        Ok(self.own.wait().as_ptr().cast_mut().cast())
    }
}

functions! {
    // `rect` is a `RECT`: left, top, right and bottom.
    gpufs_sdi_LockRect(handle: In<Object>, out: Out<LockedRect>, rect: In<[i32; 4]>, flags: u32) = call({
        let (surface, out) = (surface(handle)?, given(out, "pLockedRect")?);
        let shape = surface.shape;
        let [left, top, right, bottom] =
            rect.map_or([0, 0, shape.width, shape.height], |rect| rect.map(|n| n as usize));
        if left >= right || top >= bottom || right > shape.width || bottom > shape.height {
            return invalid(format!("the rectangle is empty, or not within {} by {}", shape.width, shape.height));
        }
        let start = surface.lock(if rect.is_some() { flags & !LOCK_DISCARD } else { flags })?;
        let bits = start.wrapping_add(top * shape.pitch() + left * shape.pixel);
        out.write(LockedRect { pitch: shape.pitch() as i32, bits });
        Ok(())
    });

    gpufs_sdi_UnlockRect(handle: In<Object>) = call(surface(handle)?.unlock());

    gpufs_sdi_CopyResource(to: In<Object>, from: In<Object>) = call({
        let (to, from) = (surface(to)?, surface(from)?);
        if to.shape != from.shape || Arc::ptr_eq(to, from) {
            return invalid("a copy needs two surfaces with the same width, height and size of pixel");
        }
        let source = from.lock(LOCK_READ_ONLY)?;
        let copied = to.lock(LOCK_DISCARD).and_then(|target| {
            // SAFETY: both are locked, and have that many bytes.
            unsafe { target.copy_from(source, to.shape.size()) };
            to.unlock()
        });
        from.unlock().and(copied)
    });
}
