//! Tells `perf` the names of kernels, through the file in which it looks for a process's generated code.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::{io, process};

use gpufs_device::{Error, Result};

pub fn announce(code: &[u8], name: &str) -> Result<()> {
    let path = format!("/tmp/perf-{}.map", process::id());
    // The name is the shader's text, which must stay on its line.
    let line = format!("{:x} {:x} {}\n", code.as_ptr().addr(), code.len(), name.escape_debug());
    append(&path, &line).map_err(|error| Error::Failed(format!("GPUFS_PERF: cannot write {path}: {error}")))
}

fn append(path: &str, line: &str) -> io::Result<()> {
    let mut file = File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)?;
    if file.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    file.write_all(line.as_bytes())
}
