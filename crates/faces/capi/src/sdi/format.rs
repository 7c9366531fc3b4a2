//! Pixel formats. A surface is only bytes, so all that matters is how many a pixel takes.

use super::invalid;
use crate::abi::Result;

pub const fn fourcc(code: &[u8; 4]) -> u32 {
    u32::from_le_bytes(*code)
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
            50 => 1,
            23 | 81 => 2,
            _ if [fourcc(b"UYVY"), fourcc(b"YUY2")].contains(&format) => 2,
            21 | 22 | 31 | 32 | 35 | 114 => 4,
            36 | 113 => 8,
            116 => 16,
            _ => return invalid(format!("{format} is not a D3DFORMAT that gpufs_sdi.h lists")),
        };
        Self::new(width, height, pixel)
    }

    /// For a `DXGI_FORMAT`.
    pub fn dxgi(width: u32, height: u32, format: u32) -> Result<Self> {
        let pixel = match format {
            61 => 1,
            56 | 107 => 2,
            24 | 25 | 28 | 41 | 42 | 87 => 4,
            10 | 11 => 8,
            2 => 16,
            _ => return invalid(format!("{format} is not a DXGI_FORMAT that gpufs_sdi.h lists")),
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
