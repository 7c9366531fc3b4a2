//! Image slots. Flags and files meet their texels as the shader sees them: 32-bit numbers, one for each channel.
//! Only the device gets them in the texture's own format.

use std::sync::Arc;

use gpufs_languages::Shader;
use gpufs_library::binder::{NameError, Signature, Slot};
use gpufs_library::{Buffer, Device, Kernel};
use gpufs_texture::{Class, Encoding, Format, Image, ImageType, Sampler};

use super::args::{Images, Named};
use super::failure::{Failure, Result, counted};
use super::format::{Extent, zeroed};
use super::shader;

/// The format that holds just what the shader sees, and where that has three channels, a fourth.
fn seen_format(slot: &Slot, ty: &ImageType) -> Format {
    let channels = (slot.whole.elements.stride as usize / 4).next_power_of_two();
    Format::of_array(ty.class.widest().encoding(), 32, channels).unwrap_or(ty.class.widest())
}

/// Texels in `format`, as the slot's shader sees them. Those of sRGB stay encoded, as a picture's are.
pub fn decode(slot: &Slot, ty: &ImageType, format: Format, texels: &[u8]) -> Result<Vec<u8>> {
    let (seen, size, stride) = (seen_format(slot, ty), format.bytes() as usize, slot.whole.elements.stride as usize);
    let (mut bytes, mut wide) = (zeroed((texels.len() / size * stride) as u64)?, vec![0; seen.bytes() as usize]);
    for (from, to) in texels.chunks(size).zip(bytes.chunks_mut(stride)) {
        format.without_srgb().convert(from, seen, &mut wide);
        to.copy_from_slice(&wide[..stride]);
    }
    Ok(bytes)
}

/// The other way, into the start of `texels`.
pub fn encode(slot: &Slot, ty: &ImageType, bytes: &[u8], format: Format, texels: &mut [u8]) {
    let seen = seen_format(slot, ty);
    let mut wide = vec![0; seen.bytes() as usize];
    for (from, to) in bytes.chunks(slot.whole.elements.stride as usize).zip(texels.chunks_mut(format.bytes() as usize))
    {
        wide.fill(0);
        wide[..from.len()].copy_from_slice(from);
        seen.convert(&wide, format.without_srgb(), to);
    }
}

/// What a picture is to a slot that declares no format.
pub fn picture_format(ty: &ImageType, has_16_bits: bool) -> Format {
    let format = match ty.class {
        Class::Float if ty.is_depth => return Format::R32Float,
        Class::Float => Format::of_array(Encoding::Unorm, if has_16_bits { 16 } else { 8 }, 4),
        _ => None,
    };
    format.unwrap_or(ty.class.widest())
}

/// Refuses a slot whose format nothing has said, for a file that does not say either.
pub fn known_format(slot: &Slot, ty: &ImageType) -> Result<Format> {
    let (name, widest) = (&slot.name, ty.class.widest());
    let narrow = Format::of_array(widest.encoding(), 32, 1).unwrap_or(widest);
    ty.format.ok_or_else(|| {
        Failure::usage(format!("{name} declares no format; add one, as in --texture {name}={narrow} or {widest}"))
    })
}

/// `None` for one that the entry point does without.
fn find<'a>(signature: &'a Signature, flag: &str, name: &str, suits: fn(&Slot) -> bool) -> Result<Option<&'a Slot>> {
    if let Err(NameError::Unused) = signature.slot(name) {
        return Ok(None);
    }
    match shader::slot(signature, name)? {
        slot if suits(slot) => Ok(Some(slot)),
        slot => Err(Failure::usage(format!("--{flag} {name}: that is no {flag}, but {slot}"))),
    }
}

impl Images {
    /// Checks the flags' names, and gives slots the formats of `--texture`.
    pub fn apply(&self, shader: &mut Shader) -> Result<()> {
        for Named { slot, .. } in &self.samplers {
            find(&shader.signature, "sampler", slot, |slot| slot.has_sampler)?;
        }
        for Named { slot: name, value } in &self.textures {
            let Some(slot) = find(&shader.signature, "texture", name, |slot| slot.image.is_some())? else { continue };
            let (index, format) = (slot.whole.slot, Image::format_in(value).map_err(Failure::usage)?);
            if let Some(ty) =
                slot.image.filter(|ty| ty.class != format.class() || ty.format.is_some_and(|it| it != format))
            {
                return Err(Failure::usage(format!("--texture {name}: {format} does not fit a {ty}")));
            } else if format.planes().is_some() {
                return Err(Failure::usage(format!("--texture {name}: give {format}'s depth or its stencil alone")));
            }
            Arc::get_mut(&mut shader.signature).expect("it was just loaded").slots[index].choose_format(format);
        }
        Ok(())
    }

