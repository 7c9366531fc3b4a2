//! Helps the caches: fetches rows ahead of their use, and writes large results around them.

use super::super::Generator;
use super::super::text::{Odds, Reg, Ty};
use super::shuffles;
use super::windows::Access;
use crate::ir::Space;
use crate::target::Isa;

const LINE_BYTES: u32 = 64;
const PREFETCH_BYTES: u32 = 256;

impl Generator<'_> {
    /// The bytes that one row of the window covers, if it goes forwards through a buffer.
    fn row_bytes(&self, window: &[Access]) -> Option<u32> {
        let is_buffer = matches!(self.kernel.memory(window[0].address.memory).space, Space::Buffer { .. });
        let stride = u32::try_from(self.lane_stride(window[0].address)?).ok()?;
        (is_buffer && stride > 0 && self.gang.lanes > 1).then_some(stride * self.gang.row)
    }

    /// Tiles and strided loops each take a little of many streams, and later gangs take what follows it.
    pub(super) fn prefetch(&mut self, window: &[Access], pointers: &[Reg]) {
        // Any other loop over a tile tends to reuse what the caches hold.
        let is_tiled = self.kernel.workgroup_size[0] < self.gang.invocations && !self.sweeps && self.loops.is_empty();
        let Some(bytes) = self.row_bytes(window).filter(|_| is_tiled || self.is_in_strided_loop()) else { return };
        // A longer row is a stream that the processor follows by itself.
        if bytes > 2 * LINE_BYTES {
            return;
        }
        let side_by_side = (self.kernel.workgroup_size[0] / self.gang.row).max(1);
        for pointer in pointers.iter().step_by((LINE_BYTES / bytes).clamp(1, side_by_side) as usize) {
            for line in (0..bytes).step_by(LINE_BYTES as usize) {
                let pointer = self.w.advance(*pointer, (PREFETCH_BYTES + line).into());
                let [read, all_levels, data] = [0, 3, 1].map(|bits| Ty::I32.constant(bits));
                self.w.call_void("prefetch.p0", &[pointer, read, all_levels, data]);
            }
        }
    }

    /// Whether the gang fills whole lines of a buffer that the kernel never reads.
    pub(super) fn may_stream(&self, window: &[Access]) -> bool {
        let side_by_side = self.kernel.workgroup_size[0].min(self.gang.width()) / self.gang.row;
        matches!(self.options.isa, Isa::Avx2 | Isa::Avx512)
            && window[0].is_store
            && self.vector_step(window) == Some(window.len() as i64)
            && self.gang.row * self.ty(window[0].value).bytes() >= 16
            && self.row_bytes(window).is_some_and(|bytes| bytes * side_by_side >= LINE_BYTES)
            && !self.read.contains(&window[0].address.memory)
    }

    /// Stores whole rows, each with a vector for each access.
    /// A buffer that no cache can hold is written without being fetched first.
    pub(super) fn stream(&mut self, window: &[Access], pointers: &[Reg], rows: &[Vec<Reg>]) {
        let (mut stores, bytes) = (Vec::new(), rows[0][0].ty.lanes * rows[0][0].ty.bytes());
        for (row, pointer) in rows.iter().zip(pointers) {
            for (i, piece) in (0..).zip(shuffles::interleave(&mut self.w, row)) {
                stores.push((piece, self.w.advance(*pointer, (i * bytes).into())));
            }
        }
        let (len, cache_bytes) = (self.span(window[0].address.memory).1, self.options.cache_bytes);
        let is_large = self.w.at_start(|w| w.icmp("ult", Ty::I64.constant(cache_bytes), len));
        let alignment = bytes.min(LINE_BYTES);
        let addresses = pointers.iter().fold(Ty::I64.zero(), |all, pointer| {
            let address = self.w.cast("ptrtoint", *pointer, Ty::I64);
            self.w.or(all, address)
        });
        let askew = self.w.and(addresses, Ty::I64.constant(u64::from(alignment) - 1));
        let is_aligned = self.w.icmp("eq", askew, Ty::I64.zero());
        let streams = self.w.and(is_large, is_aligned);
        self.has_streamed = true;
        self.fork(streams, Odds::Unknown, |this, streams| {
            for &(vector, to) in &stores {
                if streams { this.w.store_around_caches(vector, to, alignment) } else { this.w.store(vector, to) }
            }
            Vec::new()
        });
    }
}
