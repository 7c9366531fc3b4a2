//! Checks a file in a process of its own, so that generated code that crashes or hangs fails only that test.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{env, fmt, io, thread};

use super::BACKENDS_VARIABLE;

/// The argument that makes this program check one file, in its own process.
pub const FILE_FLAG: &str = "--file";

/// If it is set, files are checked in this process. An emulator then has to translate libLLVM only once.
const ONE_PROCESS_VARIABLE: &str = "GPUFS_TEST_ONE_PROCESS";

/// For any one step. It is there to end a hang, and is far above what a step takes.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Failure {
    /// What the child last said that it was doing: running a tool, or a backend.
    pub step: String,
    pub message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.step, self.message)
    }
}

/// `only` narrows the backends to those whose names hold it.
pub fn check(file: &Path, only: Option<&str>) -> Result<(), Failure> {
    if env::var_os(ONE_PROCESS_VARIABLE).is_none_or(|value| value.is_empty()) {
        return run(&[FILE_FLAG.as_ref(), file], only);
    }
    let step = Cell::default();
    super::check(file, only, &|name| step.set(name.to_owned()))
        .map_err(|error| Failure { step: step.take(), message: format!("{error:#}") })
}

/// Runs this program with these arguments.
pub fn run(arguments: &[&Path], only: Option<&str>) -> Result<(), Failure> {
    supervise(arguments, only)
        .unwrap_or_else(|error| Err(Failure { step: "starting".into(), message: error.to_string() }))
}

fn supervise(arguments: &[&Path], only: Option<&str>) -> io::Result<Result<(), Failure>> {
    let folder = tempfile::tempdir()?;
    let (steps, errors) = (folder.path().join("steps"), folder.path().join("errors"));
    let mut command = Command::new(env::current_exe()?);
    command.args(arguments).envs(only.map(|only| (BACKENDS_VARIABLE, only)));
    let status = wait(command.stdout(File::create(&steps)?).stderr(File::create(&errors)?), &steps)?;
    let said = String::from_utf8_lossy(&fs::read(errors)?).trim_end().to_owned();
    let message = match status {
        Some(status) if status.success() => return Ok(Ok(())),
        Some(status) if status.code().is_some() => said,
        Some(status) => format!("crashed ({status}) {said}"),
        None => format!("still running after {PATIENCE:?} {said}"),
    };
    Ok(Err(Failure { step: fs::read_to_string(steps)?.lines().last().unwrap_or("starting").into(), message }))
}

/// `None` if the child hung.
fn wait(command: &mut Command, steps: &Path) -> io::Result<Option<ExitStatus>> {
    let mut child = command.spawn()?;
    let (mut progress, mut since) = (0, Instant::now());
    while since.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        let now = fs::metadata(steps)?.len();
        if now != progress {
            (progress, since) = (now, Instant::now());
        }
        thread::sleep(Duration::from_millis(5));
    }
    child.kill()?;
    child.wait().map(|_| None)
}
