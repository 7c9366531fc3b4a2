//! What only our Vulkan driver needs to know of a GPU, to tell programs no more than is true of it.

use ash::nv;
use ash::vk::{self, ShaderFloatControlsIndependence as Independence};
use gpufs_texture::Format;

use super::Adapter;

/// The name and the value of some fields of each structure.
macro_rules! fields {
    ($($structure:expr => $($field:ident)*;)*) => {
        [$($((stringify!($field).to_owned(), u64::from($structure.$field)),)*)*]
    };
}

impl Adapter {
    pub(super) fn vulkan_limits(&self) -> Vec<(String, u64)> {
        let mut limits = self.limits;
        // A pipeline may take one of each for itself: for its addresses, and for its part of a grid.
        limits.max_per_stage_descriptor_storage_buffers -= 1;
        limits.max_per_stage_descriptor_uniform_buffers -= 1;
        let sizes = fields! {
            limits => max_image_dimension1_d max_image_dimension2_d max_image_dimension3_d max_image_dimension_cube
                max_image_array_layers max_texel_buffer_elements min_storage_buffer_offset_alignment
                min_texel_buffer_offset_alignment max_per_stage_resources max_per_stage_descriptor_storage_buffers
                max_per_stage_descriptor_uniform_buffers max_per_stage_descriptor_samplers
                max_per_stage_descriptor_sampled_images max_per_stage_descriptor_storage_images sub_texel_precision_bits
                mipmap_precision_bits max_texel_offset max_texel_gather_offset;
        };
        let mut counts = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
        if self.features.has(nv::shader_sm_builtins::NAME) {
            self.ask(&mut counts);
        }
        let counts = fields! { counts => shader_sm_count shader_warps_per_sm; };
        sizes.into_iter().chain(counts.into_iter().filter(|count| count.1 > 0)).collect()
    }

    /// Those features and properties that its SPIR-V capabilities do not settle.
    pub(super) fn vulkan_lacks(&self) -> Vec<String> {
        let (has, mut products) = (&self.features, vk::PhysicalDeviceShaderIntegerDotProductProperties::default());
        if self.version >= vk::API_VERSION_1_3 {
            self.ask(&mut products);
        }
        let flags = fields! {
            has.v12 => subgroup_broadcast_dynamic_id sampler_mirror_clamp_to_edge uniform_buffer_standard_layout
                shader_subgroup_extended_types vulkan_memory_model_availability_visibility_chains;
            has.atomic_float => shader_image_float32_atomics shader_image_float32_atomic_add;
            has.atomic_float2 => shader_image_float32_atomic_min_max;
            has.explicit_layout => workgroup_memory_explicit_layout_scalar_block_layout;
            has.rotate => shader_subgroup_rotate_clustered;
            has.robustness2 => robust_image_access2;
            products => integer_dot_product4x8_bit_packed_unsigned_accelerated
                integer_dot_product4x8_bit_packed_signed_accelerated
                integer_dot_product4x8_bit_packed_mixed_signedness_accelerated;
            self.v12 => shader_signed_zero_inf_nan_preserve_float16 shader_signed_zero_inf_nan_preserve_float32
                shader_signed_zero_inf_nan_preserve_float64 shader_denorm_preserve_float16 shader_denorm_preserve_float32
                shader_denorm_preserve_float64 shader_denorm_flush_to_zero_float16 shader_denorm_flush_to_zero_float32
                shader_denorm_flush_to_zero_float64 shader_rounding_mode_rte_float16 shader_rounding_mode_rte_float32
                shader_rounding_mode_rte_float64 shader_rounding_mode_rtz_float16 shader_rounding_mode_rtz_float32;
        };
        let others = [
            ("independent_denorms", self.v12.denorm_behavior_independence == Independence::ALL),
            ("independent_rounding", self.v12.rounding_mode_independence == Independence::ALL),
            ("compute_full_subgroups", has.subgroup_control().1),
        ];
        let others = others.into_iter().filter(|flag| !flag.1).map(|flag| flag.0.to_owned());
        flags.into_iter().filter(|flag| flag.1 == 0).map(|flag| flag.0).chain(others).collect()
    }

    /// By format: what shaders can do with an image of it, or with a texel buffer.
    pub(super) fn vulkan_formats(&self, in_buffer: bool) -> Vec<(String, u64)> {
        let formats =
            Format::ALL.iter().map(|&format| (format.to_string(), self.usable_features(format, in_buffer).as_raw()));
        formats.filter(|format| format.1 != 0).collect()
    }

    /// The GPU must know the structure.
    fn ask(&self, properties: &mut impl vk::ExtendsPhysicalDeviceProperties2) {
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(properties);
        // SAFETY: it only reads, and callers have checked for the structure's version or extension.
        unsafe { self.instance.get_physical_device_properties2(self.handle, &mut chain) };
    }
}
