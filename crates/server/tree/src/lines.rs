//! Joins the lines that a writer's buffer or a transport has cut between two writes.
//!
//! A last line needs no line end, so only a write's length can say whether more of that line may follow.

use gpufs_limits::{Account, Charge};
use parking_lot::Mutex;

use crate::tree::Tree;
use crate::{Error, Result};

/// A write of several lines, or of packets, may be a piece of a longer one from this length on.
pub(crate) const MIN_PIECE_BYTES: usize = 256;
/// Shorter writes of several lines are pieces only at these lengths.
const SMALL_BUFFERS: [usize; 2] = [64, 128];
/// A write within one line may be a piece from this length on. It is past the longest `name`, and fits in 9P's smallest message.
const MIN_LINE_PIECE_BYTES: usize = 480;
const MAX_HELD_BYTES: usize = 1 << 20;
/// Buffers and 9P messages are multiples of this.
const BLOCK_BYTES: usize = 256;
/// What 9P clients leave of a message for its header.
const HEADER_ROOM: usize = 24;

pub(crate) fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// Whether the rest of the write's last line may be still to come. `follows_cut` says that of the write before it.
pub fn is_cut(data: &[u8], follows_cut: bool) -> bool {
    match data.iter().rposition(is_line_end) {
        Some(end) if end + 1 == data.len() => false,
        Some(_) => follows_cut || data.len() >= MIN_PIECE_BYTES || SMALL_BUFFERS.contains(&data.len()),
        None => follows_cut || data.len() >= MIN_LINE_PIECE_BYTES,
    }
}

/// Whether a write has the length of a full buffer or message, so that it is very unlikely to be its writer's last.
pub fn fills_a_buffer(data: &[u8]) -> bool {
    [0, HEADER_ROOM].iter().any(|header| (data.len() + header).is_multiple_of(BLOCK_BYTES))
}

/// What one open file has been told of a line that has not ended. No lock is held while lines run.
pub(crate) struct Lines(Mutex<State>);

struct State {
    cut: Option<Cut>,
    /// Of the write that left `cut`.
    filled_a_buffer: bool,
    charge: Charge,
}

enum Cut {
    /// The start of the line.
    Held(Vec<u8>),
    /// An earlier line failed, so this one's start is gone and its rest must not pass for a line.
    Failed(Error),
}

impl Lines {
    pub fn new(account: &Account) -> Self {
        Self(Mutex::new(State { cut: None, filled_a_buffer: false, charge: account.no_overhead() }))
    }

    /// Gives `run` the lines that this write completes. If that fails with `EINTR`, the same write may come again.
    pub fn write(&self, data: &[u8], run: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if data.is_empty() {
            return Ok(());
        }
        let mut text = match self.take() {
            None if !is_cut(data, false) => return run(data),
            None => Vec::new(),
            Some(Cut::Held(start)) => start,
            Some(Cut::Failed(error)) => return self.fail(error, data),
        };
        let held = text.len();
        text.extend(data);
        let whole = data.iter().rposition(is_line_end).map_or(0, |end| held + end + 1);
        match run(&text[..whole]).and_then(|()| self.hold(&text[whole..], data)) {
            Err(error) if error.errno == libc::EINTR => self.hold(&text[..held], data).and(Err(error)),
            Err(error) => self.fail(error, data),
            Ok(()) => Ok(()),
        }
    }

    pub fn is_holding(&self) -> bool {
        matches!(self.0.lock().cut, Some(Cut::Held(_)))
    }

    /// Nothing more will come, so what is held is a whole line.
    pub fn finish(&self, run: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(Cut::Held(line)) = self.take() { run(&line) } else { Ok(()) }
    }

    /// A writer that asks for the outcome has finished, unless it does so between full buffers.
    pub fn finish_for_read(&self, run: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        let is_midway = self.0.lock().filled_a_buffer;
        if is_midway { Ok(()) } else { self.finish(run) }
    }

    /// Drops what is held, and says so. It is not quoted, as it may hold a token.
    pub fn abandon(&self) -> Result<()> {
        let lost = || Error::new(libc::EPIPE, "a writer ended in the middle of a line, which was left out");
        self.finish(|start| if start.trim_ascii().is_empty() { Ok(()) } else { Err(lost()) })
    }

    fn take(&self) -> Option<Cut> {
        let mut state = self.0.lock();
        state.cut.take().inspect(|_| state.charge.lower_to(0))
    }

    fn hold(&self, start: &[u8], write: &[u8]) -> Result<()> {
        if start.len() > MAX_HELD_BYTES {
            return Err(Error::new(libc::EFBIG, format!("a line may have {MAX_HELD_BYTES} bytes")));
        }
        if !start.is_empty() {
            let mut state = self.0.lock();
            Tree::hold(&mut state.charge, start.len())?;
            (state.cut, state.filled_a_buffer) = (Some(Cut::Held(start.into())), fills_a_buffer(write));
        }
        Ok(())
    }

    fn fail(&self, error: Error, write: &[u8]) -> Result<()> {
        if is_cut(write, false) {
            let mut state = self.0.lock();
            (state.cut, state.filled_a_buffer) = (Some(Cut::Failed(error.clone())), fills_a_buffer(write));
        }
        Err(error)
    }
}
