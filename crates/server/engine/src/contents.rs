//! Bytes that are read and written as a file's are.

use crate::{Result, Shared, Sharing};

pub trait Contents: Send + Sync {
    fn size(&self) -> Result<u64>;

    /// Returns how many bytes there were, which is 0 at and past the end.
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<usize>;

    /// Writes all of `data` or none. A gap before `offset` reads as zeroes.
    fn write(&self, offset: u64, data: &[u8]) -> Result<()>;

    fn truncate(&self, len: u64) -> Result<()>;

    /// Descriptors of the memory itself, if it has them for that purpose.
    fn share(&self, _how: Sharing) -> Result<Option<Shared>> {
        Ok(None)
    }
}

/// How many of the `wanted` bytes at `offset` lie within `size`.
pub(crate) fn available(size: u64, offset: u64, wanted: usize) -> usize {
    size.saturating_sub(offset).min(wanted as u64) as usize
}

/// Reads bytes as a file's, and returns how many there were.
pub fn read_at(bytes: &[u8], offset: u64, into: &mut [u8]) -> usize {
    let count = available(bytes.len() as u64, offset, into.len());
    if count > 0 {
        into[..count].copy_from_slice(&bytes[offset as usize..][..count]);
    }
    count
}
