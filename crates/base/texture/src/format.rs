//! The formats of texels.

use std::str::FromStr;

use crate::{Error, Result, named};

/// So 16 bits reach from -4 to just below 4.
pub const FIXED_ONE: u32 = 1 << 13;

/// What a shader gets from a texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Float,
    Uint,
    Sint,
}

/// What a field's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Unorm,
    Snorm,
    Uint,
    Sint,
    /// Fields of 10 and 11 bits are halves with no sign, and a shorter fraction.
    Float,
    /// Alpha is `Unorm`.
    Srgb,
    /// Signed, in steps of 1 / `FIXED_ONE`.
    Fixed,
    /// The top five bits are an exponent for all three fields.
    SharedExponent,
}

/// Where a channel lies in a little-endian texel, in bits. None spans two 32-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub start: u32,
    pub bits: u32,
}

macro_rules! formats {
    ($($variant:ident = $number:literal $name:literal: $encoding:ident [$($start:literal $bits:literal),*],)*) => {
        named! {
            /// The numbers are Vulkan's, but for `rgba16fixed`, which is ours. The names are WebGPU's, which lists channels
            /// from the lowest bits up.
            Format { $($variant = $number $name,)* }
        }

        impl Format {
            pub fn encoding(self) -> Encoding {
                match self { $(Self::$variant => Encoding::$encoding,)* }
            }

            /// Red first, then as many of green, blue and alpha as it has.
            pub fn fields(self) -> &'static [Field] {
                match self { $(Self::$variant => &[$(Field { start: $start, bits: $bits }),*],)* }
            }
        }
    };
}

formats! {
    R8Unorm = 9 "r8unorm": Unorm [0 8],
    R8Snorm = 10 "r8snorm": Snorm [0 8],
    R8Uint = 13 "r8uint": Uint [0 8],
    R8Sint = 14 "r8sint": Sint [0 8],
    Rg8Unorm = 16 "rg8unorm": Unorm [0 8, 8 8],
    Rg8Snorm = 17 "rg8snorm": Snorm [0 8, 8 8],
    Rg8Uint = 20 "rg8uint": Uint [0 8, 8 8],
    Rg8Sint = 21 "rg8sint": Sint [0 8, 8 8],
    Rgba8Unorm = 37 "rgba8unorm": Unorm [0 8, 8 8, 16 8, 24 8],
    Rgba8Snorm = 38 "rgba8snorm": Snorm [0 8, 8 8, 16 8, 24 8],
    Rgba8Uint = 41 "rgba8uint": Uint [0 8, 8 8, 16 8, 24 8],
    Rgba8Sint = 42 "rgba8sint": Sint [0 8, 8 8, 16 8, 24 8],
    Rgba8UnormSrgb = 43 "rgba8unorm-srgb": Srgb [0 8, 8 8, 16 8, 24 8],
    Bgra8Unorm = 44 "bgra8unorm": Unorm [16 8, 8 8, 0 8, 24 8],
    Bgra8UnormSrgb = 50 "bgra8unorm-srgb": Srgb [16 8, 8 8, 0 8, 24 8],
    R16Unorm = 70 "r16unorm": Unorm [0 16],
    R16Snorm = 71 "r16snorm": Snorm [0 16],
    R16Uint = 74 "r16uint": Uint [0 16],
    R16Sint = 75 "r16sint": Sint [0 16],
    R16Float = 76 "r16float": Float [0 16],
    Rg16Unorm = 77 "rg16unorm": Unorm [0 16, 16 16],
    Rg16Snorm = 78 "rg16snorm": Snorm [0 16, 16 16],
    Rg16Uint = 81 "rg16uint": Uint [0 16, 16 16],
    Rg16Sint = 82 "rg16sint": Sint [0 16, 16 16],
    Rg16Float = 83 "rg16float": Float [0 16, 16 16],
    Rgba16Unorm = 91 "rgba16unorm": Unorm [0 16, 16 16, 32 16, 48 16],
    Rgba16Snorm = 92 "rgba16snorm": Snorm [0 16, 16 16, 32 16, 48 16],
    Rgba16Uint = 95 "rgba16uint": Uint [0 16, 16 16, 32 16, 48 16],
    Rgba16Sint = 96 "rgba16sint": Sint [0 16, 16 16, 32 16, 48 16],
    Rgba16Float = 97 "rgba16float": Float [0 16, 16 16, 32 16, 48 16],
    Rgba16Fixed = 65536 "rgba16fixed": Fixed [0 16, 16 16, 32 16, 48 16],
    R32Uint = 98 "r32uint": Uint [0 32],
    R32Sint = 99 "r32sint": Sint [0 32],
    R32Float = 100 "r32float": Float [0 32],
    Rg32Uint = 101 "rg32uint": Uint [0 32, 32 32],
    Rg32Sint = 102 "rg32sint": Sint [0 32, 32 32],
    Rg32Float = 103 "rg32float": Float [0 32, 32 32],
    Rgba32Uint = 107 "rgba32uint": Uint [0 32, 32 32, 64 32, 96 32],
    Rgba32Sint = 108 "rgba32sint": Sint [0 32, 32 32, 64 32, 96 32],
    Rgba32Float = 109 "rgba32float": Float [0 32, 32 32, 64 32, 96 32],
    Rgb10a2Unorm = 64 "rgb10a2unorm": Unorm [0 10, 10 10, 20 10, 30 2],
    Rgb10a2Uint = 68 "rgb10a2uint": Uint [0 10, 10 10, 20 10, 30 2],
    Rg11b10Ufloat = 122 "rg11b10ufloat": Float [0 11, 11 11, 22 10],
    Rgb9e5Ufloat = 123 "rgb9e5ufloat": SharedExponent [0 9, 9 9, 18 9],
    Argb4Unorm = 3 "argb4unorm": Unorm [4 4, 8 4, 12 4, 0 4],
    B5g6r5Unorm = 4 "b5g6r5unorm": Unorm [11 5, 5 6, 0 5],
    Bgr5a1Unorm = 8 "bgr5a1unorm": Unorm [10 5, 5 5, 0 5, 15 1],
    Stencil8 = 127 "stencil8": Uint [0 8],
    Depth16Unorm = 124 "depth16unorm": Unorm [0 16],
    Depth24Unorm = 125 "depth24unorm": Unorm [0 24],
    Depth32Float = 126 "depth32float": Float [0 32],
    Depth24UnormStencil8 = 129 "depth24unorm-stencil8": Unorm [0 24],
    Depth32FloatStencil8 = 130 "depth32float-stencil8": Float [0 32],
}

