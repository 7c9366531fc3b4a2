//! Gives the system back the memory that clients have left, which the allocators would keep.

use std::sync::mpsc::{self, SyncSender};
use std::time::Duration;
use std::{io, thread};

pub struct HeapTrimmer(SyncSender<()>);

impl HeapTrimmer {
    pub fn start() -> io::Result<Self> {
        let (sender, requests) = mpsc::sync_channel(1);
        let trim = |()| {
            thread::sleep(Duration::from_secs(1));
            gpufs_shm::Mapping::release_recycled();
            #[cfg(target_env = "gnu")]
            // SAFETY: it touches only free memory.
            unsafe {
                libc::malloc_trim(0)
            };
        };
        thread::Builder::new().name("trimmer".into()).spawn(move || requests.iter().for_each(trim))?;
        Ok(Self(sender))
    }

    pub fn request(&self) {
        // If a request is waiting already, that will do.
        let _ = self.0.try_send(());
    }
}
