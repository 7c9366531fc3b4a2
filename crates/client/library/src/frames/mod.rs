//! Rings of frames between a writer and a reader. docs/ring.md fixes their layout and their protocol.
//!
//! Each side owns one buffer and sets only that buffer's marker, so each learns of the other's death from a wait. The
//! frames are in the reader's, where they outlive the writer.

mod format;
mod reader;
mod writer;

use std::time::{Duration, Instant};

pub use self::format::FrameFormat;
pub use self::reader::FrameReader;
pub use self::writer::FrameWriter;
use crate::{Buffer, BusAddress, Condition, Device, Error, ErrorKind, Marker, Result};

/// In the writer's buffer: the description, and after it the reader's address.
const DESCRIPTION_BYTES: usize = 1024;
const ADDRESS_BYTES: usize = 128;
/// In the reader's buffer: a byte that says it was accepted, a record for each slot, and from `PAGE` on the slots.
const ACCEPTED: usize = 0;
const RECORDS: usize = 64;
const RECORD_BYTES: usize = 32;
const PAGE: u64 = 4096;
/// Added to the writer's marker at the end of the stream.
const END: i64 = 1 << 62;
/// How often each side looks for the other, until they have met.
const POLL: Duration = Duration::from_millis(2);
/// How long a name that is taken may still be a dead process's, which the server has yet to free.
const LINGER: Duration = Duration::from_secs(2);

/// A slot of a ring, and what is known of the frame in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Where its bytes start in the ring's buffer: a multiple of 4096. The slot goes on to the next such multiple.
    pub offset: usize,
    /// Its place in the source, from 0. A writer that drops frames raises this, so that they leave a gap.
    pub number: u64,
    /// When to show it, in nanoseconds from the start of the stream.
    pub time_ns: i64,
    /// When it was captured, in nanoseconds of `CLOCK_MONOTONIC`, or 0 if that is not known.
    pub captured_ns: u64,
    /// The three letters of its `I` tag in Y4M, such as `tii`, or zeroes. They count where the field order is `mixed`.
    pub interlacing: [u8; 3],
}

/// Calls `look` until it finds something, or the time has passed.
fn poll<T>(timeout: Option<Duration>, late: &str, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = crate::marker::deadline(timeout);
    loop {
        if let Some(found) = look()? {
            return Ok(found);
        } else if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::new(libc::ETIMEDOUT, late.to_owned()));
        }
        std::thread::sleep(POLL);
    }
}

/// Repeats `attempt` while it finds a name or a ring taken, for at most `LINGER` and the timeout.
fn outlasting<T>(timeout: Option<Duration>, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + timeout.unwrap_or(LINGER).min(LINGER);
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && Instant::now() < deadline => {}
            outcome => return outcome,
        }
        std::thread::sleep(10 * POLL);
    }
}

/// Waits for a ring of that name that `open` takes.
fn by_name<T>(
    device: &Device,
    name: &str,
    timeout: Option<Duration>,
    open: impl Fn(BusAddress) -> Result<T>,
) -> Result<T> {
    poll(timeout, &format!("there is no ring {name:?} yet"), || {
        match outlasting(timeout, || device.lookup(name).and_then(&open)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Gone) => Ok(None),
            outcome => outcome.map(Some),
        }
    })
}

/// Whether the marker compares so just now. Unlike reading it, this works on any connection after its owner has gone.
fn holds(marker: &Marker, condition: Condition) -> Result<bool> {
    match marker.wait(condition, Some(Duration::ZERO)) {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Rewords an error that comes of the other side's buffer having left the bus.
fn or_gone(message: &'static str) -> impl Fn(Error) -> Error {
    move |error| match error.kind() {
        ErrorKind::Gone | ErrorKind::NotFound => Error::new(libc::ESTALE, message),
        _ => error,
    }
}

/// The text in a part of a buffer, up to its first zero byte.
fn text(buffer: &Buffer<u8>, start: usize, len: usize) -> Result<String> {
    let mut bytes = vec![0; len];
    buffer.read(start, &mut bytes)?;
    Ok(String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into())
}

/// Takes the page faults now, rather than during the first frames.
fn populate(buffer: &Buffer<u8>) {
    if let Some(cells) = buffer.mapped() {
        // SAFETY: the range is mapped, and this advice changes no byte. A kernel that lacks it only refuses.
        unsafe { libc::madvise(cells.as_ptr().cast_mut().cast(), cells.len(), libc::MADV_POPULATE_WRITE) };
    }
}
