//! The instructions that sample and gather, and their choice of levels.

use gpufs_spirv::{Binding, Instruction};
use gpufs_texture::{AddressMode, Class, Dimension, Filter};
use spirv::Op;

use super::codec;
use super::cube::Face;
use super::filter::Sampling;
use super::handle::Bound;
use super::operands::Operands;
use crate::front::Result;
use crate::front::lowerer::Lowerer;
use crate::front::ops::float;
use crate::geometry;
use crate::ir::{Binary, Compare, Convert, SamplerUse, Type, Unary, Value};

/// What an instruction says, whichever image and sampler it turns out to have.
struct Request<'a> {
    inst: &'a Instruction,
    /// Then the layer, if there are any.
    coordinates: Vec<Value>,
    projects: bool,
    reference: Option<Value>,
    operands: Operands,
}

impl Lowerer<'_> {
    pub(super) fn sample(&mut self, inst: &Instruction) -> Result<Vec<Value>> {
        use Op::*;
        let ((ty, [image, sampler]), types) = (self.image_operand(inst, 2)?, self.texel_types(inst)?);
        let compares = matches!(inst.op, ImageSampleDrefExplicitLod | ImageSampleProjDrefExplicitLod | ImageDrefGather);
        let projects = matches!(inst.op, ImageSampleProjExplicitLod | ImageSampleProjDrefExplicitLod);
        let gathers = matches!(inst.op, ImageGather | ImageDrefGather);
        if compares && ty.class != Class::Float || gathers && ty.axes() != 2 || ty.dimension == Dimension::Buffer {
            return Err(self.wrong_type());
        }
        let count = ty.axes() + usize::from(ty.dimension == Dimension::Cube) + usize::from(ty.is_array || projects);
        let mut coordinates = self.floats(inst, 3, count)?;
        let mut reference = compares.then(|| self.floats(inst, 4, 1)).transpose()?.map(|reference| reference[0]);
        if projects
            && !ty.is_array
            && let Some(divisor) = coordinates.pop()
        {
            let b = &mut self.builder();
            coordinates.iter_mut().chain(&mut reference).for_each(|x| *x = b.binary(Binary::FDiv, *x, divisor));
        }
        let operands = self.image_operands(inst, 4 + usize::from(compares || gathers))?;
        let request = Request { inst, coordinates, projects, reference, operands };
        self.in_each_image(ty, image, &types, |this, bound| {
            let sample = |this: &mut Self, binding| {
                let sampling = this.sampling(&request, bound, binding)?;
                let result =
                    if gathers { this.gather(&request, sampling) } else { this.filter(&request, sampling, binding) }?;
                result.get(..types.len()).map(<[_]>::to_vec).ok_or_else(|| this.wrong_type())
            };
            let has_sampler = |used: &Binding| used.kind.has_sampler();
            if sampler == image {
                sample(this, bound.binding)
            } else {
                this.in_each_binding(sampler, has_sampler, &types, sample)
            }
        })
    }

    /// The first `count` of an operand's floats, as `F32`s.
    fn floats(&mut self, inst: &Instruction, index: usize, count: usize) -> Result<Vec<Value>> {
        let all = self.operand(inst, index)?;
        let floats = all.get(..count).filter(|some| some.iter().all(|&x| self.kernel.values.ty(x).is_float()));
        let floats = floats.ok_or_else(|| self.wrong_type())?;
        Ok(floats.iter().map(|&x| self.builder().convert(Convert::Float, Type::F32, x)).collect())
    }

    /// `binding` is the sampler's.
    fn sampling(&mut self, request: &Request, image: Bound, binding: usize) -> Result<Sampling> {
        let (&Request { reference, ref operands, .. }, mut coordinates) = (request, request.coordinates.clone());
        self.kernel.samplers.insert(SamplerUse {
            sampler: binding,
            image: image.binding,
            compares: reference.is_some(),
            moves: request.projects || !operands.offset.is_empty() || !operands.offsets.is_empty(),
        });
        let (sampler, zero) = (self.descriptors[binding].sampler_for(image.format.class()), self.builder().u32(0));
        let (layers, is_cube) = (self.level(&image, zero)?.extent[2], image.ty.dimension == Dimension::Cube);
        let b = &mut self.builder();
        let layer = coordinates.pop_if(|_| image.ty.is_array).map_or(zero, |layer| {
            let faces = if is_cube { 6 } else { 1 };
            let layer = float::clamp(b, layer, 0.0, gpufs_texture::MAX_LAYERS.into());
            let layer = b.unary(Unary::RoundEven, layer);
            let layer = b.convert(Convert::FloatToSigned, Type::I32, layer);
            let (layer, last) = (b.binary_with(Binary::Mul, layer, faces), b.binary_with(Binary::Sub, layers, faces));
            b.binary(Binary::UMin, layer, last)
        });
        let direction = <[Value; 3]>::try_from(&coordinates[..]).ok().filter(|_| is_cube);
        let face = direction.map(|direction| {
            let face = Face::of(b, direction);
            coordinates = face.coordinates(b, direction).into();
            face
        });
        let offset = if is_cube { Vec::new() } else { operands.offset.clone() };
        // A checker would count a texel with no weight as read.
        let loads_pairs = sampler.address[0] == AddressMode::ClampToEdge && !is_cube && !self.options.remarks;
        Ok(Sampling { image, sampler, coordinates, offset, layer, face, reference, loads_pairs })
    }

    fn gather(&mut self, request: &Request, mut sampling: Sampling) -> Result<Vec<Value>> {
        sampling.loads_pairs = false;
        let component = if request.reference.is_some() { 0 } else { self.literal(request.inst, 4)? };
        let zero = self.builder().u32(0);
        let level = self.level(&sampling.image, zero)?;
        let texels = match request.operands.offsets.as_chunks::<2>().0 {
            offsets @ [_, _, _, _] if sampling.face.is_none() => Vec::from_iter(offsets.iter().map(|offset| {
                sampling.offset = offset.into();
                self.footprint(&sampling, &level, Filter::Linear).texels.remove(0)
            })),
            _ => {
                let texels = self.footprint(&sampling, &level, Filter::Linear).texels;
                [2, 3, 1, 0].map(|corner| texels[corner].clone()).into()
            }
        };
        let part = |channels: &Vec<Value>| self.finish_sample(&sampling, channels).get(component as usize).copied();
        texels.iter().map(part).collect::<Option<_>>().ok_or_else(|| self.invalid("has a component above 3"))
    }

    fn finish_sample(&mut self, sampling: &Sampling, channels: &[Value]) -> Vec<Value> {
        match sampling.reference {
            Some(_) => channels.into(),
            None => codec::colour(&mut self.builder(), &sampling.image, channels).into(),
        }
    }

    fn filter(&mut self, request: &Request, sampling: Sampling, binding: usize) -> Result<Vec<Value>> {
        let (sampler, zero) = (sampling.sampler, self.builder().u32(0));
        let magnified = |this: &mut Self| this.sample_level(&sampling, zero, sampler.magnify);
        let has_levels = sampling.image.has_levels && !sampler.is_unnormalised;
        let channels = if !has_levels && sampler.minify == sampler.magnify {
            magnified(self)?
        } else {
            let lod = self.level_of_detail(request, &sampling, binding)?;
            let minified = |this: &mut Self| match has_levels {
                true => this.sample_levels(&sampling, lod),
                false => this.sample_level(&sampling, zero, sampler.minify),
            };
            let b = &mut self.builder();
            let threshold = b.float(Type::F32, 0.0);
            let is_minified = b.compare(Compare::FLt, threshold, lod);
            if sampler.minify == sampler.magnify {
                minified(self)
            } else {
                self.either(is_minified, minified, magnified)
            }?
        };
        Ok(self.finish_sample(&sampling, &channels))
    }

    fn level_of_detail(&mut self, request: &Request, sampling: &Sampling, binding: usize) -> Result<Value> {
        let (inst, operands) = (request.inst, &request.operands);
        let lod = match (operands.level, operands.gradients) {
            (Some(level), _) => self.floats(inst, level, 1)?[0],
            (_, Some(gradients)) => {
                let [x, y] = [0, 1].map(|next| self.squared_length(request, sampling, gradients + next));
                let b = &mut self.builder();
                let longer = b.binary(Binary::FMax, x?, y?);
                let longer = float::clamp(b, longer, f32::MIN_POSITIVE.into(), f32::MAX.into());
                let log = b.unary(Unary::Log2, longer);
                float::with(b, Binary::FMul, log, 0.5)
            }
            _ => return Err(self.invalid("has neither a level nor gradients")),
        };
        let header = geometry::header(self.descriptors, binding);
        let steps =
            [(Binary::FAdd, geometry::LOD_BIAS), (Binary::FMax, geometry::LOD_MIN), (Binary::FMin, geometry::LOD_MAX)];
        let lod = steps.into_iter().try_fold(lod, |lod, (op, word)| {
            self.geometry_word(Type::F32, header + word).map(|number| self.builder().binary(op, lod, number))
        })?;
        let least = operands.least_level.map(|least| self.floats(inst, least, 1)).transpose()?;
        Ok(least.map_or(lod, |least| self.builder().binary(Binary::FMax, lod, least[0])))
    }

    /// Of the gradient at word `index`, in texels.
    fn squared_length(&mut self, request: &Request, sampling: &Sampling, index: usize) -> Result<Value> {
        let (count, zero) = (sampling.coordinates.len() + usize::from(sampling.face.is_some()), self.builder().u32(0));
        let (mut gradient, level) = (self.floats(request.inst, index, count)?, self.level(&sampling.image, zero)?);
        let b = &mut self.builder();
        if let Some(face) = sampling.face {
            let [direction, change] = [&request.coordinates, &gradient].map(|all| [all[0], all[1], all[2]]);
            gradient = face.gradient(b, direction, change).into();
        }
        let nothing = b.float(Type::F32, 0.0);
        Ok(gradient.into_iter().zip(level.extent).fold(nothing, |sum, (part, size)| {
            let size = b.convert(Convert::SignedToFloat, Type::F32, size);
            let texels = b.binary(Binary::FMul, part, size);
            b.fma(texels, texels, sum)
        }))
    }

    fn sample_level(&mut self, sampling: &Sampling, level: Value, filter: Filter) -> Result<Vec<Value>> {
        let level = self.level(&sampling.image, level)?;
        self.filtered(sampling, &level, filter)
    }

    /// The level nearest to `lod`, or the two around it.
    fn sample_levels(&mut self, sampling: &Sampling, lod: Value) -> Result<Vec<Value>> {
        let (levels, filter) =
            (self.geometry_word(Type::I32, sampling.image.header + geometry::LEVELS)?, sampling.sampler.minify);
        let b = &mut self.builder();
        let last = b.binary_with(Binary::Sub, levels, 1);
        let (lod, last) = (float::with(b, Binary::FMax, lod, 0.0), b.convert(Convert::SignedToFloat, Type::F32, last));
        let lod = b.binary(Binary::FMin, lod, last);
        let whole = match sampling.sampler.mipmap {
            Filter::Linear => b.unary(Unary::Floor, lod),
            Filter::Nearest => {
                let lowered = float::with(b, Binary::FSub, lod, 0.5);
                b.unary(Unary::Ceil, lowered)
            }
        };
        let level = b.convert(Convert::FloatToSigned, Type::I32, whole);
        let (is_between, weight) = (b.compare(Compare::FLt, whole, lod), b.binary(Binary::FSub, lod, whole));
        let first = self.sample_level(sampling, level, filter)?;
        if sampling.sampler.mipmap == Filter::Nearest {
            return Ok(first);
        }
        let blended = |this: &mut Self| {
            let next = this.builder().binary_with(Binary::Add, level, 1);
            let second = this.sample_level(sampling, next, filter)?;
            Ok(sampling.blend(&mut this.builder(), &first, &second, weight))
        };
        self.either(is_between, blended, |_| Ok(first.clone()))
    }
}
