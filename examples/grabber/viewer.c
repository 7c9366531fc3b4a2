/* Owns the buffers that grabber.c writes to, prints their bus addresses, and checks that many frames as they arrive. */

#include "frames.h"

#define TIMEOUT_NS UINT64_C(30000000000)

static int is_intact(int64_t frame, const gpufs_buffer *buffer) {
    static uint8_t staging[WIDTH * HEIGHT];
    void *pixels;
    if (gpufs_buffer_map(buffer, &pixels) != GPUFS_OK)
        check(gpufs_buffer_read(buffer, 0, pixels = staging, sizeof staging));
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            if (((const uint8_t *)pixels)[y * WIDTH + x] != pixel(frame, x, y))
                return 0;
    return 1;
}

int main(int argc, char **argv) {
    int64_t frames = argc > 1 ? atoll(argv[1]) : 100;
    gpufs_device *device;
    gpufs_buffer *buffers[BUFFERS];
    gpufs_marker *markers[BUFFERS];
    check(gpufs_device_connect(NULL, NULL, &device));
    for (int i = 0; i < BUFFERS; i++) {
        gpufs_bus_address at;
        check(gpufs_buffer_create(device, WIDTH * HEIGHT, GPUFS_BUFFER_HOST, &buffers[i]));
        check(gpufs_buffer_marker(buffers[i], &markers[i]));
        check(gpufs_buffer_address(buffers[i], &at));
        printf("%" PRIu64 " %#" PRIx64 " %#" PRIx64 "\n", at.size, at.surface, at.marker);
    }
    fflush(stdout);

    for (int64_t frame = 0; frame < frames; frame++) {
        int64_t i = frame % BUFFERS, lap = frame / BUFFERS;
        check(gpufs_marker_wait(markers[i], GPUFS_GE, 2 * lap + 1, TIMEOUT_NS));
        if (!is_intact(frame, buffers[i])) {
            fprintf(stderr, "viewer: frame %" PRId64 " is damaged\n", frame);
            return 1;
        }
        check(gpufs_marker_set(markers[i], 2 * lap + 2));
    }
    fprintf(stderr, "viewer: %" PRId64 " frames arrived intact\n", frames);

    /* The buffers end with this process, and that ends the grabber's wait. */
    return 0;
}
