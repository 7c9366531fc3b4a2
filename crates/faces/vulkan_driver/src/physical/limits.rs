//! The limits of Vulkan 1.0.

use ash::vk;
use gpufs_wire::LimitSet;

use super::PhysicalDevice;
use crate::descriptor::MAX_SETS;
use crate::image::format::{MAX_DEPTH, MAX_SIDE};
use crate::pipeline::{MAX_BUFFERS, MAX_OPAQUE};

/// For what is bounded only by memory.
pub const MANY: u32 = 1 << 20;
/// Programs size their tiles by the limit. Larger ones fit no first-level cache, and are slow to compile.
const MAX_WORKGROUP_BYTES: u32 = 64 << 10;
const MAX_PUSH_BYTES: u32 = crate::command::PUSH_BYTES as u32;
const CLAIMED_SAMPLES: vk::SampleCountFlags = vk::SampleCountFlags::from_raw(1 | 4);

impl PhysicalDevice {
    pub fn limits(&self) -> vk::PhysicalDeviceLimits {
        let (device, narrow) = (self.capabilities(), |bytes: u64| bytes.try_into().unwrap_or(u32::MAX));
        // `check` cannot see these in a dispatch, so the program is offered no more than a browser offers.
        let (alignment, dynamic_uniforms, dynamic_storage) = match self.checks.limits {
            Some(LimitSet::WebGpu) => (256, 8, 4),
            None => (device.binding_alignment.max(16), MANY, MANY),
        };
        let samples = if self.settings.claims_graphics { CLAIMED_SAMPLES } else { vk::SampleCountFlags::TYPE_1 };
        let of_gpu = |name| device.vulkan_limit(name).filter(|_| self.checks.limits.is_none());
        let storage_alignment = of_gpu("min_storage_buffer_offset_alignment").map_or(alignment, |own| own.max(16));
        let mut limits = vk::PhysicalDeviceLimits {
            max_uniform_buffer_range: narrow(device.max_uniform_bytes).min(1 << 30),
            max_storage_buffer_range: narrow(device.max_binding_bytes) & !(storage_alignment as u32 - 1),
            max_push_constants_size: narrow(device.max_push_bytes).min(MAX_PUSH_BYTES),
            max_memory_allocation_count: MANY / 2,
            max_sampler_allocation_count: MANY,
            buffer_image_granularity: 1,
            max_bound_descriptor_sets: MAX_SETS as u32,
            max_per_stage_descriptor_uniform_buffers: MAX_BUFFERS as u32 / 2,
            max_per_stage_descriptor_storage_buffers: MAX_BUFFERS as u32 / 2,
            max_per_stage_resources: MANY,
            max_descriptor_set_uniform_buffers: MANY,
            max_descriptor_set_uniform_buffers_dynamic: dynamic_uniforms,
            max_descriptor_set_storage_buffers: MANY,
            max_descriptor_set_storage_buffers_dynamic: dynamic_storage,
            max_compute_shared_memory_size: device.max_workgroup_bytes.min(MAX_WORKGROUP_BYTES),
            // A packet counts invocations, in 32 bits.
            max_compute_work_group_count: [0, 1, 2]
                .map(|axis| device.max_workgroups[axis].min(u32::MAX / device.max_workgroup_size[axis].max(1))),
            max_compute_work_group_invocations: device.max_workgroup_invocations,
            max_compute_work_group_size: device.max_workgroup_size,
            min_memory_map_alignment: 4096,
            min_texel_buffer_offset_alignment: alignment.max(of_gpu("min_texel_buffer_offset_alignment").unwrap_or(1)),
            min_uniform_buffer_offset_alignment: alignment,
            min_storage_buffer_offset_alignment: storage_alignment,
            timestamp_compute_and_graphics: vk::TRUE,
            timestamp_period: 1.0,
            discrete_queue_priorities: 2,
            optimal_buffer_copy_offset_alignment: 1,
            optimal_buffer_copy_row_pitch_alignment: 1,
            non_coherent_atom_size: 64,
            max_image_dimension1_d: MAX_SIDE,
            max_image_dimension2_d: MAX_SIDE,
            max_image_dimension3_d: MAX_DEPTH,
            max_image_dimension_cube: MAX_SIDE,
            max_image_array_layers: MAX_DEPTH,
            max_texel_buffer_elements: 1 << 27,
            max_per_stage_descriptor_samplers: MAX_OPAQUE as u32 / 4,
            max_per_stage_descriptor_sampled_images: MAX_OPAQUE as u32 / 2,
            max_per_stage_descriptor_storage_images: MAX_OPAQUE as u32 / 4,
            max_descriptor_set_samplers: MANY,
            max_descriptor_set_sampled_images: MANY,
            max_descriptor_set_storage_images: MANY,
            sub_texel_precision_bits: 8,
            mipmap_precision_bits: 8,
            max_sampler_lod_bias: 16.0,
            max_sampler_anisotropy: 1.0,

            max_texel_offset: 31,
            storage_image_sample_counts: vk::SampleCountFlags::TYPE_1,

            max_texel_gather_offset: 31,
            sampled_image_color_sample_counts: samples,
            sampled_image_integer_sample_counts: samples,
            sampled_image_depth_sample_counts: samples,
            sampled_image_stencil_sample_counts: samples,
            ..if self.settings.claims_graphics { claimed() } else { Default::default() }
        };
        macro_rules! lower {
            ($($field:ident)*) => {
                $(limits.$field = limits.$field.min(of_gpu(stringify!($field)).map_or(u32::MAX, narrow));)*
            };
        }
        lower! {
            max_image_dimension1_d max_image_dimension2_d max_image_dimension3_d max_image_dimension_cube
            max_image_array_layers max_texel_buffer_elements max_per_stage_resources max_per_stage_descriptor_storage_buffers
            max_per_stage_descriptor_uniform_buffers max_per_stage_descriptor_samplers max_per_stage_descriptor_sampled_images
            max_per_stage_descriptor_storage_images sub_texel_precision_bits mipmap_precision_bits max_texel_offset
            max_texel_gather_offset
        }
        // Vulkan's least ranges, and all that GPUs are known to have, reach one further down than up.
        limits.min_texel_offset = -1 - limits.max_texel_offset as i32;
        limits.min_texel_gather_offset = -1 - limits.max_texel_gather_offset as i32;
        limits
    }
}

