//! Kernels: compiled entry points with handles, by which packets name them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpufs_spirv::EntryPoint;
use gpufs_texture::Descriptor;
use parking_lot::Mutex;

use crate::Shader;
use crate::error::{Error, Result, check_count};
use crate::limits::MAX_KERNELS;
use crate::source::Reflection;

/// Handles are far apart and far from 0, so that a slip is refused rather than run. All spaces draw from one series.
static NEXT_HANDLE: AtomicU64 = AtomicU64::new(1 << 32);
const HANDLE_STEP: u64 = 256;

/// Keeps this process's handles apart from those of other engines on the bus.
pub(crate) fn start_handles_at(first: u64) {
    NEXT_HANDLE.fetch_max(first, Relaxed);
}

/// Where an entry point's arguments lie in a packet's kernargs.
#[derive(Clone, Copy)]
pub struct KernargLayout {
    /// One for each binding that is an image or a sampler, in their order.
    pub descriptors_offset: u64,
    pub push_offset: u64,
    pub size: u64,
}

impl KernargLayout {
    /// Each binding that is used has a bus address and a size, in the order of `EntryPoint::bindings`.
    pub const BINDING_BYTES: u64 = 16;

    pub fn of(entry: &EntryPoint) -> Self {
        let descriptors_offset = entry.bindings.len() as u64 * Self::BINDING_BYTES;
        let descriptors = entry.bindings.iter().filter(|used| used.kind.is_opaque()).count();
        let push_offset = descriptors_offset + (descriptors * Descriptor::BYTES) as u64;
        Self {
            descriptors_offset,
            push_offset,
            size: push_offset.saturating_add(entry.push.as_ref().map_or(0, |block| block.size())),
        }
    }
}

/// One entry point of one compile. Later compiles leave it alone.
pub(crate) struct Entry {
    pub code: Arc<dyn gpufs_device::Kernel>,
    pub kernargs: KernargLayout,
    interface: Arc<Reflection>,
    index: usize,
}

impl Entry {
    pub fn new(interface: Arc<Reflection>, index: usize, code: Arc<dyn gpufs_device::Kernel>) -> Self {
        Self { code, kernargs: KernargLayout::of(&interface.entries[index]), interface, index }
    }

    pub fn point(&self) -> &EntryPoint {
        &self.interface.entries[self.index]
    }
}

/// An entry, with the shader that its runs count for.
pub(crate) struct Kernel {
    pub shader: Arc<Shader>,
    pub entry: Arc<Entry>,
}

/// A space's kernels. Each lasts until its shader is deleted.
#[derive(Default)]
pub(crate) struct Kernels(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    by_handle: HashMap<u64, Arc<Kernel>>,
    /// Handles, by the shader's serial.
    by_shader: HashMap<u64, Vec<u64>>,
}

impl Kernels {
    /// The same for as long as the shader is not compiled again.
    pub fn handle(&self, shader: &Arc<Shader>, entry: &str) -> Result<u64> {
        // Locked first, so that `forget` cannot pass between the look at the shader and the insertion.
        let Tables { by_handle, by_shader } = &mut *self.0.lock();
        let entry = shader.compiled_entry(entry)?;
        let known = by_shader.entry(shader.header.serial).or_default();
        if let Some(&handle) = known.iter().rfind(|handle| Arc::ptr_eq(&by_handle[handle].entry, &entry)) {
            return Ok(handle);
        }
        check_count("kernel handles", by_handle.len() as u64 + 1, MAX_KERNELS as u64)?;
        let handle = NEXT_HANDLE.fetch_add(HANDLE_STEP, Relaxed);
        known.push(handle);
        by_handle.insert(handle, Arc::new(Kernel { shader: shader.clone(), entry }));
        Ok(handle)
    }

    pub fn get(&self, handle: u64) -> Result<Arc<Kernel>> {
        self.0.lock().by_handle.get(&handle).cloned().ok_or(Error::NoKernel(handle))
    }

    /// For a shader that has been deleted.
    pub fn forget(&self, shader: &Shader) {
        let mut tables = self.0.lock();
        let handles = tables.by_shader.remove(&shader.header.serial).unwrap_or_default();
        let _freed_after_unlocking = Vec::from_iter(handles.iter().map(|handle| tables.by_handle.remove(handle)));
        drop(tables);
    }
}
