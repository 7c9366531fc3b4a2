//! Buffers in device memory.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use gpufs_device::{Error, Export, Memory, Result};
use parking_lot::RwLock;

use super::{Storage, check_range};
use crate::gpu::{Gpu, LazyGpu};

/// How long an export waits for the runs that use a buffer, if it has to move it.
const MOVE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Buffer {
    pub lazy_gpu: Arc<LazyGpu>,
    len: u64,
    /// `None` while the buffer is empty. Only an export takes the lock alone.
    backing: RwLock<Option<Backing>>,
}

#[derive(Clone)]
struct Backing {
    gpu: Arc<Gpu>,
    storage: Arc<Storage>,
}

impl Backing {
    /// Holds the first `len` bytes of `old`, and zeroes after them.
    fn fill(gpu: Arc<Gpu>, storage: Storage, old: Option<&Backing>, len: u64) -> Result<Backing> {
        let storage = Arc::new(storage);
        if let Some(old) = old {
            gpu.staging.copy(&old.storage, &storage, len)?;
        }
        gpu.staging.zero(&storage, len, storage.buffer.len - len)?;
        Ok(Backing { gpu, storage })
    }
}

impl Buffer {
    pub fn new(lazy_gpu: Arc<LazyGpu>, len: u64) -> Result<Buffer> {
        let mut buffer = Buffer { lazy_gpu, len: 0, backing: RwLock::default() };
        buffer.resize(len)?;
        Ok(buffer)
    }

    pub fn adopt(lazy_gpu: &Arc<LazyGpu>, export: Export, len: u64) -> Result<Buffer> {
        let (gpu, adapter) = (lazy_gpu.gpu()?, &lazy_gpu.adapter);
        if !adapter.exports || export.offset != 0 || !(1..=adapter.max_buffer_bytes / 4 * 4).contains(&len) {
            return Err(Error::Failed("this GPU cannot have exported that memory".into()));
        }
        let storage = Arc::new(Storage::adopt(&gpu.device, export, len.next_multiple_of(4), gpu.heap.purpose)?);
        Ok(Buffer { lazy_gpu: lazy_gpu.clone(), len, backing: RwLock::new(Some(Backing { gpu, storage })) })
    }

    /// The buffer must not be empty.
    pub fn storage(&self) -> Result<Arc<Storage>> {
        Ok(self.backing()?.storage)
    }

    /// The same bytes for another user or device, if the drivers allow that.
    pub fn share_with(&self, lazy_gpu: &Arc<LazyGpu>) -> Result<Option<Buffer>> {
        if !lazy_gpu.adapter.shares_memory_with(&self.lazy_gpu.adapter) {
            return Ok(None);
        }
        let Some(storage) = self.exportable()? else { return Ok(None) };
        let gpu = lazy_gpu.gpu()?;
        let Ok(storage) = storage.import_into(&gpu.device) else { return Ok(None) };
        let backing = RwLock::new(Some(Backing { gpu, storage: Arc::new(storage) }));
        Ok(Some(Buffer { lazy_gpu: lazy_gpu.clone(), len: self.len, backing }))
    }

    fn backing(&self) -> Result<Backing> {
        usable(&self.backing.read()).cloned()
    }

    /// Calls `work`, unless the range is empty.
    fn access(&self, offset: u64, len: u64, work: impl FnOnce(&Backing) -> Result<()>) -> Result<()> {
        check_range(offset, len, self.len)?;
        if len == 0 { Ok(()) } else { work(&self.backing()?) }
    }

    /// A descriptor gives away a whole allocation, so a buffer that shares one first moves to one of its own.
    fn exportable(&self) -> Result<Option<Arc<Storage>>> {
        if self.len == 0 || !self.lazy_gpu.adapter.exports {
            return Ok(None);
        }
        let start = Instant::now();
        loop {
            let mut backing = self.backing.write();
            let old = usable(&backing)?;
            if old.storage.is_exportable() {
                return Ok(Some(old.storage.clone()));
            }
            old.storage.listings.forget();
            if Arc::strong_count(&old.storage) == 1 {
                let new = Backing::fill(old.gpu.clone(), old.gpu.heap.exportable(self.len)?, Some(old), self.len)?;
                return Ok(Some(backing.insert(new).storage.clone()));
            }
            drop(backing);
            if start.elapsed() > MOVE_TIMEOUT {
                return Err(Error::Failed("the buffer must move to be shared, and a run is using it".into()));
            }
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// New storage for `len` bytes. One that grows gets room to grow further, if there is any.
    fn moved(&self, old: Option<&Backing>, len: u64) -> Result<Backing> {
        let max = self.lazy_gpu.adapter.max_buffer_bytes / 4 * 4;
        if len > max {
            return Err(Error::OutOfMemory(len));
        }
        let gpu = old.map_or_else(|| self.lazy_gpu.gpu(), |old| Ok(old.gpu.clone()))?;
        let roomy = (len > self.len).then(|| (self.len + self.len / 2).min(max)).filter(|&roomy| roomy > len);
        let storage = roomy.and_then(|roomy| gpu.heap.allocate(roomy).ok());
        let storage = storage.map_or_else(|| gpu.heap.allocate(len), Ok).map_err(|error| match error {
            Error::OutOfMemory(_) => Error::OutOfMemory(len),
            error => error,
        })?;
        Backing::fill(gpu, storage, old, len.min(self.len))
    }
}

fn usable(backing: &Option<Backing>) -> Result<&Backing> {
    let backing = backing.as_ref().filter(|backing| !backing.gpu.device.is_lost());
    backing.ok_or_else(|| Error::Failed("the buffer's contents went when the device was lost; make a new one".into()))
}

impl Memory for Buffer {
    fn len(&self) -> u64 {
        self.len
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.access(offset, into.len() as u64, |backing| backing.gpu.staging.read(&backing.storage, offset, into))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.access(offset, data.len() as u64, |backing| backing.gpu.staging.write(&backing.storage, offset, data))
    }

    fn zero(&self, offset: u64, len: u64) -> Result<()> {
        self.access(offset, len, |backing| backing.gpu.staging.zero(&backing.storage, offset, len))
    }

    fn resize(&mut self, len: u64) -> Result<()> {
        let old = (self.len > 0 && len > 0).then(|| self.backing()).transpose()?;
        *self.backing.get_mut() = match old {
            _ if len == 0 => None,
            Some(old) if (old.storage.buffer.len / 4..=old.storage.buffer.len).contains(&len) => {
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
