//! The work on each frame, from a slot of one ring to a slot of the next.

use gpufs_library::binder::Grid;
use gpufs_library::{Batch, Buffer, Device, Frame, Queue, Slice};

use super::args::Stream;
use super::coding::FieldOrder;
use super::convert::{ALPHA, Conversion, OLD_FRAME, Pixel};
use super::coverage;
use super::image::Frames;
use super::pack::{Kept, pack};
use super::pixels::{Plane, end_of};
use super::program::{Plan, Program, element_bytes, pixel_of};
use super::unpack::unpack;
use super::video::Video;
use crate::run::failure::{Failure, Result};
use crate::run::job::show_log;

/// A ring's slots end at a multiple of this, and so do the buffers here.
const PAGE: usize = 4096;
/// A smaller output is cleared for every frame without asking whether it needs to be.
const WORTH_A_TRIAL: usize = 1 << 20;

/// Any of the steps may be missing. With none, frames are copied.
pub struct Filter {
    queue: Queue,
    batch: Batch,
    input: Vec<Plane>,
    output: Vec<Plane>,
    /// Of the input and of the output.
    field_orders: [FieldOrder; 2],
    /// Takes the input's rows, if the next step needs them at another stride.
    rows_in: Option<Stage<Vec<Plane>>>,
    /// Takes the input as pixels.
    unpack: Option<Stage<Conversion>>,
    /// The input's alpha, if the shader's pixels have none and the output has.
    alpha: Option<Stage<()>>,
    start: Start,
    program: Option<Program>,
    /// Holds the shader's pixels, unless there is no shader.
    pack: Option<Stage<Conversion>>,
    /// Holds the output's rows, if they are packed at another stride.
    rows_out: Option<Stage<Vec<Plane>>>,
}

/// What the shader's output holds before it runs.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Zeroes,
    Input,
    /// An older frame, all of which it is known to overwrite.
    Anything,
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
        Self { buffer, offset: frame.offset, len: end_of(planes) }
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
        self.part(0, self.len_in_elements(stride))
    }

    fn len_in_elements(self, stride: u64) -> u64 {
        (self.len as u64).next_multiple_of(stride).min(self.len.next_multiple_of(PAGE) as u64)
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
    /// `extra` gives the buffer for each of its other bindings.
    fn record<'a>(
        &mut self,
        batch: &mut Batch,
        [from, to]: [Area; 2],
        extra: impl Fn(u32) -> Area<'a>,
        is_interlaced: bool,
    ) -> Result<()> {
        self.kernel.bind(0, from.in_elements(4)?)?.bind(1, to.in_elements(4)?)?;
        if let Some((index, texture)) = self.image {
            self.kernel.describe_nth(index, |descriptor| descriptor.image = Some(texture.into()));
        }
        for &binding in &self.extras {
            self.kernel.bind(binding, extra(binding).in_elements(4)?)?;
        }
        self.kernel.set("interlaced", u32::from(is_interlaced))?;
        Ok(batch.dispatch(&self.kernel, self.groups).map(drop)?)
    }
}

/// What the shader's output must start as, so that no older frame shows where it writes nothing.
fn start_of(
    device: &Device,
    program: &mut Program,
    [source_bytes, target_bytes]: [usize; 2],
    pixel: Option<Pixel>,
) -> Start {
    let is_checker = device.capabilities().backend_type == gpufs_wire::BackendType::Checker;
    if program.plan.is_in_place() {
        return Start::Input;
    } else if target_bytes < WORTH_A_TRIAL || is_checker || !program.stores_are_fixed() {
        return Start::Zeroes;
    }
    let mut trial = || {
        let (source, target) = (Stage::new(device, (), source_bytes)?, Stage::new(device, (), target_bytes)?);
        let (queue, target) = (device.queue()?, target.area());
        let run_over = |pattern| {
            let mut batch = Batch::new();
            batch.fill(target.in_elements(4)?, pattern)?;
            dispatch(&mut batch, program, &Frame::default(), [source.area(), target])?;
            queue.run(&batch)?;
            let mut bytes = vec![0; target.len];
            target.buffer.read(0, &mut bytes)?;
            Ok(bytes)
        };
        coverage::writes_everything(run_over, pixel)
    };
    // A device with no room for the trial may still have enough for the stream.
    if trial().unwrap_or(false) { Start::Anything } else { Start::Zeroes }
}

fn dispatch(batch: &mut Batch, program: &mut Program, frame: &Frame, [source, target]: [Area; 2]) -> Result<()> {
    let plan = &program.plan;
    let source = source.in_elements(plan.source().map_or(1, element_bytes))?;
    let target = target.in_elements(element_bytes(plan.target()))?;
    program.record(batch, frame, source, target)
}

