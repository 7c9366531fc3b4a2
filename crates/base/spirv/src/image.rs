//! `OpTypeImage`.

use gpufs_texture::{Class, Dimension, Format, ImageType};
use spirv::{Dim, ImageFormat};

use crate::binary::Instruction;
use crate::error::{Error, Result};
use crate::interface::Scalar;

/// In the order of `ImageFormat`, from 1 on.
#[rustfmt::skip]
const FORMATS: [Format; 39] = {
    use Format::*;
    [
        Rgba32Float, Rgba16Float, R32Float, Rgba8Unorm, Rgba8Snorm, Rg32Float, Rg16Float, Rg11b10Ufloat, R16Float,
        Rgba16Unorm, Rgb10a2Unorm, Rg16Unorm, Rg8Unorm, R16Unorm, R8Unorm,
        Rgba16Snorm, Rg16Snorm, Rg8Snorm, R16Snorm, R8Snorm,
        Rgba32Sint, Rgba16Sint, Rgba8Sint, R32Sint, Rg32Sint, Rg16Sint, Rg8Sint, R16Sint, R8Sint,
        Rgba32Uint, Rgba16Uint, Rgba8Uint, R32Uint, Rgb10a2Uint, Rg32Uint, Rg16Uint, Rg8Uint, R16Uint, R8Uint,
    ]
};

/// `scalar` is its sampled type.
pub(crate) fn read(inst: &Instruction, scalar: Scalar) -> Result<ImageType> {
    let class = match scalar {
        Scalar::Float { bits: 32 } => Class::Float,
        Scalar::Unsigned { bits: 32 } => Class::Uint,
        Scalar::Signed { bits: 32 } => Class::Sint,
        other => return Err(Error::Unsupported(format!("an image of {other}"))),
    };
    let dimension = match inst.decode(2, Dim::from_u32)? {
        _ if inst.word(5)? != 0 => return Err(Error::Unsupported("a multisampled image".into())),
        Dim::Dim1D => Dimension::One,
        Dim::Dim2D => Dimension::Two,
        Dim::Dim3D => Dimension::Three,
        Dim::DimCube => Dimension::Cube,
        Dim::DimBuffer => Dimension::Buffer,
        other => return Err(Error::Unsupported(format!("an image of {other:?}"))),
    };
    let (is_array, is_storage) = (inst.word(4)? != 0, inst.word(6)? == 2);
    if is_array && matches!(dimension, Dimension::Three | Dimension::Buffer) {
        return Err(inst.invalid("has layers, which a 3-D image and a texel buffer cannot"));
    }
    // Only a storage image must have the format that it declares.
    let declared = Some(inst.decode(7, ImageFormat::from_u32)?).filter(|&it| is_storage && it != ImageFormat::Unknown);
    let format = declared.map(|declared| {
        let known = FORMATS.get(declared as usize - 1).copied();
        let suits = |format: &Format| (format.class() == Class::Float) == (class == Class::Float);
        known
            .filter(suits)
            .ok_or_else(|| inst.invalid(format_args!("has the format {declared:?} for texels of {scalar}")))
    });
    let format = format.transpose()?;
    let class = format.map_or(class, Format::class);
    Ok(ImageType { dimension, is_array, is_depth: inst.word(3)? == 1, is_storage, class, format })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_are_where_spir_v_numbers_them() {
        for (number, format) in (1..).zip(FORMATS) {
            let name = format.name().replace("unorm", "").replace("ufloat", "f").replace("float", "f");
            let name = name.replace("uint", "ui").replace("sint", "i").replace("rg11b10f", "r11fg11fb10f");
            assert_eq!(format!("{:?}", ImageFormat::from_u32(number).unwrap()).to_lowercase(), name);
        }
    }
}
