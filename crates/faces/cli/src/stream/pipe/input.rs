//! Reading frames.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;

use nix::poll::PollFlags;

use super::{Descriptor, foreign_name, is_passing};
use crate::foreign;
use crate::run::failure::Failure;
use crate::run::files::failure;
use crate::run::is_standard;
use crate::stream::control::{Control, Flow, Halt};
use crate::stream::link::Outlet;
use crate::stream::video::{Video, Y4M_MAGIC};

pub const NEEDS_FLAGS: &str = "not Y4M, so it needs --size WxH and --format NAME";
/// Of a Y4M header, or of a frame's.
const MAX_LINE_BYTES: usize = 768;

pub struct Input {
    from: Descriptor,
    /// Bytes that were read to see what comes.
    ahead: Vec<u8>,
    /// What follows the magic word, if it is Y4M.
    header: Option<Vec<u8>>,
}

/// Called before each read, with whether the input has been silent for a while.
type Look<'a> = &'a dyn Fn(bool) -> Flow;

impl Input {
    /// With what its Y4M header says, if it has one. A raw frame would have `raw_bytes`, or 0 if no flags say.
    pub fn open(path: &Path, is_raw: bool, raw_bytes: usize) -> Flow<(Self, Option<Video>)> {
        let (file, name) = match is_standard(path) {
            true if io::stdin().is_terminal() => {
                return Err(Failure::usage("standard input is a terminal; pipe frames in, or add -i FROM").into());
            }
            true => (io::stdin().as_fd().try_clone_to_owned().map(File::from), Path::new("standard input")),
            false => (File::open(path), path),
        };
        let from = Descriptor::new(file, "read", name)?;
        let (mut input, mut start) = (Self { from, ahead: Vec::new(), header: None }, Vec::new());
        while Y4M_MAGIC.starts_with(&start) && start != Y4M_MAGIC {
            let Some(byte) = input.byte(&|_| Ok(()))? else { break };
            start.push(byte);
        }
        if is_raw || start != Y4M_MAGIC {
            input.ahead = start;
            if !is_raw {
                input.refuse_foreign(path, raw_bytes)?;
            }
            return Ok((input, None));
        }
        let header = input.line(&|_| Ok(()))?.ok_or_else(|| input.fault("its Y4M header does not end"))?;
        let video = Video::from_y4m(header.trim_ascii_end()).map_err(|failure| failure.about(&input.from.name))?;
        Ok((Self { header: Some(header.trim_ascii_end().into()), ..input }, Some(video)))
    }

    pub fn is_empty(&self) -> bool {
        self.header.is_none() && self.ahead.is_empty()
    }

    /// This input's Y4M header if it says the same as that one, which is `Video::y4m_header`'s, or else that one.
    pub fn spelling_of(&self, header: String) -> String {
        let says_the_same =
            |own: &&[u8]| Video::from_y4m(own).is_ok_and(|own| own.y4m_header().as_ref() == Some(&header));
        let own = self.header.as_deref().filter(says_the_same);
        own.map_or(header, |own| String::from_utf8_lossy(&[Y4M_MAGIC, own, b"\n"].concat()).into())
    }

    fn refuse_foreign(&mut self, path: &Path, raw_bytes: usize) -> Flow {
        let found = match foreign_name(path) {
            Some(kind) => format!("is named as {kind}"),
            None => match foreign::by_contents(self.first_bytes(raw_bytes)?) {
                Some(kind) => format!("starts as {kind} does"),
                None => return Ok(()),
            },
        };
        let (name, path) = (&self.from.name, path.display());
        let flags = if raw_bytes == 0 { format!(" (it is {NEEDS_FLAGS})") } else { String::new() };
        Err(Halt::Failed(Failure::usage(format!(
            "{name} {found}, and frames are read only raw or as Y4M
  to have ffmpeg decode it: ffmpeg -i {path} -f yuv4mpegpipe - | gpufs stream ...
  to read it as raw frames all the same: -i raw:{path}{flags}"
        ))))
    }

    /// As many as a signature needs. But a live source of small frames is not kept waiting for a second frame.
    fn first_bytes(&mut self, raw_bytes: usize) -> Flow<&[u8]> {
        let mut start = std::mem::take(&mut self.ahead);
        while start.len() < foreign::SIGNATURE_BYTES
            && (start.len() < raw_bytes || self.from.is_ready(PollFlags::POLLIN))
            && let Some(byte) = self.byte(&|_| Ok(()))?
        {
            start.push(byte);
        }
        self.ahead = start;
        Ok(&self.ahead)
    }

