/* What Vulkan 1.3 promises of compute and transfer. Every case passes on lavapipe too. */

#include "support.h"

CASE(transfers_reach_just_their_ranges) {
    VkDeviceMemory own;
    OK(try_memory(1 << 20, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &own));
    (void)OWN(vkFreeMemory, own);
    VkBuffer parts[2];
    for (int index = 0; index < 2; index++) {
        parts[index] = unowned_buffer_in(own, index << 17, 70002);
        (void)OWN(vkDestroyBuffer, parts[index]);
    }
    Buffer out = new_buffer(20000);
    static uint32_t data[16384];
    for (uint32_t index = 0; index < 16384; index++) data[index] = 3 * index;
    VkCommandBuffer commands = begin();
    vkCmdFillBuffer(commands, parts[0], 0, VK_WHOLE_SIZE, 7);
    vkCmdFillBuffer(commands, parts[1], 0, VK_WHOLE_SIZE, 0x04030201);
    barrier(commands);
    vkCmdUpdateBuffer(commands, parts[0], 8, sizeof data, data);
    memset(data, 0, sizeof data);
    barrier(commands);
    vkCmdCopyBuffer(commands, parts[0], out.handle, 1, &(VkBufferCopy){0, 0, 70000});
    VkBufferCopy2 odd[] = {{TYPE(BUFFER_COPY_2), .srcOffset = 1, .dstOffset = 72000, .size = 2},
                           {TYPE(BUFFER_COPY_2), .srcOffset = 3, .dstOffset = 72003, .size = 1}};
    vkCmdCopyBuffer2(commands, &(VkCopyBufferInfo2){TYPE(COPY_BUFFER_INFO_2), .srcBuffer = parts[1], .dstBuffer = out.handle,
                                                    .regionCount = 2, .pRegions = odd});
    finish(commands);
    for (uint32_t index = 0; index < 17501; index++)
        CHECK(out.words[index] == (index - 2 < 16384 ? 3 * (index - 2) : index < 17500 ? 7 : 0));
    CHECK(out.words[18000] == 0x04000302);
}

CASE(constants_and_caches_make_pipelines) {
    Buffer out = new_buffer(64);
    Job job = new_job("constants.spv", out.handle);
    struct { uint32_t size; float scale; VkBool32 negates; uint32_t unknown; } values[] = {{8, 2.5f, 1, 9}, {2, 4, 0, 9}};
    VkSpecializationMapEntry entries[] = {{0, 0, 4}, {1, 4, 4}, {2, 8, 4}, {77, 12, 4}};
    VkSpecializationInfo given[] = {{4, entries, sizeof *values, &values[0]}, {4, entries, sizeof *values, &values[1]}};
    VkComputePipelineCreateInfo infos[] = {job.info, job.info, job.info};
    infos[0].stage.pSpecializationInfo = &given[0], infos[1].stage.pSpecializationInfo = &given[1];
    VkPipelineCache caches[2];
    VkPipeline pipelines[3];
    OK(vkCreatePipelineCache(device, &(VkPipelineCacheCreateInfo){TYPE(PIPELINE_CACHE_CREATE_INFO)}, NULL, &caches[0]));
    OK(vkCreateComputePipelines(device, OWN(vkDestroyPipelineCache, caches[0]), 3, infos, NULL, pipelines));

    size_t size;
    OK(vkGetPipelineCacheData(device, caches[0], &size, NULL));
    VkPipelineCacheHeaderVersionOne *header = malloc(size);
    OK(vkGetPipelineCacheData(device, caches[0], &size, header));
    CHECK(header->headerSize == 32 && header->vendorID == properties.vendorID && header->deviceID == properties.deviceID);
    CHECK(!memcmp(header->pipelineCacheUUID, properties.pipelineCacheUUID, VK_UUID_SIZE));
    OK(vkCreatePipelineCache(device, &(VkPipelineCacheCreateInfo){TYPE(PIPELINE_CACHE_CREATE_INFO), .initialDataSize = size,
                                                                  .pInitialData = header}, NULL, &caches[1]));
    OK(vkMergePipelineCaches(device, OWN(vkDestroyPipelineCache, caches[1]), 1, caches));
    free(header);

    VkCommandBuffer commands = begin();
    for (uint32_t index = 0; index < 3; index++) {
        bind(commands, OWN(vkDestroyPipeline, pipelines[index]), &job, 16 * index);
        vkCmdDispatch(commands, 1, 1, 1);
    }
    finish(commands);
    float *got = (float *)out.words;
    CHECK(got[7] == -20 && got[8] == 0 && got[17] == 8 && got[18] == 0 && got[32] == 1 && got[33] == 0);
}

