//! A part of staged memory on the device, and putting what a batch changed in it back.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpufs_device::{Error, HostMemory, Memory, Result};
use gpufs_limits::Charge;

use super::Sharers;
use crate::Port;

/// Bytes come back from the device in pieces of this size, and go to it so if they cannot change.
const PIECE_BYTES: usize = 16 << 20;
const CELL: usize = size_of::<u64>();

pub struct Replica {
    original: Arc<dyn Memory>,
    /// Where in the original it starts.
    pub offset: u64,
    pub local: Arc<dyn Memory>,
    /// The parts of the original that may be written, each with what it held.
    written: Vec<(u64, Vec<u8>)>,
    _charge: Charge,
}

impl Replica {
    /// `written` lies within `bytes`, in order.
    pub fn new(port: &Port, original: Arc<dyn Memory>, bytes: Range<u64>, written: &[Range<u64>]) -> Result<Self> {
        let len = |range: &Range<u64>| (range.end - range.start) as usize;
        // The copy, what may change in it, and two pieces on their way.
        let held = len(&bytes) + written.iter().map(len).sum::<usize>() + 2 * len(&bytes).min(PIECE_BYTES);
        let (_charge, local) = (port.account.overhead(held)?, port.context.allocate(len(&bytes) as u64)?);
        let copy_in = |part: &Range<u64>| {
            let contents = contents(&*original, part.start, len(part))?;
            local.write(part.start - bytes.start, &contents).map(|()| (part.start, contents))
        };
        let starts = [bytes.start].into_iter().chain(written.iter().map(|part| part.end));
        for (start, end) in starts.zip(written.iter().map(|part| part.start).chain([bytes.end])) {
            let mut pieces = (start..end).step_by(PIECE_BYTES);
            pieces.try_for_each(|piece| copy_in(&(piece..end.min(piece + PIECE_BYTES as u64))).map(drop))?;
        }
        let written = written.iter().map(copy_in).collect::<Result<_>>()?;
        Ok(Self { original, offset: bytes.start, local, written, _charge })
    }

    pub fn write_back(&self) -> Result<()> {
        for (start, before) in &self.written {
            for (offset, before) in (*start..).step_by(PIECE_BYTES).zip(before.chunks(PIECE_BYTES)) {
                let after = contents(&*self.local, offset - self.offset, before.len())?;
                if after != before {
                    self.merge(offset, before, &after)?;
                }
            }
        }
        Ok(())
    }

    /// Others may be writing the original meanwhile.
    fn merge(&self, offset: u64, before: &[u8], after: &[u8]) -> Result<()> {
        if let Some(host) = (&*self.original as &dyn Any).downcast_ref::<HostMemory>() {
            // A process that has mapped it takes no lock. The region is whole pages, and so whole cells.
            let cells = host.region.slice::<AtomicU64>(0, host.region.len() / CELL).unwrap_or_default();
            each_change(offset, before, after, |cell, before, after| {
                let merge = |now| Some(merged(before, after, u64::from_le(now)).to_le());
                _ = cells[cell as usize / CELL].fetch_update(Relaxed, Relaxed, merge);
            });
            return Ok(());
        }
        let sharers = Sharers::of(&self.original);
        let _alone = sharers.as_ref().map(|sharers| sharers.writing.write());
        let (mut now, mut changed) = (contents(&*self.original, offset, before.len())?, None);
        each_change(offset, before, after, |cell, before, after| {
            let (within, skip) = part_of_cell(cell, offset, now.len());
            let merged = merged(before, after, load(&now[within.clone()], skip)).to_le_bytes();
            now[within.clone()].copy_from_slice(&merged[skip..skip + within.len()]);
            changed.get_or_insert(within.clone()).end = within.end;
        });
        changed.map_or(Ok(()), |changed| self.original.write(offset + changed.start as u64, &now[changed]))
    }
}

/// Visits each aligned cell of 8 bytes that has changed, with its offset. Its bytes that lie outside count as zeroes.
fn each_change(offset: u64, before: &[u8], after: &[u8], mut visit: impl FnMut(u64, u64, u64)) {
    for cell in (offset / CELL as u64 * CELL as u64..offset + before.len() as u64).step_by(CELL) {
        let (within, skip) = part_of_cell(cell, offset, before.len());
        let (before, after) = (load(&before[within.clone()], skip), load(&after[within], skip));
        if before != after {
            visit(cell, before, after);
        }
    }
}

/// Which of the `len` bytes at `offset` lie in a cell, and how far into it they start.
fn part_of_cell(cell: u64, offset: u64, len: usize) -> (Range<usize>, usize) {
    let end = len.min((cell + CELL as u64 - offset) as usize);
    (cell.saturating_sub(offset) as usize..end, offset.saturating_sub(cell) as usize)
}

fn load(bytes: &[u8], skip: usize) -> u64 {
    let by_bytes = || bytes.iter().rev().fold(0, |cell, &byte| cell << 8 | u64::from(byte)) << (8 * skip);
    bytes.try_into().map_or_else(|_| by_bytes(), u64::from_le_bytes)
}

/// Takes from `after` the bytes that the batch changed. A 32-bit word in which somebody else has changed one of those
/// very bytes stays as it is `now`, as if they had written it after the batch: a blend would be a number that nobody wrote.
fn merged(before: u64, after: u64, now: u64) -> u64 {
    let ours = nonzero_bytes(before ^ after);
    let contested = ours & (before ^ now);
    let words = [0xffff_ffff, 0xffff_ffff << 32].into_iter().filter(|word| contested & word == 0);
    let taken = ours & words.sum::<u64>();
    after & taken | now & !taken
}

/// 0xff for each byte that is not 0.
fn nonzero_bytes(bits: u64) -> u64 {
    const LOW: u64 = u64::from_le_bytes([0x7f; 8]);
    (((((bits & LOW) + LOW) | bits) & !LOW) >> 7) * 0xff
}

fn contents(memory: &dyn Memory, offset: u64, len: usize) -> Result<Vec<u8>> {
    let mut bytes = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory(len as u64))?;
    memory.read(offset, &mut bytes).map(|()| bytes)
}
