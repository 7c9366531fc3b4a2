//! What a wire sees of a tree, local or remote. The meaning of every file is behind these traits.

use std::any::Any;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use gpufs_shm::{Cancel, Region};

/// A failure as the wires carry it: 9P2000 sends the sentence, FUSE and 9P2000.L the errno.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub errno: i32,
    pub message: String,
}

impl Error {
    pub fn new(errno: i32, message: impl Into<String>) -> Self {
        Self { errno, message: message.into() }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Directory,
    Data,
    Image,
    Text,
    Marker,
    /// The user's last failure.
    Error,
    /// It takes commands, one a line.
    Ctl,
    /// It takes packets, or a channel's requests.
    Queue,
}

impl Kind {
    /// Bytes with a true length.
    pub const DATA: &[Self] = &[Self::Data, Self::Image];
    /// Text made at each open, whose length is not known before.
    pub const TEXTS: &[Self] = &[Self::Text, Self::Marker, Self::Error];
    /// Offsets and truncation mean nothing, and a write may block.
    pub const STREAMS: &[Self] = &[Self::Ctl, Self::Queue];

    pub fn is_data(self) -> bool {
        Self::DATA.contains(&self)
    }

    pub fn is_stream(self) -> bool {
        Self::STREAMS.contains(&self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: String,
    /// Not 0, the same on every path to the file, and never given to another file of the tree.
    pub id: u64,
    pub kind: Kind,
    /// 0 unless it is data.
    pub len: u64,
    pub writable: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OpenMode {
    pub read: bool,
    pub write: bool,
    pub truncate: bool,
}

/// A file or directory. It stands for its object, not for the object's id.
pub trait Node: Send + Sync {
    fn stat(&self) -> Result<Stat>;

    /// One step down. Wires resolve `.` and `..` themselves.
    fn walk(&self, name: &str) -> Result<Arc<dyn Node>>;

    fn list(&self) -> Result<Vec<Stat>>;

    fn truncate(&self, len: u64) -> Result<()>;

    /// Opens a file; directories are read with `list`.
    fn open(&self, mode: OpenMode) -> Result<Box<dyn File>>;

    /// A token that is cancelled when the connection to the tree's server ends, so that waits on mapped memory can end
    /// too. Only watch it, or pass it to a wait. A tree of this process is never lost.
    fn lost(&self) -> Result<Cancel> {
        Ok(Cancel::new())
    }
}

/// An open file, closed when dropped. Calls may overlap. A cancelled call fails with `EINTR` if it has done nothing,
/// and so may be made again, and else with `ECANCELED`.
pub trait File: Any + Send + Sync {
    fn read(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize>;

    /// Writes all of `data`, or fails.
    fn write(&self, offset: u64, data: &[u8], cancel: &Cancel) -> Result<()>;

    /// Whether `finish` is known to have something to do or to say. Only a file of this process knows.
    fn is_unfinished(&self) -> bool {
        false
    }

    /// The writer has closed the file. Runs a last line that was held, or fails if a packet or an image is not whole.
    /// Another writer of the same open file may still complete those.
    fn finish(&self, _cancel: &Cancel) -> Result<()> {
        Ok(())
    }

    /// As `finish`, for a writer that ended before its time: a held line is dropped, and that is a failure. Dropping
    /// the file does this too, and leaves the failure in `error`.
    fn abandon(&self) -> Result<()> {
        self.finish(&Cancel::new())
    }

    /// The reply to the last command on this open file, whether or not it was read. `None` if there has been no command,
    /// or if no other open file may see the reply.
    fn last_reply(&self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Descriptors of the memory behind the file, which outlive it. `None` if the file has none for that purpose, or if
    /// the transport cannot carry them: reads and writes then do the same work.
    fn share(&self, _how: Sharing) -> Result<Option<Shared>> {
        Ok(None)
    }

    /// Does the steps in order, up to the first that fails. Then, whatever came of them, takes the replies of this ctl
    /// file. A server across a network does it all in one round trip.
    fn converse(&self, steps: &[Step], cancel: &Cancel) -> Result<Vec<u8>> {
        self.take_replies(Step::write_all(steps, cancel))
    }

    /// The second half of `converse`.
    fn take_replies(&self, outcome: Result<()>) -> Result<Vec<u8>> {
        let (mut replies, mut piece) = (Vec::new(), [0; 4096]);
        // A failure is also queued as a reply, which must not be left for the next command.
        loop {
            match self.read(replies.len() as u64, &mut piece, &Cancel::new()) {
                Ok(count @ 1..) => replies.extend(&piece[..count]),
                end => return outcome.and(end).map(|_| replies),
            }
        }
    }

    /// Does steps that cannot block, in order, but may return first. Then a failure comes to light in each later `post`
    /// or `converse` that has a step on this file; an empty write will do.
    fn post(&self, steps: &[Step]) -> Result<()> {
        Step::write_all(steps, &Cancel::new())
    }

    /// Gives `each` what reads of a channel bring, until either fails. Across a network several are under way at once.
    fn follow(&self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Error {
        let mut bytes = vec![0; crate::channel::READ_BYTES];
        let mut turn = |turn| self.read(turn, &mut bytes, &Cancel::new()).and_then(|count| each(&bytes[..count])).err();
        (0..).find_map(&mut turn).expect("only a failure ends it")
    }
}

/// One of several writes, to files of one tree.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub file: &'a dyn File,
    pub offset: u64,
    pub data: &'a [u8],
}

impl Step<'_> {
    pub fn write_all(steps: &[Step], cancel: &Cancel) -> Result<()> {
        steps.iter().try_for_each(|step| step.file.write(step.offset, step.data, cancel))
    }
}

/// How the memory behind a file is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Sealed memfds, to be mapped.
    Map,
    /// Device memory, for another driver to import.
    Export,
    /// The region itself, for a client in the server's process. It takes no descriptor.
    InProcess,
    /// Nothing is handed over, but a child that this process forks will share the memory.
    Fork,
}

/// The memory behind a file, for another process or another part of this one.
#[derive(Debug, Default)]
pub struct Shared {
    /// One for a buffer or a marker.
    pub descriptors: Vec<OwnedFd>,
    /// In place of that, for `Sharing::InProcess`.
    pub region: Option<Arc<Region>>,
    /// Where a buffer's bytes lie in the memory. Only a window, or exported memory, starts after 0.
    pub offset: u64,
    pub len: u64,
    /// Of exported memory: the length of the whole allocation.
    pub allocation_bytes: u64,
}
