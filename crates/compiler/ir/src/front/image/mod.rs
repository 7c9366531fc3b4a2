//! Images and samplers. They leave no trace in the IR: a texture is a buffer, and its format and its sampler become
//! arithmetic. So a kernel is lowered anew for each [`Descriptor::key`](gpufs_texture::Descriptor::key).

mod codec;
mod cube;
mod filter;
mod handle;
mod operands;
mod sample;
mod texels;
mod wrap;

use gpufs_spirv::{Instruction, Type as Declared};
use gpufs_texture::{Dimension, ImageType};
pub use handle::Handles;
use spirv::Op;

use super::lowerer::{Item, Lowerer};
use super::ops::resize;
use super::{Result, unsupported};
use crate::geometry;
use crate::ir::{Address, Binary, Convert, Type, Value};

/// One texel of an image, which may be out of bounds.
#[derive(Clone, Copy)]
pub struct Texel {
    ty: ImageType,
    handle: Value,
    /// x, y, and z or the layer.
    at: [Value; 3],
    level: Value,
}

impl Lowerer<'_> {
    /// Says whether it was an instruction on images.
    pub fn image_instruction(&mut self, inst: &Instruction) -> Result<bool> {
        use Op::*;
        let scalars = match inst.op {
            SampledImage => vec![self.scalar(inst, 2)?, self.scalar(inst, 3)?],
            Image => self.components::<2>(inst, 2)?[..1].to_vec(),
            ImageRead | ImageFetch => self.read_image(inst)?,
            ImageWrite => return self.write_image(inst).map(|()| true),
            ImageTexelPointer => return self.texel_pointer(inst).map(|()| true),
            ImageQuerySize | ImageQuerySizeLod | ImageQueryLevels => self.query_image(inst)?,
            ImageSampleExplicitLod
            | ImageSampleDrefExplicitLod
            | ImageSampleProjExplicitLod
            | ImageSampleProjDrefExplicitLod
            | ImageGather
            | ImageDrefGather => self.sample(inst)?,
            ImageSampleImplicitLod
            | ImageSampleDrefImplicitLod
            | ImageSampleProjImplicitLod
            | ImageSampleProjDrefImplicitLod
            | ImageQueryLod => {
                return Err(unsupported(format!("Op{:?}, where a compute shader gives a level or gradients", inst.op)));
            }
            _ => return Ok(false),
        };
        self.define(inst, scalars).map(|()| true)
    }

    /// The type and the scalars of an operand that is an image or a sampled image.
    fn image_operand<const N: usize>(&mut self, inst: &Instruction, index: usize) -> Result<(ImageType, [Value; N])> {
        match self.program.ty(self.type_of(inst.word(index)?)?)? {
            &Declared::Image(ty) | &Declared::SampledImage(ty) => Ok((ty, self.components(inst, index)?)),
            _ => Err(self.wrong_type()),
        }
    }

    /// An operand of integers, as `I32`s.
    fn integers(&mut self, inst: &Instruction, index: usize) -> Result<Vec<Value>> {
        let scalars = self.operand(inst, index)?;
        let narrow = |&value: &Value| match self.kernel.values.ty(value) {
            ty if ty.is_int() => Ok(resize(&mut self.builder(), Convert::SignExtend, Type::I32, value)),
            _ => Err(self.wrong_type()),
        };
        scalars.iter().map(narrow).collect()
    }

    /// The texel at the coordinates of word `index`.
    fn texel(&mut self, inst: &Instruction, (ty, handle): (ImageType, Value), index: usize) -> Result<Texel> {
        let (coordinates, zero) = (self.integers(inst, index)?, self.builder().u32(0));
        let (axes, mut at) = (ty.axes(), [zero; 3]);
        let given = coordinates.get(..axes + usize::from(ty.has_layers())).ok_or_else(|| self.wrong_type())?;
        at[..axes].copy_from_slice(&given[..axes]);
        at[2] = given.get(axes).copied().unwrap_or(at[2]);
        Ok(Texel { ty, handle, at, level: zero })
    }

    /// The same, of the image before them, as the image operands from word `operands` on move it. Also says whether
    /// they ask to see other workgroups' writes.
    fn moved_texel(&mut self, inst: &Instruction, index: usize, operands: usize) -> Result<(Texel, bool)> {
        let (ty, [handle]) = self.image_operand(inst, index - 1)?;
        let (mut texel, operands) = (self.texel(inst, (ty, handle), index)?, self.image_operands(inst, operands)?);
        if let Some(level) = operands.level {
            texel.level = *self.integers(inst, level)?.first().ok_or_else(|| self.wrong_type())?;
        }
        for (at, &offset) in texel.at[..ty.axes()].iter_mut().zip(&operands.offset) {
            *at = self.builder().binary(Binary::Add, *at, offset);
        }
        Ok((texel, operands.is_coherent))
    }

    fn read_image(&mut self, inst: &Instruction) -> Result<Vec<Value>> {
        let ((texel, is_coherent), types) = (self.moved_texel(inst, 3, 4)?, self.texel_types(inst)?);
        self.in_each_image(texel.ty, texel.handle, &types, |this, mut image| {
            image.is_coherent |= is_coherent;
            let address = this.guarded_address(&image, texel)?;
            let words = this.load_words(&image, &address);
            let channels = this.decode_texel(image.format, &words);
            let colour = codec::colour(&mut this.builder(), &image, &channels);
            Ok(colour[..types.len()].to_vec())
        })
    }

    /// Those of the result, which is up to four channels.
    fn texel_types(&mut self, inst: &Instruction) -> Result<Vec<Type>> {
        let types = self.shapes.scalar_types(inst.word(0)?)?;
        if (1..=4).contains(&types.len()) { Ok(types.to_vec()) } else { Err(self.wrong_type()) }
    }

    fn write_image(&mut self, inst: &Instruction) -> Result<()> {
        let ((texel, _), colour) = (self.moved_texel(inst, 1, 3)?, self.operand(inst, 2)?);
        let wanted = codec::channel_type(texel.ty.class);
        if !texel.ty.is_storage || colour.iter().any(|&channel| self.kernel.values.ty(channel) != wanted) {
            return Err(self.wrong_type());
        }
        let write = |this: &mut Self, image| this.write_texel(&image, texel, &colour).map(|()| Vec::new());
        self.in_each_image(texel.ty, texel.handle, &[], write).map(drop)
    }

    fn texel_pointer(&mut self, inst: &Instruction) -> Result<()> {
        let pointer = self.pointer(inst.word(2)?)?;
        let (&Declared::Image(ty), &[handle]) = (self.program.ty(pointer.pointee())?, &*self.load(&pointer)?) else {
            return Err(self.wrong_type());
        };
        let texel = self.texel(inst, (ty, handle), 3)?;
        self.bind(inst.word(1)?, Item::Texel(texel));
        Ok(())
    }

    /// Gives what `atomic` makes of the texel's address.
    pub fn texel_atomic(
        &mut self,
        texel: Texel,
        atomic: impl Fn(&mut Self, Type, Address) -> Result<Value>,
    ) -> Result<Value> {
        let ty = codec::channel_type(texel.ty.class);
        let old = self.in_each_image(texel.ty, texel.handle, &[ty], |this, image| {
            if (image.format.array_bits(), image.format.channels()) != (Some(32), 1) {
                return Err(unsupported(format!("an atomic on an image of {}", image.format)));
            }
            this.claim_image(&image)?;
            let address = this.guarded_address(&image, texel)?;
            Ok(vec![atomic(this, ty, address)?])
        })?;
        Ok(old[0])
    }

    fn query_image(&mut self, inst: &Instruction) -> Result<Vec<Value>> {
        let ((ty, [handle]), result) = (self.image_operand(inst, 2)?, self.result_scalar(inst)?);
        let level = match inst.op {
            Op::ImageQuerySizeLod => *self.integers(inst, 3)?.first().ok_or_else(|| self.wrong_type())?,
            _ => self.builder().u32(0),
        };
        let count = if inst.op == Op::ImageQueryLevels { 1 } else { ty.axes() + usize::from(ty.is_array) };
        let sizes = self.in_each_image(ty, handle, &vec![Type::I32; count], |this, image| {
            if inst.op == Op::ImageQueryLevels {
                return Ok(vec![this.geometry_word(Type::I32, image.header + geometry::LEVELS)?]);
            }
            let extent = this.level(&image, level)?.extent;
            let faces = if ty.dimension == Dimension::Cube { 6 } else { 1 };
            let layers = ty.is_array.then(|| this.builder().binary_with(Binary::UDiv, extent[2], faces));
            Ok(extent[..ty.axes()].iter().copied().chain(layers).collect())
        })?;
        Ok(sizes.into_iter().map(|size| resize(&mut self.builder(), Convert::ZeroExtend, result, size)).collect())
    }
}
