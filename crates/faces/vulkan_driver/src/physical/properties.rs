//! Properties.

use ash::vk::{self, TaggedStructure};
use gpufs_wire::GpuType;
use spirv::Capability::*;

use super::PhysicalDevice;
use super::limits::MANY;
use crate::abi::{Out, chain, fixed_text};
use crate::descriptor::{MAX_INLINE_BYTES, MAX_PUSHED};
use crate::instance::API_VERSION;

/// Khronos has given gpufs no numbers. This lies past those of PCI and those that it has given.
const VENDOR_ID: u32 = 0x1_FF00;
const UUID: [u8; vk::UUID_SIZE] = *b"gpufs vulkan   1";

/// `STRUCTURE | STRUCTURE...: { FIELD...: VALUE, ... }`. A field that no entry names, or that the GPU lacks, is zero.
macro_rules! structures {
    ($device:ident, $at:ident, $($($structure:ident)|+: $fields:tt)*) => {
        // SAFETY: every structure of a chain starts with its type, and the program wants it filled in.
        unsafe {
            let (ty, p_next) = ((*$at).s_type, (*$at).p_next.cast());
            $($(if ty == vk::$structure::STRUCTURE_TYPE {
                let mut cleared = vk::$structure::default();
                cleared.p_next = p_next;
                $at.cast::<vk::$structure>().write(cleared);
            })*)*
            $($(if ty == vk::$structure::STRUCTURE_TYPE {
                assign!($device, *$at.cast::<vk::$structure>(), $fields);
            })*)*
        }
    };
}

macro_rules! assign {
    ($device:ident, $structure:expr, { $($($field:ident)*: $value:expr,)* }) => {
        $($(if !$device.lacks(stringify!($field)) {
            ($structure).$field = $value;
        })*)*
    };
}

