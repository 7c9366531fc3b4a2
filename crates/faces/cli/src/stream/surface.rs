//! Frames from and to one plain buffer on the bus, as DirectGMA programs pass them.
//!
//! Its marker counts the frames that have been written. A second buffer's marker may count those that have been read.

use gpufs_library::{Batch, Buffer, Condition, Device, Error, ErrorKind, Marker, Queue};

use super::control::{Control, Flow, Halt, TICK};
use super::link::{Inlet, Outlet, find_buffer, unless};
use super::tearing::{self, Watch};
use super::video::Video;
use crate::place::Place;
use crate::run::failure::{Failure, Result};

pub struct Surface {
    device: Device,
    name: String,
    window: Buffer<u8>,
    written: Marker,
    credit: Option<Marker>,
    queue: Queue,
    len: usize,
}

impl Surface {
    pub fn open(device: &Device, place: &Place, credit: Option<&Place>, video: &Video) -> Result<Self> {
        let window = |place| {
            let window = device.window::<u8>(find_buffer(device, place)?);
            window.map_err(|error| Failure::from(error).about(format_args!("buffer {place}")))
        };
        let (name, len, credit) = (format!("buffer {place}"), video.frame_bytes(), credit.map(window).transpose()?);
        let window = window(place)?;
        if window.len() < len {
            return Err(Failure::other(format!("{name} has {} bytes, and {video} needs {len}", window.len())));
        }
        let credit = credit.map(|credit| credit.marker()).transpose()?;
        Ok(Self {
            device: device.clone(),
            name,
            written: window.marker()?,
            window,
            credit,
            queue: device.queue()?,
            len,
        })
    }

    pub fn capture(&self, video: &Video, limit: u64, outlet: &Outlet, control: &Control) -> Flow {
        let left = |error| self.left(error);
        let (mut seen, mut first) = (self.credit.as_ref().map_or(Ok(0), Marker::get).map_err(left)?, None);
        let (mut turns, mut watch) = (0, Watch::new(&self.device, &self.window, self.len));
        while turns < limit {
            let next = Condition::AtLeast(seen.saturating_add(1));
            while unless(ErrorKind::TimedOut, self.written.wait(next, Some(TICK))).map_err(left)?.is_none() {
                outlet.buffer()?;
                if control.interrupted.get().is_some() {
                    return Ok(());
                }
            }
            let count = self.written.get().map_err(left)?;
            let is_whole = self.credit.is_some() || watch.read(count).map_err(left)?;
            if first.is_some() {
                control.dropped_upstream(count.abs_diff(seen).saturating_sub(1));
            }
            let number = count.abs_diff(*first.get_or_insert(count));
            turns += u64::from(is_whole);
            if !is_whole {
                control.dropped_upstream(1);
            } else if let Some(mut frame) = outlet.acquire(control)? {
                match self.credit {
                    Some(_) => self.take(outlet, frame.offset)?,
                    None => {
                        outlet.buffer()?.write(frame.offset, watch.frame()).map_err(|error| outlet.explain(error))?
                    }
                }
                (frame.number, frame.time_ns) = (number, video.time_ns(number));
                outlet.publish(&frame, control)?;
            }
            self.credit.as_ref().map_or(Ok(()), |credit| credit.set(count)).map_err(left)?;
            if count == i64::MAX || control.interrupted.get().is_some() {
                break;
            }
            seen = count;
        }
        Ok(())
    }

    fn take(&self, outlet: &Outlet, offset: usize) -> Flow {
        let slots = outlet.buffer()?;
        let (from, to) = (self.window.slice(..self.len)?, slots.slice(offset..offset + self.len)?);
        if self.queue.run(Batch::new().copy(from, to)?).is_ok() {
            return Ok(());
        }
        // The owner may have gone straight after its last frame, which a mapping still shows.
        let mut bytes = vec![0; self.len];
        self.window.read(0, &mut bytes).map_err(|error| self.left(error))?;
        slots.write(offset, &bytes).map_err(|error| outlet.explain(error))
    }

    pub fn deliver(&self, inlet: &mut Inlet, control: &Control) -> Flow {
        let left = |error| self.left(error);
        let check =
            || unless(ErrorKind::TimedOut, self.written.wait(Condition::Equal(i64::MIN), Some(Default::default())));
        let mut count = self.written.get().map_err(left)?;
        let begun = self.credit.is_none().then(|| tearing::announce(&self.device, &self.window)).flatten();
        while let Some(frame) = inlet.next(control, || check().map(drop).map_err(left))? {
            self.credit.as_ref().map_or(Ok(()), |credit| credit.wait(Condition::AtLeast(count), None)).map_err(left)?;
            count = count.wrapping_add(1);
            begun.as_ref().map_or(Ok(()), |begun| begun.write(0, &[count]))?;
            let (from, mut batch) = (inlet.reader.buffer().slice(frame.offset..frame.offset + self.len)?, Batch::new());
            let copied = self.queue.run(batch.copy(from, self.window.slice(..self.len)?)?);
            copied.map_err(|error| left(check().err().unwrap_or(error)))?;
            self.written.set(count).map_err(left)?;
            control.delivered(&frame);
            inlet.reader.release()?;
        }
        Ok(())
    }

    /// A plain buffer has no other way to end a stream than to leave the bus.
    fn left(&self, error: Error) -> Halt {
        match error.kind() {
            ErrorKind::Gone => Halt::Left(format!("{} has left the bus", self.name)),
            _ => Failure::from(error).about(&self.name).into(),
        }
    }
}
