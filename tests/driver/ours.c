/* What only our driver promises: its failures, its findings and its system calls. These break Vulkan's rules on purpose. */

#include "support.h"

CASE(too_much_memory) {
    VkPhysicalDeviceMemoryProperties all;
    vkGetPhysicalDeviceMemoryProperties(physical, &all);
    VkDeviceMemory first, second;
    VkDeviceSize most = all.memoryHeaps[0].size / 8 * 5;
    for (int round = 0; round < 2; round++) {
        OK(try_memory(most, 0, &first));
        CHECK(round || try_memory(most, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT, &second) == VK_ERROR_OUT_OF_DEVICE_MEMORY);
        vkFreeMemory(device, first, NULL);
    }
}

CASE(past_a_servers_limit) {
    VkDeviceMemory memory;
    VkPhysicalDeviceMemoryProperties all;
    vkGetPhysicalDeviceMemoryProperties(physical, &all);
    /* The heap is the whole limit, of which the queues have taken a little. */
    CHECK(all.memoryHeaps[0].size == 64 << 20 && try_memory(64 << 20, 0, &memory) == VK_ERROR_OUT_OF_DEVICE_MEMORY);
    new_buffer(1);
}

CASE(a_refused_shader) {
    Job job = new_job("step.spv", new_buffer(1).handle);
    VkComputePipelineCreateInfo infos[] = {pipeline_info("picture.spv", job.layout), job.info};
    VkPipeline pipelines[2];
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 2, infos, NULL, pipelines) == VK_ERROR_UNKNOWN);
    CHECK(!pipelines[0] && OWN(vkDestroyPipeline, pipelines[1]));
}

CASE(a_refused_shader_after_many) {
    Job job = new_job("step.spv", new_buffer(1).handle);
    for (int index = 0; index < 100; index++) new_pipeline(job.info);
    a_refused_shader();
}

CASE(a_feature_that_it_lacks) {
    VkDevice other;
    VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.geometryShader = VK_TRUE}};
    CHECK(vkCreateDevice(physical, &info, NULL, &other) == VK_ERROR_FEATURE_NOT_PRESENT);
}

CASE(a_compressed_image) {
    VkFormatProperties features;
    vkGetPhysicalDeviceFormatProperties(physical, VK_FORMAT_BC7_UNORM_BLOCK, &features);
    VkImage image;
    VkImageCreateInfo info = {TYPE(IMAGE_CREATE_INFO), .format = VK_FORMAT_BC7_UNORM_BLOCK};
    CHECK(!features.optimalTilingFeatures && vkCreateImage(device, &info, NULL, &image) < 0);
}

CASE(graphics) {
    VkPipeline pipeline;
    VkGraphicsPipelineCreateInfo info = {TYPE(GRAPHICS_PIPELINE_CREATE_INFO)};
    for (int round = 0; round < 2; round++) CHECK(vkCreateGraphicsPipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline) < 0);
    VkCommandBuffer commands = begin();
    vkCmdDraw(commands, 3, 1, 0, 0);
    CHECK(vkEndCommandBuffer(commands) < 0);
}

/* Each name on standard input must be a command. */
CASE(commands_exist) {
    for (char name[100]; scanf("%99s", name) == 1;)
        if (!vkGetDeviceProcAddr(device, name)) puts(name);
}

static void *await_for_ever(void *semaphore) { return (void *)(intptr_t)await(semaphore, 1, UINT64_MAX); }

/* The test kills the server when it has read the line. */
CASE(a_dead_server) {
    Job job = new_job("endless.spv", new_buffer(1).handle);
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(job.info), &job, 0);
    vkCmdDispatch(commands, 1, 1, 1);
    end(commands);
    VkFence fence = new_fence(0);
    pthread_t waiter;
    void *outcome;
    CHECK(!pthread_create(&waiter, NULL, await_for_ever, new_semaphore(VK_SEMAPHORE_TYPE_TIMELINE, 0)));
    OK(submit(queues[0], commands, fence));
    puts("running"), fflush(stdout);
    CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX) == VK_ERROR_DEVICE_LOST);
    CHECK(!pthread_join(waiter, &outcome) && (intptr_t)outcome == VK_ERROR_DEVICE_LOST);
    CHECK(submit(queues[1], commands, VK_NULL_HANDLE) == VK_ERROR_DEVICE_LOST && vkDeviceWaitIdle(device) == VK_ERROR_DEVICE_LOST);
}

