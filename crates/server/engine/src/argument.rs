//! What one binding of a run is given.

use gpufs_device::Range;
use gpufs_spirv::BindingKind;
use gpufs_texture::{Descriptor, Image, Sampler};

use crate::error::{Error, Result};

pub(crate) struct Argument {
    /// With none, the slot is bound to nothing, and reads as zeroes.
    pub range: Option<Range>,
    /// Its bus address, if it was named by one.
    pub address: Option<u64>,
}

/// Makes a descriptor what a device expects for a slot of that kind, and cuts the range down to its texture.
pub(crate) fn fit(kind: BindingKind, range: &mut Option<Range>, given: Descriptor) -> Result<Descriptor> {
    let sampler = if kind.has_sampler() { given.sampler } else { Sampler::default() };
    let Some((slot, bytes)) = kind.image().zip(range.as_mut().filter(|range| range.len > 0 || given.image.is_some()))
    else {
        range.take_if(|_| kind.is_opaque());
        return Ok(Descriptor { sampler, ..Descriptor::likely(kind.image()) });
    };
    let image = given.image.or_else(|| slot.implied(bytes.len).map(Image::from)).ok_or(Error::NoTexture)?.checked()?;
    if image.texture.bytes() > bytes.len {
        return Err(Error::ShortTexture { texture: image.texture, len: bytes.len });
    }
    let (image, offset) = image.fitted(&slot)?;
    (bytes.offset, bytes.len) = (bytes.offset + offset, image.texture.bytes());
    Ok(Descriptor { image: Some(image), sampler })
}
