//! Pixel formats. A surface is only bytes, so all that matters is how many a pixel takes.

use super::invalid;
use crate::abi::Result;

pub const fn fourcc(code: &[u8; 4]) -> u32 {
    u32::from_le_bytes(*code)
}

fn unfit<T>(kind: &str, format: u32) -> Result<T> {
    invalid(format!("the {kind} {format} is unknown, compressed, planar, paletted or for depth"))
}

/// Rows follow each other with no gap.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub width: usize,
    pub height: usize,
    pub pixel: usize,
}

impl Shape {
    /// For a `D3DFORMAT`.
    pub fn d3d9(width: u32, height: u32, format: u32) -> Result<Self> {
        let pixel = match format {
            27 | 28 | 50 | 52 => 1,
            23..=26 | 29 | 30 | 51 | 60 | 61 | 81 | 111 => 2,
            _ if [fourcc(b"UYVY"), fourcc(b"YUY2")].contains(&format) => 2,
            20 => 3,
            21 | 22 | 31..=35 | 62..=64 | 67 | 112 | 114 => 4,
            36 | 110 | 113 | 115 => 8,
            116 => 16,
            _ => return unfit("D3DFORMAT", format),
        };
        Self::new(width, height, pixel)
    }

    /// For a `DXGI_FORMAT`.
    pub fn dxgi(width: u32, height: u32, format: u32) -> Result<Self> {
        let pixel = match format {
            60..=65 => 1,
            48..=54 | 56..=59 | 68 | 69 | 85 | 86 | 107 | 115 => 2,
            23..=39 | 41..=43 | 67 | 87..=93 | 100 | 101 | 108 | 109 => 4,
            9..=18 | 102 => 8,
            5..=8 => 12,
            1..=4 => 16,
            _ => return unfit("DXGI_FORMAT", format),
        };
        Self::new(width, height, pixel)
    }

    fn new(width: u32, height: u32, pixel: usize) -> Result<Self> {
        let shape = Self { width: width as usize, height: height as usize, pixel };
        // The extension counts bytes in 32 bits, and a pitch is signed.
        match shape.pitch().checked_mul(shape.height) {
            Some(1..=0x7fff_ffff) => Ok(shape),
            _ => invalid(format!("a surface of {width} by {height} is empty, or has 2 GiB or more")),
        }
    }

    pub fn pitch(self) -> usize {
        self.width * self.pixel
    }

    pub fn size(self) -> usize {
        self.pitch() * self.height
    }
}
