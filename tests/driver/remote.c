/* What a network makes hard: mapped memory that nobody flushes, and work that must not wait for a reply. */

#include "support.h"

#define MIB (1 << 20)
#define MAPPED (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

static uint64_t seed = 19;
static uint32_t below(uint32_t end) { return (uint32_t)((seed = seed * 6364136223846793005 + 1442695040888963407) >> 33) % end; }

static VkBuffer new_local(uint32_t bytes) {
    VkDeviceMemory memory;
    OK(try_memory(bytes, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &memory));
    (void)OWN(vkFreeMemory, memory);
    VkBuffer buffer = unowned_buffer_in(memory, 0, bytes);
    return OWN(vkDestroyBuffer, buffer);
}

static void copy(VkCommandBuffer commands, VkBuffer from, uint32_t start, VkBuffer to, uint32_t at, uint32_t count) {
    vkCmdCopyBuffer(commands, from, to, 1, &(VkBufferCopy){start, at, count});
    barrier(commands);
}

static void add(VkCommandBuffer commands, VkPipeline pipeline, const Job *job, uint32_t from, uint32_t to, uint32_t count) {
    bind(commands, pipeline, job, 0);
    vkCmdPushConstants(commands, job->layout, COMPUTE, 0, 12, (uint32_t[]){from, to, count});
    vkCmdDispatch(commands, (count + 63) / 64, 1, 1);
}

static void end_and_wait(VkCommandBuffer commands) {
    VkFence fence = new_fence(0);
    end(commands);
    OK(submit(queues[0], commands, fence));
    OK(vkWaitForFences(device, 1, &fence, 1, PATIENCE));
}

/* The test does something to the link meanwhile. */
static void pause_at(const char *place) {
    puts(place), fflush(stdout);
    CHECK(getchar() == '\n');
}

/* Random work on both queues, of which the host waits for some. It writes and reads every byte that no unfinished work uses. */
CASE(the_host_and_the_device_share_memory_to_the_byte) {
    enum { SIZE = 2048, ROUNDS = 400, LONGEST = 150 };
    static uint8_t mapped_model[SIZE], local_model[SIZE];
    static int last_use[SIZE];
    static VkFence fences[ROUNDS + 1];
    Buffer shared = new_buffer(SIZE / 4);
    VkBuffer local = new_local(SIZE);
    Job job = new_job("bytes.spv", shared.handle);
    VkPipeline pipeline = new_pipeline(job.info);
    VkSemaphore order = new_semaphore(VK_SEMAPHORE_TYPE_TIMELINE, 0);
    uint8_t *mapped = (uint8_t *)shared.words;
    VkCommandBuffer commands = begin();
    vkCmdFillBuffer(commands, local, 0, SIZE, 0);
    finish(commands);
    for (int round = 1, done = 0; round <= ROUNDS; round++) {
        for (uint32_t at = below(SIZE), end = at + below(4 * LONGEST), value = below(3); at < end && at < SIZE; at++)
            if (last_use[at] <= done) mapped[at] = mapped_model[at] = value ? below(256) : 0;
        commands = begin();
        for (int left = below(3) + 1; left > 0; left--) {
            uint32_t count = below(LONGEST) + 1, half = below(2) * SIZE / 2, kind = below(5), pattern = below(2) * below(1 << 30);
            uint32_t from = half + below(SIZE / 2 - LONGEST - 4), to = SIZE / 2 - half + below(SIZE / 2 - LONGEST - 4);
            if (kind == 0) copy(commands, shared.handle, from, local, to, count), memcpy(local_model + to, mapped_model + from, count);
            if (kind == 1) copy(commands, local, from, shared.handle, to, count), memcpy(mapped_model + to, local_model + from, count);
            if (kind == 2) to &= ~3u, count = (count + 3) & ~3u, vkCmdFillBuffer(commands, shared.handle, to, count, pattern);
            if (kind >= 3) add(commands, pipeline, &job, from, to, count);
            barrier(commands);
            for (uint32_t index = 0; index < count; index++) {
                if (kind == 2) mapped_model[to + index] = pattern >> 8 * (index % 4);
                if (kind >= 3) mapped_model[to + index] += mapped_model[from + index];
                if (kind == 0 || kind >= 3) last_use[from + index] = round;
                if (kind != 0) last_use[to + index] = round;
            }
        }
        end(commands);
        VkQueue queue = queues[below(2)];
        OK(submit_between(queue, order, round - 1, commands, order, round));
        OK(vkQueueSubmit(queue, 0, NULL, fences[round] = new_fence(0)));
        if (below(3) == 0 || round == ROUNDS) {
            done = round == ROUNDS ? round : done + 1 + (int)below(round - done);
            OK(vkWaitForFences(device, 1, &fences[done], 1, PATIENCE));
        }
        for (int at = 0; at < SIZE; at++) CHECK(last_use[at] > done || mapped[at] == mapped_model[at]);
    }
    OK(vkDeviceWaitIdle(device));
}