CASE(memory_that_was_freed) {
    VkDeviceMemory memory;
    OK(try_memory(256, 0, &memory));
    VkBuffer buffer = unowned_buffer_in(memory, 0, 256);
    VkCommandBuffer commands = begin();
    vkCmdFillBuffer(commands, OWN(vkDestroyBuffer, buffer), 0, 256, 1);
    end(commands);
    vkFreeMemory(device, memory, NULL);
    VkResult submitted = submit(queues[0], commands, VK_NULL_HANDLE);
    CHECK(submitted == VK_SUCCESS || submitted == VK_ERROR_DEVICE_LOST);
    CHECK(vkQueueWaitIdle(queues[0]) == VK_ERROR_DEVICE_LOST);
}

static void dispatch_labelled(const char *path, uint32_t z) {
    Buffer out = new_buffer(64);
    Job job = new_job(path, out.handle);
    VkPipeline pipeline = new_pipeline(job.info);
    OK(DEVICE_FUNCTION(vkSetDebugUtilsObjectNameEXT)(device, &(VkDebugUtilsObjectNameInfoEXT){TYPE(DEBUG_UTILS_OBJECT_NAME_INFO_EXT),
        .objectType = VK_OBJECT_TYPE_PIPELINE, .objectHandle = (uint64_t)pipeline, .pObjectName = "the\npipeline"}));
    VkCommandBuffer commands = begin();
    DEVICE_FUNCTION(vkCmdBeginDebugUtilsLabelEXT)(commands, &(VkDebugUtilsLabelEXT){TYPE(DEBUG_UTILS_LABEL_EXT), .pLabelName = "the pass"});
    bind(commands, pipeline, &job, 1);
    for (int round = 0; round < 2; round++) vkCmdDispatch(commands, 1, 1, z), barrier(commands);
    DEVICE_FUNCTION(vkCmdEndDebugUtilsLabelEXT)(commands);
    vkCmdFillBuffer(commands, out.handle, 252, 4, 9);
    finish(commands);
    CHECK(out.words[63] == 9);
}

CASE(a_race) { dispatch_labelled("step.spv", 2); }

CASE(a_stray_write) { dispatch_labelled("ids.spv", 2); }

CASE(many_workgroups) {
    Job job = new_job("step.spv", new_buffer(1).handle);
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(job.info), &job, 0);
    vkCmdDispatch(commands, 65536, 1, 1);
    finish(commands);
}

CASE(prints) {
    Job job = new_job("prints.spv", new_buffer(1).handle);
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(job.info), &job, 0);
    for (int round = 0; round < 3; round++) vkCmdDispatch(commands, 2, 1, 1), barrier(commands);
    finish(commands);
}

CASE(required_features) {
    VkPhysicalDeviceVulkan13Features newest = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES), .dynamicRendering = 1, .robustImageAccess = 1,
        .shaderTerminateInvocation = 1, .shaderDemoteToHelperInvocation = 1};
    VkPhysicalDeviceVulkan12Features newer = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), .pNext = &newest, .imagelessFramebuffer = 1,
        .separateDepthStencilLayouts = 1};
    VkPhysicalDeviceVulkan11Features features = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), .pNext = &newer, .multiview = 1};
    VkDeviceQueueCreateInfo queue = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = 1, .pQueuePriorities = (float[]){1}};
    VkDevice other;
    OK(vkCreateDevice(physical, &(VkDeviceCreateInfo){TYPE(DEVICE_CREATE_INFO), .pNext = &features, .queueCreateInfoCount = 1,
                                                      .pQueueCreateInfos = &queue}, NULL, &other));
    CHECK(vkGetDeviceProcAddr(other, "vkCmdBeginRendering") && !vkGetDeviceProcAddr(other, "vkCmdBeginRenderingKHR"));
    CHECK(!vkGetDeviceProcAddr(other, "vkGetPhysicalDeviceProperties"));
    vkDestroyDevice(other, NULL);
}

/* Run against a server that has room for one such allocation, and not for two. */
CASE(freed_memory_is_room_again) {
    VkDescriptorBindingFlags partial = VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT;
    VkDescriptorSetLayoutBindingFlagsCreateInfo flags = {TYPE(DESCRIPTOR_SET_LAYOUT_BINDING_FLAGS_CREATE_INFO), .bindingCount = 1,
                                                         .pBindingFlags = &partial};
    VkDescriptorSetLayout layout = new_set_layout(1, &(VkDescriptorSetLayoutBinding){0, STORAGE, 1, COMPUTE, NULL}, 0, &flags);
    Job job = {.layout = new_layout(1, &layout), .set = new_set(layout)};
    VkPipeline pipeline = new_pipeline(pipeline_info("step.spv", job.layout));
    for (int round = 0; round < 2; round++) {
        VkDeviceMemory memory;
        OK(try_memory(40 << 20, 0, &memory));
        VkBuffer buffer = unowned_buffer_in(memory, 0, 40 << 20);
        write_set(job.set, 0, 0, STORAGE, 1, &(VkDescriptorBufferInfo){buffer, 0, VK_WHOLE_SIZE});
        VkCommandBuffer commands = begin();
        bind(commands, pipeline, &job, 1);
        vkCmdDispatch(commands, 1, 1, 1);
        finish(commands);
        OK(vkQueueWaitIdle(queues[0]));
        vkDestroyBuffer(device, buffer, NULL);
        vkFreeMemory(device, memory, NULL);
    }
}

