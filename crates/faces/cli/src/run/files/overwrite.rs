//! Changes the contents of a file that cannot be replaced. No old byte goes until the new ones have their room.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use nix::sys::resource::{Resource, getrlimit};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use crate::run::temporary;

/// Room for a file's new contents. Dropped unused, it leaves the file as it was.
pub struct Reservation {
    file: File,
    new_len: u64,
    /// Whatever lies beyond this, written or only allocated, is given back.
    kept_len: u64,
    /// Put back if nothing changes, or `make` would take the file to be up to date.
    modified: Option<SystemTime>,
}

impl Reservation {
    pub fn new(path: &Path, new_len: u64) -> io::Result<Self> {
        if new_len > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
            return Err(Errno::FBIG.into());
        }
        let file = OpenOptions::new().write(true).open(path)?;
        let old = file.metadata()?;
        let reservation = Self { file, new_len, kept_len: old.len(), modified: old.modified().ok() };
        // This also finds room for the holes of a sparse file.
        match (new_len > 0).then(|| fallocate(&reservation.file, FallocateFlags::KEEP_SIZE, 0, new_len)) {
            Some(Err(error)) if error != Errno::OPNOTSUPP => Err(error.into()),
            _ => Ok(reservation),
        }
    }

    /// What lies past the old end goes first, since only that needs room where none could be reserved.
    pub fn fill(mut self, contents: &mut (impl Read + Seek)) -> io::Result<()> {
        temporary::uninterrupted(move || {
            let shared = self.kept_len.min(self.new_len);
            self.copy(contents, shared..self.new_len)?;
            self.file.sync_data()?;
            self.modified = None;
            self.copy(contents, 0..shared)?;
            self.kept_len = self.new_len;
            self.file.set_len(self.new_len)?;
            self.file.sync_all()
        })
    }

    fn copy(&mut self, contents: &mut (impl Read + Seek), range: Range<u64>) -> io::Result<()> {
        contents.seek(SeekFrom::Start(range.start))?;
        self.file.seek(SeekFrom::Start(range.start))?;
        io::copy(&mut contents.take(range.end - range.start), &mut self.file).map(drop)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.new_len > self.kept_len {
            _ = self.file.set_len(self.kept_len);
        }
        _ = self.modified.map(|time| self.file.set_modified(time));
    }
}

pub fn from_file(path: &Path, mut contents: &File) -> io::Result<()> {
    Reservation::new(path, contents.metadata()?.len())?.fill(&mut contents)
}
