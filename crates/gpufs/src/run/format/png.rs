//! Pictures. Each element of the shader's array is one pixel, row by row from the top.

use std::io::Cursor;

use gpufs_spirv::{Layout, Scalar};
use half::f16;
use png::{BitDepth, ColorType, Compression, Decoder, DecodingError, Encoder, Limits, Transformations};

use super::{Data, Extent};
use crate::run::elements::{Elements, load, only_scalar, store, zeroed};
use crate::run::failure::{Failure, Result, note};

const BYTE: Scalar = Scalar::Unsigned { bits: 8 };

/// How an element holds a pixel.
pub struct Pixel {
    scalar: Scalar,
    /// Where its channels lie. They are grey, grey and alpha, RGB or RGBA.
    offsets: Vec<usize>,
}

impl Pixel {
    pub fn of(elements: &Elements) -> Result<Self> {
        let element = &elements.element;
        let scalar = only_scalar(element).filter(|_| elements.is_array && (1..=4).contains(&element.scalar_count()));
        match (element, scalar) {
            (_, None) => Err(Failure::usage(format!(
                "a picture needs an array of u32 (packed RGBA), or of one to four numbers of one type, not {element}"
            ))),
            (Layout::Scalar(Scalar::Unsigned { bits: 32 } | Scalar::Signed { bits: 32 }), _) => {
                Ok(Self { scalar: BYTE, offsets: vec![0, 1, 2, 3] })
            }
            (_, Some(scalar)) => {
                let mut offsets = Vec::new();
                element.for_each_scalar(0, &mut |offset, _| offsets.push(offset as usize));
                Ok(Self { scalar, offsets })
            }
        }
    }

    /// The highest level that a file written from such pixels can hold.
    pub fn top_level(&self) -> u16 {
        if matches!(self.scalar, Scalar::Unsigned { bits: 16 }) { u16::MAX } else { u8::MAX.into() }
    }

    /// The channels of the pixel that starts at `start`, from 0 to `top_level`.
    pub fn levels(&self, bytes: &[u8], start: u64) -> impl Iterator<Item = u16> {
        let top = f64::from(self.top_level());
        let scale = if let Scalar::Float { .. } = self.scalar { top } else { 1.0 };
        self.offsets.iter().map(move |offset| {
            let value = self.scalar.to_f64(load(bytes, start as usize + offset, self.scalar));
            (value * scale).round().clamp(0.0, top) as u16
        })
    }

    /// Takes channels from 0 to 1.
    fn set(&self, bytes: &mut [u8], start: u64, [red, green, blue, alpha]: [f64; 4]) {
        let grey = if red == green && green == blue { red } else { 0.299 * red + 0.587 * green + 0.114 * blue };
        let channels = if self.offsets.len() <= 2 { &[grey, alpha][..] } else { &[red, green, blue, alpha] };
        for (offset, &value) in self.offsets.iter().zip(channels) {
            let bits = match self.scalar {
                Scalar::Float { bits: 16 } => f16::from_f64(value).to_bits().into(),
                Scalar::Float { bits: 32 } => (value as f32).to_bits().into(),
                Scalar::Float { .. } => value.to_bits(),
                _ => (value * f64::from(self.top_level())).round() as u64,
            };
            store(bytes, start as usize + offset, self.scalar, bits);
        }
    }
}

pub fn decode(file: &[u8], elements: &Elements) -> Result<Data> {
    let pixel = Pixel::of(elements)?;
    let broken = |error| match error {
        _ if !file.starts_with(b"\x89PNG") => Failure::other("it is not a PNG file; raw bytes need another extension"),
        DecodingError::IoError(_) => Failure::other("the PNG file is cut off"),
        _ => Failure::other(format!("it is not a valid PNG file: {error}")),
    };
    let mut decoder = Decoder::new_with_limits(Cursor::new(file), Limits { bytes: 1 << 30 });
    decoder.set_transformations(Transformations::EXPAND);
    let mut reader = decoder.read_info().map_err(broken)?;
    // Deflate packs at most 1032 bytes into one, so a header that claims more is not worth the memory.
    if reader.info().raw_bytes() / 1032 > file.len() {
        return Err(Failure::other("the PNG file is cut off"));
    }
    let mut samples = zeroed(reader.output_buffer_size().map_or(u64::MAX, |size| size as u64))?;
    let frame = reader.next_frame(&mut samples).map_err(broken)?;
    let extent = Extent::grid(vec![frame.height.into(), frame.width.into()], elements)?;
    let mut bytes = zeroed(extent.size)?;
    let sample_size = if frame.bit_depth == BitDepth::Sixteen { 2 } else { 1 };
    let pixels = samples[..frame.buffer_size()].chunks_exact(sample_size * frame.color_type.samples());
    for (index, samples) in (0..elements.count(extent.size)).zip(pixels) {
        pixel.set(&mut bytes, elements.start_of(index), rgba(samples, sample_size));
    }
    Ok(Data { bytes, extent })
}

fn rgba(samples: &[u8], sample_size: usize) -> [f64; 4] {
    let at = |index: usize| match sample_size {
        1 => f64::from(samples[index]) / 255.0,
        _ => f64::from(u16::from_be_bytes([samples[2 * index], samples[2 * index + 1]])) / 65535.0,
    };
    match samples.len() / sample_size {
        1 => [at(0), at(0), at(0), 1.0],
        2 => [at(0), at(0), at(0), at(1)],
        3 => [at(0), at(1), at(2), 1.0],
        _ => [at(0), at(1), at(2), at(3)],
    }
}

pub fn check(extent: &Extent, elements: &Elements) -> Result<(Pixel, [u32; 2])> {
    let pixel = Pixel::of(elements)?;
    let Some([width, height]) = extent.picture().filter(|sides| !sides.contains(&0)) else {
        return Err(Failure::usage("a picture needs a width and a height; add them after its name, as in :640x480"));
    };
    let count = elements.count(extent.size);
    if count < u64::from(width) * u64::from(height) {
        return Err(Failure::usage(format!("the shader's array has {count} elements, too few for {width}x{height}")));
    }
    Ok((pixel, [width, height]))
}

pub fn encode(bytes: &[u8], extent: &Extent, elements: &Elements) -> Result<Vec<u8>> {
    let (pixel, [width, height]) = check(extent, elements)?;
    let pixels = 0..u64::from(width) * u64::from(height);
    let levels = pixels.flat_map(|index| pixel.levels(bytes, elements.start_of(index)));
    let (depth, sample_size, samples): (_, _, Vec<u8>) = match pixel.top_level() {
        u16::MAX => (BitDepth::Sixteen, 2, levels.flat_map(u16::to_be_bytes).collect()),
        _ => (BitDepth::Eight, 1, levels.map(|level| level as u8).collect()),
    };
    let channels = pixel.offsets.len();
    if channels % 2 == 0 && samples.chunks(sample_size).skip(channels - 1).step_by(channels).flatten().all(|&a| a == 0)
    {
        note("the picture is invisible, because the shader left every pixel's alpha at 0");
    }
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, width, height);
    encoder.set_color([ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba][channels - 1]);
    encoder.set_depth(depth);
    encoder.set_compression(Compression::Fast);
    let mut writer = encoder.write_header().map_err(Failure::other)?;
    writer.write_image_data(&samples).and_then(|()| writer.finish()).map_err(Failure::other)?;
    Ok(file)
}
