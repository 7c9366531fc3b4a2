/* A built packet, and one of hsa.h's own, run through the mapped ring of a server's queue, by HSA's rules. */

#include <hsa/hsa.h>
#include <silk/silk.h>

#include "support.h"

static gpufs_queue *queue;

static void publish(const void *packet) {
    void *slots;
    uint32_t count, first_word;
    uint64_t index;
    OK(gpufs_queue_map(queue, &slots, &count));
    OK(gpufs_queue_reserve(queue, 1, PATIENCE, &index));
    char *slot = (char *)slots + index % count * GPUFS_PACKET_SIZE;
    memcpy(slot + 4, (const char *)packet + 4, GPUFS_PACKET_SIZE - 4);
    memcpy(&first_word, packet, 4);
    __atomic_store_n((uint32_t *)slot, first_word, __ATOMIC_RELEASE);
    OK(gpufs_queue_ring_doorbell(queue, index));
}

int main(void) {
    gpufs_device *device;
    gpufs_buffer *counts, *kernargs;
    gpufs_marker *gate, *done;
    OK(gpufs_device_connect(NULL, NULL, &device));
    OK(gpufs_queue_create(device, 4, &queue));
    OK(gpufs_buffer_create(device, 4, 0, &counts));
    OK(gpufs_buffer_create(device, 4096, GPUFS_BUFFER_HOST, &kernargs));
    OK(gpufs_marker_create(device, &gate));
    OK(gpufs_marker_create(device, &done));
    gpufs_kernel *tally = load_kernel(device, "tally.spv", counts);

    const void *arguments;
    size_t size;
    gpufs_bus_address address;
    OK(gpufs_kernel_kernarg(tally, &arguments, &size));
    OK(gpufs_buffer_write(kernargs, 0, arguments, size));
    OK(gpufs_buffer_address(kernargs, &address));

    SilkAmdGpuAqlDispatchPacketConfig config = {1, 2, 1, 1, 7, 1, 1, 0, 0, 0, 0, address.surface, 0, 1, 2, 2};
    uint8_t packet[SILK_AMDGPU_AQL_DISPATCH_PACKET_SIZE];
    OK(gpufs_kernel_handle(tally, &config.kernel_object));
    OK(gpufs_marker_address(done, &config.completion_signal));
    CHECK(silk_amdgpu_aql_dispatch_packet_build(&config, packet));

    hsa_barrier_and_packet_t barrier = {.header = HSA_PACKET_TYPE_BARRIER_AND << HSA_PACKET_HEADER_TYPE};
    OK(gpufs_marker_address(gate, &barrier.dep_signal[3].handle));
    OK(gpufs_marker_set(gate, 1));
    OK(gpufs_marker_set(done, 101));
    publish(&barrier);
    OK(gpufs_queue_submit_packets(queue, packet, 1));
    FAILS(gpufs_marker_wait(done, GPUFS_LT, 101, 20000000), TIMED_OUT, "");
    OK(gpufs_marker_set(gate, 0));
    for (int i = 0; i < 100; i++)
        publish(packet);
    OK(gpufs_marker_wait(done, GPUFS_EQ, 0, PATIENCE));

    uint32_t count;
    uint64_t index;
    OK(gpufs_buffer_read(counts, 0, &count, sizeof count));
    OK(gpufs_queue_read_index(queue, &index));
    CHECK(count == 101 * 7 && index >= 98 && index <= 102);
    FAILS(gpufs_queue_reserve(queue, 5, 0, &index), INVALID, "5 of 4");

    /* What a failed build leaves is no packet. */
    CHECK(!silk_amdgpu_aql_dispatch_packet_build(NULL, packet));
    gpufs_queue_submit_packets(queue, packet, 1);
    FAILS(gpufs_queue_finish(queue), STOPPED, "packet 102");
    return 0;
}
