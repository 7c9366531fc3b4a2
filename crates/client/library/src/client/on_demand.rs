//! The server at the default socket, started by the first process that needs it.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use gpufs_wire::{Error, Result};
use nix::fcntl::{FcntlArg, Flock, FlockArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

const PROGRAM: &str = "gpufs";

/// Calls `connect`, if need be after starting a server at `socket` that ends when nobody uses it.
pub fn connect_or_start<T>(socket: &Path, connect: impl Fn() -> Result<T>) -> Result<T> {
    // A server that has just decided to end hangs up on whoever comes.
    let is_absent = |error: &Error| matches!(error.errno, libc::ENOENT | libc::ECONNREFUSED | libc::ECONNRESET);
    match connect() {
        Err(error) if is_absent(&error) => {}
        outcome => return outcome,
    }
    let failed =
        |cause| Error::new(libc::ECONNREFUSED, format!("cannot start a server at {}: {cause}", socket.display()));
    let _one_at_a_time = lock(socket).map_err(failed)?;
    match connect() {
        Err(error) if is_absent(&error) => start(socket).map_err(failed).and_then(|()| connect()),
        outcome => outcome,
    }
}

/// Held by whoever starts a server at `socket`, and by such a server while it ends.
pub fn lock(socket: &Path) -> io::Result<Flock<File>> {
    let mut path = socket.as_os_str().to_owned();
    path.push(".lock");
    let mut file = File::options().append(true).create(true).mode(0o600).open(path)?;
    loop {
        match Flock::lock(file, FlockArg::LockExclusive) {
            Ok(lock) => return Ok(lock),
            Err((unlocked, nix::errno::Errno::EINTR)) => file = unlocked,
            Err((_, errno)) => return Err(errno.into()),
        }
    }
}

/// Returns when it listens.
fn start(socket: &Path) -> io::Result<()> {
    let program = beside_this_code().unwrap_or_else(|| PROGRAM.into());
    let mut command = Command::new(&program);
    // What is preloaded into this program is none of the server's business.
    command.args(["serve", "--on-demand", "--listen"]).arg(socket).env_remove("LD_PRELOAD");
    let mut child = spawn_server(&mut command).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => io::Error::other("the gpufs command is neither beside this library nor on PATH"),
        _ => io::Error::other(format!("{}: {cause}", program.display())),
    })?;
    // It has ended, and left the server behind. This fails if the program reaps its children by itself.
    let _ = child.wait();
    Ok(())
}

/// Runs a `gpufs serve`, and returns when it listens. If it ends first, the error is the last line that it printed.
pub fn spawn_server(command: &mut Command) -> io::Result<Child> {
    // Unlike a pipe, this cannot fill while we wait.
    let messages = File::from(memfd_create("messages", MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING)?);
    command.arg("--notify-stdout").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(messages.try_clone()?);
    let mut child = command.spawn()?;
    if child.stdout.take().expect("it was piped").read_exact(&mut [0]).is_ok() {
        // Nobody would read the server's log.
        fcntl(&messages, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_GROW))?;
        return Ok(child);
    }
    let _ = child.wait();
    (&messages).rewind()?;
    let last = BufReader::new(messages).lines().last().transpose()?;
    Err(io::Error::other(last.as_deref().map_or("it ended without a word", |line| line.trim_start_matches("gpufs: "))))
}

/// The command of the same build or installation as the program or library that this code is in.
fn beside_this_code() -> Option<PathBuf> {
    // SAFETY: the struct is pointers, which may be null. The call fills in a name that lasts while this code is loaded.
    let library = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let known = libc::dladdr(beside_this_code as *const _, &mut found) != 0 && !found.dli_fname.is_null();
        known.then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes())))
    };
    // A program's own name there is only what it was called by, so the system is asked for that.
    let library = library.filter(|path| path.as_os_str().as_bytes().windows(3).any(|part| part == b".so"));
    let file = library.map_or_else(std::env::current_exe, Path::canonicalize).ok()?;
    let folder = file.parent()?;
    [folder.join(PROGRAM), folder.join("../bin").join(PROGRAM)].into_iter().find(|path| path.is_file())
}
