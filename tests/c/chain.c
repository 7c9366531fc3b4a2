/* A chain of runs over a link. Before each step it prints a line, and waits for one in reply. */

#include "support.h"

static void step(void) {
    CHECK(puts("step") >= 0 && fflush(stdout) == 0 && getchar() == '\n');
}

int main(void) {
    static uint32_t words[1 << 20], back[1 << 20];
    gpufs_device *device;
    gpufs_buffer *counts;
    gpufs_queue *queue;
    gpufs_batch *batch;
    gpufs_marker *never;
    gpufs_ticket ticket;
    OK(gpufs_device_connect(NULL, NULL, &device));
    OK(gpufs_buffer_create(device, sizeof words, GPUFS_BUFFER_HOST, &counts));
    OK(gpufs_buffer_marker(counts, &never));
    OK(gpufs_queue_create(device, 0, &queue));
    OK(gpufs_batch_create(&batch));
    OK(gpufs_batch_dispatch(batch, load_kernel(device, "tally.spv", counts), 1, 1, 1));
    OK(gpufs_queue_run(queue, batch));
    for (uint32_t i = 0; i < 1 << 20; i++) words[i] = i;
    step();
    OK(gpufs_buffer_write(counts, 0, words, sizeof words));
    step();
    for (int run = 0; run < 100; run++) OK(gpufs_queue_submit(queue, batch, &ticket));
    OK(gpufs_queue_wait(queue, ticket, PATIENCE));
    step();
    OK(gpufs_buffer_read(counts, 0, back, sizeof back));
    words[0] = 200;
    CHECK(memcmp(words, back, sizeof back) == 0);
    step();
    FAILS(gpufs_marker_wait(never, GPUFS_GE, 1, GPUFS_FOREVER), DISCONNECTED, "server");
    FAILS(gpufs_queue_run(queue, batch), DISCONNECTED, "server");
    return 0;
}
