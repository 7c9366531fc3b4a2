//! Buffers: small ones on the heap, large ones mapped.

use std::alloc::{self, Layout};
use std::any::Any;
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpufs_device::{Error, HostMemory, Memory, Range, Result};
use gpufs_ir::launch::{READABLE_BYTES, Span};

use gpufs_shm::Mapping;

use crate::host::borrowed::Borrowed;

/// A cache line, and the widest vector.
const ALIGNMENT: usize = 64;
/// A kernel may read this much at the start of any span, even an empty one at the very end.
const PADDING: usize = READABLE_BYTES as usize;
const MAPPED_FROM: usize = 128 << 10;

/// The largest buffer: the machine's memory and swap. The kernel might promise more, and kill us when it is used.
pub fn max_bytes() -> u64 {
    static BYTES: LazyLock<u64> =
        LazyLock::new(|| nix::sys::sysinfo::sysinfo().map_or(1 << 40, |info| info.ram_total() + info.swap_total()));
    *BYTES
}

/// Where a range is. The pointer is good for as long as the range is held.
pub fn span(range: &Range) -> Result<Span> {
    let (memory, &Range { offset, len, .. }): (&dyn Any, _) = (&*range.memory, range);
    if let Some(buffer) = memory.downcast_ref::<Buffer>() {
        return buffer.span(offset, len);
    }
    if let Some(borrowed) = memory.downcast_ref::<Borrowed>() {
        return borrowed.span(offset, len);
    }
    let host: &HostMemory =
        memory.downcast_ref().ok_or_else(|| Error::Failed("a buffer belongs to another device".into()))?;
    let base = host.pointer(offset, len)?;
    // A region is whole pages, so only an empty span at its very end would lack its padding.
    Ok(Span { base: if len == 0 { host.region.as_ptr() } else { base }, len })
}

/// Every byte of the storage past `len` is zero, and there are at least `PADDING` of them.
pub struct Buffer {
    storage: Storage,
    len: usize,
}

// SAFETY: it owns its bytes and lends no reference to them. Racing copies give unspecified bytes, as `Memory` allows.
unsafe impl Send for Buffer {}
// SAFETY: as for `Send`.
unsafe impl Sync for Buffer {}

enum Storage {
    Heap {
        start: NonNull<u8>,
        layout: Layout,
    },
    /// The bytes start `skew` into the mapping.
    Mapped {
        mapping: Mapping,
        skew: usize,
    },
}

/// A different place in the page for each of 64 buffers in a row. Streams through buffers that all start at the same
/// place would compete for the same cache sets, and their loads would seem to depend on each other's stores.
fn next_skew() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    COUNT.fetch_add(1, Ordering::Relaxed) % 64 * 11 % 64 * ALIGNMENT
}

impl Storage {
    fn new(capacity: usize) -> Option<Storage> {
        if capacity >= MAPPED_FROM {
            let skew = next_skew();
            return Some(Storage::Mapped { mapping: Mapping::new(capacity + skew)?, skew });
        }
        // Whole lines, so that two buffers never share one.
        let layout = Layout::from_size_align(capacity.max(1), ALIGNMENT).ok()?.pad_to_align();
        // SAFETY: the size is not 0.
        Some(Storage::Heap { start: NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?, layout })
    }

    fn start(&self) -> *mut u8 {
        match self {
            Storage::Heap { start, .. } => start.as_ptr(),
            Storage::Mapped { mapping, skew } => mapping.start().wrapping_add(*skew),
        }
    }

