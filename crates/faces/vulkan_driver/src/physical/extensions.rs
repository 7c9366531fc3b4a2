//! Extensions. Most are in the core, and are listed for programs that ask for them by name.

use std::ffi::{CStr, c_char};

use ash::vk;
use gpufs_wire::StrayReads;
use spirv::Capability::*;

use super::PhysicalDevice;
use crate::abi::{Listing, Unused};
use crate::error::{Result, fail};
use crate::settings::Settings;

/// `CONDITION => VENDOR NAME...;`
macro_rules! extensions {
    ($($condition:expr => $vendor:ident $($name:ident)*;)*) => {{
        let all = [$($(($condition, ash::$vendor::$name::NAME, ash::$vendor::$name::SPEC_VERSION),)*)*];
        let describe = |(_, name, version)| vk::ExtensionProperties::default().extension_name(name).ok().map(|it| it.spec_version(version));
        all.into_iter().filter(|&(is_offered, ..)| is_offered).filter_map(describe).collect()
    }};
}

pub fn of_instance(settings: &Settings) -> Vec<vk::ExtensionProperties> {
    extensions! {
        true => khr get_physical_device_properties2 device_group_creation
            external_fence_capabilities external_memory_capabilities external_semaphore_capabilities;
        settings.claims_graphics => khr surface xlib_surface;
    }
}

pub fn of_device(device: &PhysicalDevice) -> Vec<vk::ExtensionProperties> {
    let has = |capability| device.has(capability);
    extensions! {
        true => khr bind_memory2 copy_commands2 dedicated_allocation descriptor_update_template device_group
            driver_properties get_memory_requirements2 maintenance1 maintenance2 maintenance3 maintenance4
            format_feature_flags2 image_format_list sampler_mirror_clamp_to_edge
            push_descriptor relaxed_block_layout shader_float_controls shader_non_semantic_info
            shader_subgroup_extended_types spirv_1_4 storage_buffer_storage_class synchronization2 timeline_semaphore
            uniform_buffer_standard_layout;
        true => ext host_query_reset image_robustness inline_uniform_block memory_budget pipeline_creation_cache_control
            pipeline_creation_feedback private_data subgroup_size_control;
        has(StorageBuffer16BitAccess) => khr _16bit_storage;
        has(StorageBuffer8BitAccess) => khr _8bit_storage;
        has(Float16) || has(Int8) => khr shader_float16_int8;
        has(VariablePointersStorageBuffer) => khr variable_pointers;
        has(PhysicalStorageBufferAddresses) => khr buffer_device_address;
        has(VulkanMemoryModel) => khr vulkan_memory_model;
        has(Int64Atomics) => khr shader_atomic_int64;
        has(DotProduct) => khr shader_integer_dot_product;
        has(GroupNonUniformRotateKHR) => khr shader_subgroup_rotate;
        has(WorkgroupMemoryExplicitLayoutKHR) => khr workgroup_memory_explicit_layout;
        device.offers_matrices() => khr cooperative_matrix;
        has(AtomicFloat32AddEXT) => ext shader_atomic_float;
        has(AtomicFloat32MinMaxEXT) => ext shader_atomic_float2;
        device.capabilities().zeroed_workgroup_memory => khr zero_initialize_workgroup_memory;
        device.capabilities().scalar_layout => ext scalar_block_layout;
        device.capabilities().stray_reads == StrayReads::Zero => ext robustness2;
        // Only for its count of multiprocessors, by which programs divide their work.
        device.capabilities().vulkan_limit("shader_sm_count").is_some() => nv shader_sm_builtins;
        device.settings.claims_graphics => khr swapchain swapchain_mutable_format;
    }
}

pub fn check(wanted: &[*const c_char], offered: &[vk::ExtensionProperties]) -> Result {
    // SAFETY: each is the program's text.
    let mut names = wanted.iter().map(|&name| unsafe { CStr::from_ptr(name) });
    match names.find(|&name| !offered.iter().any(|known| known.extension_name_as_c_str() == Ok(name))) {
        Some(name) => Err(fail(vk::Result::ERROR_EXTENSION_NOT_PRESENT, format_args!("the device lacks {name:?}"))),
        None => Ok(()),
    }
}

pub fn enumerate(
    device: &PhysicalDevice,
    layer: Unused,
    count: &mut u32,
    out: Listing<vk::ExtensionProperties>,
) -> vk::Result {
    if layer.is_null() { out.fill(count, of_device(device)) } else { vk::Result::ERROR_LAYER_NOT_PRESENT }
}
