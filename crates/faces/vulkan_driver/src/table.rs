//! The commands by name, and the three functions by which the loader finds them.

use std::ffi::c_char;

use ash::vk;

use crate::abi::{Command, Unused, destroy, destroy_root, text};
use crate::command::{self, CommandBuffer, blit, dispatch, others, render_pass, transfer};
use crate::descriptor::{self, Set, layout, update};
use crate::device::{self, Device};
use crate::image::{self, format, sampler, view};
use crate::instance::{self, Instance};
use crate::physical::{self, extensions, features, properties};
use crate::pool::{self, Pool};
use crate::sync::{self, Signal};
use crate::{memory, module, pipeline, query, queue, unsupported};

/// The version of the loader's interface from which a driver need not refuse a newer version of Vulkan.
const LOADER_INTERFACE: u32 = 5;

#[unsafe(no_mangle)]
extern "system" fn vk_icdNegotiateLoaderICDInterfaceVersion(version: &mut u32) -> vk::Result {
    instance::prepare();
    *version = LOADER_INTERFACE.min(*version);
    vk::Result::SUCCESS
}

#[unsafe(no_mangle)]
extern "system" fn vk_icdGetInstanceProcAddr(instance: Unused, name: *const c_char) -> vk::PFN_vkVoidFunction {
    get_proc_addr(instance, name)
}

/// The loader asks this only for commands that it does not know, as an older one does not know those for matrices.
#[unsafe(no_mangle)]
extern "system" fn vk_icdGetPhysicalDeviceProcAddr(_: Unused, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: it is the program's text.
    let name = unsafe { text(name) };
    find(&name).filter(|_| name.starts_with("vkGetPhysicalDevice"))
}

fn get_proc_addr(_: Unused, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: it is the program's text.
    find(&unsafe { text(name) })
}

fn get_device_proc_addr(_: Unused, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: it is the program's text.
    let name = unsafe { text(name) };
    let is_above =
        ["Instance", "PhysicalDevice", "vkEnumerate", "vkCreateDevice"].iter().any(|part| name.contains(part));
    find(&name).filter(|_| !is_above)
}

/// An extension's command goes by the name that it has, or would have, in the core.
fn find(name: &str) -> vk::PFN_vkVoidFunction {
    let core = name.strip_suffix("KHR").or_else(|| name.strip_suffix("EXT")).unwrap_or(name);
    // The extensions that are offered have commands for images and presentation, but none for drawing.
    let has_any = |parts: &[&str]| parts.iter().any(|part| core.contains(part));
    let is_offered = core == name || has_any(&["Image", "Swapchain", "Present", "Surface"]);
    supported(core)
        .filter(|_| is_offered || !has_any(&["Render", "Subpass"]))
        .or_else(|| unsupported::stub(core).filter(|_| is_offered))
}

/// For commands that have nothing to do: memory is coherent, queues run in order, and the caches hold nothing.
fn do_nothing(_: Unused) -> u64 {
    0
}

