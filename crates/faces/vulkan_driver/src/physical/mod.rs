//! The physical device: a device of the library, and what programs are told of it.

pub mod extensions;
pub mod features;
mod heaps;
mod limits;
pub mod matrices;
pub mod properties;

use std::sync::atomic::Ordering::Relaxed;

use ash::vk;
use gpufs_library::Options;
use gpufs_wire::{BackendType, Capabilities, VULKAN_DRIVERS_VARIABLE};
use spirv::Capability;

use crate::abi::{Listing, LoaderData, Out, Unused, output};
use crate::error::{Result, cannot, fail, say};
use crate::settings::Settings;

pub const QUEUES: u32 = 16;
/// The memory type that can be mapped. The one before it is the device's own.
pub const HOST_MEMORY_TYPE: u32 = 1;
pub const ALL_MEMORY_TYPES: u32 = 0b11;

#[repr(C)]
pub struct PhysicalDevice {
    loader: LoaderData,
    pub library: gpufs_library::Device,
    pub settings: Settings,
    pub checks: gpufs_wire::Checks,
    matrix_shapes: Vec<gpufs_wire::MatrixShape>,
    pub heaps: Vec<heaps::Heap>,
    /// Whether its server is across a network, so that nothing of it can be mapped.
    pub is_remote: bool,
    /// Elsewhere a dry run takes as long as the compile.
    pub has_quick_dry_runs: bool,
}

impl PhysicalDevice {
    pub fn open(settings: Settings) -> Result<Self> {
        let refused = vk::Result::ERROR_INITIALIZATION_FAILED;
        let checks = crate::settings::checks().map_err(|cause| fail(refused, cause))?;
        let is_embedded = std::env::var_os("GPUFS").is_none_or(|address| address.is_empty());
        let name = if is_embedded && settings.device.is_empty() { "cpu" } else { &settings.device };
        if settings.embeds_gpu() && !crate::settings::lists_drivers() {
            return Err(fail(
                refused,
                format_args!("the device {name} needs {VULKAN_DRIVERS_VARIABLE}, which gpufs exec sets"),
            ));
        }
        let library = Options::from_env().device(name).open().map_err(|cause| fail(refused, cause))?;
        let probe = library.marker().map_err(|cause| cannot("make a marker", &cause, refused))?;
        let is_remote = probe.mapped().is_none();
        let device = library.capabilities();
        device.warning.iter().for_each(|warning| say(format_args!("WARNING: device {}: {warning}", device.name)));
        let matrix_shapes = matrices::shapes(device).map_err(|cause| fail(refused, cause))?;
        let heaps = heaps::of(&library, is_remote).map_err(|cause| fail(refused, cause))?;
        let has_quick_dry_runs = is_embedded && name == "cpu";
        let loader = Default::default();
        Ok(Self { loader, library, settings, checks, matrix_shapes, heaps, is_remote, has_quick_dry_runs })
    }

    pub fn capabilities(&self) -> &Capabilities {
        self.library.capabilities()
    }

    /// Whether a shader may declare it.
    pub fn has(&self, capability: Capability) -> bool {
        self.capabilities().spirv.contains(&capability)
    }

    /// Whether its GPU lacks the feature or the property with that field name, though its capabilities suggest it.
    pub fn lacks(&self, field: &str) -> bool {
        self.capabilities().vulkan_lacks.iter().any(|name| name == field)
    }

    pub fn is_checker(&self) -> bool {
        self.capabilities().backend_type == BackendType::Checker
    }

    /// The index of a memory type's heap.
    pub fn heap_of(&self, memory_type: u32) -> usize {
        if memory_type == HOST_MEMORY_TYPE { self.heaps.len() - 1 } else { 0 }
    }

    pub fn max_allocation_bytes(&self) -> u64 {
        let offered = self.checks.limits.map_or(u64::MAX, |gpufs_wire::LimitSet::WebGpu| 256 << 20);
        self.heaps[0].bytes.min(self.capabilities().max_buffer_bytes).min(offered)
    }

