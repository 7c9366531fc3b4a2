//! Large reads and writes of a server's device memory, by way of shared memory.
//!
//! A socket carries a tenth of what a GPU's bus does. So the bytes go through the slots of a host buffer instead, and
//! the device copies one slot while this process fills or empties the next.

use std::ops::Range;
use std::{io, thread};

use gpufs_shm::{CopyPipeline, UNCACHED_BYTES, copy_around_caches};
use parking_lot::Mutex;

use crate::{Batch, Buffer, Device, Queue, Result, Slice, Ticket};

const GPU_SLOT_BYTES: usize = 2 << 20;
/// Where the server's processor copies, the slots must stay in the caches.
const CPU_SLOT_BYTES: usize = 512 << 10;
const SLOTS_A_THREAD: usize = 3;
/// Less is not worth a queue.
const MIN_BYTES: usize = 2 * GPU_SLOT_BYTES;

pub struct Staging(Mutex<State>);

enum State {
    Unbuilt,
    Ready(Box<Slots>),
    /// The device is in this process, or shares no memory with it.
    Useless,
}

struct Slots {
    queue: Queue,
    /// It is mapped, so it needs no staging in turn.
    slots: Buffer<u8>,
    pipeline: CopyPipeline,
}

impl Staging {
    pub fn new(has_unix_socket: bool) -> Self {
        Self(Mutex::new(if has_unix_socket { State::Unbuilt } else { State::Useless }))
    }

    /// If it says false, the caller must use the file, which also gives the better error.
    pub fn write(&self, device: &Device, to: Slice, data: &[u8]) -> bool {
        self.transfer(device, data.len(), |slots| slots.write(to, data))
    }

    /// As `write`.
    pub fn read(&self, device: &Device, from: Slice, into: &mut [u8]) -> bool {
        self.transfer(device, into.len(), |slots| slots.read(from, into))
    }

    fn transfer(&self, device: &Device, bytes: usize, copy: impl FnOnce(&Slots) -> io::Result<Result<()>>) -> bool {
        if bytes < MIN_BYTES {
            return false;
        }
        let mut state = self.0.lock();
        if matches!(*state, State::Unbuilt) {
            *state = Slots::build(device).unwrap_or(State::Unbuilt);
        }
        let State::Ready(slots) = &*state else { return false };
        let arrived = matches!(copy(slots), Ok(Ok(())));
        if !arrived {
            *state = State::Unbuilt;
        }
        arrived
    }
}

impl Slots {
    fn build(device: &Device) -> Result<State> {
        let is_staged = device.capabilities().host_buffers == gpufs_wire::Access::Staged;
        if is_staged || device.host_buffer::<u8>(1)?.mapped().is_none() {
            return Ok(State::Useless);
        }
        // The server needs cores too.
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get() / 2);
        let slot_bytes = if device.capabilities().gpu_type.is_some() { GPU_SLOT_BYTES } else { CPU_SLOT_BYTES };
        let pipeline = CopyPipeline::new(slot_bytes, SLOTS_A_THREAD, cores);
        let slots = device.host_buffer(pipeline.slots() * slot_bytes)?;
        Ok(State::Ready(Box::new(Slots { queue: device.queue()?, slots, pipeline })))
    }

    fn write(&self, to: Slice, data: &[u8]) -> io::Result<Result<()>> {
        let start = |slot, offset, part: &[u8]| {
            let slot = self.slot(slot, part.len());
            self.slots.write(slot.start, part)?;
            self.copy(self.slots.slice(slot)?, to.part(offset, part.len()))
        };
        self.pipeline.run(data.chunks(self.pipeline.slot_bytes), start, |ticket| self.queue.wait(ticket, None))
    }

    fn read<'a>(&self, from: Slice, into: &'a mut [u8]) -> io::Result<Result<()>> {
        let is_uncached = self.pipeline.slot_bytes == CPU_SLOT_BYTES && into.len() as u64 >= UNCACHED_BYTES;
        let start = |slot, offset, part: &'a mut [u8]| {
            let slot = self.slot(slot, part.len());
            Ok((self.copy(from.part(offset, part.len()), self.slots.slice(slot.clone())?)?, slot.start, part))
        };
        self.pipeline.run(into.chunks_mut(self.pipeline.slot_bytes), start, |(ticket, start, part)| {
            self.queue.wait(ticket, None)?;
            let Some(slots) = self.slots.mapped().filter(|_| is_uncached) else { return self.slots.read(start, part) };
            // SAFETY: the slot is as long as the part, and no slice of the caller's can point into the mapping.
            unsafe { copy_around_caches(part.as_mut_ptr(), slots[start..][..part.len()].as_ptr().cast(), part.len()) };
            Ok(())
        })
    }

    /// Where a slot's first `len` bytes lie in the host buffer.
    fn slot(&self, slot: usize, len: usize) -> Range<usize> {
        let start = slot * self.pipeline.slot_bytes;
        start..start + len
    }

    fn copy(&self, from: Slice, to: Slice) -> Result<Ticket> {
        self.queue.submit(Batch::new().copy(from, to)?)
    }
}

impl Slice<'_> {
    fn part(self, offset: usize, bytes: usize) -> Self {
        Self { address: self.address + offset as u64, size: bytes as u64, ..self }
    }
}
