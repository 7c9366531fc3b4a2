/* Images in plain Vulkan. Each case must pass on lavapipe too. */

#include "support.h"

#define GENERAL VK_IMAGE_LAYOUT_GENERAL
#define COLOR VK_IMAGE_ASPECT_COLOR_BIT
#define DEPTH VK_IMAGE_ASPECT_DEPTH_BIT
#define STENCIL VK_IMAGE_ASPECT_STENCIL_BIT
#define RGBA8 VK_FORMAT_R8G8B8A8_UNORM
#define ALL(aspects) {aspects, 0, VK_REMAINING_MIP_LEVELS, 0, VK_REMAINING_ARRAY_LAYERS}

static VkImageCreateInfo flat(VkFormat format, uint32_t width, uint32_t height, uint32_t levels, uint32_t layers, VkImageUsageFlags usage) {
    return (VkImageCreateInfo){TYPE(IMAGE_CREATE_INFO), .imageType = VK_IMAGE_TYPE_2D, .format = format, .extent = {width, height, 1},
                               .mipLevels = levels, .arrayLayers = layers, .samples = VK_SAMPLE_COUNT_1_BIT,
                               .usage = usage | VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT};
}

/* Some way into its memory, and in the general layout. */
static VkImage new_image(VkCommandBuffer commands, VkImageCreateInfo info, VkImageAspectFlags aspects) {
    VkImage image;
    VkMemoryRequirements needs;
    VkDeviceMemory memory;
    OK(vkCreateImage(device, &info, NULL, &image));
    vkGetImageMemoryRequirements(device, image, &needs);
    OK(try_memory(needs.alignment + needs.size, 0, &memory));
    (void)OWN(vkFreeMemory, memory);
    OK(vkBindImageMemory(device, image, memory, needs.alignment));
    VkImageMemoryBarrier change = {TYPE(IMAGE_MEMORY_BARRIER), .dstAccessMask = all_memory.dstAccessMask, .newLayout = GENERAL,
                                   .image = image, .subresourceRange = ALL(aspects)};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1, &change);
    return OWN(vkDestroyImage, image);
}

static VkImageView new_view(VkImage image, VkImageViewType type, VkFormat format, VkImageSubresourceRange range, VkComponentMapping swizzle) {
    VkImageView view;
    OK(vkCreateImageView(device, &(VkImageViewCreateInfo){TYPE(IMAGE_VIEW_CREATE_INFO), .image = image, .viewType = type, .format = format,
                                                          .components = swizzle, .subresourceRange = range}, NULL, &view));
    return OWN(vkDestroyImageView, view);
}

static void upload(VkCommandBuffer commands, VkImage image, VkImageSubresourceLayers part, VkExtent3D extent, const uint32_t *words) {
    uint32_t count = extent.width * extent.height * extent.depth * part.layerCount;
    Buffer buffer = new_buffer(count);
    memcpy(buffer.words, words, 4 * count);
    vkCmdCopyBufferToImage(commands, buffer.handle, image, GENERAL, 1, &(VkBufferImageCopy){.imageSubresource = part, .imageExtent = extent});
    barrier(commands);
}

/* The words are there once the commands have run. */
static uint32_t *download(VkCommandBuffer commands, VkImage image, VkImageSubresourceLayers part, VkExtent3D extent) {
    Buffer buffer = new_buffer(2 * extent.width * extent.height * extent.depth * part.layerCount);
    barrier(commands);
    vkCmdCopyImageToBuffer(commands, image, GENERAL, buffer.handle, 1, &(VkBufferImageCopy){.imageSubresource = part, .imageExtent = extent});
    return buffer.words;
}

#define WORDS(...) (uint32_t[]){__VA_ARGS__}
#define HOLDS(words, ...) CHECK(!memcmp(words, WORDS(__VA_ARGS__), sizeof(WORDS(__VA_ARGS__))))
#define PART(aspect, level, layer, layers) (VkImageSubresourceLayers){aspect, level, layer, layers}
#define EXTENT(...) (VkExtent3D){__VA_ARGS__}

