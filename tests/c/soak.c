/* One client of the soak test: mixed requests, with every result checked, until it is killed. Usage: soak SEED
 * It writes a byte to standard output for each round. */

#include <unistd.h>

#include "support.h"

static uint64_t state;

static uint32_t below(uint32_t end) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % end;
}

static gpufs_buffer *new_buffer(const gpufs_device *device, size_t words) {
    gpufs_buffer *buffer;
    OK(gpufs_buffer_create(device, 4 * words, below(2) ? GPUFS_BUFFER_HOST : 0, &buffer));
    return buffer;
}

/* Squares random words some times over, and copies them to a second buffer, which is read through a window. */
static void compute(const gpufs_device *device, gpufs_kernel *square, const gpufs_queue *queue) {
    static uint32_t want[1 << 19], got[1 << 19];
    size_t words = 4 * (1 + below(below(30) ? 1 << 10 : 1 << 17));
    gpufs_buffer *data = new_buffer(device, words), *copy = new_buffer(device, words), *window;
    OK(gpufs_buffer_read(copy, 0, got, 4 * words));
    for (size_t i = 0; i < words; i++) {
        CHECK(got[i] == 0);
        want[i] = below(1u << 31) | 1;
    }
    OK(gpufs_buffer_write(data, 0, want, 4 * words));

    gpufs_batch *batch;
    gpufs_marker *ready;
    gpufs_bus_address address;
    OK(gpufs_batch_create(&batch));
    OK(gpufs_buffer_marker(copy, &ready));
    OK(gpufs_kernel_bind_at(square, 0, 0, data, 0, GPUFS_WHOLE_SIZE));
    for (uint32_t runs = 1 + below(4); runs > 0; runs--) {
        OK(gpufs_batch_dispatch(batch, square, words / 4, 1, 1));
        for (size_t i = 0; i < words; i++) want[i] *= want[i];
    }
    OK(gpufs_batch_copy(batch, data, 0, copy, 0, 4 * words));
    OK(gpufs_batch_set(batch, ready, 1));
    OK(below(2) ? gpufs_queue_run(queue, batch) : gpufs_queue_submit(queue, batch, NULL));
    OK(gpufs_marker_wait(ready, GPUFS_GE, 1, GPUFS_FOREVER));
    OK(gpufs_buffer_address(copy, &address));
    OK(gpufs_buffer_window(device, &address, &window));
    OK(gpufs_buffer_read(window, 0, got, 4 * words));
    CHECK(memcmp(got, want, 4 * words) == 0);
    FAILS(gpufs_marker_wait(ready, GPUFS_GE, 2, below(2000000)), TIMED_OUT, "timed out");
    gpufs_batch_free(batch);
    gpufs_marker_free(ready);
    gpufs_buffer_free(window);
    gpufs_buffer_free(copy);
    gpufs_buffer_free(data);
}

/* Starts an endless run, and ends it in one of three ways. */
static void spin(const gpufs_device *device) {
    gpufs_buffer *gate = new_buffer(device, 1);
    gpufs_kernel *kernel = load_kernel(device, "spin.spv", gate);
    gpufs_queue *queue;
    gpufs_batch *batch;
    gpufs_ticket ticket;
    uint32_t way = below(3), open = 1;
    OK(gpufs_queue_create(device, 16, &queue));
    OK(gpufs_batch_create(&batch));
    OK(gpufs_batch_dispatch(batch, kernel, 1 + below(4), 1, 1));
    OK(gpufs_queue_submit(queue, batch, &ticket));
    FAILS(gpufs_queue_wait(queue, ticket, 1000000), TIMED_OUT, "timed out");
    if (way == 0) {
        OK(gpufs_buffer_write(gate, 0, &open, 4));
        OK(gpufs_queue_wait(queue, ticket, GPUFS_FOREVER));
    } else if (way == 1) {
        OK(gpufs_queue_stop(queue));
        FAILS(gpufs_queue_wait(queue, ticket, GPUFS_FOREVER), STOPPED, "stop");
    }
    gpufs_queue_free(queue);
    gpufs_batch_free(batch);
    gpufs_kernel_free(kernel);
    gpufs_buffer_free(gate);
}

int main(int count, char **arguments) {
    CHECK(count == 2);
    for (state = strtoull(arguments[1], NULL, 10);;) {
        gpufs_device *device;
        gpufs_queue *queue;
        gpufs_bus_address nowhere;
        OK(gpufs_device_connect(NULL, "cpu", &device));
        OK(gpufs_queue_create(device, 0, &queue));
        gpufs_buffer *first = new_buffer(device, 4);
        gpufs_kernel *square = load_kernel(device, "square.spv", first);
        do {
            if (below(10)) compute(device, square, queue);
            else spin(device);
            FAILS(gpufs_device_lookup(device, "nothing", &nowhere), NOT_FOUND, "nothing");
            CHECK(write(1, ".", 1) == 1);
        } while (below(20));
        gpufs_kernel_free(square);
        gpufs_buffer_free(first);
        gpufs_queue_free(queue);
        gpufs_device_free(device);
    }
}