    fn text(&self, signature: &Signature, slot: &Slot) -> Option<&str> {
        let is_its = |flag: &&Named<String>| signature.slot(&flag.slot).is_ok_and(|index| index == slot.whole.slot);
        self.textures.iter().rfind(is_its).map(|flag| &*flag.value)
    }

    /// That of the texels that the shader sees, if `--texture` gives a size.
    pub fn extent(&self, signature: &Signature, slot: &Slot) -> Option<Extent> {
        let (ty, image) = (slot.image?, Image::parse(self.text(signature, slot)?, None).ok()?);
        Extent::grid(ty.shape_of(&image.fitted(&ty).ok()?.0), &slot.whole.elements).ok()
    }

    /// The image of a slot with these texels. `format` serves if nothing else says.
    pub fn image(
        &self,
        signature: &Signature,
        slot: &Slot,
        ty: &ImageType,
        extent: &Extent,
        format: Format,
    ) -> Result<Image> {
        let (name, count) = (&slot.name, slot.whole.elements.count(extent.size));
        let shape = extent.grid.clone().unwrap_or_else(|| vec![count]);
        let arranged =
            Some(ty.arrange(ty.format.unwrap_or(format), &shape)).filter(|_| shape.len() > 1 || ty.axes() == 1);
        let image = match (self.text(signature, slot), arranged) {
            (Some(text), _) if arranged.is_some() || self.extent(signature, slot).is_some() => {
                Image::parse(text, arranged)
            }
            (_, Some(texture)) => Image::from(texture).checked(),
            _ => {
                let flag = format!("--texture {name}={},WIDTH,HEIGHT", ty.format.unwrap_or(format));
                return Err(Failure::usage(format!("the sides of {name} are not known; add {flag}")));
            }
        };
        let image =
            image.and_then(|image| image.fitted(ty).map(|_| image)).map_err(|it| Failure::usage(it).about(name))?;
        match shape[..] {
            [_, .., width] if width != image.texture.size[0].into() && count == image.texture.first_texel(1) => {
                Err(Failure::usage(format!(
                    "{name} has rows of {width} texels, which do not fit the texture {}",
                    image.texture
                )))
            }
            _ => Ok(image),
        }
    }

    /// Whether `--texture` gives it more than a format.
    pub fn has_layout(&self, signature: &Signature, slot: &Slot) -> bool {
        self.text(signature, slot).is_some_and(|text| text.trim().parse::<Format>().is_err())
    }

    /// Gives each of the kernel's samplers that of `--sampler`.
    pub fn set_samplers(&self, signature: &Signature, kernel: &mut Kernel) {
        for Named::<Sampler> { slot, value } in &self.samplers {
            signature.slot(slot).into_iter().for_each(|index| _ = kernel.describe_nth(index, |it| it.sampler = *value));
        }
    }
}

/// Refuses contents that are neither the texture's first level nor all of its levels.
pub fn check_contents(slot: &Slot, image: &Image, bytes: u64) -> Result<()> {
    let (texture, count) = (image.texture, slot.whole.elements.count(bytes));
    if [1, texture.levels].into_iter().any(|levels| texture.first_texel(levels) == count) {
        return Ok(());
    }
    let (name, given, first) = (&slot.name, counted(count, "texel"), texture.first_texel(1));
    Err(Failure::usage(format!("{name} is given {given}, and the texture {texture} has {first} in a level")))
}

/// Makes a texture of a slot's contents, and binds it. Levels that those lack are made from the first.
pub fn bind(device: &Device, kernel: &mut Kernel, slot: &Slot, image: Image, contents: &[u8]) -> Result<Buffer<u8>> {
    let (texture, index) = (image.texture, slot.whole.slot);
    let buffer = device.buffer(texture.bytes() as usize).map_err(|error| Failure::from(error).about(&slot.name))?;
    if let Some(ty) = slot.image.filter(|_| !contents.is_empty()) {
        let mut texels = zeroed(texture.bytes())?;
        encode(slot, &ty, contents, texture.format, &mut texels);
        if slot.whole.elements.count(contents.len() as u64) <= texture.first_texel(1) {
            texture.fill_levels(&mut texels);
        }
        buffer.write(0, &texels)?;
    }
    kernel.describe_nth(index, |descriptor| descriptor.image = Some(image)).bind_nth(index, (&buffer).into());
    Ok(buffer)
}

/// The first level that the shader sees.
pub fn read(buffer: &Buffer<u8>, slot: &Slot, ty: &ImageType, image: &Image) -> Result<Vec<u8>> {
    let format = image.texture.format;
    let mut texels = zeroed(image.extent(0).map(u64::from).iter().product::<u64>() * u64::from(format.bytes()))?;
    buffer.read(image.offset(0) as usize, &mut texels)?;
    decode(slot, ty, format, &texels)
}
