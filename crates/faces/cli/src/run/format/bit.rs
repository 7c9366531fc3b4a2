//! Plan 9's image(6) files, whose pixels meet the shader's as a PNG file's do.

use gpufs_library::binder::Slot;
use gpufs_tree::image::Shape;

use super::{Data, Extent, pixel, zeroed};
use crate::run::failure::{Failure, Result};

pub fn decode(file: &[u8], slot: &Slot) -> Result<Data> {
    let (pixel, elements) = (pixel::Pixel::of(slot, false)?, &slot.whole.elements);
    let image = gpufs_tree::image::decode(file, u64::MAX).map_err(Failure::other)?;
    let extent = Extent::grid(vec![image.shape.height.into(), image.shape.width.into()], elements)?;
    let mut bytes = zeroed(extent.size)?;
    for (index, colour) in (0..elements.count(extent.size)).zip(image.colours()) {
        pixel.set(&mut bytes, elements.start_of(index), colour.map(|level| f64::from(level) / 255.0));
    }
    Ok(Data { bytes, extent, left_out: None })
}

pub fn encode(bytes: &[u8], extent: &Extent, slot: &Slot) -> Result<Vec<u8>> {
    let ((pixel, [width, height]), elements) = (pixel::check(extent, slot)?, &slot.whole.elements);
    // In each of these the channels' bytes come in the shader's order.
    let chan = ["k8", "a8k8", "b8g8r8", "a8b8g8r8"][pixel.offsets.len() - 1].parse();
    let shape = chan.and_then(|chan| Shape::new(width.into(), height.into(), chan)).map_err(Failure::usage)?;
    let (pixels, top) = (0..u64::from(width) * u64::from(height), u32::from(pixel.top_level()));
    let levels = pixels.flat_map(|index| pixel.levels(bytes, elements.start_of(index)));
    Ok(shape.header().into_iter().chain(levels.map(|level| ((u32::from(level) * 255 + top / 2) / top) as u8)).collect())
}
