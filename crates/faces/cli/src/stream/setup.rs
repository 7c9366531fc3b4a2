//! From a command line to the stages of a stream, joined by rings.
//!
//! Another process's ring is joined last, since its writer starts then. So a chain starts when all of it is ready.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpufs_library::{BusAddress, Device, FrameFormat, Options};

use super::args::{End, Stream};
use super::control::{Control, Flow, Halt};
use super::filter::Filter;
use super::link::{self, Inlet, Outlet};
use super::pipe;
use super::pixels::Model;
use super::program::Plan;
use super::surface::Surface;
use super::video::Video;
use crate::place::Place;
use crate::run::failure::{Failure, Result, counted};
use crate::run::files::Destination;
use crate::run::{is_standard, job};

/// The work of one thread.
pub type Stage = Box<dyn FnOnce(&Control) -> Flow + Send>;

/// A stage that is still to be given a ring to read.
type Reader = Box<dyn FnOnce(Inlet, &Control) -> Flow + Send>;

enum Source {
    Pipe(pipe::Input),
    Surface(Box<Surface>),
    Ring(Place, (BusAddress, FrameFormat)),
}

impl Stream {
    /// Finds what is wrong with the flags alone.
    pub(super) fn check(&self) -> Result<()> {
        let is_stdio = |end: &End| matches!(end, End::File { path, .. } if is_standard(path));
        let files = self.bound.iter().map(|input| &input.path).chain(&self.shader);
        Err(Failure::usage(match (&self.input, &self.output) {
            (input, _) if files.filter(|path| is_standard(path)).count() + usize::from(is_stdio(input)) > 1 => {
                "standard input (-) can be only one of the frames, the shader and the files"
            }
            (_, output) if is_stdio(output) && io::stdout().is_terminal() => {
                "frames would garble the terminal; pipe them to a player, or add -o TO"
            }
            (_, End::Ring(Place::Address(_))) => "the output makes its ring, so it takes a name, not an address",
            (End::Ring(from), End::Ring(to)) if from == to => "the input and the output are the same ring",
            (_, End::File { .. } | End::Bus { .. }) if !self.guests.is_empty() => "--share needs -o ring:NAME",
            (_, End::Ring(_) | End::Bus { .. }) if self.y4m => "--y4m is for pipes and files",
            (_, End::File { is_raw: true, .. }) if self.y4m => "--y4m and -o raw:FILE contradict each other",
            (_, End::File { path, is_raw: false }) => return pipe::check_output_name(path),
            _ => return Ok(()),
        }))
    }

    /// Where a file or a pipe of frames will go. It is none of the files that are read.
    fn destination(&self, path: &Path, shader_files: &[PathBuf]) -> Result<Destination> {
        let destination = Destination::check(path)?;
        if let End::File { path, .. } = &self.input {
            destination.spare(path, "the input")?;
        }
        shader_files.iter().try_for_each(|file| destination.spare(file, "the shader"))?;
        self.bound.iter().try_for_each(|bound| destination.spare(&bound.path, "a file of --bind"))?;
        Ok(destination)
    }