CASE(what_the_host_writes_before_a_signal_or_an_event_arrives) {
    Buffer words = new_buffer(4);
    VkSemaphore gate = new_semaphore(VK_SEMAPHORE_TYPE_TIMELINE, 0);
    VkEvent event;
    OK(vkCreateEvent(device, &(VkEventCreateInfo){TYPE(EVENT_CREATE_INFO)}, NULL, &event));
    (void)OWN(vkDestroyEvent, event);
    VkCommandBuffer commands = begin();
    copy(commands, words.handle, 0, words.handle, 4, 4);
    VkMemoryBarrier from_host = {TYPE(MEMORY_BARRIER), .srcAccessMask = VK_ACCESS_HOST_WRITE_BIT, .dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT};
    vkCmdWaitEvents(commands, 1, &event, VK_PIPELINE_STAGE_HOST_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 1, &from_host, 0, NULL, 0, NULL);
    copy(commands, words.handle, 8, words.handle, 12, 4);
    end(commands);
    OK(submit_between(queues[0], gate, 1, commands, gate, 2));
    words.words[0] = 11;
    signal_from_host(gate, 1);
    CHECK(await(gate, 2, 20000000) == VK_TIMEOUT);
    words.words[2] = 22;
    OK(vkSetEvent(device, event));
    OK(await(gate, 2, PATIENCE));
    CHECK(words.words[1] == 11 && words.words[3] == 22);
    OK(vkDeviceWaitIdle(device));
}

/* More than fits in any window or staging buffer, both ways. */
CASE(large_transfers_arrive_whole) {
    enum { WORDS = 5 * MIB, UPDATE = 16384 };
    Buffer in = new_buffer(WORDS), out = new_buffer(WORDS);
    VkBuffer local = new_local(4 * WORDS);
    for (uint32_t index = 0; index < WORDS; index++) in.words[index] = index * 2654435761u;
    VkCommandBuffer commands = begin();
    copy(commands, in.handle, 0, local, 0, 4 * WORDS);
    for (uint32_t at = 0; at < 40 * UPDATE; at += UPDATE) vkCmdUpdateBuffer(commands, local, 4 * at, 4 * UPDATE, in.words + at + 1);
    barrier(commands);
    copy(commands, local, 0, out.handle, 0, 4 * WORDS);
    end_and_wait(commands);
    CHECK(!memcmp(out.words, in.words + 1, 4 * 40 * UPDATE));
    CHECK(!memcmp(out.words + 40 * UPDATE, in.words + 40 * UPDATE, 4 * (WORDS - 40 * UPDATE)));
}