CASE(a_module_may_have_several_entry_points) {
    Buffer out = new_buffer(1);
    Job job = new_job("entries.spv", out.handle);
    for (uint32_t index = 0; index < 2; index++) {
        job.info.stage.pName = index ? "the second" : "main";
        VkCommandBuffer commands = begin();
        bind(commands, new_pipeline(job.info), &job, 0);
        vkCmdDispatch(commands, 1, 1, 1);
        finish(commands);
        CHECK(out.words[0] == index + 1);
    }
}

/* sources.comp adds its array's three buffers and its uniform into the result. */
static const VkDescriptorSetLayoutBinding sources_bindings[] = {{5, STORAGE, 1, COMPUTE, NULL}, {2, STORAGE, 3, COMPUTE, NULL}};

static Buffer powers_of_two(void) {
    Buffer in = new_buffer(8 * 64);
    for (int index = 0; index < 8; index++) in.words[64 * index] = 1 << index;
    return in;
}

static void run_sources(VkPipelineLayout layout, VkCommandBuffer commands) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, new_pipeline(pipeline_info("sources.spv", layout)));
    vkCmdDispatch(commands, 1, 1, 1);
    barrier(commands);
}

CASE(dynamic_offsets_move_arrays_and_uniforms) {
    Buffer in = powers_of_two(), out = new_buffer(128);
    VkDescriptorType storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC, uniform = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;
    VkDescriptorSetLayout layouts[] = {
        new_set_layout(2, (VkDescriptorSetLayoutBinding[]){{5, storage, 1, COMPUTE, NULL}, {2, storage, 3, COMPUTE, NULL}}, 0, NULL),
        new_set_layout(1, &(VkDescriptorSetLayoutBinding){0, uniform, 1, COMPUTE, NULL}, 0, NULL)};
    VkPipelineLayout layout = new_layout(2, layouts);
    VkDescriptorSet sets[] = {new_set(layouts[0]), new_set(layouts[1])};
    VkDescriptorBufferInfo first = {in.handle, 0, 4}, second = {in.handle, 256, 4};
    write_set(sets[0], 2, 0, storage, 3, (VkDescriptorBufferInfo[]){first, second, first});
    write_set(sets[0], 5, 0, storage, 1, &(VkDescriptorBufferInfo){out.handle, 0, 4});
    write_set(sets[1], 0, 0, uniform, 1, &first);
    VkCommandBuffer commands = begin();
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 2, sets, 5, (uint32_t[]){0, 256, 1024, 256, 1792});
    run_sources(layout, commands);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, sets, 4, (uint32_t[]){256, 0, 0, 0});
    vkCmdDispatch(commands, 1, 1, 1);
    finish(commands);
    CHECK(out.words[64] == 1 + 4 + 16 + 128 && out.words[0] == 2 + 2 + 1 + 128);
}