impl PhysicalDevice {
    fn properties(&self) -> vk::PhysicalDeviceProperties {
        let device = self.capabilities();
        let version =
            [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR"), env!("CARGO_PKG_VERSION_PATCH")];
        let [major, minor, patch] = version.map(|part| part.parse().expect("cargo checks the version"));
        vk::PhysicalDeviceProperties {
            api_version: API_VERSION,
            // Programs choose their shaders by these, and it is the GPU's driver that compiles those.
            driver_version: device.driver_version.unwrap_or(vk::make_api_version(0, major, minor, patch)),
            vendor_id: device.vendor_id.unwrap_or(VENDOR_ID),
            device_id: device.device_id.unwrap_or(0),
            device_type: match device.gpu_type {
                None | Some(GpuType::Software) => vk::PhysicalDeviceType::CPU,
                Some(GpuType::Discrete) => vk::PhysicalDeviceType::DISCRETE_GPU,
                Some(GpuType::Integrated) => vk::PhysicalDeviceType::INTEGRATED_GPU,
                Some(GpuType::Virtual | GpuType::Other) => vk::PhysicalDeviceType::VIRTUAL_GPU,
            },
            device_name: fixed_text(
                &device.gpu.as_ref().map_or_else(|| format!("gpufs {}", device.name), |gpu| format!("{gpu} (gpufs)")),
            ),
            pipeline_cache_uuid: UUID,
            limits: self.limits(),
            sparse_properties: Default::default(),
        }
    }

    /// All that a pipeline cache holds, since compiled code is in the kernel cache.
    pub fn pipeline_cache_header(&self) -> Vec<u8> {
        let vk::PhysicalDeviceProperties { vendor_id, device_id, .. } = self.properties();
        let words =
            [32, vk::PipelineCacheHeaderVersion::ONE.as_raw() as u32, vendor_id, device_id].map(u32::to_le_bytes);
        [words.as_flattened(), &UUID].concat()
    }

    fn subgroup_operations(&self) -> vk::SubgroupFeatureFlags {
        use vk::SubgroupFeatureFlags as Flags;
        let all = [
            (GroupNonUniform, Flags::BASIC),
            (GroupNonUniformVote, Flags::VOTE),
            (GroupNonUniformArithmetic, Flags::ARITHMETIC),
            (GroupNonUniformBallot, Flags::BALLOT),
            (GroupNonUniformShuffle, Flags::SHUFFLE),
            (GroupNonUniformShuffleRelative, Flags::SHUFFLE_RELATIVE),
            (GroupNonUniformClustered, Flags::CLUSTERED),
            (GroupNonUniformQuad, Flags::QUAD),
            (GroupNonUniformRotateKHR, Flags::ROTATE_KHR | Flags::ROTATE_CLUSTERED_KHR),
        ];
        all.into_iter().filter(|&(needed, _)| self.has(needed)).fold(Flags::empty(), |flags, (_, more)| flags | more)
    }

    fn fill_properties(&self, at: *mut vk::BaseOutStructure) {
        let (device, has) = (self.capabilities(), |capability| vk::Bool32::from(self.has(capability)));
        let (claims, sizes) = (self.settings.claims_graphics, device.subgroup_sizes.iter().copied());
        let (least, most) =
            (sizes.clone().fold(device.subgroup_size, u32::min), sizes.fold(device.subgroup_size, u32::max));
        let (compute, alignment) = (vk::ShaderStageFlags::COMPUTE, self.limits().min_texel_buffer_offset_alignment);
        let subgroup_stages = if claims { compute | vk::ShaderStageFlags::FRAGMENT } else { compute };
        let count = |name| device.vulkan_limit(name).unwrap_or(0) as u32;
        let independence = |name| {
            if self.lacks(name) {
                vk::ShaderFloatControlsIndependence::NONE
            } else {
                vk::ShaderFloatControlsIndependence::ALL
            }
        };
        structures! { self, at,
            PhysicalDeviceVulkan11Properties | PhysicalDeviceIDProperties: {
                device_uuid: fixed_text::<16>(&format!("gpufs {}", device.name)).map(|byte| byte as u8),
                driver_uuid: UUID,
            }
            PhysicalDeviceVulkan11Properties: {
                subgroup_size: device.subgroup_size,
                subgroup_supported_stages: subgroup_stages,
                subgroup_supported_operations: self.subgroup_operations(),
            }
            PhysicalDeviceSubgroupProperties: {
                subgroup_size: device.subgroup_size,
                supported_stages: subgroup_stages,
                supported_operations: self.subgroup_operations(),
            }
            PhysicalDeviceVulkan11Properties | PhysicalDeviceMaintenance3Properties: {
                max_per_set_descriptors: MANY,
                max_memory_allocation_size: self.max_allocation_bytes(),
            }
            PhysicalDeviceVulkan12Properties | PhysicalDeviceDriverProperties: {
                driver_id: vk::DriverId::from_raw(device.driver_id.unwrap_or(0) as i32),
                driver_name: fixed_text("gpufs"),
                driver_info: fixed_text(&format!("{}, {}", env!("CARGO_PKG_VERSION"), device.driver.as_ref().unwrap_or(&device.backend))),
                // wgpu hides a device whose major version is 0.
                conformance_version: vk::ConformanceVersion { major: claims.into(), ..Default::default() },
            }
            PhysicalDeviceVulkan12Properties | PhysicalDeviceFloatControlsProperties: {
                denorm_behavior_independence: independence("independent_denorms"),
                rounding_mode_independence: independence("independent_rounding"),
                shader_signed_zero_inf_nan_preserve_float16 shader_signed_zero_inf_nan_preserve_float32
                    shader_signed_zero_inf_nan_preserve_float64: has(SignedZeroInfNanPreserve),
                shader_denorm_preserve_float16 shader_denorm_preserve_float32 shader_denorm_preserve_float64: has(DenormPreserve),
                shader_denorm_flush_to_zero_float16 shader_denorm_flush_to_zero_float32
                    shader_denorm_flush_to_zero_float64: has(DenormFlushToZero),
                shader_rounding_mode_rte_float16 shader_rounding_mode_rte_float32
                    shader_rounding_mode_rte_float64: has(RoundingModeRTE),
                // With doubles, the front end refuses products.
                shader_rounding_mode_rtz_float16 shader_rounding_mode_rtz_float32: has(RoundingModeRTZ),
            }
            PhysicalDeviceVulkan12Properties | PhysicalDeviceDescriptorIndexingProperties: {
                robust_buffer_access_update_after_bind: vk::TRUE,
                max_update_after_bind_descriptors_in_all_pools: u32::MAX,
                max_per_stage_update_after_bind_resources
                    max_per_stage_descriptor_update_after_bind_uniform_buffers
                    max_per_stage_descriptor_update_after_bind_storage_buffers
                    max_descriptor_set_update_after_bind_uniform_buffers
                    max_descriptor_set_update_after_bind_uniform_buffers_dynamic
                    max_descriptor_set_update_after_bind_storage_buffers
                    max_descriptor_set_update_after_bind_storage_buffers_dynamic
                    max_per_stage_descriptor_update_after_bind_samplers
                    max_per_stage_descriptor_update_after_bind_sampled_images
                    max_per_stage_descriptor_update_after_bind_storage_images
                    max_descriptor_set_update_after_bind_samplers
                    max_descriptor_set_update_after_bind_sampled_images
                    max_descriptor_set_update_after_bind_storage_images: MANY,
                max_per_stage_descriptor_update_after_bind_input_attachments
                    max_descriptor_set_update_after_bind_input_attachments: if claims { MANY } else { 0 },
            }
            PhysicalDeviceVulkan12Properties | PhysicalDeviceTimelineSemaphoreProperties: {
                max_timeline_semaphore_value_difference: u64::MAX,
            }
            PhysicalDeviceVulkan13Properties | PhysicalDeviceSubgroupSizeControlProperties: {
                min_subgroup_size: least,
                max_subgroup_size: most,
                max_compute_workgroup_subgroups: device.max_workgroup_invocations / least.max(1),
                required_subgroup_size_stages: compute,
            }
            PhysicalDeviceVulkan13Properties | PhysicalDeviceInlineUniformBlockProperties: {
                max_inline_uniform_block_size: MAX_INLINE_BYTES,
                max_per_stage_descriptor_inline_uniform_blocks max_per_stage_descriptor_update_after_bind_inline_uniform_blocks
                    max_descriptor_set_inline_uniform_blocks max_descriptor_set_update_after_bind_inline_uniform_blocks: 256,
            }
            PhysicalDeviceVulkan13Properties: { max_inline_uniform_total_size: 256 * MAX_INLINE_BYTES, }
            PhysicalDeviceVulkan13Properties | PhysicalDeviceShaderIntegerDotProductProperties: {
                integer_dot_product4x8_bit_packed_unsigned_accelerated integer_dot_product4x8_bit_packed_signed_accelerated
                    integer_dot_product4x8_bit_packed_mixed_signedness_accelerated: has(DotProductInput4x8BitPacked),
            }
            PhysicalDeviceVulkan13Properties | PhysicalDeviceTexelBufferAlignmentProperties: {
                storage_texel_buffer_offset_alignment_bytes uniform_texel_buffer_offset_alignment_bytes: alignment,
            }
            PhysicalDeviceVulkan13Properties | PhysicalDeviceMaintenance4Properties: {
                max_buffer_size: self.max_allocation_bytes(),
            }
            PhysicalDeviceShaderSMBuiltinsPropertiesNV: {
                shader_sm_count: count("shader_sm_count"),
                shader_warps_per_sm: count("shader_warps_per_sm"),
            }
            PhysicalDevicePushDescriptorPropertiesKHR: { max_push_descriptors: MAX_PUSHED, }
            PhysicalDeviceCooperativeMatrixPropertiesKHR: { cooperative_matrix_supported_stages: compute, }
            PhysicalDeviceRobustness2PropertiesEXT: {
                robust_storage_buffer_access_size_alignment robust_uniform_buffer_access_size_alignment: 1,
            }
            PhysicalDeviceVulkan11Properties | PhysicalDeviceMultiviewProperties: {
                max_multiview_view_count: if claims { 6 } else { 0 },
                max_multiview_instance_index: if claims { (1 << 27) - 1 } else { 0 },
            }
            PhysicalDevicePointClippingProperties | PhysicalDeviceProtectedMemoryProperties
                | PhysicalDeviceDepthStencilResolveProperties | PhysicalDeviceSamplerFilterMinmaxProperties: {}
        }
    }
}

pub fn get(device: &PhysicalDevice, out: Out<vk::PhysicalDeviceProperties>) {
    out.write(device.properties());
}

pub fn get2(device: &PhysicalDevice, out: &mut vk::PhysicalDeviceProperties2) {
    out.properties = device.properties();
    chain(out).skip(1).for_each(|at| device.fill_properties(at));
}
