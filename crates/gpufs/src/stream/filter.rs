//! The work on each frame, from a slot of one ring to a slot of the next.

use gpufs_api::{Batch, Buffer, Device, Frame, Queue, Slice};

use super::args::Stream;
use super::convert::{self, Conversion, Pixel};
use super::pixels::Plane;
use super::program::{Design, Program, pixel_of};
use super::video::Video;
use crate::run::failure::{Failure, Result};
use crate::run::job::show_log;

/// A ring's slots end at a multiple of this, and so do the buffers here.
const PAGE: usize = 4096;

/// Any of the steps may be missing. With none, frames are copied.
pub struct Filter {
    queue: Queue,
    batch: Batch,
    input: Vec<Plane>,
    output: Vec<Plane>,
    /// Takes the input's rows, if the next step needs them at another stride.
    rows_in: Option<Stage<Vec<Plane>>>,
    /// Takes the input as pixels.
    unpack: Option<Stage<Conversion>>,
    program: Option<(Program, [u32; 3])>,
    /// Holds the shader's pixels, unless there is no shader.
    pack: Option<Stage<Conversion>>,
    /// Holds the output's rows, if they are packed at another stride.
    rows_out: Option<Stage<Vec<Plane>>>,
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

    fn area(&self) -> Area<'_> {
        Area { buffer: &self.buffer, offset: 0, len: self.len }
    }
}

impl<'a> Area<'a> {
    fn of_slot((buffer, frame): (&'a Buffer<u8>, &Frame), planes: &[Plane]) -> Self {
        Self { buffer, offset: frame.offset, len: planes.last().map_or(0, |last| last.end() as usize) }
    }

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

fn copy_rows(batch: &mut Batch, (from, old): (Area, &[Plane]), (to, new): (Area, &[Plane])) -> Result<()> {
    for (old, new) in old.iter().zip(new) {
        for row in 0..old.rows {
            let source = from.part(old.offset + row * old.stride, old.row_bytes)?;
            batch.copy(source, to.part(new.offset + row * new.stride, old.row_bytes)?)?;
        }
    }
    Ok(())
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
        let unpack = before.map(|pixel| convert::unpack(device, input, pixel, args.matrix)).transpose()?;
        let pack = after.map(|pixel| convert::pack(device, output, pixel, args.matrix)).transpose()?;
        let taken = match (&unpack, &program) {
            (Some(unpack), _) => unpack.planes.clone(),
            (None, Some((own, _))) if own.knows_stride && !is_in_place => input.planes(),
            _ => input.unpadded().planes(),
        };
        let made = pack.as_ref().map_or_else(|| output.planes(), |pack| pack.planes.clone());
        let rows = |own: Vec<Plane>, video: &Video| {
            let len = own.last().map_or(0, |last| last.end() as usize);
            (own != video.planes()).then(|| Stage::new(device, own, len)).transpose()
        };
        let held = if program.is_some() { target_bytes } else { 0 };
        Ok(Self {
            queue: device.queue()?,
            batch: Batch::new(),
            input: input.planes(),
            output: output.planes(),
            rows_in: rows(taken, input)?,
            unpack: unpack.map(|unpack| Stage::new(device, unpack, source_bytes)).transpose()?,
            pack: pack.map(|pack| Stage::new(device, pack, held)).transpose()?,
            rows_out: rows(made, output)?,
            program,
        })
    }

    /// Has the device touch the slots, which would otherwise slow the first frames with page faults.
    pub fn warm(&mut self, slots: &Buffer<u8>) -> Result<()> {
        Ok(self.queue.run(self.batch.clear().fill(slots.slice(PAGE..)?, 0)?)?)
    }

    /// Returns when `to` holds the result.
    pub fn run(&mut self, from: (&Buffer<u8>, &Frame), to: (&Buffer<u8>, &Frame)) -> Result<()> {
        let batch = self.batch.clear();
        let (mut current, slot) = (Area::of_slot(from, &self.input), Area::of_slot(to, &self.output));
        if let Some(rows) = &self.rows_in {
            copy_rows(batch, (current, &self.input), (rows.area(), &rows.work))?;
            current = rows.area();
        }
        let output = self.rows_out.as_ref().map_or(slot, Stage::area);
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
        if let Some(rows) = &self.rows_out {
            copy_rows(batch, (output, &rows.work), (slot, &self.output))?;
        }
        Ok(self.queue.run(batch)?)
    }

    /// Shows what the shader printed, and gives the number of findings.
    pub fn show_log(&self) -> u64 {
        self.program.as_ref().map_or(0, |(program, _)| show_log(&program.log()))
    }
}