/// A function need not declare the last parameters of its command, as C's callers clean up after themselves.
fn supported(name: &str) -> vk::PFN_vkVoidFunction {
    Some(match name {
        "vkCreateInstance" => instance::create_instance.address(),
        "vkEnumerateInstanceVersion" => instance::enumerate_instance_version.address(),
        "vkEnumerateInstanceExtensionProperties" => instance::enumerate_instance_extension_properties.address(),
        "vkEnumerateInstanceLayerProperties" => instance::enumerate_instance_layer_properties.address(),
        "vkEnumeratePhysicalDevices" => instance::enumerate_physical_devices.address(),
        "vkEnumeratePhysicalDeviceGroups" => instance::enumerate_physical_device_groups.address(),
        "vkGetPhysicalDeviceQueueFamilyProperties" => physical::get_queue_family_properties.address(),
        "vkGetPhysicalDeviceQueueFamilyProperties2" => physical::get_queue_family_properties2.address(),
        "vkGetPhysicalDeviceMemoryProperties" => physical::get_memory_properties.address(),
        "vkGetPhysicalDeviceMemoryProperties2" => physical::get_memory_properties2.address(),
        "vkGetPhysicalDeviceFormatProperties" => format::get_format_properties.address(),
        "vkGetPhysicalDeviceFormatProperties2" => format::get_format_properties2.address(),
        "vkGetPhysicalDeviceImageFormatProperties" => format::get_image_format_properties.address(),
        "vkGetPhysicalDeviceImageFormatProperties2" => format::get_image_format_properties2.address(),
        "vkGetPhysicalDeviceSparseImageFormatProperties" => physical::get_sparse_image_format_properties.address(),
        "vkGetPhysicalDeviceExternalBufferProperties" => physical::get_external_buffer_properties.address(),
        "vkGetPhysicalDeviceExternalFenceProperties" => physical::get_external_fence_properties.address(),
        "vkGetPhysicalDeviceExternalSemaphoreProperties" => physical::get_external_semaphore_properties.address(),
        "vkGetPhysicalDeviceSurfaceSupport" => physical::get_surface_support.address(),
        "vkGetPhysicalDeviceFeatures" => features::get.address(),
        "vkGetPhysicalDeviceFeatures2" => features::get2.address(),
        "vkGetPhysicalDeviceProperties" => properties::get.address(),
        "vkGetPhysicalDeviceProperties2" => properties::get2.address(),
        "vkGetPhysicalDeviceCooperativeMatrixProperties" => physical::matrices::get_properties.address(),
        "vkEnumerateDeviceExtensionProperties" => extensions::enumerate.address(),
        "vkGetPhysicalDeviceXlibPresentationSupport" => physical::get_presentation_support.address(),
        "vkGetPhysicalDeviceSparseImageFormatProperties2"
        | "vkGetPhysicalDeviceSurfaceFormats"
        | "vkGetPhysicalDeviceSurfacePresentModes" => physical::list_none.address(),
        "vkEnumerateDeviceLayerProperties" | "vkGetPhysicalDeviceToolProperties" => {
            physical::list_none_of_device.address()
        }
        "vkGetInstanceProcAddr" => get_proc_addr.address(),
        "vkGetDeviceProcAddr" => get_device_proc_addr.address(),
        "vkGetDeviceGroupPresentCapabilities" => device::get_device_group_present_capabilities.address(),
        "vkCreateDevice" => device::create_device.address(),
        "vkGetDeviceQueue" => device::get_device_queue.address(),
        "vkGetDeviceQueue2" => device::get_device_queue2.address(),
        "vkDeviceWaitIdle" => device::device_wait_idle.address(),
        "vkGetDeviceGroupPeerMemoryFeatures" => device::get_device_group_peer_memory_features.address(),
        "vkCreatePrivateDataSlot" => pipeline::create_empty.address(),
        "vkSetPrivateData" => device::set_private_data.address(),
        "vkGetPrivateData" => device::get_private_data.address(),
        "vkSetDebugUtilsObjectName" => device::set_debug_utils_object_name.address(),
        "vkQueueSubmit" => queue::queue_submit.address(),
        "vkQueueSubmit2" => queue::queue_submit2.address(),
        "vkQueueWaitIdle" => queue::queue_wait_idle.address(),
        "vkAllocateMemory" => memory::allocate_memory.address(),
        "vkUnmapMemory" => memory::unmap_memory.address(),
        "vkMapMemory" => memory::map_memory.address(),
        "vkGetDeviceMemoryCommitment" => memory::get_device_memory_commitment.address(),
        "vkCreateBuffer" => memory::create_buffer.address(),
        "vkGetBufferMemoryRequirements" => memory::get_buffer_memory_requirements.address(),
        "vkGetBufferMemoryRequirements2" => memory::get_buffer_memory_requirements2.address(),
        "vkGetDeviceBufferMemoryRequirements" => memory::get_device_buffer_memory_requirements.address(),
        "vkBindBufferMemory" => memory::bind_buffer_memory.address(),
        "vkBindBufferMemory2" => memory::bind_buffer_memory2.address(),
        "vkGetBufferDeviceAddress" => memory::get_buffer_device_address.address(),
        "vkCreateImage" => image::create_image.address(),
        "vkGetImageMemoryRequirements" => image::get_image_memory_requirements.address(),
        "vkGetImageMemoryRequirements2" => image::get_image_memory_requirements2.address(),
        "vkGetDeviceImageMemoryRequirements" => image::get_device_image_memory_requirements.address(),
        "vkBindImageMemory" => image::bind_image_memory.address(),
        "vkBindImageMemory2" => image::bind_image_memory2.address(),
        "vkGetImageSubresourceLayout" => image::get_image_subresource_layout.address(),
        "vkCreateImageView" => view::create_image_view.address(),
        "vkCreateBufferView" => view::create_buffer_view.address(),
        "vkCreateSampler" => sampler::create_sampler.address(),
        "vkGetImageSparseMemoryRequirements"
        | "vkGetImageSparseMemoryRequirements2"
        | "vkGetDeviceImageSparseMemoryRequirements" => physical::list_none.address(),

        "vkCreateFence" => sync::create_fence.address(),
        "vkResetFences" => sync::reset_fences.address(),
        "vkGetFenceStatus" => sync::get_fence_status.address(),
        "vkWaitForFences" => sync::wait_for_fences.address(),
        "vkCreateSemaphore" => sync::create_semaphore.address(),
        "vkGetSemaphoreCounterValue" => sync::get_semaphore_counter_value.address(),
        "vkWaitSemaphores" => sync::wait_semaphores.address(),
        "vkSignalSemaphore" => sync::signal_semaphore.address(),
        "vkCreateEvent" => sync::create_event.address(),
        "vkGetEventStatus" => sync::get_event_status.address(),
        "vkSetEvent" => sync::set_event.address(),
        "vkResetEvent" => sync::reset_event.address(),
        "vkCreateQueryPool" => query::create_query_pool.address(),
        "vkResetQueryPool" => query::reset_query_pool.address(),
        "vkGetQueryPoolResults" => query::get_query_pool_results.address(),
        "vkCreateShaderModule" => module::create_shader_module.address(),
        "vkCreateComputePipelines" => pipeline::create_compute_pipelines.address(),
        "vkGetPipelineCacheData" => pipeline::get_pipeline_cache_data.address(),
        "vkCreatePipelineCache" => pipeline::create_empty.address(),
        "vkCreateDescriptorSetLayout" => layout::create_descriptor_set_layout.address(),
        "vkGetDescriptorSetLayoutSupport" => layout::get_descriptor_set_layout_support.address(),
        "vkCreatePipelineLayout" => layout::create_pipeline_layout.address(),
        "vkCreateDescriptorPool" => descriptor::create_descriptor_pool.address(),
        "vkAllocateDescriptorSets" => descriptor::allocate_descriptor_sets.address(),
        "vkFreeDescriptorSets" => pool::free::<Set>.address(),
        "vkResetDescriptorPool" => pool::free_all::<Set>.address(),
        "vkUpdateDescriptorSets" => update::update_descriptor_sets.address(),
        "vkCreateDescriptorUpdateTemplate" => update::create_descriptor_update_template.address(),
        "vkUpdateDescriptorSetWithTemplate" => update::update_descriptor_set_with_template.address(),
        "vkCreateCommandPool" => command::create_command_pool.address(),
        "vkResetCommandPool" => command::reset_command_pool.address(),
        "vkAllocateCommandBuffers" => command::allocate_command_buffers.address(),
        "vkBeginCommandBuffer" => command::begin_command_buffer.address(),
        "vkEndCommandBuffer" => command::end_command_buffer.address(),
        "vkResetCommandBuffer" => command::reset_command_buffer.address(),
        "vkCmdExecuteCommands" => command::cmd_execute_commands.address(),
        "vkFreeCommandBuffers" => pool::free::<CommandBuffer>.address(),
        "vkCmdBindPipeline" => dispatch::cmd_bind_pipeline.address(),
        "vkCmdBindDescriptorSets" => dispatch::cmd_bind_descriptor_sets.address(),
        "vkCmdPushDescriptorSet" => dispatch::cmd_push_descriptor_set.address(),
        "vkCmdPushDescriptorSetWithTemplate" => dispatch::cmd_push_descriptor_set_with_template.address(),
        "vkCmdPushConstants" => dispatch::cmd_push_constants.address(),
        "vkCmdDispatch" => dispatch::cmd_dispatch.address(),
        "vkCmdDispatchBase" => dispatch::cmd_dispatch_base.address(),
        "vkCmdDispatchIndirect" => dispatch::cmd_dispatch_indirect.address(),
        "vkCmdCopyBuffer" => transfer::cmd_copy_buffer.address(),
        "vkCmdCopyBuffer2" => transfer::cmd_copy_buffer2.address(),
        "vkCmdFillBuffer" => transfer::cmd_fill_buffer.address(),
        "vkCmdUpdateBuffer" => transfer::cmd_update_buffer.address(),
        "vkCmdCopyImage" => command::image::cmd_copy_image.address(),
        "vkCmdCopyImage2" => command::image::cmd_copy_image2.address(),
        "vkCmdCopyBufferToImage" => command::image::cmd_copy_buffer_to_image.address(),
        "vkCmdCopyBufferToImage2" => command::image::cmd_copy_buffer_to_image2.address(),
        "vkCmdCopyImageToBuffer" => command::image::cmd_copy_image_to_buffer.address(),
        "vkCmdCopyImageToBuffer2" => command::image::cmd_copy_image_to_buffer2.address(),
        "vkCmdClearColorImage" => command::image::cmd_clear_color_image.address(),
        "vkCmdClearDepthStencilImage" => command::image::cmd_clear_depth_stencil_image.address(),
        "vkCreateRenderPass" => render_pass::create_render_pass.address(),
        "vkCreateRenderPass2" => render_pass::create_render_pass2.address(),
        "vkCreateFramebuffer" => render_pass::create_framebuffer.address(),
        "vkGetRenderAreaGranularity" => render_pass::get_render_area_granularity.address(),
        "vkCmdBeginRenderPass" | "vkCmdBeginRenderPass2" => render_pass::cmd_begin_render_pass.address(),
        "vkCmdBeginRendering" => render_pass::cmd_begin_rendering.address(),
        // A pass that only clears may still set what only draws would use.
        "vkCmdSetViewport"
        | "vkCmdSetScissor"
        | "vkCmdNextSubpass"
        | "vkCmdNextSubpass2"
        | "vkCmdEndRenderPass"
        | "vkCmdEndRenderPass2"
        | "vkCmdEndRendering" => do_nothing.address(),
        "vkCmdBlitImage" => blit::cmd_blit_image.address(),
        "vkCmdBlitImage2" => blit::cmd_blit_image2.address(),
        "vkCmdPipelineBarrier" | "vkCmdPipelineBarrier2" => others::cmd_pipeline_barrier.address(),
        "vkCmdSetEvent" | "vkCmdSetEvent2" => others::cmd_set_event.address(),
        "vkCmdResetEvent" | "vkCmdResetEvent2" => others::cmd_reset_event.address(),
        "vkCmdWaitEvents" | "vkCmdWaitEvents2" => others::cmd_wait_events.address(),
        "vkCmdResetQueryPool" => others::cmd_reset_query_pool.address(),
        "vkCmdWriteTimestamp" => others::cmd_write_timestamp.address(),
        "vkCmdWriteTimestamp2" => others::cmd_write_timestamp2.address(),
        "vkCmdCopyQueryPoolResults" => others::cmd_copy_query_pool_results.address(),
        "vkCmdBeginDebugUtilsLabel" => others::cmd_begin_debug_utils_label.address(),
        "vkCmdEndDebugUtilsLabel" => others::cmd_end_debug_utils_label.address(),
        "vkDestroyInstance" => destroy_root::<Instance>.address(),
        "vkDestroyDevice" => destroy_root::<Device>.address(),
        "vkFreeMemory" => memory::free_memory.address(),
        "vkDestroyBuffer" => destroy::<memory::Buffer>.address(),
        "vkDestroyFence" | "vkDestroySemaphore" | "vkDestroyEvent" => destroy::<Signal>.address(),
        "vkDestroyQueryPool" => destroy::<query::QueryPool>.address(),
        "vkDestroyShaderModule" => destroy::<module::ShaderModule>.address(),
        "vkDestroyPipeline" => destroy::<pipeline::Pipeline>.address(),
        "vkDestroyPipelineCache" => destroy::<()>.address(),
        "vkDestroySampler" => destroy::<gpufs_texture::Sampler>.address(),
        "vkDestroyRenderPass" => destroy::<render_pass::RenderPass>.address(),
        "vkDestroyFramebuffer" => destroy::<render_pass::Framebuffer>.address(),
        "vkDestroyImage" => destroy::<image::Image>.address(),
        "vkDestroyImageView" | "vkDestroyBufferView" => destroy::<view::View>.address(),
        "vkDestroyPipelineLayout" => destroy::<layout::PipelineLayout>.address(),
        "vkDestroyDescriptorSetLayout" => destroy::<layout::SetLayout>.address(),
        "vkDestroyDescriptorPool" => destroy::<Pool<Set>>.address(),
        "vkDestroyDescriptorUpdateTemplate" => destroy::<update::Template>.address(),
        "vkDestroyCommandPool" => destroy::<Pool<CommandBuffer>>.address(),
        "vkDestroyPrivateDataSlot" => device::destroy_private_data_slot.address(),
        "vkFlushMappedMemoryRanges"
        | "vkInvalidateMappedMemoryRanges"
        | "vkMergePipelineCaches"
        | "vkTrimCommandPool"
        | "vkCmdSetDeviceMask"
        | "vkGetBufferOpaqueCaptureAddress"
        | "vkGetDeviceMemoryOpaqueCaptureAddress"
        | "vkSetDebugUtilsObjectTag"
        | "vkCmdInsertDebugUtilsLabel"
        | "vkQueueBeginDebugUtilsLabel"
        | "vkQueueEndDebugUtilsLabel"
        | "vkQueueInsertDebugUtilsLabel" => do_nothing.address(),
        // No such object can have been made.
        "vkDestroySamplerYcbcrConversion" | "vkDestroySwapchain" => do_nothing.address(),
        _ => return None,
    })
}
