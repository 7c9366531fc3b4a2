//! Telling whether a frame was overwritten while it was read from a plain buffer, whose writer nothing holds back.
//!
//! A marker says only that a frame is complete, and not that the next has been begun. Our own sink says that too, in a
//! named buffer. Any other writer is caught by reading the frame twice.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::{Duration, Instant};

use gpufs_library::{Buffer, Device, Result};

/// About the longest that a busy machine keeps a writer from its core.
const LONGEST_PAUSE: Duration = Duration::from_millis(8);

fn name(frames: &Buffer<u8>) -> String {
    format!("stream.begun.{:x}", frames.bus_address().marker)
}

/// A buffer for the count of the frames that a sink has begun to write. There is none if another sink has the name.
pub fn announce(device: &Device, frames: &Buffer<u8>) -> Option<Buffer<i64>> {
    let begun = device.host_buffer(1).ok()?;
    begun.write(0, &[i64::MIN]).and_then(|()| begun.set_name(&name(frames))).ok().map(|()| begun)
}

pub struct Watch<'a> {
    device: &'a Device,
    frames: &'a Buffer<u8>,
    len: usize,
    readings: [Vec<u8>; 2],
    /// A window on what a sink has announced.
    begun: Option<Buffer<i64>>,
    /// The last count, and when it was seen.
    last: Option<(i64, Instant)>,
}

impl<'a> Watch<'a> {
    pub fn new(device: &'a Device, frames: &'a Buffer<u8>, len: usize) -> Self {
        Self { device, frames, len, readings: Default::default(), begun: None, last: None }
    }

    /// What `read` has read.
    pub fn frame(&self) -> &[u8] {
        &self.readings[0]
    }

    /// Reads the frame that the marker has just counted, and returns whether it is whole.
    pub fn read(&mut self, count: i64) -> Result<bool> {
        let pause = self.pause(count);
        self.take(0)?;
        // A sink that has announced less did not write this frame.
        let stood_still = match self.begun().filter(|&begun| begun >= count) {
            Some(begun) => begun == count,
            None => {
                // It may be this very thread that has taken the core from a writer in the middle of a frame.
                std::thread::sleep(pause);
                self.take(1)?;
                self.readings[0] == self.readings[1]
            }
        };
        Ok(stood_still && self.frames.marker()?.get()? == count)
    }

    /// A quarter of the time between frames, so that a steady writer's next frame does not fall into it.
    fn pause(&mut self, count: i64) -> Duration {
        let Some((earlier, then)) = self.last.replace((count, Instant::now())) else { return LONGEST_PAUSE / 4 };
        LONGEST_PAUSE.min(then.elapsed().div_f64(4.0 * count.abs_diff(earlier).max(1) as f64))
    }

    fn take(&mut self, index: usize) -> Result<()> {
        self.readings[index].resize(self.len, 0);
        self.frames.read(0, &mut self.readings[index])?;
        // The reading must be over before any count is read.
        fence(SeqCst);
        Ok(())
    }

    /// Sinks come and go, so this looks for one at each frame.
    fn begun(&mut self) -> Option<i64> {
        let (address, mut count) = (self.device.lookup(&name(self.frames)).ok()?, [0]);
        if self.begun.as_ref().is_none_or(|known| known.bus_address() != address) {
            self.begun = self.device.window(address).ok();
        }
        self.begun.as_ref()?.read(0, &mut count).ok().map(|()| count[0])
    }
}
