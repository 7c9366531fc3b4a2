//! An open device with all that is kept for it, and opening it again when it is lost.

use std::sync::Arc;

use gpufs_device::{Region, Result};
use parking_lot::Mutex;

use crate::driver::{Adapter, Logical};
use crate::image::Spares;
use crate::memory::{Heap, HostBuffer, Purpose, Staging};
use crate::shader::Pipelines;
use crate::work::{Backlog, Queues};

/// Whole pages, of any size that Linux commonly uses.
const TRIAL_BYTES: usize = 64 << 10;

pub struct Gpu {
    pub device: Arc<Logical>,
    pub compute: Arc<Queues>,
    /// The copy engine, or `compute` again where there is none.
    pub transfer: Arc<Queues>,
    pub heap: Heap,
    /// For the few bytes that a batch and the host tell each other.
    pub notes: Heap,
    pub staging: Staging,
    pub pipelines: Pipelines,
    pub backlog: Backlog,
    pub spares: Spares,
}

impl Gpu {
    pub fn open(adapter: &Arc<Adapter>) -> Result<Gpu> {
        let device = Arc::new(Logical::open(adapter.clone())?);
        let compute = Arc::new(Queues::new(&device, adapter.compute));
        let transfer =
            adapter.transfer.map_or_else(|| compute.clone(), |family| Arc::new(Queues::new(&device, family)));
        Ok(Gpu {
            heap: Heap::new(&device, if adapter.unified { Purpose::Unified } else { Purpose::Device }),
            notes: Heap::new(&device, Purpose::Host),
            staging: Staging::new(&compute, &transfer),
            pipelines: Pipelines::new(&device),
            backlog: Backlog::default(),
            spares: Spares::default(),
            device,
            compute,
            transfer,
        })
    }

    /// Tries it, since a driver that offers imports may take only anonymous memory, as AMD's does.
    pub fn imports_host_buffers(&self) -> bool {
        let region = Region::create(TRIAL_BYTES).map(Arc::new);
        region.is_ok_and(|region| HostBuffer::import(self, region, TRIAL_BYTES as u64).is_some())
    }
}

/// One user's hold on a GPU. It costs nothing until it is used.
pub struct LazyGpu {
    pub adapter: Arc<Adapter>,
    open: Mutex<Option<Arc<Gpu>>>,
}

impl LazyGpu {
    /// A `gpu` must be of that adapter, and have served nobody.
    pub fn new(adapter: Arc<Adapter>, gpu: Option<Gpu>) -> LazyGpu {
        LazyGpu { adapter, open: Mutex::new(gpu.map(Arc::new)) }
    }

    pub fn if_open(&self) -> Option<Arc<Gpu>> {
        self.open.try_lock()?.clone()
    }

    /// Opens the device if it is not open, or was lost.
    pub fn gpu(&self) -> Result<Arc<Gpu>> {
        let mut open = self.open.lock();
        open.take_if(|gpu| gpu.device.is_lost());
        match &*open {
            Some(gpu) => Ok(gpu.clone()),
            None => Ok(open.insert(Arc::new(Gpu::open(&self.adapter)?)).clone()),
        }
    }
}
