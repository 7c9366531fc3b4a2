/* A simulated camera that writes into a ring. Like a real one it never waits: a frame that finds no slot is dropped.
 *
 *     cc camera.c -o camera $(pkg-config --cflags --libs gpufs)
 *     gpufs serve &
 *     ./camera live 600 &
 *     gpufs stream waves.wgsl -i ring:live --y4m | ffplay -
 */

#define _POSIX_C_SOURCE 200809L
#include <gpufs.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* Hardware likes its rows aligned. */
enum { WIDTH = 360, HEIGHT = 240, STRIDE = 384, RATE = 60, SECOND = 1000000000 };

static void check(int status) {
    if (status != GPUFS_OK) {
        fprintf(stderr, "camera: %s\n", gpufs_last_error());
        exit(1);
    }
}

/* Stands for the hardware, which would be given the slot's pages for its DMA. */
static void capture(uint64_t number, uint8_t *to) {
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 0; x < WIDTH; x++)
            to[y * STRIDE + x] = (uint8_t)((x + number) ^ y);
}

int main(int argc, char **argv) {
    static uint8_t staging[STRIDE * HEIGHT];
    const gpufs_frame_format format = {"gray", sizeof staging, WIDTH, HEIGHT, STRIDE, {RATE, 1}, 8};
    const gpufs_buffer *slots;
    gpufs_device *device;
    gpufs_frame_writer *ring;
    if (argc != 3) {
        fputs("usage: camera NAME FRAMES\n", stderr);
        return 2;
    }
    check(gpufs_device_connect(NULL, NULL, &device));
    check(gpufs_frame_writer_create(device, argv[1], &format, &ring));
    check(gpufs_frame_writer_buffer(ring, GPUFS_FOREVER, &slots)); /* waits for a reader */

    for (uint64_t number = 0; number < strtoull(argv[2], NULL, 10); number++) {
        gpufs_frame frame;
        nanosleep(&(struct timespec){0, SECOND / RATE}, NULL);
        int status = gpufs_frame_writer_acquire(ring, 0, &frame);
        if (status == GPUFS_ERROR_TIMED_OUT)
            continue;
        check(status);
        capture(number, frame.data ? frame.data : staging);
        if (!frame.data) /* The server is across a network. */
            check(gpufs_buffer_write(slots, frame.offset, staging, sizeof staging));
        frame.number = number;
        frame.time_ns = (int64_t)(number * SECOND / RATE);
        check(gpufs_frame_writer_publish(ring, &frame));
    }
    check(gpufs_frame_writer_finish(ring, GPUFS_FOREVER));
    gpufs_frame_writer_free(ring);
    gpufs_device_free(device);
    return 0;
}