    /// With the file or the pipe that they write, which is to be closed when they have all stopped.
    pub(super) fn stages(&self, plan: Option<Plan>) -> Flow<(Vec<Stage>, Option<Arc<pipe::Output>>)> {
        let device = &self.device()?;
        let shader_files = plan.as_ref().map_or_else(Vec::new, |plan| plan.files.clone());
        let (source, input) = self.source(device)?;
        let mut output = input.in_format(self.out_format.as_ref().unwrap_or(&input.pixels));
        output.size = self.out_size.unwrap_or(input.size);
        output.field_order = self.out_field_order.unwrap_or(input.field_order);
        let (mut output, limit) = (output.checked()?, self.frames.unwrap_or(u64::MAX));
        // Frames need a ring of ours to be dropped at, and cannot stay in one ring to be in another.
        let relays = matches!(source, Source::Ring(..)) && (self.drop || matches!(self.output, End::Ring(_)));
        let filter = (plan.is_some() || input != output || relays)
            .then(|| Filter::new(device, plan, &input, &output, self))
            .transpose()?;
        // A shader that scales the frame's own bytes leaves them in the matrix that they had.
        if filter.as_ref().is_some_and(|filter| !filter.converts())
            && [input.pixels.model, output.pixels.model] == [Model::Yuv; 2]
            && input.matrix() != output.matrix()
        {
            output.matrix = Some(input.matrix());
        }

        // From the last stage back to the first.
        let mut stages = Vec::new();
        let (sink, file) = self.sink(device, &source, &output, &shader_files)?;
        let mut feed = |next: Next, video: &Video| match next {
            Next::Outlet(outlet) => Ok::<_, Failure>(*outlet),
            Next::Reader(reader) => {
                let (outlet, inlet) = link::private(device, &video.for_ring(self.slots))?;
                stages.push(Box::new(move |control: &Control| reader(inlet, control)) as Stage);
                Ok(outlet)
            }
        };
        let next = match filter {
            Some(mut filter) => {
                let mut outlet = feed(sink, &output)?;
                filter.warm(outlet.buffer()?).map_err(|failure| outlet.explain(failure))?;
                outlet.drops = self.drop && matches!(source, Source::Ring(..));
                let video = input.clone();
                Next::Reader(Box::new(move |inlet, control| relay(inlet, filter, &outlet, &video, control)))
            }
            None => sink,
        };
        let first: Stage = match (source, next) {
            (Source::Ring(place, found), Next::Reader(reader)) => {
                let inlet = Inlet::join(device, &place, &found, limit)?;
                Box::new(move |control| reader(inlet, control))
            }
            (source, next) => {
                let mut outlet = feed(next, &input)?;
                outlet.drops = self.drop;
                // Whatever ends the input, the whole frames before it make a stream.
                Box::new(move |control| {
                    let captured = match source {
                        Source::Pipe(mut pipe) => pipe.capture(&input, limit, &outlet, control),
                        Source::Surface(surface) => surface.capture(&input, limit, &outlet, control),
                        Source::Ring(..) => unreachable!("a filter relays from a ring to a ring"),
                    };
                    captured.and(outlet.finish())
                })
            }
        };
        stages.push(first);
        Ok((stages, file))
    }

    fn device(&self) -> Result<Device> {
        let is_private = matches!((&self.input, &self.output), (End::File { .. }, End::File { .. }));
        let options = match self.connection.remote.address().map_err(Failure::usage)? {
            None if !is_private => Options::shared(),
            _ => self.connection.options().map_err(Failure::usage)?,
        };
        job::open(&options.device(self.connection.device()))
    }

    fn source(&self, device: &Device) -> Flow<(Source, Video)> {
        Ok(match &self.input {
            End::File { path, is_raw } => {
                let raw_bytes = self.video(None).map_or(0, |video| video.frame_bytes());
                let (pipe, said) = pipe::Input::open(path, *is_raw, raw_bytes)?;
                if pipe.is_empty() && (self.size.is_none() || self.format.is_none()) {
                    return Err(Failure::other("the input is empty").into());
                }
                (Source::Pipe(pipe), self.video(said)?)
            }
            End::Ring(place) => {
                let about = |failure: Failure| failure.about(format_args!("ring {place}"));
                let (address, format) = link::find_ring(device, place).map_err(about)?;
                let said = Video::from_ring(&format).map_err(about)?;
                (Source::Ring(place.clone(), (address, format)), self.video(Some(said))?)
            }
            End::Bus { surface, credit } => {
                let video = self.video(None)?;
                (Source::Surface(Surface::open(device, surface, credit.as_ref(), &video)?.into()), video)
            }
        })
    }