CASE(templates_copies_and_inline_blocks_fill_sets) {
    Buffer in = powers_of_two(), out = new_buffer(1);
    VkDescriptorType block = VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK;
    VkDescriptorSetLayout layouts[] = {new_set_layout(2, sources_bindings, 0, NULL),
                                       new_set_layout(1, &(VkDescriptorSetLayoutBinding){0, block, 16, COMPUTE, NULL}, 0, NULL)};
    VkPipelineLayout layout = new_layout(2, layouts);
    VkDescriptorSet draft = new_set(layouts[0]), sets[] = {new_set(layouts[0]), new_set(layouts[1])};
    struct { char padding[24]; VkDescriptorBufferInfo info; } data[] = {
        {.info = {in.handle, 256, 4}}, {.info = {in.handle, 512, 4}}, {.info = {in.handle, 768, 4}}, {.info = {out.handle, 0, 4}}};
    VkDescriptorUpdateTemplateEntry entries[] = {{2, 0, 3, STORAGE, 24, sizeof *data}, {5, 0, 1, STORAGE, 24 + 3 * sizeof *data, 0}};
    VkDescriptorUpdateTemplate template;
    OK(vkCreateDescriptorUpdateTemplate(device, &(VkDescriptorUpdateTemplateCreateInfo){TYPE(DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO),
        .descriptorUpdateEntryCount = 2, .pDescriptorUpdateEntries = entries, .descriptorSetLayout = layouts[0]}, NULL, &template));
    vkUpdateDescriptorSetWithTemplate(device, draft, OWN(vkDestroyDescriptorUpdateTemplate, template), data);
    VkWriteDescriptorSetInlineUniformBlock bytes = {TYPE(WRITE_DESCRIPTOR_SET_INLINE_UNIFORM_BLOCK), .dataSize = 16,
                                                    .pData = (uint32_t[]){1000, 0, 0, 0}};
    VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET), .pNext = &bytes, .dstSet = sets[1], .descriptorCount = 16, .descriptorType = block};
    VkCopyDescriptorSet copy = {TYPE(COPY_DESCRIPTOR_SET), .srcSet = draft, .srcBinding = 2, .dstSet = sets[0], .dstBinding = 2, .descriptorCount = 3};
    VkCopyDescriptorSet copies[] = {copy, copy};
    copies[1].srcBinding = copies[1].dstBinding = 5, copies[1].descriptorCount = 1;
    vkUpdateDescriptorSets(device, 1, &write, 2, copies);
    write_set(sets[0], 2, 1, STORAGE, 1, &(VkDescriptorBufferInfo){in.handle, 1536, 4});
    VkCommandBuffer commands = begin();
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 2, sets, 0, NULL);
    run_sources(layout, commands);
    finish(commands);
    CHECK(out.words[0] == 2 + 64 + 8 + 1000);
}

CASE(pushed_descriptors_are_kept_until_they_are_replaced) {
    Buffer in = powers_of_two(), out = new_buffer(128);
    VkDescriptorType uniform = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC;
    VkDescriptorSetLayout layouts[] = {new_set_layout(2, sources_bindings, VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT_KHR, NULL),
                                       new_set_layout(1, &(VkDescriptorSetLayoutBinding){0, uniform, 1, COMPUTE, NULL}, 0, NULL)};
    VkPipelineLayout layout = new_layout(2, layouts);
    VkDescriptorSet set = new_set(layouts[1]);
    write_set(set, 0, 0, uniform, 1, &(VkDescriptorBufferInfo){in.handle, 1792, 4});
    VkDescriptorBufferInfo infos[] = {{in.handle, 0, 4}, {in.handle, 256, 4}, {in.handle, 512, 4}, {out.handle, 0, 4}};
    VkWriteDescriptorSet writes[] = {
        {TYPE(WRITE_DESCRIPTOR_SET), .dstBinding = 5, .descriptorCount = 1, .descriptorType = STORAGE, .pBufferInfo = &infos[3]},
        {TYPE(WRITE_DESCRIPTOR_SET), .dstBinding = 2, .descriptorCount = 3, .descriptorType = STORAGE, .pBufferInfo = infos}};
    VkCommandBuffer commands = begin();
    DEVICE_FUNCTION(vkCmdPushDescriptorSetKHR)(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 2, writes);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 1, 1, &set, 1, &(uint32_t){0});
    run_sources(layout, commands);
    infos[3].offset = 256;
    DEVICE_FUNCTION(vkCmdPushDescriptorSetKHR)(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, writes);
    vkCmdDispatch(commands, 1, 1, 1);
    finish(commands);
    CHECK(out.words[0] == 135 && out.words[64] == 135);
}

