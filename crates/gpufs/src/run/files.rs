//! Reads inputs, and writes outputs so that a failure spoils none.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::args::is_standard;
use super::failure::{Failure, Result, note};
use super::temporary;

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    if !is_standard(path) {
        return fs::read(path).map_err(|error| failure("read", path, &error));
    }
    if io::stdin().is_terminal() {
        note("reading from the terminal, until Ctrl-D");
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(|error| failure("read", Path::new("standard input"), &error))?;
    Ok(bytes)
}

pub fn failure(verb: &str, path: &Path, error: &io::Error) -> Failure {
    let text = error.to_string();
    let cause = text.split(" (os error").next().unwrap_or(&text);
    Failure::other(format!("cannot {verb} {}: {cause}", path.display()))
}

/// Writes to standard output. A reader that has gone, as `head` does, has had all that it wanted.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(failure("write", Path::new("standard output"), &error))
        }
        _ => Ok(()),
    }
}

/// An output that was found writable, and has not been touched.
pub struct Destination {
    given: PathBuf,
    way: Way,
}

enum Way {
    Stdout,
    /// A plain file, by its real path. A finished copy takes its place.
    Replace(PathBuf),
    /// A device, a pipe, or a file in a folder that takes no new ones.
    InPlace,
}

/// An output that is all but written.
pub struct Staged<'a> {
    destination: &'a Destination,
    bytes: &'a [u8],
    copy: Option<NamedTempFile>,
}

impl Destination {
    pub fn check(path: &Path) -> Result<Self> {
        if is_standard(path) && io::stdout().is_terminal() {
            return Err(Failure::usage("raw bytes would garble the terminal; redirect them, or use --print SLOT"));
        }
        let way =
            if is_standard(path) { Way::Stdout } else { way(path).map_err(|error| failure("write", path, &error))? };
        Ok(Self { given: path.into(), way })
    }

    /// Whether writing both would lose one, or run them together.
    pub fn collides_with(&self, other: &Self) -> bool {
        match (&self.way, &other.way) {
            (Way::Replace(one), Way::Replace(other)) => one == other,
            (one, other) => matches!((one, other), (Way::Stdout, Way::Stdout)),
        }
    }

    pub fn stage<'a>(&'a self, bytes: &'a [u8]) -> Result<Staged<'a>> {
        let copy = match &self.way {
            Way::Replace(path) => {
                Some(finished_copy(path, bytes).map_err(|error| failure("write", &self.given, &error))?)
            }
            _ => None,
        };
        Ok(Staged { destination: self, bytes, copy })
    }
}

impl Staged<'_> {
    /// Whether `commit` only renames, and so is unlikely to fail or to wait.
    pub fn is_atomic(&self) -> bool {
        self.copy.is_some()
    }

    pub fn commit(self) -> Result<()> {
        let Destination { given, way } = self.destination;
        let written = match (way, self.copy) {
            (Way::Stdout, _) => return to_stdout(|out| out.write_all(self.bytes)),
            (Way::Replace(path), Some(copy)) => match copy.persist(path) {
                // A file that is a mount point, as in a container, cannot be replaced.
                Err(refused) if refused.error.kind() == io::ErrorKind::ResourceBusy => fs::write(path, self.bytes),
                renamed => renamed.map(drop).map_err(|refused| refused.error),
            },
            _ => fs::write(given, self.bytes),
        };
        written.map_err(|error| failure("write", given, &error))
    }
}

fn way(path: &Path) -> io::Result<Way> {
    let exists = match fs::metadata(path) {
        // To open a named pipe and close it again would end its reader.
        Ok(file) if file.file_type().is_fifo() => return Ok(Way::InPlace),
        Ok(file) if !file.is_file() => return OpenOptions::new().write(true).open(path).map(|_| Way::InPlace),
        Ok(_) => OpenOptions::new().write(true).open(path).map(|_| true)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        Err(error) => return Err(error),
    };
    let Some(real) = real_path(path)? else { return Ok(Way::InPlace) };
    match sibling(&real) {
        Ok(_) => Ok(Way::Replace(real)),
        Err(error) if exists && error.kind() != io::ErrorKind::StorageFull => Ok(Way::InPlace),
        Err(error) => Err(error),
    }
}

/// Follows links, even to a file that does not exist yet. `None` for an open file's name, such as `/dev/stdout`.
fn real_path(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), names_folder) else {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        };
        let folder = fs::canonicalize(folder)?;
        if folder.starts_with("/proc") || folder == Path::new("/dev/fd") {
            return Ok(None);
        }
        match fs::read_link(folder.join(name)) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(Some(folder.join(name))),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// A new file in the same folder, with the permissions that the umask gives.
fn sibling(path: &Path) -> io::Result<NamedTempFile> {
    let create = |path: &Path| File::create_new(path);
    temporary::make(|| tempfile::Builder::new().prefix(".gpufs-").make_in(path.parent().unwrap_or(path), create))
}

fn finished_copy(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut copy = sibling(path)?;
    if let Ok(old) = fs::metadata(path) {
        copy.as_file().set_permissions(Permissions::from_mode(old.permissions().mode() & 0o777))?;
    }
    copy.as_file_mut().write_all(bytes)?;
    Ok(copy)
}
