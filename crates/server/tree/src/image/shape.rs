//! What a header says of an image, once its corner is moved to 0,0.

use std::fmt;

use crate::image::{Chan, Error, Result};

/// A string of a header: 11 columns and a blank.
pub(crate) const FIELD_BYTES: usize = 12;
pub const HEADER_BYTES: usize = 5 * FIELD_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    pub width: u32,
    pub height: u32,
    pub chan: Chan,
}

impl Shape {
    pub fn new(width: i64, height: i64, chan: Chan) -> Result<Self> {
        let side = |pixels| i32::try_from(pixels).ok().filter(|&pixels| pixels > 0).map(i32::cast_unsigned);
        let (width, height) = side(width).zip(side(height)).ok_or(Error::BadSize { width, height })?;
        Ok(Self { width, height, chan })
    }

    /// As `stored` left it with the buffer.
    pub(crate) fn of(buffer: &gpufs_engine::Buffer) -> Option<Self> {
        buffer.image().map(|stored| Self { width: stored.width, height: stored.height, chan: Chan(stored.format) })
    }

    pub(crate) fn stored(self) -> gpufs_engine::Shape {
        gpufs_engine::Shape { width: self.width, height: self.height, format: self.chan.0 }
    }

    pub fn row_bytes(self) -> u64 {
        (u64::from(self.width) * u64::from(self.chan.depth())).div_ceil(8)
    }

    /// Of all the rows. Even with the header's it is below 2^64.
    pub fn bytes(self) -> u64 {
        self.row_bytes() * u64::from(self.height)
    }

    /// A plain file is this, and then the rows.
    pub fn header(self) -> Vec<u8> {
        format!("{:>11} {:11} {:11} {:11} {:11} ", self.chan, 0, 0, self.width, self.height).into_bytes()
    }
}

/// `WIDTH HEIGHT CHAN`
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {}", self.width, self.height, self.chan)
    }
}
