/* Work for strace to watch, in stretches between calls of access(2) that name them. */

#include <unistd.h>

#include "support.h"

enum { LAUNCHES = 500 };

static gpufs_queue *queue;
static gpufs_batch *batch;

static void announce(const char *stretch) { CHECK(access(stretch, F_OK) != 0); }

static gpufs_ticket launch(const gpufs_kernel *kernel) {
    gpufs_ticket ticket;
    OK(gpufs_batch_clear(batch));
    OK(gpufs_batch_dispatch(batch, kernel, 1, 1, 1));
    OK(gpufs_queue_submit(queue, batch, &ticket));
    return ticket;
}

static void poll_for(gpufs_ticket ticket) {
    int status;
    while ((status = gpufs_queue_wait(queue, ticket, 0)) != GPUFS_OK)
        CHECK(status == GPUFS_ERROR_TIMED_OUT);
}

int main(void) {
    gpufs_device *device;
    gpufs_buffer *gate, *counts;
    void *open, *count;
    OK(gpufs_device_connect(NULL, NULL, &device));
    OK(gpufs_queue_create(device, 0, &queue));
    OK(gpufs_batch_create(&batch));
    OK(gpufs_buffer_create(device, 4, GPUFS_BUFFER_HOST, &gate));
    OK(gpufs_buffer_create(device, 4, GPUFS_BUFFER_HOST, &counts));
    OK(gpufs_buffer_map(gate, &open));
    OK(gpufs_buffer_map(counts, &count));
    gpufs_kernel *spin = load_kernel(device, "spin.spv", gate), *tally = load_kernel(device, "tally.spv", counts);

    /* However the machine schedules the two sides, the server cannot run dry while its kernel spins. */
    gpufs_ticket last = launch(spin);
    for (int running = 0; !running;) {
        char *text;
        OK(gpufs_device_info(device, "running", &text));
        running = atoi(text);
        gpufs_string_free(text);
    }
    /* Being woken may have left the server marked as asleep, which costs the next launch a call. */
    FAILS(gpufs_queue_wait(queue, launch(tally), 0), TIMED_OUT, "");

    announce("stretch: busy");
    for (int i = 1; i < LAUNCHES; i++)
        last = launch(tally);
    __atomic_store_n((uint32_t *)open, 1, __ATOMIC_RELEASE);
    poll_for(last);

    /* Here either side may fall asleep, if the other has no core. */
    announce("stretch: round trips");
    for (int i = 0; i < LAUNCHES; i++)
        OK(gpufs_queue_wait(queue, launch(tally), GPUFS_FOREVER));
    announce("stretch: end");
    CHECK(*(uint32_t *)count == 4 * LAUNCHES);
    return 0;
}
