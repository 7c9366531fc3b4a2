//! Cuts a picture into parts that each fit one read or write of a draw device.

use std::ops::Range;

use anyhow::Result;
use gpufs_library::client::Cancel;
use gpufs_tree::image::Shape;

use super::messages::Rectangle;

/// What Plan 9's own library moves at a time when it is not told better. It fits the usual 9P message.
const USUAL_BYTES: usize = 8000;
pub const LEAST_BYTES: usize = 64;

pub struct Tile {
    pub area: Rectangle,
    /// Where each of its rows lies in the picture's pixels.
    pub rows: Vec<Range<usize>>,
}

/// Bands of rows, or parts of a row that has more than `room` bytes.
pub fn tiles(shape: Shape, room: usize) -> impl Iterator<Item = Tile> {
    let (row_bytes, depth) = (shape.row_bytes() as usize, shape.chan.depth() as usize);
    let (width, height) = (shape.width as usize, shape.height as usize);
    let across = if row_bytes <= room { width } else { room * 8 / depth };
    let down = (room / row_bytes).max(1);
    (0..height).step_by(down).flat_map(move |top| {
        (0..width).step_by(across).map(move |left| {
            let (right, bottom) = ((left + across).min(width), (top + down).min(height));
            let (start, end) = (left * depth / 8, (right * depth).div_ceil(8));
            let rows = (top..bottom).map(|y| y * row_bytes + start..y * row_bytes + end).collect();
            Tile { area: [left, top, right, bottom].map(|side| side as i32), rows }
        })
    })
}

/// The most bytes in one read or write.
#[derive(Clone, Copy)]
pub struct Iounit {
    bytes: usize,
    is_given: bool,
}

impl Iounit {
    pub fn new(given: Option<u32>) -> Self {
        Self { bytes: given.map_or(USUAL_BYTES, |bytes| bytes as usize), is_given: given.is_some() }
    }

    /// Halves the size until `transfer` works with it. A device refuses a read or write that was cut on the way, and
    /// nothing says beforehand where a mount or a server cuts.
    pub fn fit(&mut self, cancel: &Cancel, mut transfer: impl FnMut(usize) -> Result<()>) -> Result<()> {
        while let Err(refusal) = transfer(self.bytes) {
            if self.bytes / 2 < LEAST_BYTES || self.is_given || cancel.is_cancelled() {
                return Err(refusal);
            }
            self.bytes /= 2;
        }
        Ok(())
    }
}
