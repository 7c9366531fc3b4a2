//! A worker's process.

use std::io::{self, BufRead, BufReader, Read};
use std::num::NonZeroUsize;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use gpufs_wire::{Error, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use parking_lot::Mutex;

use crate::link::{self, Link, Start, Survey, ToSupervisor};
use crate::worker::OWN_PROGRAM;

/// More than the longest list of runs.
const MAX_MESSAGE_BYTES: u32 = 4 << 20;
/// For a worker to read what it is sent.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_LINE_BYTES: u64 = 2000;

/// `None` once it has been waited for, and its pid may be another's.
#[derive(Default)]
pub struct Process(Mutex<Option<Child>>);

pub fn command() -> io::Result<(Command, Link)> {
    let ((ours, theirs), mut command) = (UnixStream::pair()?, Command::new(OWN_PROGRAM));
    // In a group of its own, which it cannot leave, it is ended together with all that it has started.
    command.arg0("gpufs").arg(link::COMMAND).stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).process_group(0);
    Ok((command, Link::new(ours, MAX_MESSAGE_BYTES, Some(PATIENCE))?))
}

impl Process {
    /// Returns when it has ended. It ends, too, if this thread does. `started` is called once it can be killed.
    pub fn run(
        &self,
        mut command: Command,
        started: impl FnOnce(),
        mut said: impl FnMut(&str),
    ) -> io::Result<ExitStatus> {
        let mut child = command.stderr(Stdio::piped()).spawn()?;
        drop(command);
        let (mut output, mut line) = (BufReader::new(child.stderr.take().expect("it is piped")), Vec::new());
        *self.0.lock() = Some(child);
        started();
        while output.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
            said(String::from_utf8_lossy(&std::mem::take(&mut line)).trim());
        }
        // One that is dying already keeps its own status.
        self.kill();
        let child = self.0.lock().take();
        child.expect("only this thread takes it").wait()
    }

    pub fn kill(&self) {
        self.0.lock().iter().for_each(|child| _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL));
    }
}

/// It continues "the worker".
pub fn describe(outcome: io::Result<ExitStatus>) -> String {
    match outcome.map(|status| (status.signal().map(Signal::try_from), status)) {
        Ok((Some(Ok(Signal::SIGKILL)), _)) => "was killed by SIGKILL, perhaps for want of memory".into(),
        Ok((Some(Ok(signal)), _)) => format!("was ended by {signal}"),
        Ok((_, status)) => format!("ended with {status}"),
        Err(cause) => format!("could not be started: {cause}"),
    }
}

/// Has a process of its own open the devices.
pub fn survey(devices: &[String], threads: Option<NonZeroUsize>) -> Result<Survey> {
    let failed = |outcome| Error::new(libc::EIO, format!("the process that opens the devices {}", describe(outcome)));
    let (mut command, link) = command().map_err(|cause| failed(Err(cause)))?;
    let mut child = command.spawn().map_err(|cause| failed(Err(cause)))?;
    drop(command);
    let survey = thread::scope(|scope| {
        let pending = link.start(&Start::Survey { devices: devices.into(), threads }, &[]);
        // It calls nothing, so this returns as it ends.
        scope.spawn(|| link.receive::<ToSupervisor>().map(drop));
        pending?.wait(None)
    });
    let status = child.wait();
    survey.map(|(survey, _)| survey).map_err(|error| if error.errno == link::CLOSED { failed(status) } else { error })
}