    fn queue_family(&self) -> vk::QueueFamilyProperties {
        let graphics = if self.settings.claims_graphics { vk::QueueFlags::GRAPHICS } else { vk::QueueFlags::empty() };
        vk::QueueFamilyProperties {
            queue_flags: vk::QueueFlags::COMPUTE | vk::QueueFlags::TRANSFER | graphics,
            queue_count: QUEUES,
            timestamp_valid_bits: 64,
            min_image_transfer_granularity: vk::Extent3D { width: 1, height: 1, depth: 1 },
        }
    }

    fn memory(&self) -> vk::PhysicalDeviceMemoryProperties {
        use vk::MemoryPropertyFlags as Flags;
        let mapped = Flags::HOST_VISIBLE | Flags::HOST_COHERENT | Flags::HOST_CACHED;
        let is_local = !self.is_remote && self.capabilities().own_memory_bytes().is_none();
        let local = if is_local { Flags::DEVICE_LOCAL } else { Flags::empty() };
        let types = [(0, Flags::DEVICE_LOCAL), (HOST_MEMORY_TYPE, mapped | local)]
            .map(|(index, property_flags)| vk::MemoryType { property_flags, heap_index: self.heap_of(index) as u32 });
        let heaps = self.heaps.iter().zip([vk::MemoryHeapFlags::DEVICE_LOCAL, vk::MemoryHeapFlags::empty()]);
        let heaps = Vec::from_iter(heaps.map(|(heap, flags)| vk::MemoryHeap { size: heap.bytes, flags }));
        vk::PhysicalDeviceMemoryProperties::default().memory_types(&types).memory_heaps(&heaps)
    }
}

pub fn get_queue_family_properties(device: &PhysicalDevice, count: &mut u32, out: Listing<vk::QueueFamilyProperties>) {
    let _ = out.fill(count, [device.queue_family()]);
}

pub fn get_queue_family_properties2(
    device: &PhysicalDevice,
    count: &mut u32,
    out: Listing<vk::QueueFamilyProperties2>,
) {
    // SAFETY: the place is one of the program's array.
    let _ = out.fill_with(count, [device.queue_family()], |place, family| unsafe {
        (*place).queue_family_properties = family
    });
}

pub fn get_memory_properties(device: &PhysicalDevice, out: Out<vk::PhysicalDeviceMemoryProperties>) {
    out.write(device.memory());
}

pub fn get_memory_properties2(device: &PhysicalDevice, out: &mut vk::PhysicalDeviceMemoryProperties2) {
    out.memory_properties = device.memory();
    if let Some(budget) = output::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT>(out) {
        (budget.heap_budget, budget.heap_usage) = Default::default();
        for (index, heap) in device.heaps.iter().enumerate() {
            (budget.heap_budget[index], budget.heap_usage[index]) = (heap.bytes, heap.used.load(Relaxed));
        }
    }
}

pub fn get_sparse_image_format_properties(_: Unused, _: u32, _: u32, _: u32, _: u32, _: u32, count: Out<u32>) {
    count.write(0);
}

/// Any command that lists something of a device and one more thing, such as a surface, of which there is none.
pub fn list_none(_: Unused, _: Unused, count: Out<u32>) -> Result {
    count.write(0);
    Ok(())
}

/// Layers and tools.
pub fn list_none_of_device(_: Unused, count: Out<u32>) -> Result {
    count.write(0);
    Ok(())
}

pub fn get_external_buffer_properties(_: Unused, _: Unused, out: &mut vk::ExternalBufferProperties) {
    out.external_memory_properties = Default::default();
}

pub fn get_external_fence_properties(_: Unused, _: Unused, out: &mut vk::ExternalFenceProperties) {
    *out = vk::ExternalFenceProperties { p_next: out.p_next, ..Default::default() };
}

pub fn get_external_semaphore_properties(_: Unused, _: Unused, out: &mut vk::ExternalSemaphoreProperties) {
    *out = vk::ExternalSemaphoreProperties { p_next: out.p_next, ..Default::default() };
}

/// No queue presents to any surface.
pub fn get_surface_support(_: Unused, _: u32, _: Unused, out: Out<vk::Bool32>) -> Result {
    out.write(vk::FALSE);
    Ok(())
}

pub fn get_presentation_support(_: Unused) -> u64 {
    vk::FALSE.into()
}
