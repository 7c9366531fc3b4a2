//! The ends of the rings that join a stream's threads to each other, and to other processes.

use std::time::Duration;

use gpufs_library::{Buffer, BusAddress, Device, Error, ErrorKind, Frame, FrameFormat, FrameReader, FrameWriter};

use super::control::{Control, Flow, Halt, TICK};
use crate::place::Place;
use crate::run::failure::{Failure, Kind, Result};
use crate::say;

/// A wait for another process that lasts longer than this is mentioned.
const MENTION_AFTER: Duration = Duration::from_secs(2);

/// Repeats `attempt` until it finds something.
fn retry<T>(what: &str, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start = std::time::Instant::now();
    let mut what = Some(what);
    loop {
        if let Some(found) = attempt()? {
            return Ok(found);
        } else if let Some(what) = what.take_if(|_| start.elapsed() >= MENTION_AFTER) {
            say(format_args!("waiting for {what}"));
        }
        std::thread::sleep(TICK / 10);
    }
}

/// `None` for an error of that kind.
pub fn unless<T>(kind: ErrorKind, result: gpufs_library::Result<T>) -> gpufs_library::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == kind { Ok(None) } else { Err(error) })
}

/// Waits for the name to be given.
pub fn find_buffer(device: &Device, place: &Place) -> Result<BusAddress> {
    match place {
        Place::Address(address) => Ok(*address),
        Place::Name(name) => retry(&format!("buffer {name}"), || Ok(unless(ErrorKind::NotFound, device.lookup(name))?)),
    }
}

/// Waits for a ring that has no reader yet, and does not join it.
pub fn find_ring(device: &Device, place: &Place) -> Result<(BusAddress, FrameFormat)> {
    match place {
        Place::Address(address) => Ok((*address, FrameFormat::of_ring(device, *address)?)),
        Place::Name(name) => retry(&format!("ring {name}"), || {
            Ok(unless(ErrorKind::TimedOut, FrameFormat::lookup(device, name, Some(MENTION_AFTER)))?)
        }),
    }
}

/// A ring within this process has no name, and its other end speaks for itself.
fn halt(name: Option<&str>, error: Error) -> Halt {
    match name {
        Some(name) => Failure::from(error).about(name).into(),
        None if error.kind() == ErrorKind::Gone => Halt::Silent,
        None => error.into(),
    }
}

pub fn private(device: &Device, format: &FrameFormat) -> Result<(Outlet, Inlet)> {
    let writer = FrameWriter::create(device, None, format)?;
    let reader = FrameReader::open_at(device, writer.bus_address())?;
    writer.buffer(None)?;
    Ok((Outlet { writer, name: None, drops: false }, Inlet { reader, name: None, left: u64::MAX, next_number: None }))
}

pub struct Inlet {
    pub reader: FrameReader,
    name: Option<String>,
    /// How many more frames to take.
    left: u64,
    next_number: Option<u64>,
}

impl Inlet {
    /// Joins another process's ring, which must still be as it was found.
    pub fn join(device: &Device, place: &Place, found: &(BusAddress, FrameFormat), limit: u64) -> Result<Self> {
        let name = format!("ring {place}");
        let reader = FrameReader::open_at(device, found.0).map_err(|error| Failure::from(error).about(&name))?;
        if *reader.format() != found.1 {
            return Err(Failure::other("its description has changed").about(name));
        }
        Ok(Self { reader, name: Some(name), left: limit, next_number: None })
    }

    /// `None` at the end. `idle` is called while nothing comes.
    pub fn next(&mut self, control: &Control, idle: impl Fn() -> Flow) -> Flow<Option<Frame>> {
        while self.left > 0 {
            // When the time is up, what the ring holds is still taken.
            let is_ending = self.name.is_some() && control.is_out_of_time();
            if is_ending {
                self.left = self.left.min(self.reader.format().slots.into());
            }
            let acquired = self.reader.acquire(Some(if is_ending { Duration::ZERO } else { TICK }));
            match unless(ErrorKind::TimedOut, acquired).map_err(|error| halt(self.name.as_deref(), error))? {
                Some(frame) => return Ok(frame.inspect(|frame| self.count(frame, control))),
                None if is_ending => break,
                None => idle()?,
            }
        }
        Ok(None)
    }

    fn count(&mut self, frame: &Frame, control: &Control) {
        self.left -= 1;
        if self.name.is_some() {
            control.dropped_upstream(frame.number.saturating_sub(self.next_number.unwrap_or(frame.number)));
            self.next_number = frame.number.checked_add(1);
        }
    }
}

pub struct Outlet {
    writer: FrameWriter,
    name: Option<String>,
    pub drops: bool,
}

impl Outlet {
    /// Makes a ring for another process, and waits until one has joined it.
    pub fn offer(device: &Device, name: &str, format: &FrameFormat, guests: &[String]) -> Result<Self> {
        let (writer, name) = (FrameWriter::create(device, Some(name), format), format!("ring {name}"));
        let about = |error| Failure::from(error).about(&name);
        let writer = writer.map_err(about)?;
        writer.share(&Vec::from_iter(guests.iter().map(String::as_str))).map_err(about)?;
        let joined = || unless(ErrorKind::TimedOut, writer.buffer(Some(TICK)).map(drop)).map_err(about);
        retry(&format!("a reader of {name}"), joined)?;
        Ok(Self { writer, name: Some(name), drops: false })
    }

    /// It fails once the reader has gone.
    pub fn buffer(&self) -> Flow<&Buffer<u8>> {
        self.writer.buffer(None).map_err(|error| self.halt(error))
    }

    /// `None` if the frame is to be dropped, which this counts.
    pub fn acquire(&self, control: &Control) -> Flow<Option<Frame>> {
        let acquired = unless(ErrorKind::TimedOut, self.writer.acquire(self.drops.then_some(Duration::ZERO)));
        if let Ok(None) = acquired {
            control.dropped();
        }
        acquired.map_err(|error| self.halt(error))
    }

    pub fn publish(&self, frame: &Frame, control: &Control) -> Flow {
        self.writer.publish(frame).map_err(|error| self.halt(error))?;
        if self.name.is_some() {
            control.delivered(frame);
        }
        Ok(())
    }

    pub fn finish(&self) -> Flow {
        self.writer.finish(None).map_err(|error| self.halt(error))
    }

    /// Work on a slot fails if the reader has gone, and then that is the cause.
    pub fn explain(&self, halt: impl Into<Halt>) -> Halt {
        match halt.into() {
            finding @ Halt::Failed(Failure { kind: Kind::Finding, .. }) => finding,
            halt => self.buffer().err().unwrap_or(halt),
        }
    }

    fn halt(&self, error: Error) -> Halt {
        halt(self.name.as_deref(), error)
    }
}
