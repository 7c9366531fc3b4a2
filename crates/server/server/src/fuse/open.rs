//! An open file, with what the kernel's view of it gets wrong put right.

use std::sync::Arc;

use fuser::BackingId;
use gpufs_tree::is_run;
use gpufs_wire::{Cancel, Error, File, Kind, Result};
use parking_lot::Mutex;

use crate::fuse::inodes::Inode;
use crate::fuse::process;
use crate::fuse::replies::{Caller, ERRORS, Replies};
use crate::fuse::writer::{Sender, Writer};

/// The size shown for a file whose length is not known. With 0, `sendfile` would copy nothing and report success.
pub const UNKNOWN_SIZE: usize = 4096;

pub struct OpenFile {
    file: Box<dyn File>,
    pub inode: Inode,
    /// The thread that opened it.
    opener: u32,
    replies: Arc<Replies>,
    taken: Mutex<Taken>,
    writer: Mutex<Writer>,
    /// The thread that last used it, by id.
    caller: Mutex<Option<(u32, Caller)>>,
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
    /// Whether the file has been read or written. Until then it may show a reply that another open file was given.
    is_in_use: bool,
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
    pub fn new(
        file: Box<dyn File>,
        inode: Inode,
        opener: u32,
        replies: Arc<Replies>,
        backing: Option<Arc<BackingId>>,
    ) -> Self {
        let (taken, writer, caller) = Default::default();
        Self { file, inode, opener, replies, taken, writer, caller, _backing: backing }
    }

    pub fn read(&self, thread: u32, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        let outcome = match self.inode.kind {
            Kind::Ctl => self.read_replies(thread, offset, into, cancel),
            Kind::Error => self.read_error(thread, offset, into),
            _ => self.file.read(offset, into, cancel),
        };
        self.replies.noted(thread, outcome)
    }

    fn read_replies(&self, thread: u32, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        let mut taken = self.taken.lock();
        if !taken.is_in_use {
            taken.given_back = self.own_text(self.id(), thread)?;
            taken.is_in_use = true;
        }
        taken.seek(offset);
        let again = taken.given_back.len().min(into.len());
        let count = again + self.file.read(offset, &mut into[again..], cancel)?;
        into[..again].copy_from_slice(taken.given_back.drain(..again).as_slice());
        (taken.offset, taken.bytes) = (offset, into[..count].to_vec());
        Ok(count)
    }

    fn read_error(&self, thread: u32, offset: u64, into: &mut [u8]) -> Result<usize> {
        let mut taken = self.taken.lock();
        if offset == 0 || !taken.is_in_use {
            (taken.bytes, taken.is_in_use) = (self.own_text(ERRORS, thread)?, true);
        }
        Ok(gpufs_engine::read_at(&taken.bytes, offset, into))
    }

    fn own_text(&self, file: u64, thread: u32) -> Result<Vec<u8>> {
        self.replies.choose(file, self.caller(thread), || self.file.take_replies(Ok(())))
    }

    /// A read that fills the page cache, for `sendfile` or a private mapping. The kernel stops at the size that it was
    /// told, so longer text is refused, and copiers then fall back on `read`.
    pub fn read_for_cache(&self, thread: u32, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        match self.read(thread, offset, into, cancel)? {
            UNKNOWN_SIZE.. if Kind::TEXTS.contains(&self.inode.kind) => {
                Err(Error::new(libc::EINVAL, "the text is too long to map"))
            }
            count => Ok(count),
        }
    }

    pub fn write(&self, sender: Sender, mut offset: u64, append: bool, data: &[u8], cancel: &Cancel) -> Result<()> {
        let _writing = self.replies.writing();
        if self.inode.kind.is_stream() {
            let mut taken = self.taken.lock();
            if !self.writer.lock().has_written {
                *taken = Taken { is_in_use: true, ..Taken::default() };
            }
            taken.seek(offset);
        } else if append {
            // The kernel appends at the last size that it saw.
            offset = self.inode.node.stat()?.len;
        }
        self.writer.lock().note(sender, offset, data);
        let outcome = self.file.write(offset, data, cancel);
        // A run has no reply, and so need not pay for a second round trip to a server.
        self.record_reply(sender.thread, (outcome.is_ok() && is_run(data)).then(String::new));
        self.replies.noted(sender.thread, outcome)
    }

    /// For that thread's `error`.
    pub fn note_failure(&self, thread: u32, error: Error) {
        _ = self.replies.noted::<()>(thread, Err(error));
    }

    /// Notes that a descriptor has been closed, and says whether that ends the writing. If so, `finish` must follow.
    pub fn is_ended_by(&self, closer: Sender) -> bool {
        let mut writer = self.writer.lock();
        if self.inode.kind == Kind::Image { writer.ends_image(closer, self.opener) } else { writer.leaves(closer) }
    }

    pub fn finish(&self, thread: u32, cancel: &Cancel) -> Result<()> {
        let is_cut = std::mem::take(&mut self.writer.lock().is_cut);
        if !is_cut && matches!(self.inode.kind, Kind::Ctl | Kind::Marker) {
            return Ok(());
        }
        let _writing = self.replies.writing();
        let outcome = if process::is_dying(thread) { self.file.abandon() } else { self.file.finish(cancel) };
        self.record_reply(thread, None);
        self.replies.noted(thread, outcome)
    }

    pub fn holds_last_line_of(&self, thread: u32) -> bool {
        matches!(self.inode.kind, Kind::Ctl | Kind::Marker) && self.writer.lock().has_last_line_of(thread)
    }

    /// Whether a line should be run now that the last descriptor has gone, with no word of its writer's `close`.
    pub fn awaits_finish(&self) -> bool {
        self.inode.kind == Kind::Ctl && self.writer.lock().has_whole_line()
    }

    /// For a file that `awaits_finish`. A failure is left in the tree, and to the file's writer.
    pub fn finish_late(&self, cancel: &Cancel) {
        let _writing = self.replies.writing();
        let outcome = self.file.finish(cancel);
        let Some((thread, writer)) = self.caller.lock().clone() else { return };
        self.record_reply(thread, None);
        if let Err(error) = outcome {
            self.replies.record(ERRORS, writer, format!("{error}\n"));
        }
    }

    fn record_reply(&self, thread: u32, known: Option<String>) {
        if self.inode.kind == Kind::Ctl
            && let Some(writer) = self.caller(thread)
            && let Some(text) = known.or_else(|| self.file.last_reply().ok()?)
        {
            self.replies.record(self.id(), writer, text);
        }
    }

    fn id(&self) -> u64 {
        self.inode.id.expect("only the root's id is unknown, and it is no file")
    }

    fn caller(&self, thread: u32) -> Option<Caller> {
        let mut known = self.caller.lock();
        if known.as_ref().is_none_or(|(known, _)| *known != thread) {
            *known = self.replies.caller(thread, Some(self.opener)).map(|caller| (thread, caller));
        }
        known.as_ref().map(|(_, caller)| caller.clone())
    }
}
