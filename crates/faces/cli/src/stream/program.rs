//! The user's shader on a device: which of its buffers are the frames, and what its other ones hold.

use std::path::{Path, PathBuf};

use gpufs_languages::Shader;
use gpufs_library::binder::{Array, Grid, Parameter, Picture, Role, Slot};
use gpufs_library::{Batch, Buffer, CompileOptions, Device, Frame, Kernel, Slice};
use gpufs_spirv::{Layout, Literal, Scalar};
use gpufs_wire::Checks;

use super::args::Stream;
use super::convert::Pixel;
use super::coverage::{self, Clock};
use super::image;
use super::image::Frames;
use super::video::Video;
use crate::run::contents::{self, Contents};
use crate::run::failure::{Failure, Result};
use crate::run::{self, shader};

/// The parameters that change with each frame.
const FRAME: &str = "frame";
const TIME: &str = "time";

/// All that is known before the first frame is.
pub struct Plan {
    shader: Shader,
    /// The shader's own, and those that it includes.
    pub files: Vec<PathBuf>,
    contents: Vec<Contents>,
    /// Among the slots. A shader that works in place has the same for both, and one that only draws has no source.
    source: Option<usize>,
    target: usize,
}

pub struct Program {
    pub plan: Plan,
    pub kernel: Kernel,
    grid: Grid,
    /// For each slot that is neither a frame nor the push constants.
    buffers: Vec<Option<Buffer<u8>>>,
    /// The parameters that change with each frame, by their names.
    clocks: Vec<(&'static str, Parameter)>,
    /// Whether it was told the stride, and so can take padded rows.
    pub knows_stride: bool,
}

impl Plan {
    pub fn new(path: &Path, args: &Stream) -> Result<Self> {
        let mut shader = shader::load(path, &args.compiling, &args.settings)?;
        args.images.apply(&mut shader)?;
        let contents = contents::gather(&shader.signature, &args.bound, &args.settings)?;
        let (slots, entry) = (&shader.signature.slots, &shader.signature.entry);
        let is_array = |at: usize| {
            !slots[at].role.is_parameters()
                && slots[at].whole.elements.is_array
                && slots[at].image.as_ref().is_none_or(image::is_frame)
                && args.images.extent(&shader.signature, &slots[at]).is_none()
        };
        let mut free = Vec::from_iter((0..slots.len()).filter(|&at| is_array(at) && !contents[at].is_given()));
        if free.iter().any(|&at| slots[at].whole.elements.len.is_none()) {
            free.retain(|&at| slots[at].whole.elements.len.is_none());
        }
        let role_of = |slot: &Slot| if slot.image.is_some() && !slot.is_written() { Role::ReadOnly } else { slot.role };
        let first = |role, but| free.iter().copied().find(|&at| role_of(&slots[at]) == role && Some(at) != but);
        let source = first(Role::ReadOnly, None).or(first(Role::ReadWrite, None));
        let target = first(Role::WriteOnly, None).or(first(Role::ReadWrite, source)).or(first(Role::ReadWrite, None));
        let Some(target) = target else {
            let uses = shader::list(&shader.signature);
            return Err(Failure::usage(format!("{entry} writes no image or array that could be the frame{uses}")));
        };
        for (at, slot) in slots.iter().enumerate().filter(|(_, slot)| !slot.role.is_parameters()) {
            let (is_frame, name) = (at == target || Some(at) == source, &slot.name);
            let needs_file = slot.whole.elements.len.is_none() || !slot.role.is_writable();
            if is_frame && slot.whole.elements.offset > 0 {
                return Err(Failure::usage(format!("{name} is a frame, so nothing may come before its array")));
            } else if is_frame && args.images.has_layout(&shader.signature, slot) {
                return Err(Failure::usage(format!("{name} is a frame, so --texture may give it only a format")));
            } else if !is_frame
                && needs_file
                && args.images.extent(&shader.signature, slot).is_none_or(|_| !slot.is_written())
                && !contents[at].is_given()
            {
                shader::check_bound(&shader.signature, [(slot, format!("--bind {name}=FILE"))])?;
            }
        }
        Ok(Self { files: shader::files(path, &shader), shader, contents, source, target })
    }

