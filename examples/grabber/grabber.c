/* A simulated frame grabber: the model for a device that writes into other programs' buffers.
 *
 * All that it is told is bus addresses, here on standard input. It runs until their owner goes away.
 *
 *     gpufs serve &
 *     for name in grabber viewer; do cc $name.c -o $name $(pkg-config --cflags --libs gpufs); done
 *     ./viewer 100 | ./grabber
 */

#include "frames.h"

/* Stands for the hardware, which would be given the mapped pages for its DMA. */
static void capture(int64_t frame, uint8_t *to) {
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            to[y * WIDTH + x] = pixel(frame, x, y);
}

static int deliver(int64_t frame, const gpufs_buffer *window) {
    static uint8_t staging[WIDTH * HEIGHT];
    void *mapped;
    if (gpufs_buffer_map(window, &mapped) == GPUFS_OK) {
        capture(frame, mapped);
        return GPUFS_OK;
    }
    /* The buffer is in a GPU's own memory, or the server is across a network. */
    capture(frame, staging);
    return gpufs_buffer_write(window, 0, staging, sizeof staging);
}

int main(void) {
    gpufs_device *device;
    gpufs_buffer *windows[BUFFERS];
    gpufs_marker *markers[BUFFERS];
    check(gpufs_device_connect(NULL, NULL, &device));
    for (int i = 0; i < BUFFERS; i++) {
        gpufs_bus_address at;
        if (scanf("%" SCNu64 "%" SCNx64 "%" SCNx64, &at.size, &at.surface, &at.marker) != 3 ||
            at.size < WIDTH * HEIGHT) {
            fprintf(stderr, "grabber: expected %d lines of SIZE SURFACE MARKER, with room for a frame\n", BUFFERS);
            return 2;
        }
        check(gpufs_buffer_window(device, &at, &windows[i]));
        check(gpufs_buffer_marker(windows[i], &markers[i]));
    }

    int status = GPUFS_OK;
    for (int64_t frame = 0; status == GPUFS_OK; frame++) {
        int64_t i = frame % BUFFERS, lap = frame / BUFFERS;
        status = gpufs_marker_wait(markers[i], GPUFS_GE, 2 * lap, GPUFS_FOREVER);
        if (status == GPUFS_OK)
            status = deliver(frame, windows[i]);
        if (status == GPUFS_OK)
            status = gpufs_marker_set(markers[i], 2 * lap + 1);
    }
    if (status != GPUFS_ERROR_GONE)
        check(status);

    for (int i = 0; i < BUFFERS; i++) {
        gpufs_marker_free(markers[i]);
        gpufs_buffer_free(windows[i]);
    }
    gpufs_device_free(device);
    return 0;
}
