//! A GPU's lines in the root `info` file.

use ash::vk;
use gpufs_device::Info;

use super::Adapter;

impl Adapter {
    /// `imports` is what a trial of importing a `host` buffer has shown.
    pub fn info(&self, name: String, imports: bool) -> Info {
        Info {
            name,
            backend: "vulkan".to_owned(),
            warning: None,
            max_buffer_bytes: self.max_buffer_bytes,
            max_push_bytes: self.limits.max_push_constants_size.into(),
            is_gpu: !self.is_software(),
            own_memory_bytes: (!self.unified).then(|| self.memory_bytes()),
            properties: self.properties(imports).map(|(key, value)| (key.to_owned(), value)).into(),
        }
    }

    fn properties(&self, imports: bool) -> [(&'static str, String); 19] {
        let limits = &self.limits;
        let driver = [self.v12.driver_name_as_c_str(), self.v12.driver_info_as_c_str()];
        let driver = driver.map(|text| text.unwrap_or_default().to_string_lossy()).join(" ");
        let version = [vk::api_version_major, vk::api_version_minor, vk::api_version_patch];
        let triple = |[x, y, z]: [u32; 3]| format!("{x} {y} {z}");
        let choice = |which, yes: &str, no: &str| if which { yes } else { no }.to_owned();
        [
            ("gpu", one_line(&self.name)),
            ("gpu_type", self.kind_name().to_owned()),
            ("gpu_uuid", self.v11.device_uuid.map(|byte| format!("{byte:02x}")).concat()),
            ("driver", one_line(&driver)),
            ("vulkan_version", version.map(|part| part(self.version).to_string()).join(".")),
            ("memory_bytes", self.memory_bytes().to_string()),
            ("subgroup_size", self.v11.subgroup_size.to_string()),
            ("max_binding_bytes", limits.max_storage_buffer_range.to_string()),
            ("max_uniform_bytes", limits.max_uniform_buffer_range.to_string()),
            ("max_workgroups", triple(limits.max_compute_work_group_count)),
            ("max_workgroup_size", triple(limits.max_compute_work_group_size)),
            ("max_workgroup_invocations", limits.max_compute_work_group_invocations.to_string()),
            ("max_workgroup_bytes", limits.max_compute_shared_memory_size.to_string()),
            ("max_nesting", gpufs_compiler::front::MAX_NESTING.to_string()),
            ("stray_reads", choice(self.features.robustness2.robust_buffer_access2 == vk::TRUE, "zero", "any")),
            ("transfers", choice(self.unified, "mapped", "staged")),
            ("host_buffers", choice(imports, "imported", "staged")),
            ("export", choice(self.exports, "opaque_fd", "none")),
            ("capabilities", crate::shader::capability_names(self).join(" ")),
        ]
    }

    fn kind_name(&self) -> &'static str {
        match self.kind {
            vk::PhysicalDeviceType::DISCRETE_GPU => "discrete",
            vk::PhysicalDeviceType::INTEGRATED_GPU => "integrated",
            vk::PhysicalDeviceType::VIRTUAL_GPU => "virtual",
            vk::PhysicalDeviceType::CPU => "software",
            _ => "other",
        }
    }
}

fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
