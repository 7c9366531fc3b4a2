//! Compiling in another process, whose crash, or excess of memory or time, costs one error.
//!
//! The child is the `gpufs` command. Its standard input is a socket, on which each message is a length and that many
//! bytes of postcard. The first holds the module. After it, each question gets one [`Answer`]. A child that runs out of
//! memory says so by its exit status instead.

mod memory;

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{self, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use gpufs_limits::{Account, Limit};
use gpufs_spirv::Specialization;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteBuf, Bytes};

use crate::unwind::{bug, past_ulimit};
use crate::{BuildRequest, Cancel, Error, Result, Watch};

/// The hidden subcommand. Its arguments are the task and the limit on its memory.
pub const COMMAND: &str = "compile-for-server";

/// Far more than any kernel's code.
const MAX_MESSAGE_BYTES: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
enum Answer<T> {
    Done(T),
    Refused(String),
    Failed(String),
}

/// It is killed when this is dropped.
pub struct Child<'a> {
    account: &'a Account,
    process: process::Child,
    /// Dropping it kills the process.
    life: Option<mpsc::Sender<()>>,
    socket: UnixStream,
    deadline: Option<Instant>,
    cancel: Cancel,
    _watch: Watch,
}

impl<'a> Child<'a> {
    /// Starts one and gives it the module, unless this server compiles by itself.
    pub fn start(account: &'a Account, task: &[&std::ffi::OsStr], request: &BuildRequest) -> Result<Option<Self>> {
        let Some(program) = account.sharing().and_then(|sharing| sharing.compiler.as_ref()) else { return Ok(None) };
        let failed = |cause: io::Error| Error::Failed(format!("cannot start the compiler: {cause}"));
        let (socket, theirs) = UnixStream::pair().map_err(failed)?;
        let to_shut_down = socket.try_clone().map_err(failed)?;
        let mut command = Command::new(program);
        command
            .arg0("gpufs")
            .args([COMMAND, &account.meter(Limit::CompileMemory).limit().to_string(), "--"])
            .args(task);

        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::piped());
        // Writing a backtrace takes memory, and would change the `errno` that tells of its lack.
        command.env_remove("RUST_BACKTRACE");
        let (process, life) = spawn(command).map_err(failed)?;
        let mut child = Self {
            account,
            process,
            life: Some(life),
            socket,
            deadline: Instant::now().checked_add(Duration::from_millis(account.meter(Limit::CompileTime).limit())),
            cancel: request.cancel.clone(),
            _watch: request.cancel.watch(move || _ = to_shut_down.shutdown(Shutdown::Both)),
        };
        let module = (Bytes::new(request.spirv), request.specialization, request.subgroup_size);
        child.set_timeouts().and_then(|()| send(&child.socket, module)).map_err(|cause| child.diagnose(&cause))?;
        Ok(Some(child))
    }

    pub fn ask<T: DeserializeOwned>(&mut self, question: impl Serialize) -> Result<T> {
        let sent = self.set_timeouts().and_then(|()| send(&self.socket, question));
        match sent.and_then(|()| receive(&self.socket)).map_err(|cause| self.diagnose(&cause))? {
            Answer::Done(answer) => Ok(answer),
            Answer::Refused(cause) => Err(Error::Refused(cause)),
            Answer::Failed(cause) => Err(Error::Failed(cause)),
        }
    }

    fn set_timeouts(&self) -> io::Result<()> {
        let left = self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left.is_some_and(|left| left.is_zero()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.socket.set_read_timeout(left).and_then(|()| self.socket.set_write_timeout(left))
    }

    fn end(&mut self) -> io::Result<process::ExitStatus> {
        // This is for one that has not yet asked to be killed.
        _ = self.socket.shutdown(Shutdown::Both);
        self.life = None;
        self.process.wait()
    }

    fn past(&self, limit: Limit, problem: &str) -> Error {
        let (name, value) = (limit.name(), self.account.meter(limit).refuse());
        Error::PastLimit(limit, format!("compiling the shader {problem} than the limit max_{name}, which is {value}"))
    }

    /// Why the child gave no answer.
    fn diagnose(&mut self, cause: &io::Error) -> Error {
        // One that has closed its socket is dying already, and keeps its own signal.
        let status = self.end();
        let mut said = Vec::new();
        _ = self.process.stderr.take().map(|pipe| pipe.take(64 << 10).read_to_end(&mut said));
        let said = String::from_utf8_lossy(&said);
        if self.cancel.is_cancelled() {
            return Error::Cancelled;
        } else if cause.kind() == ErrorKind::WouldBlock {
            return self.past(Limit::CompileTime, "takes longer");
        } else if cause.kind() == ErrorKind::InvalidData {
            return bug("the compiler's process gave a damaged answer");
        }
        match status.as_ref().ok().and_then(|status| status.code()) {
            Some(memory::PAST_LIMIT) => return self.past(Limit::CompileMemory, "needs more memory"),
            Some(memory::PAST_ULIMIT) => return past_ulimit(),
            _ => {}
        }
        let how = match status.map(|status| (status.signal().map(nix::sys::signal::Signal::try_from), status)) {
            Ok((Some(Ok(signal)), _)) => format!("it was ended by {signal}"),
            Ok((_, status)) => format!("it ended with {status}"),
            Err(cause) => cause.to_string(),
        };
        let first_words = said.lines().find(|line| !line.trim().is_empty()).map(|line| format!(": {line:.200}"));
        Error::Failed(format!("the compiler crashed on this shader; {how}{}", first_words.unwrap_or_default()))
    }
}

