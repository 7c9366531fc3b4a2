//! One GPU, as its driver reports it.

use std::sync::atomic::{AtomicU64, AtomicUsize};

use ash::{ext, khr, vk};
use gpufs_device::{Error, Result};

use super::features::Features;
use super::instance::{self, Instance};
use crate::options::{Options, Shortcut};

/// Of one family. A few let short work pass long work, and each makes opening the device slower.
const MAX_QUEUES: u32 = 4;

pub struct Adapter {
    pub instance: &'static ash::Instance,
    pub handle: vk::PhysicalDevice,
    pub name: String,
    pub version: u32,
    /// Of its vendor, of itself, and its driver's version.
    pub ids: [u32; 3],
    pub kind: vk::PhysicalDeviceType,
    pub limits: vk::PhysicalDeviceLimits,
    pub v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    pub v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    /// All zeroes if the driver has no such control.
    pub subgroup_control: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    pub features: Features,
    pub matrix_shapes: Vec<gpufs_wire::MatrixShape>,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    pub compute: Family,
    /// A copy engine, which works while shaders run.
    pub transfer: Option<Family>,
    pub max_buffer_bytes: u64,
    /// 0 if descriptors cannot be pushed.
    pub max_push_descriptors: u32,
    /// What the address and the length of imported host memory must be multiples of, if it can be imported.
    pub import_alignment: Option<u64>,
    /// Whether memory can be exported, and imported again, as an opaque descriptor.
    pub exports: bool,
    /// Whether the processor reads and writes device memory as fast as its own.
    pub unified: bool,
    /// Whether an image may be put on a buffer's memory.
    pub aliases_images: bool,
    /// The bytes that all users together hold, by heap.
    pub used: [AtomicU64; vk::MAX_MEMORY_HEAPS],
    /// The submits that all users together have in flight on the `compute` family.
    pub computing: AtomicUsize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Family {
    pub index: u32,
    pub queues: u32,
    /// 0 if it has no clock.
    pub timestamp_bits: u32,
    pub draws: bool,
}

impl Adapter {
    /// Each GPU, or why it cannot be used.
    pub fn all(options: &Options) -> Result<Vec<Result<Adapter>>> {
        let mut all = Vec::new();
        for instance in instance::all(options.validate)? {
            // SAFETY: it only reads.
            match unsafe { instance.enumerate_physical_devices() } {
                Ok(handles) => all.extend(handles.into_iter().map(|handle| Adapter::new(instance, handle, options))),
                Err(vk::Result::ERROR_INITIALIZATION_FAILED) => {}
                Err(error) => all.push(Err(Error::Failed(format!("cannot list the Vulkan devices: {error:?}")))),
            }
        }
        Ok(all)
    }

    fn new(instance: &'static Instance, handle: vk::PhysicalDevice, options: &Options) -> Result<Adapter> {
        // SAFETY: these only read, and the handle is the instance's.
        let (properties, memory, families) = unsafe {
            (
                instance.get_physical_device_properties(handle),
                instance.get_physical_device_memory_properties(handle),
                instance.get_physical_device_queue_family_properties(handle),
            )
        };
        let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned();
        let lacks = |what| Error::Failed(format!("{name} lacks {what}"));
        let version = properties.api_version;
        if version < vk::API_VERSION_1_2 {
            return Err(lacks("Vulkan 1.2"));
        }
        let features = Features::query(instance, handle, version, options);
        if features.core.robust_buffer_access == vk::FALSE {
            return Err(lacks("robust buffer access"));
        }
        let (compute, transfer) = choose_families(&families, options.allows(Shortcut::SpecialQueues))
            .ok_or_else(|| lacks("a compute queue"))?;

        let mut v11 = vk::PhysicalDeviceVulkan11Properties::default();
        let mut v12 = vk::PhysicalDeviceVulkan12Properties::default();
        let mut v13 = vk::PhysicalDeviceVulkan13Properties::default().max_buffer_size(u64::MAX);
        let mut push = vk::PhysicalDevicePushDescriptorPropertiesKHR::default();
        let mut host = vk::PhysicalDeviceExternalMemoryHostPropertiesEXT::default();
        let mut subgroup_control = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut v11).push_next(&mut v12);
        if version >= vk::API_VERSION_1_3 {
            chain = chain.push_next(&mut v13);
        }
        if version >= vk::API_VERSION_1_3 || features.has(ext::subgroup_size_control::NAME) {
            chain = chain.push_next(&mut subgroup_control);
        }
        if features.has(khr::push_descriptor::NAME) {
            chain = chain.push_next(&mut push);
        }
        if features.has(ext::external_memory_host::NAME) {
            chain = chain.push_next(&mut host);
        }
        // SAFETY: the chain holds only structures that the GPU knows.
        unsafe { instance.get_physical_device_properties2(handle, &mut chain) };
        [v11.p_next, v12.p_next, subgroup_control.p_next] = [std::ptr::null_mut(); 3];

        let shares = |handle_type, wanted| can_share(instance, handle, features.buffer_usage(), handle_type, wanted);
        use vk::{ExternalMemoryFeatureFlags as Can, ExternalMemoryHandleTypeFlags as Handle};
        let imports =
            features.has(ext::external_memory_host::NAME) && shares(Handle::HOST_ALLOCATION_EXT, Can::IMPORTABLE);
        Ok(Adapter {
            instance,
            handle,
            version,
            ids: [properties.vendor_id, properties.device_id, properties.driver_version],
            kind: properties.device_type,
            limits: properties.limits,
            max_buffer_bytes: v11.max_memory_allocation_size.min(v13.max_buffer_size).min(main_heap(&memory).1),
            max_push_descriptors: push.max_push_descriptors,
            import_alignment: imports.then_some(host.min_imported_host_pointer_alignment.max(1)),
            exports: features.has(khr::external_memory_fd::NAME)
                && shares(Handle::OPAQUE_FD, Can::EXPORTABLE | Can::IMPORTABLE),
            unified: options.allows(Shortcut::Mapping) && is_unified(&memory),
            aliases_images: options.allows(Shortcut::Aliasing),
            matrix_shapes: super::matrices::shapes(instance, handle, &features),
            v11,
            v12,
            subgroup_control,
            used: Default::default(),
            computing: Default::default(),
            name,
            features,
            memory,
            compute,
            transfer,
        })
    }

