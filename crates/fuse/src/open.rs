//! An open file, with what the kernel's view of it gets wrong put right.

use std::sync::Arc;

use fuser::BackingId;
use gpufs_tree::{Cancel, Error, File, Kind, Result};
use parking_lot::Mutex;

use crate::inodes::Inode;

/// The size shown for a file whose length is not known. With 0, `sendfile` would copy nothing and report success.
pub const UNKNOWN_SIZE: usize = 4096;

pub struct OpenFile {
    file: Box<dyn File>,
    inode: Inode,
    taken: Mutex<Taken>,
    _backing: Option<Arc<BackingId>>,
}

/// A stream's last read, so that its reader can seek back into it.
///
/// A ctl file stays seekable, because `pwrite` and Python's `open(path, "r+")` need that. But then bash's `read` takes
/// every waiting reply, and seeks back to the end of the first line. The other lines must not be lost.
#[derive(Default)]
struct Taken {
    offset: u64,
    bytes: Vec<u8>,
    given_back: Vec<u8>,
}

impl Taken {
    /// Notes the offset of a read or a write.
    fn seek(&mut self, offset: u64) {
        let bytes = std::mem::take(&mut self.bytes);
        let kept = offset.checked_sub(self.offset).and_then(|kept| bytes.split_at_checked(usize::try_from(kept).ok()?));
        if let Some(([.., b'\n'], rest)) = kept {
            self.given_back.splice(..0, rest.iter().copied());
        }
    }
}

impl OpenFile {
    pub fn new(file: Box<dyn File>, inode: Inode, backing: Option<Arc<BackingId>>) -> Self {
        Self { file, inode, taken: Mutex::default(), _backing: backing }
    }

    pub fn kind(&self) -> Kind {
        self.inode.kind
    }

    pub fn read(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        if self.kind() != Kind::Stream {
            return self.file.read(offset, into, cancel);
        }
        let mut taken = self.taken.lock();
        taken.seek(offset);
        let again = taken.given_back.len().min(into.len());
        let count = again + self.file.read(offset, &mut into[again..], cancel)?;
        into[..again].copy_from_slice(taken.given_back.drain(..again).as_slice());
        (taken.offset, taken.bytes) = (offset, into[..count].to_vec());
        Ok(count)
    }

    /// A read that fills the page cache, for `sendfile` or a private mapping. The kernel stops at the size that it was
    /// told, so longer text is refused, and copiers then fall back on `read`.
    pub fn read_for_cache(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        match self.read(offset, into, cancel)? {
            UNKNOWN_SIZE.. if self.kind() == Kind::Text => Err(Error::new(libc::EINVAL, "the text is too long to map")),
            count => Ok(count),
        }
    }

    pub fn write(&self, mut offset: u64, append: bool, data: &[u8], cancel: &Cancel) -> Result<()> {
        if self.kind() == Kind::Stream {
            self.taken.lock().seek(offset);
        } else if append {
            // The kernel appends at the last size that it saw.
            offset = self.inode.node.stat()?.len;
        }
        self.file.write(offset, data, cancel)
    }
}
