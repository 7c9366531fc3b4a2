//! Buffers in device memory.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use gpufs_device::{Error, Export, Memory, Result};
use parking_lot::RwLock;

use super::{Storage, check_range};
use crate::gpu::{Gpu, Seat};

/// How long an export waits for the runs that use a buffer, if it has to move it.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Buffer {
    seat: Arc<Seat>,
    len: u64,
    /// `None` while the buffer is empty. Only an export takes the lock alone.
    home: RwLock<Option<Home>>,
}

#[derive(Clone)]
struct Home {
    gpu: Arc<Gpu>,
    storage: Arc<Storage>,
}

impl Home {
    /// Holds the first `len` bytes of `old`, and zeroes after them.
    fn fill(gpu: Arc<Gpu>, storage: Storage, old: Option<&Home>, len: u64) -> Result<Home> {
        let storage = Arc::new(storage);
        if let Some(old) = old {
            gpu.staging.copy(&old.storage, &storage, len)?;
        }
        gpu.staging.zero(&storage, len, storage.capacity() - len)?;
        Ok(Home { gpu, storage })
    }
}

impl Buffer {
    pub fn new(seat: Arc<Seat>, len: u64) -> Result<Buffer> {
        let mut buffer = Buffer { seat, len: 0, home: RwLock::default() };
        buffer.resize(len)?;
        Ok(buffer)
    }

    pub fn belongs_to(&self, seat: &Arc<Seat>) -> bool {
        Arc::ptr_eq(&self.seat, seat)
    }

    /// The buffer must not be empty.
    pub fn storage(&self) -> Result<Arc<Storage>> {
        Ok(self.home()?.storage)
    }

    /// The same bytes for another user or device, if the drivers allow that.
    pub fn share_with(&self, seat: &Arc<Seat>) -> Result<Option<Buffer>> {
        if !seat.adapter.shares_memory_with(&self.seat.adapter) {
            return Ok(None);
        }
        let Some(storage) = self.exportable()? else { return Ok(None) };
        let gpu = seat.gpu()?;
        let Ok(storage) = storage.import_into(&gpu.device) else { return Ok(None) };
        let home = RwLock::new(Some(Home { gpu, storage: Arc::new(storage) }));
        Ok(Some(Buffer { seat: seat.clone(), len: self.len, home }))
    }

    fn home(&self) -> Result<Home> {
        usable(&self.home.read()).cloned()
    }

    /// Calls `work`, unless the range is empty.
    fn access(&self, offset: u64, len: u64, work: impl FnOnce(&Home) -> Result<()>) -> Result<()> {
        check_range(offset, len, self.len)?;
        if len == 0 { Ok(()) } else { work(&self.home()?) }
    }

    /// A descriptor gives away a whole allocation, so a buffer that shares one first moves to one of its own.
    fn exportable(&self) -> Result<Option<Arc<Storage>>> {
        if self.len == 0 || !self.seat.adapter.exports {
            return Ok(None);
        }
        let start = Instant::now();
        loop {
            let mut home = self.home.write();
            let old = usable(&home)?;
            if old.storage.is_exportable() {
                return Ok(Some(old.storage.clone()));
            }
            if Arc::strong_count(&old.storage) == 1 {
                let new = Home::fill(old.gpu.clone(), old.gpu.heap.exportable(self.len)?, Some(old), self.len)?;
                return Ok(Some(home.insert(new).storage.clone()));
            }
            drop(home);
            if start.elapsed() > PATIENCE {
                return Err(Error::Failed("the buffer must move to be shared, and a run is using it".into()));
            }
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// New storage for `len` bytes. One that grows gets room to grow further, if there is any.
    fn moved(&self, old: Option<&Home>, len: u64) -> Result<Home> {
        let max = self.seat.adapter.max_buffer_bytes / 4 * 4;
        if len > max {
            return Err(Error::OutOfMemory(len));
        }
        let gpu = old.map_or_else(|| self.seat.gpu(), |old| Ok(old.gpu.clone()))?;
        let roomy = (len > self.len).then(|| (self.len + self.len / 2).min(max)).filter(|&roomy| roomy > len);
        let storage = roomy.and_then(|roomy| gpu.heap.allocate(roomy).ok());
        let storage = storage.map_or_else(|| gpu.heap.allocate(len), Ok).map_err(|error| match error {
            Error::OutOfMemory(_) => Error::OutOfMemory(len),
            error => error,
        })?;
        Home::fill(gpu, storage, old, len.min(self.len))
    }
}

fn usable(home: &Option<Home>) -> Result<&Home> {
    let home = home.as_ref().filter(|home| !home.gpu.device.is_lost());
    home.ok_or_else(|| Error::Failed("the buffer's contents went when the device was lost; make a new one".into()))
}

impl Memory for Buffer {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.access(offset, into.len() as u64, |home| home.gpu.staging.read(&home.storage, offset, into))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.access(offset, data.len() as u64, |home| home.gpu.staging.write(&home.storage, offset, data))
    }

    fn zero(&self, offset: u64, len: u64) -> Result<()> {
        self.access(offset, len, |home| home.gpu.staging.zero(&home.storage, offset, len))
    }

    fn resize(&mut self, len: u64) -> Result<()> {
        let old = (self.len > 0 && len > 0).then(|| self.home()).transpose()?;
        *self.home.get_mut() = match old {
            _ if len == 0 => None,
            Some(old) if (old.storage.capacity() / 4..=old.storage.capacity()).contains(&len) => {
                old.gpu.staging.zero(&old.storage, self.len, len.saturating_sub(self.len))?;
                Some(old)
            }
            old => Some(self.moved(old.as_ref(), len)?),
        };
        self.len = len;
        Ok(())
    }

    fn export(&self) -> Result<Option<Export>> {
        let exported = self.exportable()?.map(|storage| storage.export()).transpose()?;
        Ok(exported.map(|(descriptor, allocation_bytes)| Export { descriptor, allocation_bytes, offset: 0 }))
    }
}