CASE(copies_of_images_keep_to_their_regions) {
    VkCommandBuffer commands = begin();
    VkImageCreateInfo solid = flat(VK_FORMAT_R32_UINT, 3, 2, 1, 1, 0);
    solid.imageType = VK_IMAGE_TYPE_3D, solid.extent.depth = 3;
    VkImage layered = new_image(commands, flat(RGBA8, 7, 5, 2, 3, 0), COLOR), volume = new_image(commands, solid, COLOR);
    vkCmdClearColorImage(commands, layered, GENERAL, &(VkClearColorValue){{0}}, 1, &(VkImageSubresourceRange)ALL(COLOR));
    vkCmdClearColorImage(commands, volume, GENERAL, &(VkClearColorValue){.uint32 = {99}}, 1, &(VkImageSubresourceRange)ALL(COLOR));
    barrier(commands);
    Buffer padded = new_buffer(64);
    for (uint32_t index = 0; index < 64; index++) padded.words[index] = index;
    vkCmdCopyBufferToImage(commands, padded.handle, layered, GENERAL, 1, &(VkBufferImageCopy){4, 5, 4, {COLOR, 1, 1, 2}, {1, 0, 0}, {2, 2, 1}});
    uint32_t *level = download(commands, layered, PART(COLOR, 1, 0, 3), EXTENT(3, 2, 1));
    vkCmdCopyImage(commands, layered, GENERAL, volume, GENERAL, 1, &(VkImageCopy){{COLOR, 1, 1, 2}, {1, 1, 0}, {COLOR, 0, 0, 1}, {0, 0, 1}, {2, 1, 2}});
    uint32_t *slices = download(commands, volume, PART(COLOR, 0, 0, 1), EXTENT(3, 2, 3));
    finish(commands);
    HOLDS(level, 0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 6, 7, 0, 21, 22, 0, 26, 27);
    HOLDS(slices, 99, 99, 99, 99, 99, 99, 6, 7, 99, 99, 99, 99, 26, 27, 99, 99, 99, 99);
}

/* Blits, render passes and clears of depth need a queue that can draw. Such cases have "render" in their names. */
CASE(clears_encode_their_colour_on_a_render_queue) {
    VkCommandBuffer commands = begin();
    VkImage halves = new_image(commands, flat(VK_FORMAT_R16G16B16A16_SFLOAT, 301, 9, 1, 2, 0), COLOR);
    VkImage srgb = new_image(commands, flat(VK_FORMAT_B8G8R8A8_SRGB, 1, 1, 1, 1, 0), COLOR);
    VkImage both = new_image(commands, flat(VK_FORMAT_D32_SFLOAT_S8_UINT, 2, 2, 1, 1, 0), DEPTH | STENCIL);
    VkClearColorValue colour = {{1, 0.25f, -2, 0}};
    vkCmdClearColorImage(commands, halves, GENERAL, &colour, 1, &(VkImageSubresourceRange){COLOR, 0, 1, 1, 1});
    vkCmdClearColorImage(commands, srgb, GENERAL, &colour, 1, &(VkImageSubresourceRange)ALL(COLOR));
    vkCmdClearDepthStencilImage(commands, both, GENERAL, &(VkClearDepthStencilValue){0.5f, 7}, 1, &(VkImageSubresourceRange)ALL(DEPTH | STENCIL));
    uint32_t *wide = download(commands, halves, PART(COLOR, 0, 1, 1), EXTENT(301, 9, 1));
    uint32_t *encoded = download(commands, srgb, PART(COLOR, 0, 0, 1), EXTENT(1, 1, 1));
    uint32_t *depth = download(commands, both, PART(DEPTH, 0, 0, 1), EXTENT(2, 2, 1));
    uint32_t *stencil = download(commands, both, PART(STENCIL, 0, 0, 1), EXTENT(2, 2, 1));
    finish(commands);
    for (int texel = 0; texel < 301 * 9; texel++) HOLDS(wide + 2 * texel, 0x34003c00, 0xc000);
    HOLDS(encoded, 0x00ff8900);
    HOLDS(depth + 3, 0x3f000000);
    HOLDS(stencil, 0x07070707);
}