impl Filter {
    pub fn new(device: &Device, plan: Option<Plan>, input: &Video, output: &Video, args: &Stream) -> Result<Self> {
        let frames = Frames::on(device, [input, output]);
        let (before, after) = match &plan {
            Some(plan) => (
                plan.source().map_or(Ok(None), |slot| pixel_of(slot, input, args.rgba, frames))?,
                pixel_of(plan.target(), output, args.rgba, frames)?,
            ),
            None if input.pixels == output.pixels => (None, None),
            None => (Some(Pixel::RGBA), Some(Pixel::RGBA)),
        };
        let bytes = |video: &Video, pixel: Option<Pixel>| match pixel {
            Some(pixel) => video.size[0] as usize * video.size[1] as usize * pixel.bytes(),
            None => video.unpadded().frame_bytes(),
        };
        let (source_bytes, target_bytes) = (bytes(input, before), bytes(output, after));
        let has_image = plan.as_ref().and_then(Plan::source).is_some_and(|slot| slot.image.is_some());
        let is_in_place = plan.as_ref().is_some_and(Plan::is_in_place);
        if is_in_place && (source_bytes != target_bytes || has_image && input.size != output.size) {
            let message =
                format!("a shader with one array or image works in place, so it cannot make {output} of {input}");
            return Err(Failure::usage(message));
        }
        let mut program = None;
        if let Some(plan) = plan {
            let grid =
                args.groups.map_or_else(|| plan.default_grid(output, target_bytes), |it| Ok(Grid::Workgroups(it)))?;
            program = Some(Program::new(device, plan, grid, [input, output], args)?);
        }
        let is_aligned = input.size == output.size;
        let is_alike = is_aligned && input.pixels == output.pixels;
        let kept = Kept {
            alpha: is_aligned
                && input.pixels.has_alpha()
                && output.pixels.has_alpha()
                && [before, after].iter().all(|pixel| pixel.is_some_and(|pixel| !pixel.has_alpha())),
            frame: (is_alike && before.is_some()).then_some(input),
            unchanged: before.filter(|&before| {
                let is_comparable = before == Pixel::Packed
                    || has_image
                        && input.pixels.depth <= 8
                        && matches!(before, Pixel::Halves | Pixel::Fixed | Pixel::RGBA);
                is_comparable && after == Some(Pixel::Packed) && input.field_order == output.field_order
            }),
        };
        let unpack = before.map(|pixel| unpack(device, input, pixel, kept.alpha)).transpose()?;
        let pack = after.map(|pixel| pack(device, output, pixel, kept)).transpose()?;
        let taken = match (&unpack, &program) {
            (Some(unpack), _) => unpack.planes.clone(),
            (None, Some(own)) if own.knows_stride && !is_in_place && !has_image => input.planes(),
            _ => input.unpadded().planes(),
        };
        let made = pack.as_ref().map_or_else(|| output.planes(), |pack| pack.planes.clone());
        let rows = |own: Vec<Plane>, video: &Video| {
            let len = end_of(&own);
            (own != video.planes()).then(|| Stage::new(device, own, len)).transpose()
        };
        let taken_bytes = if before.is_some() { source_bytes } else { end_of(&taken) };
        let start = match &mut program {
            Some(own) if is_alike && taken_bytes == target_bytes && own.plan.skips_floats_of(output) => Start::Input,
            Some(program) => start_of(device, program, [taken_bytes, target_bytes], after),
            None => Start::Anything,
        };
        let held = if program.is_some() { target_bytes } else { 0 };
        let alpha_bytes = bytes(input, Some(Pixel::Floats { channels: 1, words: 1 }));
        Ok(Self {
            queue: device.queue()?,
            batch: Batch::new(),
            input: input.planes(),
            output: output.planes(),
            field_orders: [input.field_order, output.field_order],
            alpha: kept.alpha.then(|| Stage::new(device, (), alpha_bytes)).transpose()?,
            start,
            rows_in: rows(taken, input)?,
            unpack: unpack.map(|unpack| Stage::new(device, unpack, source_bytes)).transpose()?,
            pack: pack.map(|pack| Stage::new(device, pack, held)).transpose()?,
            rows_out: rows(made, output)?,
            program,
        })
    }

    /// Whether the output is made of pixels, and not of bytes that a shader wrote.
    pub fn converts(&self) -> bool {
        self.pack.is_some()
    }

    /// That of the frame that is made of this one.
    pub fn interlacing(&self, frame: &Frame) -> [u8; 3] {
        if self.field_orders[0] == self.field_orders[1] { frame.interlacing } else { [0; 3] }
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
        let [is_interlaced, stays_interlaced] = self.field_orders.map(|order| order.splits_chroma_of(from.1));
        let (frame, alpha) = (current, self.alpha.as_ref().map_or(current, Stage::area));
        if let Some(Stage { work, buffer, len }) = &mut self.unpack {
            current = Area { buffer, offset: 0, len: *len };
            work.record(batch, [frame, current], |_| alpha, is_interlaced)?;
        }
        let source = current;
        let (pack, target) = match &mut self.pack {
            Some(Stage { work, buffer, len }) => (Some(work), Area { buffer, offset: 0, len: *len }),
            None => (None, output),
        };
        if let Some(program) = &mut self.program {
            match self.start {
                Start::Zeroes => _ = batch.fill(target.in_elements(4)?, 0)?,
                Start::Input => {
                    // The last element may reach past the frame, and the shader may move what lies there.
                    let (end, stride) = (target.len as u64 / 4 * 4, element_bytes(program.plan.target()));
                    let rest = target.len_in_elements(stride).next_multiple_of(4) - end;
                    if rest > 0 {
                        batch.fill(target.part(end, rest)?, 0)?;
                    }
                    batch.copy(source.exact()?, target.exact()?)?;
                }
                Start::Anything => {}
            }
            dispatch(batch, program, from.1, [source, target])?;
            current = target;
        } else if pack.is_none() {
            batch.copy(current.exact()?, output.exact()?)?;
        }
        let extra = |binding| match binding {
            ALPHA => alpha,
            OLD_FRAME => frame,
            _ => source,
        };
        pack.map_or(Ok(()), |pack| pack.record(batch, [current, output], extra, stays_interlaced))?;
        if let Some(rows) = &self.rows_out {
            copy_rows(batch, (output, &rows.work), (slot, &self.output))?;
        }
        Ok(self.queue.run(batch)?)
    }

    /// Shows what the shader printed, and gives the number of findings.
    pub fn show_log(&self) -> u64 {
        self.program.as_ref().map_or(0, |program| show_log(&program.kernel.log().unwrap_or_default()))
    }
}