/* Dispatches with no barrier between them may overlap, and one after a barrier sees them all. */
CASE(a_barrier_orders_all_the_dispatches_before_it) {
    enum { RUNS = 40, BYTES = 4096 };
    Buffer shared = new_buffer((RUNS + 1) * BYTES / 4);
    Job job = new_job("bytes.spv", shared.handle);
    VkPipeline pipeline = new_pipeline(job.info);
    memset(shared.words, 1, BYTES);
    VkCommandBuffer commands = begin();
    for (int run = 1; run <= RUNS; run++) add(commands, pipeline, &job, 0, run * BYTES, BYTES);
    for (int run = 1; run <= RUNS; run++) barrier(commands), add(commands, pipeline, &job, run * BYTES, 0, BYTES);
    finish(commands);
    for (int at = 0; at < BYTES; at++) CHECK(((uint8_t *)shared.words)[at] == RUNS + 1);
}

/* Of 32 MiB that the program has changed, a submit can read 4 KiB. Of 8 MiB that a shader could write, it writes 1,000 bytes. */
CASE(little_moves) {
    Buffer large = new_buffer(8 * MIB), bound = new_buffer(2 * MIB);
    Job job = new_job("bytes.spv", bound.handle);
    memset(large.words, 7, 32 * MIB);
    VkCommandBuffer commands = begin();
    copy(commands, large.handle, MIB, bound.handle, 0, 4096);
    add(commands, new_pipeline(job.info), &job, 0, 5 * MIB, 1000);
    end_and_wait(commands);
    uint8_t *bytes = (uint8_t *)bound.words + 5 * MIB;
    CHECK(bytes[-1] == 0 && bytes[0] == 7 && bytes[999] == 7 && bytes[1000] == 0);
}

/* 4 MiB are read by 20 submits while they are not mapped, and by one more after they have been. */
CASE(unmapped_memory_is_compared_once) {
    VkDeviceMemory memory;
    OK(try_memory(4 * MIB, MAPPED, &memory));
    (void)OWN(vkFreeMemory, memory);
    VkBuffer source = unowned_buffer_in(memory, 0, 4 * MIB), local = new_local(4 * MIB);
    (void)OWN(vkDestroyBuffer, source);
    Buffer out = new_buffer(1);
    for (uint32_t round = 0, *words; round <= 20; round++) {
        if (round % 20 == 0) {
            OK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&words));
            words[1000] = 5 + round;
            vkUnmapMemory(device, memory);
        }
        VkCommandBuffer commands = begin();
        copy(commands, source, 0, local, 0, 4 * MIB);
        copy(commands, local, 4000, out.handle, 0, 4);
        end_and_wait(commands);
        CHECK(*out.words == 5 + round / 20 * 20);
    }
}

/* Between its two pauses the link carries nothing. It uploads through one staging buffer, as a loader of models does. */
CASE(nothing_waits_for_a_reply) {
    enum { PARTS = 50 };
    pause_at("open");
    Buffer staging = new_buffer(1), out = new_buffer(PARTS);
    VkBuffer parts[PARTS];
    VkPipeline pipeline = VK_NULL_HANDLE;
    for (int part = 0; part < PARTS; part++) {
        Job job = new_job("step.spv", parts[part] = new_local(4));
        VkCommandBuffer commands = begin();
        *staging.words = part;
        copy(commands, staging.handle, 0, parts[part], 0, 4);
        bind(commands, pipeline = part % 20 ? pipeline : new_pipeline(job.info), &job, 7);
        vkCmdDispatch(commands, 1, 1, 1);
        end_and_wait(commands);
    }
    VkCommandBuffer commands = begin();
    for (int part = 0; part < PARTS; part++) copy(commands, parts[part], 0, out.handle, 4 * part, 4);
    end(commands);
    VkFence fence = new_fence(0);
    OK(submit(queues[0], commands, fence));
    for (int poll = 0; poll < 100; poll++) CHECK(vkGetFenceStatus(device, fence) == VK_NOT_READY);
    pause_at("submitted");
    OK(vkWaitForFences(device, 1, &fence, 1, PATIENCE));
    for (uint32_t part = 0; part < PARTS; part++) CHECK(out.words[part] == 10 * part + 7);
}