CASE(descriptors_may_change_after_they_are_bound) {
    Buffer outs[] = {new_buffer(4), new_buffer(4)};
    VkDescriptorBindingFlags flags = VK_DESCRIPTOR_BINDING_UPDATE_AFTER_BIND_BIT | VK_DESCRIPTOR_BINDING_PARTIALLY_BOUND_BIT;
    VkDescriptorSetLayoutBindingFlagsCreateInfo late = {TYPE(DESCRIPTOR_SET_LAYOUT_BINDING_FLAGS_CREATE_INFO), .bindingCount = 1, .pBindingFlags = &flags};
    VkDescriptorSetLayout set_layout = new_set_layout(1, &(VkDescriptorSetLayoutBinding){0, STORAGE, 3, COMPUTE, NULL},
                                                      VK_DESCRIPTOR_SET_LAYOUT_CREATE_UPDATE_AFTER_BIND_POOL_BIT, &late);
    Job job = {.layout = new_layout(1, &set_layout), .set = new_set(set_layout)};
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(pipeline_info("chosen.spv", job.layout)), &job, 1);
    vkCmdDispatch(commands, 1, 1, 1);
    end(commands);

    /* Of the two that the shader does not choose, one is never written and one is stale. */
    VkDeviceMemory memory;
    OK(try_memory(256, 0, &memory));
    VkBuffer gone = unowned_buffer_in(memory, 0, 16);
    write_set(job.set, 0, 2, STORAGE, 1, &(VkDescriptorBufferInfo){gone, 0, VK_WHOLE_SIZE});
    vkDestroyBuffer(device, gone, NULL);
    vkFreeMemory(device, memory, NULL);
    for (int round = 0; round < 3; round++) {
        write_set(job.set, 0, 1, STORAGE, 1, &(VkDescriptorBufferInfo){outs[round % 2].handle, 0, VK_WHOLE_SIZE});
        run(commands);
    }
    CHECK(outs[0].words[0] == 2 && outs[1].words[0] == 1);
}

CASE(secondary_command_buffers_run_in_place) {
    Buffer out = new_buffer(4);
    Job job = new_job("step.spv", out.handle);
    VkPipeline step = new_pipeline(job.info);
    VkCommandBuffer secondary = begin_in(command_pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY), commands = begin();
    bind(secondary, step, &job, 2);
    vkCmdDispatch(secondary, 1, 1, 1);
    end(secondary);
    for (uint32_t digit = 1; digit <= 3; digit += 2) {
        bind(commands, step, &job, digit);
        vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
        vkCmdExecuteCommands(commands, 1, &secondary);
    }
    finish(commands);
    run(commands);
    CHECK(out.words[0] == 12321232);
    OK(vkResetCommandPool(device, command_pool, 0));
    OK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
    finish(commands);
    CHECK(out.words[0] == 12321232);
    vkFreeCommandBuffers(device, command_pool, 2, (VkCommandBuffer[]){commands, secondary});
}

CASE(a_few_of_many_pipelines_run) {
    Buffer out = new_buffer(4);
    Job job = new_job("step.spv", out.handle);
    VkPipeline steps[100];
    for (int index = 0; index < 100; index++) steps[index] = new_pipeline(job.info);
    out.words[1] = out.words[2] = out.words[3] = 1;
    VkCommandBuffer secondary = begin_in(command_pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY), commands = begin();
    bind(secondary, steps[97], &job, 5);
    vkCmdDispatch(secondary, 1, 1, 1);
    end(secondary);
    for (uint32_t digit = 1; digit <= 4; digit++) {
        bind(commands, steps[(int[]){99, 0, 98, 99}[digit - 1]], &job, digit);
        digit % 2 ? vkCmdDispatchIndirect(commands, out.handle, 4) : vkCmdDispatch(commands, 1, 1, 1);
        barrier(commands);
    }
    vkCmdExecuteCommands(commands, 1, &secondary);
    finish(commands);
    CHECK(out.words[0] == 12345);
}

CASE(grids_may_be_based_indirect_or_empty) {
    Buffer out = new_buffer(512), counts = new_buffer(8);
    Job job = new_job("ids.spv", out.handle);
    job.info.flags = VK_PIPELINE_CREATE_DISPATCH_BASE_BIT;
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(job.info), &job, 0);
    vkCmdDispatchBase(commands, 2, 3, 4, 2, 1, 1);
    vkCmdDispatch(commands, 5, 0, 1);
    vkCmdDispatchIndirect(commands, counts.handle, 0);
    vkCmdUpdateBuffer(commands, counts.handle, 16, 12, (uint32_t[]){1, 2, 1});
    barrier(commands);
    vkCmdDispatchIndirect(commands, counts.handle, 16);
    finish(commands);
    for (uint32_t index = 0; index < 512; index++) {
        uint32_t x = index % 8, y = index / 8 % 8, z = index / 64;
        uint32_t group = x / 2 + 10 * y + 100 * z, is_based = x >= 4 && y == 3 && z == 4;
        CHECK(out.words[index] == (is_based || (x < 2 && y < 2 && z == 0) ? 1000 + group : 0));
    }
}

