//! Large reads and writes of a server's device memory, by way of shared memory.
//!
//! A socket carries a tenth of what a GPU's bus does. So the bytes go through the slots of a host buffer instead, and
//! the device copies one slot while this process fills or empties the next.

use std::collections::VecDeque;
use std::ops::Range;
use std::thread;

use gpufs_shm::{UNCACHED_BYTES, copy_around_caches};
use parking_lot::Mutex;

use crate::session::without_signals;
use crate::{Batch, Buffer, Device, Error, Queue, Result, Slice, Ticket};

const GPU_SLOT_BYTES: usize = 2 << 20;
/// Where the server's processor copies, the slots must stay in the caches.
const CPU_SLOT_BYTES: usize = 512 << 10;
const SLOTS_A_THREAD: usize = 3;
const MAX_THREADS: usize = 4;
const MIN_BYTES_A_THREAD: usize = 8 << 20;
/// Less is not worth a queue.
const MIN_BYTES: usize = 2 * GPU_SLOT_BYTES;

pub struct Ferry(Mutex<State>);

enum State {
    Unbuilt,
    Ready(Box<Boat>),
    /// The device is in this process, or shares no memory with it.
    Useless,
}

struct Boat {
    queue: Queue,
    /// It is mapped, so it holds no ferry in turn.
    slots: Buffer<u8>,
    slot_bytes: usize,
    threads: usize,
}

impl Ferry {
    pub fn new(has_unix_socket: bool) -> Self {
        Self(Mutex::new(if has_unix_socket { State::Unbuilt } else { State::Useless }))
    }

    /// If it says false, the caller must use the file, which also gives the better error.
    pub fn write(&self, device: &Device, to: Slice, data: &[u8]) -> bool {
        self.sail(device, data.len(), |boat, share| {
            side_by_side(data.chunks(share), |thread, part| boat.write(thread, to.skip(thread * share), part))
        })
    }

    /// As `write`.
    pub fn read(&self, device: &Device, from: Slice, into: &mut [u8]) -> bool {
        self.sail(device, into.len(), |boat, share| {
            side_by_side(into.chunks_mut(share), |thread, part| boat.read(thread, from.skip(thread * share), part))
        })
    }

    /// `carry` gets the number of bytes for each thread.
    fn sail(&self, device: &Device, bytes: usize, carry: impl FnOnce(&Boat, usize) -> Result<()>) -> bool {
        if bytes < MIN_BYTES {
            return false;
        }
        let mut state = self.0.lock();
        if matches!(*state, State::Unbuilt) {
            *state = Boat::build(device).unwrap_or(State::Unbuilt);
        }
        let State::Ready(boat) = &*state else { return false };
        let threads = (bytes / MIN_BYTES_A_THREAD).clamp(1, boat.threads);
        let arrived = carry(boat, bytes.div_ceil(threads).next_multiple_of(boat.slot_bytes)).is_ok();
        if !arrived {
            *state = State::Unbuilt;
        }
        arrived
    }
}

impl Boat {
    fn build(device: &Device) -> Result<State> {
        let is_staged = device.info("host_buffers")?.is_some_and(|route| route == "staged");
        if is_staged || device.host_buffer::<u8>(1)?.mapped().is_none() {
            return Ok(State::Useless);
        }
        // The server needs cores too.
        let threads = thread::available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, MAX_THREADS));
        let slot_bytes = if device.info("gpu")?.is_some() { GPU_SLOT_BYTES } else { CPU_SLOT_BYTES };
        let slots = device.host_buffer(threads * SLOTS_A_THREAD * slot_bytes)?;
        Ok(State::Ready(Box::new(Boat { queue: device.queue()?, slots, slot_bytes, threads })))
    }

    fn write(&self, thread: usize, to: Slice, data: &[u8]) -> Result<()> {
        let mut under_way = VecDeque::new();
        for (index, part) in data.chunks(self.slot_bytes).enumerate() {
            if under_way.len() == SLOTS_A_THREAD {
                under_way.pop_front().map_or(Ok(()), |ticket| self.queue.wait(ticket, None))?;
            }
            let slot = self.slot(thread, index, part.len());
            self.slots.write(slot.start, part)?;
            under_way.push_back(self.copy(self.slots.slice(slot)?, to.skip(index * self.slot_bytes).take(part.len()))?);
        }
        under_way.pop_back().map_or(Ok(()), |ticket| self.queue.wait(ticket, None))
    }

    fn read(&self, thread: usize, from: Slice, into: &mut [u8]) -> Result<()> {
        let mut under_way = VecDeque::new();
        let is_uncached = self.slot_bytes == CPU_SLOT_BYTES && (into.len() * self.threads) as u64 >= UNCACHED_BYTES;
        let land = |(ticket, start, part): (Ticket, usize, &mut [u8])| {
            self.queue.wait(ticket, None)?;
            let Some(slots) = self.slots.mapped().filter(|_| is_uncached) else { return self.slots.read(start, part) };
            // SAFETY: the slot is as long as the part, and no slice of the caller's can point into the mapping.
            unsafe { copy_around_caches(part.as_mut_ptr(), slots[start..][..part.len()].as_ptr().cast(), part.len()) };
            Ok(())
        };
        for (index, part) in into.chunks_mut(self.slot_bytes).enumerate() {
            if under_way.len() == SLOTS_A_THREAD {
                under_way.pop_front().map_or(Ok(()), land)?;
            }
            let slot = self.slot(thread, index, part.len());
            let ticket =
                self.copy(from.skip(index * self.slot_bytes).take(part.len()), self.slots.slice(slot.clone())?)?;
            under_way.push_back((ticket, slot.start, part));
        }
        under_way.into_iter().try_for_each(land)
    }

    /// Where a thread's part number `index` lies in the host buffer.
    fn slot(&self, thread: usize, index: usize, len: usize) -> Range<usize> {
        let start = (thread * SLOTS_A_THREAD + index % SLOTS_A_THREAD) * self.slot_bytes;
        start..start + len
    }

    fn copy(&self, from: Slice, to: Slice) -> Result<Ticket> {
        self.queue.submit(Batch::new().copy(from, to)?)
    }
}

impl Slice<'_> {
    fn skip(self, bytes: usize) -> Self {
        Self { address: self.address + bytes as u64, size: self.size - bytes as u64, ..self }
    }

    fn take(self, bytes: usize) -> Self {
        Self { size: bytes as u64, ..self }
    }
}

/// Works on part 0 on this thread, and on each other on a thread of its own.
fn side_by_side<T: Send>(parts: impl Iterator<Item = T>, work: impl Fn(usize, T) -> Result<()> + Sync) -> Result<()> {
    let (mut parts, work) = (parts.enumerate(), &work);
    let first = parts.next();
    thread::scope(|scope| {
        let start = |(index, part)| thread::Builder::new().spawn_scoped(scope, move || work(index, part));
        let helpers = without_signals(|| parts.map(start).collect::<std::io::Result<Vec<_>>>());
        let helpers = helpers.map_err(|error| Error::new(libc::EAGAIN, error.to_string()))?;
        first.map_or(Ok(()), |(index, part)| work(index, part))?;
        helpers
            .into_iter()
            .try_for_each(|helper| helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
