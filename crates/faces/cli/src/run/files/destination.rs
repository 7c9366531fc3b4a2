//! Where an output goes, and which way of writing there loses nothing.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, Cursor, IsTerminal, Write};
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::overwrite::Reservation;
use super::{failure, replace, to_stdout};
use crate::run::args::is_standard;
use crate::run::failure::{Failure, Result};

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

/// An output that was found writable, and has not been touched.
pub struct Destination {
    given: PathBuf,
    pub(super) way: Way,
    /// Of the file that is there already.
    identity: Option<Identity>,
}

/// The device and the inode of a file that stores what is written to it.
type Identity = (u64, u64);

pub(super) enum Way {
    Stdout,
    /// A descriptor that this process was given, as by `3>>log`. Bytes go where its own next ones would.
    Inherited(File),
    /// A file that another process has open, whose contents are not ours to remove.
    Append,
    /// A plain file, by its real path. A finished copy takes its place, or else it is overwritten.
    Stored(PathBuf),
    /// A device, a pipe, or a file that its server makes up, as those of a mounted tree are.
    Direct,
}

/// An output that is all but written.
pub struct Staged<'a> {
    destination: &'a Destination,
    bytes: &'a [u8],
    step: Step<'a>,
}

enum Step<'a> {
    Write,
    Rename(NamedTempFile, &'a Path),
    Overwrite(Reservation),
}

impl Destination {
    pub fn check(path: &Path) -> Result<Self> {
        if is_standard(path) && io::stdout().is_terminal() {
            return Err(Failure::usage("raw bytes would garble the terminal; redirect them, or use --print SLOT"));
        }
        Self::check_for_text(path)
    }

    /// The same, for what a terminal may be given.
    pub fn check_for_text(path: &Path) -> Result<Self> {
        let way =
            if is_standard(path) { Way::Stdout } else { way(path).map_err(|error| failure("write", path, &error))? };
        Ok(Self { given: path.into(), way, identity: identity(path, io::stdout()) })
    }

    /// What messages call it.
    pub fn name(&self) -> &Path {
        if is_standard(&self.given) { Path::new("standard output") } else { &self.given }
    }

    /// Whether writing both would lose one, or run them together.
    pub fn collides_with(&self, other: &Self) -> bool {
        match (&self.way, &other.way) {
            (Way::Stdout, Way::Stdout) => true,
            (Way::Stored(one), Way::Stored(other)) if one == other => true,
            _ => self.identity.is_some() && self.identity == other.identity,
        }
    }

    /// Whether it is that file, by any name. `-` is whatever standard input reads.
    pub fn would_replace(&self, input: &Path) -> bool {
        self.identity.is_some() && self.identity == identity(input, io::stdin())
    }

    /// Refuses to replace that file. `role` is what it is to the command, such as `the shader`.
    pub fn spare(&self, input: &Path, role: &str) -> Result<()> {
        if self.would_replace(input) {
            return Err(Failure::usage(format!("{} is {role}, and would be lost", self.name().display())));
        }
        Ok(())
    }

    pub fn stage<'a>(&'a self, bytes: &'a [u8]) -> Result<Staged<'a>> {
        let step = match &self.way {
            Way::Stored(path) => prepare(path, bytes).map_err(|error| self.failure(&error))?,
            _ => Step::Write,
        };
        Ok(Staged { destination: self, bytes, step })
    }

    /// Opens it to be written from here on, which empties a plain file.
    pub(super) fn open(&self) -> io::Result<File> {
        match &self.way {
            Way::Stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            Way::Inherited(file) => file.try_clone(),
            Way::Append => OpenOptions::new().append(true).open(&self.given),
            Way::Stored(_) | Way::Direct => File::create(&self.given),
        }
    }

    pub(super) fn failure(&self, error: &io::Error) -> Failure {
        failure("write", self.name(), error)
    }
}

fn prepare<'a>(path: &'a Path, bytes: &[u8]) -> io::Result<Step<'a>> {
    let Some(mut copy) = replace::successor(path)? else {
        return Reservation::new(path, bytes.len() as u64).map(Step::Overwrite);
    };
    copy.as_file_mut().write_all(bytes)?;
    copy.as_file().sync_all()?;
    Ok(Step::Rename(copy, path))
}

