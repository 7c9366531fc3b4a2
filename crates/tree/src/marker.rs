//! An open `marker` file: a decimal number, for which offsets and truncation mean nothing in a write.

use std::sync::Arc;

use gpufs_engine::{Buffer, Cancel, Shared, Sharing};
use gpufs_quota::Account;

use crate::open::Snapshot;
use crate::{Error, File, Result, command};

struct Marker<T> {
    buffer: Arc<Buffer>,
    text: T,
}

pub fn open(account: &Account, buffer: Arc<Buffer>) -> impl File + use<> {
    Marker { buffer: buffer.clone(), text: Snapshot::new(account, move || Ok(format!("{}\n", buffer.read_marker()?))) }
}

impl<T: File> File for Marker<T> {
    fn read(&self, offset: u64, into: &mut [u8], cancel: &Cancel) -> Result<usize> {
        self.text.read(offset, into, cancel)
    }

    fn write(&self, offset: u64, data: &[u8], _cancel: &Cancel) -> Result<()> {
        let text = String::from_utf8_lossy(data);
        match text.trim_start_matches('\u{feff}').trim_ascii() {
            // Some programs write a line's end apart from the line.
            "" if offset > 0 || data.is_empty() => Ok(()),
            word => {
                let refusal = |problem| Error::new(libc::EINVAL, format!("a marker's value {problem}"));
                Ok(self.buffer.write_marker(command::marker_value(word).map_err(refusal)?)?)
            }
        }
    }

    fn share(&self, how: Sharing) -> Result<Option<Shared>> {
        Ok((how == Sharing::Map).then(|| self.buffer.share_marker()).transpose()?)
    }
}
