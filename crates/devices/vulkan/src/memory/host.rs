//! Shared memory that the device works on in place.

use std::sync::Arc;

use gpufs_device::{HostMemory, Memory, Region, Result};
use parking_lot::Mutex;

use super::Storage;
use crate::gpu::Gpu;

pub struct HostBuffer {
    memory: HostMemory,
    /// `None` if it is empty, and after its pages have been replaced.
    imported: Mutex<Option<Arc<Storage>>>,
}

impl HostBuffer {
    /// `None` if the driver will not have it. Some offer imports, and then take only anonymous memory.
    pub fn import(gpu: &Gpu, region: Arc<Region>, len: u64) -> Option<HostBuffer> {
        let buffer = HostBuffer { memory: HostMemory::new(region, len), imported: Mutex::default() };
        (buffer.is_empty() || buffer.storage(gpu).is_ok()).then_some(buffer)
    }

    /// The bytes outlive a lost device, and are imported again. The buffer must not be empty.
    pub fn storage(&self, gpu: &Gpu) -> Result<Arc<Storage>> {
        let mut imported = self.imported.lock();
        imported.take_if(|storage| storage.buffer.device.is_lost());
        match &*imported {
            Some(storage) => Ok(storage.clone()),
            None => {
                let storage = Storage::of_region(&gpu.device, &self.memory.region, self.len())?;
                Ok(imported.insert(Arc::new(storage)).clone())
            }
        }
    }
}

impl Memory for HostBuffer {
    fn len(&self) -> u64 {
        self.memory.len()
    }

    fn read(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        self.memory.read(offset, into)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.memory.write(offset, data)
    }

    fn zero(&self, offset: u64, len: u64) -> Result<()> {
        self.memory.zero(offset, len)
    }

    fn resize(&mut self, len: u64) -> Result<()> {
        self.memory.resize(len)
    }

    /// Each unfinished command holds the import. The lock is not held while they end, as a batch may ask for it again.
    fn while_unpinned(&self, remap: &mut dyn FnMut()) {
        loop {
            let mut imported = self.imported.lock();
            imported.iter().for_each(|storage| storage.listings.forget());
            if imported.as_ref().is_none_or(|storage| Arc::strong_count(storage) == 1) {
                *imported = None;
                return remap();
            }
            drop(imported);
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    }
}
