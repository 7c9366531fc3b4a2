//! The device that runs shaders on a Vulkan driver.
//!
//! | module | job |
//! |---|---|
//! | `driver` | the loader, what each GPU can do, and a user's `VkDevice` |
//! | `memory` | allocations, buffers, and staging to and from them |
//! | `shader` | from a user's module to the one that the driver gets, and its pipeline |
//! | `work` | from commands to submits, and waiting for them |
//!
//! Every Vulkan object is owned by a value that holds the device it came from, and work in flight holds all that it
//! uses. So nothing is destroyed early, and the `unsafe` blocks speak only of what else a call needs.

mod compiles;
mod context;
mod driver;
mod gpu;
mod image;
mod memory;
mod options;
mod shader;
#[cfg(test)]
mod tests;
mod work;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::{env, fs};

use context::VulkanContext;
use driver::Adapter;
use gpu::{Gpu, LazyGpu};
use gpufs_device::{Account, Capabilities, Context, Device, Error, Result};
pub use options::{Options, Shortcut};
use parking_lot::Mutex;

pub struct Vulkan {
    info: Capabilities,
    adapter: Arc<Adapter>,
    /// The device that was opened to try an import. Opening a GPU is slow, so the first user gets it.
    tried: Mutex<Option<Gpu>>,
}

impl Vulkan {
    /// Every usable device, the most capable first: `vulkan`, `vulkan1` and so on. If there is none, says why.
    pub fn all(options: &Options) -> Result<Vec<Vulkan>> {
        let (mut adapters, mut causes) = (Vec::new(), Vec::new());
        for found in Adapter::all(options)? {
            match found {
                Ok(adapter) => adapters.push(adapter),
                Err(cause) => causes.push(cause.to_string()),
            }
        }
        if adapters.is_empty() {
            let cause = if causes.is_empty() { "no Vulkan driver has a device".into() } else { causes.join("; ") };
            return Err(Error::Failed(cause));
        }
        adapters.sort_by_key(Adapter::rank);
        Ok(Vulkan::of(adapters))
    }

    /// An import is tried once for each driver.
    fn of(adapters: Vec<Adapter>) -> Vec<Vulkan> {
        let mut imports = HashMap::new();
        let device = |(index, adapter): (usize, Adapter)| {
            let name = if index == 0 { "vulkan".to_owned() } else { format!("vulkan{index}") };
            let (adapter, mut tried) = (Arc::new(adapter), None);
            let imports = adapter.import_alignment.is_some()
                && *imports.entry((adapter.v12.driver_id, adapter.v11.driver_uuid)).or_insert_with(|| {
                    tried = Gpu::open(&adapter).ok();
                    tried.as_ref().is_some_and(Gpu::imports_host_buffers)
                });
            tried.take_if(|_| adapter.is_software());
            Vulkan { info: adapter.describe(name, imports), adapter, tried: Mutex::new(tried) }
        };
        adapters.into_iter().enumerate().map(device).collect()
    }
}

impl Device for Vulkan {
    fn info(&self) -> &Capabilities {
        &self.info
    }

    fn open(&self, account: &Arc<Account>) -> Result<Arc<dyn Context>> {
        let lazy_gpu = Arc::new(LazyGpu::new(self.adapter.clone(), self.tried.lock().take()));
        Ok(Arc::new(VulkanContext {
            lazy_gpu,
            name: self.info.name.clone(),
            compiles: Default::default(),
            account: account.clone(),
            meter: gpufs_device::meter(&self.info, account),
        }))
    }
}

/// Loads the drivers that `gpufs exec` has listed, if it has. A driver that brings its own copy of a library must come before
/// the program's layers, as it does with the loader.
pub fn preload_drivers() {
    driver::direct::drivers();
}

/// False if the machine surely has no GPU. It takes microseconds, where loading the drivers takes tens of milliseconds.
pub fn may_have_hardware() -> bool {
    let chosen = ["VK_DRIVER_FILES", "VK_ADD_DRIVER_FILES", "VK_ICD_FILENAMES", gpufs_wire::VULKAN_DRIVERS_VARIABLE];
    let nodes = ["/dev/nvidiactl", "/dev/dxg", "/dev/mali0", "/dev/kgsl-3d0"];
    let mut direct_rendering = fs::read_dir("/dev/dri").into_iter().flatten().flatten();
    chosen.iter().any(|name| env::var_os(name).is_some())
        || nodes.iter().any(|node| Path::new(node).exists())
        || direct_rendering.any(|node| node.file_name().as_encoded_bytes().starts_with(b"renderD"))
}
