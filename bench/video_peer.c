/* The two ends of bench/video.py's chain: a camera that keeps its pace or drops, and a reader that checks each frame.
 *
 *     video_peer capture NAME FRAMES RATE     RATE 0 waits for slots, and so goes as fast as the chain does
 *     video_peer check NAME                   prints frames, damaged ones, seconds, and mean and worst latency in ms
 */

#define _POSIX_C_SOURCE 200809L
#include <gpufs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { WIDTH = 3840, HEIGHT = 2160, SECOND = 1000000000, SLOTS = 8 };

static int check(int status) {
    if (status < 0) {
        fprintf(stderr, "video_peer: %s\n", gpufs_last_error());
        exit(1);
    }
    return status;
}

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * SECOND + time.tv_nsec;
}

/* Each row is one grey, which moves with the frame. */
static int luma(uint64_t number, int y) { return 16 + (number + y) % 220; }

/* Every byte is written by the processor, where a capture card would use DMA, and like DMA past the caches. */
static void fill(uint32_t *row, uint32_t pair) {
#ifdef __SSE2__
    for (int x = 0; x < WIDTH / 2; x += 4)
        _mm_stream_si128((__m128i *)(row + x), _mm_set1_epi32(pair));
#else
    for (int x = 0; x < WIDTH / 2; x++)
        row[x] = pair;
#endif
}

static void capture(const gpufs_device *device, const char *name, uint64_t frames, uint64_t rate) {
    const gpufs_frame_format format = {"uyvy422", WIDTH * HEIGHT * 2, WIDTH, HEIGHT, 0, {rate, 1}, SLOTS};
    const gpufs_buffer *slots;
    gpufs_frame_writer *ring;
    gpufs_frame frame;
    check(gpufs_frame_writer_create(device, name, &format, &ring));
    check(gpufs_frame_writer_buffer(ring, GPUFS_FOREVER, &slots));
    for (uint64_t number = 0, start = now(); number < frames; number++) {
        uint64_t due = rate ? start + number * SECOND / rate : now();
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / SECOND, due % SECOND}, NULL);
        int status = gpufs_frame_writer_acquire(ring, rate ? 0 : GPUFS_FOREVER, &frame);
        if (status == GPUFS_ERROR_TIMED_OUT)
            continue;
        check(status);
        for (int y = 0; y < HEIGHT; y++)
            fill((uint32_t *)frame.data + y * (WIDTH / 2), 0x00800080 | luma(number, y) * 0x01000100u);
        __sync_synchronize();
        frame.number = number;
        /* From when it was due, so that a camera that runs late hides nothing. */
        frame.captured_ns = rate ? due : frame.captured_ns;
        check(gpufs_frame_writer_publish(ring, &frame));
    }
    check(gpufs_frame_writer_finish(ring, GPUFS_FOREVER));
}

/* One pixel of every row, at a place that moves. */
static int is_intact(const gpufs_frame *frame) {
    for (int y = 0; y < HEIGHT; y++) {
        uint32_t grey = ((luma(frame->number, y) - 16) * 255 + 109) / 219;
        if (((const uint32_t *)frame->data)[y * WIDTH + (frame->number * 131 + y * 7) % WIDTH] != (0xff000000 | grey * 0x010101))
            return 0;
    }
    return 1;
}

static void verify(const gpufs_device *device, const char *name) {
    gpufs_frame_reader *ring;
    gpufs_frame frame;
    double frames = 0, damaged = 0, total = 0, worst = 0, first = 0, last = 0;
    check(gpufs_frame_reader_open(device, name, GPUFS_FOREVER, &ring));
    while (check(gpufs_frame_reader_acquire(ring, GPUFS_FOREVER, &frame)) != GPUFS_END_OF_STREAM) {
        double latency = (last = now()) - frame.captured_ns;
        first = frames++ ? first : frame.captured_ns;
        damaged += !is_intact(&frame);
        total += latency;
        worst = latency > worst ? latency : worst;
        check(gpufs_frame_reader_release(ring));
    }
    printf("%.0f %.0f %f %f %f\n", frames, damaged, (last - first) / 1e9, total / frames / 1e6, worst / 1e6);
}

int main(int argc, char **argv) {
    gpufs_device *device;
    check(gpufs_device_connect(NULL, NULL, &device));
    if (argc == 5 && !strcmp(argv[1], "capture"))
        capture(device, argv[2], atoi(argv[3]), atoi(argv[4]));
    else if (argc == 3 && !strcmp(argv[1], "check"))
        verify(device, argv[2]);
    else
        return 2;
    return 0;
}
