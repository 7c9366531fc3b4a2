//! Copies and fills.

use std::ptr;
use std::time::{Duration, Instant};

use gpufs_device::{Cancel, Error, Range, Result};
use gpufs_shm::{UNCACHED_BYTES, copy_around_caches};

use crate::host::memory::span;
use crate::host::turns::interruptible;

/// Between looks at the cancel flag. It is long enough for `memmove` to bypass the cache where that pays.
const STEP_BYTES: usize = 256 << 20;
/// A copy of this length is likely one of many that fill a buffer.
const LARGE_PARTS: std::ops::Range<u64> = 256 << 10..UNCACHED_BYTES;

pub fn copy(from: &Range, to: &Range, cancel: &Cancel) -> Result<Duration> {
    let is_part_of_much = to.memory.len() >= UNCACHED_BYTES && LARGE_PARTS.contains(&to.len);
    let (from, to) = (span(from)?, span(to)?);
    if from.len != to.len {
        return Err(Error::Failed(format!("cannot copy {} bytes to a range of {}", from.len, to.len)));
    }
    if is_part_of_much && from.base.addr().abs_diff(to.base.addr()) as u64 >= to.len {
        // SAFETY: each step lies in both spans, which are apart.
        return in_steps(to.len, cancel, |at, len| unsafe {
            copy_around_caches(to.base.add(at), from.base.add(at), len)
        });
    }
    // SAFETY: each step lies in both spans, which the ranges keep alive.
    in_steps(to.len, cancel, |at, len| unsafe { ptr::copy(from.base.add(at), to.base.add(at), len) })
}

pub fn fill(to: &Range, word: u32, cancel: &Cancel) -> Result<Duration> {
    if !(to.offset | to.len).is_multiple_of(4) {
        return Err(Error::Failed(format!("{} bytes at {} are not whole words", to.len, to.offset)));
    }
    let (to, word) = (span(to)?, word.to_le_bytes());
    in_steps(to.len, cancel, |at, len| {
        // SAFETY: the step lies in the span. Copies double the filled part, up to a size that stays in the cache.
        unsafe {
            let start = to.base.add(at);
            start.cast::<[u8; 4]>().write(word);
            let mut filled = word.len();
            while filled < len {
                let more = filled.min(len - filled).min(16 << 10);
                ptr::copy_nonoverlapping(start, start.add(filled), more);
                filled += more;
            }
        }
    })
}

fn in_steps(len: u64, cancel: &Cancel, step: impl Fn(usize, usize)) -> Result<Duration> {
    let (start, len) = (Instant::now(), len as usize);
    for at in (0..len).step_by(STEP_BYTES) {
        if cancel.is_cancelled() {
            return Err(Error::Cancelled);
        }
        // SAFETY: a step only copies bytes.
        unsafe { interruptible(|| step(at, STEP_BYTES.min(len - at))) };
    }
    Ok(start.elapsed())
}
