/* What the driver's tests share. They are plain Vulkan, so they run on any driver, and under the validation layer. */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#define PATIENCE UINT64_C(60000000000)
#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define OK(call) CHECK((call) == VK_SUCCESS)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name
#define COMPUTE VK_SHADER_STAGE_COMPUTE_BIT
#define STORAGE VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
#define DEVICE_FUNCTION(name) ((PFN_##name)vkGetDeviceProcAddr(device, #name))

static struct { const char *name; void (*run)(void); } cases[64];
static int case_count;
#define CASE(name)                                                                                                     \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void add_##name(void) { cases[case_count++] = (typeof(*cases)){#name, name}; } \
    static void name(void)

static VkInstance instance;
static VkDebugUtilsMessengerEXT messenger;
static VkPhysicalDevice physical;
static VkPhysicalDeviceProperties properties;
static VkDevice device;
/* The second is the first again, if the driver has only one. */
static VkQueue queues[2];
static VkCommandPool command_pool;
static VkDescriptorPool descriptor_pool;

/* Objects are destroyed when the case ends, the newest first. */
typedef void (*Destroy)(VkDevice, void *, const VkAllocationCallbacks *);
static struct { Destroy destroy; void *object; } owned[4096];
static _Atomic int owned_count;
#define OWN(destroy, object) (owned[owned_count++] = (typeof(*owned)){(Destroy)destroy, object}, object)

static VkBool32 on_message(VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT types,
                           const VkDebugUtilsMessengerCallbackDataEXT *data, void *user) {
    (void)severity, (void)types, (void)user;
    fprintf(stderr, "%s\n", data->pMessage);
    _exit(1);
}

static inline void open_instance(int validates) {
    const char *layer = "VK_LAYER_KHRONOS_validation", *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = VK_API_VERSION_1_3};
    OK(vkCreateInstance(&(VkInstanceCreateInfo){TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application,
                                                .enabledLayerCount = validates, .ppEnabledLayerNames = &layer,
                                                .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension},
                        NULL, &instance));
    VkDebugUtilsMessengerCreateInfoEXT listen = {
        TYPE(DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT), .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT,
        .pfnUserCallback = on_message};
    OK(((PFN_vkCreateDebugUtilsMessengerEXT)vkGetInstanceProcAddr(instance, "vkCreateDebugUtilsMessengerEXT"))(
        instance, &listen, NULL, &messenger));
    CHECK(vkEnumeratePhysicalDevices(instance, &(uint32_t){1}, &physical) >= 0 && physical);
    vkGetPhysicalDeviceProperties(physical, &properties);
}

static inline VkCommandPool new_command_pool(void) {
    VkCommandPool pool;
    OK(vkCreateCommandPool(device, &(VkCommandPoolCreateInfo){TYPE(COMMAND_POOL_CREATE_INFO),
                                                              .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT},
                           NULL, &pool));
    return OWN(vkDestroyCommandPool, pool);
}