/* With the link stopped, its fences come early only so often, and the queue is never idle early. */
CASE(a_program_gets_only_so_far_ahead) {
    VkBuffer local = new_local(4);
    VkFence fence = new_fence(0);
    VkCommandBuffer commands = begin();
    vkCmdFillBuffer(commands, local, 0, 4, 0);
    end(commands);
    pause_at("open");
    int early = -1;
    do {
        CHECK(++early < 1000);
        OK(vkResetFences(device, 1, &fence));
        OK(submit(queues[0], commands, fence));
    } while (vkGetFenceStatus(device, fence) == VK_SUCCESS);
    printf("%d\n", early), fflush(stdout);
    CHECK(vkQueueWaitIdle(queues[0]) == VK_ERROR_DEVICE_LOST);
    CHECK(vkWaitForFences(device, 1, &fence, 1, PATIENCE) == VK_ERROR_DEVICE_LOST);
    CHECK(submit(queues[0], commands, VK_NULL_HANDLE) == VK_ERROR_DEVICE_LOST);
}

/* The server refuses a small allocation, which the program has long since been given. */
CASE(a_late_refusal_loses_the_device) {
    VkDeviceMemory memory;
    for (int count = 0; count < 20 && try_memory(4096, 0, &memory) == VK_SUCCESS; count++) (void)OWN(vkFreeMemory, memory);
    CHECK(vkQueueWaitIdle(queues[0]) == VK_ERROR_DEVICE_LOST);
}

/* Whatever mapped memory the program is given, a shader can write. */
CASE(all_of_the_heap_can_be_written) {
    VkDeviceMemory memory;
    VkDeviceSize size = 256 * MIB;
    while (try_memory(size, MAPPED, &memory) != VK_SUCCESS) size -= 32 * MIB;
    (void)OWN(vkFreeMemory, memory);
    VkBuffer buffer = unowned_buffer_in(memory, 0, 4);
    Job job = new_job("step.spv", OWN(vkDestroyBuffer, buffer));
    VkCommandBuffer commands = begin();
    bind(commands, new_pipeline(job.info), &job, 7);
    vkCmdDispatch(commands, 1, 1, 1);
    finish(commands);
    uint32_t *words;
    OK(vkMapMemory(device, memory, 0, 4, 0, (void **)&words));
    CHECK(*words == 7);
}

/* The program frees the destination of an upload, and uploads again before it submits anything else. */
CASE(small_uploads_reach_work_on_any_queue) {
    Buffer staging = new_buffer(1), out = new_buffer(1);
    VkBuffer local = new_local(4);
    for (uint32_t round = 1; round <= 20; round++) {
        VkDeviceMemory memory;
        OK(try_memory(4, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, &memory));
        VkBuffer doomed = unowned_buffer_in(memory, 0, 4);
        for (int part = 0; part < 2; part++) {
            VkCommandBuffer commands = begin();
            *staging.words = part ? round : 0;
            copy(commands, staging.handle, 0, part ? local : doomed, 0, 4);
            end_and_wait(commands);
        }
        *staging.words = 0;
        vkDestroyBuffer(device, doomed, NULL), vkFreeMemory(device, memory, NULL);
        VkCommandBuffer other = begin(), commands = begin();
        vkCmdFillBuffer(other, staging.handle, 0, 4, 0);
        end(other);
        copy(commands, local, 0, out.handle, 0, 4);
        end(commands);
        OK(submit(queues[round % 2], other, VK_NULL_HANDLE));
        OK(submit(queues[1 - round % 2], commands, VK_NULL_HANDLE));
        OK(vkDeviceWaitIdle(device));
        CHECK(*out.words == round);
    }
}

int main(int argc, char **argv) { return run_case(argc, argv); }