CASE(blits_scale_flip_and_convert_on_a_render_queue) {
    VkCommandBuffer commands = begin();
    VkImage chain = new_image(commands, flat(RGBA8, 4, 2, 2, 1, 0), COLOR);
    VkImage other = new_image(commands, flat(VK_FORMAT_B8G8R8A8_UNORM, 4, 1, 1, 1, 0), COLOR);
    upload(commands, chain, PART(COLOR, 0, 0, 1), EXTENT(4, 2, 1), WORDS(0, 8, 0x1000, 0x1000, 16, 24, 0x3000, 0x3000));
    vkCmdBlitImage(commands, chain, GENERAL, chain, GENERAL, 1,
                   &(VkImageBlit){{COLOR, 0, 0, 1}, {{0, 0, 0}, {4, 2, 1}}, {COLOR, 1, 0, 1}, {{0, 0, 0}, {2, 1, 1}}}, VK_FILTER_LINEAR);
    vkCmdBlitImage(commands, chain, GENERAL, other, GENERAL, 1,
                   &(VkImageBlit){{COLOR, 0, 0, 1}, {{0, 1, 0}, {2, 2, 1}}, {COLOR, 0, 0, 1}, {{4, 0, 0}, {0, 1, 1}}}, VK_FILTER_NEAREST);
    uint32_t *half = download(commands, chain, PART(COLOR, 1, 0, 1), EXTENT(2, 1, 1));
    uint32_t *flipped = download(commands, other, PART(COLOR, 0, 0, 1), EXTENT(4, 1, 1));
    finish(commands);
    HOLDS(half, 12, 0x2000);
    HOLDS(flipped, 24 << 16, 24 << 16, 16 << 16, 16 << 16);
}

CASE(a_render_pass_clears_its_area) {
    VkCommandBuffer commands = begin();
    VkImage image = new_image(commands, flat(RGBA8, 6, 4, 2, 2, VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT), COLOR);
    VkImageView view = new_view(image, VK_IMAGE_VIEW_TYPE_2D, RGBA8, (VkImageSubresourceRange){COLOR, 1, 1, 1, 1}, (VkComponentMapping){0});
    upload(commands, image, PART(COLOR, 1, 0, 2), EXTENT(3, 2, 1), WORDS(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12));
    VkAttachmentDescription attachment = {.format = RGBA8, .samples = VK_SAMPLE_COUNT_1_BIT, .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
                                          .initialLayout = GENERAL, .finalLayout = GENERAL};
    VkSubpassDescription subpass = {.colorAttachmentCount = 1, .pColorAttachments = &(VkAttachmentReference){0, GENERAL}};
    VkRenderPass pass;
    VkFramebuffer framebuffer;
    OK(vkCreateRenderPass(device, &(VkRenderPassCreateInfo){TYPE(RENDER_PASS_CREATE_INFO), .attachmentCount = 1, .pAttachments = &attachment,
                                                            .subpassCount = 1, .pSubpasses = &subpass}, NULL, &pass));
    OK(vkCreateFramebuffer(device, &(VkFramebufferCreateInfo){TYPE(FRAMEBUFFER_CREATE_INFO), .renderPass = OWN(vkDestroyRenderPass, pass),
                           .attachmentCount = 1, .pAttachments = &view, .width = 3, .height = 2, .layers = 1}, NULL, &framebuffer));
    vkCmdBeginRenderPass(commands, &(VkRenderPassBeginInfo){TYPE(RENDER_PASS_BEGIN_INFO), .renderPass = pass,
                         .framebuffer = OWN(vkDestroyFramebuffer, framebuffer), .renderArea = {{1, 0}, {2, 2}}, .clearValueCount = 1,
                         .pClearValues = &(VkClearValue){{{1, 0, 0, 0}}}}, VK_SUBPASS_CONTENTS_INLINE);
    vkCmdEndRenderPass(commands);
    barrier(commands);
    VkRenderingAttachmentInfo dynamic = {TYPE(RENDERING_ATTACHMENT_INFO), .imageView = view, .imageLayout = GENERAL,
                                         .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR};
    vkCmdBeginRendering(commands, &(VkRenderingInfo){TYPE(RENDERING_INFO), .renderArea = {{0, 1}, {3, 1}}, .layerCount = 1,
                                                     .colorAttachmentCount = 1, .pColorAttachments = &dynamic});
    vkCmdEndRendering(commands);
    uint32_t *level = download(commands, image, PART(COLOR, 1, 0, 2), EXTENT(3, 2, 1));
    finish(commands);
    HOLDS(level, 1, 2, 3, 4, 5, 6, 7, 255, 255, 0, 0, 0);
}

