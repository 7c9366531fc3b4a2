//! Kernels: compiled entry points with handles, by which packets name them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpufs_spirv::EntryPoint;
use parking_lot::Mutex;

use crate::Shader;
use crate::error::{Error, Result, check_count};
use crate::limits::MAX_KERNELS;
use crate::source::Reflection;

/// Handles are far apart and far from 0, so that a slip is refused rather than run. All spaces draw from one series.
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 32);
const HANDLE_STEP: u64 = 256;

/// Where an entry point's arguments lie in a packet's kernargs.
#[derive(Clone, Copy)]
pub struct KernargLayout {
    pub push_offset: u64,
    pub size: u64,
}

impl KernargLayout {
    /// Each binding that is used has a bus address and a size, in the order of `EntryPoint::bindings`.
    pub const BINDING_BYTES: u64 = 16;

    pub fn of(entry: &EntryPoint) -> Self {
        let push_offset = entry.bindings.len() as u64 * Self::BINDING_BYTES;
        Self { push_offset, size: push_offset.saturating_add(entry.push.as_ref().map_or(0, |block| block.size())) }
    }
}

/// One entry point of one compile. Later compiles leave it alone.
pub(crate) struct Kernel {
    pub handle: u64,
    pub shader: Arc<Shader>,
    pub code: Arc<dyn gpufs_device::Kernel>,
    pub kernargs: KernargLayout,
    interface: Arc<Reflection>,
    index: usize,
}

impl Kernel {
    pub fn entry(&self) -> &EntryPoint {
        &self.interface.entries[self.index]
    }
}

/// A space's kernels. Each lasts until its shader is deleted.
#[derive(Default)]
pub(crate) struct Kernels(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    by_handle: HashMap<u64, Arc<Kernel>>,
    /// By the shader's serial.
    by_shader: HashMap<u64, Vec<Arc<Kernel>>>,
}

impl Kernels {
    /// The same for as long as the shader is not compiled again.
    pub fn handle(&self, shader: &Arc<Shader>, entry: &str) -> Result<u64> {
        // Locked first, so that `forget` cannot pass between the look at the shader and the insertion.
        let Tables { by_handle, by_shader } = &mut *self.0.lock();
        let (interface, index, code) = shader.compiled_entry(entry)?;
        let known = by_shader.entry(shader.header.serial).or_default();
        if let Some(kernel) = known.iter().rfind(|kernel| Arc::ptr_eq(&kernel.code, &code)) {
            return Ok(kernel.handle);
        }
        check_count("kernel handles", by_handle.len() as u64 + 1, MAX_KERNELS as u64)?;
        let (handle, kernargs) =
            (NEXT_HANDLE.fetch_add(HANDLE_STEP, Relaxed), KernargLayout::of(&interface.entries[index]));
        let kernel = Arc::new(Kernel { handle, shader: shader.clone(), code, kernargs, interface, index });
        known.push(kernel.clone());
        by_handle.insert(handle, kernel);
        Ok(handle)
    }

    pub fn get(&self, handle: u64) -> Result<Arc<Kernel>> {
        self.0.lock().by_handle.get(&handle).cloned().ok_or(Error::NoKernel(handle))
    }

    /// For a shader that has been deleted.
    pub fn forget(&self, shader: &Shader) {
        let mut tables = self.0.lock();
        let freed_after_unlocking = tables.by_shader.remove(&shader.header.serial).unwrap_or_default();
        freed_after_unlocking.iter().for_each(|kernel| _ = tables.by_handle.remove(&kernel.handle));
        drop(tables);
    }
}
