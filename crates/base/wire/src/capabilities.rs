//! A device's limits and features. Each field is a line of the root's `info`, under the key of its name.

use spirv::Capability;

use crate::MatrixShape;
use crate::keys::{keys, words};

keys! {
    /// The part of the root's `info` that stays the same while a tree is attached.
    RootInfo {
        /// The names of all the server's devices, the default first.
        devices: Vec<String>,
        user: String,
        ..device: Capabilities
    }
}

keys! {
    /// What a device is, and what it can do.
    Capabilities {
        /// The name that selects it, such as `cpu`.
        name as device: String,
        /// What runs the shaders, such as `llvm 15 avx2`. It is for people to read.
        backend: String,
        /// Something that whoever uses the device must be told, such as that it is far slower than it could be.
        warning: Option<String>,
        backend_type: BackendType,
        max_buffer_bytes: u64,
        max_push_bytes: u64,
        max_binding_bytes: u64,
        max_uniform_bytes: u64,
        /// A packet may bind any part of a buffer that starts at a multiple of this.
        binding_alignment: u64,
        /// Along x, y and z at once. A longer grid is split.
        max_workgroups: [u32; 3],
        max_workgroup_size: [u32; 3],
        max_workgroup_invocations: u32,
        max_workgroup_bytes: u32,
        max_nesting: u32,
        subgroup_size: u32,
        /// Those that a compile may ask for.
        subgroup_sizes: Vec<u32>,
        /// What a shader may declare: its types and their storage, its subgroup operations, its pointers and so on.
        spirv as capabilities: Vec<Capability>,
        /// Those for atomics that hold in buffers. A GPU may have one only there, or only in workgroup memory.
        buffer_atomics: Vec<Capability>,
        workgroup_atomics: Vec<Capability>,
        /// The products of cooperative matrices that a GPU has. `cpu` and `check` list none, and run any.
        matrix_shapes: Vec<MatrixShape>,
        scalar_layout: bool,
        /// Whether a workgroup's variable may have an initializer.
        zeroed_workgroup_memory: bool,
        stray_reads: StrayReads,
        /// How the processor reads and writes device memory.
        transfers: Access,
        /// How shaders reach a `host` buffer.
        host_buffers: Access,
        export: ExportType,

        // Only of a Vulkan driver's device.
        gpu: Option<String>,
        gpu_type: Option<GpuType>,
        gpu_uuid: Option<String>,
        driver: Option<String>,
        vulkan_version: Option<String>,
        memory_bytes: Option<u64>,
        vendor_id: Option<u32>,
        device_id: Option<u32>,
        driver_id: Option<u32>,
        driver_version: Option<u32>,
        /// Further numbers of the GPU's, under Vulkan's names in snake case.
        vulkan_limits: Vec<(String, u64)>,
        /// Features and properties that it lacks, whatever its SPIR-V capabilities suggest, named in the same way.
        vulkan_lacks: Vec<String>,
        /// Each format that shaders can use, with its `VkFormatFeatureFlags2`.
        image_formats: Vec<(String, u64)>,
        texel_formats: Vec<(String, u64)>,

        // Only of `cpu` and `check`.
        threads: Option<u64>,

        // Only of `cpu`.
        max_scratch_bytes: Option<u64>,
        max_resident_workgroups: Option<u64>,
        libllvm: Option<String>,
        cache: Option<String>,
    }
}

// The first word of each is the least that a reader may assume.
words! {
    BackendType { Other "other", Llvm "llvm", Interpreter "interpreter", Checker "checker", Vulkan "vulkan" }
    GpuType { Other "other", Discrete "discrete", Integrated "integrated", Virtual "virtual", Software "software" }
    /// What a read past the end of a binding gives.
    StrayReads { Any "any", Zero "zero" }
    Access { Staged "staged", Mapped "mapped", Imported "imported" }
    ExportType { None "none", OpaqueFd "opaque_fd" }
}

impl Capabilities {
    /// The first device of a kind has no number in its name, and also answers to 0. A GPU answers to `vulkan-UUID` too.
    pub fn is_called(&self, name: &str) -> bool {
        let is_first = !self.name.ends_with(|last: char| last.is_ascii_digit());
        let by_uuid = name.strip_prefix("vulkan-").is_some_and(|uuid| self.gpu_uuid.as_deref() == Some(uuid));
        name == self.name || by_uuid || (is_first && name.strip_suffix('0') == Some(&self.name))
    }

    /// Whether it is a GPU, and does not just imitate one.
    pub fn is_gpu(&self) -> bool {
        self.gpu_type.is_some_and(|kind| kind != GpuType::Software)
    }

    /// One of `vulkan_limits`.
    pub fn vulkan_limit(&self, name: &str) -> Option<u64> {
        self.vulkan_limits.iter().find(|limit| limit.0 == name).map(|limit| limit.1)
    }

    /// The size of its memory, unless its buffers take the host's.
    pub fn own_memory_bytes(&self) -> Option<u64> {
        self.memory_bytes.filter(|_| self.transfers == Access::Staged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_newer_server_adds_is_skipped() {
        let text = "device vulkan1\nwarp_drive yes\nmax_push_bytes 128 bytes\nmax_workgroups 1 2 3 4\ngpu_type quantum\n\
                    capabilities Int8 Telepathy Float16\ngpu A GPU\nbare\nhost_buffers imported twice\nuser ann\n";
        let device = Capabilities {
            name: "vulkan1".into(),
            max_push_bytes: 128,
            max_workgroups: [1, 2, 3],
            gpu_type: Some(GpuType::Other),
            spirv: vec![Capability::Int8, Capability::Float16],
            gpu: Some("A GPU".into()),
            host_buffers: Access::Imported,
            ..Capabilities::default()
        };
        assert_eq!(RootInfo::parse(text), RootInfo { device, devices: Vec::new(), user: "ann".into() });
    }

    #[test]
    fn a_value_cannot_forge_a_line() {
        let device = Capabilities { warning: Some("slow\ngpu_type discrete".into()), ..Capabilities::default() };
        let read = Capabilities::parse(&device.to_string());
        assert_eq!((read.warning.as_deref(), read.gpu_type), (Some(r"slow\ngpu_type discrete"), None));
    }
}
