//! The user's shader on a device: which of its buffers are the frames, and what its other ones hold.

use gpufs_api::{Buffer, Device, ErrorKind, Frame, Kernel, Slice};
use gpufs_spirv::{Layout, Module, Scalar};

use super::args::Stream;
use super::convert::Pixel;
use super::coverage::{self, Clock};
use super::video::Video;
use crate::run::contents::{self, Contents};
use crate::run::elements::only_scalar;
use crate::run::failure::{Failure, Result, note};
use crate::run::shader::{Role, Shader, Slot};

/// All that is known before the first frame is.
pub struct Design {
    shader: Shader,
    contents: Vec<Contents>,
    /// Among the slots. A shader that works in place has the same for both, and one that only draws has no source.
    source: Option<usize>,
    target: usize,
}

pub struct Program {
    design: Design,
    module: gpufs_api::Shader,
    pub kernel: Kernel,
    /// For each slot that is neither a frame nor the push constants.
    buffers: Vec<Option<Buffer<u8>>>,
    /// The slots and names of the parameters that change with each frame, and whether they are floats.
    clocks: Vec<(usize, &'static str, bool)>,
    /// Whether it was told the stride, and so can take padded rows.
    pub knows_stride: bool,
}

impl Design {
    pub fn new(shader: Shader, args: &Stream) -> Result<Self> {
        let contents = contents::gather(&shader, &args.bound, &args.settings)?;
        let slots = &shader.slots;
        let mut free: Vec<usize> = (0..slots.len())
            .filter(|&at| !slots[at].role.is_parameters() && !contents[at].is_given() && slots[at].elements.is_array)
            .collect();
        if free.iter().any(|&at| slots[at].elements.len.is_none()) {
            free.retain(|&at| slots[at].elements.len.is_none());
        }
        let first = |role, but| free.iter().copied().find(|&at| slots[at].role == role && Some(at) != but);
        let source = first(Role::ReadOnly, None).or(first(Role::ReadWrite, None));
        let target = first(Role::WriteOnly, None).or(first(Role::ReadWrite, source)).or(first(Role::ReadWrite, None));
        let Some(target) = target else {
            let uses: String = slots.iter().map(|slot| format!("\n  {slot}")).collect();
            return Err(Failure::usage(format!("{} writes no array that could be the frame{uses}", shader.entry)));
        };
        for (at, slot) in slots.iter().enumerate().filter(|(_, slot)| !slot.role.is_parameters()) {
            let (is_frame, name) = (at == target || Some(at) == source, &slot.name);
            if is_frame && slot.elements.offset > 0 {
                return Err(Failure::usage(format!("{name} is a frame, so nothing may come before its array")));
            } else if !is_frame && !contents[at].is_given() && (slot.elements.len.is_none() || !slot.role.is_written())
            {
                let entry = &shader.entry;
                return Err(Failure::usage(format!(
                    "{entry} uses what is not bound:\n  {slot}\n    add --bind {name}=FILE"
                )));
            }
        }
        Ok(Self { shader, contents, source, target })
    }

    pub fn source(&self) -> Option<&Slot> {
        self.source.map(|at| &self.shader.slots[at])
    }

    pub fn target(&self) -> &Slot {
        &self.shader.slots[self.target]
    }

    pub fn is_in_place(&self) -> bool {
        self.source == Some(self.target)
    }

