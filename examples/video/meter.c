/* Reads a ring as an encoder would, and prints each frame's number, its time and the sum of its bytes.
 *
 *     cc meter.c -o meter $(pkg-config --cflags --libs gpufs)
 *     gpufs serve &
 *     ./meter clean &
 *     ffmpeg -i in.mp4 -f yuv4mpegpipe - | gpufs stream negative.comp -o ring:clean
 */

#include <gpufs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static int check(int status) {
    if (status < 0) {
        fprintf(stderr, "meter: %s\n", gpufs_last_error());
        exit(1);
    }
    return status;
}

int main(int argc, char **argv) {
    const gpufs_buffer *slots;
    gpufs_device *device;
    gpufs_frame_reader *ring;
    gpufs_frame_format format;
    gpufs_frame frame;
    if (argc != 2) {
        fputs("usage: meter NAME\n", stderr);
        return 2;
    }
    check(gpufs_device_connect(NULL, NULL, &device));
    check(gpufs_frame_reader_open(device, argv[1], GPUFS_FOREVER, &ring));
    check(gpufs_frame_reader_format(ring, &format));
    check(gpufs_frame_reader_buffer(ring, &slots));
    printf("%" PRIu32 "x%" PRIu32 " %s\n", format.width, format.height, format.pixel_format);

    uint8_t *staging = malloc(format.frame_bytes);
    while (staging && check(gpufs_frame_reader_acquire(ring, GPUFS_FOREVER, &frame)) != GPUFS_END_OF_STREAM) {
        const uint8_t *bytes = frame.data ? frame.data : staging;
        uint64_t sum = 0;
        if (!frame.data) /* The server is across a network. */
            check(gpufs_buffer_read(slots, frame.offset, staging, format.frame_bytes));
        for (uint64_t at = 0; at < format.frame_bytes; at++)
            sum += bytes[at];
        check(gpufs_frame_reader_release(ring));
        printf("%" PRIu64 " %.3f %" PRIu64 "\n", frame.number, frame.time_ns / 1e9, sum);
    }
    int failed = !staging;
    free(staging);
    gpufs_frame_reader_free(ring);
    gpufs_device_free(device);
    return failed;
}