CASE(addresses_reach_buffers_that_are_not_bound) {
    Buffer list = new_buffer(4), target = new_buffer(64);
    VkDeviceAddress addresses[2];
    for (int index = 0; index < 2; index++)
        addresses[index] = vkGetBufferDeviceAddress(device, &(VkBufferDeviceAddressInfo){TYPE(BUFFER_DEVICE_ADDRESS_INFO),
                                                                                         .buffer = (index ? target : list).handle});
    addresses[1] += 16;
    memcpy(list.words, &addresses[1], 8);
    VkPipelineLayout layout = new_layout(0, NULL);
    VkCommandBuffer commands = begin();
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, new_pipeline(pipeline_info("pointers.spv", layout)));
    vkCmdPushConstants(commands, layout, COMPUTE, 8, 8, addresses);
    vkCmdPushConstants(commands, layout, COMPUTE, 0, 4, &(uint32_t){50});
    vkCmdDispatch(commands, 1, 1, 1);
    finish(commands);
    CHECK(target.words[3] == 0 && target.words[4] == 50 && target.words[11] == 57 && target.words[12] == 0);
}

CASE(a_subgroup_has_the_size_that_is_asked_for) {
    VkPhysicalDeviceVulkan13Properties sizes = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES)};
    vkGetPhysicalDeviceProperties2(physical, &(VkPhysicalDeviceProperties2){TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &sizes});
    Buffer out = new_buffer(2);
    Job job = new_job("subgroup.spv", out.handle);
    CHECK(sizes.minSubgroupSize > 0 && sizes.minSubgroupSize <= sizes.maxSubgroupSize);
    for (uint32_t size = sizes.minSubgroupSize; size <= sizes.maxSubgroupSize; size *= 2) {
        VkPipelineShaderStageRequiredSubgroupSizeCreateInfo required = {TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO),
                                                                        .requiredSubgroupSize = size};
        job.info.stage.pNext = &required, job.info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
        VkCommandBuffer commands = begin();
        bind(commands, new_pipeline(job.info), &job, 0);
        vkCmdDispatch(commands, 1, 1, 1);
        finish(commands);
        CHECK(out.words[0] == size && out.words[1] == size);
    }
}

CASE(robust_access_stays_in_its_binding) {
    Buffer out = new_buffer(512);
    Job job = new_job("ids.spv", out.handle);
    write_set(job.set, 0, 0, STORAGE, 1, &(VkDescriptorBufferInfo){out.handle, 0, 256});
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(job.info), &job, 0);
    vkCmdDispatch(commands, 4, 8, 8);
    finish(commands);
    for (uint32_t index = 0; index < 512; index++) CHECK((out.words[index] != 0) == (index < 64));
}

static VkCommandBuffer step_of(Buffer out, uint32_t digit, uint32_t idle_dispatches) {
    Job job = new_job("step.spv", out.handle);
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(job.info), &job, 0);
    for (uint32_t index = 0; index < idle_dispatches; index++) vkCmdDispatch(commands, 1, 1, 1);
    vkCmdPushConstants(commands, job.layout, COMPUTE, 0, 4, &digit);
    vkCmdDispatch(commands, 1, 1, 1);
    end(commands);
    return commands;
}

CASE(fences_are_waited_for_together_or_singly) {
    VkFence fences[200];
    for (int index = 0; index < 200; index++) fences[index] = new_fence(index == 1 ? VK_FENCE_CREATE_SIGNALED_BIT : 0);
    CHECK(vkGetFenceStatus(device, fences[0]) == VK_NOT_READY && vkGetFenceStatus(device, fences[1]) == VK_SUCCESS);
    CHECK(vkWaitForFences(device, 2, fences, VK_TRUE, 0) == VK_TIMEOUT && vkWaitForFences(device, 2, fences, VK_TRUE, 2000000) == VK_TIMEOUT);
    OK(vkWaitForFences(device, 2, fences, VK_FALSE, 0));
    OK(vkResetFences(device, 1, &fences[1]));
    Buffer out = new_buffer(1);
    OK(submit(queues[0], step_of(out, 4, 100), fences[199]));
    OK(vkWaitForFences(device, 200, fences, VK_FALSE, UINT64_MAX));
    OK(vkWaitForFences(device, 1, &fences[199], VK_TRUE, 0));
    CHECK(out.words[0] == 4);
    OK(vkQueueSubmit(queues[1], 0, NULL, fences[0]));
    while (vkGetFenceStatus(device, fences[0]) == VK_NOT_READY) {}
}

