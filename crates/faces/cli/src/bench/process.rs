//! The other processes of a measurement, which are this program again.

use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use gpufs_library::client::on_demand::spawn_server;
use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tempfile::TempDir;

/// It ends when this is dropped, or when this process dies.
pub struct Process(pub Child);

pub struct Server {
    pub address: String,
    _process: Process,
    _folder: TempDir,
}

/// Keeps this thread on one core, until it is dropped. Left alone, two that wake each other may share one for seconds.
pub struct Pinned(CpuSet);

const THIS_THREAD: Pid = Pid::from_raw(0);

impl Pinned {
    /// To the allowed core of that rank, if there are so many.
    pub fn to(rank: usize) -> Option<Self> {
        let (allowed, mut chosen) = (sched_getaffinity(THIS_THREAD).ok()?, CpuSet::new());
        chosen.set((0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true)).nth(rank)?).ok()?;
        sched_setaffinity(THIS_THREAD, &chosen).ok().map(|()| Self(allowed))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        _ = sched_setaffinity(THIS_THREAD, &self.0);
    }
}

pub fn this_program() -> Result<Command> {
    let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
    // SAFETY: the closure makes one system call, which takes no memory.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGTERM)?)) };
    Ok(command)
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Server {
    pub fn start(device: &str, threads: Option<NonZeroUsize>, options: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a folder for the server's socket")?;
        let (mut command, address) = (this_program()?, format!("unix!{}/socket", folder.path().display()));
        command.args(["serve", "--listen", &address]).args(options);
        command.args(threads.map(|threads| format!("--threads={threads}")));
        command.args((!device.is_empty()).then(|| format!("--device={device}")));
        let _process = Process(spawn_server(&mut command).context("cannot start a server")?);
        Ok(Self { address, _process, _folder: folder })
    }
}
