//! The requests that may block.

use std::sync::{Arc, LazyLock};

use gpufs_limits::Account;
use gpufs_wire::ninep::{Payload, Reply};
use gpufs_wire::{Cancel, Error, File, Result};

use super::buffer::Buffer;

pub enum Transfer<'a> {
    Read { file: Arc<dyn File>, offset: u64, count: usize },
    Write { file: Arc<dyn File>, offset: u64, data: &'a [u8] },
    Converse { script: Script<'a>, replies: Option<Arc<dyn File>>, count: usize },
    Finish { file: Arc<dyn File>, reply: Reply<'static> },
}

/// Writes, each with its file and offset.
pub struct Script<'a>(pub Vec<(Arc<dyn File>, u64, &'a [u8])>);

impl Script<'_> {
    fn run(&self, cancel: &Cancel) -> Result<()> {
        self.0.iter().try_for_each(|(file, offset, data)| file.write(*offset, data, cancel))
    }

    /// A write that would have to wait fails instead.
    pub fn run_at_once(&self) -> Result<()> {
        static CANCELLED: LazyLock<Cancel> = LazyLock::new(|| {
            let cancel = Cancel::new();
            cancel.cancel();
            cancel
        });
        self.run(&CANCELLED).map_err(|error| match error.errno {
            libc::EINTR => {
                Error::new(libc::EIO, "a write that was sent ahead had to wait; has another writer filled the queue?")
            }
            _ => error,
        })
    }
}

impl Transfer<'_> {
    pub fn perform<'a>(
        self,
        cancel: &Cancel,
        outgoing: &'a mut Buffer,
        account: Option<&Account>,
    ) -> Result<Reply<'a>> {
        match self {
            Self::Read { file, offset, count } => read(&*file, offset, outgoing.first(count, account)?, cancel),
            Self::Write { file, offset, data } => {
                file.write(offset, data, cancel).map(|()| Reply::Write { count: data.len() as u32 })
            }
            Self::Finish { file, reply } => file.finish(cancel).map(|()| reply),
            Self::Converse { script, replies: None, .. } => {
                script.run(cancel).map(|()| Reply::Read { data: Payload(&[]) })
            }
            Self::Converse { script, replies: Some(file), count } => {
                let into = outgoing.first(count, account)?;
                let outcome = script.run(cancel);
                // None of a failure's replies may be left for the next command.
                while outcome.is_err() && file.read(u64::MAX / 2, into, cancel) == Ok(count) {}
                outcome.and_then(|()| read(&*file, 0, into, cancel))
            }
        }
    }
}

fn read<'a>(file: &dyn File, offset: u64, into: &'a mut [u8], cancel: &Cancel) -> Result<Reply<'a>> {
    let count = file.read(offset, into, cancel)?;
    Ok(Reply::Read { data: Payload(&into[..count]) })
}