    /// Whether both arrays take that video's floats as they are, but cannot reach them all, as a `vec3` cannot alpha.
    pub fn skips_floats_of(&self, video: &Video) -> bool {
        let is_padded = |slot: &Slot| slot.elements.element.size() < slot.elements.stride;
        video.pixels.is_floats() && self.source().is_some_and(is_padded) && is_padded(self.target())
    }
}

/// How the array holds a pixel, or `None` if it takes a frame's own bytes.
pub fn pixel_of(slot: &Slot, video: &Video, wants_rgba: bool) -> Result<Option<Pixel>> {
    let (element, name) = (&slot.elements.element, &slot.name);
    let (channels, words) = (element.scalar_count() as u32, (slot.elements.stride / 4) as u32);
    let is_dense = channels <= 4 && element.size() == 4 * u64::from(channels);
    match only_scalar(element) {
        Some(Scalar::Float { .. }) if video.pixels.is_floats() => Ok(None),
        Some(Scalar::Float { bits: 32 }) if is_dense => Ok(Some(Pixel::Floats { channels, words })),
        Some(Scalar::Float { .. }) => {
            Err(Failure::usage(format!("a pixel of {name} is one to four f32, not {element}")))
        }
        _ if !wants_rgba || video.pixels.name() == "rgba" => Ok(None),
        _ if slot.elements.stride == 4 => Ok(Some(Pixel::Packed)),
        _ => Err(Failure::usage(format!("--rgba needs elements of four bytes, and {name} has {element}"))),
    }
}

impl Program {
    pub fn new(device: &Device, mut design: Design, input: &Video, output: &Video) -> Result<Self> {
        let (module, mut kernel) = compile(device, &design.shader)?;
        let (mut buffers, mut clocks, mut knows_stride) = (Vec::new(), Vec::new(), false);
        let ([width, height], [out_width, out_height]) = (input.size, output.size);
        let stride = input.planes()[0].stride as u32;
        for (at, (slot, contents)) in design.shader.slots.iter().zip(&mut design.contents).enumerate() {
            if slot.role.is_parameters() {
                contents.fill_in_picture(slot, [width, height])?;
                contents.fill_in(slot, "out_width", out_width)?;
                contents.fill_in(slot, "out_height", out_height)?;
                knows_stride |= contents.fill_in(slot, "stride", stride)?;
                for name in ["frame", "time"] {
                    if contents.fill_in(slot, name, 0)? {
                        let layout = slot.block.find(name).map_err(Failure::usage)?.layout;
                        clocks.push((at, name, matches!(layout, Layout::Scalar(Scalar::Float { .. }))));
                    }
                }
                if let unset @ [_, ..] = &contents.unset(slot)[..] {
                    note(format_args!("left at zero in {}: {}", slot.name, unset.join(", ")));
                }
            }
            let bytes = &contents.data.bytes;
            buffers.push(if slot.role == Role::Push {
                kernel.set_bytes(0, &bytes[..bytes.len().min(slot.block.size() as usize)])?;
                None
            } else if at == design.target || Some(at) == design.source {
                None
            } else {
                let size = contents.data.extent.size.max(slot.elements.fixed_size().unwrap_or(0)) as usize;
                let buffer = if slot.role == Role::Uniform { device.host_buffer(size) } else { device.buffer(size) }?;
                buffer.write(0, bytes)?;
                bind(&mut kernel, slot, (&buffer).into())?;
                Some(buffer)
            });
        }
        Ok(Self { design, module, kernel, buffers, clocks, knows_stride })
    }

    pub fn design(&self) -> &Design {
        &self.design
    }

    /// Sets the kernel up for a frame. The last one must be done.
    pub fn prepare(&mut self, frame: &Frame, source: Slice, target: Slice) -> Result<()> {
        let Design { shader, contents, .. } = &mut self.design;
        for &(at, name, is_float) in &self.clocks {
            let value = match name {
                "frame" => frame.number.to_string(),
                _ if is_float => (frame.time_ns as f64 / 1e9).to_string(),
                _ => (frame.time_ns / 1_000_000_000).to_string(),
            };
            let bytes = &mut contents[at].data.bytes;
            shader.slots[at].block.set(name, &[&value], bytes).map_err(|error| Failure::other(error).about(name))?;
            match &self.buffers[at] {
                Some(buffer) => buffer.write(0, bytes)?,
                None => _ = self.kernel.set_bytes(0, bytes)?,
            }
        }
        self.design.source().map_or(Ok(()), |slot| bind(&mut self.kernel, slot, source))?;
        bind(&mut self.kernel, self.design.target(), target)
    }

    /// See [`coverage::stores_are_fixed`].
    pub fn stores_are_fixed(&self) -> bool {
        let Design { shader, source, target, .. } = &self.design;
        let clock = |&(at, name, _): &(usize, &str, bool)| {
            let (slot, member) = (&shader.slots[at], shader.slots[at].block.find(name).ok()?);
            Some(Clock { buffer: (slot.role != Role::Push).then_some(at), offset: member.offset })
        };
        let clocks = Vec::from_iter(self.clocks.iter().filter_map(clock));
        let program = Module::parse(&shader.spirv).and_then(|module| module.specialize(&shader.specialization));
        program.is_ok_and(|program| coverage::stores_are_fixed(&program, &shader.entry, *source, *target, &clocks))
    }

    /// What the shader has printed, and what `check` has found.
    pub fn log(&self) -> String {
        self.module.log().unwrap_or_default()
    }
}

fn bind(kernel: &mut Kernel, slot: &Slot, slice: Slice) -> Result<()> {
    let bound = match (slot.place, slot.element) {
        (Some(place), None) => kernel.bind(place, slice),
        _ => kernel.bind(slot.name.as_str(), slice),
    };
    Ok(bound.map(drop)?)
}

fn compile(device: &Device, shader: &Shader) -> Result<(gpufs_api::Shader, Kernel)> {
    let refusal = |error: gpufs_api::Error| match error.kind() {
        ErrorKind::InvalidInput => Failure::refused(error).about(&shader.name),
        _ => error.into(),
    };
    let mut module = device.shader(&shader.spirv).map_err(refusal)?;
    let constants = Module::parse(&shader.spirv).and_then(|parsed| parsed.constants()).map_err(Failure::refused)?;
    for constant in constants {
        let Some(&bits) = shader.specialization.get(&constant.id) else { continue };
        let id = constant.id.to_string();
        match constant.scalar {
            Scalar::Float { .. } => module.specialize(&id, constant.scalar.to_f64(bits)),
            Scalar::Signed { .. } => module.specialize(&id, constant.scalar.to_integer(bits) as i64),
            _ => module.specialize(&id, bits),
        }?;
    }
    let kernel = module.kernel(&shader.entry).map_err(refusal)?;
    Ok((module, kernel))
}