impl Drop for Child<'_> {
    fn drop(&mut self) {
        _ = self.end();
    }
}

/// A worker may send no signals. But the system kills a child when the thread that started it ends: see `end_with_parent`.
fn spawn(mut command: Command) -> io::Result<(process::Child, mpsc::Sender<()>)> {
    let ((life, ended), (started, outcome)) = (mpsc::channel(), mpsc::channel());
    let parent = move || {
        let process = command.spawn();
        drop(command);
        _ = started.send(process);
        _ = ended.recv();
    };
    std::thread::Builder::new().name("gpufs-compiler".into()).spawn(parent)?;
    Ok((outcome.recv().map_err(io::Error::other)??, life))
}

/// Has a child try what this process is about to do: compile for a device whose results cannot leave their process.
pub fn trial_compile(account: &Account, device: &str, request: &BuildRequest) -> Result<()> {
    Child::start(account, &[device.as_ref()], request)?.map_or(Ok(()), |mut child| child.ask(()))
}

/// The child's side. Call it with all that does not depend on the shader set up: `max_bytes` is on top of that.
pub fn serve<A, Q: DeserializeOwned, T: Serialize>(
    max_bytes: u64,
    begin: impl FnOnce(Vec<u8>, Specialization, Option<u32>) -> A,
) -> io::Result<()>
where
    A: FnMut(Q) -> Result<T>,
{
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    memory::confine(max_bytes)?;
    let (spirv, specialization, subgroup_size): (ByteBuf, _, _) = receive(&socket)?;
    let mut answer = begin(spirv.into_vec(), specialization, subgroup_size);
    loop {
        let question = receive(&socket)?;
        Errno::clear();
        let outcome = match answer(question) {
            Ok(result) => Answer::Done(result),
            Err(Error::PastLimit(Limit::CompileMemory, _) | Error::OutOfMemory(_)) => memory::exit_out_of_memory(),
            // A driver that gets no memory may call that anything.
            Err(_) if Errno::last() == Errno::ENOMEM => memory::exit_out_of_memory(),
            Err(Error::Refused(cause)) => Answer::Refused(cause),
            Err(cause) => Answer::Failed(cause.to_string()),
        };
        send(&socket, outcome)?;
    }
}

/// A child's first step, which has the system kill it when the thread that started it ends, however that comes about.
pub fn end_with_parent() -> io::Result<()> {
    nix::sys::prctl::set_pdeathsig(nix::sys::signal::Signal::SIGKILL)?;
    let stdin = io::stdin();
    let mut socket = [PollFd::new(stdin.as_fd(), PollFlags::empty())];
    if poll(&mut socket, PollTimeout::ZERO)? == 0 { Ok(()) } else { Err(io::Error::other("the server has ended")) }
}

fn send(mut socket: &UnixStream, message: impl Serialize) -> io::Result<()> {
    let bytes = postcard::to_stdvec(&message).map_err(io::Error::other)?;
    socket.write_all(&(bytes.len() as u64).to_le_bytes()).and_then(|()| socket.write_all(&bytes))
}

fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut len = [0; 8];
    socket.read_exact(&mut len)?;
    let mut bytes = vec![0; u64::from_le_bytes(len).min(MAX_MESSAGE_BYTES) as usize];
    socket.read_exact(&mut bytes)?;
    postcard::from_bytes(&bytes).map_err(|cause| io::Error::new(ErrorKind::InvalidData, cause))
}