    pub fn capture(&mut self, video: &Video, limit: u64, outlet: &Outlet, control: &Control) -> Flow {
        let (len, mut spare) = (video.frame_bytes(), Vec::new());
        let is_file = self.from.file.metadata().is_ok_and(|file| file.is_file());
        let look = |is_silent: bool| match is_silent {
            _ if control.is_out_of_time() => Err(Halt::Silent),
            true => outlet.buffer().map(drop),
            false => Ok(()),
        };
        for number in 0..limit {
            if is_file && control.interrupted.get().is_some() {
                break;
            }
            let Some(tags) = self.next_frame(number, &look)? else { break };
            let slot = outlet.acquire(control)?;
            // A frame that has waited for its slot is read to its end, as long as it keeps coming.
            let look = |is_silent| if is_silent { look(true) } else { Ok(()) };
            let mapped =
                slot.map(|frame| outlet.buffer().map(|slots| slots.mapped().map(|all| &all[frame.offset..][..len])));
            let got = match mapped.transpose()?.flatten() {
                // SAFETY: the cells are that many bytes, which may be written through a shared reference.
                Some(cells) => unsafe { self.fill(cells.as_ptr().cast_mut().cast(), len, &look) },
                None => {
                    spare.resize(len, 0);
                    // SAFETY: it has that many bytes.
                    unsafe { self.fill(spare.as_mut_ptr(), len, &look) }
                }
            }?;
            if got < len {
                let problem = format!("the last frame is short: it has {got} of its {len} bytes, and is left out");
                return Err(self.fault(&problem));
            }
            let Some(mut frame) = slot else { continue };
            if outlet.buffer()?.mapped().is_none() {
                outlet.buffer()?.write(frame.offset, &spare).map_err(|error| outlet.explain(error))?;
            }
            (frame.number, frame.time_ns) = (number, video.time_ns(number));
            let others;
            (frame.interlacing, others) = split_frame_tags(&tags);
            control.keep_frame_tags(&frame, others);
            outlet.publish(&frame, control)?;
        }
        Ok(())
    }

    /// Waits until a frame begins, and gives what follows its `FRAME`. `None` at the end of the input.
    fn next_frame(&mut self, number: u64, look: Look) -> Flow<Option<Vec<u8>>> {
        let Some(first) = self.byte(look)? else { return Ok(None) };
        self.ahead.insert(0, first);
        match self.header.is_some().then(|| self.line(look)).transpose()? {
            None => Ok(Some(Vec::new())),
            Some(Some(line)) if line.trim_ascii_end() == b"FRAME" || line.starts_with(b"FRAME ") => {
                Ok(Some(line.trim_ascii_end()[b"FRAME".len()..].into()))
            }
            Some(None) if self.byte(look)?.is_none() => {
                Err(self.fault("the last frame is short: it ends within its header"))
            }
            Some(_) => Err(self.fault(&format!("frame {number} does not start with FRAME"))),
        }
    }

    /// `None` if the input ends first, or the line is too long.
    fn line(&mut self, look: Look) -> Flow<Option<Vec<u8>>> {
        let mut line = Vec::new();
        while line.len() < MAX_LINE_BYTES {
            match self.byte(look)? {
                Some(b'\n') => return Ok(Some(line)),
                Some(byte) => line.push(byte),
                None => break,
            }
        }
        Ok(None)
    }

    fn byte(&mut self, look: Look) -> Flow<Option<u8>> {
        let mut byte = 0;
        // SAFETY: it is one byte.
        Ok((unsafe { self.fill(&raw mut byte, 1, look) }? == 1).then_some(byte))
    }

    /// Reads until it has `len` bytes, or the input ends, and returns how many it has.
    ///
    /// # Safety
    /// That many bytes at `to` may be written.
    unsafe fn fill(&mut self, to: *mut u8, len: usize, look: Look) -> Flow<usize> {
        let mut got = self.ahead.len().min(len);
        for (at, byte) in self.ahead.drain(..got).enumerate() {
            // SAFETY: it is below `len`.
            unsafe { to.add(at).write_volatile(byte) };
        }
        while got < len {
            let is_ready = self.from.is_ready(PollFlags::POLLIN);
            look(!is_ready)?;
            if !is_ready {
                continue;
            }
            // SAFETY: the kernel writes at most the rest of the caller's bytes.
            match usize::try_from(unsafe { libc::read(self.from.file.as_raw_fd(), to.add(got).cast(), len - got) }) {
                Ok(0) => break,
                Ok(count) => got += count,
                Err(_) => match io::Error::last_os_error() {
                    error if is_passing(&error) => {}
                    error => return Err(failure("read", &self.from.name, &error).into()),
                },
            }
        }
        Ok(got)
    }

    fn fault(&self, problem: &str) -> Halt {
        Failure::other(problem).about(&self.from.name).into()
    }
}

/// The letters of a frame's `I` tag, or zeroes, and its other tags, each after a blank.
fn split_frame_tags(tags: &[u8]) -> ([u8; 3], Vec<u8>) {
    let (mut interlacing, mut others) = ([0; 3], Vec::new());
    for tag in tags.split(|&byte| byte == b' ').filter(|tag| !tag.is_empty()) {
        match *tag {
            [b'I', shown, sampled, chroma] => interlacing = [shown, sampled, chroma],
            _ => others.extend([b" ", tag].concat()),
        }
    }
    (interlacing, others)
}