CASE(binary_semaphores_order_two_queues_again_and_again) {
    Buffer out = new_buffer(1);
    VkCommandBuffer steps[] = {step_of(out, 1, 50), step_of(out, 2, 0)};
    VkSemaphore turns[] = {new_semaphore(VK_SEMAPHORE_TYPE_BINARY, 0), new_semaphore(VK_SEMAPHORE_TYPE_BINARY, 0)};
    for (int turn = 0; turn < 6; turn++) {
        VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
        OK(vkQueueSubmit(queues[turn % 2], 1, &(VkSubmitInfo){TYPE(SUBMIT_INFO), .waitSemaphoreCount = turn > 0,
            .pWaitSemaphores = &turns[turn % 2], .pWaitDstStageMask = &stage, .commandBufferCount = 1, .pCommandBuffers = &steps[turn % 2],
            .signalSemaphoreCount = 1, .pSignalSemaphores = &turns[1 - turn % 2]}, VK_NULL_HANDLE));
    }
    OK(vkDeviceWaitIdle(device));
    CHECK(out.words[0] == 121212);
}

CASE(a_wait_may_come_before_its_signal) {
    /* The values pass 2^63, and the waiting work is more than a ring holds. `check` takes one dispatch at a time anyway. */
    uint32_t idle_dispatches = strstr(properties.deviceName, "check") ? 200 : 20000;
    uint64_t start = (UINT64_C(1) << 63) - 2, value;
    Buffer out = new_buffer(1);
    VkSemaphore timeline = new_semaphore(VK_SEMAPHORE_TYPE_TIMELINE, start);
    VkCommandBuffer first = step_of(out, 1, 0), second = step_of(out, 2, idle_dispatches);
    int has_two = queues[0] != queues[1];
    if (!has_two) OK(submit_between(queues[1], timeline, start + 1, first, timeline, start + 2));
    OK(submit_between(queues[0], timeline, start + 2, second, timeline, start + 5));
    if (has_two) OK(submit_between(queues[1], timeline, start + 1, first, timeline, start + 2));
    CHECK(await(timeline, start + 1, 5000000) == VK_TIMEOUT && out.words[0] == 0);
    signal_from_host(timeline, start + 1);
    OK(await(timeline, start + 4, PATIENCE));
    OK(vkGetSemaphoreCounterValue(device, timeline, &value));
    CHECK(value == start + 5 && out.words[0] == 12);
    OK(vkDeviceWaitIdle(device));
}

CASE(events_pass_between_the_host_and_a_queue) {
    VkEvent events[2];
    for (int index = 0; index < 2; index++) {
        OK(vkCreateEvent(device, &(VkEventCreateInfo){TYPE(EVENT_CREATE_INFO)}, NULL, &events[index]));
        CHECK(vkGetEventStatus(device, OWN(vkDestroyEvent, events[index])) == VK_EVENT_RESET);
    }
    OK(vkSetEvent(device, events[0]));
    VkCommandBuffer commands = begin();
    vkCmdWaitEvents(commands, 1, events, VK_PIPELINE_STAGE_HOST_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, NULL, 0, NULL, 0, NULL);
    VkDependencyInfo nothing = {TYPE(DEPENDENCY_INFO)};
    vkCmdSetEvent2(commands, events[1], &nothing);
    vkCmdWaitEvents2(commands, 1, &events[1], &nothing);
    barrier(commands);
    vkCmdResetEvent(commands, events[0], VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    finish(commands);
    CHECK(vkGetEventStatus(device, events[0]) == VK_EVENT_RESET && vkGetEventStatus(device, events[1]) == VK_EVENT_SET);
    OK(vkResetEvent(device, events[1]));
    CHECK(vkGetEventStatus(device, events[1]) == VK_EVENT_RESET);
}

CASE(timestamps_rise_and_say_when_they_are_there) {
    VkQueryPool pool;
    OK(vkCreateQueryPool(device, &(VkQueryPoolCreateInfo){TYPE(QUERY_POOL_CREATE_INFO), .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                                          .queryCount = 3}, NULL, &pool));
    vkResetQueryPool(device, OWN(vkDestroyQueryPool, pool), 0, 3);
    Buffer out = new_buffer(16);
    VkQueryResultFlags wide = VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WITH_AVAILABILITY_BIT;
    VkCommandBuffer commands = begin();
    vkCmdResetQueryPool(commands, pool, 0, 2);
    vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, pool, 0);
    vkCmdFillBuffer(commands, new_buffer(1 << 20).handle, 0, VK_WHOLE_SIZE, 1);
    vkCmdWriteTimestamp2(commands, VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT, pool, 1);
    vkCmdCopyQueryPoolResults(commands, pool, 0, 2, out.handle, 0, 16, wide | VK_QUERY_RESULT_WAIT_BIT);
    end(commands);
    OK(submit(queues[0], commands, VK_NULL_HANDLE));
    uint64_t times[6] = {[4] = 99, [5] = 99};
    uint32_t narrow;
    OK(vkGetQueryPoolResults(device, pool, 0, 2, 32, times, 16, wide | VK_QUERY_RESULT_WAIT_BIT));
    OK(vkQueueWaitIdle(queues[0]));
    CHECK(times[0] < times[2] && times[1] && times[3] && !memcmp(times, out.words, 32));
    CHECK(vkGetQueryPoolResults(device, pool, 2, 1, 16, &times[4], 16, wide) == VK_NOT_READY && times[4] == 99 && times[5] == 0);
    OK(vkGetQueryPoolResults(device, pool, 1, 1, 4, &narrow, 4, 0));
    CHECK(narrow == (uint32_t)times[2] || narrow == UINT32_MAX);
}

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};