impl Staged<'_> {
    /// Whether it is a plain file that has its room on the disk, so that `commit` is unlikely to fail or to wait.
    pub fn is_atomic(&self) -> bool {
        !matches!(self.step, Step::Write)
    }

    pub fn commit(self) -> Result<()> {
        let Self { destination, bytes, step } = self;
        let written = match step {
            Step::Write if matches!(destination.way, Way::Stdout) => return to_stdout(|out| out.write_all(bytes)),
            Step::Write => destination.open().and_then(|mut file| {
                file.write_all(bytes)?;
                // A file's server may keep its verdict until the file is closed.
                Ok(nix::unistd::close(file)?)
            }),
            Step::Rename(copy, path) => replace::rename(copy, path),
            Step::Overwrite(reservation) => reservation.fill(&mut Cursor::new(bytes)),
        };
        written.map_err(|error| destination.failure(&error))
    }
}

/// `standard` is what `-` stands for.
fn identity(path: &Path, standard: impl AsFd) -> Option<Identity> {
    let of_standard = || File::from(standard.as_fd().try_clone_to_owned()?).metadata();
    let file = if is_standard(path) { of_standard() } else { fs::metadata(path) };
    let stores = |file: &Metadata| file.is_file() || file.file_type().is_block_device();
    file.ok().filter(stores).map(|file| (file.dev(), file.ino()))
}

fn way(path: &Path) -> io::Result<Way> {
    let check_writable = || OpenOptions::new().write(true).open(path).map(drop);
    let exists = match fs::metadata(path) {
        // To open a named pipe and close it again would end its reader.
        Ok(file) if file.file_type().is_fifo() => return Ok(Way::Direct),
        Ok(file) if !file.is_file() && !file.file_type().is_socket() => return check_writable().map(|()| Way::Direct),
        Ok(_) => true,
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        Err(error) => return Err(error),
    };
    let real = real_path(path)?;
    if is_descriptor(&real) {
        let number = real.file_name().and_then(|name| name.to_str()?.parse().ok());
        return match number.filter(|_| fs::canonicalize("/proc/self").is_ok_and(|own| real.starts_with(own))) {
            Some(number) => inherited(number).map(Way::Inherited),
            None => check_writable().map(|()| Way::Append),
        };
    }
    if exists {
        check_writable()?;
    }
    match replace::probe(&real) {
        Err(error) if !exists => Err(error),
        Err(_) if rustix::fs::statfs(&real).is_ok_and(|disk| disk.f_blocks == 0) => Ok(Way::Direct),
        _ => Ok(Way::Stored(real)),
    }
}

fn is_descriptor(real: &Path) -> bool {
    real.starts_with("/proc") && real.parent().is_some_and(|folder| folder.ends_with("fd"))
}

/// Follows links, even to a file that does not exist yet, but not on from an open file's name in `/proc`.
fn real_path(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let (Some(folder), Some(name), false) = (path.parent(), path.file_name(), names_folder) else {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        };
        let folder = fs::canonicalize(folder)?;
        let real = folder.join(name);
        match fs::read_link(&real) {
            Ok(target) if !is_descriptor(&real) => path = folder.join(target),
            _ => return Ok(real),
        }
    }
    Err(io::Error::from_raw_os_error(libc::ELOOP))
}

/// A duplicate, which shares the position and `O_APPEND`. To open its name again would share neither.
fn inherited(number: RawFd) -> io::Result<File> {
    // SAFETY: these commands take no pointer, and fail for a number that is not open.
    let [own_flags, flags] = [libc::F_GETFD, libc::F_GETFL].map(|command| unsafe { libc::fcntl(number, command) });
    // One that closes on `exec` was opened by this process, for something else.
    if own_flags != 0 || flags & libc::O_ACCMODE == libc::O_RDONLY {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: as above.
    match unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: it was just made, and has no other owner.
        duplicate => Ok(unsafe { File::from_raw_fd(duplicate) }),
    }
}
