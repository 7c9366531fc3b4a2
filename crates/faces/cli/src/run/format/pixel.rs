//! Pictures. Each element of the shader's array is one pixel, row by row from the top.

use gpufs_library::binder::Slot;
use gpufs_spirv::{Layout, Scalar};
use gpufs_texture::{Class, Format};
use half::f16;

use super::Extent;
use crate::run::failure::{Failure, Result};

const BYTE: Scalar = Scalar::Unsigned { bits: 8 };

/// How an element holds a pixel.
pub struct Pixel {
    scalar: Scalar,
    /// Where its channels lie. They are grey, grey and alpha, RGB or RGBA.
    pub offsets: Vec<usize>,
    has_16_bits: bool,
}

impl Pixel {
    /// `wants_16_bits` says how fine the levels are where the slot's type does not.
    pub fn of(slot: &Slot, wants_16_bits: bool) -> Result<Self> {
        let elements = &slot.whole.elements;
        let element = &elements.element;
        // A shader sees an image's integers as 32 bits, however many they have.
        let bits = slot.image.filter(|ty| ty.class != Class::Float).map(|ty| ty.format.and_then(Format::array_bits));
        let scalar = element.only_scalar().filter(|_| elements.is_array && (1..=4).contains(&element.scalar_count()));
        match (element, scalar) {
            (_, None) => Err(Failure::usage(format!(
                "a picture needs an array of u32 (packed RGBA), or of one to four numbers of one type, not {element}"
            ))),
            (Layout::Scalar(Scalar::Unsigned { bits: 32 } | Scalar::Signed { bits: 32 }), _)
                if bits.is_none_or(|it| it == Some(32)) =>
            {
                Ok(Self { scalar: BYTE, offsets: vec![0, 1, 2, 3], has_16_bits: false })
            }
            (_, Some(scalar)) => {
                let mut offsets = Vec::new();
                element.for_each_scalar(0, &mut |offset, _| offsets.push(offset as usize));
                let is_float = matches!(scalar, Scalar::Float { .. });
                let has_16_bits = match bits {
                    Some(Some(16)) => true,
                    Some(Some(8)) => false,
                    Some(_) => wants_16_bits,
                    None => scalar == Scalar::Unsigned { bits: 16 } || is_float && wants_16_bits,
                };
                Ok(Self { scalar, offsets, has_16_bits })
            }
        }
    }

    /// The highest level that a file written from such pixels can hold.
    pub fn top_level(&self) -> u16 {
        if self.has_16_bits { u16::MAX } else { u8::MAX.into() }
    }

    /// Whether each level of a picture of 16 bits has a value of its own.
    pub fn holds_16_bits(&self) -> bool {
        self.has_16_bits && self.scalar != Scalar::Float { bits: 16 }
    }

    /// The channels of the pixel that starts at `start`, from 0 to `top_level`.
    pub fn levels(&self, bytes: &[u8], start: u64) -> impl Iterator<Item = u16> {
        let top = f64::from(self.top_level());
        let scale = if let Scalar::Float { .. } = self.scalar { top } else { 1.0 };
        self.offsets.iter().map(move |offset| {
            let value = self.scalar.to_f64(self.scalar.load(bytes, start as usize + offset));
            (value * scale).round().clamp(0.0, top) as u16
        })
    }

    /// Takes channels from 0 to 1.
    pub fn set(&self, bytes: &mut [u8], start: u64, [red, green, blue, alpha]: [f64; 4]) {
        let grey = if red == green && green == blue { red } else { 0.299 * red + 0.587 * green + 0.114 * blue };
        let channels = if self.offsets.len() <= 2 { &[grey, alpha][..] } else { &[red, green, blue, alpha] };
        for (offset, &value) in self.offsets.iter().zip(channels) {
            let bits = match self.scalar {
                Scalar::Float { bits: 16 } => f16::from_f64(value).to_bits().into(),
                Scalar::Float { bits: 32 } => (value as f32).to_bits().into(),
                Scalar::Float { .. } => value.to_bits(),
                _ => (value * f64::from(self.top_level())).round() as u64,
            };
            self.scalar.store(bytes, start as usize + offset, bits);
        }
    }
}

pub fn check(extent: &Extent, slot: &Slot) -> Result<(Pixel, [u32; 2])> {
    let (mut pixel, elements) = (Pixel::of(slot, extent.has_16_bits)?, &slot.whole.elements);
    if extent.format.is_some_and(|format| format.channels() == 1) && slot.image.is_some_and(|ty| ty.format.is_none()) {
        pixel.offsets.truncate(1);
    }
    let Some([width, height]) = extent.picture().filter(|sides| !sides.contains(&0)) else {
        return Err(Failure::usage("a picture needs a width and a height; add them after its name, as in :640x480"));
    };
    let count = elements.count(extent.size);
    if count < u64::from(width) * u64::from(height) {
        return Err(Failure::usage(format!("the shader's array has {count} elements, too few for {width}x{height}")));
    }
    Ok((pixel, [width, height]))
}
