//! Features. One list says which the device has, for the queries and for `vkCreateDevice`.

use ash::vk::{self, TaggedStructure};
use gpufs_wire::StrayReads;
use spirv::Capability::*;

use super::PhysicalDevice;
use crate::abi::{Out, chain, extension};
use crate::error::{Result, fail};

/// Is given each feature of a structure: its name, its place, and whether the device has it.
type Visit<'a> = &'a mut dyn FnMut(&'static str, *mut vk::Bool32, bool);

/// `CONDITION => FIELD...;`
macro_rules! fields {
    ($visit:ident, $structure:expr, { $($has:expr => $($field:ident)*;)* }) => {{
        let structure = $structure;
        // SAFETY: it only points into the structure, which is of this type.
        $($($visit(stringify!($field), unsafe { &raw mut (*structure).$field }, $has);)*)*
    }};
}

/// `STRUCTURE | STRUCTURE...: { FIELDS }`, for the structures that have the same fields.
macro_rules! structures {
    ($visit:ident, $at:ident, $($($structure:ident)|+: $fields:tt)*) => {
        // SAFETY: every structure of a chain starts with its type.
        let ty = unsafe { (*$at).s_type };
        $($(if ty == vk::$structure::STRUCTURE_TYPE {
            fields!($visit, $at.cast::<vk::$structure>(), $fields)
        })*)*
    };
}

impl PhysicalDevice {
    fn visit_core_features(&self, features: *mut vk::PhysicalDeviceFeatures, visit: Visit) {
        fields!(visit, features, {
            true => robust_buffer_access;
            self.has(Float64) => shader_float64;
            self.has(Int64) => shader_int64;
            self.has(Int16) => shader_int16;
            self.has(UniformBufferArrayDynamicIndexing) => shader_uniform_buffer_array_dynamic_indexing;
            self.has(StorageBufferArrayDynamicIndexing) => shader_storage_buffer_array_dynamic_indexing;
            self.has(ImageCubeArray) => image_cube_array;
            self.has(SampledImageArrayDynamicIndexing) => shader_sampled_image_array_dynamic_indexing;
            self.has(StorageImageArrayDynamicIndexing) => shader_storage_image_array_dynamic_indexing;
            self.has(StorageImageWriteWithoutFormat) => shader_storage_image_write_without_format;
            self.has(StorageImageReadWithoutFormat) => shader_storage_image_read_without_format;
            self.has(StorageImageExtendedFormats) => shader_storage_image_extended_formats;
            self.has(ImageGatherExtended) => shader_image_gather_extended;
            self.has(MinLod) => shader_resource_min_lod;
            self.settings.claims_graphics => texture_compression_bc depth_bias_clamp fragment_stores_and_atomics
                full_draw_index_uint32 independent_blend sample_rate_shading;
            false => geometry_shader tessellation_shader dual_src_blend logic_op multi_draw_indirect
                draw_indirect_first_instance depth_clamp fill_mode_non_solid depth_bounds wide_lines large_points
                alpha_to_one multi_viewport sampler_anisotropy texture_compression_etc2 texture_compression_astc_ldr
                occlusion_query_precise pipeline_statistics_query vertex_pipeline_stores_and_atomics
                shader_tessellation_and_geometry_point_size shader_storage_image_multisample shader_clip_distance
                shader_cull_distance shader_resource_residency sparse_binding sparse_residency_buffer
                sparse_residency_image2_d sparse_residency_image3_d sparse_residency2_samples sparse_residency4_samples
                sparse_residency8_samples sparse_residency16_samples sparse_residency_aliased variable_multisample_rate
                inherited_queries;
        });
    }

    fn visit_features(&self, at: *mut vk::BaseOutStructure, visit: Visit) {
        let visit: Visit = &mut |name, place, has| visit(name, place, has && !self.lacks(name));
        let (device, has) = (self.capabilities(), |capability| self.has(capability));
        let claims = self.settings.claims_graphics;
        let in_buffers = |capability| device.buffer_atomics.contains(&capability);
        let in_workgroups = |capability| device.workgroup_atomics.contains(&capability);
        // SAFETY: every structure of a chain starts with its type, and this points only into one of that type.
        unsafe {
            if (*at).s_type == vk::PhysicalDeviceFeatures2::STRUCTURE_TYPE {
                return self.visit_core_features(&raw mut (*at.cast::<vk::PhysicalDeviceFeatures2>()).features, visit);
            }
        }
        structures! { visit, at,
            PhysicalDeviceVulkan11Features | PhysicalDevice16BitStorageFeatures: {
                has(StorageBuffer16BitAccess) => storage_buffer16_bit_access;
                has(UniformAndStorageBuffer16BitAccess) => uniform_and_storage_buffer16_bit_access;
                has(StoragePushConstant16) => storage_push_constant16;
                has(StorageBuffer16BitAccess) && claims => storage_input_output16;
            }
            PhysicalDeviceVulkan11Features | PhysicalDeviceVariablePointersFeatures: {
                has(VariablePointersStorageBuffer) => variable_pointers_storage_buffer;
                has(VariablePointers) => variable_pointers;
            }
            PhysicalDeviceVulkan11Features | PhysicalDeviceMultiviewFeatures: {
                claims => multiview;
                false => multiview_geometry_shader multiview_tessellation_shader;
            }
            PhysicalDeviceVulkan11Features | PhysicalDeviceProtectedMemoryFeatures: { false => protected_memory; }
            PhysicalDeviceVulkan11Features | PhysicalDeviceSamplerYcbcrConversionFeatures: { false => sampler_ycbcr_conversion; }
            PhysicalDeviceVulkan11Features | PhysicalDeviceShaderDrawParametersFeatures: { false => shader_draw_parameters; }

            PhysicalDeviceVulkan12Features: {
                true => subgroup_broadcast_dynamic_id sampler_mirror_clamp_to_edge;
                false => draw_indirect_count descriptor_indexing sampler_filter_minmax shader_output_viewport_index
                    shader_output_layer;
            }
            PhysicalDeviceVulkan12Features | PhysicalDevice8BitStorageFeatures: {
                has(StorageBuffer8BitAccess) => storage_buffer8_bit_access;
                has(UniformAndStorageBuffer8BitAccess) => uniform_and_storage_buffer8_bit_access;
                has(StoragePushConstant8) => storage_push_constant8;
            }
            PhysicalDeviceVulkan12Features | PhysicalDeviceShaderAtomicInt64Features: {
                in_buffers(Int64Atomics) => shader_buffer_int64_atomics;
                in_workgroups(Int64Atomics) => shader_shared_int64_atomics;
            }
            PhysicalDeviceVulkan12Features | PhysicalDeviceShaderFloat16Int8Features: {
                has(Float16) => shader_float16;
                has(Int8) => shader_int8;
            }
            PhysicalDeviceVulkan12Features | PhysicalDeviceDescriptorIndexingFeatures: {
                has(UniformBufferArrayNonUniformIndexing) => shader_uniform_buffer_array_non_uniform_indexing;
                has(StorageBufferArrayNonUniformIndexing) => shader_storage_buffer_array_non_uniform_indexing;
                has(UniformTexelBufferArrayDynamicIndexing) => shader_uniform_texel_buffer_array_dynamic_indexing;
                has(StorageTexelBufferArrayDynamicIndexing) => shader_storage_texel_buffer_array_dynamic_indexing;
                has(SampledImageArrayNonUniformIndexing) => shader_sampled_image_array_non_uniform_indexing;
                has(StorageImageArrayNonUniformIndexing) => shader_storage_image_array_non_uniform_indexing;
                has(UniformTexelBufferArrayNonUniformIndexing) => shader_uniform_texel_buffer_array_non_uniform_indexing;
                has(StorageTexelBufferArrayNonUniformIndexing) => shader_storage_texel_buffer_array_non_uniform_indexing;
                true => descriptor_binding_sampled_image_update_after_bind
                    descriptor_binding_storage_image_update_after_bind
                    descriptor_binding_uniform_texel_buffer_update_after_bind
                    descriptor_binding_storage_texel_buffer_update_after_bind
                    descriptor_binding_uniform_buffer_update_after_bind
                    descriptor_binding_storage_buffer_update_after_bind descriptor_binding_update_unused_while_pending
                    descriptor_binding_partially_bound descriptor_binding_variable_descriptor_count;
                false => runtime_descriptor_array shader_input_attachment_array_dynamic_indexing
                    shader_input_attachment_array_non_uniform_indexing;
            }
            PhysicalDeviceVulkan12Features | PhysicalDeviceScalarBlockLayoutFeatures: { device.scalar_layout => scalar_block_layout; }
            PhysicalDeviceVulkan12Features | PhysicalDeviceUniformBufferStandardLayoutFeatures: { true => uniform_buffer_standard_layout; }
            PhysicalDeviceVulkan12Features | PhysicalDeviceShaderSubgroupExtendedTypesFeatures: { true => shader_subgroup_extended_types; }
            PhysicalDeviceVulkan12Features | PhysicalDeviceHostQueryResetFeatures: { true => host_query_reset; }
            PhysicalDeviceVulkan12Features | PhysicalDeviceTimelineSemaphoreFeatures: { true => timeline_semaphore; }
            PhysicalDeviceVulkan12Features | PhysicalDeviceImagelessFramebufferFeatures: { claims => imageless_framebuffer; }
            PhysicalDeviceVulkan12Features | PhysicalDeviceSeparateDepthStencilLayoutsFeatures: { claims => separate_depth_stencil_layouts; }
            PhysicalDeviceVulkan12Features | PhysicalDeviceBufferDeviceAddressFeatures: {
                has(PhysicalStorageBufferAddresses) => buffer_device_address;
                false => buffer_device_address_capture_replay buffer_device_address_multi_device;
            }
            PhysicalDeviceVulkan12Features | PhysicalDeviceVulkanMemoryModelFeatures: {
                has(VulkanMemoryModel) => vulkan_memory_model vulkan_memory_model_availability_visibility_chains;
                has(VulkanMemoryModelDeviceScope) => vulkan_memory_model_device_scope;
            }

            PhysicalDeviceVulkan13Features | PhysicalDeviceInlineUniformBlockFeatures: {
                true => inline_uniform_block descriptor_binding_inline_uniform_block_update_after_bind;
            }
            PhysicalDeviceVulkan13Features | PhysicalDeviceSubgroupSizeControlFeatures: { true => subgroup_size_control compute_full_subgroups; }
            PhysicalDeviceVulkan13Features | PhysicalDevicePipelineCreationCacheControlFeatures: { true => pipeline_creation_cache_control; }
            PhysicalDeviceVulkan13Features | PhysicalDevicePrivateDataFeatures: { true => private_data; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceSynchronization2Features: { true => synchronization2; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceMaintenance4Features: { true => maintenance4; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceShaderIntegerDotProductFeatures: { has(DotProduct) => shader_integer_dot_product; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceZeroInitializeWorkgroupMemoryFeatures: {
                device.zeroed_workgroup_memory => shader_zero_initialize_workgroup_memory;
            }
            PhysicalDeviceVulkan13Features | PhysicalDeviceImageRobustnessFeatures: { true => robust_image_access; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceDynamicRenderingFeatures: { claims => dynamic_rendering; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceShaderTerminateInvocationFeatures: { claims => shader_terminate_invocation; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceShaderDemoteToHelperInvocationFeatures: { claims => shader_demote_to_helper_invocation; }
            PhysicalDeviceVulkan13Features | PhysicalDeviceTextureCompressionASTCHDRFeatures: { false => texture_compression_astc_hdr; }

            PhysicalDeviceShaderAtomicFloatFeaturesEXT: {
                in_buffers(AtomicFloat32AddEXT) => shader_buffer_float32_atomics shader_buffer_float32_atomic_add
                    shader_image_float32_atomics shader_image_float32_atomic_add;
                in_buffers(AtomicFloat64AddEXT) => shader_buffer_float64_atomics shader_buffer_float64_atomic_add;
                in_workgroups(AtomicFloat32AddEXT) => shader_shared_float32_atomics shader_shared_float32_atomic_add;
                in_workgroups(AtomicFloat64AddEXT) => shader_shared_float64_atomics shader_shared_float64_atomic_add;
                false => sparse_image_float32_atomics sparse_image_float32_atomic_add;
            }
            PhysicalDeviceShaderAtomicFloat2FeaturesEXT: {
                in_buffers(AtomicFloat16AddEXT) => shader_buffer_float16_atomics shader_buffer_float16_atomic_add;
                in_buffers(AtomicFloat16MinMaxEXT) => shader_buffer_float16_atomic_min_max;
                in_buffers(AtomicFloat32MinMaxEXT) => shader_buffer_float32_atomic_min_max
                    shader_image_float32_atomic_min_max;
                in_buffers(AtomicFloat64MinMaxEXT) => shader_buffer_float64_atomic_min_max;
                in_workgroups(AtomicFloat16AddEXT) => shader_shared_float16_atomics shader_shared_float16_atomic_add;
                in_workgroups(AtomicFloat16MinMaxEXT) => shader_shared_float16_atomic_min_max;
                in_workgroups(AtomicFloat32MinMaxEXT) => shader_shared_float32_atomic_min_max;
                in_workgroups(AtomicFloat64MinMaxEXT) => shader_shared_float64_atomic_min_max;
                false => sparse_image_float32_atomic_min_max;
            }
            PhysicalDeviceWorkgroupMemoryExplicitLayoutFeaturesKHR: {
                has(WorkgroupMemoryExplicitLayoutKHR) => workgroup_memory_explicit_layout;
                has(WorkgroupMemoryExplicitLayoutKHR) && device.scalar_layout => workgroup_memory_explicit_layout_scalar_block_layout;
                has(WorkgroupMemoryExplicitLayout8BitAccessKHR) => workgroup_memory_explicit_layout8_bit_access;
                has(WorkgroupMemoryExplicitLayout16BitAccessKHR) => workgroup_memory_explicit_layout16_bit_access;
            }
            PhysicalDeviceShaderSubgroupRotateFeaturesKHR: {
                has(GroupNonUniformRotateKHR) => shader_subgroup_rotate shader_subgroup_rotate_clustered;
            }
            PhysicalDeviceCooperativeMatrixFeaturesKHR: {
                self.offers_matrices() => cooperative_matrix;
                false => cooperative_matrix_robust_buffer_access;
            }
            PhysicalDeviceShaderSMBuiltinsFeaturesNV: { false => shader_sm_builtins; }
            PhysicalDeviceRobustness2FeaturesEXT: {
                device.stray_reads == StrayReads::Zero => robust_buffer_access2 robust_image_access2 null_descriptor;
            }
        }
    }

    /// Fails unless the device has all that is asked for. Says whether that includes robust access.
    pub fn check_features(&self, info: &vk::DeviceCreateInfo) -> Result<bool> {
        let mut lacking = Vec::new();
        let mut check = |name, place: *mut vk::Bool32, has: bool| {
            // SAFETY: it is a field of the program's structure.
            lacking.extend((unsafe { *place } != vk::FALSE && !has).then_some(name));
        };
        if !info.p_enabled_features.is_null() {
            self.visit_core_features(info.p_enabled_features.cast_mut(), &mut check);
        }
        chain(info).for_each(|at| self.visit_features(at, &mut check));
        if !lacking.is_empty() {
            let problem = format_args!("the device lacks features that the program asks for: {}", lacking.join(", "));
            return Err(fail(vk::Result::ERROR_FEATURE_NOT_PRESENT, problem));
        }
        let extended = extension::<vk::PhysicalDeviceFeatures2>(info).map(|all| &all.features);
        // SAFETY: it is null, or the program's structure.
        Ok(unsafe { info.p_enabled_features.as_ref() }
            .or(extended)
            .is_some_and(|core| core.robust_buffer_access != vk::FALSE))
    }
}

fn report(_: &str, place: *mut vk::Bool32, has: bool) {
    // SAFETY: it is a field of a structure that the program wants filled in.
    unsafe { place.write(has.into()) };
}

pub fn get(device: &PhysicalDevice, out: Out<vk::PhysicalDeviceFeatures>) {
    device.visit_core_features(out.as_mut_ptr(), &mut report);
}

pub fn get2(device: &PhysicalDevice, out: &mut vk::PhysicalDeviceFeatures2) {
    device.visit_core_features(&raw mut out.features, &mut report);
    chain(out).skip(1).for_each(|at| device.visit_features(at, &mut report));
}