/* With every feature of the core that the driver has. */
static inline void open_device(int is_robust) {
    VkPhysicalDeviceVulkan13Features third = {TYPE(PHYSICAL_DEVICE_VULKAN_1_3_FEATURES)};
    VkPhysicalDeviceVulkan12Features second = {TYPE(PHYSICAL_DEVICE_VULKAN_1_2_FEATURES), .pNext = &third};
    VkPhysicalDeviceVulkan11Features first = {TYPE(PHYSICAL_DEVICE_VULKAN_1_1_FEATURES), .pNext = &second};
    VkPhysicalDeviceFeatures2 features = {TYPE(PHYSICAL_DEVICE_FEATURES_2), .pNext = &first};
    vkGetPhysicalDeviceFeatures2(physical, &features);
    features.features.robustBufferAccess = is_robust;
    VkQueueFamilyProperties family;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &(uint32_t){1}, &family);
    uint32_t count = family.queueCount > 1 ? 2 : 1;
    VkDeviceQueueCreateInfo wanted = {TYPE(DEVICE_QUEUE_CREATE_INFO), .queueCount = count, .pQueuePriorities = (float[]){1, 1}};
    const char *extension = VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME;
    OK(vkCreateDevice(physical, &(VkDeviceCreateInfo){TYPE(DEVICE_CREATE_INFO), .pNext = &features, .queueCreateInfoCount = 1,
                                                      .pQueueCreateInfos = &wanted, .enabledExtensionCount = 1,
                                                      .ppEnabledExtensionNames = &extension},
                      NULL, &device));
    vkGetDeviceQueue(device, 0, 0, &queues[0]);
    vkGetDeviceQueue(device, 0, count - 1, &queues[1]);
    command_pool = new_command_pool();
    VkDescriptorPoolSize sizes[] = {{STORAGE, 256}, {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC, 16},
                                    {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC, 16}, {VK_DESCRIPTOR_TYPE_INLINE_UNIFORM_BLOCK, 256}};
    VkDescriptorPoolInlineUniformBlockCreateInfo blocks = {TYPE(DESCRIPTOR_POOL_INLINE_UNIFORM_BLOCK_CREATE_INFO),
                                                           .maxInlineUniformBlockBindings = 4};
    VkDescriptorPoolCreateFlags flags = second.descriptorBindingStorageBufferUpdateAfterBind ? VK_DESCRIPTOR_POOL_CREATE_UPDATE_AFTER_BIND_BIT : 0;
    OK(vkCreateDescriptorPool(device, &(VkDescriptorPoolCreateInfo){TYPE(DESCRIPTOR_POOL_CREATE_INFO), .pNext = &blocks, .flags = flags,
                                                                    .maxSets = 64, .poolSizeCount = 4, .pPoolSizes = sizes},
                              NULL, &descriptor_pool));
    (void)OWN(vkDestroyDescriptorPool, descriptor_pool);
}

static inline void close_all(void) {
    while (owned_count-- > 0) owned[owned_count].destroy(device, owned[owned_count].object, NULL);
    vkDestroyDevice(device, NULL);
    ((PFN_vkDestroyDebugUtilsMessengerEXT)vkGetInstanceProcAddr(instance, "vkDestroyDebugUtilsMessengerEXT"))(instance, messenger, NULL);
    vkDestroyInstance(instance, NULL);
}

/* With no argument it lists the cases. A second one is `plain`, for no validation, or `lax`, for no robust access either. */
static inline int run_case(int argc, char **argv) {
    for (int index = 0; index < case_count; index++) {
        if (argc < 2) puts(cases[index].name);
        else if (!strcmp(argv[1], cases[index].name)) {
            open_instance(argc < 3);
            open_device(argc < 3 || strcmp(argv[2], "lax"));
            cases[index].run();
            close_all();
            return 0;
        }
    }
    return argc > 1;
}