static VkSampler new_sampler(VkSamplerAddressMode mode) {
    VkSampler sampler;
    OK(vkCreateSampler(device, &(VkSamplerCreateInfo){TYPE(SAMPLER_CREATE_INFO), .addressModeU = mode,
                                                      .borderColor = VK_BORDER_COLOR_FLOAT_OPAQUE_WHITE}, NULL, &sampler));
    return OWN(vkDestroySampler, sampler);
}

static VkBufferView new_texels(Buffer buffer, VkFormat format, VkDeviceSize offset) {
    VkBufferView view;
    OK(vkCreateBufferView(device, &(VkBufferViewCreateInfo){TYPE(BUFFER_VIEW_CREATE_INFO), .buffer = buffer.handle, .format = format,
                                                            .offset = offset, .range = VK_WHOLE_SIZE}, NULL, &view));
    return OWN(vkDestroyBufferView, view);
}

CASE(a_shader_takes_every_kind_of_image_descriptor) {
    VkCommandBuffer commands = begin();
    VkImage source = new_image(commands, flat(RGBA8, 8, 4, 2, 2, VK_IMAGE_USAGE_SAMPLED_BIT), COLOR);
    VkImage stored = new_image(commands, flat(RGBA8, 4, 1, 1, 1, VK_IMAGE_USAGE_STORAGE_BIT), COLOR);
    upload(commands, source, PART(COLOR, 1, 1, 1), EXTENT(4, 2, 1), WORDS(1, 2, 3, 4, 5, 6, 7, 8));
    Buffer offsets = new_buffer(65), results = new_buffer(4);
    offsets.words[64] = 0x05030100;
    VkImageSubresourceRange last = {COLOR, 1, 1, 1, 1};
    VkComponentMapping swizzle = {VK_COMPONENT_SWIZZLE_ZERO, VK_COMPONENT_SWIZZLE_R, VK_COMPONENT_SWIZZLE_ONE, VK_COMPONENT_SWIZZLE_IDENTITY};
    VkSampler immutable = new_sampler(VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER);
    VkDescriptorImageInfo images[] = {
        {new_sampler(VK_SAMPLER_ADDRESS_MODE_REPEAT), new_view(source, VK_IMAGE_VIEW_TYPE_2D_ARRAY, RGBA8, last, swizzle), GENERAL},
        {VK_NULL_HANDLE, new_view(source, VK_IMAGE_VIEW_TYPE_2D_ARRAY, RGBA8, last, (VkComponentMapping){0}), GENERAL},
        {VK_NULL_HANDLE, new_view(stored, VK_IMAGE_VIEW_TYPE_2D, RGBA8, (VkImageSubresourceRange)ALL(COLOR), (VkComponentMapping){0}), GENERAL}};
    VkBufferView texels[] = {new_texels(offsets, VK_FORMAT_R8_UINT, 256), new_texels(results, VK_FORMAT_R32_UINT, 0)};
    VkDescriptorType types[] = {VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, VK_DESCRIPTOR_TYPE_SAMPLER,
                                VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER, VK_DESCRIPTOR_TYPE_STORAGE_IMAGE};
    VkDescriptorSetLayoutBinding bindings[6];
    VkDescriptorPoolSize sizes[6];
    for (uint32_t index = 0; index < 6; index++) {
        bindings[index] = (VkDescriptorSetLayoutBinding){index, types[index], 1, COMPUTE, index == 2 ? &immutable : NULL};
        sizes[index] = (VkDescriptorPoolSize){types[index], 1};
    }
    OK(vkCreateDescriptorPool(device, &(VkDescriptorPoolCreateInfo){TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = 1, .poolSizeCount = 6,
                                                                    .pPoolSizes = sizes}, NULL, &descriptor_pool));
    (void)OWN(vkDestroyDescriptorPool, descriptor_pool);
    VkDescriptorSetLayout set_layout = new_set_layout(6, bindings, 0, NULL);
    Job job = {.layout = new_layout(1, &set_layout), .set = new_set(set_layout)};
    const void *given[] = {&images[0], &images[1], NULL, &texels[0], &texels[1], &images[2]};
    for (uint32_t index = 0; index < 6; index++) {
        VkWriteDescriptorSet write = {TYPE(WRITE_DESCRIPTOR_SET), .dstSet = job.set, .dstBinding = index, .descriptorCount = 1,
                                      .descriptorType = types[index], .pImageInfo = given[index], .pTexelBufferView = given[index]};
        if (given[index]) vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    }
    bind(commands, new_pipeline(pipeline_info("sampled.spv", job.layout)), &job, 0);
    vkCmdDispatch(commands, 1, 1, 1);
    uint32_t *bordered = download(commands, stored, PART(COLOR, 0, 0, 1), EXTENT(4, 1, 1));
    finish(commands);
    HOLDS(results.words, 0xff0100, 0xff0200, 0xff0400, 0xff0200);
    HOLDS(bordered, 1, 2, 4, 0xffffffff);
}

