//! The images and samplers of one submit's dispatches, and the copies between those images and their buffers.

use std::sync::Arc;

use ash::vk;
use gpufs_device::{Descriptor, Dispatch, Error, Meter, Result};
use gpufs_texture::{Class, Dimension, Filter, Image, Sampler, Texture};

use super::{Opaque, Step, Transfer};
use crate::gpu::Gpu;
use crate::image::{GpuImage, GpuSampler, Needs, Shape, View, choose_format};
use crate::memory::Span;
use crate::shader::VulkanKernel;

/// A submit takes no further command once it has so much. GPUs allow as few as 4000 samplers at a time.
const MAX_COPY_BYTES: u64 = 256 << 20;
const MAX_SAMPLERS: usize = 256;

pub struct Images<'a> {
    gpu: &'a Gpu,
    meter: &'a Arc<Meter>,
    /// Each with whether it holds what its buffer will, after the steps so far.
    copies: Vec<(Transfer, bool)>,
    samplers: Vec<((Sampler, bool, bool), Arc<GpuSampler>)>,
    /// For the dispatch at hand: the copies that it writes, by their indices.
    written: Vec<usize>,
}

fn overlap(a: &Span, b: &Span) -> bool {
    a.storage.identity == b.storage.identity && a.offset < b.end() && b.offset < a.end()
}

impl<'a> Images<'a> {
    pub fn new(gpu: &'a Gpu, meter: &'a Arc<Meter>) -> Self {
        Self { gpu, meter, copies: Vec::new(), samplers: Vec::new(), written: Vec::new() }
    }

    pub fn is_full(&self) -> bool {
        self.samplers.len() >= MAX_SAMPLERS
            || self.copies.iter().map(|(copy, _)| copy.charge.amount()).sum::<u64>() >= MAX_COPY_BYTES
    }

    /// For a dispatch's binding number `index`. `span` is its texture's, and becomes what the dispatch can touch of that.
    pub fn bind(
        &mut self,
        kernel: &VulkanKernel,
        dispatch: &Dispatch,
        index: usize,
        span: &mut Option<Span>,
        steps: &mut Vec<Step>,
    ) -> Result<Opaque> {
        let (used, descriptors) = (&kernel.entry.bindings[index], &dispatch.descriptors);
        let sampler = used.kind.has_sampler().then(|| self.sampler(kernel, descriptors, index)).transpose()?;
        let Some(((ty, image), span)) = used.kind.image().zip(descriptors[index].image).zip(span.as_mut()) else {
            return Ok(Opaque { view: None, sampler });
        };
        let (adapter, format) = (&self.gpu.device.adapter, image.texture.format);
        let cannot = |what: String| Error::Refused(format!("{} cannot {what}", adapter.name));
        let mut uses = kernel.samplers.iter().filter(|it| it.image == index);
        let filters = uses.clone().any(|it| is_linear(&descriptors[it.sampler].sampler_for(format.class())));
        let needs = Needs {
            ty,
            filters,
            compares: uses.any(|it| it.compares),
            has_atomics: kernel.atomic_images.contains(&index),
            reads_any_format: ty.format.is_none() && used.readable && kernel.reads_without_format,
            writes_any_format: ty.format.is_none() && kernel.writes(index),
        };
        if ty.format.is_some_and(|declared| declared != format) {
            return Err(cannot(format!("take {format} for a {ty}")));
        }
        let format = choose_format(adapter, format, &needs).map_err(cannot)?;
        let (start, last) = (image.offset(0), image.levels - 1);
        let end = image.texture.offset(image.first_level + last, image.first_layer + image.layers);
        *span = Span::new(&span.storage, span.offset + start, end - start);
        let is_buffer = ty.dimension == Dimension::Buffer;
        let alignment =
            if is_buffer { adapter.limits.min_texel_buffer_offset_alignment } else { format.bytes().into() };
        if !span.offset.is_multiple_of(alignment) {
            return Err(cannot(format!("take texels at offset {}, which is no multiple of {alignment}", span.offset)));
        }
        let too_large = || cannot(format!("make a {ty} as large as {}", image.texture));
        let view = if is_buffer {
            let fits = image.texture.size[0] <= adapter.limits.max_texel_buffer_elements;
            fits.then(|| View::of_texels(span.clone(), format)).ok_or_else(too_large)??
        } else {
            let size = image.texture.level_size(image.first_level);
            let shape = Shape {
                texture: Texture { format, size, layers: image.layers, levels: image.levels },
                dimension: ty.dimension,
            };
            let real = match self.alias(span, shape, &needs)? {
                Some(alias) => alias,
                None => self.copy(span, &image, shape, kernel.writes(index), steps)?.ok_or_else(too_large)?,
            };
            View::of_image(real, &ty, image.swizzle)?
        };
        Ok(Opaque { view: Some(view), sampler })
    }

    /// Over the bus, a shader's scattered reads would cost more than a copy.
    fn alias(&self, span: &Span, shape: Shape, needs: &Needs) -> Result<Option<Arc<GpuImage>>> {
        let (Texture { format, layers, levels, .. }, gpu) = (shape.texture, self.gpu);
        let is_plain = (shape.dimension, layers, levels) == (Dimension::Two, 1, 1) && !format.has_depth();
        if !gpu.device.adapter.aliases_images || !is_plain || span.storage.on_host {
            return Ok(None);
        }
        let prepare = |image: &Arc<GpuImage>| gpu.compute.start(vec![Step::Prepare(image.clone())])?.finish();
        let alias = span.storage.aliases.get(span, shape, prepare)?;
        Ok(alias.filter(|alias| needs.lacking(alias.features, false).is_none()))
    }