CASE(a_query_is_copied_after_a_timestamp_that_is_submitted_later) {
    VkQueryPool pool;
    OK(vkCreateQueryPool(device, &(VkQueryPoolCreateInfo){TYPE(QUERY_POOL_CREATE_INFO), .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                                          .queryCount = 1}, NULL, &pool));
    vkResetQueryPool(device, OWN(vkDestroyQueryPool, pool), 0, 1);
    Buffer out = new_buffer(4);
    VkSemaphore semaphore = new_semaphore(VK_SEMAPHORE_TYPE_TIMELINE, 0);
    VkCommandBuffer writes = begin(), copies = begin();
    vkCmdWriteTimestamp(writes, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, pool, 0);
    vkCmdCopyQueryPoolResults(copies, pool, 0, 1, out.handle, 0, 16, VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WITH_AVAILABILITY_BIT);
    end(writes), end(copies);
    OK(submit_between(queues[1], semaphore, 1, copies, semaphore, 2));
    OK(submit_between(queues[0], VK_NULL_HANDLE, 0, writes, semaphore, 1));
    OK(await(semaphore, 2, PATIENCE));
    CHECK((out.words[0] | out.words[1]) && out.words[2] == 1);
}

/* The test reads what lies between the two calls of `access` in a trace of this thread. */
CASE(busy) {
    Buffer flag = new_buffer(1);
    Job endless = new_job("endless.spv", flag.handle), job = new_job("step.spv", new_buffer(1).handle);
    VkPipeline pipeline = new_pipeline(job.info);
    VkSemaphore semaphore = new_semaphore(VK_SEMAPHORE_TYPE_TIMELINE, 0);
    VkCommandBuffer first = begin(), others[500];
    bind(first, new_pipeline(endless.info), &endless, 0);
    vkCmdFillBuffer(first, flag.handle, 0, 4, 0);
    vkCmdDispatch(first, 1, 1, 1);
    end(first);
    for (int round = 0; round < 500; round++) others[round] = begin();
    flag.words[0] = 7;
    OK(submit(queues[0], first, VK_NULL_HANDLE));
    while (*(volatile uint32_t *)flag.words) {}
    access("stretch: start", F_OK);
    for (uint64_t round = 0, value; round < 500; round++) {
        bind(others[round], pipeline, &job, 1);
        vkCmdDispatch(others[round], 1, 1, 1);
        end(others[round]);
        OK(submit_between(queues[0], VK_NULL_HANDLE, 0, others[round], semaphore, round + 1));
        OK(vkGetSemaphoreCounterValue(device, semaphore, &value));
    }
    access("stretch: end", F_OK);
    flag.words[0] = 1;
    OK(await(semaphore, 500, PATIENCE));
}

int main(int argc, char **argv) { return run_case(argc, argv); }

/* VkCooperativeMatrixPropertiesKHR, which is newer than Debian 12's headers and its loader. */
typedef struct {
    uint32_t type;
    void *next;
    uint32_t m, n, k, a, b, c, result, saturates, scope;
} MatrixShape;

CASE(matrix_shapes) {
    VkExtensionProperties offered[200];
    uint32_t count = 200, is_offered = 0;
    OK(vkEnumerateDeviceExtensionProperties(physical, NULL, &count, offered));
    while (count--) is_offered |= !strcmp(offered[count].extensionName, "VK_KHR_cooperative_matrix");
    if (!is_offered) return;
    typedef VkResult (*List)(VkPhysicalDevice, uint32_t *, MatrixShape *);
    List list = (List)vkGetInstanceProcAddr(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    MatrixShape shapes[64];
    for (count = 0; count < 64; count++) shapes[count] = (MatrixShape){.type = 1000506001};
    OK(list(physical, &count, shapes));
    for (MatrixShape *it = shapes; it < shapes + count; it++)
        printf("%u %u %u, %u %u %u %u, %u %u\n", it->m, it->n, it->k, it->a, it->b, it->c, it->result, it->saturates, it->scope);
}