    /// Lower is better.
    pub fn rank(&self) -> usize {
        use vk::PhysicalDeviceType as Kind;
        let order = [Kind::DISCRETE_GPU, Kind::INTEGRATED_GPU, Kind::VIRTUAL_GPU, Kind::OTHER];
        order.iter().position(|&kind| kind == self.kind).unwrap_or(order.len())
    }

    pub fn is_software(&self) -> bool {
        self.kind == vk::PhysicalDeviceType::CPU
    }

    pub fn is_lavapipe(&self) -> bool {
        self.v12.driver_id == vk::DriverId::MESA_LLVMPIPE
    }

    /// Whether the one can import the other's opaque descriptors.
    pub fn shares_memory_with(&self, other: &Adapter) -> bool {
        let identity = |adapter: &Adapter| (adapter.v11.device_uuid, adapter.v11.driver_uuid);
        self.exports && other.exports && identity(self) == identity(other)
    }
}

fn can_share(
    instance: &ash::Instance,
    gpu: vk::PhysicalDevice,
    usage: vk::BufferUsageFlags,
    handle_type: vk::ExternalMemoryHandleTypeFlags,
    wanted: vk::ExternalMemoryFeatureFlags,
) -> bool {
    let info = vk::PhysicalDeviceExternalBufferInfo::default().usage(usage).handle_type(handle_type);
    let mut properties = vk::ExternalBufferProperties::default();
    // SAFETY: it only reads, and the caller has checked for the handle type's extension.
    unsafe { instance.get_physical_device_external_buffer_properties(gpu, &info, &mut properties) };
    let can = properties.external_memory_properties.external_memory_features;
    can.contains(wanted) && !can.contains(vk::ExternalMemoryFeatureFlags::DEDICATED_ONLY)
}

/// The index and the size of the largest heap on the device.
pub fn main_heap(memory: &vk::PhysicalDeviceMemoryProperties) -> (u32, u64) {
    let heaps = (0..).zip(memory.memory_heaps_as_slice());
    let local = heaps.filter(|(_, heap)| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    local.map(|(index, heap)| (index, heap.size)).max_by_key(|&(_, size)| size).unwrap_or_default()
}

/// A discrete GPU's memory can often be mapped too, but uncached, which makes reading it a thousand times slower.
fn is_unified(memory: &vk::PhysicalDeviceMemoryProperties) -> bool {
    use vk::MemoryPropertyFlags as Is;
    let wanted = Is::DEVICE_LOCAL | Is::HOST_VISIBLE | Is::HOST_COHERENT | Is::HOST_CACHED;
    let heap = main_heap(memory).0;
    memory.memory_types_as_slice().iter().any(|ty| ty.heap_index == heap && ty.property_flags.contains(wanted))
}

/// A family that cannot draw is preferred for shaders, since long ones there do not hold up the desktop.
fn choose_families(families: &[vk::QueueFamilyProperties], special: bool) -> Option<(Family, Option<Family>)> {
    use vk::QueueFlags as Can;
    let find = |wanted: Can, unwanted: Can| {
        let fits = |flags: Can| flags.contains(wanted) && !flags.intersects(unwanted);
        (0..).zip(families).find(|(_, family)| fits(family.queue_flags)).map(|(index, family)| Family {
            index,
            queues: family.queue_count.min(MAX_QUEUES),
            timestamp_bits: family.timestamp_valid_bits,
            draws: family.queue_flags.contains(Can::GRAPHICS),
        })
    };
    let general = find(Can::COMPUTE, Can::empty())?;
    if !special {
        return Some((general, None));
    }
    let others = Can::GRAPHICS | Can::COMPUTE | Can::VIDEO_DECODE_KHR | Can::VIDEO_ENCODE_KHR | Can::OPTICAL_FLOW_NV;
    Some((find(Can::COMPUTE, Can::GRAPHICS).unwrap_or(general), find(Can::TRANSFER, others)))
}

#[cfg(test)]
mod tests {
    use vk::QueueFlags as Can;

    use super::*;

    fn chosen(flags: &[Can]) -> Option<(u32, Option<u32>)> {
        let family = |&flags| vk::QueueFamilyProperties::default().queue_flags(flags).queue_count(1);
        let (compute, transfer) = choose_families(&flags.iter().map(family).collect::<Vec<_>>(), true)?;
        Some((compute.index, transfer.map(|family| family.index)))
    }

    #[test]
    fn families_are_chosen_by_what_they_can_do() {
        let (all, compute) = (Can::GRAPHICS | Can::COMPUTE | Can::TRANSFER, Can::COMPUTE | Can::TRANSFER);
        let video = Can::TRANSFER | Can::VIDEO_DECODE_KHR;
        assert_eq!(chosen(&[all]), Some((0, None)));
        assert_eq!(chosen(&[all, Can::TRANSFER, compute, video]), Some((2, Some(1))));
        assert_eq!(chosen(&[all, compute, video, Can::SPARSE_BINDING]), Some((1, None)));
        assert_eq!(chosen(&[Can::GRAPHICS, Can::TRANSFER]), None);
    }
}
