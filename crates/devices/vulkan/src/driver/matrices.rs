//! The products of cooperative matrices that a GPU lists.

use ash::{khr, vk};
use gpufs_spirv::CooperativeMatrix;
use gpufs_wire::{ComponentType, MatrixShape};

use super::features::Features;
use super::instance::Instance;

/// Those that the front end takes too, in the GPU's order.
pub fn shapes(instance: &Instance, gpu: vk::PhysicalDevice, features: &Features) -> Vec<MatrixShape> {
    // Vulkan allows them only in full subgroups, and SPIR-V only with Vulkan's memory model.
    let is_offered = features.matrices.cooperative_matrix & features.v12.vulkan_memory_model == vk::TRUE
        && features.subgroup_control().1;
    if !is_offered {
        return Vec::new();
    }
    let extension = khr::cooperative_matrix::Instance::new(&instance.entry, instance);
    // SAFETY: it only reads, and the GPU has the extension.
    let listed = unsafe { extension.get_physical_device_cooperative_matrix_properties(gpu) }.unwrap_or_default();
    let shapes = listed.iter().filter(|it| it.scope == vk::ScopeKHR::SUBGROUP).map(|it| MatrixShape {
        sizes: [it.m_size, it.n_size, it.k_size],
        types: [it.a_type, it.b_type, it.c_type, it.result_type].map(|ty| ComponentType::from_vulkan(ty.as_raw())),
        saturates: it.saturating_accumulation == vk::TRUE,
    });
    shapes
        .filter(|it| {
            !it.types.contains(&ComponentType::Other) && it.sizes.into_iter().all(CooperativeMatrix::allows_side)
        })
        .collect()
}
