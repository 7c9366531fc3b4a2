//! Frames from and to pipes and files, raw or as Y4M. They go straight between the descriptor and a ring's slots.

mod input;
mod output;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, poll};

pub use self::input::{Input, NEEDS_FLAGS};
pub use self::output::Output;
use super::control::TICK;
use crate::foreign;
use crate::run::failure::{Failure, Result};
use crate::run::files::failure;

/// The most that Linux gives anyone. The usual 64 KiB cost a context switch each.
const PIPE_BYTES: i32 = 1 << 20;

struct Descriptor {
    file: File,
    name: String,
}

impl Descriptor {
    fn new(file: io::Result<File>, verb: &str, name: &Path) -> Result<Self> {
        let file = file.map_err(|error| failure(verb, name, &error))?;
        _ = fcntl(&file, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        Ok(Self { file, name: name.display().to_string() })
    }

    fn is_ready(&self, flags: PollFlags) -> bool {
        poll(&mut [PollFd::new(self.file.as_fd(), flags)], TICK.as_millis() as u16).is_ok_and(|count| count > 0)
    }
}

/// What a file's name says that it holds, unless that may be frames.
fn foreign_name(path: &Path) -> Option<&'static str> {
    foreign::by_name(path).filter(|&kind| kind != foreign::Y4M)
}

pub fn check_output_name(path: &Path) -> Result<()> {
    let (Some(kind), path) = (foreign_name(path), path.display()) else { return Ok(()) };
    Err(Failure::usage(format!(
        "{path} is named as {kind}, and frames are written only raw or as Y4M
  to have ffmpeg encode them: gpufs stream ... --y4m | ffmpeg -i - {path}
  to write raw frames all the same: -o raw:{path}"
    )))
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}