static inline VkResult try_memory(VkDeviceSize size, VkMemoryPropertyFlags wanted, VkDeviceMemory *out) {
    VkPhysicalDeviceMemoryProperties all;
    vkGetPhysicalDeviceMemoryProperties(physical, &all);
    uint32_t type = 0;
    while ((all.memoryTypes[type].propertyFlags & wanted) != wanted) CHECK(++type < all.memoryTypeCount);
    VkMemoryAllocateFlagsInfo flags = {TYPE(MEMORY_ALLOCATE_FLAGS_INFO), .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    return vkAllocateMemory(device, &(VkMemoryAllocateInfo){TYPE(MEMORY_ALLOCATE_INFO), .pNext = &flags, .allocationSize = size,
                                                            .memoryTypeIndex = type}, NULL, out);
}

static inline VkBuffer unowned_buffer_in(VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size) {
    VkBuffer buffer;
    VkBufferUsageFlags usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
        VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_INDIRECT_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
        VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_STORAGE_TEXEL_BUFFER_BIT;
    OK(vkCreateBuffer(device, &(VkBufferCreateInfo){TYPE(BUFFER_CREATE_INFO), .size = size, .usage = usage}, NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, buffer, &needs);
    CHECK(needs.size >= size && offset % needs.alignment == 0);
    OK(vkBindBufferMemory(device, buffer, memory, offset));
    return buffer;
}

typedef struct { VkBuffer handle; uint32_t *words; } Buffer;

/* Mapped zeroes, some way into their memory. */
static inline Buffer new_buffer(uint32_t words) {
    VkDeviceMemory memory;
    Buffer buffer;
    OK(try_memory(4096 + 4 * words, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, &memory));
    (void)OWN(vkFreeMemory, memory);
    buffer.handle = unowned_buffer_in(memory, 1024, 4 * words);
    (void)OWN(vkDestroyBuffer, buffer.handle);
    OK(vkMapMemory(device, memory, 1024, VK_WHOLE_SIZE, 0, (void **)&buffer.words));
    memset(buffer.words, 0, 4 * words);
    return buffer;
}

static inline VkDescriptorSetLayout new_set_layout(uint32_t count, const VkDescriptorSetLayoutBinding *bindings,
                                                   VkDescriptorSetLayoutCreateFlags flags, const void *next) {
    VkDescriptorSetLayout layout;
    OK(vkCreateDescriptorSetLayout(device, &(VkDescriptorSetLayoutCreateInfo){TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .pNext = next,
                                                                              .flags = flags, .bindingCount = count, .pBindings = bindings},
                                   NULL, &layout));
    return OWN(vkDestroyDescriptorSetLayout, layout);
}

static inline VkPipelineLayout new_layout(uint32_t count, const VkDescriptorSetLayout *sets) {
    VkPipelineLayout layout;
    OK(vkCreatePipelineLayout(device, &(VkPipelineLayoutCreateInfo){TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = count,
                                                                    .pSetLayouts = sets, .pushConstantRangeCount = 1,
                                                                    .pPushConstantRanges = &(VkPushConstantRange){COMPUTE, 0, 32}},
                              NULL, &layout));
    return OWN(vkDestroyPipelineLayout, layout);
}

static inline VkDescriptorSet new_set(VkDescriptorSetLayout layout) {
    VkDescriptorSet set;
    OK(vkAllocateDescriptorSets(device, &(VkDescriptorSetAllocateInfo){TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorPool = descriptor_pool,
                                                                       .descriptorSetCount = 1, .pSetLayouts = &layout}, &set));
    return set;
}

static inline void write_set(VkDescriptorSet set, uint32_t binding, uint32_t element, VkDescriptorType type, uint32_t count,
                             const VkDescriptorBufferInfo *buffers) {
    vkUpdateDescriptorSets(device, 1, &(VkWriteDescriptorSet){TYPE(WRITE_DESCRIPTOR_SET), .dstSet = set, .dstBinding = binding,
                                                              .dstArrayElement = element, .descriptorCount = count,
                                                              .descriptorType = type, .pBufferInfo = buffers}, 0, NULL);
}

/* The tests run in a folder that holds tests/driver's shaders as SPIR-V. */
static inline VkComputePipelineCreateInfo pipeline_info(const char *path, VkPipelineLayout layout) {
    uint32_t code[1 << 14];
    FILE *file = fopen(path, "rb");
    CHECK(file);
    VkShaderModuleCreateInfo info = {TYPE(SHADER_MODULE_CREATE_INFO), .codeSize = fread(code, 1, sizeof code, file), .pCode = code};
    fclose(file);
    VkShaderModule module;
    OK(vkCreateShaderModule(device, &info, NULL, &module));
    return (VkComputePipelineCreateInfo){
        TYPE(COMPUTE_PIPELINE_CREATE_INFO), .layout = layout,
        .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = COMPUTE, .module = OWN(vkDestroyShaderModule, module), .pName = "main"}};
}

static inline VkPipeline new_pipeline(VkComputePipelineCreateInfo info) {
    VkPipeline pipeline;
    OK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    return OWN(vkDestroyPipeline, pipeline);
}

/* A shader whose one binding is `buffer`. */
typedef struct { VkPipelineLayout layout; VkDescriptorSet set; VkComputePipelineCreateInfo info; } Job;

static inline Job new_job(const char *path, VkBuffer buffer) {
    VkDescriptorSetLayout set_layout = new_set_layout(1, &(VkDescriptorSetLayoutBinding){0, STORAGE, 1, COMPUTE, NULL}, 0, NULL);
    Job job = {.layout = new_layout(1, &set_layout), .set = new_set(set_layout)};
    write_set(job.set, 0, 0, STORAGE, 1, &(VkDescriptorBufferInfo){buffer, 0, VK_WHOLE_SIZE});
    job.info = pipeline_info(path, job.layout);
    return job;
}

static inline void bind(VkCommandBuffer commands, VkPipeline pipeline, const Job *job, uint32_t push) {
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, job->layout, 0, 1, &job->set, 0, NULL);
    vkCmdPushConstants(commands, job->layout, COMPUTE, 0, 4, &push);
}