CASE(a_linear_image_lies_where_its_layout_says) {
    VkImageCreateInfo info = flat(RGBA8, 3, 2, 1, 1, 0);
    info.tiling = VK_IMAGE_TILING_LINEAR, info.initialLayout = VK_IMAGE_LAYOUT_PREINITIALIZED;
    VkImage image;
    VkDeviceMemory memory;
    VkSubresourceLayout layout;
    char *mapped;
    OK(vkCreateImage(device, &info, NULL, &image));
    OK(try_memory(1 << 16, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT, &memory));
    (void)OWN(vkFreeMemory, memory);
    OK(vkBindImageMemory(device, OWN(vkDestroyImage, image), memory, 0));
    OK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&mapped));
    vkGetImageSubresourceLayout(device, image, &(VkImageSubresource){COLOR, 0, 0}, &layout);
    memcpy(mapped + layout.offset, WORDS(1, 2, 3), 12);
    memcpy(mapped + layout.offset + layout.rowPitch, WORDS(4, 5, 6), 12);
    VkCommandBuffer commands = begin();
    VkImageMemoryBarrier change = {TYPE(IMAGE_MEMORY_BARRIER), .oldLayout = info.initialLayout, .newLayout = GENERAL, .image = image,
                                   .subresourceRange = ALL(COLOR)};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1, &change);
    uint32_t *texels = download(commands, image, PART(COLOR, 0, 0, 1), EXTENT(3, 2, 1));
    finish(commands);
    HOLDS(texels, 1, 2, 3, 4, 5, 6);
}

int main(int argc, char **argv) { return run_case(argc, argv); }
