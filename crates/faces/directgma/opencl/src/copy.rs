//! The driver's copy of a surface, for a device that cannot work on the surface itself.
//!
//! Before a command reads a copy, what others wrote is fetched. After a command writes one, what it wrote is sent. So
//! between commands a copy holds nothing of its own, and a fetch cannot overwrite anything.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use gpufs_directgma::Baseline;
use parking_lot::{Condvar, Mutex};

use crate::abi::*;
use crate::buffer::Buffer;
use crate::driver::{self, Queue};
use crate::worker::{ALIVE, Scratch};

/// Whether this process has made a copy. Until then, no command needs looking at.
pub static IS_USED: AtomicBool = AtomicBool::new(false);
/// Whether the program has asked for `cl_khr_command_buffer`, whose commands do not pass through a layer.
pub static HAS_UNSEEN_COMMANDS: AtomicBool = AtomicBool::new(false);

/// More parts than this are written to the driver as one.
const MAX_WRITES: usize = 64;

pub struct BufferCopy {
    baseline: Mutex<Baseline>,
    is_locked: Mutex<bool>,
    unlocked: Condvar,
    pub mappings: Mutex<Vec<Mapping>>,
}

pub struct Mapping {
    pub address: usize,
    pub range: Range<usize>,
    /// What unmapping it does to the range.
    pub effect: Effect,
}

/// What a command does to a range.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    /// It writes every byte, and reads none.
    Overwrites,
    /// It may read and write any byte.
    Updates,
    /// The host may have written any byte since it was mapped.
    Unmaps,
}

pub struct Access {
    pub buffer: Arc<Buffer>,
    pub effect: Effect,
    pub range: Range<usize>,
    /// Where an overwritten range has gaps, the parts between them.
    pub rows: Option<Rows>,
}

/// A rectangle in a buffer.
#[derive(Clone, Copy)]
pub struct Rows {
    pub start: usize,
    pub region: [usize; 3],
    pub pitches: [usize; 2],
}

/// Keeps other commands off a copy. One thread may take it and another drop it.
pub struct Lock(Arc<Buffer>);

impl BufferCopy {
    pub fn new(baseline: Baseline) -> Self {
        IS_USED.store(true, Relaxed);
        let (is_locked, unlocked, mappings) = Default::default();
        Self { baseline: Mutex::new(baseline), is_locked, unlocked, mappings }
    }
}

fn copy_of(buffer: &Buffer) -> &BufferCopy {
    buffer.copy.as_ref().expect("only a buffer with a copy has accesses")
}

impl Drop for Lock {
    fn drop(&mut self) {
        *copy_of(&self.0).is_locked.lock() = false;
        copy_of(&self.0).unlocked.notify_one();
    }
}

impl Rows {
    /// From the first byte to the last. The driver has not checked the numbers yet.
    pub fn extent(&self) -> Range<usize> {
        let Self { start, region: [width, height, depth], pitches: [row, slice] } = *self;
        let before_last = |count: usize, pitch| count.saturating_sub(1).saturating_mul(pitch);
        let lengths = [width, before_last(height, row), before_last(depth, slice)];
        start..lengths.into_iter().fold(start, usize::saturating_add)
    }

    /// Those that touch are joined.
    fn ranges(&self) -> Vec<Range<usize>> {
        let Self { start, region: [width, height, depth], pitches: [row, slice] } = *self;
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for start in (0..depth).flat_map(|z| (0..height).map(move |y| start + z * slice + y * row)) {
            match ranges.last_mut() {
                Some(last) if last.end == start => last.end += width,
                _ => ranges.push(start..start + width),
            }
        }
        ranges
    }
}

impl Access {
    /// `None` if the buffer has no copy.
    pub fn new(buffer: Arc<Buffer>, effect: Effect, range: Range<usize>) -> Option<Self> {
        let range = range.start.min(buffer.size)..range.end.min(buffer.size);
        buffer.copy.is_some().then_some(Self { buffer, effect, range, rows: None })
    }

    /// At a marker, a copy is brought up to date only if something other than a command may reach it.
    pub fn at_marker(buffer: &Arc<Buffer>) -> Option<Self> {
        let buffer = buffer.with_copy()?;
        let is_mapped = !copy_of(&buffer).mappings.lock().is_empty();
        let access = Self::new(buffer.clone(), Effect::Updates, 0..buffer.size);
        access.filter(|_| is_mapped || HAS_UNSEEN_COMMANDS.load(Relaxed))
    }

    pub fn lock(&self) -> Lock {
        let copy = copy_of(&self.buffer);
        let mut is_locked = copy.is_locked.lock();
        copy.unlocked.wait_while(&mut is_locked, |is_locked| *is_locked);
        *is_locked = true;
        Lock(self.buffer.clone())
    }

    /// Goes before the command, with the lock held.
    pub fn fetch(&self, beside: &Queue, scratch: &mut Scratch) -> Result {
        if HAS_UNSEEN_COMMANDS.load(Relaxed) {
            self.send_range(self.range.clone(), false, beside, scratch)?;
        }
        if matches!(self.effect, Effect::Overwrites | Effect::Unmaps) {
            return Ok(());
        }
        let mut baseline = copy_of(&self.buffer).baseline.lock();
        let mut parts = baseline.fetch(&self.buffer.surface, self.range.clone()).map_err(failure)?;
        if let [first, .., last] = &parts[..]
            && parts.len() > MAX_WRITES
        {
            parts = Vec::from_iter(Some(first.start..last.end));
        }
        let _alive = ALIVE.read();
        let (queue, mem) = (scratch.queue(beside)?, self.buffer.handle);
        for part in parts {
            // SAFETY: it has that many bytes, and the call blocks.
            let (at, len, source) = (part.start, part.len(), unsafe { Pointer::to(baseline.bytes()[part].as_ptr()) });
            check(driver::clEnqueueWriteBuffer(queue, mem, CL_TRUE, at, len, source, 0, Pointer::NULL, None))?;
        }
        // A blocking write is over once the source is free.
        check(driver::clFinish(queue))
    }

    /// Goes after the command, with the lock held.
    pub fn send(&self, beside: &Queue, scratch: &mut Scratch) -> Result {
        let ranges = self.rows.map_or_else(|| Vec::from_iter(Some(self.range.clone())), |rows| rows.ranges());
        let mut written = ranges.into_iter().filter(|_| self.effect != Effect::Reads);
        written.try_for_each(|range| self.send_range(range, self.effect == Effect::Overwrites, beside, scratch))
    }

    fn send_range(&self, range: Range<usize>, is_whole: bool, beside: &Queue, scratch: &mut Scratch) -> Result {
        let (Buffer { handle, surface, .. }, at, len) = (&*self.buffer, range.start, range.len());
        if len == 0 {
            return Ok(());
        }
        scratch.staging.resize(len, 0);
        let alive = ALIVE.read();
        // SAFETY: it has `len` bytes, and the call blocks.
        let (queue, target) = (scratch.queue(beside)?, unsafe { Pointer::to(scratch.staging.as_mut_ptr()) });
        check(driver::clEnqueueReadBuffer(queue, *handle, CL_TRUE, at, len, target, 0, Pointer::NULL, None))?;
        drop(alive);
        let send = if is_whole { Baseline::send } else { Baseline::send_changes };
        send(&mut copy_of(&self.buffer).baseline.lock(), surface, at, &scratch.staging).map_err(failure)
    }
}

fn failure(error: gpufs_directgma::Error) -> Code {
    refusal("copying a buffer on the bus", CL_OUT_OF_RESOURCES, error)
}