    pub fn source(&self) -> Option<&Slot> {
        self.source.map(|at| &self.shader.signature.slots[at])
    }

    pub fn target(&self) -> &Slot {
        &self.shader.signature.slots[self.target]
    }

    pub fn is_in_place(&self) -> bool {
        self.source == Some(self.target)
    }

    /// The grid that covers an output frame, of which the shader makes that many bytes.
    pub fn default_grid(&self, output: &Video, bytes: usize) -> Result<Grid> {
        let target = &self.target().whole;
        let [width, height] = output.size.map(u64::from);
        let shape = if self.target().image.is_some() {
            vec![height, width]
        } else {
            vec![(bytes as u64).div_ceil(target.elements.stride)]
        };
        let elements = shape.iter().product();
        let picture = Picture { sides: output.size, elements: Some(elements) };
        let grid = self.shader.signature.default_grid(&[Array::new(target, shape)], Some(picture));
        grid.map_err(|unknown| shader::unknown_grid(&unknown, ""))
    }

    /// Whether both arrays take that video's floats as they are, but cannot reach them all, as a `vec3` cannot alpha.
    pub fn skips_floats_of(&self, video: &Video) -> bool {
        let is_padded = |slot: &Slot| slot.whole.elements.element.size() < slot.whole.elements.stride;
        video.pixels.is_floats() && self.source().is_some_and(is_padded) && is_padded(self.target())
    }
}

/// A frame is bound in whole elements of this size.
pub fn element_bytes(slot: &Slot) -> u64 {
    if slot.image.is_some() { 1 } else { slot.whole.elements.stride }
}

/// How the array holds a pixel, or `None` if it takes a frame's own bytes.
pub fn pixel_of(slot: &Slot, video: &Video, wants_rgba: bool, frames: Frames) -> Result<Option<Pixel>> {
    if let Some(ty) = &slot.image {
        return frames.pixel_of(slot, ty, video);
    }
    let (element, name) = (&slot.whole.elements.element, &slot.name);
    let (channels, words) = (element.scalar_count() as u32, (slot.whole.elements.stride / 4) as u32);
    let is_dense = channels <= 4 && element.size() == 4 * u64::from(channels);
    match element.only_scalar() {
        Some(Scalar::Float { .. }) if video.pixels.is_floats() => Ok(None),
        Some(Scalar::Float { bits: 32 }) if is_dense => Ok(Some(Pixel::Floats { channels, words })),
        Some(Scalar::Float { .. }) => {
            Err(Failure::usage(format!("a pixel of {name} is one to four f32, not {element}")))
        }
        _ if !wants_rgba || video.pixels.name == "rgba" => Ok(None),
        _ if slot.whole.elements.stride == 4 => Ok(Some(Pixel::Packed)),
        _ => Err(Failure::usage(format!("--rgba needs elements of four bytes, and {name} has {element}"))),
    }
}

impl Program {
    pub fn new(
        device: &Device,
        mut plan: Plan,
        grid: Grid,
        [input, output]: [&Video; 2],
        args: &Stream,
    ) -> Result<Self> {
        let (images, checks) = (&args.images, Checks { allowed: args.allowed.clone(), ..Checks::default() });
        let mut kernel =
            shader::compile(device, &plan.shader, &CompileOptions { checks, subgroup_size: None }, Some(grid))?;
        let (signature, contents) = (&plan.shader.signature, &mut plan.contents);
        let (mut clocks, mut knows_stride) = (Vec::new(), false);
        let ([width, height], [out_width, out_height]) = (input.size, output.size);
        let sizes = [("width", width), ("height", height), ("out_width", out_width), ("out_height", out_height)];
        for (name, value) in
            sizes.into_iter().chain([("stride", input.planes()[0].stride as u32), (FRAME, 0), (TIME, 0)])
        {
            for parameter in signature.numbers_named(name) {
                match (contents[parameter.slot].fill_in(&parameter, value)?, name) {
                    (true, "stride") => knows_stride = true,
                    (true, FRAME | TIME) => clocks.push((name, parameter)),
                    _ => {}
                }
            }
        }
        images.set_samplers(signature, &mut kernel);
        let mut buffers = Vec::new();
        for (at, (slot, contents)) in signature.slots.iter().zip(contents).enumerate() {
            if let unset @ [_, ..] = &contents.unset(slot)[..] {
                shader::check_bound(signature, [(slot, shader::set_flags(signature, unset))])?;
            }
            contents.check_long_enough(slot)?;
            buffers.push(if slot.role == Role::Push {
                shader::set_push(&mut kernel, slot, &contents.values.bytes)?;
                None
            } else if at == plan.target || Some(at) == plan.source {
                let video = if at == plan.target { output } else { input };
                kernel.describe_nth(at, |descriptor| {
                    descriptor.image =
                        slot.image.map(|ty| Frames::on(device, [input, output]).image_of(slot, &ty, video))
                });
                None
            } else if let Some(ty) = &slot.image {
                let image = images.image(
                    signature,
                    slot,
                    ty,
                    &contents.extent,
                    contents.format(ty).unwrap_or(ty.class.widest()),
                )?;
                if contents.is_given() {
                    run::image::check_contents(slot, &image, contents.size())?;
                }
                Some(run::image::bind(device, &mut kernel, slot, image, &contents.values.bytes)?)
            } else if slot.role == Role::Sampler {
                None
            } else {
                let size = contents.size().max(slot.padded_size()) as usize;
                let buffer = if slot.role == Role::Uniform { device.host_buffer(size) } else { device.buffer(size) }?;
                buffer.write(0, &contents.values.bytes)?;
                kernel.bind_nth(at, (&buffer).into());
                Some(buffer)
            });
        }
        Ok(Self { plan, kernel, grid, buffers, clocks, knows_stride })
    }

