//! PNG files.

use std::io::Cursor;

use gpufs_library::binder::Slot;
use png::{BitDepth, ColorType, Compression, Decoder, DecodingError, Encoder, Limits, Transformations};

use super::pixel::{Pixel, check};
use super::{Data, Extent, zeroed};
use crate::foreign::PNG_MAGIC as MAGIC;
use crate::run::failure::{Failure, Result, note};

pub fn decode(file: &[u8], slot: &Slot) -> Result<Data> {
    let broken = |error| match error {
        _ if !file.starts_with(&MAGIC[..4]) => {
            Failure::other("it is not a PNG file; raw bytes need raw: before its name")
        }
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
    let has_16_bits = frame.bit_depth == BitDepth::Sixteen;
    let (pixel, elements) = (Pixel::of(slot, has_16_bits)?, &slot.whole.elements);
    let extent = Extent { has_16_bits, ..Extent::grid(vec![frame.height.into(), frame.width.into()], elements)? };
    let mut bytes = zeroed(extent.size)?;
    let sample_size = if has_16_bits { 2 } else { 1 };
    let pixels = samples[..frame.buffer_size()].chunks_exact(sample_size * frame.color_type.samples());
    for (index, samples) in (0..elements.count(extent.size)).zip(pixels) {
        pixel.set(&mut bytes, elements.start_of(index), rgba(samples, sample_size));
    }
    let left_out = match () {
        () if has_16_bits && !pixel.holds_16_bits() => Some("the lowest of its 16 bits".into()),
        () if reader.info().is_animated() => Some("its further frames".into()),
        () => None,
    };
    Ok(Data { bytes, extent, left_out })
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

pub fn encode(bytes: &[u8], extent: &Extent, slot: &Slot) -> Result<Vec<u8>> {
    let ((pixel, [width, height]), elements) = (check(extent, slot)?, &slot.whole.elements);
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
