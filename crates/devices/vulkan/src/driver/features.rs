//! The features and extensions that a GPU has and that we turn on.

use std::ffi::CStr;
use std::ptr::null_mut;

use ash::{ext, khr, vk};
use spirv::Capability;

use crate::options::{Options, Shortcut};

/// Declares the structures that come with an extension, beside those of the core.
macro_rules! features {
    ($($field:ident: $structure:ident if $extension:path,)*) => {
        /// No structure is linked to another, except within `with_chain`.
        #[derive(Clone, Default)]
        pub struct Features {
            pub extensions: Vec<&'static CStr>,
            has_v13: bool,
            pub core: vk::PhysicalDeviceFeatures,
            pub v11: vk::PhysicalDeviceVulkan11Features<'static>,
            pub v12: vk::PhysicalDeviceVulkan12Features<'static>,
            pub v13: vk::PhysicalDeviceVulkan13Features<'static>,
            $(pub $field: vk::$structure<'static>,)*
        }

        const WITH_FEATURES: &[&CStr] = &[$($extension),*];

        impl Features {
            /// Lends out all the structures that the GPU knows, as one chain.
            pub fn with_chain<T>(&mut self, call: impl FnOnce(&mut vk::PhysicalDeviceFeatures2) -> T) -> T {
                let mut chain = vk::PhysicalDeviceFeatures2::default().features(self.core);
                chain = chain.push_next(&mut self.v11).push_next(&mut self.v12);
                if self.has_v13 {
                    chain = chain.push_next(&mut self.v13);
                }
                $(if self.extensions.contains(&$extension) {
                    chain = chain.push_next(&mut self.$field);
                })*
                let result = call(&mut chain);
                self.core = chain.features;
                (self.v11.p_next, self.v12.p_next, self.v13.p_next) = (null_mut(), null_mut(), null_mut());
                $(self.$field.p_next = null_mut();)*
                result
            }
        }
    };
}

features! {
    robustness2: PhysicalDeviceRobustness2FeaturesEXT if ext::robustness2::NAME,
    atomic_float: PhysicalDeviceShaderAtomicFloatFeaturesEXT if ext::shader_atomic_float::NAME,
    atomic_float2: PhysicalDeviceShaderAtomicFloat2FeaturesEXT if ext::shader_atomic_float2::NAME,
    explicit_layout: PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR if khr::workgroup_memory_explicit_layout::NAME,
    uniform_flow: PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR if khr::shader_subgroup_uniform_control_flow::NAME,
    reconvergence: PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR if khr::shader_maximal_reconvergence::NAME,
    rotate: PhysicalDeviceShaderSubgroupRotateFeaturesKHR if khr::shader_subgroup_rotate::NAME,
    quad_control: PhysicalDeviceShaderQuadControlFeaturesKHR if khr::shader_quad_control::NAME,
    float_controls2: PhysicalDeviceShaderFloatControls2FeaturesKHR if khr::shader_float_controls2::NAME,
    expect_assume: PhysicalDeviceShaderExpectAssumeFeaturesKHR if khr::shader_expect_assume::NAME,
    matrices: PhysicalDeviceCooperativeMatrixFeaturesKHR if khr::cooperative_matrix::NAME,
    size_control: PhysicalDeviceSubgroupSizeControlFeatures if ext::subgroup_size_control::NAME,
}

const WITHOUT_FEATURES: &[&CStr] = &[
    ext::external_memory_host::NAME,
    ext::shader_subgroup_ballot::NAME,
    ext::shader_subgroup_vote::NAME,
    khr::external_memory_fd::NAME,
    khr::push_descriptor::NAME,
    ash::nv::shader_sm_builtins::NAME,
];

const SHORTCUTS: [(&CStr, Shortcut); 4] = [
    (ext::external_memory_host::NAME, Shortcut::Import),
    (ext::robustness2::NAME, Shortcut::Robustness2),
    (khr::external_memory_fd::NAME, Shortcut::Export),
    (khr::push_descriptor::NAME, Shortcut::PushDescriptors),
];

impl Features {
    /// The GPU must have Vulkan 1.2.
    pub fn query(instance: &ash::Instance, gpu: vk::PhysicalDevice, version: u32, options: &Options) -> Features {
        // SAFETY: the GPU is one of the instance's.
        let offered = unsafe { instance.enumerate_device_extension_properties(gpu) }.unwrap_or_default();
        let has_v13 = version >= vk::API_VERSION_1_3;
        let usable = |name: &&CStr| {
            offered.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
                && SHORTCUTS.iter().all(|(extension, shortcut)| extension != name || options.allows(*shortcut))
                // Vulkan 1.3 has its features, and they may not be named twice.
                && !(has_v13 && *name == ext::subgroup_size_control::NAME)
        };
        let extensions = WITH_FEATURES.iter().chain(WITHOUT_FEATURES).copied().filter(usable).collect();
        let mut features = Features { extensions, has_v13, ..Features::default() };
        // SAFETY: the chain holds only structures that the GPU knows.
        features.with_chain(|chain| unsafe { instance.get_physical_device_features2(gpu, chain) });
        features.drop_costly();
        features.matrices.cooperative_matrix_robust_buffer_access &=
            vk::Bool32::from(options.allows(Shortcut::RobustMatrices));
        features
    }

    pub fn has(&self, extension: &CStr) -> bool {
        self.extensions.contains(&extension)
    }

    /// Any buffer may be put to any use.
    pub fn buffer_usage(&self) -> vk::BufferUsageFlags {
        use vk::BufferUsageFlags as For;
        let addressed =
            if self.v12.buffer_device_address == vk::TRUE { For::SHADER_DEVICE_ADDRESS } else { For::empty() };
        let bound = For::STORAGE_BUFFER | For::UNIFORM_BUFFER | For::UNIFORM_TEXEL_BUFFER | For::STORAGE_TEXEL_BUFFER;
        bound | addressed | For::INDIRECT_BUFFER | For::TRANSFER_SRC | For::TRANSFER_DST
    }

    /// Whether a pipeline may ask for a size of subgroup, and whether for full ones.
    pub fn subgroup_control(&self) -> (bool, bool) {
        let (core, extension) = (&self.v13, &self.size_control);
        (
            core.subgroup_size_control | extension.subgroup_size_control == vk::TRUE,
            core.compute_full_subgroups | extension.compute_full_subgroups == vk::TRUE,
        )
    }

    /// Each capability for atomics, and whether it holds in buffers and in workgroup memory.
    pub fn atomics(&self) -> [(Capability, [vk::Bool32; 2]); 7] {
        use Capability::*;
        let (v12, add, f2) = (&self.v12, &self.atomic_float, &self.atomic_float2);
        [
            (Int64Atomics, [v12.shader_buffer_int64_atomics, v12.shader_shared_int64_atomics]),
            (AtomicFloat16AddEXT, [f2.shader_buffer_float16_atomic_add, f2.shader_shared_float16_atomic_add]),
            (AtomicFloat32AddEXT, [add.shader_buffer_float32_atomic_add, add.shader_shared_float32_atomic_add]),
            (AtomicFloat64AddEXT, [add.shader_buffer_float64_atomic_add, add.shader_shared_float64_atomic_add]),
            (
                AtomicFloat16MinMaxEXT,
                [f2.shader_buffer_float16_atomic_min_max, f2.shader_shared_float16_atomic_min_max],
            ),
            (
                AtomicFloat32MinMaxEXT,
                [f2.shader_buffer_float32_atomic_min_max, f2.shader_shared_float32_atomic_min_max],
            ),
            (
                AtomicFloat64MinMaxEXT,
                [f2.shader_buffer_float64_atomic_min_max, f2.shader_shared_float64_atomic_min_max],
            ),
        ]
    }

    /// No shader that the front end passes can use these, and a driver may pay for them merely being on.
    fn drop_costly(&mut self) {
        self.v11.protected_memory = vk::FALSE;

        self.v12.buffer_device_address_capture_replay = vk::FALSE;
        self.v12.buffer_device_address_multi_device = vk::FALSE;
    }
}
