//! An open `marker` file: a decimal number, for which offsets and truncation mean nothing in a write.

use std::sync::Arc;

use gpufs_engine::{Buffer, Cancel, Shared, Sharing};
use gpufs_limits::Account;

use crate::lines::{Lines, is_cut, is_line_end};
use crate::open::Snapshot;
use crate::{Error, File, Result, command};

struct Marker<T> {
    buffer: Arc<Buffer>,
    text: T,
    lines: Lines,
}

pub fn open(account: &Account, buffer: Arc<Buffer>) -> impl File + use<> {
    Marker {
        buffer: buffer.clone(),
        text: Snapshot::new(account, move || Ok(format!("{}\n", buffer.read_marker()?))),
        lines: Lines::new(account),
    }
}

impl<T> Marker<T> {
    fn set(&self, word: &str) -> Result<()> {
        let refusal = |problem| Error::new(libc::EINVAL, format!("a marker's value {problem}"));
        Ok(self.buffer.write_marker(command::marker_value(word).map_err(refusal)?)?)
    }

    fn set_each(&self, lines: &[u8]) -> Result<()> {
        lines.split(is_line_end).try_for_each(|line| {
            match String::from_utf8_lossy(line).trim_start_matches('\u{feff}').trim_ascii() {
                "" => Ok(()),
                word => self.set(word),
            }
        })
    }
}

impl<T: File> File for Marker<T> {
    fn read(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        self.lines.finish_for_read(|line| self.set_each(line))?;
        self.text.read(offset, into, cancel)
    }

    fn write(&self, offset: u64, data: &[u8], _cancel: &Cancel) -> Result<()> {
        // At any other offset, a blank write is a line's end that was written apart from the line.
        let lacks_a_value = offset == 0 && data.trim_ascii().is_empty() && !is_cut(data, false);
        self.lines.write(data, |lines| if lacks_a_value && lines == data { self.set("") } else { self.set_each(lines) })
    }

    fn is_unfinished(&self) -> bool {
        self.lines.is_holding()
    }

    fn finish(&self, _cancel: &Cancel) -> Result<()> {
        self.lines.finish(|line| self.set_each(line))
    }

    fn abandon(&self) -> Result<()> {
        self.lines.abandon()
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        Ok(self.buffer.share_marker(how)?)
    }
}
