//! Reads inputs, and writes outputs so that a failure spoils none.

mod destination;
mod overwrite;
mod recording;
mod replace;

use std::fs;
use std::io::{self, IsTerminal, Read, Write};
use std::path::Path;

pub use self::destination::{Destination, Staged};
pub use self::recording::Recording;
use super::args::is_standard;
use super::failure::{Failure, Result, note};

pub fn read(path: &Path) -> Result<Vec<u8>> {
    if !is_standard(path) {
        return fs::read(path).map_err(|error| failure("read", path, &error));
    }
    if io::stdin().is_terminal() {
        note("reading from the terminal, until Ctrl-D");
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| failure("read", "standard input", &error))?;
    Ok(bytes)
}

pub fn failure(verb: &str, path: impl AsRef<Path>, error: &io::Error) -> Failure {
    let text = error.to_string();
    let cause = text.split(" (os error").next().unwrap_or(&text);
    Failure::other(format!("cannot {verb} {}: {cause}", path.as_ref().display()))
}

/// Writes to standard output. A reader that has gone, as `head` does, has had all that it wanted.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(failure("write", "standard output", &error)),
        _ => Ok(()),
    }
}
