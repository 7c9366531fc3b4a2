//! A user's `VkDevice`, and what its failures mean.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use ash::prelude::VkResult;
use ash::{ext, khr, vk};
use gpufs_device::{Error, Result};

use super::{Adapter, exit};

pub struct Logical {
    pub adapter: Arc<Adapter>,
    device: ash::Device,
    /// Each of these may be called only if the adapter has its extension.
    pub push_descriptor: khr::push_descriptor::Device,
    pub memory_fd: khr::external_memory_fd::Device,
    pub memory_host: ext::external_memory_host::Device,
    /// The indices of the families whose queues were made.
    pub families: Vec<u32>,
    pub allocations: AtomicU32,
    lost: AtomicBool,
}

impl Logical {
    pub fn open(adapter: Arc<Adapter>) -> Result<Logical> {
        let _held = exit::hold()?;
        let families: Vec<_> = [Some(adapter.compute), adapter.transfer].into_iter().flatten().collect();
        let priorities: Vec<_> = families.iter().map(|family| vec![0.5; family.queues as usize]).collect();
        let queues = families.iter().zip(&priorities).map(|(family, priorities)| {
            vk::DeviceQueueCreateInfo::default().queue_family_index(family.index).queue_priorities(priorities)
        });
        let queues: Vec<_> = queues.collect();
        let extensions: Vec<_> = adapter.features.extensions.iter().map(|name| name.as_ptr()).collect();
        let instance = adapter.instance;
        let device = adapter.features.clone().with_chain(|features| {
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
            // SAFETY: it asks only for what the GPU reported.
            unsafe { instance.create_device(adapter.handle, &info.push_next(features), None) }
        });
        let device =
            device.map_err(|error| Error::Failed(format!("cannot open {}: {}", adapter.name, cause(error))))?;
        exit::watch();
        Ok(Logical {
            push_descriptor: khr::push_descriptor::Device::new(instance, &device),
            memory_fd: khr::external_memory_fd::Device::new(instance, &device),
            memory_host: ext::external_memory_host::Device::new(instance, &device),
            families: families.iter().map(|family| family.index).collect(),
            allocations: AtomicU32::new(0),
            lost: AtomicBool::new(false),
            adapter,
            device,
        })
    }

    pub fn is_lost(&self) -> bool {
        self.lost.load(Ordering::Relaxed)
    }

    /// Every result of the driver's passes through here, so that a loss is noticed. `doing` follows "cannot".
    pub fn check<T>(&self, doing: &str, result: VkResult<T>) -> Result<T> {
        result.map_err(|error| {
            if error == vk::Result::ERROR_DEVICE_LOST {
                self.lost.store(true, Ordering::Relaxed);
            }
            Error::Failed(format!("cannot {doing}: {}", cause(error)))
        })
    }
}

fn cause(error: vk::Result) -> String {
    match error {
        vk::Result::ERROR_DEVICE_LOST => {
            "the device was lost (a shader faulted or ran too long, or the GPU was reset)".into()
        }
        vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => "the device is out of memory".into(),
        vk::Result::ERROR_OUT_OF_HOST_MEMORY => "the driver is out of host memory".into(),
        vk::Result::ERROR_TOO_MANY_OBJECTS => "the driver has too many objects".into(),
        error => format!("the driver says VK_{error:?}"),
    }
}

impl Deref for Logical {
    type Target = ash::Device;

    fn deref(&self) -> &ash::Device {
        &self.device
    }
}

impl Drop for Logical {
    fn drop(&mut self) {
        let Ok(_held) = exit::hold() else { return };
        // SAFETY: every child, and all work in flight, held this value.
        unsafe { self.device.destroy_device(None) };
    }
}
