//! An output that is written bit by bit, and may be far larger than memory.

use std::fs::{self, File};
use std::io;

use super::destination::{Destination, Way};
use super::{overwrite, replace};
use crate::run::failure::Result;

/// A file that is new or empty is written as it grows. One that has contents keeps them until [`Recording::finish`].
pub struct Recording {
    pub destination: Destination,
    pub file: File,
    /// Whether `file` is a copy. It has no name, so it goes with the process however that ends.
    is_copy: bool,
    is_new: bool,
}

impl Recording {
    pub fn start(destination: Destination) -> Result<Self> {
        let (file, is_copy, is_new) = match &destination.way {
            Way::Stored(path) => match fs::metadata(path) {
                Ok(old) if old.len() > 0 => {
                    (tempfile::tempfile_in(replace::folder(path)).or_else(|_| tempfile::tempfile()), true, false)
                }
                old => (destination.open(), false, old.is_err()),
            },
            _ => (destination.open(), false, false),
        };
        Ok(Self { file: file.map_err(|error| destination.failure(&error))?, destination, is_copy, is_new })
    }

    pub fn finish(&self) -> Result<()> {
        let Way::Stored(path) = &self.destination.way else { return Ok(()) };
        let save = || match self.is_copy.then(|| replace::successor_from(&self.file, path)) {
            None => Ok(()),
            Some(Some(copy)) => copy.as_file().sync_all().and_then(|()| replace::rename(copy, path)),
            Some(None) => overwrite::from_file(path, &self.file),
        };
        // The long wait comes first, while the copy has no name for a signal to leave behind.
        self.file.sync_all().and_then(|()| save()).map_err(|error| self.destination.failure(&error))
    }

    /// Leaves the old contents. If there were none it leaves the first `len` bytes of the new, or no new file for 0.
    pub fn give_up(&self, len: u64) -> Result<()> {
        let undone: io::Result<()> = match &self.destination.way {
            Way::Stored(path) if self.is_new && len == 0 => fs::remove_file(path),
            Way::Stored(_) if !self.is_copy => self.file.set_len(len),
            _ => Ok(()),
        };
        undone.map_err(|error| self.destination.failure(&error))
    }
}
