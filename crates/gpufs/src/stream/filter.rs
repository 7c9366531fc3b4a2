//! The work on each frame, from a slot of one ring to a slot of the next.

use gpufs_api::{Batch, Buffer, Device, Frame, Queue, Slice};

use super::args::Stream;
use super::convert::{self, Conversion, Pixel};
use super::program::{Design, Program, pixel_of};
use super::video::Video;
use crate::run::failure::{Failure, Result};
use crate::run::job::show_log;

/// A ring's slots end at a multiple of this, and so do the buffers here.
const PAGE: usize = 4096;

/// Any of the steps may be missing. With none but the last, frames are copied.
pub struct Filter {
    queue: Queue,
    batch: Batch,
    input: Video,
    output_bytes: usize,
    /// Takes the input's rows without their padding.
    tight: Option<Stage<()>>,
    /// Takes the input as pixels.
    unpack: Option<Stage<Conversion>>,
    program: Option<(Program, [u32; 3])>,
    /// Holds the shader's pixels, unless there is no shader.
    pack: Option<Stage<Conversion>>,
}

struct Stage<T> {
    work: T,
    buffer: Buffer<u8>,
    len: usize,
}

/// A frame in a buffer.
#[derive(Clone, Copy)]
struct Area<'a> {
    buffer: &'a Buffer<u8>,
    offset: usize,
    len: usize,
}

impl<T> Stage<T> {
    fn new(device: &Device, work: T, len: usize) -> Result<Self> {
        Ok(Self { work, buffer: device.buffer(len.next_multiple_of(PAGE))?, len })
    }
}

impl<'a> Area<'a> {
    fn part(self, offset: u64, len: u64) -> Result<Slice<'a>> {
        let start = self.offset + offset as usize;
        Ok(self.buffer.slice(start..start + len as usize)?)
    }

    fn exact(self) -> Result<Slice<'a>> {
        self.part(0, self.len as u64)
    }

    /// With all of an element that the frame ends within.
    fn in_elements(self, stride: u64) -> Result<Slice<'a>> {
        self.part(0, (self.len as u64).next_multiple_of(stride).min(self.len.next_multiple_of(PAGE) as u64))
    }
}

impl Conversion {
    fn record(&mut self, batch: &mut Batch, from: Area, to: Area) -> Result<()> {
        self.kernel.bind(0, from.in_elements(4)?)?.bind(1, to.in_elements(4)?)?;
        Ok(batch.dispatch(&self.kernel, self.groups).map(drop)?)
    }
}

impl Filter {
    pub fn new(device: &Device, design: Option<Design>, input: &Video, output: &Video, args: &Stream) -> Result<Self> {
        let (before, after) = match &design {
            Some(design) => (
                design.source().map_or(Ok(None), |slot| pixel_of(slot, input, args.rgba))?,
                pixel_of(design.target(), output, args.rgba)?,
            ),
            None if input.pixels == output.pixels => (None, None),
            None => (Some(Pixel::RGBA), Some(Pixel::RGBA)),
        };
        let bytes = |video: &Video, pixel: Option<Pixel>| match pixel {
            Some(pixel) => video.size[0] as usize * video.size[1] as usize * pixel.bytes(),
            None => video.unpadded().frame_bytes(),
        };
        let (source_bytes, target_bytes) = (bytes(input, before), bytes(output, after));
        let is_in_place = design.as_ref().is_some_and(Design::is_in_place);
        if is_in_place && source_bytes != target_bytes {
            let message = format!("a shader with one array works in place, so it cannot make {output} of {input}");
            return Err(Failure::usage(message));
        }
        let mut program = None;
        if let Some(design) = design {
            let elements = (target_bytes as u64).div_ceil(design.target().elements.stride);
            let made = Program::new(device, design, input, output)?;
            let groups = match made.kernel.workgroup_size() {
                [x, 1, _] => [elements.div_ceil(x.into()) as u32, 1, 1],
                [x, y, _] => [output.size[0].div_ceil(x), output.size[1].div_ceil(y), 1],
            };
            program = Some((made, args.groups.unwrap_or(groups)));
        }
        let takes_padding =
            before.is_some() || program.as_ref().is_some_and(|(own, _)| own.knows_stride && !is_in_place);
        let unpack = |pixel| Stage::new(device, convert::unpack(device, input, pixel, args.matrix)?, source_bytes);
        let held = if program.is_some() { target_bytes } else { 0 };
        let pack = |pixel| Stage::new(device, convert::pack(device, output, pixel, args.matrix)?, held);
        Ok(Self {
            queue: device.queue()?,
            batch: Batch::new(),
            input: input.clone(),
            output_bytes: output.frame_bytes(),
            tight: (input.stride > 0 && !takes_padding).then(|| Stage::new(device, (), source_bytes)).transpose()?,
            unpack: before.map(unpack).transpose()?,
            pack: after.map(pack).transpose()?,
            program,
        })
    }

    /// Returns when `to` holds the result.
    pub fn run(&mut self, from: (&Buffer<u8>, &Frame), to: (&Buffer<u8>, &Frame)) -> Result<()> {
        let batch = self.batch.clear();
        let mut current = Area { buffer: from.0, offset: from.1.offset, len: self.input.frame_bytes() };
        let output = Area { buffer: to.0, offset: to.1.offset, len: self.output_bytes };
        if let Some(Stage { buffer, len, .. }) = &self.tight {
            let tight = Area { buffer, offset: 0, len: *len };
            for (padded, plain) in self.input.planes().into_iter().zip(self.input.unpadded().planes()) {
                for row in 0..plain.rows {
                    let from = current.part(padded.offset + row * padded.stride, plain.row_bytes)?;
                    batch.overlap().copy(from, tight.part(plain.offset + row * plain.stride, plain.row_bytes)?)?;
                }
            }
            current = tight;
        }
        if let Some(Stage { work, buffer, len }) = &mut self.unpack {
            let pixels = Area { buffer, offset: 0, len: *len };
            work.record(batch, current, pixels)?;
            current = pixels;
        }
        let (pack, target) = match &mut self.pack {
            Some(Stage { work, buffer, len }) => (Some(work), Area { buffer, offset: 0, len: *len }),
            None => (None, output),
        };
        if let Some((program, groups)) = &mut self.program {
            let design = program.design();
            if design.is_in_place() {
                batch.copy(current.exact()?, target.exact()?)?;
            }
            let source = current.in_elements(design.source().map_or(1, |slot| slot.elements.stride))?;
            program.prepare(from.1, source, target.in_elements(design.target().elements.stride)?)?;
            batch.dispatch(&program.kernel, *groups)?;
            current = target;
        } else if pack.is_none() {
            batch.copy(current.exact()?, output.exact()?)?;
        }
        pack.map_or(Ok(()), |pack| pack.record(batch, current, output))?;
        Ok(self.queue.run(batch)?)
    }

    /// Shows what the shader printed, and gives the number of findings.
    pub fn show_log(&self) -> u64 {
        self.program.as_ref().map_or(0, |(program, _)| show_log(&program.log()))
    }
}