impl Field {
    /// Its bits, all set, from bit 0 up.
    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.bits)
    }
}

impl Format {
    /// Of one texel. For depth with stencil, of its depth.
    pub fn bytes(self) -> u32 {
        let end = self.fields().iter().map(|field| field.start + field.bits).max();
        end.unwrap_or(8).next_power_of_two() / 8
    }

    pub fn channels(self) -> usize {
        self.fields().len()
    }

    pub fn class(self) -> Class {
        match self.encoding() {
            Encoding::Uint => Class::Uint,
            Encoding::Sint => Class::Sint,
            _ => Class::Float,
        }
    }

    pub fn has_depth(self) -> bool {
        matches!(self, Self::Depth16Unorm | Self::Depth24Unorm | Self::Depth32Float) || self.planes().is_some()
    }

    /// Depth with stencil is two whole textures, one after the other, in these formats.
    pub fn planes(self) -> Option<[Format; 2]> {
        match self {
            Self::Depth24UnormStencil8 => Some([Self::Depth24Unorm, Self::Stencil8]),
            Self::Depth32FloatStencil8 => Some([Self::Depth32Float, Self::Stencil8]),
            _ => None,
        }
    }

    /// The format with the same bits, in which they are plain fractions.
    pub fn without_srgb(self) -> Format {
        match self {
            Self::Rgba8UnormSrgb => Self::Rgba8Unorm,
            Self::Bgra8UnormSrgb => Self::Bgra8Unorm,
            other => other,
        }
    }

    /// The bits of each channel, if the texel is just an array of such numbers with red first.
    pub fn array_bits(self) -> Option<u32> {
        let bits = self.fields()[0].bits;
        let is_array = (0..).zip(self.fields()).all(|(index, field)| *field == Field { start: index * bits, bits });
        Some(bits).filter(|bits| is_array && bits.is_multiple_of(8) && bits.is_power_of_two())
    }

    /// The colour format that is an array of such numbers.
    pub fn of_array(encoding: Encoding, bits: u32, channels: usize) -> Option<Format> {
        let is_it = |it: &Format| (it.encoding(), it.array_bits(), it.channels()) == (encoding, Some(bits), channels);
        Self::ALL.iter().copied().find(is_it)
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        // WebGPU leaves open how these two are stored.
        let name = match name {
            "depth24plus" => Self::Depth32Float.name(),
            "depth24plus-stencil8" => Self::Depth32FloatStencil8.name(),
            name => name,
        };
        Self::from_name(name).ok_or_else(|| {
            let family = ["bc", "etc2", "eac", "astc"].into_iter().find(|it| name.to_lowercase().starts_with(it));
            Error(match family {
                Some(family) => {
                    format!("{name:?} is a compressed format, and {} is not supported", family.to_uppercase())
                }
                None => format!("{name:?} is no format; they have WebGPU's names, such as rgba8unorm and r32float"),
            })
        })
    }
}

impl Class {
    pub fn name(self) -> &'static str {
        match self {
            Self::Float => "f32",
            Self::Uint => "u32",
            Self::Sint => "i32",
        }
    }

    /// The format that holds whatever a shader can write.
    pub fn widest(self) -> Format {
        match self {
            Self::Float => Format::Rgba32Float,
            Self::Uint => Format::Rgba32Uint,
            Self::Sint => Format::Rgba32Sint,
        }
    }
}
