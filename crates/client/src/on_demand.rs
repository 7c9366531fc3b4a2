//! The server at the default socket, started by the first process that needs it.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use gpufs_tree::{Error, Result};
use nix::fcntl::{Flock, FlockArg};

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
    command.args(["serve", "--on-demand", "--listen"]).arg(socket);
    // What is preloaded into this program is none of the server's business.
    command.env_remove("LD_PRELOAD").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => io::Error::other("the gpufs command is neither beside this library nor on PATH"),
        _ => io::Error::other(format!("{}: {cause}", program.display())),
    })?;
    let messages = BufReader::new(child.stderr.take().expect("it was piped"));
    // It ends at once, and leaves the server behind. This fails if the program reaps its children by itself.
    let _ = child.wait();
    let mut last = "it ended without a word".to_owned();
    for line in messages.lines() {
        last = line?;
        if last.contains("listening on") {
            return Ok(());
        }
    }
    Err(io::Error::other(last))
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
