//! Frames from and to pipes and files, raw or as Y4M. They go straight between the descriptor and a ring's slots.

mod input;
mod output;

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use nix::fcntl::{FcntlArg, fcntl};
use nix::poll::{PollFd, PollFlags, poll};

pub use self::input::Input;
pub use self::output::Output;
use super::control::TICK;
use crate::run::failure::Result;
use crate::run::files::failure;

/// The most that Linux gives anyone. The usual 64 KiB cost a context switch each.
const PIPE_BYTES: i32 = 1 << 20;

struct Descriptor {
    file: File,
    name: String,
}

impl Descriptor {
    fn new(file: io::Result<File>, verb: &str, name: String) -> Result<Self> {
        let file = file.map_err(|error| failure(verb, Path::new(&name), &error))?;
        _ = fcntl(&file, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
        Ok(Self { file, name })
    }

    fn is_ready(&self, flags: PollFlags) -> bool {
        poll(&mut [PollFd::new(self.file.as_fd(), flags)], TICK.as_millis() as u16).is_ok_and(|count| count > 0)
    }
}

fn is_passing(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::Interrupted | io::ErrorKind::WouldBlock)
}
