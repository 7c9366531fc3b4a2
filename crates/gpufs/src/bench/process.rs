//! The other processes of a measurement, which are this program again.

use std::io::{BufRead, BufReader};
use std::num::NonZeroUsize;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use tempfile::TempDir;

/// It ends when this is dropped, or when this process dies.
pub struct Helper(pub Child);

pub struct Server {
    _process: Helper,
    folder: TempDir,
}

/// Keeps this thread on one core, until it is dropped. Left alone, two that wake each other may share one for seconds.
pub struct Pinned(libc::cpu_set_t);

impl Pinned {
    /// To the allowed core of that rank, if there are so many.
    pub fn to(rank: usize) -> Option<Self> {
        // SAFETY: zeroes are an empty set, each core lies within a set, and each call is told the size of one.
        unsafe {
            let [mut allowed, mut chosen]: [libc::cpu_set_t; 2] = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of_val(&allowed), &mut allowed);
            let core = (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &allowed)).nth(rank)?;
            libc::CPU_SET(core, &mut chosen);
            (libc::sched_setaffinity(0, size_of_val(&chosen), &chosen) == 0).then(|| Self(allowed))
        }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the call is told the size of the set.
        unsafe { libc::sched_setaffinity(0, size_of_val(&self.0), &self.0) };
    }
}

impl Helper {
    pub fn start(prepare: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe().context("cannot find this program")?);
        // SAFETY: the closure makes one system call, which takes no memory.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
                Ok(())
            })
        };
        Ok(Self(prepare(&mut command).spawn().context("cannot start another process")?))
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Server {
    pub fn start(device: &str, threads: Option<NonZeroUsize>) -> Result<Self> {
        let folder = tempfile::tempdir().context("cannot make a folder for the server's socket")?;
        let mut process = Helper::start(|command| {
            command.args(["serve", "--listen", &address(&folder)]).stderr(Stdio::piped());
            command.args(threads.map(|threads| format!("--threads={threads}")));
            command.args((!device.is_empty()).then(|| format!("--device={device}")))
        })?;
        let mut last = String::new();
        for line in BufReader::new(process.0.stderr.take().expect("it is piped")).lines() {
            last = line?;
            if last.starts_with("gpufs: listening on") {
                return Ok(Self { _process: process, folder });
            }
        }
        bail!("cannot start a server: {}", last.trim_start_matches("gpufs: "))
    }

    pub fn address(&self) -> String {
        address(&self.folder)
    }
}

fn address(folder: &TempDir) -> String {
    format!("unix!{}/socket", folder.path().display())
}
