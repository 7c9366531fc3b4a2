//! Running a command as a child that seems to be this process itself.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook::low_level::emulate_default_handler;

use crate::signals::is_ignored;

/// Passes signals on until it has ended. The inner error is that it could not be started.
pub fn run(command: &mut Command) -> io::Result<io::Result<ExitStatus>> {
    let passed = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].into_iter().filter(|&signal| !is_ignored(signal));
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(passed.chain([SIGCHLD]))?;
    // SAFETY: it makes one system call, which is all right after a fork.
    let mut child = match unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) }.spawn() {
        Ok(child) => child,
        Err(cause) => return Ok(Err(cause)),
    };
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(Ok(status));
        }
        // A terminal sends its signals to the child too.
        for sent in signals.wait().filter(|info| info.si_signo != SIGCHLD && info.si_code <= 0) {
            kill(Pid::from_raw(child.id() as i32), Signal::try_from(sent.si_signo)?)?;
        }
    }
}

/// If a signal ended the child, it ends this process too.
pub fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal() {
        // The child's core dump is the one to look at.
        let _ = nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0);
        let _ = emulate_default_handler(signal);
    }
    (status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8).into()
}