    /// From what the input says of itself, and the flags.
    fn video(&self, said: Option<Video>) -> Result<Video> {
        let video = match (said, self.size, self.format.clone()) {
            (Some(said), size, format) => {
                if size.is_some_and(|size| size != said.size) || format.is_some_and(|format| format != said.pixels) {
                    let remedy = "--size and --format describe raw input, and --out-size and --out-format the output";
                    return Err(Failure::usage(format!("the input says that it is {said}; {remedy}")));
                }
                said
            }
            (None, Some(size), Some(pixels)) => Video::raw(pixels, size),
            _ => return Err(Failure::usage(format!("the input is {}", pipe::NEEDS_FLAGS))),
        };
        let (rate, field_order) = (self.rate.unwrap_or(video.rate), self.field_order.unwrap_or(video.field_order));
        Video { rate, field_order, matrix: self.matrix.or(video.matrix), ..video }.checked()
    }

    fn sink(&self, device: &Device, source: &Source, video: &Video, shader_files: &[PathBuf]) -> Result<Sink> {
        let mut file = None;
        let next = match &self.output {
            End::File { path, is_raw } => {
                let header = if self.raw || *is_raw { None } else { self.header(path, video)? };
                let header = header.map(|ours| match source {
                    Source::Pipe(input) if self.rate.is_none() => input.spelling_of(ours),
                    _ => ours,
                });
                let (output, video) =
                    (pipe::Output::create(self.destination(path, shader_files)?, header)?, video.clone());
                let output = file.insert(Arc::new(output)).clone();
                Next::Reader(Box::new(move |mut inlet, control| output.deliver(&video, &mut inlet, control)))
            }
            End::Ring(name) => {
                let video = Video { tags: video.tags.clone().filter(|_| !self.raw), ..video.clone() };
                Next::Outlet(
                    Outlet::offer(device, &name.to_string(), &video.for_ring(self.slots), &self.guests)?.into(),
                )
            }
            End::Bus { surface, credit } => {
                let surface = Surface::open(device, surface, credit.as_ref(), video)?;
                Next::Reader(Box::new(move |mut inlet, control| surface.deliver(&mut inlet, control)))
            }
        };
        Ok((next, file))
    }

    /// The output's Y4M header, unless it is to be raw.
    fn header(&self, path: &Path, video: &Video) -> Result<Option<String>> {
        let is_named_y4m = path.extension().map(|extension| extension.eq_ignore_ascii_case("y4m"));
        if self.y4m || is_named_y4m == Some(true) {
            let cannot = || Failure::usage(format!("Y4M cannot hold {}; add --out-format yuv444p", video.pixels));
            return video.y4m_header().map(Some).ok_or_else(cannot);
        }
        Ok(video.y4m_header().filter(|_| is_named_y4m.is_none() && video.tags.is_some()))
    }
}

/// With the file or the pipe that it writes, if it is one.
type Sink = (Next, Option<Arc<pipe::Output>>);

/// What takes a stage's frames.
enum Next {
    /// Another process's ring.
    Outlet(Box<Outlet>),
    Reader(Reader),
}

/// If the input's writer dies, the output is not finished either, so that the news goes down the chain.
fn relay(mut inlet: Inlet, mut filter: Filter, outlet: &Outlet, video: &Video, control: &Control) -> Flow {
    let mut work = || {
        while let Some(mut frame) = inlet.next(control, || outlet.buffer().map(drop))? {
            if frame.time_ns == 0 {
                frame.time_ns = video.time_ns(frame.number);
            }
            if let Some(mut made) = outlet.acquire(control)? {
                let done = filter.run((inlet.reader.buffer(), &frame), (outlet.buffer()?, &made));
                done.map_err(|failure| outlet.explain(failure))?;
                (made.number, made.time_ns, made.captured_ns) = (frame.number, frame.time_ns, frame.captured_ns);
                made.interlacing = filter.interlacing(&frame);
                outlet.publish(&made, control)?;
            }
            inlet.reader.release()?;
        }
        outlet.finish()
    };
    let summary = |count| format!("the shader has {}", counted(count, "finding"));
    match (work(), filter.show_log()) {
        (Err(Halt::Failed(failure)), findings) => Err(failure.summarize(findings, summary).into()),
        (outcome, _) => outcome,
    }
}