static void *count_up(void *argument) {
    Job *job = argument;
    int index = (intptr_t)job->set / 64 % 2 && queues[0] != queues[1];
    VkPipeline pipeline = new_pipeline(job->info);
    VkCommandPool pool = new_command_pool();
    VkFence fence = new_fence(0);
    for (uint32_t digit = 1; digit <= 200; digit++) {
        VkCommandBuffer commands = begin_in(pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY);
        bind(commands, pipeline, job, digit);
        vkCmdDispatch(commands, 1, 1, 1);
        end(commands);
        pthread_mutex_lock(&locks[index]);
        OK(submit(queues[index], commands, fence));
        pthread_mutex_unlock(&locks[index]);
        OK(vkWaitForFences(device, 1, &fence, VK_TRUE, PATIENCE));
        OK(vkResetFences(device, 1, &fence));
        vkFreeCommandBuffers(device, pool, 1, &commands);
    }
    return NULL;
}

CASE(threads_compile_record_and_wait_at_once) {
    Buffer outs[4];
    Job jobs[4];
    pthread_t threads[4];
    uint32_t expected = 0;
    for (int index = 0; index < 4; index++) jobs[index] = new_job("step.spv", (outs[index] = new_buffer(1)).handle);
    for (int index = 0; index < 4; index++) CHECK(!pthread_create(&threads[index], NULL, count_up, &jobs[index]));
    for (uint32_t digit = 1; digit <= 200; digit++) expected = 10 * expected + digit;
    for (int index = 0; index < 4; index++) CHECK(!pthread_join(threads[index], NULL) && outs[index].words[0] == expected);
}

CASE(objects_carry_private_data) {
    VkPrivateDataSlot slot;
    OK(vkCreatePrivateDataSlot(device, &(VkPrivateDataSlotCreateInfo){TYPE(PRIVATE_DATA_SLOT_CREATE_INFO)}, NULL, &slot));
    uint64_t first = (uint64_t)new_fence(0), second = (uint64_t)new_fence(0), data;
    OK(vkSetPrivateData(device, VK_OBJECT_TYPE_FENCE, first, slot, 42));
    vkGetPrivateData(device, VK_OBJECT_TYPE_FENCE, first, slot, &data);
    CHECK(data == 42);
    vkGetPrivateData(device, VK_OBJECT_TYPE_FENCE, second, slot, &data);
    CHECK(data == 0);

    /* A new object has none, even with the handle of one that had. */
    for (int round = 0; round < 4; round++) {
        VkEvent event;
        OK(vkCreateEvent(device, &(VkEventCreateInfo){TYPE(EVENT_CREATE_INFO)}, NULL, &event));
        vkGetPrivateData(device, VK_OBJECT_TYPE_EVENT, (uint64_t)event, slot, &data);
        CHECK(data == 0);
        OK(vkSetPrivateData(device, VK_OBJECT_TYPE_EVENT, (uint64_t)event, slot, 7));
        vkDestroyEvent(device, event, NULL);
    }
    vkDestroyPrivateDataSlot(device, slot, NULL);
}

int main(int argc, char **argv) { return run_case(argc, argv); }
