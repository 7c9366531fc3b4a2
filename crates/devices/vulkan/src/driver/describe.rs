//! A GPU's limits and features, as gpufs offers them.

use ash::vk;
use gpufs_device::MIN_BINDING_ALIGNMENT;
use gpufs_ir::front::{MAX_INVOCATIONS, MAX_NESTING, MAX_WORKGROUP_BYTES};
use gpufs_wire::{Access, BackendType, Capabilities, ExportType, GpuType, StrayReads};

use super::adapter::{Adapter, main_heap};

impl Adapter {
    /// `imports` is what a trial of importing a `host` buffer has shown.
    pub fn describe(&self, name: String, imports: bool) -> Capabilities {
        let (limits, has) = (&self.limits, &self.features);
        let driver = [self.v12.driver_name_as_c_str(), self.v12.driver_info_as_c_str()];
        let driver = driver.map(|text| text.unwrap_or_default().to_string_lossy()).join(" ");
        let version = [vk::api_version_major, vk::api_version_minor, vk::api_version_patch];
        let alignment = limits.min_storage_buffer_offset_alignment.max(limits.min_uniform_buffer_offset_alignment);
        let atomics = |place: usize| has.atomics().into_iter().filter(move |row| row.1[place] == vk::TRUE);
        let reads_zero = has.robustness2.robust_buffer_access2 == vk::TRUE;
        Capabilities {
            name,
            backend: "vulkan".to_owned(),
            backend_type: BackendType::Vulkan,
            max_buffer_bytes: self.max_buffer_bytes,
            max_push_bytes: limits.max_push_constants_size.into(),
            max_binding_bytes: limits.max_storage_buffer_range.into(),
            max_uniform_bytes: limits.max_uniform_buffer_range.into(),
            binding_alignment: alignment.max(MIN_BINDING_ALIGNMENT),
            max_workgroups: limits.max_compute_work_group_count,
            max_workgroup_size: limits.max_compute_work_group_size.map(|size| size.min(MAX_INVOCATIONS)),
            max_workgroup_invocations: limits.max_compute_work_group_invocations.min(MAX_INVOCATIONS),
            max_workgroup_bytes: limits.max_compute_shared_memory_size.min(MAX_WORKGROUP_BYTES),
            max_nesting: MAX_NESTING,
            subgroup_size: self.v11.subgroup_size,
            subgroup_sizes: vec![self.v11.subgroup_size],
            spirv: crate::shader::capabilities(self).collect(),
            buffer_atomics: atomics(0).map(|row| row.0).collect(),
            workgroup_atomics: atomics(1).map(|row| row.0).collect(),
            matrix_shapes: self.matrix_shapes.clone(),
            scalar_layout: has.v12.scalar_block_layout == vk::TRUE,
            zeroed_workgroup_memory: has.v13.shader_zero_initialize_workgroup_memory == vk::TRUE,
            stray_reads: if reads_zero { StrayReads::Zero } else { StrayReads::Any },
            transfers: if self.unified { Access::Mapped } else { Access::Staged },
            host_buffers: if imports { Access::Imported } else { Access::Staged },
            export: if self.exports { ExportType::OpaqueFd } else { ExportType::None },
            gpu: Some(one_line(&self.name)),
            gpu_type: Some(match self.kind {
                vk::PhysicalDeviceType::DISCRETE_GPU => GpuType::Discrete,
                vk::PhysicalDeviceType::INTEGRATED_GPU => GpuType::Integrated,
                vk::PhysicalDeviceType::VIRTUAL_GPU => GpuType::Virtual,
                vk::PhysicalDeviceType::CPU => GpuType::Software,
                _ => GpuType::Other,
            }),
            gpu_uuid: Some(self.v11.device_uuid.map(|byte| format!("{byte:02x}")).concat()),
            driver: Some(one_line(&driver)),
            vulkan_version: Some(version.map(|part| part(self.version).to_string()).join(".")),
            memory_bytes: Some(main_heap(&self.memory).1),
            vendor_id: Some(self.ids[0]),
            device_id: Some(self.ids[1]),
            driver_id: Some(self.v12.driver_id.as_raw() as u32),
            driver_version: Some(self.ids[2]),
            vulkan_limits: self.vulkan_limits(),
            vulkan_lacks: self.vulkan_lacks(),
            image_formats: self.vulkan_formats(false),
            texel_formats: self.vulkan_formats(true),
            ..Capabilities::default()
        }
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