/// WebGPU's runtimes take no device that has less than WebGPU's limits on drawing.
fn claimed() -> vk::PhysicalDeviceLimits {
    let samples = CLAIMED_SAMPLES;
    vk::PhysicalDeviceLimits {
        max_per_stage_descriptor_input_attachments: MANY,
        max_descriptor_set_input_attachments: MANY,
        max_vertex_input_attributes: 32,
        max_vertex_input_bindings: 32,
        max_vertex_input_attribute_offset: 2047,
        max_vertex_input_binding_stride: 2048,
        max_vertex_output_components: 128,
        max_fragment_input_components: 128,
        max_fragment_output_attachments: 8,
        max_fragment_combined_output_resources: MANY,
        sub_pixel_precision_bits: 8,
        max_draw_indexed_index_value: u32::MAX,
        max_draw_indirect_count: 1,
        max_viewports: 1,
        max_viewport_dimensions: [16384; 2],
        viewport_bounds_range: [-32768.0, 32767.0],
        max_framebuffer_width: 16384,
        max_framebuffer_height: 16384,
        max_framebuffer_layers: 2048,
        framebuffer_color_sample_counts: samples,
        framebuffer_depth_sample_counts: samples,
        framebuffer_stencil_sample_counts: samples,
        framebuffer_no_attachments_sample_counts: samples,
        max_color_attachments: 8,
        max_sample_mask_words: 1,
        point_size_range: [1.0; 2],
        line_width_range: [1.0; 2],
        ..Default::default()
    }
}