static inline VkCommandBuffer begin_in(VkCommandPool pool, VkCommandBufferLevel level) {
    VkCommandBuffer commands;
    OK(vkAllocateCommandBuffers(device, &(VkCommandBufferAllocateInfo){TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = pool,
                                                                       .level = level, .commandBufferCount = 1}, &commands));
    OK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO),
        .flags = VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT,
        .pInheritanceInfo = &(VkCommandBufferInheritanceInfo){TYPE(COMMAND_BUFFER_INHERITANCE_INFO)}}));
    return commands;
}

static inline VkCommandBuffer begin(void) { return begin_in(command_pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY); }

static const VkMemoryBarrier all_memory = {TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
                                           .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT};

static inline void barrier(VkCommandBuffer commands) {
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
                         0, 1, &all_memory, 0, NULL, 0, NULL);
}

static inline void end(VkCommandBuffer commands) {
    barrier(commands);
    OK(vkEndCommandBuffer(commands));
}

static inline VkFence new_fence(VkFenceCreateFlags flags) {
    VkFence fence;
    OK(vkCreateFence(device, &(VkFenceCreateInfo){TYPE(FENCE_CREATE_INFO), .flags = flags}, NULL, &fence));
    return OWN(vkDestroyFence, fence);
}

static inline VkResult submit(VkQueue queue, VkCommandBuffer commands, VkFence fence) {
    return vkQueueSubmit(queue, 1, &(VkSubmitInfo){TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands}, fence);
}

static inline void run(VkCommandBuffer commands) {
    OK(submit(queues[0], commands, VK_NULL_HANDLE));
    OK(vkQueueWaitIdle(queues[0]));
}

static inline void finish(VkCommandBuffer commands) {
    end(commands);
    run(commands);
}

static inline VkSemaphore new_semaphore(VkSemaphoreType type, uint64_t value) {
    VkSemaphore semaphore;
    VkSemaphoreTypeCreateInfo kind = {TYPE(SEMAPHORE_TYPE_CREATE_INFO), .semaphoreType = type, .initialValue = value};
    OK(vkCreateSemaphore(device, &(VkSemaphoreCreateInfo){TYPE(SEMAPHORE_CREATE_INFO), .pNext = &kind}, NULL, &semaphore));
    return OWN(vkDestroySemaphore, semaphore);
}

/* Either semaphore may be null. */
static inline VkResult submit_between(VkQueue queue, VkSemaphore wait, uint64_t from, VkCommandBuffer commands, VkSemaphore signal, uint64_t to) {
    VkSemaphoreSubmitInfo before = {TYPE(SEMAPHORE_SUBMIT_INFO), .semaphore = wait, .value = from, .stageMask = VK_PIPELINE_STAGE_2_ALL_COMMANDS_BIT};
    VkSemaphoreSubmitInfo after = before;
    after.semaphore = signal, after.value = to;
    return vkQueueSubmit2(queue, 1, &(VkSubmitInfo2){TYPE(SUBMIT_INFO_2), .waitSemaphoreInfoCount = !!wait, .pWaitSemaphoreInfos = &before,
        .commandBufferInfoCount = 1, .pCommandBufferInfos = &(VkCommandBufferSubmitInfo){TYPE(COMMAND_BUFFER_SUBMIT_INFO), .commandBuffer = commands},
        .signalSemaphoreInfoCount = !!signal, .pSignalSemaphoreInfos = &after}, VK_NULL_HANDLE);
}

static inline VkResult await(VkSemaphore semaphore, uint64_t value, uint64_t timeout) {
    return vkWaitSemaphores(device, &(VkSemaphoreWaitInfo){TYPE(SEMAPHORE_WAIT_INFO), .semaphoreCount = 1, .pSemaphores = &semaphore,
                                                           .pValues = &value}, timeout);
}

static inline void signal_from_host(VkSemaphore semaphore, uint64_t value) {
    OK(vkSignalSemaphore(device, &(VkSemaphoreSignalInfo){TYPE(SEMAPHORE_SIGNAL_INFO), .semaphore = semaphore, .value = value}));
}
