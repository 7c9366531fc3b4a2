//! Writing frames.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;

use gpufs_library::{Buffer, Frame, Shared};
use nix::poll::{PollFd, PollFlags, poll};

use super::{Descriptor, is_passing};
use crate::run::failure::Result;
use crate::run::files::{Destination, Recording, failure};
use crate::stream::control::{Control, Flow, Halt};
use crate::stream::link::Inlet;
use crate::stream::video::Video;

pub struct Output {
    to: Descriptor,
    recording: Recording,
    /// If a write has failed, where the last whole frame ends.
    whole_bytes: OnceLock<u64>,
    /// The Y4M header, unless frames are raw.
    header: Option<String>,
}

impl Output {
    pub fn create(destination: Destination, header: Option<String>) -> Result<Self> {
        let recording = Recording::start(destination)?;
        let to = Descriptor::new(recording.file.try_clone(), "write", recording.destination.name())?;
        Ok(Self { to, recording, header, whole_bytes: OnceLock::new() })
    }

    pub fn deliver(&self, video: &Video, inlet: &mut Inlet, control: &Control) -> Flow {
        let (len, mut spare) = (video.frame_bytes(), Vec::new());
        let header = self.header.as_deref().unwrap_or_default();
        self.write(header.as_bytes()).inspect_err(|_| _ = self.whole_bytes.set(0))?;
        let mut written = header.len() as u64;
        while let Some(frame) = inlet.next(control, || self.check_reader())? {
            let line = if self.header.is_some() { frame_header(&frame, control) } else { Vec::new() };
            self.write(&line)
                .and_then(|()| self.write_slot(inlet.reader.buffer(), frame.offset, len, &mut spare))
                .inspect_err(|_| _ = self.whole_bytes.set(written))?;
            written += (line.len() + len) as u64;
            control.delivered(&frame);
            inlet.reader.release()?;
        }
        Ok(())
    }

    /// `came_to_nothing` says that the stream failed before its first frame, which is no reason to lose an old file.
    pub fn close(&self, came_to_nothing: bool) -> Result<()> {
        match self.whole_bytes.get() {
            Some(&len) => self.recording.give_up(len),
            None if came_to_nothing => self.recording.give_up(0),
            None => self.recording.finish(),
        }
    }

    fn write_slot(&self, slots: &Buffer<u8>, offset: usize, len: usize, spare: &mut Vec<u8>) -> Flow {
        let Some(all) = slots.mapped() else {
            spare.resize(len, 0);
            slots.read(offset, spare)?;
            return self.write(spare);
        };
        self.write::<Shared<u8>>(&all[offset..][..len])
    }

    /// `T` is a byte, of ours or of shared memory.
    fn write<T>(&self, mut rest: &[T]) -> Flow {
        const { assert!(size_of::<T>() == 1) };
        while !rest.is_empty() {
            // SAFETY: the kernel reads at most these bytes, and no race on them can harm it.
            match usize::try_from(unsafe { libc::write(self.to.file.as_raw_fd(), rest.as_ptr().cast(), rest.len()) }) {
                Ok(count) => rest = &rest[count..],
                Err(_) => match io::Error::last_os_error() {
                    error if is_passing(&error) => _ = self.to.is_ready(PollFlags::POLLOUT),
                    error if error.kind() == io::ErrorKind::BrokenPipe => return Err(self.closed()),
                    error => return Err(failure("write", &self.to.name, &error).into()),
                },
            }
        }
        Ok(())
    }

    /// A pipe that has lost its reader polls as an error.
    fn check_reader(&self) -> Flow {
        let mut asked = [PollFd::new(self.to.file.as_fd(), PollFlags::empty())];
        let is_closed =
            poll(&mut asked, 0u8).is_ok() && asked[0].revents().is_some_and(|got| got.contains(PollFlags::POLLERR));
        if is_closed { Err(self.closed()) } else { Ok(()) }
    }

    fn closed(&self) -> Halt {
        Halt::Left(format!("{} was closed by its reader", self.to.name))
    }
}

fn frame_header(frame: &Frame, control: &Control) -> Vec<u8> {
    let mut line = b"FRAME".to_vec();
    // Another process may have put anything there.
    if frame.interlacing.iter().all(u8::is_ascii_graphic) {
        line.extend(b" I".iter().chain(&frame.interlacing));
    }
    [line, control.take_frame_tags(frame), b"\n".into()].concat()
}
