//! The files that hold an image's texels as they are stored: raw ones and NumPy's.

use gpufs_library::binder::{Dtype, Misfit, Slot, TexelFit, channel_scalar, tuple};
use gpufs_texture::{Format, ImageType};

use super::{Data, Extent, npy, zeroed};
use crate::run::failure::{Failure, Result};
use crate::run::image;

pub fn decode_raw(file: &[u8], slot: &Slot, ty: &ImageType) -> Result<Data> {
    let format = image::known_format(slot, ty)?;
    if !file.len().is_multiple_of(format.bytes() as usize) {
        return Err(Failure::usage(format!("{} bytes are not whole texels of {format}", file.len())));
    }
    let bytes = image::decode(slot, ty, format, file)?;
    Ok(Data { extent: Extent::bytes(bytes.len() as u64), bytes, left_out: None })
}

pub fn encode_raw(bytes: &[u8], format: Format, slot: &Slot, ty: &ImageType) -> Result<Vec<u8>> {
    let mut texels = zeroed(slot.whole.elements.count(bytes.len() as u64) * u64::from(format.bytes()))?;
    image::encode(slot, ty, bytes, format, &mut texels);
    Ok(texels)
}

pub fn decode_npy(file: &[u8], slot: &Slot, ty: &ImageType) -> Result<Data> {
    let npy::Array { dtype, shape, bytes: array } = npy::Array::read(file)?;
    // The numbers keep their own format here, so that --expect compares with just what they are.
    let own = ImageType {
        format: ty.format.filter(|it| {
            channel_scalar(*it).is_none() && dtype.size() * shape.get(ty.rank()).unwrap_or(&1) == it.bytes().into()
        }),
        ..*ty
    };
    let fit = TexelFit::new(ty, &dtype, &shape, None).and_then(|_| TexelFit::new(&own, &dtype, &shape, None));
    let fit = fit.map_err(|misfit| match misfit {
        Misfit::Texture(sentence) => Failure::usage(sentence),
        takes => Failure::usage(format!("it holds {dtype} of shape {}, and a {ty} takes {takes}", tuple(&shape))),
    })?;
    let (format, mut texels) = (fit.image.texture.format, zeroed(fit.size())?);
    fit.pack(&array, &mut texels);
    let extent = Extent { format: Some(format), ..Extent::grid(fit.shape, &slot.whole.elements)? };
    Ok(Data { bytes: image::decode(slot, ty, format, &texels)?, extent, left_out: None })
}

/// A shape may end with the channels, which then choose the format of a slot that declares none.
pub fn extent(shape: &[u64], slot: &Slot, ty: &ImageType) -> Result<Extent> {
    let (sides, format) = match shape.split_at_checked(ty.rank()) {
        Some((sides, &[count])) => {
            let widest = Format::of_array(ty.class.widest().encoding(), 32, count as usize);
            let format = ty.format.or(widest).filter(|format| format.channels() as u64 == count);
            (sides, Some(format.ok_or_else(|| Failure::usage(format!("a {ty} cannot have {count} channels")))?))
        }
        _ => (shape, None),
    };
    Ok(Extent { format, ..Extent::grid(sides.into(), &slot.whole.elements)? })
}

/// NumPy has no type for a packed format, whose channels are written as the shader sees them.
pub fn encode_npy(bytes: &[u8], extent: &Extent, format: Format, slot: &Slot, ty: &ImageType) -> Result<Vec<u8>> {
    let elements = &slot.whole.elements;
    let (scalar, channels, texels) = match channel_scalar(format) {
        Some(scalar) => (Some(scalar), format.channels() as u64, encode_raw(bytes, format, slot, ty)?),
        None => (elements.element.only_scalar(), elements.element.scalar_count(), bytes.into()),
    };
    let mut shape = extent.grid.clone().unwrap_or_else(|| vec![elements.count(extent.size)]);
    shape.extend((channels > 1).then_some(channels));
    Ok([npy::header(&scalar.map_or(Dtype::Raw, Dtype::number), &shape), texels].concat())
}