    /// Adds its run on a frame to the batch. The last one must be done.
    pub fn record(&mut self, batch: &mut Batch, frame: &Frame, source: Slice, target: Slice) -> Result<()> {
        for (name, clock) in &self.clocks {
            let value = match clock.layout {
                _ if *name == FRAME => Literal::Integer(frame.number.into()),
                Layout::Scalar(Scalar::Float { .. }) => Literal::Float(frame.time_ns as f64 / 1e9),
                _ => Literal::Integer((frame.time_ns / 1_000_000_000).into()),
            };
            let values = &mut self.plan.contents[clock.slot].values;
            values.set(clock, &[value]).map_err(|error| Failure::other(error).about(name))?;
            match &self.buffers[clock.slot] {
                Some(buffer) => buffer.write(0, &values.bytes)?,
                None => {
                    shader::set_push(&mut self.kernel, &self.plan.shader.signature.slots[clock.slot], &values.bytes)?
                }
            }
        }
        if let Some(index) = self.plan.source {
            self.kernel.bind_nth(index, source);
        }
        self.kernel.bind_nth(self.plan.target, target);
        Ok(batch.dispatch_grid(&self.kernel, self.grid).map(drop)?)
    }

    /// See [`coverage::stores_are_fixed`].
    pub fn stores_are_fixed(&self) -> bool {
        let Plan { shader, source, target, .. } = &self.plan;
        let clock = |(_, clock): &(_, Parameter)| Clock {
            buffer: (shader.signature.slots[clock.slot].role != Role::Push).then_some(clock.slot),
            offset: clock.offset,
        };
        coverage::stores_are_fixed(shader, *source, *target, &Vec::from_iter(self.clocks.iter().map(clock)))
    }
}
