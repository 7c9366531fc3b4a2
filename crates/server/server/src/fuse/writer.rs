//! Tells the `close` that ends a file's writing from the others. The kernel reports that of every copy of a descriptor,
//! as when a child that has inherited one exits.

use fuser::LockOwner;
use gpufs_tree::image::HEADER_BYTES as IMAGE_HEADER_BYTES;
use gpufs_tree::lines;

use crate::fuse::process;

/// Runtimes' buffers have 4 KiB or more, and some are emptied a little before they are full.
const SMALL_WRITE_BYTES: usize = 2048;

/// Who made a request.
#[derive(Clone, Copy)]
pub struct Sender {
    pub thread: u32,
    /// The same for all the threads of a process.
    pub process: Option<LockOwner>,
}

/// What is known of the writes to one open file.
#[derive(Default)]
pub struct Writer {
    /// Who made the last, until they close the file.
    last: Option<Sender>,
    /// Who made the one at offset 0.
    first: Option<LockOwner>,
    end: u64,
    pub has_written: bool,
    /// Whether the tree may be holding the start of a line.
    pub is_cut: bool,
    filled_a_buffer: bool,
    /// Whether no write since the last whole one looks as if a runtime's buffer had made it.
    is_unbuffered: bool,
}

impl Writer {
    pub fn note(&mut self, sender: Sender, offset: u64, data: &[u8]) {
        let filled_a_buffer = lines::fills_a_buffer(data);
        *self = Self {
            last: Some(sender),
            first: if offset == 0 { sender.process } else { self.first },
            end: offset.saturating_add(data.len() as u64),
            has_written: true,
            is_cut: lines::is_cut(data, self.is_cut),
            filled_a_buffer,
            is_unbuffered: !filled_a_buffer && data.len() < SMALL_WRITE_BYTES && (self.is_unbuffered || !self.is_cut),
        };
    }

    /// Whether that thread has left a line that is unlikely to go on.
    pub fn has_last_line_of(&self, thread: u32) -> bool {
        self.is_cut && self.is_unbuffered && self.last.is_some_and(|last| last.thread == thread)
    }

    /// Whether a line is left, of a writer that does not seem to have been killed in the middle of it.
    pub fn has_whole_line(&self) -> bool {
        self.is_cut && (!self.filled_a_buffer || self.last.is_some_and(|last| process::is_well(last.thread)))
    }

    /// Notes a close, and says whether it is the last writer's.
    pub fn leaves(&mut self, closer: Sender) -> bool {
        self.last.take_if(|last| last.process == closer.process).is_some()
    }

    /// As `leaves`, for an image. Programs may take turns, as in `{ cat header; cat rows; } >image`, and then it is the
    /// opener whose close counts.
    pub fn ends_image(&mut self, closer: Sender, opener: u32) -> bool {
        let wrote_it_all = self.first == closer.process && self.end != IMAGE_HEADER_BYTES as u64;
        self.leaves(closer) && wrote_it_all || closer.thread == opener && self.has_written && self.last.is_none()
    }
}
