//! The formats of GL's textures that OpenCL has too.

use super::gl::Enum;
use crate::abi::*;

#[derive(Clone, Copy, PartialEq)]
pub struct Format {
    /// A `cl_image_format`.
    pub image: [u32; 2],
    /// The format and the type by which GL reads and writes texels unchanged.
    pub transfer: [Enum; 2],
    pub bytes: usize,
}

/// For each type of channel: OpenCL's name, GL's, its bytes, and the internal formats with one, two and four channels.
const TYPES: [(u32, Enum, usize, [Enum; 3]); 12] = [
    (CL_UNORM_INT8, 0x1401, 1, [0x8229, 0x822b, 0x8058]),
    (CL_UNORM_INT16, 0x1403, 2, [0x822a, 0x822c, 0x805b]),
    (CL_SNORM_INT8, 0x1400, 1, [0x8f94, 0x8f95, 0x8f97]),
    (CL_SNORM_INT16, 0x1402, 2, [0x8f98, 0x8f99, 0x8f9b]),
    (CL_HALF_FLOAT, 0x140b, 2, [0x822d, 0x822f, 0x881a]),
    (CL_FLOAT, 0x1406, 4, [0x822e, 0x8230, 0x8814]),
    (CL_SIGNED_INT8, 0x1400, 1, [0x8231, 0x8237, 0x8d8e]),
    (CL_SIGNED_INT16, 0x1402, 2, [0x8233, 0x8239, 0x8d88]),
    (CL_SIGNED_INT32, 0x1404, 4, [0x8235, 0x823b, 0x8d82]),
    (CL_UNSIGNED_INT8, 0x1401, 1, [0x8232, 0x8238, 0x8d7c]),
    (CL_UNSIGNED_INT16, 0x1403, 2, [0x8234, 0x823a, 0x8d76]),
    (CL_UNSIGNED_INT32, 0x1405, 4, [0x8236, 0x823c, 0x8d70]),
];

/// For each order of channels: OpenCL's name, their number, GL's name, and GL's name if they are integers.
const ORDERS: [(u32, usize, Enum, Enum); 3] =
    [(CL_R, 1, 0x1903, 0x8d94), (CL_RG, 2, 0x8227, 0x8228), (CL_RGBA, 4, RGBA, 0x8d99)];

const RGBA: Enum = 0x1908;
const RGBA8: Enum = 0x8058;

impl Format {
    pub fn of(internal: Enum) -> Option<Self> {
        let sized = if internal == RGBA { RGBA8 } else { internal };
        TYPES.iter().find_map(|&(kind, gl_kind, bytes, formats)| {
            let (order, channels, plain, integer) = ORDERS[formats.iter().position(|&known| known == sized)?];
            let gl_order = if (CL_SIGNED_INT8..=CL_UNSIGNED_INT32).contains(&kind) { integer } else { plain };
            Some(Self { image: [order, kind], transfer: [gl_order, gl_kind], bytes: bytes * channels })
        })
    }
}