    fn capacity(&self) -> usize {
        match self {
            Storage::Heap { layout, .. } => layout.size(),
            Storage::Mapped { mapping, skew } => mapping.len() - skew,
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Storage::Mapped { mapping, .. } = &mut self.storage {
            mapping.recycle();
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if let Storage::Heap { start, layout } = *self {
            // SAFETY: it was allocated with this layout.
            unsafe { alloc::dealloc(start.as_ptr(), layout) };
        }
    }
}

/// The capacity that `len` bytes need, if a buffer may be that long.
fn capacity_for(len: u64) -> Result<usize> {
    if len > max_bytes() { Err(Error::OutOfMemory(len)) } else { Ok(len as usize + PADDING) }
}

impl Buffer {
    pub fn new(len: u64) -> Result<Buffer> {
        let storage = Storage::new(capacity_for(len)?).ok_or(Error::OutOfMemory(len))?;
        Ok(Buffer { storage, len: len as usize })
    }

    /// Part of the buffer. The pointer is good until the buffer is resized or dropped.
    pub fn span(&self, offset: u64, len: u64) -> Result<Span> {
        if offset.checked_add(len).is_none_or(|end| end > self.len()) {
            return Err(Error::Failed(format!("{len} bytes at {offset} do not lie in a buffer of {}", self.len)));
        }
        Ok(Span { base: self.storage.start().wrapping_add(offset as usize), len })
    }

    /// Keeps as much of the contents as fits. On failure nothing changes.
    fn set_capacity(&mut self, capacity: usize) -> Option<()> {
        if let (Storage::Mapped { mapping, skew }, MAPPED_FROM..) = (&mut self.storage, capacity) {
            return mapping.resize(capacity + *skew);
        }
        let storage = Storage::new(capacity)?;
        // SAFETY: both hold that many bytes, and they are apart.
        unsafe { ptr::copy_nonoverlapping(self.storage.start(), storage.start(), self.len.min(capacity)) };
        self.storage = storage;
        Some(())
    }
}

impl Memory for Buffer {
    fn len(&self) -> u64 {
        self.len as u64
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        let span = self.span(offset, into.len() as u64)?;
        // SAFETY: the span is in the buffer, to which no slice can point.
        unsafe { ptr::copy_nonoverlapping(span.base, into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let span = self.span(offset, data.len() as u64)?;
        // SAFETY: as in `read`.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), span.base, data.len()) };
        Ok(())
    }

    fn zero(&self, offset: u64, len: u64) -> Result<()> {
        let span = self.span(offset, len)?;
        // SAFETY: the span is in the storage.
        unsafe {
            match self.storage {
                Storage::Heap { .. } => span.base.write_bytes(0, len as usize),
                Storage::Mapped { .. } => Mapping::zero(span.base, len as usize),
            }
        }
        Ok(())
    }

    fn resize(&mut self, len: u64) -> Result<()> {
        let (needed, capacity) = (capacity_for(len)?, self.storage.capacity());
        if needed > capacity {
            let roomy = needed.max(capacity + capacity / 2);
            self.set_capacity(roomy).or_else(|| self.set_capacity(needed)).ok_or(Error::OutOfMemory(len))?;
        } else if len < self.len() {
            self.zero(len, self.len() - len)?;
            if needed < capacity / 4 {
                // If that fails, the old storage serves as well.
                self.set_capacity(needed);
            }
        }
        self.len = len as usize;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn contents(buffer: &Buffer) -> Vec<u8> {
        let mut bytes = vec![1; buffer.len];
        buffer.read(0, &mut bytes).unwrap();
        bytes
    }

    #[test]
    fn a_buffer_behaves_like_a_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut buffer, mut model) = (Buffer::new(0).unwrap(), Vec::new());
        for _ in 0..600 {
            let start = random.usize(0..=model.len());
            let end = random.usize(start..=model.len());
            match random.u8(0..4) {
                0 => {
                    let limit = random.choice([1, 100, MAPPED_FROM, 2 * MAPPED_FROM, 9 << 20]).unwrap();
                    let len = random.usize(0..limit);
                    buffer.resize(len as u64).unwrap();
                    model.truncate(len);
                    model.extend_from_slice(&vec![0; len - model.len()]);
                }
                1 => {
                    buffer.zero(start as u64, (end - start) as u64).unwrap();
                    model[start..end].copy_from_slice(&vec![0; end - start]);
                }
                _ => {
                    let data = vec![random.u8(1..); model.len() - start];
                    buffer.write(start as u64, &data).unwrap();
                    model[start..].copy_from_slice(&data);
                }
            }
            assert!(contents(&buffer) == model);
            assert_eq!(buffer.storage.start().addr() % ALIGNMENT, 0);
            assert!(buffer.storage.capacity() >= model.len() + PADDING);
        }
    }

    #[test]
    fn small_steps_seldom_reallocate() {
        let mut buffer = Buffer::new(0).unwrap();
        let mut capacities: Vec<_> =
            (0..100_000).map(|step| buffer.resize(step * 1000).map(|()| buffer.storage.capacity()).unwrap()).collect();
        capacities.dedup();
        assert!(capacities.len() < 40, "{capacities:?}");
    }

    #[test]
    fn a_buffer_may_pass_4_gib() {
        let (mut buffer, mut word) = (Buffer::new(1 << 20).unwrap(), [0; 4]);
        buffer.write(0, b"near").unwrap();
        buffer.resize((1 << 32) + 4).unwrap();
        buffer.write(1 << 32, b"far!").unwrap();
        for (offset, expected) in [(0, b"near"), (1 << 32, b"far!")] {
            buffer.read(offset, &mut word).unwrap();
            assert_eq!(&word, expected);
        }
    }

    #[test]
    fn absurd_sizes_and_ranges_fail_and_change_nothing() {
        let mut buffer = Buffer::new(3).unwrap();
        buffer.write(0, b"abc").unwrap();
        for len in [1 << 46, 1 << 63, u64::MAX] {
            assert!(matches!(Buffer::new(len), Err(Error::OutOfMemory(asked)) if asked == len));
            assert!(matches!(buffer.resize(len), Err(Error::OutOfMemory(_))));
            assert!(buffer.zero(1, len).is_err());
        }
        assert!(buffer.write(2, b"xy").is_err());
        assert_eq!(contents(&buffer), b"abc");
    }
}
