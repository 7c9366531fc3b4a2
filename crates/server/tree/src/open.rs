//! Open text and data files, and the checks that all open files share.

use std::sync::Arc;

use gpufs_engine::{Cancel, Contents, Shared, Sharing, read_at};
use gpufs_limits::{Account, Charge};
use parking_lot::Mutex;

use crate::tree::Tree;
use crate::{Error, File, OpenMode, Result};

/// Holds a file to the mode that it was opened with, and reports its failures to the `error` file.
pub struct Checked<F: File> {
    pub tree: Arc<Tree>,
    pub mode: OpenMode,
    pub file: F,
    pub _charge: Charge,
}

impl<F: File> File for Checked<F> {
    fn read(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        self.tree.noted(if self.mode.read { self.file.read(offset, into, cancel) } else { Err(not_open("reading")) })
    }

    fn write(&self, offset: u64, data: &[u8], cancel: &Cancel) -> Result<()> {
        self.tree.noted(if self.mode.write { self.file.write(offset, data, cancel) } else { Err(not_open("writing")) })
    }

    fn is_unfinished(&self) -> bool {
        self.file.is_unfinished()
    }

    fn finish(&self, cancel: &Cancel) -> Result<()> {
        self.tree.noted(self.file.finish(cancel))
    }

    fn abandon(&self) -> Result<()> {
        self.tree.noted(self.file.abandon())
    }

    fn last_reply(&self) -> Result<Option<String>> {
        self.file.last_reply()
    }

    /// The mode does not matter: whoever can open such a file at all can open it for writing.
    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        self.tree.noted(self.file.share(how))
    }
}

impl<F: File> Drop for Checked<F> {
    fn drop(&mut self) {
        let _ = self.abandon();
    }
}

fn not_open(access: &str) -> Error {
    Error::new(libc::EBADF, format!("the file is not open for {access}"))
}

pub struct Data(pub Arc<dyn Contents>);

impl File for Data {
    fn read(&self, offset: u64, into: &mut [u8], _cancel: &Cancel) -> Result<usize> {
        Ok(self.0.read(offset, into)?)
    }

    fn write(&self, offset: u64, data: &[u8], _cancel: &Cancel) -> Result<()> {
        Ok(self.0.write(offset, data)?)
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        Ok(self.0.share(how)?)
    }
}

/// Text that holds still while it is read in pieces. A read at offset 0 makes it anew.
pub struct Snapshot<R> {
    render: R,
    text: Mutex<(Option<String>, Charge)>,
}

impl<R> Snapshot<R> {
    pub fn new(account: &Account, render: R) -> Self {
        Self { render, text: Mutex::new((None, account.no_overhead())) }
    }
}

impl<R: Fn() -> Result<String> + Send + Sync + 'static> File for Snapshot<R> {
    fn read(&self, offset: u64, into: &mut [u8], _cancel: &Cancel) -> Result<usize> {
        let (held, charge) = &mut *self.text.lock();
        let text = match held {
            Some(text) if offset > 0 => text,
            held => {
                let text = (self.render)()?;
                Tree::hold(charge, text.len())?;
                held.insert(text)
            }
        };
        Ok(read_at(text.as_bytes(), offset, into))
    }

    fn write(&self, _offset: u64, _data: &[u8], _cancel: &Cancel) -> Result<()> {
        Err(not_open("writing"))
    }
}
