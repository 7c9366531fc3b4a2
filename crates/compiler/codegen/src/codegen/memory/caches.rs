//! Helps the caches: fetches rows ahead of their use, and writes large results around them.

use super::super::Generator;
use super::families::{Place, Placed};
use super::stores::Write;
use super::windows::Access;
use crate::ir::{Binary, Space};
use crate::target::Isa;
use crate::vector::{Cast, Effect, Odds, Predicate, Reg, Ty};

const LINE_BYTES: u32 = 64;
/// How far ahead of a tile's row it fetches, and how far ahead of a loop that goes straight through a buffer.
const PREFETCH_BYTES: u32 = 256;
const STREAM_BYTES: u32 = 2048;
/// What `malloc` aligns to, and so NumPy. The processor joins streaming stores of this size into whole lines.
const MALLOC_ALIGNMENT: u64 = 16;

impl Generator<'_> {
    /// The bytes that one row of the window covers, if it goes forwards through a buffer.
    fn row_bytes(&self, window: &[Access]) -> Option<u32> {
        let is_buffer = matches!(self.kernel.memory(window[0].address.memory).space, Space::Buffer { .. });
        let stride = u32::try_from(self.lane_stride(window[0].address)?).ok()?;
        (is_buffer && stride > 0 && self.gang.lanes > 1).then(|| stride.saturating_mul(self.gang.row))
    }

    /// Tiles and strided loops each take a little of many streams, and later gangs take what follows it.
    pub(super) fn prefetch(&mut self, window: &[Access], placed: &Placed) {
        if let Some(bytes) = self.row_bytes(window).filter(|_| !window[0].is_store && self.is_in_loop_by_gangs())
            && let Some(place) = placed.places[0][0].filter(|_| bytes <= 4 * LINE_BYTES)
        {
            for line in (0..bytes * self.gang.rows()).step_by(LINE_BYTES as usize) {
                let pointer = self.w.advance(place.stretch.start, place.offset + u64::from(STREAM_BYTES + line));
                self.w.effect(Effect::Prefetch(pointer));
            }
            return;
        }
        // Any other loop over a tile tends to reuse what the caches hold.
        let is_tiled = self.kernel.workgroup_size[0] < self.gang.invocations && !self.sweeps && self.loops.is_empty();
        let Some(bytes) = self.row_bytes(window).filter(|_| is_tiled || self.is_in_strided_loop()) else { return };
        // A longer row is a stream that the processor follows by itself.
        if bytes > 2 * LINE_BYTES {
            return;
        }
        let rows = (LINE_BYTES / bytes).clamp(1, (self.kernel.workgroup_size[0] / self.gang.row).max(1));
        for place in placed.places[0].iter().step_by((rows * self.gang.row) as usize).flatten() {
            for line in (0..bytes).step_by(LINE_BYTES as usize) {
                let pointer = self.w.advance(place.stretch.start, place.offset + u64::from(PREFETCH_BYTES + line));
                self.w.effect(Effect::Prefetch(pointer));
            }
        }
    }

    /// Whether the gang fills whole lines of a buffer that the kernel never reads.
    pub(super) fn may_stream(&self, window: &[Access]) -> bool {
        let side_by_side = self.kernel.workgroup_size[0].min(self.gang.width()) / self.gang.row;
        let filled = window.len() as u32 * window[0].ty.bytes() * self.gang.row;
        matches!(self.options.isa, Isa::Avx2 | Isa::Avx512)
            && self.row_bytes(window) == Some(filled)
            && filled * side_by_side >= LINE_BYTES
            && !self.read.contains(&window[0].address.memory)
    }

    /// A buffer that no cache can hold is written without being fetched first.
    pub(super) fn stream(&mut self, window: &[Access], writes: &[Write]) {
        let (len, cache_bytes) = (self.places_in(window[0].address.memory, 1, 1), self.options.cache_bytes);
        let is_large = self.w.at_start(|w| w.compare(Predicate::Ult, Ty::I64.constant(cache_bytes), len));
        // Short stores suit no tile, whose rows would then fill only parts of lines.
        let follows_rows = self.sweeps || self.kernel.workgroup_size[0] >= self.gang.invocations;
        let may_split = follows_rows && writes.iter().any(|write| write.vector.ty.size() > MALLOC_ALIGNMENT);
        // Whole vectors come first, since some 2-D kernels take a tenth longer with short stores.
        let sizes: &[u64] = if may_split { &[u64::MAX, MALLOC_ALIGNMENT] } else { &[u64::MAX] };
        self.has_streamed = true;
        self.stream_if_aligned(writes, is_large, sizes);
    }

    /// Takes the first limit on the size of a store with which each is aligned to its size. With none it stores as usual.
    fn stream_if_aligned(&mut self, writes: &[Write], is_large: Reg, max_bytes: &[u64]) {
        let Some((&max_bytes, shorter)) = max_bytes.split_first() else {
            for write in writes {
                let to = write.to.pointer(&mut self.w);
                self.w.store(write.vector, to);
            }
            return;
        };
        let store_bytes = |vector: Reg| vector.ty.size().min(max_bytes);
        let (mut streams, mut askew) = (is_large, Ty::I64.zero());
        for Write { vector, to, .. } in writes {
            let (start, size) = (self.w.cast(Cast::PtrToInt, to.stretch.start, Ty::I64), store_bytes(*vector));
            let address = self.w.with(Binary::Add, start, to.offset % size);
            let low_bits = self.w.with(Binary::And, address, size - 1);
            askew = self.w.or(askew, low_bits);
        }
        self.require(&mut streams, Predicate::Eq, askew, Ty::I64.zero());
        self.fork(streams, Odds::Unknown, |this, streams| {
            if streams {
                writes
                    .iter()
                    .for_each(|write| this.stream_in_pieces(write.vector, write.to, store_bytes(write.vector)));
            } else {
                this.stream_if_aligned(writes, is_large, shorter);
            }
            Vec::new()
        });
    }

    fn stream_in_pieces(&mut self, vector: Reg, to: Place, piece_bytes: u64) {
        let lanes = piece_bytes as u32 / vector.ty.bytes();
        for piece in 0..vector.ty.lanes / lanes {
            let value = self.w.shuffle(vector, vector, lanes, |lane| piece * lanes + lane);
            let to = Place { offset: to.offset + u64::from(piece) * piece_bytes, ..to }.pointer(&mut self.w);
            self.w.effect(Effect::Stream { value, to });
        }
    }
}
