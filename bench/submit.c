/* Times a submit of one empty dispatch and the wait for its fence, on the loader's first device. Usage: submit EMPTY.spv */

#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <vulkan/vulkan.h>

#define OK(call) ((call) >= 0 ? (void)0 : (fprintf(stderr, "%s failed\n", #call), exit(1)))
#define INFO(Name, NAME, ...) (&(Vk##Name){.sType = VK_STRUCTURE_TYPE_##NAME, __VA_ARGS__})
enum { ROUNDS = 20001 };

static double microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b) { return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b); }

int main(int argc, char **argv) {
    static uint32_t code[1024];
    static double times[ROUNDS];
    FILE *file = argc == 2 ? fopen(argv[1], "rb") : NULL;
    if (!file) return fputs("usage: submit EMPTY.spv\n", stderr), 2;
    size_t size = fread(code, 1, sizeof code, file);

    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    OK(vkCreateInstance(INFO(InstanceCreateInfo, INSTANCE_CREATE_INFO), NULL, &instance));
    OK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical));
    VkDeviceQueueCreateInfo *one = INFO(DeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1});
    OK(vkCreateDevice(physical, INFO(DeviceCreateInfo, DEVICE_CREATE_INFO, .queueCreateInfoCount = 1, .pQueueCreateInfos = one), NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queue);

    VkComputePipelineCreateInfo *info = INFO(ComputePipelineCreateInfo, COMPUTE_PIPELINE_CREATE_INFO,
        .stage = *INFO(PipelineShaderStageCreateInfo, PIPELINE_SHADER_STAGE_CREATE_INFO, .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main"));
    VkPipeline pipeline;
    OK(vkCreateShaderModule(device, INFO(ShaderModuleCreateInfo, SHADER_MODULE_CREATE_INFO, .codeSize = size, .pCode = code), NULL, &info->stage.module));
    OK(vkCreatePipelineLayout(device, INFO(PipelineLayoutCreateInfo, PIPELINE_LAYOUT_CREATE_INFO), NULL, &info->layout));
    OK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, info, NULL, &pipeline));

    VkCommandBufferAllocateInfo *wanted = INFO(CommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, .commandBufferCount = 1);
    VkCommandBuffer commands;
    VkFence fence;
    OK(vkCreateCommandPool(device, INFO(CommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO), NULL, &wanted->commandPool));
    OK(vkAllocateCommandBuffers(device, wanted, &commands));
    OK(vkCreateFence(device, INFO(FenceCreateInfo, FENCE_CREATE_INFO), NULL, &fence));
    OK(vkBeginCommandBuffer(commands, INFO(CommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO)));
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdDispatch(commands, 1, 1, 1);
    OK(vkEndCommandBuffer(commands));

    for (int round = 0; round < ROUNDS; round++) {
        double start = microseconds();
        OK(vkQueueSubmit(queue, 1, INFO(SubmitInfo, SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands), fence));
        OK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
        OK(vkResetFences(device, 1, &fence));
        times[round] = microseconds() - start;
    }
    qsort(times, ROUNDS, sizeof *times, ascending);
    printf("%.2f\n", times[ROUNDS / 2]);
}
