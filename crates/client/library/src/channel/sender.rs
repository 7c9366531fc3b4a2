//! Gathers a channel's requests into writes, and keeps them within its window.

use std::sync::Arc;

use gpufs_wire::File;
use gpufs_wire::channel::{PIECE_BYTES, Request, encode};

use super::progress::{Progress, Report};
use super::writer::Writer;
use crate::Result;

/// A report follows this many bytes. So the window opens again before it has run dry, and even on a slow link the server is heard
/// from during a long upload.
const REPORT_BYTES: usize = 512 << 10;
/// What a write counts as besides its bytes, so that the server holds few small ones too.
const WRITE_OVERHEAD: usize = 128;

pub struct Sender {
    writer: Writer,
    progress: Arc<Progress>,
    unsent: Vec<u8>,
    /// The next report, as far as it has got.
    pub report: Report,
}

impl Sender {
    pub fn start(file: Arc<dyn File>, progress: &Arc<Progress>) -> Result<Self> {
        let writer = Writer::start(file, progress.clone())?;
        Ok(Self { writer, progress: progress.clone(), unsent: Vec::new(), report: Report::default() })
    }

    /// It never waits, so `flush_if_full` must follow.
    pub fn append(&mut self, request: &Request) {
        encode(request, &mut self.unsent);
    }

    pub fn push(&mut self, request: &Request) -> Result<()> {
        self.append(request);
        self.flush_if_full()
    }

    /// Sends a request now, and waits for its answer if it has one.
    pub fn ask(&mut self, request: &Request, has_answer: bool) -> Result<()> {
        self.append(request);
        self.flush(false)?;
        if has_answer { self.progress.await_answer() } else { Ok(()) }
    }

    pub fn flush_if_full(&mut self) -> Result<()> {
        if self.unsent.len() >= PIECE_BYTES { self.flush(false) } else { Ok(()) }
    }

    /// Sends all, with a report if one `is_wanted` or due.
    pub fn flush(&mut self, is_wanted: bool) -> Result<()> {
        if !is_wanted && self.unsent.is_empty() {
            return Ok(());
        }
        self.progress.await_window().inspect_err(|_| self.unsent.clear())?;
        self.report.bytes += self.unsent.len() + WRITE_OVERHEAD;
        if is_wanted || self.report.bytes >= REPORT_BYTES {
            self.append(&Request::Report);
            self.progress.expect(std::mem::take(&mut self.report));
        }
        self.writer.write(&mut self.unsent)
    }
}
