//! What pixels of any format look like.

use crate::image::{Chan, Image};

impl Image {
    /// Red, green, blue and alpha of each pixel, row by row.
    pub fn colours(&self) -> impl Iterator<Item = [u8; 4]> {
        let (chan, width) = (self.shape.chan, self.shape.width as usize);
        let depth = chan.depth() as usize;
        let value = move |row: &[u8], x: usize| match depth {
            8.. => row[x * depth / 8..][..depth / 8].iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)),
            _ => u32::from(row[x * depth / 8]) >> (8 - depth - x * depth % 8),
        };
        let rows = self.pixels.chunks_exact(self.shape.row_bytes() as usize);
        rows.flat_map(move |row| (0..width).map(move |x| colour(chan, value(row, x))))
    }
}

fn colour(chan: Chan, mut value: u32) -> [u8; 4] {
    let mut colour = [0, 0, 0, 255];
    for (letter, bits) in chan.channels().rev() {
        let top = (1 << bits) - 1;
        let level = (((value & top) * 255 + top / 2) / top) as u8;
        match (letter, "rgba".find(letter)) {
            (_, Some(index)) => colour[index] = level,
            ('k', _) => colour[..3].fill(level),
            ('m', _) => colour[..3].copy_from_slice(&mapped(level)),
            _ => {}
        }
        value >>= bits;
    }
    colour
}

/// The rgbv map of color(6): 64 hues, each at four values.
fn mapped(index: u8) -> [u8; 3] {
    let (red, value) = (index >> 6, index >> 4 & 3);
    let rest = index.wrapping_sub(value).wrapping_add(red) & 15;
    let hue = [red, rest >> 2, rest & 3].map(u32::from);
    match hue.into_iter().max() {
        Some(most @ 1..) => hue.map(|part| (part * 17 * (4 * most + u32::from(value)) / most) as u8),
        _ => [17 * value; 3],
    }
}