    /// Even an image that is only written must be filled first, as the shader may leave some texels alone.
    fn copy(
        &mut self,
        span: &Span,
        image: &Image,
        shape: Shape,
        writes: bool,
        steps: &mut Vec<Step>,
    ) -> Result<Option<Arc<GpuImage>>> {
        let offsets = Vec::from_iter((0..image.levels).map(|level| image.offset(level) - image.offset(0)));
        let is_it =
            |(copy, _): &(Transfer, bool)| copy.span == *span && copy.image.shape == shape && copy.offsets == offsets;
        let index = match self.copies.iter().position(is_it) {
            Some(index) => index,
            None => {
                let Some((image, charge)) = self.gpu.spares.take(&self.gpu.device, shape, self.meter)? else {
                    return Ok(None);
                };
                self.copies.push((Transfer { span: span.clone(), image, offsets, charge: Arc::new(charge) }, false));
                self.copies.len() - 1
            }
        };
        let (copy, is_current) = &mut self.copies[index];
        if !std::mem::replace(is_current, true) {
            steps.push(Step::Upload(copy.clone()));
        }
        if writes && !self.written.contains(&index) {
            self.written.push(index);
        }
        Ok(Some(copy.image.clone()))
    }

    fn sampler(&mut self, kernel: &VulkanKernel, descriptors: &[Descriptor], index: usize) -> Result<Arc<GpuSampler>> {
        let uses = || kernel.samplers.iter().filter(|it| it.sampler == index);
        let images =
            || uses().filter_map(|it| kernel.entry.bindings[it.image].kind.image().zip(descriptors[it.image].image));
        let is_integer = images().any(|(ty, _)| ty.class != Class::Float);
        let sampler = descriptors[index].sampler_for(if is_integer { Class::Uint } else { Class::Float });
        let compares = uses().any(|it| it.compares);
        let is_flat = images().all(|(ty, image)| ty.axes() < 3 && !ty.has_layers() && image.levels == 1);
        let fault = if images().any(|(ty, _)| descriptors[index].sampler_for(ty.class) != sampler) {
            Some("filter floats with a sampler that is also used on integers")
        } else if uses().any(|it| it.compares != compares) {
            Some("use one sampler both with and without a comparison")
        } else if sampler.is_unnormalised && uses().any(|it| it.moves) {
            Some("use an unnormalised sampler with an offset or a projection")
        } else {
            (sampler.is_unnormalised && (compares || !is_flat))
                .then_some("use an unnormalised sampler but on one plain level")
        };
        if let Some(fault) = fault {
            return Err(Error::Refused(format!("a GPU cannot {fault}")));
        }
        let key = (sampler, is_integer, compares);
        if let Some((_, known)) = self.samplers.iter().find(|known| known.0 == key) {
            return Ok(known.clone());
        }
        let made = Arc::new(GpuSampler::new(&self.gpu.device, &sampler, is_integer, compares)?);
        self.samplers.push((key, made.clone()));
        Ok(made)
    }

    /// Comes after each command, whose steps start at `first`. It writes back the copies that the command wrote.
    pub fn finish_command(&mut self, steps: &mut Vec<Step>, first: usize) -> Result<()> {
        if self.copies.is_empty() {
            return Ok(());
        }
        for step in steps[first..].iter().filter(|step| !matches!(step, Step::Upload(_))) {
            if step.follows_addresses() {
                self.copies.iter_mut().for_each(|(_, is_current)| *is_current = false);
            }
            step.each_access(|span, writes| {
                let changed = self.copies.iter_mut().filter(|(copy, _)| writes && overlap(&copy.span, span));
                changed.for_each(|(_, is_current)| *is_current = false);
            });
        }
        for index in self.written.drain(..) {
            let (copy, is_current) = &mut self.copies[index];
            if steps[first..].iter().any(|step| writes_past(step, copy)) {
                return Err(Error::Refused(
                    "a GPU cannot write a texture's bytes through two different bindings at once".into(),
                ));
            }
            *is_current = true;
            steps.push(Step::Download(copy.clone()));
        }
        Ok(())
    }
}

fn is_linear(sampler: &Sampler) -> bool {
    [sampler.magnify, sampler.minify, sampler.mipmap].contains(&Filter::Linear)
}

/// Whether a dispatch writes a copy's bytes by some other way than the copy, which would then undo that.
fn writes_past(step: &Step, copy: &Transfer) -> bool {
    let Step::Dispatch(launch) = step else { return false };
    let image = |index: usize| match launch.opaque.get(index).and_then(|opaque| opaque.view.as_ref()) {
        Some(View::Image(_, image)) => image.handle,
        _ => vk::Image::null(),
    };
    launch.bindings.iter().zip(&launch.pipeline.recipe.slots).enumerate().any(|(index, (span, slot))| {
        slot.writes && span.as_ref().is_some_and(|span| overlap(span, &copy.span)) && image(index) != copy.image.handle
    })
}
